/* What a file's footer says about the fields of one schema. Every offset and size in it lies within the file. */
#pragma once

#include "format/parquet/parquet.h"
#include "format/parquet/schema_reader.h"

struct stored_chunk {
    int64_t start, end;
    int64_t level_count, uncompressed_size;
    int64_t index_offset; /* of its OffsetIndex */
    int32_t index_size;   /* 0 without one */
    int32_t codec;
};

struct stored_group {
    int64_t first_row, rows;
    struct stored_chunk *chunks; /* one for each field of the schema, and zero where the file lacks it */
};

struct stored_footer {
    struct stored_field *fields;       /* one for each field of the schema */
    ARRAY(struct stored_group) groups; /* those that have rows */
    int64_t rows;
};

/* Free the footer after a failure too. */
bool stored_footer_read(struct stored_footer *footer, struct parquet_input input, const struct schema *schema,
                        struct error *err);
void stored_footer_free(struct stored_footer *footer);
