/* Memory that is freed all at once. Zero the struct to start. One thread at a time. */
#pragma once

#include "base/bytes.h"

struct arena {
    struct arena_block *blocks;
    size_t used;
};

/* Zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
/* A copy with a zero byte after it. */
char *arena_copy(struct arena *arena, struct bytes bytes);
char *arena_text(struct arena *arena, const char *text); /* NULL gives NULL */
char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
/* Leaves the arena empty and usable. */
void arena_free(struct arena *arena);
