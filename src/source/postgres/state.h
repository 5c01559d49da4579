/* A schema's `driver_state`: how to read the table, and digests that tell when the log has stopped being enough. */
#pragma once

#include "db/postgres/types.h"
#include "source/source.h"

typedef ARRAY(uint32_t) id_list;

struct column_state {
    enum pg_codec codec; /* of the values, or of an array's elements */
    /* For PG_PRINTED and PG_ENUM: the type that the server reads values back as, and its array type. */
    uint32_t type, array_type;
};

/* Zero it to start. */
struct table_state {
    ARRAY(struct column_state) columns;
    id_list leaves;   /* the relations that hold the rows, in order: the table itself, or its partitions */
    id_list branches; /* the partitioned relations above them */
    id_list labels;   /* a digest of each enum label in use, in order */

    uint64_t logged_types;   /* the sum of digest_logged_column over the columns */
    uint64_t selected_types; /* the sum of digest_selected_column over the columns */
    uint64_t layout;         /* partitions, key, publication and composite types: any change needs a new copy */
    /* Only an ALTER that rewrites values changes both of these. */
    uint64_t definitions; /* the versions of the columns' catalog rows, which GRANT and SET NOT NULL change too */
    uint64_t storage;     /* the files, which TRUNCATE and VACUUM FULL change too */
};

uint64_t digest_text(uint64_t digest, const char *text);
uint64_t digest_number(uint64_t digest, uint64_t number);
/* A column as the stream describes it, and as the result of a query does. */
uint64_t digest_logged_column(const char *name, uint32_t type, int32_t modifier);
uint64_t digest_selected_column(uint32_t number, uint32_t base_type, int32_t modifier);

/* Sorts, and drops repeats. */
void id_list_sort(id_list *list);
/* The ids with commas between them, in `arena`. */
const char *id_list_text(const id_list *list, struct arena *arena);
/* Appends the numbers in a text such as "1,2" or "{1,2}". */
void id_list_parse(id_list *list, const char *text);

const char *table_state_text(const struct table_state *state, struct arena *arena);
/* ERROR_STALE if the text does not fit the schema's fields. `*state` needs table_state_free either way. */
bool table_state_parse(const struct schema *schema, struct table_state *state, struct error *err);
void table_state_free(struct table_state *state);

enum schema_change table_compare(const struct schema *old, const struct schema *now, const char **reason);
