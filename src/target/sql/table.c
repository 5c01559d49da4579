#include "target/sql/table.h"

#include <ctype.h>

#include "base/log.h"
#include "base/utf8.h"
#include "base/words.h"
#include "target/inplace/writer.h"
#include "target/sql/layout.h"
#include "target/sql/record.h"
#include "target/sql/session.h"
#include "target/sql/settle.h"

/* ---- Names ---- */

static bool check_name(const struct dialect *dialect, const char *what, const char *name, struct error *err)
{
    size_t length = 0;
    for (const char *at = name; *at; at++)
        length += !dialect->limits_characters || (*at & 0xC0) != 0x80;
    if (utf8_valid_prefix(bytes_of_text(name)) < strlen(name))
        return error_set(err, ERROR_TABLE, "the name of its %s is not UTF-8. Rename it, or exclude this table", what);
    if (dialect->limits_characters &&
        (strpbrk(name, "\xF0\xF1\xF2\xF3\xF4") || (length && name[strlen(name) - 1] == ' ')))
        return error_set(
            err, ERROR_TABLE,
            "%s takes no name that ends in a space or has an emoji, as the %s \"%s\" does. Give it another in a rule",
            dialect->title, what, name);
    return (length && length <= dialect->longest_name) ||
           error_set(
               err, ERROR_TABLE, "%s takes names of 1 to %zu %s, which the %s \"%s\" is not. Give it another in a rule",
               dialect->title, dialect->longest_name, dialect->limits_characters ? "characters" : "bytes", what, name);
}

static bool check_columns(const struct dialect *dialect, const struct schema *schema, struct error *err)
{
    struct map seen = {0};
    bool ok = true;
    for (const struct field *field = schema->fields; ok && field < schema->fields + schema->field_count; field++) {
        char *folded = text_copy(field->name);
        for (char *at = folded; *at && dialect->ignores_column_case; at++)
            *at = (char)tolower((unsigned char)*at);
        const char *other = map_put(&seen, bytes_of_text(folded), (void *)field->name);
        bool is_reserved = text_starts_with(folded, NEW_COLUMN_PREFIX) || text_equal(folded, CHUNK_COLUMN) ||
                           words_find(dialect->reserved_columns, bytes_of_text(folded)).size;
        ok = check_name(dialect, "column", field->name, err) &&
             (!other || error_set(err, ERROR_TABLE,
                                  "the columns \"%s\" and \"%s\" differ only in case, which %s does not "
                                  "tell apart. Rename one of them in a rule",
                                  other, field->name, dialect->title)) &&
             (!is_reserved ||
              error_set(err, ERROR_TABLE, "the column name %s is taken in %s targets. Rename it in a rule", field->name,
                        dialect->title));
        free(folded);
    }
    map_free(&seen);
    return ok;
}

/* A name is given only after its commit, too late to block just the table. So the server judges unusual ones now. */
static bool rehearse_names(struct link *link, const struct schema *schema, struct error *err)
{
    struct arena arena = {0};
    struct buffer names = {0};
    bool is_plain = true;
    for (uint32_t i = 0; i < schema->field_count; i++)
        buffer_printf(&names, ", 1 AS %s", link->dialect->quote(&arena, schema->fields[i].name));
    for (size_t i = 0; i < names.size; i++)
        is_plain = is_plain && names.data[i] < 0x80;
    struct texts none = {0};
    bool ok = is_plain || link_query(link, &none, err, "SELECT * FROM (SELECT%s) AS names", buffer_text(&names) + 1) ||
              session_blame_table(link, err);
    texts_free(&none);
    buffer_free(&names);
    arena_free(&arena);
    return ok;
}

/* ---- A target that is the source ---- */

static bool meet_source(void *self, const struct options *options, bool *is_same, const char **space, struct error *err)
{
    struct target *target = self;
    const struct dialect *dialect = target->dialect;
    struct texts own = {0};
    struct texts theirs = {0};
    struct link link = {0};
    bool ok = link_query(&target->side, &own, err, "%s", dialect->identity_query) &&
              link_open(&link, dialect, options, "source", err) &&
              link_query(&link, &theirs, err, "%s", dialect->identity_query) &&
              dialect->read_url(options, "source", &target->arena, space, err);
    *is_same = text_equal(texts_at(&own, 0, 0), texts_at(&theirs, 0, 0));
    link_close(&link);
    texts_free(&own);
    texts_free(&theirs);
    return ok;
}

/* ---- Occupants ---- */

struct sighting {
    enum occupant occupant;
    struct relation relation;
    struct listed listed; /* with no `task` if there is none */
    json_t *layout;
    struct arena arena;
};

static bool was_adopted(const struct sighting *found)
{
    return json_is_true(json_object_get(found->layout, "adopted"));
}

static void sighting_free(struct sighting *found)
{
    json_decref(found->layout);
    relation_free(&found->relation);
    arena_free(&found->arena);
}

/* A claim leaves chores undone only where the name was taken, and it may be free by now. */
static bool find_settled(struct target *target, const struct schema *wanted, struct arena *arena, listed_list *rows,
                         struct error *err)
{
    if (!record_find_tables(target, wanted->space, wanted->name, arena, rows, err))
        return false;
    if (!target->claimed || !rows->count || !*rows->items->chores ||
        !text_equal(rows->items->task, target->config->task))
        return true;
    rows->count = 0;
    return settle_table(target, rows->items, err) &&
           record_find_tables(target, wanted->space, wanted->name, arena, rows, err);
}

static bool look_up(struct target *target, const struct schema *wanted, struct sighting *found, struct error *err)
{
    struct place place = layout_place(target, wanted->space, wanted->name, &found->arena);
    listed_list rows = {0};
    bool ok = (find_settled(target, wanted, &found->arena, &rows, err) &&
               relation_inspect(&found->relation, &target->side, place.space, place.name, err)) ||
              session_blame_table(&target->side, err);
    if (rows.count)
        found->listed = *rows.items;
    free(rows.items);
    if (!ok || (!found->relation.exists && !(found->listed.task && *found->listed.chores)))
        return ok;
    if (found->listed.task && !json_parse_stored(found->listed.layout, "the layout of a table", &found->layout, err))
        return false;
    bool is_successor = found->relation.exists && !found->relation.is_signed && !was_adopted(found);
    const char *owner = is_successor && found->listed.task && !*found->listed.chores ? NULL : found->listed.task;
    return occupant_judge(target->config, owner, found->relation.exists ? found->relation.unfit : NULL,
                          &found->occupant, err);
}

/* Tables are written one after the other, and a changed row is deleted first, so foreign keys must stay out of it. */
static bool check_writable(const struct target *target, const struct relation *relation, const struct schema *schema,
                           struct error *err)
{
    if (relation->has_foreign_keys && !target->side.skips_foreign_keys)
        return error_set(
            err, ERROR_TABLE,
            "its target has foreign keys, or others point to it, and Calve may not pass over them. Run GRANT "
            "SET ON PARAMETER session_replication_role TO the target's role, or drop those keys");
    for (uint32_t i = 0; schema_is_keyed(schema) && i < schema->key_count; i++) {
        const struct sql_column *column = relation_by_name(relation, schema->fields[schema->key[i]].name);
        if (column && column->blurs && !text_equal(target->config->sources.driver, target->dialect->name))
            return error_set(
                err, ERROR_TABLE,
                "the type or collation of its target's key column %s counts different texts as equal, so rows would "
                "replace each other. Make it text, or on MySQL give it the collation utf8mb4_0900_bin",
                column->name);
    }
    return true;
}

struct schema *table_columns(const struct relation *relation, const char *space, const char *name)
{
    struct schema *schema = schema_create(space, name, (uint32_t)relation->columns.count);
    schema->field_count = 0;
    for (const struct sql_column *column = relation->columns.items;
         column < relation->columns.items + relation->columns.count; column++) {
        if (text_starts_with(column->name, NEW_COLUMN_PREFIX))
            continue;
        struct field field = {schema->field_count + 1, .name = column->name, .native = column->stored_as,
                              .type = column->type, .required = column->not_null};
        schema->fields[schema->field_count++] = field_copy(&field, &schema->arena);
    }
    return schema;
}

bool sql_admit(struct target *target, const struct schema *wanted, enum occupant *occupant,
               const struct schema **existing, struct error *err)
{
    const struct dialect *dialect = target->dialect;
    *existing = NULL;
    struct sighting found = {0};
    bool ok = occupant_check_name(wanted, err) && check_name(dialect, "schema", wanted->space, err) &&
              check_name(dialect, "table", wanted->name, err) && check_columns(dialect, wanted, err) &&
              session_side(target, err) && rehearse_names(&target->side, wanted, err) &&
              occupant_check_apart(target->config, &target->overlap,
                                   (struct meeting){meet_source, target, dialect->name}, wanted, err) &&
              look_up(target, wanted, &found, err) &&
              (found.occupant != OCCUPANT_ADOPTED || check_writable(target, &found.relation, wanted, err));
    *occupant = found.occupant;
    if (ok && found.occupant == OCCUPANT_ADOPTED)
        *existing = table_columns(&found.relation, wanted->space, wanted->name);
    sighting_free(&found);
    return ok;
}

/* ---- Attaching ---- */

static bool forget_stranger(struct target *target, struct listed *listed, struct error *err)
{
    struct link *side = &target->side;
    return link_run(side, err, "BEGIN") &&
           link_end(side, record_put_tables(target, side, (listed_list){listed, 1}, (listed_list){0}, err), err);
}

/* A row without a key is found by its values, so those must come back as they were written. */
static bool check_spellings(const struct target_table *table, struct error *err)
{
    const struct schema *schema = table->base.schema;
    for (uint32_t i = 0; table->base.adopted && schema->repeats && !table->base.appends && i < schema->key_count; i++) {
        const struct field *field = &schema->fields[schema->key[i]];
        const struct sql_column *column = relation_by_name(&table->home, field->name);
        bool is_string =
            field->type.kind == TYPE_STRING || (field->type.kind == TYPE_LIST && field->type.element == TYPE_STRING);
        if (column && (is_string ? !column->is_text : column->rounds) && !text_equal(field->native, column->stored_as))
            return error_set(err, ERROR_TABLE,
                             "it has no key, and the type %s of its target's column %s may change values, by which "
                             "its rows are found. Give the source a primary key, or that column a type for any text",
                             column->stored_as, column->name);
    }
    return true;
}

static bool take_place(struct target_table *table, const struct table_plan *plan, struct sighting *found,
                       struct error *err)
{
    struct target *target = table->target;
    const struct listed *listed = &found->listed;
    const json_t *layout = found->occupant == OCCUPANT_OWN ? found->layout : NULL;
    bool goes_on = layout && (uint64_t)json_int_at(layout, "lineage") == plan->schema->table;
    if (!occupant_check_plan(target->config, plan, found->occupant, layout && !goes_on && was_adopted(found), err))
        return false;
    if (listed->task && !text_equal(listed->task, target->config->task) &&
        !forget_stranger(target, &found->listed, err))
        return false;
    table->base.adopted = goes_on ? was_adopted(found) : plan->adopts && found->relation.exists;
    table->is_new = !goes_on && !table->base.adopted;
    table->displaces = table->is_new && found->occupant != OCCUPANT_NONE;
    table->listed_space = text_copy(plan->schema->space);
    table->listed_name = text_copy(plan->schema->name);
    if (!table->is_new) {
        table->home = found->relation;
        found->relation = (struct relation){0};
    }
    if (goes_on && layout_bind(layout, &table->home) && *listed->mark)
        table->mark = text_copy(listed->mark);
    if (table->base.adopted && schema_is_keyed(plan->schema) && !table->home.index.name &&
        !table->home.has_other_unique_index)
        log_warning("%s has no primary key in the target. Without an index on its key, each checkpoint reads all of it",
                    table->home.quoted);
    return table->is_new || (check_writable(target, &table->home, plan->schema, err) && check_spellings(table, err) &&
                             layout_conform(table, plan->schema, err));
}

bool sql_attach(struct target *target, const struct table_plan *plan, struct target_table **attached, char **mark,
                struct error *err)
{
    struct target_table *table = memory_alloc(sizeof *table);
    *table = (struct target_table){inplace_table(&target->base, plan), target};
    struct sighting found = {0};
    bool ok = look_up(target, plan->schema, &found, err) && take_place(table, plan, &found, err);
    sighting_free(&found);
    if (!ok) {
        sql_detach(table);
        return false;
    }
    *mark = text_copy(table->mark);
    *attached = table;
    return true;
}

bool table_enter(struct target_table *table, struct error *err)
{
    struct target *target = table->target;
    if (table->base.is_touched)
        return true;
    char *now = NULL;
    bool ok = session_begin(target, table, err) &&
              (table->is_new || target->dialect->fingerprint(&target->main, &table->home, &now, err)) &&
              (text_equal(now, table->fingerprint) ||
               (layout_reload(table, &target->main, (struct place){table->home.space, table->home.name}, err) &&
                check_writable(target, &table->home, table->base.schema, err)));
    text_replace(&table->fingerprint, ok ? now : NULL);
    free(now);
    return ok;
}

/* A work table that cannot be dropped now is swept later. */
void sql_detach(struct target_table *table)
{
    struct error ignored;
    inplace_release(&table->base);
    if (table->is_new && table->home.exists && !table->home_is_shadow)
        link_run(&table->target->side, &ignored, "DROP TABLE %s", table->home.quoted);
    relation_free(&table->home);
    inplace_table_free(&table->base);
    schema_release(table->conformed);
    free(table->listed_space);
    free(table->listed_name);
    free(table->mark);
    free(table->fingerprint);
    free(table);
}

bool sql_alter(struct target_table *table, const struct schema *schema, struct error *err)
{
    return check_columns(table->target->dialect, schema, err) && writers_alter(&table->base, schema, err) &&
           (!table->home.exists || layout_conform(table, schema, err));
}
