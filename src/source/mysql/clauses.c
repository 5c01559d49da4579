#include "source/mysql/clauses.h"

#define HARMLESS_OPTIONS                                                                                               \
    "algorithm|lock|comment|auto_increment|row_format|key_block_size|avg_row_length|max_rows|min_rows|pack_keys|"      \
    "checksum|delay_key_write|stats_persistent|stats_auto_recalc|stats_sample_pages|compression|encryption|encrypted|" \
    "page_compressed|page_compression_level|page_checksum|tablespace|autoextend_size|"                                 \
    "transactional|insert_method|storage|engine_attribute|secondary_engine|secondary_engine_attribute"

static void skip_item(struct lexer *lexer)
{
    while (!statement_at_item_end(lexer))
        lexer_skip(lexer);
}

static void skip_wait(struct parser *self)
{
    if (parser_accept(self, "wait"))
        lexer_advance(&self->lexer);
    parser_accept(self, "nowait");
}

static void skip_rest(struct parser *self)
{
    while (self->lexer.token.kind != TOKEN_END)
        lexer_advance(&self->lexer);
}

static void read_column_body(struct parser *self, struct clause *clause)
{
    clause->body = self->lexer;
    while (!statement_at_column_end(&self->lexer))
        lexer_skip(&self->lexer);
    clause->after = parser_accept(self, "first") ? "" : parser_accept(self, "after") ? parser_take_name(self) : NULL;
}

static void skip_key(struct parser *self)
{
    while (!statement_at_item_end(&self->lexer) && !lexer_is(&self->lexer, "partition|remove"))
        lexer_skip(&self->lexer);
}

/* A unique index prefers its own name to its constraint's, and a foreign key does not. */
static enum clause_kind read_key(struct parser *self, struct clause *clause)
{
    bool is_primary = parser_accept(self, "primary key");
    bool is_foreign = parser_accept(self, "foreign key");
    bool matters = is_primary || is_foreign || parser_accept(self, "unique");
    parser_accept(self, "index|key");
    clause->conditional |= parser_accept_condition(self);
    const char *name = matters && !lexer_is(&self->lexer, "using") ? parser_take_name(self) : NULL;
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
    if (parser_accept(self, "constraint")) {
        clause->conditional |= parser_accept_condition(self);
        if (!lexer_is(&self->lexer, constraints))
            clause->subject = parser_take_name(self);
        return read_key(self, clause);
    }
    if (lexer_is(&self->lexer, constraints) || lexer_is(&self->lexer, "index|key|fulltext|spatial") ||
        parser_accept(self, "vector index|key"))
        return read_key(self, clause);
    if (parser_accept(self, "system versioning") || parser_accept(self, "period for"))
        return CLAUSE_OTHER;
    parser_read_subject(self, clause);
    read_column_body(self, clause);
    return CLAUSE_ADD_COLUMN;
}

static void read_elements(struct parser *self, struct clause common)
{
    for (char before = '('; lexer_accept_sign(&self->lexer, before); before = ',') {
        struct clause clause = common;
        clause.kind = read_element(self, &clause);
        parser_add(self, clause);
        skip_item(&self->lexer);
    }
    self->lexer.failed |= !lexer_accept_sign(&self->lexer, ')');
}

static enum clause_kind read_add(struct parser *self, struct clause *clause)
{
    if (parser_accept(self, "partition")) {
        skip_rest(self);
        return CLAUSE_OPTION;
    }
    parser_accept(self, "column");
    clause->conditional = parser_accept_condition(self);
    if (!lexer_is_sign(&self->lexer, '('))
        return read_element(self, clause);
    read_elements(self, *clause);
    return CLAUSE_OPTION;
}

static enum clause_kind read_drop(struct parser *self, struct clause *clause)
{
    if (parser_accept(self, "primary key")) {
        clause->subject = "PRIMARY";
        return CLAUSE_DROP_INDEX;
    }
    if (parser_accept(self, "system versioning") || parser_accept(self, "period for"))
        return CLAUSE_OTHER;
    enum clause_kind kind = parser_accept(self, "index|key")     ? CLAUSE_DROP_INDEX
                            : parser_accept(self, "check")       ? CLAUSE_OPTION
                            : parser_accept(self, "constraint")  ? CLAUSE_DROP_CONSTRAINT
                            : parser_accept(self, "foreign key") ? CLAUSE_DROP_FOREIGN_KEY
                                                                 : CLAUSE_DROP_COLUMN;
    parser_accept(self, "column");
    parser_read_subject(self, clause);
    parser_accept(self, "restrict|cascade");
    return kind;
}

static enum clause_kind read_change(struct parser *self, bool renames, struct clause *clause)
{
    parser_accept(self, "column");
    parser_read_subject(self, clause);
    clause->new_name = renames ? parser_take_name(self) : clause->subject;
    self->lexer.failed |= !clause->new_name;
    read_column_body(self, clause);
    return CLAUSE_CHANGE_COLUMN;
}

/* Of several new names for the table, the last counts. */
static enum clause_kind read_rename(struct parser *self, struct clause *clause)
{
    bool is_column = parser_accept(self, "column");
    if (is_column || parser_accept(self, "index|key")) {
        parser_read_subject(self, clause);
        parser_accept(self, "to");
        clause->new_name = parser_take_name(self);
        self->lexer.failed |= !clause->new_name;
        return is_column ? CLAUSE_RENAME_COLUMN : CLAUSE_RENAME_INDEX;
    }
    if (!parser_accept(self, "to|as"))
        lexer_accept_sign(&self->lexer, '=');
    self->lexer.failed |= !parser_read_table(self, &clause->other);
    for (size_t i = 0; i < self->statement->clauses.count; i++)
        if (self->statement->clauses.items[i].kind == CLAUSE_RENAME_TABLE)
            self->statement->clauses.items[i] = (struct clause){CLAUSE_OPTION, clause->table};
    return CLAUSE_RENAME_TABLE;
}

static enum clause_kind read_alter_part(struct parser *self, struct clause *clause)
{
    bool is_column = !parser_accept(self, "index|key|check|constraint");
    parser_accept(self, "column");
    parser_read_subject(self, clause);
    enum clause_kind kind = is_column && parser_accept(self, "set default")    ? CLAUSE_SET_DEFAULT
                            : is_column && parser_accept(self, "drop default") ? CLAUSE_DROP_DEFAULT
                                                                               : CLAUSE_OPTION;
    clause->body = self->lexer;
    skip_key(self);
    return kind;
}

/* Options need no commas between them, so each is read to its exact end. */
static enum clause_kind read_option(struct parser *self, struct clause *clause)
{
    if (parser_accept(self, "force") || parser_accept(self, "enable|disable keys") ||
        parser_accept(self, "with|without validation") || parser_accept(self, "remove partitioning") ||
        parser_accept(self, "start transaction"))
        return CLAUSE_OPTION;
    if (parser_accept(self, "convert to"))
        return CLAUSE_CONVERT;
    parser_accept(self, "default");
    enum clause_kind kind =
        parser_accept(self, "engine")                                                          ? CLAUSE_ENGINE
        : parser_accept(self, "charset") || parser_accept(self, "character|char set")          ? CLAUSE_CHARSET
        : parser_accept(self, "collate")                                                       ? CLAUSE_COLLATION
        : parser_accept(self, HARMLESS_OPTIONS) || parser_accept(self, "data|index directory") ? CLAUSE_OPTION
                                                                                               : CLAUSE_OTHER;
    if (kind != CLAUSE_OTHER) {
        lexer_accept_sign(&self->lexer, '=');
        parser_read_subject(self, clause);
    }
    return kind;
}

/* Nothing can follow these. Returns CLAUSE_OTHER, and stays, for any other clause. */
static enum clause_kind read_partitioning(struct parser *self, struct clause *clause)
{
    enum clause_kind kind = CLAUSE_MOVE_ROWS;
    if (parser_accept(self, "drop|truncate partition")) {
        kind = CLAUSE_DROP_ROWS;
    } else if (parser_accept(self, "exchange|convert partition")) {
        self->lexer.failed |= !parser_skip_past(self, "table") || !parser_read_table(self, &clause->other);
    } else if (parser_accept(self, "convert table")) {
        self->lexer.failed |= !parser_read_table(self, &clause->other);
    } else if (parser_accept(self, "reorganize partition")) {
        /* New ranges must cover the old ones, but new lists can leave out values, whose rows then go. */
        for (kind = CLAUSE_DROP_ROWS; self->lexer.token.kind != TOKEN_END; lexer_advance(&self->lexer))
            kind = parser_accept(self, "values less than") ? CLAUSE_OPTION : kind;
    } else if (parser_accept(self, "analyze|check|optimize|rebuild|coalesce partition") ||
               parser_accept(self, "partition by")) {
        kind = CLAUSE_OPTION;
    } else if (!parser_accept(self, "discard|import|repair")) {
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
    if (parser_accept(self, "add"))
        return read_add(self, clause);
    if (parser_accept(self, "drop"))
        return read_drop(self, clause);
    if (parser_accept(self, "modify"))
        return read_change(self, false, clause);
    if (parser_accept(self, "change"))
        return read_change(self, true, clause);
    if (parser_accept(self, "rename"))
        return read_rename(self, clause);
    if (parser_accept(self, "alter"))
        return read_alter_part(self, clause);
    if (parser_accept(self, "order by")) {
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
        parser_add(self, clause);
        while (clause.kind == CLAUSE_OTHER && !statement_at_item_end(lexer))
            lexer_skip(lexer);
    }
    return STATEMENT_DEFINITION;
}

enum statement_kind clauses_read_alter(struct parser *self, bool ignores)
{
    struct table_name table;
    parser_accept_condition(self);
    if (!parser_read_table(self, &table))
        return STATEMENT_UNKNOWN;
    skip_wait(self);
    if (ignores) /* rows that do not fit are dropped */
        parser_add(self, (struct clause){CLAUSE_MOVE_ROWS, table});
    return read_clauses(self, table, read_clause);
}

static enum clause_kind read_creation_option(struct parser *self, struct clause *clause)
{
    return lexer_is(&self->lexer, "partition") ? read_partitioning(self, clause) : read_option(self, clause);
}

enum statement_kind clauses_read_create(struct parser *self)
{
    struct clause clause = {CLAUSE_CREATE_TABLE, .conditional = parser_accept_condition(self)};
    if (!parser_read_table(self, &clause.table))
        return STATEMENT_UNKNOWN;
    struct parser ahead = *self;
    lexer_accept_sign(&ahead.lexer, '(');
    if (parser_accept(&ahead, "like"))
        return parser_read_table(&ahead, &clause.other) ? parser_add(self, clause) : STATEMENT_UNKNOWN;
    parser_add(self, clause);
    if (lexer_is_sign(&self->lexer, '('))
        read_elements(self, (struct clause){.table = clause.table});
    return read_clauses(self, clause.table, read_creation_option);
}
