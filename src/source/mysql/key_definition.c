#include "source/mysql/key_definition.h"

static bool read_names(struct lexer *lexer, struct arena *arena, name_list *names)
{
    for (char before = '('; lexer_accept_sign(lexer, before); before = ',') {
        const char *name = lexer_take_name(lexer, arena);
        if (!name)
            return false;
        ARENA_PUSH(arena, *names, name);
    }
    return names->count && lexer_accept_sign(lexer, ')');
}

static enum reference_action read_action(struct lexer *lexer)
{
    if (lexer_accept(lexer, "cascade"))
        return REFERENCE_CASCADE;
    if (lexer_accept(lexer, "set null"))
        return REFERENCE_SET_NULL;
    if (!lexer_accept(lexer, "no|set action|default"))
        lexer_advance(lexer);
    return REFERENCE_NOTHING;
}

/* Without a list, the parent's columns have the child's names in MariaDB, and are its primary key in MySQL. */
bool key_read_reference(struct lexer *lexer, const char *space, struct arena *arena, struct foreign_key *key)
{
    if (!lexer_accept(lexer, "references") || !statement_read_table(lexer, space, arena, &key->parent) ||
        (lexer_is_sign(lexer, '(') && !read_names(lexer, arena, &key->referenced)))
        return false;
    lexer_accept(lexer, "match full|partial|simple");
    for (bool deletes; (deletes = lexer_accept(lexer, "on delete")) || lexer_accept(lexer, "on update");)
        *(deletes ? &key->on_delete : &key->on_update) = read_action(lexer);
    return key->referenced.count == key->columns.count || (!key->on_delete && !key->on_update);
}

bool key_read_foreign(struct lexer *lexer, const char *space, struct arena *arena, struct foreign_key *key)
{
    return read_names(lexer, arena, &key->columns) && key_read_reference(lexer, space, arena, key);
}

bool key_read_parts(struct lexer *lexer, struct arena *arena, struct catalog_index *index)
{
    lexer_accept(lexer, "using|type btree|hash");
    for (char before = '('; lexer_accept_sign(lexer, before); before = ',') {
        const char *column = lexer_take_name(lexer, arena);
        ARENA_PUSH(arena, index->parts, (struct index_part){column ? column : "", !lexer_is_sign(lexer, '(')});
        if (lexer_is_sign(lexer, '('))
            lexer_skip(lexer);
        lexer_accept(lexer, "asc|desc");
    }
    return index->parts.count && lexer_accept_sign(lexer, ')');
}
