/* Reads chosen rows of a data file, or its keys, whatever is deleted. Any thread. */
#pragma once

#include "iceberg/data_file.h"
#include "model/key.h"

/* The caller frees it. */
roaring_bitmap_t *file_every_row(const struct data_file *file);

/* Gives `sink` these rows in order, at most `step` at a time, and skips the long gaps between them. */
bool file_scan_rows(struct storage *storage, const struct data_file *file, const roaring_bitmap_t *rows,
                    const struct schema *schema, uint32_t step, struct sink sink, struct error *err);

#define KEY_PART_ROWS (1U << 20)

struct key_sink {
    bool (*put)(void *self, struct key_entry *entries, size_t count, struct error *err); /* may change them */
    void *self;
};

/* Gives `sink` the keys of each KEY_PART_ROWS rows. Where keys are unique, those with a NULL are left out. */
bool file_keys(struct storage *storage, const struct data_file *file, const struct schema *schema, uint64_t seed,
               struct key_sink sink, struct error *err);
