#include "target/sql/layout.h"

#include <strings.h>

#include "base/random.h"
#include "target/sql/session.h"

#define MOST_INDEXED_COLUMNS 16

/* ---- Names ---- */

struct place layout_place(const struct target *target, const char *space, const char *name, struct arena *arena)
{
    return occupant_place(target->own_space, space, name, arena);
}

/* ---- What a schema asks for ---- */

/* The keys of the task's own tables can be of any length. */
static bool wants_index(const struct target_table *table, const struct schema *schema)
{
    return schema_is_keyed(schema) && !table->base.adopted && !text_equal(schema->space, TARGET_OWN_SPACE);
}

static const char *type_for(const struct target_table *table, const struct schema *schema, uint32_t index, bool native,
                            struct arena *arena)
{
    const struct target *target = table->target;
    native = native && text_equal(target->config->sources.driver, target->dialect->name);
    return target->dialect->type_for(arena, schema, index, wants_index(table, schema), native);
}

/* In a history the order comes after the key, so that a key's latest row is found without the earlier ones. */
static pick_list pick_indexed(const struct target_table *table, const struct schema *schema)
{
    pick_list picks = pick_key(&table->home, schema);
    uint32_t order = schema_find_id(schema, table->base.order_id, 0);
    if (table->base.order_id && order < schema->field_count && picks.count < MOST_INDEXED_COLUMNS)
        pick_add(&picks, &table->home, schema, order);
    return picks;
}

static bool index_is_on_key(const struct target_table *table, const struct schema *schema)
{
    const struct relation *home = &table->home;
    size_t met = 0;
    bool same = home->index.is_unique == !table->base.appends;
    for (size_t i = 0; same && i < home->index.count; i++) {
        const struct sql_column *column = relation_by_name(home, home->index.columns[i]);
        bool is_key = column && column->id && schema_is_key(schema, schema_find_id(schema, column->id, 0));
        same = is_key || (column && column->id && column->id == table->base.order_id);
        met += is_key;
    }
    return same && met == schema->key_count && schema_is_keyed(schema);
}

bool layout_is_keyed_by(const struct target_table *table, const struct schema *schema)
{
    return !table->base.appends && index_is_on_key(table, schema);
}

/* ---- Work tables ---- */

char *layout_columns(const struct target_table *table, const struct schema *schema)
{
    struct arena arena = {0};
    struct buffer columns = {0};
    for (uint32_t i = 0; i < schema->field_count; i++)
        buffer_printf(&columns, NEW_COLUMN_PREFIX "%u %s, ", schema->fields[i].id,
                      type_for(table, schema, i, true, &arena));
    buffer_puts(&columns, CHUNK_COLUMN " integer");
    if (table->target->dialect->locator_definition)
        buffer_printf(&columns, ", %s PRIMARY KEY", table->target->dialect->locator_definition);
    arena_free(&arena);
    return buffer_text(&columns);
}

static void bind(const struct target_table *table, const struct schema *schema, uint32_t index,
                 struct relation *relation, struct sql_column *column)
{
    column->id = schema->fields[index].id;
    column->type = schema->fields[index].type;
    column->declared = table->base.adopted ? NULL : type_for(table, schema, index, true, &relation->arena);
}

void layout_bind_work(const struct target_table *table, const struct schema *schema, struct relation *relation)
{
    for (uint32_t i = 0; i < schema->field_count; i++) {
        char name[sizeof NEW_COLUMN_PREFIX + 10];
        snprintf(name, sizeof name, NEW_COLUMN_PREFIX "%u", schema->fields[i].id);
        if (relation_by_name(relation, name))
            bind(table, schema, i, relation, relation_by_name(relation, name));
    }
}

/* It is in the space of its table, whose default privileges it thus has. */
bool layout_create(const struct target_table *table, const struct schema *schema, struct link *link,
                   struct relation *relation, struct error *err)
{
    struct arena arena = {0};
    const char *space = layout_place(table->target, schema->space, schema->name, &arena).space;
    const char *name = occupant_work_name(session_token(table->target), &arena);
    char *columns = layout_columns(table, schema);
    relation_init(relation, link->dialect, space, name);
    bool ok = link_make_space(link, space, err) &&
              link_run(link, err, "CREATE TABLE %s (%s)%s%s", relation->quoted, columns, link->table_options,
                       link->dialect->sign(&arena, relation)) &&
              link->dialect->inspect(link, relation, err);
    layout_bind_work(table, schema, relation);
    free(columns);
    arena_free(&arena);
    return ok;
}

/* ---- The stored form ---- */

char *layout_store(const struct target_table *table)
{
    const struct schema *schema = table->base.schema;
    json_t *columns = json_array();
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct sql_column *column = relation_by_id(&table->home, schema->fields[i].id);
        json_array_append_new(columns,
                              json_pack("{sI ss ss ss* sb}", "id", (json_int_t)column->id, "name",
                                        schema->fields[i].name, "type", type_name(column->type).text, "declared",
                                        column->declared, "key", schema_is_keyed(schema) && schema_is_key(schema, i)));
    }
    return json_take_text(json_pack("{sI sb so}", "lineage", (json_int_t)schema->table, "adopted", table->base.adopted,
                                    "columns", columns));
}

bool layout_bind(const json_t *layout, struct relation *relation)
{
    const json_t *columns = json_object_get(layout, "columns");
    bool whole = true;
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *stored = json_array_get(columns, i);
        const char *type = json_text_at(stored, "type");
        struct sql_column *column = relation_by_name(relation, json_text_at(stored, "name"));
        if (!column || !type || !type_parse(type, &column->type)) {
            whole = false;
            continue;
        }
        column->id = (uint32_t)json_int_at(stored, "id");
        column->declared = arena_text(&relation->arena, json_text_at(stored, "declared"));
    }
    return whole;
}

static bool inspect_own(const struct target_table *table, struct link *link, struct place place, struct relation *now,
                        struct error *err)
{
    return relation_inspect(now, link, place.space, place.name, err) &&
           (!now->exists || now->is_signed || !layout_is_signed(table) || occupant_refuse_newcomer(err));
}

bool layout_reload(struct target_table *table, struct link *link, struct place place, struct error *err)
{
    struct relation now;
    bool ok = inspect_own(table, link, place, &now, err);
    for (size_t i = 0; ok && i < table->home.columns.count; i++) {
        const struct sql_column *old = &table->home.columns.items[i];
        struct sql_column *column = old->id ? relation_by_name(&now, old->name) : NULL;
        if (column) {
            column->id = old->id;
            column->type = old->type;
            column->declared = arena_text(&now.arena, old->declared);
        } else if (old->id) {
            ok = error_set(err, ERROR_STALE, "the column %s has gone from the target", old->name);
        }
    }
    relation_free(ok ? &table->home : &now);
    if (ok)
        table->home = now;
    return ok;
}

/* ---- Making room ---- */

/* Whether `to` is `from` with a larger size, or with further labels. A larger size would pad the values of some. */
static bool is_roomier(const char *from, const char *to)
{
    size_t name = strcspn(from, "(");
    if (!from[name] || strncmp(from, to, name + 1) != 0)
        return false;
    if (from[name + 1] == '\'')
        return strncmp(from, to, strlen(from) - 1) == 0 && to[strlen(from) - 1] == ',';
    char *from_rest, *to_rest;
    return strtoul(from + name + 1, &from_rest, 10) < strtoul(to + name + 1, &to_rest, 10) &&
           text_equal(from_rest, to_rest) && !text_starts_with(from, "binary(") &&
           !text_starts_with(from, "character(") && !text_starts_with(from, "bit(");
}

/* The type that the column must change to, or NULL. Rows of both types are on their way, so it never gets narrower. */
static const char *next_type(const struct target_table *table, const struct schema *schema, uint32_t index,
                             const struct sql_column *column, struct arena *arena)
{
    const struct field *field = &schema->fields[index];
    const char *general = type_for(table, schema, index, false, arena);
    const char *wanted = type_for(table, schema, index, true, arena);
    if (!type_equal(column->type, field->type))
        return type_widens(column->type, field->type) ? general : NULL;
    if (!column->declared || field->unfed || text_equal(column->declared, wanted) ||
        text_equal(column->declared, general))
        return NULL;
    return is_roomier(column->declared, wanted) ? wanted : general;
}

/* In an adopted table, someone may have added the column already. */
static bool find_column(struct target_table *table, const struct schema *schema, uint32_t index,
                        struct sql_column **found, struct error *err)
{
    const struct field *field = &schema->fields[index];
    *found = relation_by_id(&table->home, field->id);
    for (size_t i = 0; i < table->home.columns.count; i++) {
        struct sql_column *other = &table->home.columns.items[i];
        if (other->id || strcasecmp(other->name, field->name) != 0)
            continue;
        if (*found || !table->base.adopted)
            return error_set(err, ERROR_TABLE,
                             "the target's table has a column %s that Calve did not make. Drop or rename it there",
                             other->name);
        bind(table, schema, index, &table->home, *found = other);
    }
    return true;
}

struct alteration {
    struct buffer clauses;
    ARRAY(struct sql_column) bindings; /* that hold once it is done */
    struct arena arena;
};

static bool plan_column(struct target_table *table, const struct schema *schema, uint32_t index,
                        struct alteration *plan, struct error *err)
{
    const struct dialect *dialect = table->target->dialect;
    const struct field *field = &schema->fields[index];
    struct sql_column *column;
    if (!find_column(table, schema, index, &column, err))
        return false;
    const char *type = column ? next_type(table, schema, index, column, &plan->arena)
                              : type_for(table, schema, index, true, &plan->arena);
    if (!type)
        return true;
    /* One of the same id may be left from before a crash. */
    const char *name = column
                           ? column->name
                           : arena_format(&plan->arena, NEW_COLUMN_PREFIX "%u_%08x", field->id, (uint32_t)random_u64());
    if (column)
        buffer_printf(&plan->clauses, ", %s", dialect->retype(&plan->arena, name, type));
    else
        buffer_printf(&plan->clauses, ", ADD COLUMN %s %s", name, type);
    ARRAY_PUSH(plan->bindings, (struct sql_column){name, .type = field->type, .id = field->id,
                                                   .declared = table->base.adopted ? NULL : type});
    return true;
}

static bool plan_alteration(struct target_table *table, const struct schema *schema, bool frees_key,
                            struct alteration *plan, struct error *err)
{
    const struct dialect *dialect = table->target->dialect;
    struct relation *home = &table->home;
    for (uint32_t i = 0; i < schema->field_count; i++)
        if (!plan_column(table, schema, i, plan, err))
            return false;
    for (const struct sql_column *column = home->columns.items; column < home->columns.items + home->columns.count;
         column++) {
        bool is_leaving = column->id && schema_find_id(schema, column->id, 0) == schema->field_count;
        bool is_retyped = false;
        for (size_t i = 0; i < plan->bindings.count && dialect->locator_definition; i++)
            is_retyped |= plan->bindings.items[i].id == column->id;
        if (column->not_null && (is_leaving || (frees_key && column->id)) && !is_retyped)
            buffer_printf(&plan->clauses, ", %s", dialect->allow_null(&plan->arena, column));
    }
    if (schema->repeats && !table->base.appends && !home->locator.name && !dialect->locator_definition)
        return error_set(err, ERROR_TABLE,
                         "it has no key, so its target cannot be partitioned or inherited from. Give it a primary key");
    if (schema->repeats && !table->base.appends && home->locator_repeats)
        return error_set(err, ERROR_TABLE,
                         "it has no key, so its target's rows are told apart by the automatic number %s, which may "
                         "repeat. Give that column a unique index of its own, or take AUTO_INCREMENT from it",
                         home->locator.name);
    if (schema->repeats && !table->base.appends && !home->locator.name)
        buffer_printf(&plan->clauses, ", ADD COLUMN %s UNIQUE", dialect->locator_definition);
    return true;
}

/* It would wait for ever for the transaction's locks, which through a foreign key may be on another table. */
static bool change_home(struct target_table *table, const char *statement, struct error *err)
{
    if (table->base.is_touched || !table->is_new)
        session_end(table->target, false, NULL);
    struct link *side = &table->target->side;
    struct relation now = {0};
    bool ok =
        (table->is_new || inspect_own(table, side, (struct place){table->home.space, table->home.name}, &now, err)) &&
        link_run(side, err, "%s", statement);
    relation_free(&now);
    return ok;
}

static bool reload(struct target_table *table, struct error *err)
{
    return layout_reload(table, &table->target->side, (struct place){table->home.space, table->home.name}, err);
}

static bool alter_home(struct target_table *table, const struct schema *schema, struct error *err)
{
    struct relation *home = &table->home;
    struct alteration plan = {0};
    bool is_foreign = table->base.adopted || home->index.is_foreign || (table->base.appends && home->index.is_unique);
    bool frees_key = !is_foreign && home->index.name && !index_is_on_key(table, schema);
    bool ok = (!frees_key || (change_home(table, table->target->dialect->drop_index(&plan.arena, home), err) &&
                              reload(table, err))) &&
              plan_alteration(table, schema, frees_key, &plan, err);
    if (ok && plan.clauses.size) {
        ok = change_home(
            table, arena_format(&plan.arena, "ALTER TABLE %s%s", home->quoted, buffer_text(&plan.clauses) + 1), err);
        for (size_t i = 0; ok && i < plan.bindings.count; i++) {
            struct sql_column bound = plan.bindings.items[i];
            bound.name = arena_text(&home->arena, bound.name);
            bound.declared = arena_text(&home->arena, bound.declared);
            ARRAY_PUSH(home->columns, bound); /* after the one that it replaces */
        }
        ok = ok && reload(table, err);
    }
    buffer_free(&plan.clauses);
    free(plan.bindings.items);
    arena_free(&plan.arena);
    return ok;
}

bool layout_add_index(struct target_table *table, const struct schema *schema, struct error *err)
{
    if (!wants_index(table, schema) || table->home.index.name)
        return true;
    const struct dialect *dialect = table->target->dialect;
    struct arena arena = {0};
    pick_list key = pick_indexed(table, schema);
    const char *statement = dialect->add_index(&arena, &table->home, key, !table->base.appends);
    bool ok = change_home(table, statement, err) && reload(table, err);
    free(key.items);
    arena_free(&arena);
    return ok;
}

bool layout_conform(struct target_table *table, const struct schema *schema, struct error *err)
{
    if (table->conformed == schema)
        return true;
    struct link *side = &table->target->side;
    if (!session_side(table->target, err))
        return false;
    if (!table->home.exists)
        relation_free(&table->home);
    if (!(table->home.exists
              ? alter_home(table, schema, err)
              : layout_create(table, schema, side, &table->home, err) && layout_add_index(table, schema, err)))
        return session_blame_table(side, err);
    schema_release(table->conformed);
    table->conformed = schema_retain(schema);
    return true;
}
