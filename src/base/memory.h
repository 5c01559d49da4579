/* Heap allocation that cannot fail: running out ends the process, which is as safe as any other crash. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Call first. Batches come and go all the time; left to itself, malloc gives their memory back after each. */
void memory_tune(void);
/* For a process that mostly idles, before it starts threads. Only the first thread's heap can be given back. */
void memory_share_one_heap(void);
void memory_give_back(void);

/* The caller frees every result with free(). */
void *memory_alloc(size_t size) __attribute__((returns_nonnull));
void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *text_copy(const char *text); /* NULL gives NULL */
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);
char *text_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* Frees `*slot` and stores a copy of `text`, which may be NULL or the old value. */
void text_replace(char **slot, const char *text);

/* NULL equals only NULL. */
static inline bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A growable array. Zero it to start, and free `items` to end. */
#define ARRAY(type)             \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

#define ARRAY_PUSH(array, ...)                                                                      \
    do {                                                                                            \
        if ((array).count == (array).capacity) {                                                    \
            (array).capacity = (array).capacity ? (array).capacity * 2 : 4;                         \
            (array).items = memory_resize((array).items, (array).capacity, sizeof(*(array).items)); \
        }                                                                                           \
        (array).items[(array).count] = (__VA_ARGS__);                                               \
        (array).count++;                                                                            \
    } while (0)

/* An array of texts that it owns. */
typedef ARRAY(char *) text_list;
void text_list_clear(text_list *list);
