/* The server ran each statement, so its syntax is sound. What matters is never to overlook a table or a change. */
#include "source/mysql/statement.h"

#include <ctype.h>

#define HARMLESS_OBJECTS                                                                                         \
    "user|role|view|trigger|procedure|function|aggregate|event|package|server|tablespace|undo|logfile|resource|" \
    "instance|definer|algorithm|sql|sequence|library|json|reference"
#define HARMLESS_OPTIONS                                                                                               \
    "algorithm|lock|comment|auto_increment|row_format|key_block_size|avg_row_length|max_rows|min_rows|pack_keys|"      \
    "checksum|delay_key_write|stats_persistent|stats_auto_recalc|stats_sample_pages|compression|encryption|encrypted|" \
    "page_compressed|page_compression_level|page_checksum|tablespace|autoextend_size|collate|charset"

struct parser {
    struct lexer lexer;
    const char *space;
    struct statement *statement;
};

bool statement_read_table(struct lexer *lexer, const char *space, struct arena *arena, struct table_name *table)
{
    lexer_accept_sign(lexer, '.');
    *table = (struct table_name){space, lexer_take_name(lexer, arena)};
    if (table->name && lexer_accept_sign(lexer, '.')) {
        table->space = table->name;
        table->name = lexer_take_name(lexer, arena);
    }
    return table->name;
}

static bool at_item_end(const struct lexer *lexer)
{
    return lexer->token.kind == TOKEN_END || lexer_is_sign(lexer, ',') || lexer_is_sign(lexer, ')') ||
           lexer_is_sign(lexer, ';');
}

void statement_skip_item(struct lexer *lexer)
{
    while (!at_item_end(lexer))
        lexer_skip(lexer);
}

static bool accept(struct parser *self, const char *phrase)
{
    return lexer_accept(&self->lexer, phrase);
}

static const char *take_name(struct parser *self)
{
    return lexer_take_name(&self->lexer, &self->statement->arena);
}

static bool read_table(struct parser *self, struct table_name *table)
{
    return statement_read_table(&self->lexer, self->space, &self->statement->arena, table);
}

static void skip_conditions(struct parser *self)
{
    if (!accept(self, "if exists"))
        accept(self, "if not exists");
}

static void skip_wait(struct parser *self)
{
    if (accept(self, "wait"))
        lexer_advance(&self->lexer);
    accept(self, "nowait");
}

/* Moves past the first `phrase` that is outside parentheses, or to the end. */
static bool skip_past(struct parser *self, const char *phrase)
{
    while (!accept(self, phrase)) {
        if (self->lexer.token.kind == TOKEN_END)
            return false;
        lexer_skip(&self->lexer);
    }
    return true;
}

static enum statement_kind add(struct parser *self, struct clause clause)
{
    ARRAY_PUSH(self->statement->clauses, clause);
    return STATEMENT_DEFINITION;
}

/* Adds a clause for the table whose name comes next. */
static enum statement_kind add_for_table(struct parser *self, struct clause clause)
{
    return read_table(self, &clause.table) ? add(self, clause) : STATEMENT_UNKNOWN;
}

static enum statement_kind add_for_tables(struct parser *self, enum clause_kind kind)
{
    do {
        if (add_for_table(self, (struct clause){kind}) == STATEMENT_UNKNOWN)
            return STATEMENT_UNKNOWN;
    } while (lexer_accept_sign(&self->lexer, ','));
    return STATEMENT_DEFINITION;
}

static enum statement_kind add_for_database(struct parser *self)
{
    skip_conditions(self);
    const char *space = take_name(self);
    return space ? add(self, (struct clause){CLAUSE_DROP_DATABASE, {space, NULL}}) : STATEMENT_UNKNOWN;
}

/* ---- The clauses of ALTER TABLE ---- */

static void read_column_definition(struct parser *self, struct clause *clause)
{
    struct lexer *lexer = &self->lexer;
    const uint8_t *start = lexer->token.text.data - (lexer->token.quote != 0);
    while (!at_item_end(lexer) && !lexer_is(lexer, "first|after|partition|remove"))
        lexer_skip(lexer);
    const uint8_t *end = lexer->token.text.data;
    while (end > start && isspace(end[-1]))
        end--;
    clause->definition = bytes_of(start, (size_t)(end - start));
    clause->after = accept(self, "first") ? "" : accept(self, "after") ? take_name(self) : NULL;
}

static enum clause_kind read_index(struct parser *self)
{
    enum clause_kind kind = lexer_is(&self->lexer, "primary") ? CLAUSE_PRIMARY_KEY : CLAUSE_ADD_INDEX;
    for (; !at_item_end(&self->lexer); lexer_skip(&self->lexer))
        if (lexer_is(&self->lexer, "cascade|set"))
            kind = CLAUSE_ADD_CASCADE;
    return kind;
}

static enum clause_kind read_add(struct parser *self, struct clause *clause)
{
    static const char constraints[] = "primary|unique|foreign|check";
    if (accept(self, "constraint")) {
        skip_conditions(self);
        if (!lexer_is(&self->lexer, constraints))
            take_name(self);
        return read_index(self);
    }
    if (lexer_is(&self->lexer, constraints) || lexer_is(&self->lexer, "index|key|fulltext|spatial"))
        return read_index(self);
    if (accept(self, "partition")) {
        statement_skip_item(&self->lexer);
        return CLAUSE_OPTION;
    }
    if (accept(self, "system versioning") || accept(self, "period for"))
        return CLAUSE_OTHER;
    accept(self, "column");
    skip_conditions(self);
    clause->subject = take_name(self);
    read_column_definition(self, clause);
    return CLAUSE_ADD_COLUMN;
}

static enum clause_kind read_drop(struct parser *self, struct clause *clause)
{
    if (accept(self, "primary key"))
        return CLAUSE_PRIMARY_KEY;
    if (accept(self, "partition"))
        return CLAUSE_MOVE_ROWS;
    if (accept(self, "system versioning") || accept(self, "period for"))
        return CLAUSE_OTHER;
    enum clause_kind kind = accept(self, "index|key|check")                             ? CLAUSE_DROP_INDEX
                            : accept(self, "constraint") || accept(self, "foreign key") ? CLAUSE_DROP_CONSTRAINT
                                                                                        : CLAUSE_DROP_COLUMN;
    accept(self, "column");
    skip_conditions(self);
    clause->subject = take_name(self);
    return kind;
}

static enum clause_kind read_change(struct parser *self, bool renames, struct clause *clause)
{
    accept(self, "column");
    skip_conditions(self);
    clause->subject = take_name(self);
    clause->new_name = renames ? take_name(self) : clause->subject;
    read_column_definition(self, clause);
    return CLAUSE_CHANGE_COLUMN;
}

static enum clause_kind read_rename(struct parser *self, struct clause *clause)
{
    bool is_column = accept(self, "column");
    if (is_column || accept(self, "index|key")) {
        skip_conditions(self);
        clause->subject = take_name(self);
        accept(self, "to");
        clause->new_name = take_name(self);
        return is_column ? CLAUSE_CHANGE_COLUMN : CLAUSE_DROP_INDEX;
    }
    if (!accept(self, "to|as"))
        lexer_accept_sign(&self->lexer, '=');
    self->lexer.failed |= !read_table(self, &clause->other);
    return CLAUSE_RENAME_TABLE;
}

static enum clause_kind read_alter_part(struct parser *self, struct clause *clause)
{
    bool is_column = !accept(self, "index|key|check|constraint");
    accept(self, "column");
    skip_conditions(self);
    clause->subject = take_name(self);
    statement_skip_item(&self->lexer);
    return is_column ? CLAUSE_COLUMN_DEFAULT : CLAUSE_OPTION;
}

static enum clause_kind read_partition_exchange(struct parser *self, struct clause *clause)
{
    self->lexer.failed |= !skip_past(self, "table") || !read_table(self, &clause->other);
    return CLAUSE_MOVE_ROWS;
}

/* Options need no commas between them, so each is read to its exact end. */
static enum clause_kind read_option(struct parser *self, struct clause *clause)
{
    if (accept(self, "force") || accept(self, "enable|disable keys") || accept(self, "with|without validation") ||
        accept(self, "remove partitioning"))
        return CLAUSE_OPTION;
    accept(self, "default");
    bool is_engine = accept(self, "engine");
    if (!is_engine && !accept(self, HARMLESS_OPTIONS) && !accept(self, "character|char set"))
        return CLAUSE_OTHER;
    lexer_accept_sign(&self->lexer, '=');
    clause->subject = take_name(self);
    return is_engine ? CLAUSE_ENGINE : CLAUSE_OPTION;
}

static enum clause_kind read_clause(struct parser *self, struct clause *clause)
{
    if (accept(self, "add"))
        return read_add(self, clause);
    if (accept(self, "drop"))
        return read_drop(self, clause);
    if (accept(self, "modify"))
        return read_change(self, false, clause);
    if (accept(self, "change"))
        return read_change(self, true, clause);
    if (accept(self, "rename"))
        return read_rename(self, clause);
    if (accept(self, "alter"))
        return read_alter_part(self, clause);
    if (accept(self, "exchange partition") || accept(self, "convert partition"))
        return read_partition_exchange(self, clause);
    if (accept(self, "convert table")) {
        self->lexer.failed |= !read_table(self, &clause->other);
        return CLAUSE_MOVE_ROWS;
    }
    if (accept(self, "truncate|discard|import|repair"))
        return CLAUSE_MOVE_ROWS;
    /* New ranges must cover the old ones, but new lists can leave out values, whose rows then go. */
    if (accept(self, "reorganize partition")) {
        bool by_range = false;
        for (; self->lexer.token.kind != TOKEN_END; lexer_advance(&self->lexer))
            by_range |= accept(self, "values less than");
        return by_range ? CLAUSE_OPTION : CLAUSE_MOVE_ROWS;
    }
    /* These keep every row, or fail. Nothing can follow them. */
    if (accept(self, "analyze|check|optimize|rebuild|coalesce partition") || accept(self, "partition by")) {
        while (self->lexer.token.kind != TOKEN_END)
            lexer_advance(&self->lexer);
        return CLAUSE_OPTION;
    }
    return read_option(self, clause);
}

static enum statement_kind read_alter_table(struct parser *self, bool ignores)
{
    struct lexer *lexer = &self->lexer;
    struct table_name table;
    skip_conditions(self);
    if (!read_table(self, &table))
        return STATEMENT_UNKNOWN;
    skip_wait(self);
    if (ignores) /* rows that do not fit are dropped */
        add(self, (struct clause){CLAUSE_OTHER, table});
    while (lexer->token.kind != TOKEN_END) {
        if (at_item_end(lexer)) {
            lexer_advance(lexer);
            continue;
        }
        struct clause clause = {.table = table};
        clause.kind = read_clause(self, &clause);
        add(self, clause);
        while ((clause.kind == CLAUSE_OTHER || clause.kind == CLAUSE_MOVE_ROWS) && !at_item_end(lexer) &&
               !lexer_is(lexer, "rename"))
            lexer_skip(lexer);
    }
    return STATEMENT_DEFINITION;
}

/* ---- Statements ---- */

static enum statement_kind read_other_object(struct parser *self)
{
    return lexer_is(&self->lexer, HARMLESS_OBJECTS) || accept(self, "spatial reference") ? STATEMENT_HARMLESS
                                                                                         : STATEMENT_UNKNOWN;
}

static enum statement_kind read_alter(struct parser *self)
{
    accept(self, "online");
    bool ignores = accept(self, "ignore");
    accept(self, "online");
    if (accept(self, "table"))
        return read_alter_table(self, ignores);
    return accept(self, "database|schema") ? STATEMENT_HARMLESS : read_other_object(self);
}

static enum statement_kind read_index_statement(struct parser *self, enum clause_kind kind)
{
    skip_conditions(self);
    struct clause clause = {kind, .subject = take_name(self)};
    return skip_past(self, "on") ? add_for_table(self, clause) : STATEMENT_UNKNOWN;
}

static enum statement_kind read_create(struct parser *self)
{
    bool replaces = accept(self, "or replace");
    if (accept(self, "temporary"))
        return STATEMENT_HARMLESS;
    if (accept(self, "table") || (replaces && accept(self, "sequence")))
        return add_for_table(
            self, (struct clause){accept(self, "if not exists") ? CLAUSE_CREATE_IF_MISSING : CLAUSE_CREATE_TABLE});
    if (accept(self, "database|schema"))
        return replaces ? add_for_database(self) : STATEMENT_HARMLESS;
    if (accept(self, "index") || accept(self, "unique|fulltext|spatial|vector index"))
        return read_index_statement(self, replaces ? CLAUSE_DROP_INDEX : CLAUSE_ADD_INDEX);
    return read_other_object(self);
}

static enum statement_kind read_drop_statement(struct parser *self)
{
    if (accept(self, "temporary"))
        return STATEMENT_HARMLESS;
    if (accept(self, "table|tables")) {
        skip_conditions(self);
        return add_for_tables(self, CLAUSE_DROP_TABLE);
    }
    if (accept(self, "database|schema"))
        return add_for_database(self);
    return accept(self, "index") ? read_index_statement(self, CLAUSE_DROP_INDEX) : read_other_object(self);
}

static enum statement_kind read_renames(struct parser *self)
{
    skip_conditions(self);
    do {
        struct clause clause = {CLAUSE_RENAME_TABLE};
        if (!read_table(self, &clause.table) || !skip_past(self, "to") || !read_table(self, &clause.other))
            return STATEMENT_UNKNOWN;
        add(self, clause);
    } while (lexer_accept_sign(&self->lexer, ','));
    return STATEMENT_DEFINITION;
}

/*
 * Triggers, views and functions can take a write to tables that it does not name, so whole databases are in doubt.
 * Hosting providers keep heartbeats in the system database, and log them as statements.
 */
static enum statement_kind read_write(struct parser *self)
{
    struct lexer *lexer = &self->lexer;
    struct statement *statement = self->statement;
    bool has_one_target = accept(self, "insert|replace");
    if (has_one_target || accept(self, "update|delete")) {
        while (accept(self, "low_priority|high_priority|delayed|quick|ignore|into|from"))
            continue;
        struct parser ahead = *self;
        struct table_name target;
        if (read_table(&ahead, &target) && text_equal(target.space, "mysql") &&
            (has_one_target || lexer_is(&ahead.lexer, "set|where") || ahead.lexer.token.kind == TOKEN_END))
            return STATEMENT_HARMLESS;
    }
    ARRAY_PUSH(statement->spaces, self->space);
    while (lexer->token.kind != TOKEN_END) {
        struct lexer name = *lexer;
        lexer_advance(lexer);
        if (lexer_is_sign(lexer, '.') && name.token.kind != TOKEN_SIGN)
            ARRAY_PUSH(statement->spaces, lexer_take_name(&name, &statement->arena));
    }
    return STATEMENT_WRITE;
}

/* The server spells the transaction's name itself, as X'..',X'..',1. */
static enum statement_kind read_xa(struct parser *self)
{
    if (accept(self, "start|begin"))
        return STATEMENT_XA_START;
    bool commits = accept(self, "commit");
    if (!commits && !accept(self, "rollback"))
        return STATEMENT_HARMLESS;
    const uint8_t *start = self->lexer.token.text.data;
    char *name = arena_copy(&self->statement->arena, bytes_of(start, (size_t)(self->lexer.end - start)));
    name[strcspn(name, " ")] = 0;
    self->statement->name = name;
    return commits ? STATEMENT_XA_COMMIT : STATEMENT_XA_ROLLBACK;
}

static enum statement_kind read_savepoint(struct parser *self, enum statement_kind kind)
{
    self->statement->name = take_name(self);
    return self->statement->name ? kind : STATEMENT_UNKNOWN;
}

static enum statement_kind read_statement(struct parser *self)
{
    if (accept(self, "begin"))
        return STATEMENT_BEGIN;
    if (accept(self, "commit"))
        return STATEMENT_COMMIT;
    if (accept(self, "savepoint"))
        return read_savepoint(self, STATEMENT_SAVEPOINT);
    if (accept(self, "rollback to savepoint") || accept(self, "rollback to"))
        return read_savepoint(self, STATEMENT_ROLLBACK_TO);
    if (accept(self, "rollback"))
        return STATEMENT_ROLLBACK;
    if (accept(self, "xa"))
        return read_xa(self);

    while (accept(self, "set statement"))
        if (!skip_past(self, "for"))
            return STATEMENT_UNKNOWN;
    if (accept(self, "alter"))
        return read_alter(self);
    if (accept(self, "create"))
        return read_create(self);
    if (accept(self, "drop"))
        return read_drop_statement(self);
    if (accept(self, "rename table|tables"))
        return read_renames(self);
    if (accept(self, "truncate table") || accept(self, "truncate"))
        return add_for_table(self, (struct clause){CLAUSE_TRUNCATE});
    if (accept(self, "repair table|tables"))
        return add_for_tables(self, CLAUSE_OTHER);
    if (self->lexer.token.kind == TOKEN_END || accept(self, "analyze table|tables") || accept(self, "rename user") ||
        accept(self, "optimize|flush|grant|revoke|install|uninstall|release") || accept(self, "set password|default"))
        return STATEMENT_HARMLESS;
    if (lexer_is(&self->lexer, "insert|replace|update|delete|load|select|with|do|call|analyze|set") ||
        lexer_is_sign(&self->lexer, '('))
        return read_write(self);
    return STATEMENT_UNKNOWN;
}

void statement_parse(struct bytes text, const char *space, struct dialect dialect, struct statement *statement)
{
    *statement = (struct statement){0};
    struct parser parser = {lexer_over(text, dialect), space, statement};
    statement->kind = read_statement(&parser);
    if (parser.lexer.failed && statement->kind != STATEMENT_WRITE)
        statement->kind = STATEMENT_UNKNOWN;
}

void statement_free(struct statement *statement)
{
    free(statement->clauses.items);
    free(statement->spaces.items);
    arena_free(&statement->arena);
}
