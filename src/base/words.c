#include "base/words.h"

#include <ctype.h>
#include <strings.h>

#include "base/buffer.h"

struct bytes words_find(const char *words, struct bytes typed)
{
    for (const char *word = words; *word;) {
        size_t size = strcspn(word, "|");
        if (size == typed.size && strncasecmp(word, (const char *)typed.data, size) == 0)
            return bytes_of(word, size);
        word += size + (word[size] == '|');
    }
    return bytes_of("", 0);
}

char *words_list(struct arena *arena, const char *words)
{
    struct buffer list = {0};
    for (const char *at = words; *at; at++) {
        if (*at == '|')
            buffer_puts(&list, ", ");
        else
            buffer_u8(&list, (uint8_t)*at);
    }
    char *text = arena_copy(arena, buffer_bytes(&list));
    buffer_free(&list);
    return text;
}

size_t words_distance(const char *a, const char *b)
{
    size_t b_size = strlen(b);
    size_t *row = memory_zeroed(b_size + 1, sizeof *row); /* from the part of `a` seen so far to each prefix of `b` */
    for (size_t j = 0; j <= b_size; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_size; j++) {
            size_t replaced = diagonal + (tolower((uint8_t)*a) != tolower((uint8_t)b[j - 1]));
            size_t added_or_dropped = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(replaced, added_or_dropped);
        }
    }
    size_t distance = row[b_size];
    free(row);
    return distance;
}
