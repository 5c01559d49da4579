#include "format/parquet/dictionary.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FIRST_CAPACITY 16

/* A value that is not in its home slot costs a mispredicted branch, so the table is kept sparse while it is small. */
#define SPARSE_CAPACITY 4096
#define SPARSE_SLOTS_AN_ENTRY 8
#define SLOTS_AN_ENTRY 4

/* A byte array this short is its own key, with its size in the top byte. A longer one has this bit and a hash. */
#define SHORT_BYTES 7
#define HASHED (UINT64_C(1) << 63)

/* Multiplying by the golden ratio spreads a dense range of integers with almost no collisions. */
static inline size_t home_slot(uint64_t key, unsigned slot_bits)
{
    return key * UINT64_C(0x9E3779B97F4A7C15) >> (64 - slot_bits);
}

static inline size_t next_slot(const struct dictionary *dictionary, size_t slot)
{
    return (slot + 1) & (((size_t)1 << dictionary->slot_bits) - 1);
}

static void place(struct dictionary *dictionary, uint32_t index)
{
    size_t slot = home_slot(dictionary->keys[index], dictionary->slot_bits);
    while (dictionary->slots[slot])
        slot = next_slot(dictionary, slot);
    dictionary->slots[slot] = (uint16_t)(index + 1);
}

static void grow(struct dictionary *dictionary)
{
    uint32_t capacity = MAX(dictionary->capacity * 2, FIRST_CAPACITY);
    uint32_t slot_count = capacity * (capacity <= SPARSE_CAPACITY ? SPARSE_SLOTS_AN_ENTRY : SLOTS_AN_ENTRY);
    dictionary->capacity = capacity;
    dictionary->keys = memory_resize(dictionary->keys, capacity, sizeof *dictionary->keys);
    if (!dictionary->width)
        dictionary->starts = memory_resize(dictionary->starts, capacity, sizeof *dictionary->starts);
    free(dictionary->slots);
    dictionary->slots = memory_zeroed(slot_count, sizeof *dictionary->slots);
    dictionary->slot_bits = (unsigned)__builtin_ctz(slot_count);
    for (uint32_t i = 0; i < dictionary->count; i++)
        place(dictionary, i);
}

static uint16_t insert(struct dictionary *dictionary, uint64_t key, struct bytes value)
{
    if (dictionary->count == dictionary->capacity)
        grow(dictionary);
    uint32_t index = dictionary->count++;
    dictionary->keys[index] = key;
    place(dictionary, index);
    if (!dictionary->width) {
        dictionary->starts[index] = (uint32_t)dictionary->plain.size;
        buffer_le32(&dictionary->plain, (uint32_t)value.size);
    }
    buffer_append(&dictionary->plain, value.data, value.size);
    return (uint16_t)index;
}

static inline bool entry_equals(const struct dictionary *dictionary, size_t index, struct bytes value)
{
    if (dictionary->width)
        return memcmp(dictionary->plain.data + index * dictionary->width, value.data, value.size) == 0;
    const uint8_t *entry = dictionary->plain.data + dictionary->starts[index];
    return load_le32(entry) == value.size && memcmp(entry + 4, value.data, value.size) == 0;
}

static inline uint16_t find(struct dictionary *dictionary, uint64_t key, bool key_is_hash, struct bytes value)
{
    for (size_t slot = home_slot(key, dictionary->slot_bits);; slot = next_slot(dictionary, slot)) {
        size_t entry = dictionary->slots[slot];
        if (UNLIKELY(!entry))
            return insert(dictionary, key, value);
        if (UNLIKELY(dictionary->keys[entry - 1] != key))
            continue;
        if (!key_is_hash || entry_equals(dictionary, entry - 1, value))
            return (uint16_t)(entry - 1);
    }
}

static uint16_t find_long(struct dictionary *dictionary, struct bytes value)
{
    return find(dictionary, XXH3_64bits(value.data, value.size) | HASHED, true, value);
}

static inline uint64_t number_key(const uint8_t *value, size_t width)
{
    return width == 4 ? load_le32(value) : load_le64(value);
}

/* Indexes values up to the first that is not in its home slot, and returns how many. Nothing here calls or grows. */
static inline size_t find_at_home(const struct dictionary *dictionary, const uint8_t *values, size_t count,
                                  uint16_t *restrict indexes, size_t width)
{
    const uint16_t *slots = dictionary->slots;
    const uint64_t *keys = dictionary->keys;
    unsigned slot_bits = dictionary->slot_bits;
    size_t i = 0;
    for (; i < count; i++) {
        uint64_t key = number_key(values + i * width, width);
        size_t entry = slots[home_slot(key, slot_bits)];
        if (!entry || keys[entry - 1] != key)
            break;
        indexes[i] = (uint16_t)(entry - 1);
    }
    return i;
}

static inline void add_numbers(struct dictionary *dictionary, const uint8_t *values, size_t count, uint16_t *indexes,
                               size_t width)
{
    for (size_t i = 0; (i += find_at_home(dictionary, values + i * width, count - i, indexes + i, width)) < count;
         i++) {
        struct bytes value = bytes_of(values + i * width, width);
        indexes[i] = find(dictionary, number_key(value.data, width), false, value);
    }
}

void dictionary_add_fixed(struct dictionary *dictionary, const uint8_t *values, size_t count, uint16_t *indexes)
{
    if (!dictionary->capacity)
        grow(dictionary);
    size_t width = dictionary->width;
    if (width == 4)
        add_numbers(dictionary, values, count, indexes, 4);
    else if (width == 8)
        add_numbers(dictionary, values, count, indexes, 8);
    else
        for (size_t i = 0; i < count; i++)
            indexes[i] = find_long(dictionary, bytes_of(values + i * width, width));
}

/* `readable` bytes can be loaded from the value's start. */
static inline uint64_t short_key(struct bytes value, size_t readable)
{
    uint64_t word = 0;
    if (UNLIKELY(readable < sizeof word))
        for (size_t i = 0; i < value.size; i++)
            word |= (uint64_t)value.data[i] << 8 * i;
    else
        word = load_le64(value.data) & ((UINT64_C(1) << 8 * value.size) - 1);
    return word | (uint64_t)value.size << 8 * SHORT_BYTES;
}

void dictionary_add_bytes(struct dictionary *dictionary, const struct column *column, uint32_t first, uint32_t end,
                          uint16_t *restrict indexes)
{
    if (!dictionary->capacity)
        grow(dictionary);
    const uint8_t *heap = column->heap.data ? column->heap.data : (const uint8_t *)"";
    const uint8_t *cells = column->cells;
    const uint32_t *offsets = column->offsets;
    size_t heap_size = column->heap.size;
    uint16_t last = 0;
    bool in_run = false; /* of one long value, which is cheaper to compare than to hash */
    for (size_t row = first; row < end; row++) {
        if (cells[row] != CELL_VALUE)
            continue;
        struct bytes value = bytes_of(heap + offsets[row], offsets[row + 1] - offsets[row]);
        if (value.size <= SHORT_BYTES) {
            *indexes++ = find(dictionary, short_key(value, heap_size - offsets[row]), false, value);
            continue;
        }
        if (!in_run || !entry_equals(dictionary, last, value)) {
            uint16_t index = find_long(dictionary, value);
            in_run = index == last;
            last = index;
        }
        *indexes++ = last;
    }
}

static size_t entry_start(const struct dictionary *dictionary, uint32_t index)
{
    if (index == dictionary->count)
        return dictionary->plain.size;
    return dictionary->width ? (size_t)index * dictionary->width : dictionary->starts[index];
}

struct bytes dictionary_entries(const struct dictionary *dictionary, uint32_t first, uint32_t end)
{
    if (first == end)
        return bytes_of("", 0);
    size_t start = entry_start(dictionary, first);
    return bytes_of(dictionary->plain.data + start, entry_start(dictionary, end) - start);
}

size_t dictionary_memory(const struct dictionary *dictionary)
{
    size_t entry = sizeof *dictionary->keys + (dictionary->width ? 0 : sizeof *dictionary->starts);
    return dictionary->plain.capacity + dictionary->capacity * entry +
           (sizeof *dictionary->slots << dictionary->slot_bits);
}

void dictionary_close(struct dictionary *dictionary, uint32_t count)
{
    struct buffer plain = dictionary->plain;
    if (count)
        plain.size = entry_start(dictionary, count);
    else
        buffer_free(&plain);
    free(dictionary->starts);
    free(dictionary->keys);
    free(dictionary->slots);
    *dictionary = (struct dictionary){.width = dictionary->width, .count = count, .plain = plain};
}

void dictionary_free(struct dictionary *dictionary)
{
    dictionary_close(dictionary, 0);
}
