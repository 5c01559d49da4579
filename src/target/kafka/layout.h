/* How a table's rows lie in its topic. */
#pragma once

#include "db/kafka/record.h"
#include "model/batch.h"

/* The field that stands in for the key of a table that has none. It comes last. */
#define ROW_NAME "_calve_row"
#define ROW_ID (UINT32_MAX - 1)

/* In the order of target.format. */
enum form {
    FORM_JSON,
    FORM_DEBEZIUM,
    FORM_SCHEMALESS,
};

#define FORM_NAMES "json|debezium|debezium_schemaless"

/* Owns all that it points to. */
struct layout {
    const struct schema *schema; /* the table's, with any ROW_NAME */
    char *topic;
    enum form form;
    bool appends, adopted;
    int32_t partitions; /* that keys are spread over, even if the topic has more by now */
    json_t *retired;    /* names that messages may have, and no field has any more */
    json_t *earlier;    /* of a history: each `schema` that is no longer good, and the offsets `until` which it held */
    json_t *fills;      /* of a history; see fills.h */
};

/* The caller releases it. A type that `old`, which may be NULL, has wider stays so. */
const struct schema *layout_schema(const struct schema *table, bool appends, const struct schema *old);
bool schema_has_row_names(const struct schema *schema);
/* The indexes of the fields in a message's key. */
uint32_t layout_key(const struct schema *schema, const uint32_t **indexes, uint32_t *room);
bool layout_same_key(const struct schema *a, const struct schema *b);
/* Appends the rows to `to`, and gives them names if it needs those. */
void layout_take_rows(struct batch *to, const struct batch *rows);
/* Gives the rows from `first` on new names, if their schema has any. */
void layout_name_rows(struct batch *rows, uint32_t first);

struct layout layout_copy(const struct layout *layout);
/* A copy that reads its messages for a table with the schema `now`, which may need names for their rows. */
struct layout layout_for_reading(const struct layout *layout, const struct schema *now);
void layout_free(struct layout *layout); /* takes a zeroed one */
/*
 * Makes `next`, which has no past yet, the successor of `last`, whose messages end at `ends`. Returns whether those
 * must be sent again, as consumers would read other rows from them than the table has now.
 */
bool layout_succeed(struct layout *next, const struct layout *last, const int64_t *ends);

/* An offset for each partition, which the caller releases; and whether a message comes before its own. */
json_t *offsets_to_json(const int64_t *ends, int32_t partitions);
bool offsets_follow(const json_t *offsets, const struct kafka_record *message);

/* The caller frees the text. */
char *layout_to_text(const struct layout *layout);
bool layout_from_text(const char *text, struct layout *layout, struct error *err);
