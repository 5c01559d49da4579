/* Any bytes as a page in each encoding that is rewritten as PLAIN. */
#include "format/parquet/transcode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static transcoder *const transcoders[] = {transcode_deltas, transcode_delta_lengths, transcode_prefixes,
                                              transcode_byte_streams};
    static const struct leaf leaves[] = {{.physical = PHYSICAL_INT32, .width = 4},
                                         {.physical = PHYSICAL_INT64, .width = 8},
                                         {.physical = PHYSICAL_FIXED, .width = 3},
                                         {.physical = PHYSICAL_BYTE_ARRAY}};
    for (size_t i = 0; i < COUNT_OF(transcoders) * COUNT_OF(leaves); i++) {
        const struct leaf *leaf = &leaves[i % COUNT_OF(leaves)];
        struct buffer plain = {0};
        if (transcoders[i / COUNT_OF(leaves)](leaf, bytes_of(data, size), 1000, &plain) && leaf->width &&
            (plain.size % leaf->width || plain.size / leaf->width > 1000))
            abort();
        buffer_free(&plain);
    }
    return 0;
}
