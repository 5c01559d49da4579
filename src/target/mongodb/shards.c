#include "target/mongodb/shards.h"

#include "target/inplace/copies.h"
#include "target/mongodb/rewrite.h"
#include "target/mongodb/selecting.h"
#include "target/mongodb/stage.h"
#include "target/mongodb/table.h"
#include "target/mongodb/transaction.h"
#include "target/mongodb/writing.h"

#define PAGE_DOCUMENTS 5000

/* ---- The ids of a shard, which wait in a file while the connection is busy reading ---- */

struct roll {
    struct bytes unless; /* the name of a member that, if true, leaves its document out; or empty */
    struct spool pages;
    struct buffer ids;
    size_t count, bytes; /* of the documents of those */
};

static bool end_page(struct roll *roll, struct error *err)
{
    bool ok = !roll->count || spool_add(&roll->pages, buffer_bytes(&roll->ids), err);
    roll->ids.size = roll->count = roll->bytes = 0;
    return ok;
}

static bool take_id(void *self, struct bytes document, struct error *err)
{
    struct roll *roll = self;
    if (roll->unless.size && element_integer(element_named(document, roll->unless)))
        return true;
    ids_add(&roll->ids, element_at(document, "_id"));
    roll->bytes += document.size;
    return (++roll->count < PAGE_DOCUMENTS && roll->bytes < REQUEST_BYTES) || end_page(roll, err);
}

static bool call_roll(struct inplace_table *table, const char *shard, struct roll *roll, struct error *err)
{
    return select_shard(table, shard, (struct document_sink){take_id, roll}, err) && end_page(roll, err);
}

static void roll_free(struct roll *roll)
{
    spool_free(&roll->pages);
    buffer_free(&roll->ids);
}

static bool empty_shard(struct inplace_table *table, const char *shard, struct error *err)
{
    struct roll roll = {0};
    struct bytes ids;
    bool ok = call_roll(table, shard, &roll, err);
    while (ok && (ok = spool_next(&roll.pages, &ids, err)) && ids.size)
        ok = writing_remove_ids(table, ids, err);
    roll_free(&roll);
    return ok;
}

/* ---- Filling ---- */

/* An update cannot name every field, so documents are written anew. */
static bool fill_page(struct inplace_table *table, struct rewriter *rewriter, struct bytes ids, struct error *err)
{
    struct target *target = table_of(table)->target;
    struct request request = home_request(home_of(table), REQUEST_INSERT);
    request.keeps_others = true;
    struct buffer stored = {0}, filled = {0};
    bool ok = select_by_ids(table, ids, true, (struct document_sink){documents_collect, &stored}, err) &&
              writing_remove_ids(table, ids, err);
    struct cursor in = cursor_over(buffer_bytes(&stored));
    for (struct bytes document; ok && (document = bson_next_document(&in)).size; filled.size = 0) {
        rewriter_run(rewriter, document, &filled);
        ok = request_has_room(&request, filled.size) || transaction_write(target, &request, NULL, NULL, err);
        request_insert(&request, buffer_bytes(&filled));
    }
    ok = ok && transaction_write(target, &request, NULL, NULL, err);
    buffer_free(&stored);
    buffer_free(&filled);
    request_free(&request);
    return ok;
}

bool shard_fill(const struct applying *work, const struct step *step, struct error *err)
{
    struct home *home = home_of(work->table);
    if (!home->exists)
        return true;
    home_fit(home, step->schema, work->table->schema);
    const struct schema *form = home->form;
    uint32_t unless = schema_find_id(form, step->unless_id, 0);
    struct roll roll = {bytes_of_text(unless < form->field_count ? form->fields[unless].name : "")};
    struct rewriter *rewriter = rewriter_create(form, form, step->values);
    struct bytes ids;
    bool ok = call_roll(work->table, step->shard, &roll, err);
    while (ok && (ok = spool_next(&roll.pages, &ids, err)) && ids.size)
        ok = fill_page(work->table, rewriter, ids, err);
    rewriter_destroy(rewriter);
    roll_free(&roll);
    return ok;
}

/* ---- Copies ---- */

struct copy {
    struct target *target;
    struct shares shares;
};

static bool read_copy(void *self, struct wanted wanted, struct error *err)
{
    const struct copy *copy = self;
    bool ok = true;
    for (size_t i = 0; ok && i < copy->shares.all.count; i++)
        ok = shadow_read(copy->target, &copy->shares.all.items[i], wanted, err);
    return ok;
}

/* Whether the shadow is all that the stored collection is, once it has its other indexes. */
static bool can_stand_in(const struct home *shadow, const struct home *stored)
{
    return !stored->exists || (!stored->options.size && !stored->has_unique_index &&
                               bytes_equal(buffer_bytes(&stored->shard_key), buffer_bytes(&shadow->shard_key)));
}

/* If an index does not take the shadow's documents, they pass through here, where those at fault are found. */
static bool take_shadow(struct target_table *table, const struct share *share, bool *taken, struct error *err)
{
    struct target *target = table->target;
    struct home home = {0};
    bool ok = transaction_renew(target, err) && shadow_open(target, &target->side, share->place, &home, err);
    *taken = ok && can_stand_in(&home, &table->stored) &&
             (!table->stored.exists || home_copy_indexes(&target->side, &home, &table->stored, err)) &&
             table_index_home(table, &home, err);
    if (*taken)
        table_move_in(table, home);
    else
        home_free(&home);
    return ok;
}

/* Readers see the old rows until the commit, and then all of the new. */
static bool replace_collection(const struct applying *work, const struct step *step, struct copy *copy, bool is_whole,
                               struct error *err)
{
    struct target_table *table = table_of(work->table);
    bool taken = false;
    table->stays_loose = false;
    if (is_whole && !take_shadow(table, copy->shares.all.items, &taken, err))
        return false;
    if (taken)
        home_fit(home_of(work->table), step->schema, work->table->schema);
    return taken || (table_start_afresh(table, step->schema, err) &&
                     copies_pour(work, step, (struct copied){read_copy, copy}, err));
}

bool shard_replace(const struct applying *work, const struct step *step, struct error *err)
{
    struct inplace_table *table = work->table;
    struct copy copy = {table_of(table)->target};
    struct copied copied = {read_copy, &copy};
    bool ok = shares_add(&copy.shares, step->tokens.items, step->tokens.count, err);
    bool is_whole = copy.shares.all.count == 1;
    for (size_t i = 0; i < copy.shares.all.count; i++)
        is_whole = shadows_close(&copy.target->shadows, &copy.shares.all.items[i], NULL) && is_whole;
    bool is_all = !home_of(table)->exists || (step->keeping == KEEP_NOTHING && !table->shard_id && !table->adopted);
    if (is_all)
        ok = ok && replace_collection(work, step, &copy, is_whole, err);
    else if (copies_need_matching(table, step))
        ok = ok && copies_match(work, step, copied, err);
    else
        ok = ok && (step->keeping == KEEP_BOTH || empty_shard(table, step->shard, err)) &&
             copies_pour(work, step, copied, err);
    shares_free(&copy.shares);
    return ok;
}
