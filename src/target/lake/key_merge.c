/*
 * Keys are spread evenly, so a like part of each run covers about the same keys. A step takes the slice of the key
 * space that all those parts cover, and sorts it within the processor's cache.
 */
#include "target/lake/key_merge.h"

#define STEP_ENTRIES 2048
#define SLACK_ENTRIES 16 /* or one of many small runs would always end the slice early */

static uint64_t part_size(const struct key_run *run, uint64_t steps)
{
    return run->count / steps + SLACK_ENTRIES;
}

/* The highest key up to which no run has more than its part, but for entries of that very key. */
static struct key_entry slice_end(const struct key_merge_input *inputs, size_t count, uint64_t steps)
{
    struct key_entry end = {.high = UINT64_MAX, .low = UINT64_MAX};
    for (const struct key_merge_input *input = inputs; input < inputs + count; input++) {
        uint64_t last = input->next + part_size(input->run, steps) - 1;
        struct key_entry entry = last < input->run->count ? key_run_entry(input->run, last) : end;
        end = key_less(&entry, &end) ? entry : end;
    }
    return end;
}

static size_t take_part(struct key_merge_input *input, uint64_t steps, struct key_entry end, struct key_entry *out)
{
    size_t taken = 0;
    uint64_t next = input->next;
    for (uint64_t stop = MIN(next + part_size(input->run, steps), input->run->count); next < stop; next++) {
        struct key_entry entry = key_run_entry(input->run, next);
        if (key_less(&end, &entry))
            break;
        entry.file = input->slots[entry.file];
        out[taken] = entry;
        taken += entry.file != KEY_MERGE_GONE;
    }
    input->next = next;
    return taken;
}

struct key_run_writer *key_merge(const struct key_cache *cache, struct key_merge_input *inputs, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += inputs[i].run->count;
    uint64_t steps = total / STEP_ENTRIES + 1;
    size_t room = STEP_ENTRIES + count * SLACK_ENTRIES;
    struct key_entry *slice = memory_resize(NULL, 2 * room, sizeof *slice);
    struct key_run_writer *writer = key_run_begin(cache, total);
    for (uint64_t least = 0, done = 0; done < total;) {
        struct key_entry end = slice_end(inputs, count, steps);
        size_t size = 0;
        done = 0;
        for (struct key_merge_input *input = inputs; input < inputs + count; input++) {
            size += take_part(input, steps, end, slice + size);
            done += input->next;
        }
        key_sort_slice(slice, slice + room, size, least, end.high);
        key_run_add(writer, slice, size);
        least = end.high;
    }
    free(slice);
    return writer;
}
