/*
 * A schema's `driver_state`: how to read the table, and the witnesses in the catalog that tell what has happened to it
 * since. Each record consists of 32-bit numbers alone, and is stored as such.
 */
#pragma once

#include "db/postgres/types.h"
#include "source/source.h"

#define MAX_COLUMNS 1600

typedef ARRAY(uint32_t) id_list;

struct table_facts {
    uint32_t last_column; /* the highest column number that is known to have been given out */
    uint32_t publication; /* changes with the publication's options; 0 without one */
    uint32_t via_root;
    uint32_t key_constraint, key_file; /* the key has been unique all along if either of these stays */
};

struct column_state {
    uint32_t codec;               /* an `enum pg_codec`, of the values or of an array's elements */
    uint32_t declared, modifier;  /* the type as the log has it */
    uint32_t base, base_modifier; /* and as a query's result does, without domains */
    uint32_t version;             /* of its catalog row, which a rename or a new type replaces, and so does a GRANT */
    uint32_t default_id;          /* a new type also replaces its default, if it has one */
    /* For PG_PRINTED and PG_ENUM: the type that the server reads values back as, and its array type. */
    uint32_t type, array_type;
    uint32_t parts; /* a digest of the composite types and enums inside a PG_PRINTED type */
    uint32_t early; /* the log gave its name and type, and `version` is from later on */
};

/* The table, or a partition at any depth. */
struct relation_state {
    uint32_t oid;
    uint32_t file;     /* changes with a rewrite, and with TRUNCATE and VACUUM FULL too */
    uint32_t toast;    /* changes with a rewrite */
    uint32_t listing;  /* the publication's entry for it, or 0 */
    uint32_t listable; /* Calve's own publication should have such an entry */
    uint32_t cover;    /* the oldest entry that publishes it as part of something larger, or 0 */
    uint32_t partitioned;
    uint32_t attachment; /* changes when it is attached again */
    uint32_t born;       /* it was created as a partition, and has been one ever since */
    uint32_t shuffled;   /* its columns are in another order than the table's */
};

struct label_state {
    uint32_t type, text;   /* an enum, and a digest of the label */
    uint32_t oid, version; /* 0 for a text that was met in the log alone */
    uint32_t original;     /* it is as CREATE TYPE made it */
};

/* Zero it to start. */
struct table_state {
    struct table_facts facts;
    ARRAY(struct column_state) columns;     /* one for each field */
    ARRAY(struct relation_state) relations; /* the table itself, then its partitions by oid */
    ARRAY(struct label_state) labels;       /* of the PG_ENUM columns, by type and text */
};

/* A schema with its state. Zero it to start. */
struct definition {
    const struct schema *schema;
    struct table_state state;
};

/* Sorts, and drops repeats. */
void id_list_sort(id_list *list);
/* The ids as the text of an array, in `arena`. */
const char *id_list_array(const id_list *list, struct arena *arena);
/* Appends the numbers in a text such as "1,2" or "{1,2}". */
void id_list_parse(id_list *list, const char *text);

const char *table_state_text(const struct table_state *state, struct arena *arena);
/* ERROR_STALE if the text does not fit the schema's fields. `*state` needs table_state_free either way. */
bool table_state_parse(const struct schema *schema, struct table_state *state, struct error *err);
void table_state_copy(struct table_state *copy, const struct table_state *from);
void table_state_free(struct table_state *state);

/* NULL if the table has no such relation. */
const struct relation_state *table_state_relation(const struct table_state *state, uint32_t oid);
void table_state_add_partition(struct table_state *state, struct relation_state partition);
/* Appends the relations that hold rows, in order. */
void table_state_leaves(const struct table_state *state, id_list *leaves);
/* The same for a schema. Fails as table_state_parse does, and has then appended nothing. */
bool table_leaves(const struct schema *table, id_list *leaves, struct error *err);

/* Keeps a reference to `schema`. Fails as table_state_parse does, and needs definition_free either way. */
bool definition_open(struct definition *definition, const struct schema *schema, struct error *err);
void definition_free(struct definition *definition);
/* Opens a new copy, whose schema is returned. Change that and the state at will, and then call definition_seal. */
struct schema *definition_copy(struct definition *copy, const struct definition *from);
/* Stores the state in the schema, which nobody else has yet. */
void definition_seal(struct definition *definition);
