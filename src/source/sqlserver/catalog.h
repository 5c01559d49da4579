/* The definitions of tables and of their capture instances, read in a few queries whatever their number. */
#pragma once

#include "source/sqlserver/position.h"
#include "source/sqlserver/server.h"

/* Places in the results, each of which begins with its table's id and is in that order. */
enum {
    TABLE_SPACE = 1,
    TABLE_NAME,
    TABLE_READABLE,
    TABLE_UNCAPTURABLE,
    TABLE_PARTITIONS,
    TABLE_STORAGE,
    TABLE_ROWS
};
enum {
    COLUMN_ID = 1,
    COLUMN_NAME,
    COLUMN_TYPE,
    COLUMN_LENGTH,
    COLUMN_PRECISION,
    COLUMN_SCALE,
    COLUMN_COLLATION,
    COLUMN_NULLABLE,
    COLUMN_DERIVED,
    COLUMN_MASKED
};
enum {
    KEY_INDEX = 1,
    KEY_COLUMN
};
enum {
    FILTER_POLICY = 1,
    FILTER_ALTERED
};
enum {
    CAPTURED_INSTANCE = 1,
    CAPTURED_CAPTURE,
    CAPTURED_CREATED,
    CAPTURED_START,
    CAPTURED_SWITCHES,
    CAPTURED_ORDERED,
    CAPTURED_COLUMN,
    CAPTURED_NAME,
    CAPTURED_ORDINAL
};

/* Zero it to start. */
struct ms_catalog {
    struct ms_server server;
    bool uses_log, fine_times_as_text;
    struct odbc_result tables, columns, keys, filters;
    struct odbc_result captured; /* a row for each column of each instance, the oldest instance first */
};

struct row_range {
    size_t first, end;
};

/* Of all tables, or with an `id` of just that one. Without `uses_log`, instances are ignored. */
bool ms_catalog_read(struct odbc *odbc, bool uses_log, const uint64_t *id, struct ms_catalog *catalog,
                     struct error *err);
void ms_catalog_free(struct ms_catalog *catalog);

static inline uint64_t ms_table_id(const struct odbc_result *result, size_t row)
{
    return (uint32_t)odbc_number_at(result, row, 0);
}

struct row_range ms_catalog_rows(const struct odbc_result *result, uint64_t id);
