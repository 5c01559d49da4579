#include "target/mongodb/selecting.h"

#include <xxhash.h>

#include "target/mongodb/decoder.h"
#include "target/mongodb/encoder.h"
#include "target/mongodb/transaction.h"

#define LISTED_VALUES 5000
#define LISTED_BYTES (4 * MIB)

void select_ids(const struct schema *form, const struct batch *batch, row_list rows, struct buffer *ids)
{
    struct encoder encoder;
    mongo_encoder_init(&encoder, form, batch, false);
    for (size_t i = 0; i < rows.count; i++) {
        size_t before = ids->size;
        mongo_encoder_id(&encoder, rows.items[i], bytes_of("", 0), ids);
        /* No document has so long an id, and no request has room for it. */
        ids->size = ids->size - before > LONGEST_DOCUMENT ? before : ids->size;
    }
    mongo_encoder_free(&encoder);
}

bool select_by_ids(struct inplace_table *table, struct bytes ids, bool locks, struct document_sink sink,
                   struct error *err)
{
    struct target *target = table_of(table)->target;
    struct buffer filter = {0};
    bool ok = true;
    for (struct cursor in = cursor_over(ids); ok && cursor_left(&in);) {
        ids_filter(&filter, &in);
        ok = locks ? transaction_find_to_write(target, home_of(table), buffer_bytes(&filter), sink, err)
                   : transaction_find(target, home_of(table), buffer_bytes(&filter), false, sink, err);
    }
    buffer_free(&filter);
    return ok;
}

/* ---- By shard ---- */

struct sieve {
    struct bytes name, shard;
    struct document_sink sink;
};

static bool take_of_shard(void *self, struct bytes document, struct error *err)
{
    const struct sieve *sieve = self;
    return !bytes_equal(element_string(element_named(document, sieve->name)), sieve->shard) ||
           sieve->sink.take(sieve->sink.self, document, err);
}

bool select_shard(struct inplace_table *table, const char *shard, struct document_sink sink, struct error *err)
{
    const struct home *home = home_of(table);
    struct target *target = table_of(table)->target;
    if (!home->exists || !shard)
        return !home->exists || transaction_find(target, home, bytes_of("", 0), true, sink, err);
    const char *name = home->form->fields[schema_find_id(home->form, table->shard_id, 0)].name;
    bson_t *filter = form_is_plain_name(name) ? BCON_NEW(name, BCON_UTF8(shard)) : NULL;
    struct sieve sieve = {bytes_of_text(name), bytes_of_text(shard), sink};
    bool ok =
        transaction_find(target, home, mongo_bytes(filter), true, (struct document_sink){take_of_shard, &sieve}, err);
    bson_destroy(filter);
    return ok;
}

/* ---- By values ---- */

/* The name by which a query can find the values of a probed field, or NULL. */
static const char *searchable_name(const struct schema *form, struct selection selection, uint32_t index)
{
    const struct field *field = &selection.probes->schema->fields[selection.fields[index]];
    uint32_t stored = schema_find_id(form, field->id, 0);
    bool is_searchable = stored < form->field_count && form_has_member(form, stored) && field->type.kind != TYPE_LIST &&
                         form_is_plain_name(form->fields[stored].name) && !text_equal(form->fields[stored].name, "_id");
    return is_searchable ? form->fields[stored].name : NULL;
}

/* Each field is one of its values, which may let through more than was asked for. Returns how many rows it took. */
static size_t put_filter(struct buffer *filter, const struct schema *form, struct selection selection, row_list rows,
                         const char *order_name)
{
    size_t count = 0, bytes = 0;
    for (; count < MIN(rows.count, LISTED_VALUES) && bytes < LISTED_BYTES; count++)
        for (uint32_t i = 0; i < selection.field_count; i++)
            if (searchable_name(form, selection, i))
                bytes += column_bytes(&selection.probes->columns[selection.fields[i]], rows.items[count]).size + 16;
    elements_begin(filter);
    for (uint32_t i = 0; i < selection.field_count; i++) {
        const char *name = searchable_name(form, selection, i);
        if (!name || bytes > LONGEST_DOCUMENT)
            continue;
        struct element_index room;
        size_t condition = bson_open_named(filter, BSON_TYPE_DOCUMENT, name);
        size_t list = bson_open_named(filter, BSON_TYPE_ARRAY, "$in");
        for (uint32_t k = 0; k < count; k++)
            encode_cell(filter, bson_item_name(k, &room), &selection.probes->columns[selection.fields[i]],
                        rows.items[k]);
        bson_close(filter, list);
        bson_close(filter, condition);
    }
    count = filter->size > 4 ? count : rows.count;
    if (order_name) {
        size_t condition = bson_open_named(filter, BSON_TYPE_DOCUMENT, order_name);
        bson_put_name(filter, BSON_TYPE_INT64, bytes_of_text("$gte"));
        buffer_le64(filter, (uint64_t)selection.least_order);
        bson_close(filter, condition);
    }
    elements_end(filter);
    return count;
}

/* Filters let through more than was asked for, so two of them can find one document. */
struct singling {
    struct map seen;
    struct document_sink sink;
};

static bool take_once(void *self, struct bytes document, struct error *err)
{
    struct singling *singling = self;
    XXH128_hash_t hash = XXH3_128bits(document.data, document.size);
    return map_put(&singling->seen, MAP_KEY(hash), self) || singling->sink.take(singling->sink.self, document, err);
}

static bool select_by_values(struct inplace_table *table, struct selection selection, struct document_sink sink,
                             struct error *err)
{
    const struct home *home = home_of(table);
    struct buffer filter = {0};
    struct singling singling = {.sink = sink};
    uint32_t order = schema_find_id(home->form, table->order_id, 0);
    const char *order_name =
        selection.least_order && order < home->form->field_count && form_is_plain_name(home->form->fields[order].name)
            ? home->form->fields[order].name
            : NULL;
    bool ok = true;
    for (size_t done = 0; ok && done < selection.rows.count;) {
        done += put_filter(&filter, home->form, selection,
                           (row_list){selection.rows.items + done, selection.rows.count - done}, order_name);
        if (done < selection.rows.count)
            sink = (struct document_sink){take_once, &singling};
        ok = transaction_find(table_of(table)->target, home, buffer_bytes(&filter), !table->appends, sink, err);
    }
    map_free(&singling.seen);
    buffer_free(&filter);
    return ok;
}

static bool take_id(void *ids, struct bytes document, struct error *err)
{
    (void)err;
    ids_add(ids, element_at(document, "_id"));
    return true;
}

/* ---- As rows ---- */

/* A whole document's id is the first of its key, whatever the rest is. */
static bool probes_ids(const struct schema *form, struct selection selection)
{
    const struct schema *schema = selection.probes->schema;
    return form_document(form) ||
           (schema_is_keyed(schema) && form_has_key(form, schema) && selection.field_count >= schema->key_count);
}

bool select_rows(struct inplace_table *table, struct selection selection, struct wanted wanted, struct error *err)
{
    const struct home *home = home_of(table);
    if (!home->exists)
        return true;
    struct decoder *decoder = mongo_decoder_create(home->form, wanted, buffer_bytes(&home->shard_key));
    struct document_sink sink = mongo_decoder_sink(decoder);
    struct buffer ids = {0};
    bool by_ids = selection.probes && probes_ids(home->form, selection);
    if (by_ids)
        select_ids(home->form, selection.probes, selection.rows, &ids);
    /* A search may take longer than a transaction can last, so what it finds is read again by id. */
    bool searches_first = selection.probes && !by_ids && selection.locks;
    bool ok = (!searches_first || select_by_values(table, selection, (struct document_sink){take_id, &ids}, err)) &&
              (by_ids || searches_first ? select_by_ids(table, buffer_bytes(&ids), selection.locks, sink, err)
               : selection.probes       ? select_by_values(table, selection, sink, err)
                                        : select_shard(table, selection.shard, sink, err)) &&
              mongo_decoder_end(decoder, err);
    buffer_free(&ids);
    mongo_decoder_destroy(decoder);
    return ok;
}
