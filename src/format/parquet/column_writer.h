/* Turns the cells of one field into pages. Each chunk starts with a dictionary, and drops it once it does not pay. */
#pragma once

#include "format/parquet/dictionary.h"
#include "format/parquet/footer_writer.h"

/* The page being filled. Levels and indexes are arrays of uint16_t. */
struct open_page {
    struct buffer values;      /* PLAIN values or dictionary indexes */
    struct buffer definitions; /* empty while every level is that of a value */
    struct buffer repetitions;
    size_t level_count, value_count;
    size_t plain_bytes; /* at least what the values take as PLAIN */
    uint32_t rows;
};

struct column_writer {
    const struct field *field;
    struct file_writer *file;
    struct leaf leaf;
    struct parquet_habit *habit;
    size_t page_bytes, dictionary_bytes; /* limits */
    struct open_page page;

    bool indexing; /* whether new values go through the dictionary */
    struct dictionary dictionary;
    size_t indexed_values;
    uint32_t entries_in_use; /* those that finished pages may refer to */

    struct chunk_writer chunk;
    struct parquet_column_summary summary;
    struct value_range range; /* of the whole file */
};

/* Allocates nothing. `memory` is the column's even share of the writer's. Give it a habit next. */
void column_writer_init(struct column_writer *writer, const struct field *field, struct file_writer *file,
                        size_t memory);
void column_writer_use_habit(struct column_writer *writer, struct parquet_habit *habit);
bool column_writer_put(struct column_writer *writer, const struct column *column, uint32_t first, uint32_t end,
                       struct error *err);
size_t column_writer_memory(const struct column_writer *writer);
/* About how many bytes the open chunk will take in the file. */
int64_t column_writer_size(const struct column_writer *writer);
/* Writes the chunk, tells the footer about it, and gives back its memory. */
bool column_writer_end_chunk(struct column_writer *writer, struct footer_writer *footer, struct error *err);
/* The bounds live as long as the writer. */
struct parquet_column_summary column_writer_summary(struct column_writer *writer);
void column_writer_free(struct column_writer *writer);
