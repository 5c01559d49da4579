#include "base/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGE_BLOCK (4 * MIB)

static void *must(void *block)
{
    if (!block) {
        fputs("calve: out of memory. Lower runtime.memory or give the process more; nothing is lost.\n", stderr);
        _exit(1);
    }
    return block;
}

/* Touching fresh memory page by page costs more than filling it. A block this large has a mapping of its own. */
static void *prefer_huge_pages(void *block, size_t size)
{
    if (size >= LARGE_BLOCK) {
        size_t into_page = (uintptr_t)block % (size_t)getpagesize();
        madvise((uint8_t *)block - into_page, malloc_usable_size(block) + into_page, MADV_HUGEPAGE);
    }
    return block;
}

void memory_tune(void)
{
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
    mallopt(M_TRIM_THRESHOLD, 4 * LARGE_BLOCK);
}

void memory_share_one_heap(void)
{
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MXFAST, 0); /* small blocks would be kept apart, only to be merged in the middle of a request */
}

void memory_give_back(void)
{
    malloc_trim(0);
}

void *memory_alloc(size_t size)
{
    return must(malloc(size ? size : 1));
}

void *memory_zeroed(size_t count, size_t size)
{
    return must(calloc(count ? count : 1, size ? size : 1));
}

void *memory_resize(void *block, size_t count, size_t size)
{
    return prefer_huge_pages(must(reallocarray(block, count ? count : 1, size ? size : 1)), count * size);
}

char *text_copy(const char *text)
{
    return text ? must(strdup(text)) : NULL;
}

char *text_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void text_replace(char **slot, const char *text)
{
    char *copy = text_copy(text);
    free(*slot);
    *slot = copy;
}

void text_list_clear(text_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (text_list){0};
}
