#include "engine/bad_rows.h"

#include "model/print.h"

bool refuse_bad_rows(const struct task *task, const struct batch *batch, struct error *err)
{
    if (batch->bad.count == 0)
        return true;
    const struct schema *schema = batch->schema;
    const struct bad_cell *bad = &batch->bad.items[0];
    struct buffer key = {0};
    print_key(&key, batch, bad->row);
    error_format(err, task->stop_on_bad_row ? ERROR_FAILED : ERROR_TABLE,
                 "column %s of the row with %s: %s. Once the source is mended, run `calve resync --table %s.%s`",
                 schema->fields[bad->column].name, buffer_text(&key), bad->reason, schema->space, schema->name);
    buffer_free(&key);
    return false;
}
