/* Merges runs of the key index, in little memory and in a time that does not depend on their number. */
#pragma once

#include "target/lake/key_run.h"

#define KEY_MERGE_GONE UINT32_MAX

struct key_merge_input {
    const struct key_run *run;
    const uint32_t *slots; /* the merged run's `file` for each of this one's, or KEY_MERGE_GONE to leave those out */
    uint64_t next;         /* 0 at the start */
};

/* The caller finishes the result. */
struct key_run_writer *key_merge(const struct key_cache *cache, struct key_merge_input *inputs, size_t count);
