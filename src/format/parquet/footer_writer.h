/* Gathers what the end of a file says about its row groups, and writes it. */
#pragma once

#include "format/parquet/chunk_writer.h"

#define LIST_GROUP_NAME "list"
#define LIST_ELEMENT_NAME "element"

struct written_chunk {
    uint32_t metadata_size, index_size;
};

struct written_group {
    int64_t rows, size, uncompressed_size;
};

/* Zero it to start. */
struct footer_writer {
    struct buffer metadata, indexes; /* each chunk's, back to back */
    ARRAY(struct written_chunk) chunks;
    ARRAY(struct written_group) groups;
    ARRAY(int64_t) group_offsets;
    int64_t rows;
};

/* Starts a row group at `offset`. A chunk for each field follows. */
void footer_writer_add_group(struct footer_writer *footer, int64_t offset, int64_t rows);
void footer_writer_add_chunk(struct footer_writer *footer, const struct field *field, const struct chunk_writer *chunk);
/* Writes the offset indexes, the footer and the closing magic. */
bool footer_writer_write(const struct footer_writer *footer, const struct schema *schema, struct file_writer *file,
                         struct error *err);
void footer_writer_free(struct footer_writer *footer);
