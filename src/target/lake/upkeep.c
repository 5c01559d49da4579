/*
 * Every rule merges like sizes only, so that a row or a position is rewritten a few times in its life, not at every
 * checkpoint. Deletes that span data files are cheap to write but make each file's reader open them, so they are kept
 * few and small.
 */
#include "target/lake/upkeep.h"

#include "base/clock.h"
#include "target/lake/output.h"

#define DATA_FAN_IN 8
#define DELETE_FAN_IN 4
#define SHARED_DELETES_PERCENT 2
#define TIERS 32

static const struct {
    int64_t dead_percent; /* at which a file is rewritten */
    size_t small_files;   /* of one tier, at which they are merged */
} rules[] = {[TIDY_BUSY] = {30, DATA_FAN_IN}, [TIDY_QUIET] = {5, 2}, [TIDY_FULL] = {1, 2}, [TIDY_PURGE] = {1, 2}};

/* Past these, upkeep outranks the stream. */
#define URGENT_DEAD_PERCENT 60
#define URGENT_SMALL_FILES 32

struct rewrite {
    ARRAY(struct lake_file *) files;
    bool urgent;
};

static unsigned tier_of(int64_t rows, int64_t fan_in)
{
    unsigned tier = 0;
    for (; rows >= fan_in; rows /= fan_in)
        tier++;
    return tier;
}

/* ---- Data files ---- */

/* What share of a full file its live rows would take. */
static double fullness(const struct target_table *table, const struct lake_file *file)
{
    double live = (double)lake_file_live_rows(file);
    double bytes = live * (double)file->data->size / (double)MAX(file->data->rows, 1);
    return MAX(live / (double)output_file_rows(table->lake), bytes / (double)FILE_BYTES);
}

/* Rounded up. */
static int64_t dead_percent(const struct lake_file *file)
{
    return file->dead ? 100 - lake_file_live_rows(file) * 100 / MAX(file->data->rows, 1) : 0;
}

/* Small files by how many merges they are from being full; the last tier holds the smallest. TIERS if not small. */
static unsigned small_tier(const struct target_table *table, const struct lake_file *file, enum tidiness wanted)
{
    double share = fullness(table, file);
    if (share >= 0.5)
        return TIERS;
    return wanted == TIDY_BUSY ? tier_of((int64_t)(0.5 / MAX(share, 1e-9)), DATA_FAN_IN) : 0;
}

static void choose_small_files(const struct target_table *table, enum tidiness wanted, struct rewrite *rewrite)
{
    const struct file_set *set = &table->files;
    size_t counts[TIERS + 1] = {0};
    for (size_t i = 0; i < set->files.count; i++)
        counts[small_tier(table, set->files.items[i], wanted)]++;
    unsigned tier = TIERS - 1;
    while (tier > 0 && counts[tier] < rules[wanted].small_files)
        tier--;
    if (counts[tier] < rules[wanted].small_files)
        return;
    double total = 0;
    for (size_t i = 0; i < set->files.count; i++) {
        double share = fullness(table, set->files.items[i]);
        if (small_tier(table, set->files.items[i], wanted) == tier && total + share <= 1) {
            ARRAY_PUSH(rewrite->files, set->files.items[i]);
            total += share;
        }
    }
    rewrite->urgent = counts[tier] >= URGENT_SMALL_FILES;
}

static void choose_rewrite(const struct target_table *table, enum tidiness wanted, struct rewrite *rewrite)
{
    if (!table->layout.complete)
        return;
    choose_small_files(table, wanted, rewrite);
    struct lake_file *worst = NULL;
    for (size_t i = 0; !rewrite->files.count && i < table->files.files.count; i++) {
        struct lake_file *file = table->files.files.items[i];
        if (dead_percent(file) >= (worst ? dead_percent(worst) : rules[wanted].dead_percent))
            worst = file;
    }
    if (worst) {
        ARRAY_PUSH(rewrite->files, worst);
        rewrite->urgent = dead_percent(worst) >= URGENT_DEAD_PERCENT;
    }
}

static bool write_live_rows(void *output, const struct batch *batch, struct error *err)
{
    return output_write(output, batch, err);
}

static bool rewrite_files(struct target_table *table, const struct rewrite *rewrite, struct error *err)
{
    struct storage *storage = table->lake->storage;
    struct output output = {.table = table};
    bool ok = key_index_prepare(&table->index, &table->cache, &table->files, table->layout.schema, storage, err);
    for (size_t i = 0; ok && i < rewrite->files.count; i++) {
        const struct lake_file *file = rewrite->files.items[i];
        ok = lake_file_scan(storage, file, table->layout.schema, (struct sink){write_live_rows, &output}, err);
    }
    ok = ok && output_join_table(&output, table, err);
    output_free(&output);
    for (size_t i = 0; ok && i < rewrite->files.count; i++) {
        key_index_forget(&table->index, rewrite->files.items[i]);
        file_set_drop(&table->files, rewrite->files.items[i]);
    }
    return ok;
}

/* ---- Delete files ---- */

#define ALL_TIERS TIERS
#define NO_TIER (TIERS + 1)

/* The tier of shared delete files to merge, or ALL_TIERS to give each data file its own. */
static unsigned choose_deletes(const struct file_set *set, enum tidiness wanted)
{
    size_t counts[TIERS] = {0};
    size_t count = 0;
    int64_t rows = 0;
    for (size_t i = 0; i < set->deletes.count; i++) {
        const struct lake_deletes *deletes = set->deletes.items[i];
        if (lake_deletes_are_shared(deletes)) {
            counts[tier_of(deletes->data->rows, DELETE_FAN_IN)]++;
            rows += deletes->data->rows;
            count++;
        }
    }
    if (count >= (wanted == TIDY_BUSY ? DELETE_FAN_IN : 1) &&
        (wanted >= TIDY_FULL || rows * 100 >= file_set_live_rows(set) * SHARED_DELETES_PERCENT))
        return ALL_TIERS;
    for (unsigned tier = 0; tier < TIERS; tier++)
        if (counts[tier] >= DELETE_FAN_IN)
            return tier;
    return NO_TIER;
}

typedef ARRAY(struct delete_part) part_list;

/* Drops the shared delete files of a tier, and gives what they said about each data file. */
static part_list dissolve_deletes(struct file_set *set, unsigned tier)
{
    part_list merged = {0};
    struct map by_file = {0};
    for (size_t i = set->deletes.count; i-- > 0;) {
        struct lake_deletes *deletes = set->deletes.items[i];
        if (!lake_deletes_are_shared(deletes) ||
            (tier != ALL_TIERS && tier_of(deletes->data->rows, DELETE_FAN_IN) != tier))
            continue;
        for (size_t k = 0; k < deletes->parts.count; k++) {
            const struct delete_part *part = &deletes->parts.items[k];
            struct bytes path = bytes_of_text(part->file->data->path);
            roaring_bitmap_t *rows = map_get(&by_file, path);
            if (!rows) {
                rows = roaring_bitmap_create();
                map_put(&by_file, path, rows);
                ARRAY_PUSH(merged, (struct delete_part){part->file, rows});
            }
            roaring_bitmap_or_inplace(rows, part->rows);
        }
        file_set_drop_deletes(set, deletes);
    }
    map_free(&by_file);
    return merged;
}

static bool rewrite_deletes(struct file_set *set, unsigned tier, struct error *err)
{
    part_list parts = dissolve_deletes(set, tier);
    bool ok = tier == ALL_TIERS || !parts.count || file_set_write_deletes(set, parts.items, parts.count, err);
    for (size_t i = 0; tier == ALL_TIERS && i < parts.count; i++) {
        struct lake_file *file = parts.items[i].file;
        roaring_bitmap_free(parts.items[i].rows);
        if (file->own_deletes)
            file_set_drop_deletes(set, file->own_deletes);
        ok = ok && file_set_write_deletes(set, &(struct delete_part){file, roaring_bitmap_copy(file->dead)}, 1, err);
    }
    free(parts.items);
    return ok;
}

/* ---- Both ---- */

bool lake_is_untidy(const struct target_table *table, enum tidiness wanted)
{
    struct rewrite rewrite = {0};
    choose_rewrite(table, wanted, &rewrite);
    free(rewrite.files.items);
    return rewrite.files.count || choose_deletes(&table->files, wanted) != NO_TIER;
}

bool lake_tidy(struct target_table *table, enum tidiness wanted, int64_t deadline_ms, bool *changed, struct error *err)
{
    bool ok = file_set_load(&table->files, table->iceberg, err);
    table->files.change.purge = wanted == TIDY_PURGE;
    *changed = wanted == TIDY_PURGE || lake_is_untidy(table, wanted);
    for (bool first = true, more = true; ok && more; first = false) {
        struct rewrite rewrite = {0};
        choose_rewrite(table, wanted, &rewrite);
        more = rewrite.files.count && (first || rewrite.urgent || clock_steady_ms() < deadline_ms);
        ok = !more || rewrite_files(table, &rewrite, err);
        free(rewrite.files.items);
    }
    for (unsigned tier; ok && (tier = choose_deletes(&table->files, wanted)) != NO_TIER;)
        ok = rewrite_deletes(&table->files, tier, err);
    return ok;
}
