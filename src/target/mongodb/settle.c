#include "target/mongodb/settle.h"

#include "base/fault.h"
#include "target/mongodb/connections.h"
#include "target/mongodb/reform.h"
#include "target/mongodb/rescue.h"
#include "target/mongodb/rewrite.h"
#include "target/mongodb/stage.h"
#include "target/mongodb/transaction.h"
#include "target/mongodb/watch.h"

static bool read_litter(const struct layout *layout, size_t index, struct place *place, uint8_t *uuid)
{
    json_t *id;
    return json_unpack(json_array_get(layout->litter, index), "[sso]", &place->space, &place->name, &id) == 0 &&
           uuid_from_json(id, uuid);
}

/* ---- Rebuilding ---- */

struct rebuilding {
    struct mongo *mongo;
    struct rewriter *rewriter;
    struct request request;
    struct buffer document;
};

static bool take_document(void *rebuilding, struct bytes document, struct error *err)
{
    struct rebuilding *self = rebuilding;
    self->document.size = 0;
    rewriter_run(self->rewriter, document, &self->document);
    if (request_is_full(&self->request) || !request_has_room(&self->request, self->document.size)) {
        if (!request_run_whole(self->mongo, &self->request, err))
            return false;
        request_clear(&self->request);
    }
    request_insert(&self->request, buffer_bytes(&self->document));
    return true;
}

static bool build_copy(struct target *target, const struct layout *layout, struct home *to, bool *has_duplicates,
                       struct error *err)
{
    const struct home *from = &layout->home;
    struct rebuilding self = {.rewriter = rewriter_create(from->form, to->form, NULL),
                              .request = request_create(REQUEST_INSERT, home_place(to))};
    bool ok =
        connection_borrow(target, &self.mongo, err) && home_create(self.mongo, to, from, err) &&
        transaction_find(target, from, bytes_of("", 0), true, (struct document_sink){take_document, &self}, err) &&
        request_run_whole(self.mongo, &self.request, err) &&
        (!to->form->repeats || home_index_key(self.mongo, to, layout->order_id, err));
    struct error ignored;
    *has_duplicates = !ok && self.mongo->code == MONGO_DUPLICATE_KEY;
    if (!ok)
        collection_drop(&target->side, home_place(to), NULL, &ignored);
    connection_give_back(target, self.mongo);
    rewriter_destroy(self.rewriter);
    request_free(&self.request);
    buffer_free(&self.document);
    return ok;
}

/* Rows that a table has kept may not fit its new key. Then their ids stay, and rows are found by their fields. */
static bool rebuild(struct target *target, struct listed listed, struct layout *layout, struct error *err)
{
    struct arena arena = {0};
    struct schema *named = schema_create(listed.space, listed.name, 0);
    struct home copy = {form_moved(layout->wanted, work_place(target, named, &arena))};
    bool has_duplicates;
    bool ok = build_copy(target, layout, &copy, &has_duplicates, err);
    if (has_duplicates && !form_same_ids(layout->home.form, layout->wanted)) {
        struct schema *loose = schema_copy(layout->wanted);
        loose->repeats = true;
        schema_release(layout->wanted);
        layout->wanted = loose;
        home_set_form(&copy, form_moved(loose, work_place(target, named, &arena)));
        ok = build_copy(target, layout, &copy, &has_duplicates, err);
    }
    if (ok) {
        mongo_layout_add_litter(layout, home_place(&layout->home), layout->home.uuid);
        home_free(&layout->home);
        layout->home = copy;
    } else {
        home_free(&copy);
    }
    schema_release(named);
    arena_free(&arena);
    return ok;
}

/* Gives up a copy that has not replaced its original yet, and may lack what others have written to that. */
static bool revert(struct target *target, struct listed listed, struct layout *layout, struct error *err)
{
    struct layout copy = *layout;
    *layout = (struct layout){0};
    bool ok = mongo_layout_parse(copy.before, layout, err) && mongo_layout_store(target, listed, layout, err) &&
              collection_drop(&target->side, home_place(&copy.home), copy.home.uuid, err);
    mongo_layout_free(&copy);
    return ok;
}

/* Sets `*original` to the layout of the collection that the home is a copy of, and `*now` to a token. Free both. */
static bool store_for_look(struct target *target, struct listed listed, const struct layout *layout,
                           struct layout *original, char **now, struct error *err)
{
    return mongo_layout_parse(layout->before, original, err) &&
           watch_present(target, home_place(&original->home), now, err) &&
           mongo_layout_store(target, listed, layout, err);
}

/* Nothing can keep others from writing to the original, so it stays if they do. */
static bool rebuild_watched(struct target *target, struct listed listed, struct layout *layout, struct error *err)
{
    struct arena arena = {0};
    layout->before = text_copy(mongo_layout_print(layout, &arena));
    arena_free(&arena);
    if (!watch_present(target, home_place(&layout->home), &layout->watched, err) ||
        !rebuild(target, listed, layout, err))
        return false;
    fault_point("target.rebuilt");
    struct layout original = {0};
    char *now = NULL;
    bool was_written;
    bool ok = store_for_look(target, listed, layout, &original, &now, err) &&
              watch_look(target, home_place(&original.home), layout->watched, now, &was_written, err);
    mongo_layout_free(&original);
    if (!ok) {
        free(now);
        return false;
    }
    free(layout->watched);
    layout->watched = now;
    return !was_written ||
           (revert(target, listed, layout, err) &&
            error_set(
                err, ERROR_FAILED,
                "it needs a new collection for its new `_id`, shard key or database, and another program wrote to "
                "it while that was built. Pause that program until the task has run"));
}

static bool give_fields(struct target *target, struct listed listed, struct layout *layout, struct error *err)
{
    const struct schema *form = layout->home.form;
    if (form_suits(form, layout->wanted) && text_equal(form->space, layout->wanted->space))
        return true;
    if (text_starts_with(form->name, WORK_TABLE_PREFIX))
        return rebuild(target, listed, layout, err) && mongo_layout_store(target, listed, layout, err);
    return reform_is_possible(layout) ? reform_collection(target, listed, layout, err)
                                      : rebuild_watched(target, listed, layout, err);
}

/* ---- Moving ---- */

static bool take_name(struct target *target, const struct layout *layout, struct error *err)
{
    struct place place = {layout->wanted->space, layout->wanted->name}, litter;
    uint8_t uuid[UUID_BYTES];
    struct home holder = {0};
    bool ok = home_inspect(&target->side, place, &holder, err);
    bool displaces = false;
    for (size_t i = 0; read_litter(layout, i, &litter, uuid); i++)
        displaces = displaces || (holder.exists && memcmp(uuid, holder.uuid, UUID_BYTES) == 0);
    if (ok && displaces && holder.unfit)
        ok = collection_drop(&target->side, place, holder.uuid, err);
    ok = ok && home_rename(&target->side, &layout->home, place.name, displaces, err);
    home_free(&holder);
    return ok;
}

/* A collection that is no longer at its home has been moved already, or was dropped by someone else. */
static bool find_home(struct target *target, struct home *home, bool *is_there, struct error *err)
{
    uint8_t uuid[UUID_BYTES];
    memcpy(uuid, home->uuid, UUID_BYTES);
    bool ok = home_inspect(&target->side, home_place(home), home, err);
    *is_there = home->exists && memcmp(uuid, home->uuid, UUID_BYTES) == 0;
    memcpy(home->uuid, uuid, UUID_BYTES);
    return ok;
}

static bool bring_about(struct target *target, struct listed listed, struct layout *layout, struct error *err)
{
    struct home *home = &layout->home;
    bool is_there;
    if (!find_home(target, home, &is_there, err) ||
        (is_there && layout->before &&
         !(revert(target, listed, layout, err) && find_home(target, home, &is_there, err))))
        return false;
    if (!is_there || layout->drops)
        return !is_there || collection_drop(&target->side, home_place(home), home->uuid, err);
    if (!give_fields(target, listed, layout, err))
        return false;
    fault_point("target.half_settled");
    return text_equal(home->form->name, layout->wanted->name) || take_name(target, layout, err);
}

/* The layout names the original until this is done, so that a crash only puts it off. */
static bool rescue_late_writes(struct target *target, struct listed listed, const struct layout *layout,
                               struct error *err)
{
    struct layout original = {0};
    char *now = NULL;
    bool ok = store_for_look(target, listed, layout, &original, &now, err) &&
              watch_rescue(target, home_place(&original.home), layout->watched, now, err);
    mongo_layout_free(&original);
    free(now);
    return ok;
}

bool settle_collection(struct target *target, struct listed listed, struct layout *layout, struct error *err)
{
    struct place place;
    uint8_t uuid[UUID_BYTES];
    const char *name = layout->home.form->name;
    bool ok = (!text_starts_with(name, WORK_TABLE_PREFIX) || shadow_forget(target, &target->side, name, err)) &&
              bring_about(target, listed, layout, err);
    for (size_t i = 0; ok && read_litter(layout, i, &place, uuid); i++)
        ok = collection_drop(&target->side, place, uuid, err);
    fault_point("target.settled");
    bool was_watched = layout->watched;
    ok = ok && (!was_watched || rescue_late_writes(target, listed, layout, err));
    if (ok) {
        home_set_form(&layout->home, layout->wanted);
        json_decref(layout->litter);
        layout->wanted = NULL;
        layout->litter = NULL;
        layout->reached.size = layout->outdated.size = 0;
        text_replace(&layout->before, NULL);
        text_replace(&layout->watched, NULL);
    }
    ok = ok && mongo_layout_store(target, listed, layout, err);
    if (!ok && err->kind == ERROR_FAILED)
        return error_wrap(err,
                          "the rows of %s.%s are committed, but its name or fields cannot be changed to match. "
                          "Remove the cause in the target, and start the task again",
                          listed.space, listed.name);
    return ok && (!was_watched || rescue_demand_none(target, err));
}

bool settle_all_collections(struct target *target, struct error *err)
{
    struct arena arena = {0};
    listed_list all = {0};
    bool ok = books_find_tables(target, NULL, NULL, &arena, &all, err);
    for (const struct listed *listed = all.items; ok && listed < all.items + all.count; listed++) {
        struct layout layout = {0};
        ok = !text_equal(listed->task, target->config->task) ||
             (mongo_layout_parse(listed->layout, &layout, err) &&
              (!layout.wanted || settle_collection(target, *listed, &layout, err)));
        mongo_layout_free(&layout);
    }
    free(all.items);
    arena_free(&arena);
    return ok;
}
