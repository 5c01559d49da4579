/* The server ran each statement, so its syntax is sound. What matters is never to overlook a table or a change. */
#include "source/mysql/statement.h"

#include <ctype.h>
#include <strings.h>

#define HARMLESS_OBJECTS                                                                                         \
    "user|role|view|trigger|procedure|function|aggregate|event|package|server|tablespace|undo|logfile|resource|" \
    "instance|definer|algorithm|sql|sequence|library|json|reference"
#define HARMLESS_OPTIONS                                                                                               \
    "algorithm|lock|comment|auto_increment|row_format|key_block_size|avg_row_length|max_rows|min_rows|pack_keys|"      \
    "checksum|delay_key_write|stats_persistent|stats_auto_recalc|stats_sample_pages|compression|encryption|encrypted|" \
    "page_compressed|page_compression_level|page_checksum|tablespace|autoextend_size|"                                 \
    "transactional|insert_method|storage|engine_attribute|secondary_engine|secondary_engine_attribute"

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
    if (lexer->dialect.folds_names)
        *table = (struct table_name){dialect_lower(table->space, arena), dialect_lower(table->name, arena)};
    return table->name;
}

bool statement_at_item_end(const struct lexer *lexer)
{
    return lexer->token.kind == TOKEN_END || lexer_is_sign(lexer, ',') || lexer_is_sign(lexer, ')') ||
           lexer_is_sign(lexer, ';');
}

bool statement_at_column_end(const struct lexer *lexer)
{
    return statement_at_item_end(lexer) || lexer_is(lexer, "first|after|partition|remove");
}

static bool is_name_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

/* A name that can be spelled in other ways than ours is taken to be there. Digits may be a version comment's. */
bool statement_mentions(struct bytes text, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = name; *at; at++)
        if (*at & 0x80 || strchr("`\"\\", *at))
            return true;
    for (size_t i = 0; i + size <= text.size; i++) {
        const uint8_t *at = text.data + i;
        if (strncasecmp((const char *)at, name, size) == 0 && (!i || !is_name_byte(at[-1]) || isdigit(at[-1])) &&
            (i + size == text.size || !is_name_byte(at[size])))
            return true;
    }
    return false;
}

static void skip_item(struct lexer *lexer)
{
    while (!statement_at_item_end(lexer))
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

static bool accept_condition(struct parser *self)
{
    return accept(self, "if exists") || accept(self, "if not exists");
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
    accept_condition(self);
    const char *space = take_name(self);
    if (self->lexer.dialect.folds_names)
        space = dialect_lower(space, &self->statement->arena);
    return space ? add(self, (struct clause){CLAUSE_DROP_DATABASE, {space, NULL}}) : STATEMENT_UNKNOWN;
}

/* ---- The clauses of ALTER TABLE and CREATE TABLE ---- */

static void skip_rest(struct parser *self)
{
    while (self->lexer.token.kind != TOKEN_END)
        lexer_advance(&self->lexer);
}

static void read_subject(struct parser *self, struct clause *clause)
{
    clause->conditional |= accept_condition(self);
    clause->subject = take_name(self);
    self->lexer.failed |= !clause->subject;
}

static void read_column_body(struct parser *self, struct clause *clause)
{
    clause->body = self->lexer;
    while (!statement_at_column_end(&self->lexer))
        lexer_skip(&self->lexer);
    clause->after = accept(self, "first") ? "" : accept(self, "after") ? take_name(self) : NULL;
}

static void skip_key(struct parser *self)
{
    while (!statement_at_item_end(&self->lexer) && !lexer_is(&self->lexer, "partition|remove"))
        lexer_skip(&self->lexer);
}

/* A unique index prefers its own name to its constraint's, and a foreign key does not. */
static enum clause_kind read_key(struct parser *self, struct clause *clause)
{
    bool is_primary = accept(self, "primary key");
    bool is_foreign = accept(self, "foreign key");
    bool matters = is_primary || is_foreign || accept(self, "unique");
    accept(self, "index|key");
    clause->conditional |= accept_condition(self);
    const char *name = matters && !lexer_is(&self->lexer, "using") ? take_name(self) : NULL;
    if (name && (!is_foreign || (!clause->subject && self->lexer.dialect.mariadb)))
        clause->subject = name;
    if (is_primary)
        clause->subject = "PRIMARY";
    clause->body = self->lexer;
    skip_key(self);
    return is_foreign ? CLAUSE_ADD_FOREIGN_KEY : matters ? CLAUSE_ADD_UNIQUE : CLAUSE_OPTION;
}

/* A column or a key. */
static enum clause_kind read_element(struct parser *self, struct clause *clause)
{
    static const char constraints[] = "primary|unique|foreign|check";
    if (accept(self, "constraint")) {
        clause->conditional |= accept_condition(self);
        if (!lexer_is(&self->lexer, constraints))
            clause->subject = take_name(self);
        return read_key(self, clause);
    }
    if (lexer_is(&self->lexer, constraints) || lexer_is(&self->lexer, "index|key|fulltext|spatial") ||
        accept(self, "vector index|key"))
        return read_key(self, clause);
    if (accept(self, "system versioning") || accept(self, "period for"))
        return CLAUSE_OTHER;
    read_subject(self, clause);
    read_column_body(self, clause);
    return CLAUSE_ADD_COLUMN;
}

static void read_elements(struct parser *self, struct clause common)
{
    for (char before = '('; lexer_accept_sign(&self->lexer, before); before = ',') {
        struct clause clause = common;
        clause.kind = read_element(self, &clause);
        add(self, clause);
        skip_item(&self->lexer);
    }
    self->lexer.failed |= !lexer_accept_sign(&self->lexer, ')');
}

static enum clause_kind read_add(struct parser *self, struct clause *clause)
{
    if (accept(self, "partition")) {
        skip_rest(self);
        return CLAUSE_OPTION;
    }
    accept(self, "column");
    clause->conditional = accept_condition(self);
    if (!lexer_is_sign(&self->lexer, '('))
        return read_element(self, clause);
    read_elements(self, *clause);
    return CLAUSE_OPTION;
}

static enum clause_kind read_drop(struct parser *self, struct clause *clause)
{
    if (accept(self, "primary key")) {
        clause->subject = "PRIMARY";
        return CLAUSE_DROP_INDEX;
    }
    if (accept(self, "system versioning") || accept(self, "period for"))
        return CLAUSE_OTHER;
    enum clause_kind kind = accept(self, "index|key")     ? CLAUSE_DROP_INDEX
                            : accept(self, "check")       ? CLAUSE_OPTION
                            : accept(self, "constraint")  ? CLAUSE_DROP_CONSTRAINT
                            : accept(self, "foreign key") ? CLAUSE_DROP_FOREIGN_KEY
                                                          : CLAUSE_DROP_COLUMN;
    accept(self, "column");
    read_subject(self, clause);
    accept(self, "restrict|cascade");
    return kind;
}

static enum clause_kind read_change(struct parser *self, bool renames, struct clause *clause)
{
    accept(self, "column");
    read_subject(self, clause);
    clause->new_name = renames ? take_name(self) : clause->subject;
    self->lexer.failed |= !clause->new_name;
    read_column_body(self, clause);
    return CLAUSE_CHANGE_COLUMN;
}

/* Of several new names for the table, the last counts. */
static enum clause_kind read_rename(struct parser *self, struct clause *clause)
{
    bool is_column = accept(self, "column");
    if (is_column || accept(self, "index|key")) {
        read_subject(self, clause);
        accept(self, "to");
        clause->new_name = take_name(self);
        self->lexer.failed |= !clause->new_name;
        return is_column ? CLAUSE_RENAME_COLUMN : CLAUSE_RENAME_INDEX;
    }
    if (!accept(self, "to|as"))
        lexer_accept_sign(&self->lexer, '=');
    self->lexer.failed |= !read_table(self, &clause->other);
    for (size_t i = 0; i < self->statement->clauses.count; i++)
        if (self->statement->clauses.items[i].kind == CLAUSE_RENAME_TABLE)
            self->statement->clauses.items[i] = (struct clause){CLAUSE_OPTION, clause->table};
    return CLAUSE_RENAME_TABLE;
}

static enum clause_kind read_alter_part(struct parser *self, struct clause *clause)
{
    bool is_column = !accept(self, "index|key|check|constraint");
    accept(self, "column");
    read_subject(self, clause);
    enum clause_kind kind = is_column && accept(self, "set default")    ? CLAUSE_SET_DEFAULT
                            : is_column && accept(self, "drop default") ? CLAUSE_DROP_DEFAULT
                                                                        : CLAUSE_OPTION;
    clause->body = self->lexer;
    skip_key(self);
    return kind;
}

/* Options need no commas between them, so each is read to its exact end. */
static enum clause_kind read_option(struct parser *self, struct clause *clause)
{
    if (accept(self, "force") || accept(self, "enable|disable keys") || accept(self, "with|without validation") ||
        accept(self, "remove partitioning") || accept(self, "start transaction"))
        return CLAUSE_OPTION;
    if (accept(self, "convert to"))
        return CLAUSE_CONVERT;
    accept(self, "default");
    enum clause_kind kind = accept(self, "engine")                                                   ? CLAUSE_ENGINE
                            : accept(self, "charset") || accept(self, "character|char set")          ? CLAUSE_CHARSET
                            : accept(self, "collate")                                                ? CLAUSE_COLLATION
                            : accept(self, HARMLESS_OPTIONS) || accept(self, "data|index directory") ? CLAUSE_OPTION
                                                                                                     : CLAUSE_OTHER;
    if (kind != CLAUSE_OTHER) {
        lexer_accept_sign(&self->lexer, '=');
        read_subject(self, clause);
    }
    return kind;
}

/* Nothing can follow these. Returns CLAUSE_OTHER, and stays, for any other clause. */
static enum clause_kind read_partitioning(struct parser *self, struct clause *clause)
{
    enum clause_kind kind = CLAUSE_MOVE_ROWS;
    if (accept(self, "drop|truncate partition")) {
        kind = CLAUSE_DROP_ROWS;
    } else if (accept(self, "exchange|convert partition")) {
        self->lexer.failed |= !skip_past(self, "table") || !read_table(self, &clause->other);
    } else if (accept(self, "convert table")) {
        self->lexer.failed |= !read_table(self, &clause->other);
    } else if (accept(self, "reorganize partition")) {
        /* New ranges must cover the old ones, but new lists can leave out values, whose rows then go. */
        for (kind = CLAUSE_DROP_ROWS; self->lexer.token.kind != TOKEN_END; lexer_advance(&self->lexer))
            kind = accept(self, "values less than") ? CLAUSE_OPTION : kind;
    } else if (accept(self, "analyze|check|optimize|rebuild|coalesce partition") || accept(self, "partition by")) {
        kind = CLAUSE_OPTION;
    } else if (!accept(self, "discard|import|repair")) {
        return CLAUSE_OTHER;
    }
    skip_rest(self);
    return kind;
}

static enum clause_kind read_clause(struct parser *self, struct clause *clause)
{
    enum clause_kind kind = read_partitioning(self, clause);
    if (kind != CLAUSE_OTHER)
        return kind;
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
    if (accept(self, "order by")) {
        skip_rest(self);
        return CLAUSE_OPTION;
    }
    return read_option(self, clause);
}

static enum statement_kind read_clauses(struct parser *self, struct table_name table,
                                        enum clause_kind (*read)(struct parser *self, struct clause *clause))
{
    struct lexer *lexer = &self->lexer;
    while (lexer->token.kind != TOKEN_END) {
        if (statement_at_item_end(lexer)) {
            lexer_advance(lexer);
            continue;
        }
        struct clause clause = {.table = table};
        clause.kind = read(self, &clause);
        add(self, clause);
        while (clause.kind == CLAUSE_OTHER && !statement_at_item_end(lexer))
            lexer_skip(lexer);
    }
    return STATEMENT_DEFINITION;
}

static enum statement_kind read_alter_table(struct parser *self, bool ignores)
{
    struct table_name table;
    accept_condition(self);
    if (!read_table(self, &table))
        return STATEMENT_UNKNOWN;
    skip_wait(self);
    if (ignores) /* rows that do not fit are dropped */
        add(self, (struct clause){CLAUSE_MOVE_ROWS, table});
    return read_clauses(self, table, read_clause);
}

static enum clause_kind read_creation_option(struct parser *self, struct clause *clause)
{
    return lexer_is(&self->lexer, "partition") ? read_partitioning(self, clause) : read_option(self, clause);
}

static enum statement_kind read_create_table(struct parser *self)
{
    struct clause clause = {CLAUSE_CREATE_TABLE, .conditional = accept_condition(self)};
    if (!read_table(self, &clause.table))
        return STATEMENT_UNKNOWN;
    struct parser ahead = *self;
    lexer_accept_sign(&ahead.lexer, '(');
    if (accept(&ahead, "like"))
        return read_table(&ahead, &clause.other) ? add(self, clause) : STATEMENT_UNKNOWN;
    add(self, clause);
    if (lexer_is_sign(&self->lexer, '('))
        read_elements(self, (struct clause){.table = clause.table});
    return read_clauses(self, clause.table, read_creation_option);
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

static enum statement_kind read_index_statement(struct parser *self, enum clause_kind kind, bool replaces)
{
    struct clause clause = {kind};
    read_subject(self, &clause);
    if (!skip_past(self, "on") || !read_table(self, &clause.table))
        return STATEMENT_UNKNOWN;
    if (replaces)
        add(self, (struct clause){CLAUSE_DROP_INDEX, clause.table, .subject = clause.subject, .conditional = true});
    clause.body = self->lexer;
    return add(self, clause);
}

static enum statement_kind read_create(struct parser *self)
{
    bool replaces = accept(self, "or replace");
    if (accept(self, "temporary"))
        return STATEMENT_HARMLESS;
    if (accept(self, "table") || (replaces && accept(self, "sequence")))
        return read_create_table(self);
    if (accept(self, "database|schema"))
        return replaces ? add_for_database(self) : STATEMENT_HARMLESS;
    if (accept(self, "unique index"))
        return read_index_statement(self, CLAUSE_ADD_UNIQUE, replaces);
    if (accept(self, "index") || accept(self, "fulltext|spatial|vector index"))
        return read_index_statement(self, CLAUSE_OPTION, replaces);
    return read_other_object(self);
}

static enum statement_kind read_drop_statement(struct parser *self)
{
    if (accept(self, "temporary"))
        return STATEMENT_HARMLESS;
    if (accept(self, "table|tables")) {
        accept_condition(self);
        return add_for_tables(self, CLAUSE_DROP_TABLE);
    }
    if (accept(self, "database|schema"))
        return add_for_database(self);
    return accept(self, "index") ? read_index_statement(self, CLAUSE_DROP_INDEX, false) : read_other_object(self);
}

static enum statement_kind read_renames(struct parser *self)
{
    accept_condition(self);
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

    while (accept(self, "set statement")) {
        self->statement->dialect.strict = false; /* it may set the mode */
        if (!skip_past(self, "for"))
            return STATEMENT_UNKNOWN;
    }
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
        return add_for_tables(self, CLAUSE_MOVE_ROWS);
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
    *statement = (struct statement){.dialect = dialect};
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
