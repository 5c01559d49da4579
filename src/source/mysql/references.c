#include "source/mysql/references.h"

#include "base/words.h"

/* In these, printable ASCII characters are all distinct but for case, and no pair of them counts as one. */
#define PLAIN_CHARSETS "ascii|latin1|utf8|utf8mb3|utf8mb4"
#define PLAIN_COLLATIONS                                                                                       \
    "general_ci|general_cs|general_nopad_ci|unicode_ci|unicode_nopad_ci|unicode_520_ci|0900_ai_ci|0900_as_ci|" \
    "0900_as_cs|uca1400_ai_ci|uca1400_as_ci|uca1400_as_cs"

static bool compare_texts(const struct native *own, const struct native *parent, uint8_t *comparison)
{
    const char *rules = strchr(own->collation, '_');
    if (!rules++ || !text_equal(own->collation, parent->collation))
        return false;
    bool pads = !strstr(rules, "0900") && !strstr(rules, "nopad");
    *comparison = pads ? COMPARE_WITHOUT_TRAILING_SPACES : 0;
    if (!pads && own->logged != parent->logged) /* a CHAR is stored with spaces that it does not show */
        return false;
    if (words_find("bin|nopad_bin|0900_bin", bytes_of_text(rules)).size && own->charset == &charset_utf8)
        return true;
    *comparison |= COMPARE_PLAIN_ONLY | (strstr(rules, "_ci") ? COMPARE_WITHOUT_CASE : 0);
    return words_find(PLAIN_CHARSETS, bytes_of_text(own->charset_name)).size &&
           (words_find(PLAIN_COLLATIONS "|bin", bytes_of_text(rules)).size ||
            text_equal(own->collation, "latin1_swedish_ci"));
}

/* InnoDB compares stored bytes, which can mean different values in two columns. */
static bool compare_values(const struct native *own, const struct native *parent, uint8_t *comparison)
{
    *comparison = 0;
    if (own->kind != parent->kind || !type_equal(own->type, parent->type) || own->size != parent->size ||
        own->scale != parent->scale || own->is_unsigned != parent->is_unsigned)
        return false;
    return own->kind == NATIVE_TEXT ? compare_texts(own, parent, comparison)
                                    : own->kind != NATIVE_FLOAT && !own->labels;
}

bool references_can_match(const struct table_state *state, const struct link *link, uint8_t *comparisons)
{
    for (uint32_t i = 0; i < link->count; i++)
        if (!compare_values(&state->columns[link->columns[i]], &link->natives[i],
                            comparisons ? &comparisons[i] : &(uint8_t){0}))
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
    for (const struct link *link = state.links; link < state.links + links; link++) {
        if (!link_is_from(link, table))
            continue;
        uint8_t *comparisons = arena_alloc(arena, link->count, 1);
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
