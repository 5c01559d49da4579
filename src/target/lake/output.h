/* Writes rows into data files of a good size, and builds each file's run of the key index on the way. */
#pragma once

#include "target/lake/state.h"

struct output_file {
    const struct data_file *data;
    struct key_run *run;
};

/* Set `table` and zero the rest to start. It reads only the parts of the table that never change. */
struct output {
    const struct target_table *table;
    ARRAY(struct output_file) files; /* finished ones; the caller takes them and zeroes `count` */
    struct data_writer *writer;
    ARRAY(struct key_entry) keys;
};

bool output_write(struct output *output, const struct batch *batch, struct error *err);
/* Finishes the open file, if any. */
bool output_finish(struct output *output, struct error *err);
/* Deletes every file that was not taken. */
void output_free(struct output *output);
