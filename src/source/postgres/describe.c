#include "source/postgres/describe.h"

#include "base/buffer.h"
#include "base/utf8.h"
#include "source/postgres/labels.h"

struct describing {
    const struct catalog *catalog;
    const struct catalog_table *table;
    const char *publication_name;
    bool uses_log;
    struct schema *schema;
    struct table_state state;
    struct obstacle obstacle;
    struct buffer statements; /* for the obstacle being looked for */
};

/* Only the first obstacle is reported. It takes the statements collected so far. */
PRINTF_LIKE(3, 4) static void block(struct describing *self, bool mendable, const char *format, ...)
{
    if (!self->obstacle.cause) {
        va_list arguments;
        va_start(arguments, format);
        char *cause = text_vformat(format, arguments);
        va_end(arguments);
        struct arena *arena = &self->schema->arena;
        const char *statements = self->statements.size ? buffer_text(&self->statements) + strlen(" ") : NULL;
        self->obstacle = (struct obstacle){arena_text(arena, cause), arena_text(arena, statements), mendable};
        char *problem = statements ? arena_format(arena, "%s. Run: %s", cause, statements) : arena_text(arena, cause);
        utf8_scrub(problem);
        self->schema->problem = problem;
        free(cause);
    }
    self->statements.size = 0;
}

/* Only a database in SQL_ASCII can have names that are not UTF-8. */
static const char *keep_name(struct describing *self, const char *name)
{
    char *copy = arena_text(&self->schema->arena, name);
    utf8_scrub(copy);
    if (strcmp(copy, name) != 0)
        block(self, false, "the name %s is not UTF-8. Rename it, or exclude the table", copy);
    return copy;
}

static bool is_read(const struct describing *self, const struct catalog_column *column)
{
    return !column->generated || !self->uses_log ||
           (column->generated == 's' && self->catalog->publication.generated_columns);
}

static void describe_columns(struct describing *self)
{
    struct schema *schema = self->schema;
    struct table_state *state = &self->state;
    struct buffer omitted = {0};
    schema->field_count = 0;
    for (size_t i = 0; i < self->table->columns.count; i++) {
        const struct catalog_column *column = &self->table->columns.items[i];
        const char *name = keep_name(self, column->name);
        if (!is_read(self, column)) {
            buffer_printf(&omitted, "%s%s", omitted.size ? ", " : "", name);
            continue;
        }
        struct column_type type = type_catalog_resolve(&self->catalog->types, column->type, column->modifier);
        type.state.version = column->version;
        type.state.default_id = column->default_id;
        schema->fields[schema->field_count++] = (struct field){
            .id = column->number, .name = name, .native = keep_name(self, column->native), .type = type.type};
        ARRAY_PUSH(state->columns, type.state);
        if (type.state.codec == PG_ENUM)
            type_catalog_labels(&self->catalog->types, type.state.type, state);
        if (self->uses_log && !type.loggable)
            block(self, false,
                  "column %s is a %s, whose parts have no binary form, so PostgreSQL cannot stream it. Change its "
                  "type, for example to text or text[], or exclude the table",
                  name, column->native);
    }
    labels_sort(state);
    if (omitted.size)
        schema->note = arena_format(&schema->arena, "generated columns are left out, because the log lacks them: %s",
                                    buffer_text(&omitted));
    if (!schema->field_count)
        block(self, false, "it has no columns to copy. Add one, or exclude the table");
    buffer_free(&omitted);
}

static void describe_key(struct describing *self)
{
    if (!self->table->keys.count)
        return;
    struct schema *schema = self->schema;
    const struct catalog_key *key = &self->table->keys.items[0];
    for (size_t i = 0; i < key->columns.count; i++) {
        for (uint32_t field = 0; field < schema->field_count; field++) {
            if (schema->fields[field].id == key->columns.items[i] && !schema->fields[field].required) {
                schema->fields[field].required = true;
                schema->key[schema->key_count++] = field;
            }
        }
    }
    self->state.facts.key_constraint = key->constraint;
    self->state.facts.key_file = key->file;
}

/*
 * Listing the root publishes each new partition from its first row. That is safe only under a primary key, which gives
 * the partition a replica identity. A leaf is listed all the same, because it then cannot be made unlogged.
 */
static bool is_listable(const struct describing *self, const struct catalog_relation *relation)
{
    const struct catalog_table *table = self->table;
    if (!self->catalog->publication.managed || !(relation->owned || relation->state.listing))
        return false;
    return relation->kind == 'r' ||
           (relation->state.oid == table->oid && table->keys.count && table->keys.items[0].primary);
}

static void describe_relations(struct describing *self)
{
    struct table_state *state = &self->state;
    state->facts.last_column = self->table->last_column;
    state->facts.publication = self->catalog->publication.version;
    state->facts.via_root = self->catalog->publication.via_root;
    for (size_t i = 0; i < self->table->relations.count; i++) {
        const struct catalog_relation *relation = &self->table->relations.items[i];
        ARRAY_PUSH(state->relations, relation->state);
        state->relations.items[i].listable = is_listable(self, relation);
        if (relation->kind == 'f')
            block(self, false, "its partition %s is a foreign table. Detach that, or exclude the table",
                  relation->name);
    }
}

/* ---- What keeps a table out of the log ---- */

static bool logs_key(const struct describing *self, const struct catalog_relation *leaf)
{
    const struct schema *schema = self->schema;
    uint32_t logged = 0;
    for (uint32_t i = 0; i < schema->key_count; i++)
        for (size_t j = 0; j < leaf->identity.count; j++)
            logged += leaf->identity.items[j] == schema->fields[schema->key[i]].id;
    return leaf->full_identity || (schema->key_count && logged == schema->key_count);
}

static void require_logging(struct describing *self)
{
    for (size_t i = 0; i < self->table->relations.count; i++) {
        const struct catalog_relation *relation = &self->table->relations.items[i];
        if (relation->kind == 'r' && relation->unlogged)
            buffer_printf(&self->statements, " ALTER TABLE %s SET LOGGED;", relation->name);
    }
    if (self->statements.size)
        block(self, false, "it is unlogged, so the log does not hold its changes");
}

static void require_identity(struct describing *self)
{
    const struct catalog_table *table = self->table;
    bool owned = true;
    bool whole_rows = false;
    for (size_t i = 0; i < table->relations.count; i++) {
        const struct catalog_relation *leaf = &table->relations.items[i];
        if (leaf->kind != 'r')
            continue;
        bool by_index = table->keys.count && leaf->state.oid == table->oid;
        whole_rows |= logs_key(self, leaf) ? leaf->full_identity : !by_index;
        if (logs_key(self, leaf))
            continue;
        owned &= leaf->owned;
        buffer_printf(&self->statements, " ALTER TABLE %s REPLICA IDENTITY %s%s;", leaf->name,
                      by_index ? "USING INDEX " : "FULL", by_index ? table->keys.items[0].index : "");
    }
    /* Version 18 refuses to update a published table whose replica identity has a column that it does not publish. */
    for (size_t i = 0; whole_rows && self->catalog->types.server_version >= 18 && i < table->columns.count; i++) {
        if (!is_read(self, &table->columns.items[i])) {
            self->statements.size = 0;
            block(self, false,
                  "with REPLICA IDENTITY FULL and the unpublished generated column %s, publishing it would make its "
                  "updates and deletes fail. Give it a primary key and REPLICA IDENTITY DEFAULT, or exclude it",
                  table->columns.items[i].name);
        }
    }
    if (self->statements.size && table->keys.count)
        block(self, owned, "its replica identity lacks its key, so the log would not say which row changed");
    else if (self->statements.size)
        block(self, owned,
              "it has no primary key that can identify rows in the log, and publishing it without a replica identity "
              "would make its updates and deletes fail");
}

static bool is_published(const struct catalog_relation *relation)
{
    return relation->state.listing || relation->state.cover;
}

static void require_entries(struct describing *self)
{
    const char *name = self->publication_name;
    const struct catalog_relation *root = self->table->relations.items;
    bool root_named = false;
    for (size_t i = 0; i < self->table->relations.count; i++) {
        const struct catalog_relation *leaf = &root[i];
        if (leaf->kind != 'r' || is_published(leaf) || (root_named && !leaf->unheeded))
            continue;
        root_named |= !leaf->unheeded;
        buffer_printf(&self->statements, " ALTER PUBLICATION %s ADD TABLE ONLY %s;", name,
                      leaf->unheeded ? leaf->name : root->name);
    }
    if (self->statements.size)
        block(self, false, "%s not in the publication %s, which is not Calve's to change",
              root_named ? "it is" : "PostgreSQL 14 needs attached partitions to be listed by name, and they are",
              name);
}

static void require_publication(struct describing *self)
{
    const struct publication *publication = &self->catalog->publication;
    const char *name = self->publication_name;
    if (!publication->all_operations) {
        buffer_printf(&self->statements, " ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate');",
                      name);
        block(self, false, "the publication %s leaves out some kinds of change", name);
    }
    for (size_t i = 0; i < self->table->relations.count; i++) {
        const struct catalog_relation *leaf = &self->table->relations.items[i];
        if (leaf->filtered) {
            buffer_printf(&self->statements,
                          " ALTER PUBLICATION %s DROP TABLE ONLY %s; ALTER PUBLICATION %s ADD TABLE ONLY %s;", name,
                          leaf->name, name, leaf->name);
            block(self, false, "the publication %s has a row filter or a column list for it", name);
        }
    }
    if (!publication->managed)
        require_entries(self);
    for (size_t i = 0; i < self->table->relations.count; i++) {
        const struct catalog_relation *leaf = &self->table->relations.items[i];
        if (leaf->kind == 'r' && !is_published(leaf) && !leaf->owned) {
            buffer_printf(&self->statements, " GRANT %s TO %s;", leaf->owner, self->catalog->role);
            block(self, false,
                  "only its owner can publish it. Have the owner make the publication %s, or make this role a member "
                  "of the owner's",
                  name);
        }
    }
}

const struct schema *describe_table(const struct source *source, const struct catalog *catalog,
                                    const struct catalog_table *table, struct obstacle *obstacle)
{
    struct schema *schema = schema_create(NULL, NULL, (uint32_t)table->columns.count);
    struct describing self = {catalog, table, source->name, source->config->uses_log, schema};
    schema->table = table->oid;
    schema->space = keep_name(&self, table->space);
    schema->name = keep_name(&self, table->name);
    describe_columns(&self);
    describe_key(&self);
    describe_relations(&self);
    if (self.uses_log) {
        require_logging(&self);
        require_identity(&self);
        require_publication(&self);
    }
    schema->driver_state = table_state_text(&self.state, &schema->arena);
    if (obstacle)
        *obstacle = self.obstacle;
    table_state_free(&self.state);
    buffer_free(&self.statements);
    return schema;
}

bool describe_one(struct source *source, uint32_t oid, const struct schema **schema, struct error *err)
{
    struct catalog catalog = {0};
    bool ok = catalog_read(source, (struct selector){0}, &(id_list){&oid, 1}, &catalog, err);
    *schema = ok && catalog.tables.count ? describe_table(source, &catalog, catalog.tables.items, NULL) : NULL;
    catalog_free(&catalog);
    return ok;
}
