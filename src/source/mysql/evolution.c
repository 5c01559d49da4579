/*
 * A table's state holds a small catalog: the table, those that cascade into it, and its shadows. A statement is carried
 * out on that as on the server's, and the table is described again from the result.
 */
#include "source/mysql/evolution.h"

#include <strings.h>

#include "source/mysql/alter.h"
#include "source/mysql/conversion.h"
#include "source/mysql/defaults.h"

struct evolving {
    struct table_state state;
    const struct statement *statement;
    struct catalog_table old;
    struct catalog_table *table;
    enum event_kind end; /* EVENT_IDLE while it goes on */
    enum row_effect effect;
    const char *cause;
    bool displaced;
};

static void end(struct evolving *self, enum event_kind kind, const char *cause)
{
    if (!self->end) {
        self->end = kind;
        self->cause = cause;
    }
}

static void affect(struct evolving *self, enum row_effect effect, const char *cause)
{
    if (!self->end && effect > self->effect) {
        self->effect = effect;
        self->cause = cause;
    }
}

static bool has_clause(const struct statement *statement, enum clause_kind kind, struct table_name name)
{
    for (size_t i = 0; i < statement->clauses.count; i++) {
        const struct clause *clause = &statement->clauses.items[i];
        if (clause->kind == kind && (table_name_equal(clause->table, name) || table_name_equal(clause->other, name)))
            return true;
    }
    return false;
}

/* ---- Shadows ---- */

static bool is_work_name(struct evolving *self, struct table_name name, const char *suffixes)
{
    const char *stem = my_catalog_work_stem(name.name, suffixes, &self->state.catalog.arena);
    while (text_equal(name.space, self->old.name.space) && *stem++ == '_')
        if (text_equal(stem, self->old.name.name))
            return true;
    return false;
}

static bool same_parts(const struct catalog_table *old, const struct catalog_index *was,
                       const struct catalog_table *new, const struct catalog_index *is)
{
    for (size_t i = 0; i < was->parts.count; i++) {
        uint32_t from = my_catalog_column(old, was->parts.items[i].column);
        uint32_t to = i < is->parts.count ? my_catalog_column(new, is->parts.items[i].column) : UINT32_MAX;
        if (from == old->columns.count || to >= new->columns.count ||
            old->columns.items[from].id != new->columns.items[to].id ||
            !text_equal(old->columns.items[from].collation, new->columns.items[to].collation) ||
            !was->parts.items[i].sorted || !is->parts.items[i].sorted)
            return false;
    }
    return true;
}

/* The tools skip the rows that a unique index refuses. One that starts with an old index refuses none. */
static bool takes_every_row(const struct catalog_table *old, const struct catalog_table *shadow)
{
    for (size_t i = 0; i < shadow->indexes.count; i++) {
        size_t k = 0;
        while (k < old->indexes.count && !same_parts(old, &old->indexes.items[k], shadow, &shadow->indexes.items[i]))
            k++;
        if (k == old->indexes.count)
            return false;
    }
    return true;
}

static size_t count_cascades(const struct catalog_table *table)
{
    size_t count = 0;
    for (size_t i = 0; i < table->foreign_keys.count; i++)
        count += table->foreign_keys.items[i].on_delete || table->foreign_keys.items[i].on_update;
    return count;
}

/* The tools fill a column from the one of its name, or from the one that CHANGE renamed. They differ where both exist.
 */
static bool has_same_rows(const struct evolving *self, const struct catalog_table *shadow)
{
    const struct catalog_table *old = &self->old;
    for (size_t i = 0; i < shadow->columns.count; i++) {
        uint32_t place = my_catalog_column(old, shadow->columns.items[i].name);
        if (place < old->columns.count && old->columns.items[place].id != shadow->columns.items[i].id)
            return false;
    }
    return !shadow->rewritten && takes_every_row(old, shadow) && count_cascades(old) == count_cascades(shadow) &&
           conversion_keeps_values(old, shadow, &self->statement->dialect, false);
}

static void take_place(struct evolving *self, struct catalog_table *shadow)
{
    if (!shadow->is_fed)
        affect(self, ROWS_REWRITTEN, "a table that no trigger kept equal to it has taken its place");
    else if (!has_same_rows(self, shadow))
        affect(self, ROWS_REWRITTEN, "an online schema change may have converted its values, or left out rows");
    shadow->is_shadow = shadow->is_fed = false;
    self->table = shadow;
}

/* ---- Clauses ---- */

static void alter(struct evolving *self, struct catalog_table *table)
{
    const struct statement *statement = self->statement;
    struct catalog *catalog = &self->state.catalog;
    struct catalog_table old = *table;
    bool understood = alter_table(catalog, table, statement);
    bool moves_rows = has_clause(statement, CLAUSE_MOVE_ROWS, old.name);
    bool drops_rows = has_clause(statement, CLAUSE_DROP_ROWS, old.name);
    if (!understood && table->is_shadow) {
        my_catalog_remove(catalog, table);
    } else if (!understood) {
        end(self, EVENT_STALE,
            table == self->table
                ? "ALTER TABLE changed it in a way that Calve cannot follow"
                : arena_format(&catalog->arena,
                               "ALTER TABLE changed %s.%s, which cascades into it, in a way that Calve cannot follow",
                               old.name.space, old.name.name));
    } else if (table->is_shadow) {
        table->rewritten |= moves_rows || drops_rows || has_clause(statement, CLAUSE_RENAME_COLUMN, old.name) ||
                            has_clause(statement, CLAUSE_TRUNCATE, old.name) ||
                            !conversion_keeps_values(&old, table, &statement->dialect, false);
    } else if (table == self->table) {
        if (moves_rows)
            affect(self, ROWS_REWRITTEN, "a statement moved rows, which the log does not list, into or out of it");
        if (!conversion_keeps_values(&old, table, &statement->dialect, statement->dialect.strict))
            affect(self, ROWS_REWRITTEN, "ALTER TABLE may have converted its values");
        if (drops_rows)
            affect(self, ROWS_DROPPED, "ALTER TABLE removed partitions, or the rows in them");
    }
}

static void drop(struct evolving *self, struct catalog_table *table)
{
    if (table == self->table)
        end(self, EVENT_DROP, NULL);
    my_catalog_remove(&self->state.catalog, table);
}

static bool is_a_parent(const struct evolving *self, struct table_name name)
{
    for (size_t i = 0; i < self->state.link_count; i++)
        if (table_name_equal(self->state.links[i].parent, name))
            return true;
    return false;
}

/* The log does not tell the database's character set, so a table that needs it stays unknown. */
static void create(struct evolving *self, const struct clause *clause)
{
    struct catalog *catalog = &self->state.catalog;
    struct catalog_table *existing = my_catalog_find(catalog, clause->table);
    const struct catalog_table *model = clause->other.name ? my_catalog_find(catalog, clause->other) : NULL;
    bool is_shadow = is_work_name(self, clause->table, SHADOW_SUFFIXES);
    if (clause->conditional) /* it may be there, and not as the statement says */
        return;
    drop(self, existing);
    if (self->end || !(is_shadow || is_a_parent(self, clause->table)) || (clause->other.name && model != self->table))
        return;
    struct catalog_table *table = my_catalog_put(
        catalog, &(struct catalog_table){
                     clause->table, model ? model->engine : "InnoDB", model ? model->collation : "",
                     model && model->versioned, .is_shadow = is_shadow,
                     .is_fed = is_work_name(self, clause->table, "_gho")}); /* gh-ost reads the log instead */
    for (size_t i = 0; model && i < model->columns.count; i++)
        ARENA_PUSH(&catalog->arena, table->columns, model->columns.items[i]);
    for (size_t i = 0; model && i < model->indexes.count; i++)
        ARENA_PUSH(&catalog->arena, table->indexes, model->indexes.items[i]);
    if (!alter_table(catalog, table, self->statement) || table->versioned) {
        my_catalog_remove(catalog, table);
        return;
    }
    for (size_t i = 0; i < table->columns.count; i++) {
        uint32_t place = my_catalog_column(&self->old, table->columns.items[i].name);
        table->columns.items[i].id = place < self->old.columns.count ? self->old.columns.items[place].id : 0;
    }
}

static void rename_table(struct evolving *self, const struct clause *clause)
{
    struct catalog *catalog = &self->state.catalog;
    struct catalog_table *table = my_catalog_find(catalog, clause->table);
    struct catalog_table *holder = my_catalog_find(catalog, clause->other);
    if (table_name_equal(clause->table, clause->other))
        return;
    if (holder == self->table)
        end(self, EVENT_STALE, "a rename replaced it");
    if (table_name_equal(clause->other, self->old.name))
        self->displaced = table != self->table;
    my_catalog_rename(catalog, clause->table, clause->other);
}

static void apply(struct evolving *self, const struct clause *clause)
{
    struct catalog *catalog = &self->state.catalog;
    if (clause->kind == CLAUSE_DROP_TABLE)
        drop(self, my_catalog_find(catalog, clause->table));
    else if (clause->kind == CLAUSE_RENAME_TABLE)
        rename_table(self, clause);
    for (size_t i = catalog->tables.count; clause->kind == CLAUSE_DROP_DATABASE && i-- > 0;)
        if (text_equal(catalog->tables.items[i]->name.space, clause->table.space))
            drop(self, catalog->tables.items[i]);
}

static void carry_out(struct evolving *self)
{
    struct catalog *catalog = &self->state.catalog;
    const struct clause *clauses = self->statement->clauses.items;
    if (clauses->kind == CLAUSE_CREATE_TABLE) {
        create(self, clauses);
        return;
    }
    if (clauses->kind == CLAUSE_FEED) {
        struct catalog_table *table = my_catalog_find(catalog, clauses->table);
        if (table)
            table->is_fed = table->is_shadow;
        return;
    }
    for (size_t i = catalog->tables.count; i-- > 0;)
        alter(self, catalog->tables.items[i]);
    for (size_t i = 0; i < self->statement->clauses.count; i++)
        apply(self, &clauses[i]);

    struct catalog_table *successor = my_catalog_find(catalog, self->old.name);
    if (successor && successor->is_shadow)
        take_place(self, successor);
    bool renamed = !table_name_equal(self->table->name, self->old.name);
    self->displaced = renamed && (self->displaced || is_work_name(self, self->table->name, WORK_SUFFIXES));
    for (size_t i = catalog->tables.count; i-- > 0;) {
        struct catalog_table *table = catalog->tables.items[i];
        if (table->is_shadow && (renamed || !is_work_name(self, table->name, SHADOW_SUFFIXES)))
            my_catalog_remove(catalog, table);
    }
}

/* ---- The result ---- */

/* Cascades from above such a parent would go unnoticed. */
static bool has_new_unknown_parent(const struct evolving *self, const link_list *links)
{
    size_t unknown = 0;
    for (size_t i = 0; i < links->count; i++)
        unknown += !links->items[i].definition;
    for (size_t i = 0; unknown && i < self->state.link_count; i++)
        unknown -= !self->state.links[i].definition;
    return unknown;
}

static struct batch *fillings(const struct schema *schema, const struct catalog_table *table)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (!table->columns.items[i].id)
            return defaults_row(schema, table, true);
    return NULL;
}

static struct event describe(struct evolving *self, const struct schema *old, struct table_supply parents)
{
    struct catalog *catalog = &self->state.catalog;
    link_list links;
    struct error ignored;
    links_find(catalog, self->table, parents, &catalog->arena, &links, &ignored);
    if (has_new_unknown_parent(self, &links) && self->statement->clauses.items->kind != CLAUSE_DROP_TABLE)
        affect(self, ROWS_REWRITTEN, "foreign keys now cascade into it from a table that is not followed");
    struct schema *schema =
        my_state_describe(catalog, self->table, &links, self->state.keeps_defaults, self->state.next_id);
    struct event event = {EVENT_SCHEMA, .batch = fillings(schema, self->table), .schema = schema,
                          .effect = self->effect, .text = text_copy(self->cause)};
    if (!event.effect && !event.batch && schema_same_shape(old, schema) && my_state_same(old, schema) &&
        my_state_same_shadows(old, schema)) {
        event_free(&event);
        return (struct event){0};
    }
    return event;
}

struct evolution evolution_by_statement(const struct schema *table, const struct statement *statement,
                                        struct table_supply parents)
{
    struct evolving self = {.statement = statement};
    struct error err;
    if (my_state_parse(table, &self.state, &err)) {
        self.table = self.state.table;
        self.old = *self.table;
        carry_out(&self);
    } else {
        end(&self, EVENT_STALE, err.message);
    }
    struct event event =
        self.end ? (struct event){self.end, .text = text_copy(self.cause)} : describe(&self, table, parents);
    my_state_free(&self.state);
    return (struct evolution){event, self.displaced};
}

struct event evolution_by_catalog(const struct schema *table, const struct schema *now, bool skips_cascades)
{
    static const char unexplained[] = "its definition has changed in a way that the log does not explain";
    struct table_state old;
    struct table_state new = {0};
    struct error ignored;
    struct event event = {EVENT_STALE};
    if (my_state_parse(table, &old, &ignored) && my_state_parse(now, &new, &ignored) && !now->problem) {
        bool alike = my_state_alike(table, now, !skips_cascades);
        for (size_t i = 0; i < new.table->columns.count; i++) {
            struct catalog_column *column = &new.table->columns.items[i];
            uint32_t place = my_catalog_column(old.table, column->name);
            column->id = place < table->field_count ? table->fields[place].id : 0;
        }
        link_list links = {new.links, new.link_count};
        const struct catalog *shadows = alike ? &old.catalog : &new.catalog;
        const struct schema *schema = my_state_describe(shadows, new.table, &links, new.keeps_defaults, old.next_id);
        event = (struct event){EVENT_SCHEMA, .batch = fillings(schema, new.table), .schema = schema,
                               .effect = alike ? ROWS_KEPT : ROWS_REWRITTEN};
    }
    if (event.kind == EVENT_STALE || event.effect)
        event.text = text_copy(now->problem ? now->problem : unexplained);
    my_state_free(&old);
    my_state_free(&new);
    return event;
}
