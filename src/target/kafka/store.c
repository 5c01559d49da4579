#include "target/kafka/store.h"

#include "base/random.h"
#include "model/batch_codec.h"
#include "model/key.h"
#include "target/kafka/fills.h"
#include "target/kafka/rows.h"
#include "target/kafka/steps.h"
#include "target/kafka/topic.h"

/* On the shelf, a key is the hash of the row's, and then whatever tells equal rows apart. */
struct store {
    struct target_table *table;
    struct shelf *shelf;
    uint64_t seed, serial;
    struct batch *one, *found;
    struct buffer key, value, found_key;
};

void store_drop(struct target_table *table)
{
    struct store *store = table->store;
    if (!store)
        return;
    shelf_close(store->shelf);
    batch_destroy(store->one);
    batch_destroy(store->found);
    buffer_free(&store->key);
    buffer_free(&store->value);
    buffer_free(&store->found_key);
    free(store);
    table->store = NULL;
}

bool store_begin(struct target_table *table, struct error *err)
{
    struct shelf *shelf;
    store_drop(table);
    if (!shelf_open(&table->target->scratch, &shelf, err))
        return false;
    table->store = memory_alloc(sizeof *table->store);
    *table->store = (struct store){
        table, shelf, random_u64(), 0, batch_create(table->layout.schema), batch_create(table->layout.schema)};
    return true;
}

/* ---- Single rows ---- */

static void pick(struct store *store, const struct batch *rows, uint32_t row)
{
    struct key_entry entry;
    batch_clear(store->one);
    batch_append(store->one, rows, row, 1);
    store->one->ops[0] = OP_READ;
    key_entries(store->one, store->seed, 0, &entry);
    store->key.size = 0;
    buffer_le64(&store->key, entry.high);
    buffer_le64(&store->key, entry.low);
}

static bool decode(struct bytes value, struct batch *one, struct error *err)
{
    struct cursor in = cursor_over(value);
    batch_clear(one);
    return batch_decode(&in, one) || error_set(err, ERROR_TRANSIENT, "a temporary file is damaged");
}

bool store_find(struct store *store, const struct batch *rows, uint32_t row, const struct batch **found,
                struct error *err)
{
    pick(store, rows, row);
    if (!shelf_find(store->shelf, buffer_bytes(&store->key), &store->found_key, &store->value, err))
        return false;
    *found = store->value.size ? store->found : NULL;
    return !*found || decode(buffer_bytes(&store->value), store->found, err);
}

bool store_remove_found(struct store *store, struct error *err)
{
    return shelf_put(store->shelf, buffer_bytes(&store->found_key), bytes_of(NULL, 0), err);
}

static int64_t order_of(const struct store *store, const struct batch *rows, uint32_t row)
{
    uint32_t index = schema_find_id(rows->schema, store->table->order_id, 0);
    return index < rows->schema->field_count ? column_i64(&rows->columns[index], row) : 0;
}

bool store_apply(struct store *store, const struct batch *changes, uint32_t row, struct error *err)
{
    const struct schema *schema = changes->schema;
    bool appends = store->table->layout.appends;
    bool removes = op_removes(changes->ops[row]);
    const struct batch *latest = NULL;
    /* A row that had to be completed from the source comes after later ones. */
    if (appends && !removes && schema_is_keyed(schema) && !store_find(store, changes, row, &latest, err))
        return false;
    if ((appends && removes) || (latest && order_of(store, latest, 0) > order_of(store, changes, row)))
        return true;
    pick(store, changes, row);
    if (schema_has_row_names(schema)) {
        struct bytes name = column_bytes(&changes->columns[schema->field_count - 1], row);
        buffer_append(&store->key, name.data, name.size);
    } else if (!schema_is_keyed(schema)) {
        buffer_le64(&store->key, store->serial++);
    }
    store->value.size = 0;
    if (!removes)
        batch_encode(store->one, &store->value);
    return shelf_put(store->shelf, buffer_bytes(&store->key), removes ? bytes_of(NULL, 0) : buffer_bytes(&store->value),
                     err);
}

/* ---- Filling ---- */

static bool take_changes(void *self, const struct batch *changes, struct error *err)
{
    bool ok = true;
    for (uint32_t row = 0; ok && row < changes->rows; row++)
        ok = store_apply(self, changes, row, err);
    return ok;
}

static bool take_uncleared(void *self, const struct batch *rows, struct error *err)
{
    struct target_table *table = self;
    bool ok = true;
    for (uint32_t row = 0; ok && row < rows->rows; row++) {
        bool is_gone = false;
        for (size_t i = 0; i < table->writers.count; i++)
            is_gone = is_gone || steps_clear_row(table->writers.items[i], rows, row);
        ok = is_gone || store_apply(table->store, rows, row, err);
    }
    return ok;
}

static bool take_committed(void *self, const struct batch *committed, struct error *err)
{
    struct target_table *table = self;
    if (committed->bad.count && !table->layout.adopted)
        return error_set(err, ERROR_STALE, "a message in its topic was written by others: in the column %s, %s",
                         committed->schema->fields[committed->bad.items->column].name, committed->bad.items->reason);
    struct batch *rows = batch_create(table->layout.schema);
    layout_take_rows(rows, committed);
    json_t *fills = json_array();
    for (size_t i = 0; i < table->writers.count; i++)
        json_array_extend(fills, table->writers.items[i]->fills);
    bool ok = fills_take(&(struct filled){fills, {take_uncleared, table}}, rows, err);
    json_decref(fills);
    batch_destroy(rows);
    return ok;
}

static bool is_cleared(const struct target_table *table)
{
    const struct target_writer *writer = table->writers.count == 1 ? *table->writers.items : NULL;
    return table->is_new ||
           (writer && writer->steps.count && writer->steps.items->clears && !writer->steps.items->shard);
}

static bool read_topic(struct target_table *table, struct error *err)
{
    struct target *target = table->target;
    struct sink sink = {take_committed, table};
    if (table->layout.appends)
        return topic_read_history(target, &table->posted, sink, err);
    struct shelf *latest;
    struct layout layout = layout_for_reading(&table->posted.layout, table->layout.schema);
    bool ok = topic_compact(target, &table->posted, &latest, err) && topic_read_latest(&layout, latest, sink, err);
    shelf_close(latest);
    layout_free(&layout);
    return ok;
}

bool store_need(struct target_table *table, struct error *err)
{
    if (table->store)
        return true;
    bool ok = store_begin(table, err) && (is_cleared(table) || read_topic(table, err));
    for (size_t i = 0; ok && i < table->writers.count; i++) {
        const struct target_writer *writer = table->writers.items[i];
        for (size_t k = 0; ok && k < writer->steps.count; k++)
            ok = step_read(table, &writer->steps.items[k], (struct sink){take_changes, table->store}, err);
    }
    if (!ok)
        store_drop(table);
    return ok;
}

/* ---- Walking ---- */

struct walk {
    struct store *store;
    const char *shard;
    struct batch *rows;
    struct sink sink;
};

static bool take_stored(void *self, struct bytes key, struct bytes value, struct error *err)
{
    (void)key;
    const struct walk *walk = self;
    struct batch *one = walk->store->found;
    if (!decode(value, one, err))
        return false;
    if (row_is_of(walk->store->table->shard_id, one, 0, walk->shard))
        batch_append(walk->rows, one, 0, 1);
    return rows_hand_on(walk->rows, false, walk->sink, err);
}

bool store_walk(struct store *store, const char *shard, struct sink sink, struct error *err)
{
    struct walk walk = {store, shard, batch_create(store->one->schema), sink};
    bool ok = shelf_walk(store->shelf, take_stored, &walk, err) && rows_hand_on(walk.rows, true, sink, err);
    batch_destroy(walk.rows);
    return ok;
}
