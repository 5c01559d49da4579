#include "source/mysql/references.h"

#include "source/mysql/collation.h"

static bool compare_texts(const struct native *own, const struct native *parent, struct comparison *comparison)
{
    const struct collation *collation = collation_named(parent->collation);
    *comparison = (struct comparison){collation_spell, collation};
    /* A CHAR is stored with spaces that it does not show. */
    return collation && text_equal(own->collation, parent->collation) &&
           (collation_pads(collation) || own->logged == parent->logged);
}

/* InnoDB compares stored bytes, which can mean different values in two columns. */
static bool compare_values(const struct native *own, const struct native *parent, struct comparison *comparison)
{
    *comparison = (struct comparison){0};
    if (own->kind != parent->kind || !type_equal(own->type, parent->type) || own->size != parent->size ||
        own->scale != parent->scale || own->is_unsigned != parent->is_unsigned)
        return false;
    return own->kind == NATIVE_TEXT ? compare_texts(own, parent, comparison)
                                    : own->kind != NATIVE_FLOAT && !own->labels;
}

bool references_can_match(const struct table_state *state, const struct link *link, struct comparison *comparisons)
{
    for (uint32_t i = 0; i < link->count; i++)
        if (!compare_values(&state->columns[link->columns[i]], &link->natives[i],
                            comparisons ? &comparisons[i] : &(struct comparison){0}))
            return false;
    return link->count;
}

static const uint32_t *copy_places(const uint32_t *places, uint32_t count, struct arena *arena)
{
    return memcpy(arena_alloc(arena, count, sizeof *places), places, count * sizeof *places);
}

struct references my_references(const struct schema *table, struct arena *arena)
{
    struct table_state state;
    struct error err;
    size_t links = my_state_parse(table, &state, &err) ? state.link_count : 0;
    struct reference *references = arena_alloc(arena, links, sizeof *references);
    size_t count = 0;
    for (size_t i = 0; i < links; i++) {
        const struct link *link = &state.links[i];
        if (!link_is_from(link, table))
            continue;
        struct comparison *comparisons = arena_alloc(arena, link->count, sizeof *comparisons);
        references[count++] = (struct reference){my_table_identity(link->parent),
                                                 link->on_delete,
                                                 link->on_update,
                                                 references_can_match(&state, link, comparisons) ? link->count : 0,
                                                 copy_places(link->columns, link->count, arena),
                                                 copy_places(link->referenced, link->count, arena),
                                                 comparisons,
                                                 link->derives};
    }
    my_state_free(&state);
    return (struct references){references, count};
}
