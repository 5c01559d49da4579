/* Whatever decodes as a batch can be used as one. */
#include "model/batch_codec.h"
#include "model/fold.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct schema *schema = schema_create("s", "t", 3);
    schema->fields[0].type = (struct type){.kind = TYPE_INT};
    schema->fields[1].type = (struct type){.kind = TYPE_BINARY};
    schema->fields[2].type = (struct type){.kind = TYPE_LIST, .element = TYPE_STRING};
    struct batch *batch = batch_create(schema);
    struct cursor cursor = cursor_over(bytes_of(data, size));
    if (batch_decode(&cursor, batch)) {
        struct fold fold;
        struct batch *kept = batch_create(schema);
        fold_batch(batch, 0, &fold);
        batch_gather(kept, batch, fold.survivors, fold.survivor_count);
        batch_destroy(kept);
        fold_free(&fold);
    }
    batch_destroy(batch);
    schema_release(schema);
    return 0;
}
