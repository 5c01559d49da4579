/* Writes rows into data files of a good size, and builds each file's run of the key index on the way. */
#pragma once

#include "target/lake/state.h"

#define FILE_BYTES (128 * MIB)

struct output_file {
    const struct data_file *data;
    struct key_run *run; /* NULL in a lake that takes no changes */
};

/* Set `table` and zero the rest to start. It reads only the parts of the table that never change. */
struct output {
    const struct target_table *table;
    ARRAY(struct output_file) files; /* finished ones; the caller takes them and zeroes `count` */
    struct data_writer *writer;
    size_t rows; /* in the open file */
    ARRAY(struct key_entry) keys;
};

/* A file ends at this many rows, or at FILE_BYTES. */
size_t output_file_rows(const struct target *lake);

bool output_write(struct output *output, const struct batch *batch, struct error *err);
/* Finishes the open file, if any. */
bool output_finish(struct output *output, struct error *err);
/* Also moves the files into the table, whose index is open. */
bool output_join_table(struct output *output, struct target_table *table, struct error *err);
/* Deletes every file that was not taken. */
void output_free(struct output *output);
