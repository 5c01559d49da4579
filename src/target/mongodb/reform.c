#include "target/mongodb/reform.h"

#include "base/fault.h"
#include "target/mongodb/rewrite.h"
#include "target/mongodb/transaction.h"

/* Others wait for the documents of a page until it is committed. */
#define PAGE_DOCUMENTS 1000
#define MOST_CONFLICTS 100

struct page {
    struct listed listed;
    struct layout *layout;
    struct rewriter *rewriter;
    uint32_t room;
    struct buffer reached; /* as in the layout, once this page is committed */
    bool is_last, has_conflict;
};

bool reform_is_possible(const struct layout *layout)
{
    const struct home *home = &layout->home;
    return text_equal(home->form->space, layout->wanted->space) && form_same_ids(home->form, layout->wanted) &&
           home_keeps_shard_key(home, layout->wanted);
}

/* Unlike a query's own $gt, that of an expression goes on into the ids of other types. */
static bson_t *query_page(const struct page *page)
{
    bson_t reached, *filter = bson_new();
    if (page->reached.size && bson_init_static(&reached, page->reached.data, page->reached.size))
        BCON_APPEND(filter, "$expr", "{", "$gt", "[", "$_id", BCON_DOCUMENT(&reached), "]", "}");
    bson_t *query = BCON_NEW("find", BCON_UTF8(page->layout->home.form->name), "filter", BCON_DOCUMENT(filter), "sort",
                             "{", "_id", BCON_INT32(1), "}", "batchSize", BCON_INT32((int32_t)page->room + 1));
    bson_destroy(filter);
    return query;
}

static bool has_reached(const struct page *page, struct element id)
{
    struct element last = element_at(buffer_bytes(&page->reached), "$literal");
    return last.type == id.type && bytes_equal(last.value, id.value);
}

/* Documents of different shards can share an id, and no page ends between them. */
static bool rewrite_page(struct page *page, struct mongo *mongo, struct error *err)
{
    const struct home *home = &page->layout->home;
    struct request request = request_create(REQUEST_UPDATE, home_place(home));
    struct buffer rewritten = {0};
    struct mongo_cursor cursor;
    struct bytes document;
    bool ok = mongo_cursor_open(&cursor, mongo, home->form->space, query_page(page), false, err);
    for (uint32_t count = 0; ok && (ok = mongo_cursor_next(&cursor, &document, err)); count++) {
        struct element id = element_at(document, "_id");
        page->is_last = !document.size;
        if (page->is_last)
            break;
        rewritten.size = 0;
        rewriter_run(page->rewriter, document, &rewritten);
        if ((count >= page->room || request_is_full(&request) || !request_has_room(&request, rewritten.size)) &&
            !has_reached(page, id))
            break;
        if (!bytes_equal(document, buffer_bytes(&rewritten)))
            request_replace(&request, buffer_bytes(&rewritten), buffer_bytes(&home->shard_key));
        elements_begin(&page->reached);
        elements_add(&page->reached, bytes_of_text("$literal"), id);
        elements_end(&page->reached);
    }
    mongo_cursor_close(&cursor);
    ok = ok && request_run_whole(mongo, &request, err);
    page->has_conflict = !ok && mongo->code == MONGO_WRITE_CONFLICT;
    buffer_free(&rewritten);
    request_free(&request);
    return ok;
}

static bool book_page(void *self, struct target *target, struct mongo *mongo, struct error *err)
{
    struct page *page = self;
    if (!rewrite_page(page, mongo, err))
        return false;
    struct layout next = *page->layout;
    next.reached = page->reached;
    return mongo_layout_book(target, mongo, page->listed, &next, err);
}

static void copy_bytes(struct buffer *to, const struct buffer *from)
{
    to->size = 0;
    buffer_append(to, from->data, from->size);
}

/* A page that meets another's write is tried again, and smaller. */
static bool rewrite_all(struct target *target, struct listed listed, struct layout *layout, struct error *err)
{
    struct page page = {listed, layout, rewriter_create(layout->home.form, layout->wanted, NULL), PAGE_DOCUMENTS};
    bool ok = true;
    for (unsigned conflicts = 0; ok && (conflicts || !page.is_last);) {
        copy_bytes(&page.reached, &layout->reached);
        page.has_conflict = false;
        if (transaction_commit_aside(target, (struct booking){book_page, &page}, err)) {
            copy_bytes(&layout->reached, &page.reached);
            page.room = MIN(2 * page.room, PAGE_DOCUMENTS);
            conflicts = 0;
            fault_point("target.page_reformed");
        } else {
            page.room = MAX(page.room / 2, 1);
            ok = page.has_conflict && ++conflicts < MOST_CONFLICTS;
        }
    }
    rewriter_destroy(page.rewriter);
    buffer_free(&page.reached);
    return ok;
}

/* The layout keeps the indexes that are to be made anew. A unique one goes first, as it would refuse the documents. */
bool reform_collection(struct target *target, struct listed listed, struct layout *layout, struct error *err)
{
    struct mongo *mongo = &target->side;
    struct home *home = &layout->home;
    if (!layout->reached.size && !layout->outdated.size)
        home_list_outdated_indexes(home, layout->wanted, &layout->outdated);
    const struct home before = {home->form, .indexes = layout->outdated};
    struct home after = {form_moved(layout->wanted, home_place(home))};
    bool ok = mongo_layout_store(target, listed, layout, err) && home_drop_indexes(mongo, &before, true, err) &&
              rewrite_all(target, listed, layout, err) && home_drop_indexes(mongo, &before, false, err) &&
              home_copy_indexes(mongo, &after, &before, err) &&
              (!after.form->repeats || home_index_key_anew(mongo, &after, layout->order_id, err));
    if (ok) {
        home_set_form(home, schema_retain(after.form));
        layout->reached.size = layout->outdated.size = 0;
    }
    home_free(&after);
    return ok && mongo_layout_store(target, listed, layout, err);
}
