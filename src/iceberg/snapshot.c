/*
 * A snapshot takes over its parent's manifests, and rewrites only those that lose a file. Small manifests of our own
 * are merged eight of a size at a time, so an entry is written a few times in its life however often the table commits.
 * A manifest has one spec, so all of this happens spec by spec.
 */
#include "iceberg/snapshot.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/random.h"
#include "iceberg/file_cache.h"
#include "iceberg/history.h"
#include "iceberg/metadata.h"
#include "iceberg/summary.h"

#define OUR_SUFFIX ".calve.avro"
#define MERGE_WIDTH 8
#define MERGED_TIERS 3    /* of up to 7, 63 and 511 files */
#define MOST_ENTRIES 1024 /* in a manifest, which bounds the cost of removing one file */
#define FEW_ENTRIES 16

struct builder {
    struct storage *storage;
    const char *location;
    const struct iceberg_change *change;
    struct manifest_origin origin;
    const struct partition_spec *spec; /* of the manifests that are being built */
    struct manifest_list parent, next;
    struct map adding;      /* by name */
    struct map removing[2]; /* the data files and the delete files that are still to be found */
    struct tally added, removed;
    size_t added_count;
    text_list *written;
};

static char *file_uri(const struct builder *builder, const char *kind)
{
    return text_format("%s/metadata/%s%s-%" PRId64 OUR_SUFFIX, builder->location, kind, random_uuid().text,
                       builder->origin.sequence);
}

int64_t snapshot_sequence_of_file(const char *uri)
{
    const char *dash = strrchr(uri, '-');
    if (!dash)
        return UNKNOWN;
    char *end;
    int64_t sequence = strtoll(dash + 1, &end, 10);
    return sequence > 0 && text_equal(end, OUR_SUFFIX) ? sequence : UNKNOWN;
}

/* Takes `uri` and `content`. */
static bool put_file(struct builder *builder, char *uri, struct buffer content, struct error *err)
{
    ARRAY_PUSH(*builder->written, uri);
    bool ok = file_cache_put(builder->storage, uri, buffer_bytes(&content), err);
    buffer_free(&content);
    return ok;
}

static int compare_partitions(const void *a, const void *b)
{
    return bytes_compare(((const struct manifest_entry *)a)->file->partition,
                         ((const struct manifest_entry *)b)->file->partition);
}

/* Empties `entries`. */
static bool write_manifests(struct builder *builder, manifest_entries *entries, struct error *err)
{
    if (entries->count > MOST_ENTRIES && builder->spec->count) /* so that a query can skip most of the manifests */
        qsort(entries->items, entries->count, sizeof *entries->items, compare_partitions);
    bool ok = true;
    for (size_t first = 0; ok && first < entries->count; first += MOST_ENTRIES) {
        char *uri = file_uri(builder, "");
        struct buffer content = manifest_encode(&builder->origin, builder->spec, entries->items + first,
                                                MIN(entries->count - first, MOST_ENTRIES), uri, &builder->next);
        ok = put_file(builder, uri, content, err);
    }
    manifest_entries_clear(entries);
    return ok;
}

/* Format version 1 could leave the counts out. They must never be taken for zero. */
static bool complete_counts(struct builder *builder, struct manifest *manifest, struct error *err)
{
    bool known = true;
    for (size_t i = 0; i < ENTRY_STATUS_COUNT; i++)
        known = known && manifest->files[i] != UNKNOWN && manifest->rows[i] != UNKNOWN;
    if (known)
        return true;
    manifest_entries entries = {0};
    bool ok = manifest_read(builder->storage, manifest, &entries, err);
    manifest_count(manifest, entries.items, entries.count);
    manifest_entries_clear(&entries);
    return ok;
}

/* MERGED_TIERS for a manifest that is left alone. */
static unsigned tier_of(const struct manifest *manifest)
{
    if (snapshot_sequence_of_file(manifest->path) == UNKNOWN)
        return MERGED_TIERS;
    unsigned tier = 0;
    for (int64_t count = manifest_live_count(manifest); count >= MERGE_WIDTH && tier < MERGED_TIERS;
         count /= MERGE_WIDTH)
        tier++;
    return tier;
}

static bool loses_files(const struct builder *builder, const manifest_entries *entries, const struct map *removing)
{
    for (size_t i = 0; i < entries->count; i++)
        if (builder->change->remove_all || map_get(removing, bytes_of_text(entries->items[i].file->name)))
            return true;
    return false;
}

/* Survivors keep the snapshot, the sequence numbers and the row ids that they came with. */
static bool carry_over(struct builder *builder, const manifest_entries *entries, struct map *removing,
                       manifest_entries *rewritten, struct error *err)
{
    for (size_t i = 0; i < entries->count; i++) {
        struct manifest_entry entry = entries->items[i];
        struct bytes name = bytes_of_text(entry.file->name);
        if (map_get(&builder->adding, name))
            return error_set(err, ERROR_FAILED, "%s cannot be added, because the table has it already",
                             entry.file->path);
        entry.status = ENTRY_EXISTING;
        if (map_put(removing, name, NULL) || builder->change->remove_all) {
            entry.status = ENTRY_DELETED;
            entry.snapshot_id = builder->origin.snapshot_id;
            tally_add(&builder->removed, entry.file);
        }
        data_file_retain(entry.file);
        ARRAY_PUSH(*rewritten, entry);
    }
    return true;
}

/* Puts the manifest into the next snapshot as it is, or its entries into `rewritten`. */
static bool take_over(struct builder *builder, const struct manifest *manifest, bool merges,
                      manifest_entries *rewritten, struct error *err)
{
    struct map *removing = &builder->removing[manifest->holds_deletes];
    bool may_change = merges || removing->count || builder->change->remove_all;
    manifest_entries entries = {0};
    bool ok = !may_change || manifest_read(builder->storage, manifest, &entries, err);
    if (ok && (merges || loses_files(builder, &entries, removing)))
        ok = carry_over(builder, &entries, removing, rewritten, err);
    else if (ok)
        manifest_list_add(&builder->next, *manifest);
    manifest_entries_clear(&entries);
    return ok;
}

static void add_new_files(struct builder *builder, bool deletes, manifest_entries *entries)
{
    const struct manifest_origin *origin = &builder->origin;
    for (size_t i = 0; i < builder->change->added.count; i++) {
        const struct data_file *file = builder->change->added.items[i];
        if ((file->content != CONTENT_DATA) != deletes || !partition_spec_has(builder->spec, file->partition))
            continue;
        tally_add(&builder->added, file);
        builder->added_count++;
        ARRAY_PUSH(*entries, (struct manifest_entry){ENTRY_ADDED, origin->snapshot_id, origin->sequence,
                                                     origin->sequence, data_file_retain(file)});
    }
}

/* Builds the next snapshot's data manifests, or its delete manifests, for the builder's spec. */
static bool build_manifests(struct builder *builder, bool deletes, struct error *err)
{
    ARRAY(const struct manifest *) inherited = {0};
    size_t tier_sizes[MERGED_TIERS + 1] = {0};
    for (size_t i = 0; i < builder->parent.manifests.count; i++) {
        const struct manifest *manifest = &builder->parent.manifests.items[i];
        if (manifest->spec == builder->spec && manifest->holds_deletes == deletes &&
            (manifest_live_count(manifest) || !manifest->files[ENTRY_DELETED])) {
            ARRAY_PUSH(inherited, manifest);
            tier_sizes[tier_of(manifest)]++;
        }
    }

    manifest_entries entries = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < inherited.count; i++) {
        unsigned tier = tier_of(inherited.items[i]);
        ok = take_over(builder, inherited.items[i], tier < MERGED_TIERS && tier_sizes[tier] >= MERGE_WIDTH, &entries,
                       err);
        if (ok && entries.count >= MOST_ENTRIES)
            ok = write_manifests(builder, &entries, err);
    }
    /* New files are the likeliest to go again soon, and should then not take many old entries with them. */
    if (ok && entries.count > FEW_ENTRIES)
        ok = write_manifests(builder, &entries, err);
    add_new_files(builder, deletes, &entries);
    ok = ok && write_manifests(builder, &entries, err);
    manifest_entries_clear(&entries);
    free(inherited.items);
    return ok;
}

/* A manifest whose spec has lost a column cannot be written again, so it can only go, with all of its files. */
static bool drop_manifest(struct builder *builder, const json_t *metadata, const struct manifest *manifest,
                          struct error *err)
{
    manifest_entries entries = {0};
    manifest_entries next = {0};
    bool ok = manifest_read(builder->storage, manifest, &entries, err) &&
              carry_over(builder, &entries, &builder->removing[manifest->holds_deletes], &next, err);
    for (size_t i = 0; ok && i < next.count; i++)
        ok = next.items[i].status == ENTRY_DELETED || metadata_check_spec(metadata, manifest->spec_id, err);
    manifest_entries_clear(&entries);
    manifest_entries_clear(&next);
    return ok;
}

static bool build_all_manifests(struct builder *builder, const json_t *metadata, struct error *err)
{
    const struct manifest_list *parent = &builder->parent;
    for (size_t i = 0; i < parent->manifests.count; i++)
        if (!parent->manifests.items[i].spec && !drop_manifest(builder, metadata, &parent->manifests.items[i], err))
            return false;
    for (size_t i = 0; i < parent->specs.count; i++) {
        builder->spec = parent->specs.items[i];
        if (!build_manifests(builder, false, err) || !build_manifests(builder, true, err))
            return false;
    }
    return builder->added_count == builder->change->added.count ||
           error_set(err, ERROR_TABLE, "a new file is partitioned in a way that the table is not");
}

static bool index_change(struct builder *builder, struct error *err)
{
    const struct iceberg_change *change = builder->change;
    for (size_t i = 0; i < change->removed.count; i++) {
        const struct data_file *file = change->removed.items[i];
        map_put(&builder->removing[file->content != CONTENT_DATA], bytes_of_text(file->name), builder);
    }
    for (size_t i = 0; i < change->added.count; i++) {
        const struct data_file *file = change->added.items[i];
        if (map_put(&builder->adding, bytes_of_text(file->name), builder))
            return error_set(err, ERROR_FAILED, "%s cannot be added twice", file->name);
        if (file->content == CONTENT_POSITION_DELETES && builder->origin.is_v3 != (file->vector.size > 0))
            return error_set(err, ERROR_CONFLICT, "%s does not suit the table's format version", file->path);
    }
    return true;
}

static bool check_all_removed(const struct builder *builder, struct error *err)
{
    for (size_t i = 0; i < builder->change->removed.count; i++) {
        const struct data_file *file = builder->change->removed.items[i];
        if (map_get(&builder->removing[file->content != CONTENT_DATA], bytes_of_text(file->name)))
            return error_set(err, ERROR_FAILED, "%s cannot be removed, because the table does not have it", file->path);
    }
    return true;
}

/*
 * Other engines may leave totals out, or get them wrong, so after one of their commits we count. So we do before a
 * replacement, which shows whether every manifest can be read.
 */
static bool find_totals(struct builder *builder, const json_t *parent, struct tally *totals, struct error *err)
{
    if (history_is_ours(parent) && !builder->change->remove_all &&
        summary_read_totals(json_object_get(parent, "summary"), totals))
        return true;
    bool ok = true;
    for (size_t i = 0; ok && i < builder->parent.manifests.count; i++) {
        manifest_entries entries = {0};
        ok = manifest_read(builder->storage, &builder->parent.manifests.items[i], &entries, err);
        for (size_t j = 0; j < entries.count; j++)
            tally_add(totals, entries.items[j].file);
        manifest_entries_clear(&entries);
    }
    return ok;
}

/* Newest first, because that is where the search for a removed file usually ends. */
static int compare_manifests(const void *a, const void *b)
{
    const struct manifest *x = a;
    const struct manifest *y = b;
    if (x->sequence != y->sequence)
        return x->sequence < y->sequence ? 1 : -1;
    return (x->min_sequence < y->min_sequence) - (x->min_sequence > y->min_sequence);
}

/* Gives ids to the rows that have none: new ones, and after an upgrade all. Returns how many ids that takes. */
static int64_t number_rows(struct builder *builder)
{
    int64_t taken = 0;
    for (size_t i = builder->next.manifests.count; i--;) { /* oldest first */
        struct manifest *manifest = &builder->next.manifests.items[i];
        if (manifest->holds_deletes || manifest->first_row_id != UNKNOWN)
            continue;
        manifest->first_row_id = builder->origin.first_row_id + taken;
        taken += manifest->unnumbered_rows;
    }
    return taken;
}

static bool read_parent(struct builder *builder, const json_t *metadata, struct tally *totals, struct error *err)
{
    const struct iceberg_change *change = builder->change;
    const json_t *parent = metadata_current_snapshot(metadata);
    if (!metadata_read_manifests(metadata, builder->storage, &builder->parent, err))
        return false;
    if (change->removed.count || change->remove_all || !history_is_ours(parent))
        manifest_list_prefetch(builder->storage, &builder->parent);
    for (size_t i = 0; i < builder->parent.manifests.count; i++)
        if (!complete_counts(builder, &builder->parent.manifests.items[i], err))
            return false;
    return find_totals(builder, parent, totals, err);
}

/* A replacement keeps nothing of its parent, so a new copy mends a table whose manifests are lost or damaged. */
static bool do_without_parent(struct builder *builder, struct tally *totals, const struct error *cause)
{
    if (!builder->change->remove_all || (cause->kind != ERROR_NOT_FOUND && cause->kind != ERROR_TABLE))
        return false;
    builder->parent.manifests.count = 0;
    *totals = (struct tally){0};
    return true;
}

static bool build(struct builder *builder, json_t *metadata, json_t **snapshot, struct error *err)
{
    const struct manifest_origin *origin = &builder->origin;
    const struct iceberg_change *change = builder->change;
    const json_t *parent = metadata_current_snapshot(metadata);
    struct tally before = {0};
    if (!index_change(builder, err))
        return false;
    bool knows_parent = read_parent(builder, metadata, &before, err);
    if ((!knows_parent && !do_without_parent(builder, &before, err)) || !build_all_manifests(builder, metadata, err) ||
        !check_all_removed(builder, err))
        return false;

    if (builder->next.manifests.count)
        qsort(builder->next.manifests.items, builder->next.manifests.count, sizeof(struct manifest), compare_manifests);
    int64_t numbered_rows = origin->is_v3 ? number_rows(builder) : 0;
    char *list = file_uri(builder, "snap-");
    if (!put_file(builder, list, manifest_list_encode(origin, &builder->next), err))
        return false;

    json_t *summary = summary_create(&before, &builder->added, &builder->removed, change->same_rows);
    if (!knows_parent) { /* it removes files that it cannot count, so no reader may take it for an append */
        json_object_set_new(summary, "operation", json_string("overwrite"));
        json_object_set_new(json_object_get(metadata, "properties"), LOST_BEFORE_PROPERTY,
                            json_sprintf("%" PRId64, origin->sequence));
    }
    history_sign(metadata, summary);
    if (!metadata_set_texts(summary, change->summary, change->summary_count, err)) {
        json_decref(summary);
        return false;
    }
    /* clang-format off */
    *snapshot = json_pack("{sI sI sO* sI so ss sI}",
                          "sequence-number", (json_int_t)origin->sequence,
                          "snapshot-id", (json_int_t)origin->snapshot_id,
                          "parent-snapshot-id", json_object_get(parent, "snapshot-id"),
                          "timestamp-ms", (json_int_t)metadata_next_time_ms(metadata),
                          "summary", summary,
                          "manifest-list", list,
                          "schema-id", (json_int_t)origin->schema_id);
    /* clang-format on */
    if (origin->is_v3) {
        json_object_set_new(*snapshot, "first-row-id", json_integer(origin->first_row_id));
        json_object_set_new(*snapshot, "added-rows", json_integer(numbered_rows));
    }
    return true;
}

bool snapshot_write(struct storage *storage, const char *location, json_t *metadata,
                    const struct iceberg_change *change, text_list *written, json_t **snapshot, struct error *err)
{
    const json_t *parent = metadata_current_snapshot(metadata);
    char *schema_json = json_dumps(metadata_current_schema(metadata), JSON_COMPACT);
    struct builder builder = {
        .storage = storage,
        .location = location,
        .change = change,
        .origin = {.snapshot_id = metadata_next_snapshot_id(metadata),
                   .parent_id = parent ? json_int_at(parent, "snapshot-id") : UNKNOWN,
                   .sequence = json_int_at(metadata, "last-sequence-number") + 1,
                   .schema_id = json_int_at(metadata, "current-schema-id"),
                   .schema_json = schema_json,
                   .is_v3 = metadata_is_v3(metadata),
                   .first_row_id = json_int_at(metadata, "next-row-id")},
        .written = written,
    };
    bool ok = metadata_check_spec(metadata, json_int_at(metadata, "default-spec-id"), err) &&
              build(&builder, metadata, snapshot, err);
    manifest_list_free(&builder.parent);
    manifest_list_free(&builder.next);
    map_free(&builder.adding);
    map_free(&builder.removing[false]);
    map_free(&builder.removing[true]);
    free(schema_json);
    return ok;
}
