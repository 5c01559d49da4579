#include "model/checksum.h"

#include "model/key.h"

void checksum_take(struct checksum *sum, const struct batch *rows)
{
    struct key_entry *entries = memory_resize(NULL, rows->rows, sizeof *entries);
    key_whole_rows(rows, sum->seed, entries);
    for (uint32_t row = 0; row < rows->rows; row++) {
        bool removes = op_removes(rows->ops[row]);
        sum->high += removes ? -entries[row].high : entries[row].high;
        sum->low += removes ? -entries[row].low : entries[row].low;
    }
    free(entries);
}
