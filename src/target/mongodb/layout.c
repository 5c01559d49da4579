#include "target/mongodb/layout.h"

#include "model/parse.h"
#include "target/mongodb/transaction.h"

static bool parse_bytes(const json_t *json, const char *name, struct buffer *out, struct error *err)
{
    const char *text = json_string_value(json_object_get(json, name));
    return !text || parse_hex(bytes_of_text(text), out) ||
           error_set(err, ERROR_FAILED, "the layout of a collection is damaged");
}

static json_t *print_unless_empty(const struct buffer *bytes)
{
    return bytes->size ? bytes_to_json(buffer_bytes(bytes)) : NULL;
}

bool mongo_layout_parse(const char *text, struct layout *layout, struct error *err)
{
    json_t *json = NULL;
    bool ok =
        json_parse_stored(text, "the layout of a collection", &json, err) &&
        form_from_json(json_object_get(json, "form"), &layout->home.form, err) &&
        (!json_object_get(json, "wanted") || form_from_json(json_object_get(json, "wanted"), &layout->wanted, err)) &&
        (uuid_from_json(json_object_get(json, "uuid"), layout->home.uuid) ||
         error_set(err, ERROR_FAILED, "the layout of a collection has no UUID")) &&
        parse_bytes(json, "reached", &layout->reached, err) && parse_bytes(json, "outdated", &layout->outdated, err);
    layout->before = text_copy(json_string_value(json_object_get(json, "before")));
    layout->watched = text_copy(json_string_value(json_object_get(json, "watched")));
    layout->adopted = json_is_true(json_object_get(json, "adopted"));
    layout->drops = json_is_true(json_object_get(json, "drops"));
    layout->order_id = (uint32_t)json_int_at(json, "order");
    layout->litter = json_incref(json_object_get(json, "litter"));
    json_decref(json);
    return ok;
}

const char *mongo_layout_print(const struct layout *layout, struct arena *arena)
{
    char *text = json_take_text(
        json_pack("{so so so* sb sb sO* sI so* so* ss* ss*}", "form", form_to_json(layout->home.form), "uuid",
                  uuid_to_json(layout->home.uuid), "wanted", layout->wanted ? form_to_json(layout->wanted) : NULL,
                  "adopted", layout->adopted, "drops", layout->drops, "litter", layout->litter, "order",
                  (json_int_t)layout->order_id, "reached", print_unless_empty(&layout->reached), "outdated",
                  print_unless_empty(&layout->outdated), "before", layout->before, "watched", layout->watched));
    const char *kept = arena_text(arena, text);
    free(text);
    return kept;
}

void mongo_layout_add_litter(struct layout *layout, struct place place, const uint8_t *uuid)
{
    layout->litter = layout->litter ? layout->litter : json_array();
    json_array_append_new(layout->litter, json_pack("[sso]", place.space, place.name, uuid_to_json(uuid)));
}

void mongo_layout_free(struct layout *layout)
{
    home_free(&layout->home);
    schema_release(layout->wanted);
    json_decref(layout->litter);
    buffer_free(&layout->reached);
    buffer_free(&layout->outdated);
    free(layout->before);
    free(layout->watched);
    *layout = (struct layout){0};
}

bool mongo_layout_book(struct target *target, struct mongo *mongo, struct listed listed, const struct layout *layout,
                       struct error *err)
{
    struct arena arena = {0};
    listed.layout = mongo_layout_print(layout, &arena);
    struct book_changes changes = {.gone = {&listed, 1}, .added = {&listed, !layout->drops}};
    bool ok = books_change(&changes, target, mongo, err);
    arena_free(&arena);
    return ok;
}

struct storing {
    struct listed listed;
    const struct layout *layout;
};

static bool book(void *self, struct target *target, struct mongo *mongo, struct error *err)
{
    const struct storing *storing = self;
    return mongo_layout_book(target, mongo, storing->listed, storing->layout, err);
}

bool mongo_layout_store(struct target *target, struct listed listed, const struct layout *layout, struct error *err)
{
    return transaction_commit_aside(target, (struct booking){book, &(struct storing){listed, layout}}, err);
}
