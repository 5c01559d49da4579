#include "base/arena.h"

/* Blocks start small because every table's schema has an arena. */
#define FIRST_BLOCK 512
#define LARGEST_BLOCK (64 * KIB)

struct arena_block {
    struct arena_block *next;
    size_t size;
    _Alignas(16) uint8_t data[];
};

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 2)
        total = SIZE_MAX / 2; /* no allocator grants it, so this ends as running out of memory */
    total = (total + 15) & ~(size_t)15;

    struct arena_block *block = arena->blocks;
    if (!block || block->size - arena->used < total) {
        size_t usual = block ? MIN(block->size * 2, LARGEST_BLOCK) : FIRST_BLOCK;
        block = memory_alloc(sizeof *block + MAX(total, usual));
        *block = (struct arena_block){arena->blocks, MAX(total, usual)};
        *arena = (struct arena){block, 0};
    }
    arena->used += total;
    return memset(block->data + arena->used - total, 0, total);
}

char *arena_copy(struct arena *arena, struct bytes bytes)
{
    char *copy = arena_alloc(arena, bytes.size + 1, 1);
    return bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}

char *arena_text(struct arena *arena, const char *text)
{
    return text ? arena_copy(arena, bytes_of_text(text)) : NULL;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    char *copy = arena_text(arena, text);
    free(text);
    return copy;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->used = 0;
}
