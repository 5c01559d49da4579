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
    bool displaced, swapped;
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

static uint32_t id_of(const struct catalog_table *table, const char *name)
{
    uint32_t place = my_catalog_column(table, name);
    return place < table->columns.count ? table->columns.items[place].id : 0;
}

static bool has_cascade(const struct catalog_table *old, const struct catalog_table *shadow,
                        const struct foreign_key *key)
{
    for (size_t i = 0; i < old->foreign_keys.count; i++) {
        const struct foreign_key *was = &old->foreign_keys.items[i];
        bool same = was->on_delete == key->on_delete && was->on_update == key->on_update &&
                    table_name_equal(was->parent, key->parent) && was->columns.count == key->columns.count;
        for (size_t k = 0; same && k < key->columns.count; k++)
            same = id_of(old, was->columns.items[k]) == id_of(shadow, key->columns.items[k]) &&
                   strcasecmp(was->referenced.items[k], key->referenced.items[k]) == 0;
        if (same)
            return true;
    }
    return false;
}

/* What such a foreign key did to the shadow's rows is not in the log, and did not happen to the table's. */
static bool has_own_cascade(const struct catalog_table *old, const struct catalog_table *shadow)
{
    for (size_t i = 0; i < shadow->foreign_keys.count; i++) {
        const struct foreign_key *key = &shadow->foreign_keys.items[i];
        if ((key->on_delete || key->on_update) && !has_cascade(old, shadow, key))
            return true;
    }
    return false;
}

static void take_place(struct evolving *self, struct catalog_table *shadow)
{
    if (has_own_cascade(&self->old, shadow))
        affect(self, ROWS_REWRITTEN, "an online schema change gave it a foreign key that may have changed its rows");
    shadow->is_shadow = false;
    self->swapped = true;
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
        catalog, &(struct catalog_table){clause->table, model ? model->engine : "InnoDB", model ? model->collation : "",
                                         model && model->versioned, .is_shadow = is_shadow});
    for (size_t i = 0; model && i < model->columns.count; i++)
        ARENA_PUSH(&catalog->arena, table->columns, model->columns.items[i]);
    for (size_t i = 0; model && i < model->indexes.count; i++)
        ARENA_PUSH(&catalog->arena, table->indexes, model->indexes.items[i]);
    if (!alter_table(catalog, table, self->statement) || table->versioned) {
        my_catalog_remove(catalog, table);
        return;
    }
    for (size_t i = 0; i < table->columns.count; i++)
        table->columns.items[i].id = id_of(&self->old, table->columns.items[i].name);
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
    if (self->swapped) {
        self->swapped = !self->effect;
        affect(self, ROWS_REWRITTEN, "an online schema change may have left out rows, or changed values");
    }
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
    return (struct evolution){event, self.displaced, self.swapped && !self.end};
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
