#include "iceberg/manifest.h"

#include <inttypes.h>
#include <strings.h>

#include "base/utf8.h"
#include "iceberg/avro_schemas.h"
#include "iceberg/file_cache.h"
#include "iceberg/metrics.h"
#include "iceberg/tuple.h"

/* Far above any real file, and low enough that sums over a table do not overflow. */
#define LARGEST_COUNT (INT64_C(1) << 40)
#define LARGEST_ROW_ID (INT64_MAX / 2)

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

#define ENTRY_FIELDS_V3                                  \
    "," OPTIONAL(142, "first_row_id", LONG)              \
    "," OPTIONAL(144, "content_offset", LONG)            \
    "," OPTIONAL(145, "content_size_in_bytes", LONG)

#define LIST_FIELDS_V3 "," OPTIONAL(520, "first_row_id", LONG)

/* Takes the fields that a later version adds. */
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
            OPTIONAL(511, "upper_bound", BYTES)))) "%s");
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
        partition_spec_free(list->specs.items[i]);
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
    manifest->unnumbered_rows = 0;
    for (size_t i = 0; i < count; i++) {
        manifest->files[entries[i].status]++;
        manifest->rows[entries[i].status] += entries[i].file->rows;
        if (entries[i].file->first_row_id == UNKNOWN)
            manifest->unnumbered_rows += entries[i].file->rows;
        if (entries[i].status != ENTRY_DELETED)
            manifest->min_sequence = MIN(manifest->min_sequence, entries[i].data_sequence);
    }
}

/* ---- Writing ---- */

static void put_number_if(struct buffer *out, bool present, int64_t number)
{
    if (avro_put_optional(out, present))
        avro_put_long(out, number);
}

static void put_entry(struct buffer *out, const struct partition_spec *spec, const struct manifest_entry *entry)
{
    const struct data_file *file = entry->file;
    bool inherits = entry->status == ENTRY_ADDED;
    avro_put_long(out, entry->status);
    put_number_if(out, true, entry->snapshot_id);
    put_number_if(out, !inherits, entry->data_sequence);
    put_number_if(out, !inherits && entry->file_sequence != UNKNOWN, entry->file_sequence);
    avro_put_long(out, file->content);
    avro_put_text(out, file->path);
    avro_put_text(out, file->metrics->format);
    tuple_encode(spec, file->partition, out);
    avro_put_long(out, file->rows);
    avro_put_long(out, file->size);
    buffer_append(out, file->metrics->encoded.data, file->metrics->encoded.size);
}

static void put_entry_v3(struct buffer *out, const struct data_file *file)
{
    struct puffin_span vector = file->vector;
    put_number_if(out, file->first_row_id != UNKNOWN, file->first_row_id);
    put_number_if(out, vector.size, vector.offset);
    put_number_if(out, vector.size, vector.size);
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
        {"format-version", origin->is_v3 ? "3" : "2"},
        {"content", holds_deletes ? "deletes" : "data"},
    };
    struct buffer tuple = {0};
    tuple_describe(spec, &tuple);
    struct avro_writer writer;
    avro_begin(&writer,
               arena_format(&texts, ENTRY_SCHEMA("%s", "%s%s"), buffer_text(&tuple), metrics_avro_fields,
                            origin->is_v3 ? ENTRY_FIELDS_V3 : ""),
               headers, COUNT_OF(headers));
    buffer_free(&tuple);
    arena_free(&texts);
    /* Readers differ on whether a deleted entry takes row ids from those after it, so none comes after it. */
    for (int deleted = false; deleted <= true; deleted++) {
        for (size_t i = 0; i < count; i++) {
            if ((entries[i].status == ENTRY_DELETED) != deleted)
                continue;
            put_entry(&writer.block, spec, &entries[i]);
            if (origin->is_v3)
                put_entry_v3(&writer.block, entries[i].file);
            avro_end_record(&writer);
        }
    }
    struct buffer file = avro_finish(&writer);
    struct manifest manifest = {.path = path,
                                .size = (int64_t)file.size,
                                .spec_id = spec->id,
                                .snapshot_id = origin->snapshot_id,
                                .sequence = origin->sequence,
                                .first_row_id = UNKNOWN,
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
        {"format-version", origin->is_v3 ? "3" : "2"},
        {"first-row-id", arena_format(&texts, "%" PRId64, origin->first_row_id)}, /* only in version 3 */
    };
    struct avro_writer writer;
    avro_begin(&writer, arena_format(&texts, list_schema, origin->is_v3 ? LIST_FIELDS_V3 : ""), headers,
               COUNT_OF(headers) - !origin->is_v3);
    arena_free(&texts);
    for (size_t i = 0; i < list->manifests.count; i++) {
        const struct manifest *manifest = &list->manifests.items[i];
        put_manifest(&writer.block, manifest);
        if (origin->is_v3)
            put_number_if(&writer.block, manifest->first_row_id != UNKNOWN, manifest->first_row_id);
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

static int64_t row_id_at(const struct avro_value *record, int32_t field_id)
{
    int64_t id = number_or(record, field_id, UNKNOWN);
    return id >= 0 && id <= LARGEST_ROW_ID ? id : UNKNOWN;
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
    int64_t next_row_id;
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
    struct bytes partition = buffer_bytes(&reader->partition);
    struct bytes metrics = buffer_bytes(&reader->metrics);
    if (format.size != strlen(FORMAT_PUFFIN) || strncasecmp((const char *)format.data, FORMAT_PUFFIN, format.size) != 0)
        return data_file_create(path, (enum file_content)content, rows, size, partition, format, metrics);
    struct puffin_span span = {count_at(record, 144), count_at(record, 145)};
    if (content != CONTENT_POSITION_DELETES || span.offset == UNKNOWN || span.size <= 0 || !text_at(record, 143).size)
        return NULL;
    return data_file_create_vector(path, span, rows, size, partition, metrics);
}

/* Rows have no ids while their manifest has none, as in a snapshot from before an upgrade. */
static void inherit_lineage(struct entry_reader *reader, const struct avro_value *record, struct manifest_entry *entry)
{
    if (reader->manifest->holds_deletes || reader->next_row_id == UNKNOWN)
        return;
    struct data_file *file = (struct data_file *)entry->file; /* which is not shared yet */
    file->sequence = entry->data_sequence;
    file->first_row_id = row_id_at(record, 142);
    if (file->first_row_id == UNKNOWN) {
        file->first_row_id = reader->next_row_id;
        reader->next_row_id = MIN(reader->next_row_id + file->rows, LARGEST_ROW_ID);
    }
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
    inherit_lineage(reader, avro_field(record, 2, AVRO_RECORD), &entry);
    ARRAY_PUSH(*reader->entries, entry);
    return true;
}

bool manifest_decode(struct bytes file, const struct manifest *manifest, manifest_entries *entries, struct error *err)
{
    struct entry_reader reader = {manifest, entries, manifest->first_row_id};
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
        .first_row_id = row_id_at(record, 520),
        .holds_deletes = content == 1,
    };
    for (int32_t i = 0; i < (int32_t)COUNT_OF(counted); i++) {
        manifest.files[counted[i]] = count_at(record, 504 + i);
        manifest.rows[counted[i]] = count_at(record, 512 + i);
    }
    manifest.unnumbered_rows = manifest.rows[ENTRY_ADDED] + manifest.rows[ENTRY_EXISTING];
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
    return error_set(err, ERROR_TABLE, "reading %s: %s. Restore the file or copy the table again", uri, err->message);
}

bool manifest_read(struct storage *storage, const struct manifest *manifest, manifest_entries *entries,
                   struct error *err)
{
    struct buffer file = {0};
    bool ok = file_cache_get(storage, manifest->path, &file, err) &&
              (manifest_decode(buffer_bytes(&file), manifest, entries, err) || blame_table(manifest->path, err));
    buffer_free(&file);
    return ok;
}

bool manifest_list_read(struct storage *storage, const char *uri, struct manifest_list *list, struct error *err)
{
    struct buffer file = {0};
    bool ok = file_cache_get(storage, uri, &file, err) &&
              (manifest_list_decode(buffer_bytes(&file), list, err) || blame_table(uri, err));
    buffer_free(&file);
    return ok;
}

void manifest_list_prefetch(struct storage *storage, const struct manifest_list *list)
{
    const char **uris = memory_zeroed(list->manifests.count, sizeof *uris);
    size_t count = 0;
    for (size_t i = 0; i < list->manifests.count; i++)
        if (list->manifests.items[i].size <= (int64_t)FILE_CACHE_LARGEST_BYTES)
            uris[count++] = list->manifests.items[i].path;
    file_cache_prefetch(storage, uris, count);
    free(uris);
}
