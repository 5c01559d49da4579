#include "source/mysql/definitions.h"

#include <ctype.h>
#include <strings.h>

#define UNREAD "a statement that Calve cannot read names"

static bool is_ascii(const char *text)
{
    for (; text && *text; text++)
        if (*text & 0x80)
            return false;
    return true;
}

static bool same_space(const struct followed_set *set, const char *a, const char *b)
{
    return (set->folds_names ? strcasecmp(a, b) : strcmp(a, b)) == 0;
}

/* The table itself, and then each one that cascades into it. */
static struct table_name source_at(const struct followed *table, size_t index)
{
    return index ? table->state.links[index - 1].parent
                 : (struct table_name){table->schema->space, table->schema->name};
}

static void give_up_for(struct followed_set *set, struct followed *table, size_t index, const char *cause)
{
    struct table_name source = source_at(table, index);
    if (index)
        followed_give_up(set, table, "%s %s.%s, which cascades into it", cause, source.space, source.name);
    else
        followed_give_up(set, table, "%s it", cause);
}

/* NULL is any. */
static void give_up_space(struct followed_set *set, const char *space, const char *cause)
{
    for (size_t i = 0; i < set->tables.count; i++) {
        struct followed *table = set->tables.items[i];
        for (size_t k = 0; k <= table->state.link_count; k++)
            if (!space || same_space(set, space, source_at(table, k).space))
                give_up_for(set, table, k, cause);
    }
}

/* ---- Statements that we cannot read ---- */

static bool is_name_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

/* A name that can be spelled in other ways than ours is taken to be there. Digits may be a version comment's. */
static bool mentions(struct bytes text, const char *name)
{
    size_t size = strlen(name);
    if (!is_ascii(name) || strpbrk(name, "`\"\\"))
        return true;
    for (size_t i = 0; i + size <= text.size; i++) {
        const uint8_t *at = text.data + i;
        if (strncasecmp((const char *)at, name, size) == 0 && (!i || !is_name_byte(at[-1]) || isdigit(at[-1])) &&
            (i + size == text.size || !is_name_byte(at[size])))
            return true;
    }
    return false;
}

static void give_up_mentioned(struct followed_set *set, struct bytes text)
{
    bool of_databases = mentions(text, "database") || mentions(text, "schema");
    for (size_t i = 0; i < set->tables.count; i++) {
        struct followed *table = set->tables.items[i];
        for (size_t k = 0; k <= table->state.link_count; k++)
            if (mentions(text, source_at(table, k).name) || (of_databases && mentions(text, source_at(table, k).space)))
                give_up_for(set, table, k, UNREAD);
    }
}

/* ---- Clauses ---- */

/* `table` is the one that the clause names, or NULL if it is only above followed ones. */
static bool is_harmless(const struct clause *clause, const struct followed *table)
{
    switch (clause->kind) {
    case CLAUSE_CREATE_IF_MISSING:
    case CLAUSE_ADD_INDEX:
    case CLAUSE_OPTION:
        return true;
    case CLAUSE_COLUMN_DEFAULT:
        return !table || !table->state.defaults;
    case CLAUSE_ADD_COLUMN: /* at the end of a parent, it moves no referenced column */
        return !table && !clause->after && !mentions(clause->definition, "references");
    case CLAUSE_DROP_INDEX:
        return clause->subject && (!table || (!is_ascii(table->state.key_index)
                                                  ? is_ascii(clause->subject)
                                                  : strcasecmp(clause->subject, table->state.key_index) != 0));
    case CLAUSE_DROP_CONSTRAINT:
        return clause->subject && table && !table->state.link_count && is_ascii(table->state.key_index) &&
               strcasecmp(clause->subject, table->state.key_index) != 0;
    case CLAUSE_ENGINE:
        return clause->subject && strcasecmp(clause->subject, table ? table->state.engine : "InnoDB") == 0;
    default:
        return false;
    }
}

static const char *cause_of(enum clause_kind kind)
{
    switch (kind) {
    case CLAUSE_CREATE_TABLE:
    case CLAUSE_CREATE_IF_MISSING:
        return "CREATE TABLE replaced";
    case CLAUSE_DROP_TABLE:
        return "DROP TABLE removed";
    case CLAUSE_RENAME_TABLE:
        return "a rename moved or replaced";
    case CLAUSE_TRUNCATE:
        return "TRUNCATE may have emptied";
    case CLAUSE_MOVE_ROWS:
        return "ALTER TABLE moved rows, which the log does not list, into or out of";
    default:
        return "ALTER TABLE changed";
    }
}

static void apply_to(struct followed_set *set, struct table_name name, const struct clause *clause, bool doubtful)
{
    struct watched *watched = followed_find(set, bytes_of_text(name.space), bytes_of_text(name.name));
    if (!watched)
        return;
    struct followed *table = watched->followed;
    if (followed_is_live(set, table)) {
        if (clause->kind == CLAUSE_TRUNCATE && !doubtful)
            followed_post(set, table, (struct event){EVENT_TRUNCATE});
        else if (!is_harmless(clause, table))
            followed_give_up(set, table, "%s it", cause_of(clause->kind));
    }
    /* TRUNCATE never cascades. A parent can be missing, and then CREATE TABLE IF NOT EXISTS does create it. */
    for (size_t i = 0; clause->kind != CLAUSE_TRUNCATE && i < watched->dependents.count; i++) {
        struct dependent dependent = watched->dependents.items[i];
        if (!is_harmless(clause, NULL) || (clause->kind == CLAUSE_CREATE_IF_MISSING && !dependent.link->count))
            followed_give_up(set, dependent.table, "%s %s.%s, which cascades into it", cause_of(clause->kind),
                             dependent.link->parent.space, dependent.link->parent.name);
    }
}

static bool has_plain_names(const struct statement *statement)
{
    for (size_t i = 0; i < statement->clauses.count; i++) {
        const struct clause *clause = &statement->clauses.items[i];
        if (!is_ascii(clause->table.space) || !is_ascii(clause->table.name) || !is_ascii(clause->other.space) ||
            !is_ascii(clause->other.name))
            return false;
    }
    for (size_t i = 0; i < statement->spaces.count; i++)
        if (!is_ascii(statement->spaces.items[i]))
            return false;
    return true;
}

void definitions_apply(struct followed_set *set, const struct log_query *query)
{
    static const char written[] = "a change was logged as SQL text instead of rows, and may have reached";
    const struct statement *statement = &query->statement;
    bool unsure = query->foreign || (set->folds_names && !has_plain_names(statement));
    if (statement->kind == STATEMENT_WRITE) {
        if (unsure || query->every_space)
            give_up_space(set, NULL, written);
        for (size_t i = 0; i < statement->spaces.count; i++)
            give_up_space(set, statement->spaces.items[i], written);
    } else if (statement->kind == STATEMENT_UNKNOWN || (statement->kind == STATEMENT_DEFINITION && unsure)) {
        give_up_mentioned(set, query->text);
    } else {
        for (size_t i = 0; i < statement->clauses.count; i++) {
            const struct clause *clause = &statement->clauses.items[i];
            if (clause->kind == CLAUSE_DROP_DATABASE)
                give_up_space(set, clause->table.space, "DROP DATABASE removed");
            else
                apply_to(set, clause->table, clause, query->doubtful);
            if (clause->other.name)
                apply_to(set, clause->other, clause, query->doubtful);
        }
    }
}
