#include "base/memory.h"

#include <stdio.h>
#include <unistd.h>

static void *must(void *block)
{
    if (!block) {
        fputs("calve: out of memory. Lower runtime.memory or give the process more; nothing is lost.\n", stderr);
        _exit(1);
    }
    return block;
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
    return must(reallocarray(block, count ? count : 1, size ? size : 1));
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
