/*
 * The clauses of one statement do not act one after another. Those that drop, change or rename a column find it by its
 * old name. New and moved columns are then placed in the order of their clauses, and AFTER means a new name.
 */
#include "source/mysql/alter.h"

#include <strings.h>

#include "base/words.h"
#include "source/mysql/column_definition.h"
#include "source/mysql/key_definition.h"
#include "source/mysql/literal.h"

struct step {
    const struct clause *clause;
    struct column_definition definition;
    bool skipped; /* by its condition */
};

struct altering {
    struct catalog_table old, *new;
    const struct dialect *dialect;
    struct arena *arena;
    ARRAY(struct step) steps;
    struct step **fates; /* of each old column, or NULL */
    bool converts;
};

static bool same_name(const char *a, const char *b)
{
    return a && b && strcasecmp(a, b) == 0;
}

static bool has_column(const struct catalog_table *table, const char *name)
{
    return my_catalog_column(table, name) < table->columns.count;
}

/* The last clause of that kind, and with that subject unless it is NULL; or NULL. */
static const struct clause *find_clause(const struct altering *self, enum clause_kind kind, const char *subject)
{
    for (size_t i = self->steps.count; i-- > 0;) {
        const struct clause *clause = self->steps.items[i].clause;
        if (clause->kind == kind && (!subject || same_name(clause->subject, subject)))
            return clause;
    }
    return NULL;
}

/* ---- The table's options ---- */

/* Other engines may lose rows, or be replaced by the default one. */
static bool set_engine(struct altering *self)
{
    const struct clause *clause = find_clause(self, CLAUSE_ENGINE, NULL);
    if (!clause || same_name(clause->subject, self->old.engine))
        return true;
    static const char engines[] = "InnoDB|MyISAM|Aria";
    self->new->engine = arena_copy(self->arena, words_find(engines, bytes_of_text(clause->subject)));
    return *self->new->engine &&words_find(engines, bytes_of_text(self->old.engine)).size;
}

static bool set_collation(struct altering *self)
{
    const struct clause *charset = find_clause(self, CLAUSE_CHARSET, NULL);
    const struct clause *collation = find_clause(self, CLAUSE_COLLATION, NULL);
    for (size_t i = 0; i < self->steps.count; i++) {
        const struct clause *clause = self->steps.items[i].clause;
        if (clause->kind == CLAUSE_CHARSET && !same_name(clause->subject, charset->subject))
            return false;
    }
    self->converts = find_clause(self, CLAUSE_CONVERT, NULL);
    if (charset || collation)
        self->new->collation = dialect_collation(self->dialect, self->old.collation, charset ? charset->subject : NULL,
                                                 collation ? collation->subject : NULL, self->arena);
    return self->new->collation;
}

/* ---- Columns ---- */

static bool is_added_before(const struct altering *self, const struct step *step)
{
    for (const struct step *earlier = self->steps.items; earlier < step; earlier++) {
        const struct clause *clause = earlier->clause;
        const char *name = clause->kind == CLAUSE_ADD_COLUMN ? clause->subject : clause->new_name;
        if (clause->kind <= CLAUSE_CHANGE_COLUMN && !earlier->skipped && same_name(name, step->clause->subject))
            return true;
    }
    return false;
}

/* Whether CONVERT TO has nothing to do for a column that the same statement defines. */
static bool is_converted(const struct altering *self, const struct catalog_column *column)
{
    return !*column->charset ||
           (text_equal(column->collation, self->new->collation) && strstr(column->declared, "char("));
}

/* Servers differ on clauses that name one column twice, or one that the same statement adds. */
static bool prepare_column(struct altering *self, struct step *step)
{
    const struct clause *clause = step->clause;
    uint32_t place = my_catalog_column(&self->old, clause->subject);
    bool exists = place < self->old.columns.count;
    if (clause->kind == CLAUSE_ADD_COLUMN) {
        step->skipped = clause->conditional && (exists || is_added_before(self, step));
    } else if (!exists) {
        step->skipped = true;
        return clause->conditional;
    } else if (self->fates[place]) {
        return false;
    } else {
        self->fates[place] = step;
    }
    if (step->skipped || (clause->kind != CLAUSE_ADD_COLUMN && clause->kind != CLAUSE_CHANGE_COLUMN))
        return true;
    struct catalog_column *column = &step->definition.column;
    if (!column_definition_read(clause->body, self->new, self->arena, &step->definition) ||
        (self->converts && !is_converted(self, column)))
        return false;
    column->name = arena_text(self->arena, clause->new_name ? clause->new_name : clause->subject);
    if (clause->kind == CLAUSE_CHANGE_COLUMN) {
        column->id = self->old.columns.items[place].id;
        column->filling = (struct constant){0};
    }
    return true;
}

static bool keep_column(struct altering *self, struct catalog_column column, const struct step *fate)
{
    enum clause_kind kind = fate ? fate->clause->kind : CLAUSE_OPTION;
    if (kind == CLAUSE_CHANGE_COLUMN) {
        column = fate->definition.column;
    } else if (kind == CLAUSE_RENAME_COLUMN) {
        column.name = arena_text(self->arena, fate->clause->new_name);
    } else if (kind == CLAUSE_SET_DEFAULT || kind == CLAUSE_DROP_DEFAULT) {
        column.fallback = kind == CLAUSE_SET_DEFAULT ? literal_read(fate->clause->body, &column, self->arena)
                                                     : (struct constant){column.nullable};
        column.filling = (struct constant){0};
    }
    if (self->converts && !column_definition_convert(self->dialect, self->new->collation, self->arena, &column))
        return false;
    if (kind != CLAUSE_DROP_COLUMN)
        ARENA_PUSH(self->arena, self->new->columns, column);
    return true;
}

static bool place_column(struct altering *self, const struct step *step)
{
    struct catalog_table *new = self->new;
    const char *after = step->clause->after;
    struct catalog_column column = step->definition.column;
    if (step->clause->kind == CLAUSE_ADD_COLUMN)
        ARENA_PUSH(self->arena, new->columns, column);
    if (!after)
        return true;
    struct catalog_column *columns = new->columns.items;
    size_t from = my_catalog_column(new, column.name);
    new->columns.count--;
    memmove(&columns[from], &columns[from + 1], (new->columns.count - from) * sizeof column);
    size_t to = *after ? my_catalog_column(new, after) + 1 : 0;
    if (to > new->columns.count)
        return false;
    memmove(&columns[to + 1], &columns[to], (new->columns.count++ - to) * sizeof column);
    columns[to] = column;
    return true;
}

static bool defines_column(const struct step *step)
{
    return !step->skipped && (step->clause->kind == CLAUSE_ADD_COLUMN || step->clause->kind == CLAUSE_CHANGE_COLUMN);
}

static bool alter_columns(struct altering *self)
{
    struct catalog_table *new = self->new;
    self->fates = (struct step **)arena_alloc(self->arena, self->old.columns.count, sizeof *self->fates);
    for (struct step *step = self->steps.items; step < self->steps.items + self->steps.count; step++)
        if (step->clause->kind <= CLAUSE_DROP_DEFAULT && (new->versioned || !prepare_column(self, step)))
            return false;
    memset(&new->columns, 0, sizeof new->columns);
    for (size_t i = 0; i < self->old.columns.count; i++)
        if (!keep_column(self, self->old.columns.items[i], self->fates[i]))
            return false;
    for (size_t i = 0; i < self->steps.count; i++)
        if (defines_column(&self->steps.items[i]) && !place_column(self, &self->steps.items[i]))
            return false;
    for (size_t i = 0; i < new->columns.count; i++)
        if (my_catalog_column(new, new->columns.items[i].name) != i)
            return false;
    return new->columns.count;
}

/* What a key calls one of its columns now, or NULL if that is gone. It takes a new column of a dropped one's name. */
static const char *follow_column(const struct altering *self, const char *name)
{
    uint32_t place = my_catalog_column(&self->old, name);
    const struct step *fate = place < self->old.columns.count ? self->fates[place] : NULL;
    if (fate && fate->clause->new_name)
        name = fate->clause->new_name;
    place = my_catalog_column(self->new, name);
    return place < self->new->columns.count ? self->new->columns.items[place].name : NULL;
}

static name_list follow_columns(const struct altering *self, name_list names)
{
    name_list followed = {0};
    for (size_t i = 0; i < names.count; i++) {
        const char *name = follow_column(self, names.items[i]);
        ARENA_PUSH(self->arena, followed, name ? name : "");
    }
    return followed;
}

/* ---- Unique indexes ---- */

static bool has_index(const struct catalog_table *table, const char *name)
{
    for (size_t i = 0; i < table->indexes.count; i++)
        if (same_name(table->indexes.items[i].name, name))
            return true;
    return false;
}

static void keep_index(struct altering *self, const struct catalog_index *old)
{
    const struct clause *renaming = find_clause(self, CLAUSE_RENAME_INDEX, old->name);
    struct catalog_index index = {renaming ? arena_text(self->arena, renaming->new_name) : old->name,
                                  .promoted = old->promoted};
    for (size_t i = 0; i < old->parts.count; i++) {
        struct index_part part = old->parts.items[i];
        part.column = *part.column ? follow_column(self, part.column) : "";
        if (part.column)
            ARENA_PUSH(self->arena, index.parts, part);
    }
    if (index.parts.count && !find_clause(self, CLAUSE_DROP_INDEX, old->name) &&
        !find_clause(self, CLAUSE_DROP_CONSTRAINT, old->name))
        ARENA_PUSH(self->arena, self->new->indexes, index);
}

/* One without a name is called after its first column. */
static bool add_index(struct altering *self, const char *name, struct catalog_index index, bool conditional)
{
    struct catalog_table *new = self->new;
    for (size_t i = 0; i < index.parts.count; i++) {
        const char **column = &index.parts.items[i].column;
        if (**column && !has_column(new, *column))
            return false;
        *column = **column ? new->columns.items[my_catalog_column(new, *column)].name : "";
    }
    const char *stem = name                           ? arena_text(self->arena, name)
                       : *index.parts.items[0].column ? index.parts.items[0].column
                                                      : "functional_index";
    if (conditional && (has_index(&self->old, stem) || has_index(new, stem)))
        return true;
    index.name = stem;
    for (unsigned number = 2; has_index(new, index.name); number++)
        index.name = arena_format(self->arena, "%s_%u", stem, number);
    ARENA_PUSH(self->arena, new->indexes, index);
    return !name || index.name == stem;
}

static bool add_indexes(struct altering *self, const struct step *step)
{
    struct catalog_index index = {0};
    struct lexer body = step->clause->body;
    if (step->clause->kind == CLAUSE_ADD_UNIQUE)
        return key_read_parts(&body, self->arena, &index) &&
               add_index(self, step->clause->subject, index, step->clause->conditional);
    if (!defines_column(step))
        return true;
    ARENA_PUSH(self->arena, index.parts, (struct index_part){step->definition.column.name, true});
    return (!step->definition.is_primary || add_index(self, "PRIMARY", index, false)) &&
           (!step->definition.is_unique || add_index(self, NULL, index, false));
}

static bool can_be_promoted(const struct catalog_table *table, const struct catalog_index *index)
{
    for (size_t i = 0; i < index->parts.count; i++)
        if (!index->parts.items[i].sorted)
            return false;
    return my_catalog_identifies(table, index);
}

/* A primary key's columns take no NULL. Without one, the first index that could be one stands in. */
static void settle_key(struct catalog_table *table)
{
    struct catalog_index *promoted = NULL;
    for (struct catalog_index *index = table->indexes.items; index < table->indexes.items + table->indexes.count;
         index++) {
        if (can_be_promoted(table, index) && (!promoted || index->promoted))
            promoted = index;
        index->promoted = false;
        for (size_t i = 0; text_equal(index->name, "PRIMARY") && i < index->parts.count; i++) {
            uint32_t place = my_catalog_column(table, index->parts.items[i].column);
            struct catalog_column *column = place < table->columns.count ? &table->columns.items[place] : NULL;
            if (!column || !column->nullable)
                continue;
            column->nullable = false;
            column->fallback.known &= column->fallback.text != NULL;
            column->filling = (struct constant){0};
        }
    }
    if (promoted && !has_index(table, "PRIMARY"))
        promoted->promoted = true;
}

static bool alter_indexes(struct altering *self)
{
    memset(&self->new->indexes, 0, sizeof self->new->indexes);
    for (size_t i = 0; i < self->old.indexes.count; i++)
        keep_index(self, &self->old.indexes.items[i]);
    for (size_t i = 0; i < self->steps.count; i++)
        if (!add_indexes(self, &self->steps.items[i]))
            return false;
    if (self->new->indexes.count)
        settle_key(self->new);
    return true;
}

/* ---- Foreign keys ---- */

static bool has_foreign_key(const struct catalog_table *table, const char *name)
{
    for (size_t i = 0; i < table->foreign_keys.count; i++)
        if (same_name(table->foreign_keys.items[i].name, name))
            return true;
    return false;
}

static unsigned long last_made_up_number(const struct catalog_table *table, const char *stem)
{
    unsigned long last = 0;
    for (size_t i = 0; i < table->foreign_keys.count; i++)
        if (text_starts_with(table->foreign_keys.items[i].name, stem))
            last = MAX(last, strtoul(table->foreign_keys.items[i].name + strlen(stem), NULL, 10));
    return last;
}

static bool add_foreign_key(struct altering *self, const struct step *step)
{
    const struct clause *clause = step->clause;
    struct lexer body = clause->body;
    struct foreign_key key = step->definition.key;
    if (clause->kind == CLAUSE_ADD_FOREIGN_KEY) {
        key.name = arena_text(self->arena, clause->subject);
        if (!key_read_foreign(&body, self->old.name.space, self->arena, &key))
            return false;
    } else if (step->definition.refers) {
        key.columns.items[0] = step->definition.column.name;
    } else {
        return true;
    }
    const char *stem = arena_format(self->arena, "%s_ibfk_", self->old.name.name);
    if (!key.name)
        key.name = arena_format(self->arena, "%s%lu", stem,
                                MAX(last_made_up_number(&self->old, stem), last_made_up_number(self->new, stem)) + 1);
    if (!clause->conditional || !has_foreign_key(&self->old, key.name))
        ARENA_PUSH(self->arena, self->new->foreign_keys, key);
    return true;
}

static bool alter_foreign_keys(struct altering *self)
{
    struct catalog_table *new = self->new;
    memset(&new->foreign_keys, 0, sizeof new->foreign_keys);
    if (self->dialect->logs_cascades || !same_name(new->engine, "InnoDB"))
        return true;
    for (size_t i = 0; i < self->old.foreign_keys.count; i++) {
        struct foreign_key key = self->old.foreign_keys.items[i];
        key.columns = follow_columns(self, key.columns);
        if (table_name_equal(key.parent, new->name))
            key.referenced = follow_columns(self, key.referenced);
        if (!find_clause(self, CLAUSE_DROP_FOREIGN_KEY, key.name) &&
            !find_clause(self, CLAUSE_DROP_CONSTRAINT, key.name))
            ARENA_PUSH(self->arena, new->foreign_keys, key);
    }
    for (size_t i = 0; i < self->steps.count; i++) {
        const struct clause *clause = self->steps.items[i].clause;
        if (!add_foreign_key(self, &self->steps.items[i]) ||
            (clause->kind == CLAUSE_DROP_FOREIGN_KEY && !clause->conditional &&
             !has_foreign_key(&self->old, clause->subject)))
            return false;
    }
    return true;
}

static void update_children(const struct altering *self, const struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->tables.count; i++) {
        const struct catalog_table *child = catalog->tables.items[i];
        for (size_t k = 0; child != self->new &&k < child->foreign_keys.count; k++) {
            struct foreign_key *key = &child->foreign_keys.items[k];
            if (table_name_equal(key->parent, self->old.name))
                key->referenced = follow_columns(self, key->referenced);
        }
    }
}

bool alter_table(struct catalog *catalog, struct catalog_table *table, const struct statement *statement)
{
    struct altering self = {*table, table, &statement->dialect, &catalog->arena};
    for (size_t i = 0; i < statement->clauses.count; i++) {
        const struct clause *clause = &statement->clauses.items[i];
        if (clause->kind >= CLAUSE_ADD_COLUMN && table_name_equal(clause->table, table->name))
            ARENA_PUSH(self.arena, self.steps, (struct step){clause});
    }
    if (!self.steps.count)
        return table->columns.count;
    bool ok = !find_clause(&self, CLAUSE_OTHER, NULL) && set_engine(&self) && set_collation(&self) &&
              alter_columns(&self) && alter_indexes(&self) && alter_foreign_keys(&self);
    if (ok)
        update_children(&self, catalog);
    return ok;
}
