/*
 * Target tables, and the source tables that feed each. A destination stores nothing of its own: it is put together from
 * its members' placements, so that connections can commit theirs in any order. One thread at a time.
 */
#pragma once

#include "base/map.h"
#include "route/reshape.h"
#include "target/target.h"

/* What the record says about where a table's rows are. Zero if they are nowhere yet. */
struct placement {
    char *space, *name;
    char *source; /* "connection.schema.table", which marks its rows in a merged table */
    char *form;   /* rules_form of its rules */
    bool merged;
    bool company;              /* as in table_plan */
    uint32_t ordinal;          /* among the destination's members */
    int64_t commit;            /* the destination's count of commits, when it last had a part in one */
    const struct shape *shape; /* as published, or NULL */
};

void placement_clear(struct placement *placement);

enum standing {
    STANDING_WAITING,
    STANDING_STREAMING, /* whenever its connection is up */
    STANDING_OUT,       /* only its rows are left */
};

struct member {
    struct destination *destination;
    char *connection, *source;
    const struct shape *published, *current; /* either may be NULL */
    bool active;                             /* it is being copied, or streams whenever its connection is up */
    bool out;
};

struct destination {
    char *space, *name;
    bool merged, company, with_natives;
    ARRAY(struct member *) members;
    uint32_t last_id, last_ordinal;
    int64_t commits;
    const struct schema *schema; /* as last asked for */
    bool outdated;

    /* The engine's, while the table is attached. */
    struct target_table *table;
    const struct schema *attached_schema;
    size_t users;
    int64_t trusted_from; /* members whose last commit is older have lost their rows */
    bool has_gap;         /* it was attached with TARGET_MARK_GAP */
    json_t *positions;    /* by connection */
    text_list inherited_chunks;
    bool swept, tidied;
    enum tidiness asked_tidiness;
    int64_t published_ms; /* when its rows last changed, or 0 */
};

/* Set the first four members, of which the last two may be 0, and zero the rest to start. */
struct destinations {
    const struct target_driver *driver;
    struct target *target;
    unsigned share, shares; /* so that no two shares give out one ordinal */
    ARRAY(struct destination *) all;
    struct map by_name;
};

void destinations_free(struct destinations *set);
/* Frees those that have no members, no users and no table in the target. */
void destinations_remove_vacant(struct destinations *set);
struct destination *destinations_find(const struct destinations *set, const char *space, const char *name);
/* Takes over the name, which no destination with members has. */
void destinations_rename(struct destinations *set, struct destination *destination, const char *space,
                         const char *name);

/* Finds a table its place by the rules. ERROR_USAGE if another table has it. */
bool destinations_place(const struct destinations *set, const struct rules *rules, const char *connection,
                        const char *space, const char *name, struct placement *placement, struct error *err);
/* `current` is the shape of a copy that is under way, or NULL. */
struct member *destinations_join(struct destinations *set, const char *connection, const struct placement *placement,
                                 const struct shape *current, enum standing standing);
/* Both free the members. */
void member_leave(struct member *member);
void destinations_leave_all(struct destinations *set, const char *connection);

/*
 * Fills in the rest of `input`, given its source, rules, `same_ids` and `keeps_rows`, and reshapes the member, which
 * stays as it is. `*occupant` is set for the first shape of a destination. Also fails as the target's `admit` does.
 */
bool member_reshape(const struct destinations *set, const struct member *member, struct reshaping input,
                    struct reshaped *result, enum occupant *occupant, struct error *err);
void member_set_current(struct member *member, const struct shape *shape, bool active);
void member_set_standing(struct member *member, enum standing standing);
/* Whether a member that is out has left rows under its name. */
bool member_has_namesake(const struct member *member);
void member_publish(struct member *member);
/* Whether any other member has the column. */
bool member_shares(const struct member *member, uint32_t id);

static inline const struct shape *member_shape(const struct member *member)
{
    return member->current ? member->current : member->published;
}

/* The shape that speaks for the destination; NULL if no member has one. */
const struct shape *destination_lead(const struct destination *destination);
/* Needs a lead. The same schema is given for as long as it holds; retain it to keep it longer. */
const struct schema *destination_schema(struct destination *destination);
/* Valid until the destination's members change. */
struct table_plan destination_plan(struct destination *destination);
