/* Finds the rows of a shard. A table without shards is one shard, NULL. See target/target.h for the lake_ calls. */
#pragma once

#include "target/lake/state.h"

bool lake_read(struct target_writer *writer, const char *shard, const uint32_t *ids, uint32_t count, struct sink sink,
               struct error *err);
bool lake_revert(struct target_writer *writer, const char *shard, struct error *err);

struct shard_part {
    struct lake_file *file;
    roaring_bitmap_t *rows;
};

typedef ARRAY(struct shard_part) shard_part_list;

/* The live rows that the writer has of the shard, file by file. The caller clears `parts`, also after a failure. */
bool shard_find_rows(struct target_writer *writer, const char *shard, shard_part_list *parts, struct error *err);
void shard_part_list_clear(shard_part_list *parts);

void shard_cache_clear(struct shard_cache *cache);
