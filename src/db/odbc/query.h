/* Statements with bound parameters, and their results: as texts, or fetched by the block into batches. */
#pragma once

#include "db/odbc/connection.h"

/* The value of one `?`. It borrows its bytes. */
struct odbc_parameter {
    struct type type;
    bool is_null;
    struct bytes bytes; /* of a string or binary */
    int128 whole;       /* of a boolean, integer, decimal (unscaled), date or timestamp, as in model/type.h */
    double real;
};

struct odbc_sql {
    const char *text;
    const struct odbc_parameter *parameters;
    size_t count;
};

/* As ODBC_SQL("SELECT a FROM t WHERE b = ?", odbc_text(b)). Without parameters, write (struct odbc_sql){text}. */
#define ODBC_SQL(text, ...)                                          \
    ((struct odbc_sql){text, (struct odbc_parameter[]){__VA_ARGS__}, \
                       COUNT_OF(((struct odbc_parameter[]){__VA_ARGS__}))})

struct odbc_parameter odbc_text(const char *text); /* takes NULL */
struct odbc_parameter odbc_integer(int64_t value);
struct odbc_parameter odbc_binary(struct bytes value);
struct odbc_parameter odbc_cell(const struct column *column, uint32_t row); /* of any type but a list */

/* ---- As texts ---- */

/* Runs to the end, and leaves the first result that has columns in `odbc->result`. Binary values are hex digits. */
bool odbc_query(struct odbc *odbc, struct odbc_sql sql, struct error *err);
/* The same without parameters. */
bool odbc_run(struct odbc *odbc, const char *sql, struct error *err);

enum odbc_catalog {
    ODBC_TABLES,
    ODBC_COLUMNS,
    ODBC_PRIMARY_KEYS,
    ODBC_UNIQUE_INDEXES
};
/* The same for SQLTables, SQLColumns, SQLPrimaryKeys and SQLStatistics. A name may be NULL, and may match others too.
 */
bool odbc_list(struct odbc *odbc, enum odbc_catalog what, const char *catalog, const char *schema, const char *table,
               struct error *err);

/* A cell that is NULL or does not exist gives NULL, "" and 0. */
const char *odbc_value_at(const struct odbc_result *result, size_t row, size_t column);
const char *odbc_text_at(const struct odbc_result *result, size_t row, size_t column);
int64_t odbc_number_at(const struct odbc_result *result, size_t row, size_t column);
/* Keeps the result past the next query. The caller frees it. */
struct odbc_result odbc_take_result(struct odbc *odbc);
void odbc_result_free(struct odbc_result *result);

/* ---- As batches ---- */

/* Where a column of the result goes. The driver converts it to the field's type, and cuts only one that `is_cut`. */
struct odbc_output {
    uint32_t field;
    bool as_text; /* it is read as text and cast exactly instead, for a column that may hold anything */
};

/*
 * Gives the result to `sink` as OP_READ rows. `outputs` has one entry for each of the schema's fields, in the order of
 * the result; NULL means the schema's order. A value that its field cannot hold is a bad cell. The sink must not use
 * the connection.
 *
 * Columns of unbounded length should come last: with most drivers, all from the first such one on cost a call each.
 */
bool odbc_read(struct odbc *odbc, struct odbc_sql sql, const struct schema *schema, const struct odbc_output *outputs,
               struct sink sink, struct error *err);

/* The same, a batch at a time. It is the connection's open result until odbc_rows_close, which a failure needs too. */
struct odbc_rows {
    struct odbc *odbc;
    struct blocks *blocks;
    struct arena arena;
};

bool odbc_rows_open(struct odbc *odbc, struct odbc_sql sql, const struct schema *schema,
                    const struct odbc_output *outputs, struct odbc_rows *rows, struct error *err);
/* `*batch` is valid until the next call, and NULL at the end. */
bool odbc_rows_next(struct odbc_rows *rows, const struct batch **batch, struct error *err);
/* For each of that batch's `stand_ins`, the row whose time was cut. */
const uint32_t *odbc_rows_cut(const struct odbc_rows *rows);
void odbc_rows_close(struct odbc_rows *rows); /* takes a zeroed one */

/* Whether its first column has this text. */
static inline bool odbc_result_lists(const struct odbc_result *result, const char *text)
{
    for (size_t row = 0; row < result->rows; row++)
        if (text_equal(odbc_value_at(result, row, 0), text))
            return true;
    return false;
}
