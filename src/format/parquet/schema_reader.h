/* Finds the fields of a schema among the columns that a file declares. */
#pragma once

#include "format/parquet/layout.h"
#include "format/parquet/thrift.h"

struct stored_field {
    bool present;
    size_t column; /* its place among the chunks of a row group */
    struct leaf leaf;
};

/*
 * Reads the list of SchemaElements that is the current field of `in`, and fills in one of the zeroed `fields` for
 * each field of `schema`. Fails on a field whose stored type is neither the one asked for nor widens to it.
 */
bool stored_schema_read(struct thrift_reader *in, const struct schema *schema, struct stored_field *fields,
                        size_t *column_count, struct error *err);
