#include "target/mongodb/view.h"

#include "base/latch.h"
#include "target/mongodb/connections.h"
#include "target/mongodb/decoder.h"
#include "target/mongodb/layout.h"

#define SETTLING_LOOKS 100
#define SETTLING_PAUSE_MS 100

/* The server keeps a snapshot for only five minutes, so each row is as it was at some moment of the reading. */
struct target_view {
    struct target *target;
    struct layout layout;
    const struct schema *columns;
};

/* Its owner gives a collection its names just after the commit. */
static bool read_layout(struct target *target, const char *space, const char *name, struct layout *layout,
                        struct error *err)
{
    struct arena arena = {0};
    listed_list rows = {0};
    bool ok = true;
    for (int look = 0; ok && look < SETTLING_LOOKS && (!look || layout->wanted); look++) {
        rows.count = 0;
        mongo_layout_free(layout);
        latch_wait(NULL, look ? SETTLING_PAUSE_MS : 0);
        ok =
            books_find_tables(target, space, name, &arena, &rows, err) &&
            (rows.count || error_set(err, ERROR_NOT_FOUND, "the target has no table %s.%s of any task", space, name)) &&
            mongo_layout_parse(rows.items->layout, layout, err);
    }
    free(rows.items);
    arena_free(&arena);
    return ok &&
           (!layout->wanted ||
            error_set(err, ERROR_TABLE, "a change of %s.%s is not finished. Run `calve sync`, which does that", space,
                      name)) &&
           home_inspect(&target->side, home_place(&layout->home), &layout->home, err) &&
           (layout->home.exists || error_set(err, ERROR_NOT_FOUND, "the target has no table %s.%s", space, name));
}

bool mongodb_view_open(struct target *target, const char *space, const char *name, struct target_view **opened,
                       const struct schema **schema, size_t *parts, struct error *err)
{
    struct target_view *view = memory_zeroed(1, sizeof *view);
    view->target = target;
    if (!read_layout(target, space, name, &view->layout, err)) {
        mongodb_view_close(view);
        return false;
    }
    *schema = view->columns = form_columns(view->layout.home.form, space, name);
    *opened = view;
    *parts = 1;
    return true;
}

void mongodb_view_close(struct target_view *view)
{
    mongo_layout_free(&view->layout);
    schema_release(view->columns);
    free(view);
}

/* Fields are renamed and dropped in place, and a document that lacks one reads as NULL there. */
static bool check_fields(const struct target_view *view, struct mongo *mongo, struct error *err)
{
    struct arena arena = {0};
    listed_list rows = {0};
    struct layout now = {0};
    const char *space = view->columns->space, *name = view->columns->name;
    bool ok = books_find_tables_on(view->target, mongo, space, name, &arena, &rows, err) &&
              (!rows.count || mongo_layout_parse(rows.items->layout, &now, err));
    if (ok && rows.count && !form_suits(view->layout.home.form, now.wanted ? now.wanted : now.home.form))
        ok = error_set(err, ERROR_TRANSIENT, "the columns of %s.%s changed while it was read", space, name);
    mongo_layout_free(&now);
    free(rows.items);
    arena_free(&arena);
    return ok;
}

bool mongodb_view_read(const struct target_view *view, size_t part, const struct schema *fields, struct sink sink,
                       struct error *err)
{
    (void)part;
    const struct schema *form = view->layout.home.form;
    struct decoder *decoder = mongo_decoder_create(form, (struct wanted){fields, sink}, bytes_of("", 0));
    struct mongo *mongo;
    bool ok =
        connection_borrow(view->target, &mongo, err) &&
        query_run(mongo, form->space, query_create(form->name, bytes_of("", 0)), mongo_decoder_sink(decoder), err) &&
        mongo_decoder_end(decoder, err) && check_fields(view, mongo, err);
    connection_give_back(view->target, mongo);
    mongo_decoder_destroy(decoder);
    return ok;
}

bool mongodb_describe(struct target *target, const char *space, const char *name, json_t **description,
                      struct error *err)
{
    struct target_view *view;
    const struct schema *schema;
    size_t parts;
    if (!mongodb_view_open(target, space, name, &view, &schema, &parts, err))
        return false;
    json_t *columns = json_array();
    json_t *key = json_array();
    for (uint32_t i = 0; i < schema->field_count; i++)
        json_array_append_new(columns, json_pack("{ss ss sb}", "name", schema->fields[i].name, "type",
                                                 type_name(schema->fields[i].type).text, "required",
                                                 !schema->repeats && schema_is_key(schema, i)));
    for (uint32_t i = 0; !schema->repeats && i < schema->key_count; i++)
        json_array_append_new(key, json_string(schema->fields[schema->key[i]].name));
    char *whole = text_format("%s.%s", view->layout.home.form->space, view->layout.home.form->name);
    *description = json_pack("{ss ss ss so so s[] s[]}", "format", "MongoDB", "location", whole, "entry", whole,
                             "columns", columns, "key", key, "partition_by", "snapshots");
    free(whole);
    mongodb_view_close(view);
    return true;
}
