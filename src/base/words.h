/* Matching what people type against the words that are valid. */
#pragma once

#include "base/arena.h"

/* The one of `words`, written "a|b", that equals `typed` but for ASCII case; empty if there is none. */
struct bytes words_find(const char *words, struct bytes typed);
/* "a|b" as "a, b". */
char *words_list(struct arena *arena, const char *words);
/* How many bytes must be added, dropped or replaced to turn one text into the other, ignoring ASCII case. */
size_t words_distance(const char *a, const char *b);
