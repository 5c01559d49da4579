#include "iceberg/manifest.h"

#include <inttypes.h>

#include "base/utf8.h"
#include "iceberg/avro_schemas.h"
#include "iceberg/metrics.h"
#include "iceberg/tuple.h"

/* Far above any real file, and low enough that sums over a table do not overflow. */
#define LARGEST_COUNT (INT64_C(1) << 40)

/* clang-format off */
#define ENTRY_SCHEMA(partition, metrics)                 \
    RECORD("manifest_entry",                             \
        REQUIRED(0, "status", INT) ","                   \
        OPTIONAL(1, "snapshot_id", LONG) ","             \
        OPTIONAL(3, "sequence_number", LONG) ","         \
        OPTIONAL(4, "file_sequence_number", LONG) ","    \
        REQUIRED(2, "data_file", RECORD("r2",            \
            REQUIRED(134, "content", INT) ","            \
            REQUIRED(100, "file_path", STRING) ","       \
            REQUIRED(101, "file_format", STRING) ","     \
            REQUIRED(102, "partition", RECORD("r102", partition)) "," \
            REQUIRED(103, "record_count", LONG) ","      \
            REQUIRED(104, "file_size_in_bytes", LONG) "," \
            metrics)))

static const char list_schema[] =
    RECORD("manifest_file",
        REQUIRED(500, "manifest_path", STRING) ","
        REQUIRED(501, "manifest_length", LONG) ","
        REQUIRED(502, "partition_spec_id", INT) ","
        REQUIRED(517, "content", INT) ","
        REQUIRED(515, "sequence_number", LONG) ","
        REQUIRED(516, "min_sequence_number", LONG) ","
        REQUIRED(503, "added_snapshot_id", LONG) ","
        REQUIRED(504, "added_files_count", INT) ","
        REQUIRED(505, "existing_files_count", INT) ","
        REQUIRED(506, "deleted_files_count", INT) ","
        REQUIRED(512, "added_rows_count", LONG) ","
        REQUIRED(513, "existing_rows_count", LONG) ","
        REQUIRED(514, "deleted_rows_count", LONG) ","
        OPTIONAL(507, "partitions", LIST(508, RECORD("r508",
            REQUIRED(509, "contains_null", BOOLEAN) ","
            OPTIONAL(518, "contains_nan", BOOLEAN) ","
            OPTIONAL(510, "lower_bound", BYTES) ","
            OPTIONAL(511, "upper_bound", BYTES)))));
/* clang-format on */

/* The order of the counts in a manifest list. */
static const enum entry_status counted[] = {ENTRY_ADDED, ENTRY_EXISTING, ENTRY_DELETED};

void manifest_entries_clear(manifest_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        data_file_release(entries->items[i].file);
    free(entries->items);
    *entries = (manifest_entries){0};
}

void manifest_list_add(struct manifest_list *list, struct manifest manifest)
{
    manifest.path = arena_text(&list->arena, manifest.path);
    manifest.summaries.data = (const uint8_t *)arena_copy(&list->arena, manifest.summaries);
    ARRAY_PUSH(list->manifests, manifest);
}

void manifest_list_free(struct manifest_list *list)
{
    for (size_t i = 0; i < list->specs.count; i++)
        partition_spec_release(list->specs.items[i]);
    free(list->specs.items);
    free(list->manifests.items);
    arena_free(&list->arena);
    *list = (struct manifest_list){0};
}

void manifest_count(struct manifest *manifest, const struct manifest_entry *entries, size_t count)
{
    memset(manifest->files, 0, sizeof manifest->files);
    memset(manifest->rows, 0, sizeof manifest->rows);
    manifest->min_sequence = manifest->sequence;
    for (size_t i = 0; i < count; i++) {
        manifest->files[entries[i].status]++;
        manifest->rows[entries[i].status] += entries[i].file->rows;
        if (entries[i].status != ENTRY_DELETED)
            manifest->min_sequence = MIN(manifest->min_sequence, entries[i].data_sequence);
    }
}

/* ---- Writing ---- */

static void put_entry(struct buffer *out, const struct partition_spec *spec, const struct manifest_entry *entry)
{
    const struct data_file *file = entry->file;
    bool inherits = entry->status == ENTRY_ADDED;
    avro_put_long(out, entry->status);
    avro_put_optional(out, true);
    avro_put_long(out, entry->snapshot_id);
    if (avro_put_optional(out, !inherits))
        avro_put_long(out, entry->data_sequence);
    if (avro_put_optional(out, !inherits && entry->file_sequence != UNKNOWN))
        avro_put_long(out, entry->file_sequence);
    avro_put_long(out, file->content);
    avro_put_text(out, file->path);
    avro_put_text(out, file->metrics->format);
    tuple_encode(spec, file->partition, out);
    avro_put_long(out, file->rows);
    avro_put_long(out, file->size);
    buffer_append(out, file->metrics->encoded.data, file->metrics->encoded.size);
}

static void list_manifest(struct manifest manifest, const struct manifest_entry *entries, size_t count,
                          struct manifest_list *list)
{
    struct bytes *partitions = memory_zeroed(count, sizeof *partitions);
    for (size_t i = 0; i < count; i++)
        partitions[i] = entries[i].file->partition;
    struct buffer summaries = {0};
    tuple_summarize(manifest.spec, partitions, count, &summaries);
    manifest.summaries = buffer_bytes(&summaries);
    manifest_count(&manifest, entries, count);
    manifest_list_add(list, manifest);
    buffer_free(&summaries);
    free(partitions);
}

struct buffer manifest_encode(const struct manifest_origin *origin, const struct partition_spec *spec,
                              const struct manifest_entry *entries, size_t count, const char *path,
                              struct manifest_list *list)
{
    bool holds_deletes = count && entries[0].file->content != CONTENT_DATA;
    struct arena texts = {0};
    const struct avro_header headers[] = {
        {"schema", origin->schema_json},
        {"schema-id", arena_format(&texts, "%" PRId64, origin->schema_id)},
        {"partition-spec", spec->fields_json},
        {"partition-spec-id", arena_format(&texts, "%" PRId64, spec->id)},
        {"format-version", "2"},
        {"content", holds_deletes ? "deletes" : "data"},
    };
    struct buffer tuple = {0};
    tuple_describe(spec, &tuple);
    struct avro_writer writer;
    avro_begin(&writer, arena_format(&texts, ENTRY_SCHEMA("%s", "%s"), buffer_text(&tuple), metrics_avro_fields),
               headers, COUNT_OF(headers));
    buffer_free(&tuple);
    arena_free(&texts);
    for (size_t i = 0; i < count; i++) {
        put_entry(&writer.block, spec, &entries[i]);
        avro_end_record(&writer);
    }
    struct buffer file = avro_finish(&writer);
    struct manifest manifest = {.path = path,
                                .size = (int64_t)file.size,
                                .spec_id = spec->id,
                                .snapshot_id = origin->snapshot_id,
                                .sequence = origin->sequence,
                                .holds_deletes = holds_deletes,
                                .spec = spec};
    list_manifest(manifest, entries, count, list);
    return file;
}

static void put_manifest(struct buffer *out, const struct manifest *manifest)
{
    avro_put_text(out, manifest->path);
    avro_put_long(out, manifest->size);
    avro_put_long(out, manifest->spec_id);
    avro_put_long(out, manifest->holds_deletes);
    avro_put_long(out, manifest->sequence);
    avro_put_long(out, manifest->min_sequence);
    avro_put_long(out, manifest->snapshot_id);
    for (size_t i = 0; i < COUNT_OF(counted); i++)
        avro_put_long(out, manifest->files[counted[i]]);
    for (size_t i = 0; i < COUNT_OF(counted); i++)
        avro_put_long(out, manifest->rows[counted[i]]);
    if (manifest->summaries.size)
        buffer_append(out, manifest->summaries.data, manifest->summaries.size);
    else
        avro_put_optional(out, false);
}

struct buffer manifest_list_encode(const struct manifest_origin *origin, const struct manifest_list *list)
{
    struct arena texts = {0};
    const struct avro_header headers[] = {
        {"snapshot-id", arena_format(&texts, "%" PRId64, origin->snapshot_id)},
        {"parent-snapshot-id",
         origin->parent_id == UNKNOWN ? "null" : arena_format(&texts, "%" PRId64, origin->parent_id)},
        {"sequence-number", arena_format(&texts, "%" PRId64, origin->sequence)},
        {"format-version", "2"},
    };
    struct avro_writer writer;
    avro_begin(&writer, list_schema, headers, COUNT_OF(headers));
    arena_free(&texts);
    for (size_t i = 0; i < list->manifests.count; i++) {
        put_manifest(&writer.block, &list->manifests.items[i]);
        avro_end_record(&writer);
    }
    return avro_finish(&writer);
}

/* ---- Reading ---- */

static int64_t number_or(const struct avro_value *record, int32_t field_id, int64_t fallback)
{
    const struct avro_value *field = avro_field(record, field_id, AVRO_NUMBER);
    return field->kind == AVRO_NULL ? fallback : field->number;
}

static int64_t count_at(const struct avro_value *record, int32_t field_id)
{
    int64_t count = number_or(record, field_id, UNKNOWN);
    return count >= 0 && count <= LARGEST_COUNT ? count : UNKNOWN;
}

/* Empty unless it is valid as both C and JSON text. */
static struct bytes text_at(const struct avro_value *record, int32_t field_id)
{
    struct bytes text = avro_field(record, field_id, AVRO_BYTES)->bytes;
    return text.size && !memchr(text.data, 0, text.size) && utf8_valid_prefix(text) == text.size ? text
                                                                                                 : bytes_of("", 0);
}

struct entry_reader {
    const struct manifest *manifest;
    manifest_entries *entries;
    struct buffer partition, metrics;
};

static const struct data_file *file_of_record(struct entry_reader *reader, const struct avro_value *record)
{
    int64_t content = number_or(record, 134, CONTENT_DATA);
    struct bytes path = text_at(record, 100);
    struct bytes format = text_at(record, 101);
    int64_t rows = count_at(record, 103);
    int64_t size = count_at(record, 104);
    if (content < CONTENT_DATA || content > CONTENT_EQUALITY_DELETES ||
        (content != CONTENT_DATA) != reader->manifest->holds_deletes || !path.size || !format.size || rows == UNKNOWN ||
        size == UNKNOWN)
        return NULL;
    reader->partition.size = reader->metrics.size = 0;
    const struct partition_spec *spec = reader->manifest->spec;
    if (spec && !tuple_decode(spec, avro_field(record, 102, AVRO_RECORD), &reader->partition))
        return NULL;
    metrics_of_record(record, &reader->metrics);
    return data_file_create(path, (enum file_content)content, rows, size, buffer_bytes(&reader->partition), format,
                            buffer_bytes(&reader->metrics));
}

static bool take_entry(void *self, const struct avro_value *record, struct error *err)
{
    struct entry_reader *reader = self;
    const struct manifest *manifest = reader->manifest;
    int64_t status = number_or(record, 0, UNKNOWN);
    if (status == ENTRY_DELETED)
        return true;
    /* Everything from format version 1 has sequence number 0. */
    int64_t inherited = status == ENTRY_ADDED || manifest->sequence == 0 ? manifest->sequence : UNKNOWN;
    struct manifest_entry entry = {
        .status = status == ENTRY_ADDED ? ENTRY_ADDED : ENTRY_EXISTING,
        .snapshot_id = number_or(record, 1, manifest->snapshot_id),
        .data_sequence = number_or(record, 3, inherited),
        .file_sequence = number_or(record, 4, inherited),
    };
    if (status == entry.status && entry.data_sequence >= 0)
        entry.file = file_of_record(reader, avro_field(record, 2, AVRO_RECORD));
    if (!entry.file)
        return error_set(err, ERROR_FAILED, "an entry lacks a required field, or has a wrong value in one");
    ARRAY_PUSH(*reader->entries, entry);
    return true;
}

bool manifest_decode(struct bytes file, const struct manifest *manifest, manifest_entries *entries, struct error *err)
{
    struct entry_reader reader = {manifest, entries};
    size_t before = entries->count;
    bool ok = avro_read(file, (struct avro_sink){take_entry, &reader}, err);
    buffer_free(&reader.partition);
    buffer_free(&reader.metrics);
    /* Avro has no end mark, so a file that was cut between two blocks shows only here. */
    if (ok && (int64_t)(entries->count - before) < manifest_live_count(manifest))
        return error_set(err, ERROR_FAILED, "it has fewer entries than its manifest list says");
    return ok;
}

static bool take_manifest(void *self, const struct avro_value *record, struct error *err)
{
    struct manifest_list *list = self;
    int64_t content = number_or(record, 517, 0);
    struct manifest manifest = {
        .path = arena_copy(&list->arena, text_at(record, 500)),
        .size = count_at(record, 501),
        .spec_id = count_at(record, 502),
        .snapshot_id = number_or(record, 503, UNKNOWN),
        .sequence = number_or(record, 515, 0),
        .min_sequence = number_or(record, 516, 0),
        .holds_deletes = content == 1,
    };
    for (int32_t i = 0; i < (int32_t)COUNT_OF(counted); i++) {
        manifest.files[counted[i]] = count_at(record, 504 + i);
        manifest.rows[counted[i]] = count_at(record, 512 + i);
    }
    if (!*manifest.path || manifest.size == UNKNOWN || manifest.spec_id == UNKNOWN || manifest.sequence < 0 ||
        (content != 0 && content != 1))
        return error_set(err, ERROR_FAILED, "a line lacks a required field, or has a wrong value in one");
    if (avro_field(record, 519, AVRO_BYTES)->bytes.size)
        return error_set(err, ERROR_FAILED, "encrypted manifests are not supported");
    struct buffer summaries = {0};
    tuple_copy_summaries(avro_field(record, 507, AVRO_ARRAY), &summaries);
    manifest.summaries = bytes_of(arena_copy(&list->arena, buffer_bytes(&summaries)), summaries.size);
    buffer_free(&summaries);
    ARRAY_PUSH(list->manifests, manifest);
    return true;
}

bool manifest_list_decode(struct bytes file, struct manifest_list *list, struct error *err)
{
    return avro_read(file, (struct avro_sink){take_manifest, list}, err);
}

/* A file that cannot be understood is a matter for its table alone. */
static bool blame_table(const char *uri, struct error *err)
{
    err->kind = ERROR_TABLE;
    return error_wrap(err, "reading %s", uri);
}

bool manifest_read(struct storage *storage, const struct manifest *manifest, manifest_entries *entries,
                   struct error *err)
{
    struct buffer file = {0};
    bool ok = storage_get(storage, manifest->path, &file, err) &&
              (manifest_decode(buffer_bytes(&file), manifest, entries, err) || blame_table(manifest->path, err));
    buffer_free(&file);
    return ok;
}

bool manifest_list_read(struct storage *storage, const char *uri, struct manifest_list *list, struct error *err)
{
    struct buffer file = {0};
    bool ok = storage_get(storage, uri, &file, err) &&
              (manifest_list_decode(buffer_bytes(&file), list, err) || blame_table(uri, err));
    buffer_free(&file);
    return ok;
}
