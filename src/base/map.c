#include "base/map.h"

#include <xxhash.h>

#include "base/buffer.h"

struct map_node {
    struct map_node *next;
    void *value;
    uint64_t hash;
    size_t size;
    uint8_t key[];
};

static struct map_node **find(const struct map *map, struct bytes key, uint64_t hash)
{
    struct map_node **link = &map->buckets[hash & (map->bucket_count - 1)];
    while (*link && ((*link)->hash != hash || !bytes_equal(bytes_of((*link)->key, (*link)->size), key)))
        link = &(*link)->next;
    return link;
}

static void grow(struct map *map)
{
    size_t count = MAX(map->bucket_count * 2, 8);
    struct map_node **buckets = memory_zeroed(count, sizeof(struct map_node *));
    for (size_t i = 0; i < map->bucket_count; i++) {
        for (struct map_node *node = map->buckets[i], *next; node; node = next) {
            next = node->next;
            node->next = buckets[node->hash & (count - 1)];
            buckets[node->hash & (count - 1)] = node;
        }
    }
    free(map->buckets);
    map->buckets = buckets;
    map->bucket_count = count;
}

void *map_get(const struct map *map, struct bytes key)
{
    struct map_node *node = map->count ? *find(map, key, XXH3_64bits(key.data, key.size)) : NULL;
    return node ? node->value : NULL;
}

void *map_put(struct map *map, struct bytes key, void *value)
{
    if (map->count >= map->bucket_count)
        grow(map);
    uint64_t hash = XXH3_64bits(key.data, key.size);
    struct map_node **link = find(map, key, hash);
    struct map_node *node = *link;
    void *old = node ? node->value : NULL;
    if (node && value) {
        node->value = value;
    } else if (node) {
        *link = node->next;
        free(node);
        map->count--;
    } else if (value) {
        node = *link = memory_alloc(sizeof *node + key.size);
        *node = (struct map_node){NULL, value, hash, key.size};
        if (key.size)
            memcpy(node->key, key.data, key.size);
        map->count++;
    }
    return old;
}

static struct buffer pair_key(const char *first, const char *second)
{
    struct buffer key = {0};
    buffer_append(&key, first, strlen(first) + 1);
    buffer_puts(&key, second);
    return key;
}

void *map_get_pair(const struct map *map, const char *first, const char *second)
{
    struct buffer key = pair_key(first, second);
    void *found = map_get(map, buffer_bytes(&key));
    buffer_free(&key);
    return found;
}

void *map_put_pair(struct map *map, const char *first, const char *second, void *value)
{
    struct buffer key = pair_key(first, second);
    void *old = map_put(map, buffer_bytes(&key), value);
    buffer_free(&key);
    return old;
}

void map_free(struct map *map)
{
    for (size_t i = 0; i < map->bucket_count; i++) {
        for (struct map_node *node = map->buckets[i], *next; node; node = next) {
            next = node->next;
            free(node);
        }
    }
    free(map->buckets);
    *map = (struct map){0};
}
