#include "source/mysql/definitions.h"

#include <strings.h>

#include "source/mysql/evolution.h"
#include "source/mysql/tally.h"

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
    return (set->server.folds_names ? strcasecmp(a, b) : strcmp(a, b)) == 0;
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

static void give_up_mentioned(struct followed_set *set, struct bytes text)
{
    bool of_databases = statement_mentions(text, "database") || statement_mentions(text, "schema");
    for (size_t i = 0; i < set->tables.count; i++) {
        struct followed *table = set->tables.items[i];
        for (size_t k = 0; k <= table->state.link_count; k++)
            if (statement_mentions(text, source_at(table, k).name) ||
                (of_databases && statement_mentions(text, source_at(table, k).space)))
                give_up_for(set, table, k, UNREAD);
    }
    for (size_t i = 0; i < set->watched.count; i++)
        if (set->watched.items[i]->tally && statement_mentions(text, set->watched.items[i]->name))
            tally_end(set->watched.items[i]);
}

/* ---- The tables that a statement concerns ---- */

struct concern {
    struct followed *table;
    struct evolution evolution;
};

typedef ARRAY(struct concern) concern_list;

static struct watched *find(struct followed_set *set, struct table_name name)
{
    return name.name ? followed_find(set, bytes_of_text(name.space), bytes_of_text(name.name)) : NULL;
}

static void add_concern(struct followed_set *set, struct followed *table, concern_list *concerns)
{
    if (!followed_is_live(set, table) || table->concerned)
        return;
    table->concerned = true;
    ARRAY_PUSH(*concerns, (struct concern){table});
}

/* A server that ignores case can still keep it, so the name is respelled as the catalog has it. */
static void add_concerns(struct followed_set *set, struct table_name *name, struct arena *arena, concern_list *concerns)
{
    if (!name->name)
        return;
    const struct watched *watched = find(set, *name);
    set->catalog_changed |= watched || !set->database || same_space(set, set->database, name->space);
    if (watched) {
        *name = (struct table_name){watched->space, watched->name};
        add_concern(set, watched->followed, concerns);
        for (size_t i = 0; i < watched->dependents.count; i++)
            add_concern(set, watched->dependents.items[i].table, concerns);
    }
    for (const char *stem = my_catalog_work_stem(name->name, SHADOW_SUFFIXES, arena); *stem++ == '_';)
        if ((watched = find(set, (struct table_name){name->space, stem})))
            add_concern(set, watched->followed, concerns);
}

static void add_database_concerns(struct followed_set *set, const char **space, concern_list *concerns)
{
    set->catalog_changed = true;
    for (size_t i = 0; i < set->tables.count; i++) {
        struct followed *table = set->tables.items[i];
        for (size_t k = 0; k <= table->state.link_count; k++) {
            if (same_space(set, *space, source_at(table, k).space)) {
                *space = source_at(table, k).space;
                add_concern(set, table, concerns);
            }
        }
    }
}

static concern_list find_concerns(struct followed_set *set, struct statement *statement)
{
    concern_list concerns = {0};
    for (size_t i = 0; i < statement->clauses.count; i++) {
        struct clause *clause = &statement->clauses.items[i];
        if (clause->kind == CLAUSE_DROP_DATABASE)
            add_database_concerns(set, &clause->table.space, &concerns);
        add_concerns(set, &clause->table, &statement->arena, &concerns);
        add_concerns(set, &clause->other, &statement->arena, &concerns);
    }
    for (size_t i = 0; i < concerns.count; i++)
        concerns.items[i].table->concerned = false;
    return concerns;
}

/* ---- Statements that cannot be carried out on the description ---- */

static bool is_harmless(const struct clause *clause, const struct followed *table)
{
    switch (clause->kind) {
    case CLAUSE_CREATE_TABLE:
        return clause->conditional;
    case CLAUSE_ADD_UNIQUE:
    case CLAUSE_DROP_INDEX:
    case CLAUSE_RENAME_INDEX:
        return text_equal(table->state.key_index, "PRIMARY") &&
               (!clause->subject || strcasecmp(clause->subject, "PRIMARY") != 0);
    case CLAUSE_SET_DEFAULT:
    case CLAUSE_DROP_DEFAULT:
        return !table->state.defaults;
    case CLAUSE_ENGINE:
        return strcasecmp(clause->subject, table->state.table->engine) == 0;
    default:
        return clause->kind == CLAUSE_OPTION || clause->kind == CLAUSE_CHARSET || clause->kind == CLAUSE_COLLATION;
    }
}

static bool spares(const struct statement *statement, const struct followed *table)
{
    for (size_t i = 0; i < statement->clauses.count; i++) {
        const struct clause *clause = &statement->clauses.items[i];
        bool creates = clause->kind == CLAUSE_CREATE_TABLE;
        for (size_t k = 0; k <= table->state.link_count; k++) {
            struct table_name source = source_at(table, k);
            bool named =
                table_name_equal(clause->table, source) || (!creates && table_name_equal(clause->other, source));
            if (clause->kind == CLAUSE_DROP_DATABASE || (named && !is_harmless(clause, table)))
                return false;
        }
        if (creates)
            break;
    }
    return true;
}

/* NULL if the statement can be carried out. A temporary table is created and dropped with other words. */
static const char *find_doubt(const struct followed_set *set, const struct log_query *query)
{
    enum clause_kind kind = query->statement.clauses.items->kind;
    if (query->failed)
        return "a statement that names it failed halfway";
    if (query->may_be_temporary && kind != CLAUSE_CREATE_TABLE && kind != CLAUSE_DROP_TABLE &&
        kind != CLAUSE_DROP_DATABASE)
        return "a statement changed it, or a temporary table of its name";
    if (kind != CLAUSE_TRUNCATE && log_point_is_set(set->described) && followed_point_covers(set, set->described))
        return "its definition has changed since the start";
    return NULL;
}

/* ---- Shadows ---- */

static const struct tally *find_tally(struct followed_set *set, struct table_name name)
{
    const struct watched *watched = find(set, name);
    return watched ? watched->tally : NULL;
}

/* Whether the first table that it names has no rows after it. */
static bool leaves_empty(struct followed_set *set, const struct statement *statement)
{
    const struct clause *clauses = statement->clauses.items;
    if (clauses->kind == CLAUSE_CREATE_TABLE)
        return !clauses->conditional;
    for (size_t i = 0; i < statement->clauses.count; i++)
        if (clauses[i].kind == CLAUSE_MOVE_ROWS || clauses[i].kind == CLAUSE_RENAME_TABLE)
            return false;
    const struct tally *tally = find_tally(set, clauses->table);
    return tally && !tally->last_serial;
}

static void begin_tally(struct followed_set *set, struct table_name name, struct arena *arena)
{
    for (const char *stem = my_catalog_work_stem(name.name, SHADOW_SUFFIXES, arena); *stem++ == '_';) {
        const struct watched *owner = find(set, (struct table_name){name.space, stem});
        struct catalog_table *shadow = owner && followed_is_live(set, owner->followed)
                                           ? my_catalog_find(&owner->followed->state.catalog, name)
                                           : NULL;
        if (shadow && shadow->is_shadow)
            tally_begin(set, shadow);
    }
}

/* The first of two renames frees the name, and the second is the shadow's. */
static struct checksum sum_swapped_in(struct followed_set *set, const struct statement *statement)
{
    const struct tally *tally =
        statement->clauses.count == 2 ? find_tally(set, statement->clauses.items[1].table) : NULL;
    return tally ? tally->sum : (struct checksum){0};
}

/* ---- Carrying them out ---- */

static bool borrow_parent(void *set, struct catalog *catalog, struct table_name name, struct error *err)
{
    (void)err;
    const struct watched *watched = my_catalog_find(catalog, name) ? NULL : find(set, name);
    if (!watched || !followed_is_live(set, watched->followed) || watched->followed->skips_cascades)
        return true;
    const struct catalog *own = &watched->followed->state.catalog;
    for (size_t i = 0; i < own->tables.count; i++) {
        struct catalog_table *table = own->tables.items[i];
        if (table->is_shadow || my_catalog_find(catalog, table->name))
            continue;
        json_t *json = my_catalog_to_json(table, 0);
        my_catalog_from_json(catalog, json);
        json_decref(json);
    }
    return true;
}

static bool is_successor(const struct concern *concern, const struct followed *table)
{
    const struct schema *schema = concern->evolution.event.schema;
    return schema && schema->table == table->schema->table;
}

/* Readers are best served by keeping the name, and a copy of whatever has it now. */
static void give_up_displaced(const concern_list *concerns, struct concern *concern)
{
    for (size_t i = 0; i < concerns->count; i++)
        if (is_successor(&concerns->items[i], concern->table))
            return;
    event_free(&concern->evolution.event);
    concern->evolution.event = (struct event){EVENT_STALE, .text = text_copy("a rename replaced it")};
}

/* The table that has the name which this one is to get, or NULL. */
static struct followed *holder_of(struct followed_set *set, const struct concern *concern)
{
    const struct schema *schema = concern->evolution.event.schema;
    const struct watched *watched = schema ? find(set, (struct table_name){schema->space, schema->name}) : NULL;
    struct followed *holder = watched ? watched->followed : NULL;
    return holder && !holder->dropped && holder != concern->table ? holder : NULL;
}

/* A name is taken only once it is free. Those left are in a ring, or want one that is followed from further on. */
static void post_in_order(struct followed_set *set, concern_list *concerns)
{
    for (size_t before = SIZE_MAX; concerns->count < before;) {
        before = concerns->count;
        concerns->count = 0;
        for (size_t i = 0; i < before; i++) {
            struct concern concern = concerns->items[i];
            if (holder_of(set, &concern))
                concerns->items[concerns->count++] = concern;
            else if (concern.evolution.event.kind)
                followed_evolve(set, concern.table, concern.evolution.event);
            else
                concern.table->named_in_vain = true;
        }
    }
    for (size_t i = 0; i < concerns->count; i++) {
        struct concern *concern = &concerns->items[i];
        struct followed *holder = holder_of(set, concern);
        event_free(&concern->evolution.event);
        if (holder && !followed_is_live(set, holder))
            followed_end(set, concern->table, EVENT_DROP, NULL);
        else
            followed_end(set, concern->table, EVENT_STALE, text_copy("a rename replaced it"));
    }
}

static void truncate_table(struct followed_set *set, struct table_name name)
{
    const struct watched *watched = find(set, name);
    if (watched && followed_is_live(set, watched->followed))
        followed_post(set, watched->followed, (struct event){EVENT_TRUNCATE});
}

static void carry_out(struct followed_set *set, const struct statement *statement, concern_list *concerns)
{
    if (statement->clauses.items->kind == CLAUSE_TRUNCATE)
        truncate_table(set, statement->clauses.items->table);
    for (size_t i = 0; i < concerns->count; i++) {
        struct concern *concern = &concerns->items[i];
        followed_flush(set, concern->table);
        struct statement seen = *statement;
        seen.dialect.logs_cascades |= concern->table->skips_cascades;
        concern->evolution =
            evolution_by_statement(concern->table->schema, &seen, (struct table_supply){borrow_parent, set});
        struct event *event = &concern->evolution.event;
        if (concern->evolution.swapped)
            event->checksum = sum_swapped_in(set, statement);
        if (event->schema && set->database && !same_space(set, set->database, event->schema->space)) {
            event_free(event);
            *event = (struct event){EVENT_DROP};
        }
    }
    for (size_t i = 0; i < concerns->count; i++)
        if (concerns->items[i].evolution.displaced)
            give_up_displaced(concerns, &concerns->items[i]);
    post_in_order(set, concerns);
}

static void apply_clauses(struct followed_set *set, struct log_query *query)
{
    struct statement *statement = &query->statement;
    concern_list concerns = find_concerns(set, statement);
    const char *doubt = concerns.count ? find_doubt(set, query) : NULL;
    for (size_t i = 0; doubt && i < concerns.count; i++)
        if (!spares(statement, concerns.items[i].table))
            followed_give_up(set, concerns.items[i].table, "%s", doubt);
    bool is_carried_out = concerns.count && !doubt;
    bool is_empty = is_carried_out && leaves_empty(set, statement);
    if (is_carried_out)
        carry_out(set, statement, &concerns);
    for (size_t i = 0; i < statement->clauses.count; i++) {
        tally_end(find(set, statement->clauses.items[i].table));
        tally_end(find(set, statement->clauses.items[i].other));
    }
    if (is_empty)
        begin_tally(set, statement->clauses.items->table, &statement->arena);
    free(concerns.items);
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

void definitions_apply(struct followed_set *set, struct log_query *query)
{
    static const char written[] = "a change was logged as SQL text instead of rows, and may have reached";
    const struct statement *statement = &query->statement;
    bool unsure = query->foreign || (set->server.folds_names && !has_plain_names(statement));
    if (statement->kind == STATEMENT_WRITE) {
        if (unsure || query->every_space)
            give_up_space(set, NULL, written);
        for (size_t i = 0; i < statement->spaces.count; i++)
            give_up_space(set, statement->spaces.items[i], written);
    } else if (statement->kind == STATEMENT_UNKNOWN || unsure) {
        set->catalog_changed = true;
        give_up_mentioned(set, query->text);
    } else {
        apply_clauses(set, query);
    }
}
