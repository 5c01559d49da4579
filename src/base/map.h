/* A hash table from bytes to pointers. It copies keys and never owns values. Zero the struct to start. */
#pragma once

#include "base/bytes.h"

struct map {
    struct map_node **buckets;
    size_t count, bucket_count;
};

void *map_get(const struct map *map, struct bytes key); /* NULL if there is none */
/* Stores `value`, or removes the key if it is NULL. Returns the value that was there. */
void *map_put(struct map *map, struct bytes key, void *value);
/* The same, with two texts as the key. */
void *map_get_pair(const struct map *map, const char *first, const char *second);
void *map_put_pair(struct map *map, const char *first, const char *second, void *value);
/* Leaves the map empty and usable. */
void map_free(struct map *map);

#define MAP_KEY(variable) bytes_of(&(variable), sizeof(variable))
