#include "target/kafka/writer.h"

#include "model/cast.h"
#include "target/kafka/changes.h"
#include "target/kafka/fills.h"
#include "target/kafka/rows.h"
#include "target/kafka/stage.h"
#include "target/kafka/steps.h"
#include "target/kafka/store.h"

/* ---- Opening, closing and reverting ---- */

struct target_writer *kafka_writer_open(struct target_table *table)
{
    struct target_writer *writer = memory_zeroed(1, sizeof *writer);
    writer->table = table;
    writer->fills = json_array();
    ARRAY_PUSH(table->writers, writer);
    return writer;
}

static void replace_batch(struct batch **slot, struct batch *batch)
{
    batch_destroy(*slot);
    *slot = batch && batch->rows ? batch : NULL;
    if (!*slot)
        batch_destroy(batch);
}

void writer_conform(struct target_writer *writer, const char *without)
{
    struct batch **held[] = {&writer->buffer, &writer->refused};
    for (size_t i = 0; i < COUNT_OF(held); i++) {
        if (!*held[i])
            continue;
        struct batch *kept = batch_create(writer->table->layout.schema);
        rows_append_except(writer->table, kept, *held[i], &(text_list){(char *[]){(char *)without}, without != NULL});
        replace_batch(held[i], kept);
    }
}

static void forget_shard(struct target_writer *writer, const char *shard, bool spends)
{
    if (shard) {
        writer_conform(writer, shard);
    } else {
        replace_batch(&writer->buffer, NULL);
        replace_batch(&writer->refused, NULL);
    }
    if (writer->steps.count || json_array_size(writer->fills))
        store_drop(writer->table);
    steps_drop(writer, shard, spends);
}

bool kafka_revert(struct target_writer *writer, const char *shard, struct error *err)
{
    (void)err;
    forget_shard(writer, shard, false);
    return true;
}

void kafka_writer_close(struct target_writer *writer)
{
    struct target_table *table = writer->table;
    forget_shard(writer, NULL, false);
    size_t at = 0;
    while (table->writers.items[at] != writer)
        at++;
    table->writers.items[at] = table->writers.items[--table->writers.count];
    text_list_clear(&writer->spent);
    json_decref(writer->fills);
    free(writer->steps.items);
    free(writer);
}

void writer_forget_committed(struct target_writer *writer)
{
    steps_drop(writer, NULL, true);
    for (size_t i = 0; i < writer->spent.count; i++)
        kafka_stage_discard(writer->table->target, writer->spent.items[i]);
    text_list_clear(&writer->spent);
}

/* ---- Changes ---- */

void kafka_write(struct target_writer *writer, const struct batch *batch)
{
    if (!writer->buffer)
        writer->buffer = batch_create(writer->table->layout.schema);
    layout_take_rows(writer->buffer, batch);
}

size_t kafka_buffered(const struct target_writer *writer)
{
    return (writer->buffer && writer->buffer->rows ? batch_memory(writer->buffer) : 0) + (writer->refused != NULL);
}

bool kafka_flush(struct target_writer *writer, struct batch **orphans, struct error *err)
{
    struct target *target = writer->table->target;
    struct batch *found = batch_create(writer->table->layout.schema);
    pthread_mutex_lock(&target->lock);
    bool ok = !writer->buffer || changes_flush(writer, writer->buffer, found, err);
    pthread_mutex_unlock(&target->lock);
    replace_batch(&writer->buffer, NULL);
    *orphans = NULL;
    if (!ok)
        batch_clear(found);
    replace_batch(orphans, found);
    return ok;
}

struct batch *kafka_refused(struct target_writer *writer)
{
    struct batch *refused = writer->refused;
    writer->refused = NULL;
    return refused;
}

/* ---- Copies ---- */

static bool remove_equal_rows(void *self, const struct batch *copied, struct error *err)
{
    struct batch *deletes = batch_copy(copied);
    memset(deletes->ops, OP_DELETE, deletes->rows);
    bool ok = changes_flush(self, deletes, NULL, err);
    batch_destroy(deletes);
    return ok;
}

static bool add_unmatched(void *self, const struct batch *copied, struct error *err)
{
    struct target_writer *writer = self;
    struct store *store = writer->table->store;
    struct batch *unmatched = batch_create(copied->schema);
    bool ok = true;
    for (uint32_t row = 0; ok && row < copied->rows; row++) {
        const struct batch *stored = NULL;
        ok = store_find(store, copied, row, &stored, err) &&
             (!stored || schema_is_keyed(copied->schema) || store_remove_found(store, err));
        batch_append(unmatched, copied, row, !stored);
    }
    ok = ok && steps_add_changes(writer, unmatched, err);
    batch_destroy(unmatched);
    return ok;
}

bool kafka_replace(struct target_writer *writer, const char *shard, char *const *tokens, size_t count,
                   enum keeping keeping, struct error *err)
{
    struct target_table *table = writer->table;
    bool pairs_off =
        keeping == KEEP_STORED || (keeping == KEEP_UNMATCHED && schema_has_row_names(table->layout.schema));
    struct sink pairing = {keeping == KEEP_STORED ? add_unmatched : remove_equal_rows, writer};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = chunk_check(table->target, tokens[i], err);
    if (!ok)
        return false;
    if (keeping == KEEP_STORED)
        store_drop(table);
    for (size_t i = 0; ok && pairs_off && i < count; i++)
        ok = store_need(table, err) && chunk_read(table, tokens[i], pairing, err);
    if (keeping == KEEP_NOTHING)
        forget_shard(writer, shard, true);
    for (size_t i = 0; ok && keeping == KEEP_STORED && i < count; i++)
        ARRAY_PUSH(writer->spent, text_copy(tokens[i]));
    if (ok && keeping != KEEP_STORED)
        steps_add_copy(writer, shard, tokens, count, keeping == KEEP_NOTHING);
    if (count || keeping == KEEP_NOTHING)
        store_drop(table);
    return ok;
}

/* ---- Filling ---- */

struct filling {
    struct target_writer *writer;
    const struct batch *values;
    uint32_t unless_id;
    struct spool spool; /* as the store cannot change while it is walked */
    struct spooled changes;
};

static bool fill_rows(void *self, const struct batch *stored, struct error *err)
{
    struct filling *filling = self;
    const struct schema *schema = stored->schema;
    struct batch *values = batch_create(schema);
    struct batch *changes = batch_create(schema);
    cast_batch(values, filling->values);
    uint32_t unless = schema_find_id(schema, filling->unless_id, 0);
    for (uint32_t row = 0; row < stored->rows; row++) {
        if (unless < schema->field_count && stored->columns[unless].slots[row])
            continue;
        for (int is_new = 0; is_new < 2; is_new++) {
            batch_add_row(changes, is_new ? OP_UPDATE : OP_BEFORE, 0);
            for (uint32_t i = 0; i < schema->field_count; i++) {
                bool is_set = is_new && schema_find_id(filling->values->schema, schema->fields[i].id, 0) <
                                            filling->values->schema->field_count;
                column_append(&changes->columns[i], &(is_set ? values : stored)->columns[i], is_set ? 0 : row, 1);
            }
        }
    }
    /* An old row removes any one of its equals, which could be the name that another's new row has just kept. */
    layout_name_rows(changes, 0);
    bool ok = batch_spool(&filling->spool, changes, &filling->changes, err);
    batch_destroy(values);
    batch_destroy(changes);
    return ok;
}

static bool flush_filled(void *self, const struct batch *changes, struct error *err)
{
    return changes_flush(self, changes, NULL, err);
}

bool kafka_fill(struct target_writer *writer, const char *shard, const struct batch *values, uint32_t unless_id,
                struct error *err)
{
    struct target_table *table = writer->table;
    struct filling filling = {writer, values, unless_id};
    pthread_mutex_lock(&table->target->lock);
    if (table->layout.appends) {
        steps_add_fill(writer, fill_create(values, table->shard_id, shard));
        store_drop(table);
    }
    bool ok = table->layout.appends ||
              (store_need(table, err) && store_walk(table->store, shard, (struct sink){fill_rows, &filling}, err) &&
               batch_unspool(&filling.spool, filling.changes, table->layout.schema, (struct sink){flush_filled, writer},
                             err));
    pthread_mutex_unlock(&table->target->lock);
    spool_free(&filling.spool);
    return ok;
}

/* ---- Reading ---- */

bool kafka_read(struct target_writer *writer, const char *shard, const uint32_t *ids, uint32_t count, struct sink sink,
                struct error *err)
{
    struct target_table *table = writer->table;
    uint32_t *indexes = memory_zeroed(count, sizeof *indexes);
    for (uint32_t i = 0; i < count; i++)
        indexes[i] = schema_find_id(table->layout.schema, ids[i], 0);
    struct projection projection = {schema_project(table->layout.schema, indexes, count), sink};
    bool ok = store_need(table, err) && store_walk(table->store, shard, (struct sink){rows_project, &projection}, err);
    schema_release(projection.fields);
    free(indexes);
    return ok;
}
