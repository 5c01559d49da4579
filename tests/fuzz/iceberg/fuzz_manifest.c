/*
 * Reads any bytes as a manifest and as a manifest list, and checks that what is accepted can be written and read again.
 * So that the fuzzer gets past the header and the compression, the bytes are also tried as one record under our own
 * schemas, and as a schema, a zero byte and a record.
 */
#include "format/avro/avro.h"
#include "iceberg/manifest.h"
#include "iceberg/metrics.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct manifest_origin origin = {.snapshot_id = 1, .sequence = 1, .schema_json = "{}"};

static void try_manifest(struct bytes file, bool holds_deletes)
{
    struct error err;
    struct manifest manifest = {.sequence = 1, .holds_deletes = holds_deletes};
    manifest_entries entries = {0};
    manifest_entries again = {0};
    if (manifest_decode(file, &manifest, &entries, &err) && entries.count) {
        struct buffer written = manifest_encode(&origin, entries.items, entries.count, &manifest);
        if (!manifest_decode(buffer_bytes(&written), &manifest, &again, &err) || again.count != entries.count)
            abort();
        for (size_t i = 0; i < entries.count; i++) {
            struct bytes metrics = entries.items[i].file->metrics->encoded;
            if (!metrics_are_well_formed(metrics) || !bytes_equal(metrics, again.items[i].file->metrics->encoded))
                abort();
        }
        buffer_free(&written);
    }
    manifest_entries_clear(&entries);
    manifest_entries_clear(&again);
}

static void try_file(struct bytes file)
{
    struct error err;
    struct manifest_list list = {0};
    try_manifest(file, false);
    try_manifest(file, true);
    if (manifest_list_decode(file, &list, &err)) {
        struct buffer written = manifest_list_encode(&origin, &list);
        if (!manifest_list_decode(buffer_bytes(&written), &list, &err))
            abort();
        buffer_free(&written);
    }
    manifest_list_free(&list);
}

/* Takes a file with no records, which ends with its sync mark. */
static void try_record(struct buffer empty, struct bytes record)
{
    struct avro_writer writer = {.file = empty};
    memcpy(writer.sync, empty.data + empty.size - AVRO_SYNC_BYTES, AVRO_SYNC_BYTES);
    buffer_append(&writer.block, record.data, record.size);
    avro_end_record(&writer);
    struct buffer file = avro_finish(&writer);
    try_file(buffer_bytes(&file));
    buffer_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct bytes rest = bytes_of(data + 1, size - 1);
    const uint8_t *zero = memchr(data, 0, size);
    struct manifest manifest;
    if (data[0] == 'm') {
        try_record(manifest_encode(&origin, NULL, 0, &manifest), rest);
    } else if (data[0] == 'l') {
        try_record(manifest_list_encode(&origin, &(struct manifest_list){0}), rest);
    } else if (data[0] != AVRO_MAGIC[0] && zero) {
        struct avro_writer writer;
        avro_begin(&writer, (const char *)data, NULL, 0);
        try_record(avro_finish(&writer), bytes_of(zero + 1, size - (size_t)(zero + 1 - data)));
    } else {
        try_file(bytes_of(data, size));
    }
    return 0;
}
