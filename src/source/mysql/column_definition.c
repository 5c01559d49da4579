#include "source/mysql/column_definition.h"

#include <inttypes.h>

#include "source/mysql/key_definition.h"
#include "source/mysql/literal.h"
#include "source/mysql/native.h"

#define FLOAT_BITS 24
#define NO_ARGUMENT UINT64_MAX

enum form {
    FORM_PLAIN,
    FORM_INTEGER,
    FORM_FLOAT,
    FORM_DECIMAL,
    FORM_SIZED, /* by one number, which is 1 if it is left out */
    FORM_TIME,
    FORM_CHARS,
    FORM_TEXT,
    FORM_BLOB,
    FORM_LABELS,
};

/* A phrase comes before those that it starts with. */
static const struct spelling {
    const char *phrase, *name;
    enum form form;
    uint64_t size;       /* an integer's display width without a sign, or a text's or blob's bytes */
    const char *charset; /* that it implies */
} spellings[] = {
    {"tinyint|int1", "tinyint", FORM_INTEGER, 3},
    {"bool|boolean", "tinyint(1)"},
    {"smallint|int2", "smallint", FORM_INTEGER, 5},
    {"mediumint|middleint|int3", "mediumint", FORM_INTEGER, 8},
    {"int|integer|int4", "int", FORM_INTEGER, 10},
    {"bigint|int8|serial", "bigint", FORM_INTEGER, 20},
    {"float|float4", "float", FORM_FLOAT},
    {"double precision", "double", FORM_FLOAT},
    {"double|float8|real", "double", FORM_FLOAT},
    {"decimal|dec|numeric|fixed", "decimal", FORM_DECIMAL},
    {"bit", "bit", FORM_SIZED},
    {"binary", "binary", FORM_SIZED},
    {"varbinary", "varbinary", FORM_SIZED},
    {"vector", "vector", FORM_SIZED},
    {"year", "year"},
    {"date", "date"},
    {"datetime", "datetime", FORM_TIME},
    {"timestamp", "timestamp", FORM_TIME},
    {"time", "time", FORM_TIME},
    {"national char|character varying", "varchar", FORM_CHARS, .charset = "utf8"},
    {"national|nchar varchar|varying", "varchar", FORM_CHARS, .charset = "utf8"},
    {"nvarchar", "varchar", FORM_CHARS, .charset = "utf8"},
    {"national char|character", "char", FORM_CHARS, .charset = "utf8"},
    {"nchar", "char", FORM_CHARS, .charset = "utf8"},
    {"char|character varying", "varchar", FORM_CHARS},
    {"varchar|varcharacter", "varchar", FORM_CHARS},
    {"char|character", "char", FORM_CHARS},
    {"tinyblob", "blob", FORM_BLOB, 0xFF},
    {"blob", "blob", FORM_BLOB, 0xFFFF},
    {"mediumblob", "blob", FORM_BLOB, 0xFFFFFF},
    {"long varbinary", "blob", FORM_BLOB, 0xFFFFFF},
    {"longblob", "blob", FORM_BLOB, 0xFFFFFFFF},
    {"tinytext", "text", FORM_TEXT, 0xFF},
    {"text", "text", FORM_TEXT, 0xFFFF},
    {"long char|character varying", "text", FORM_TEXT, 0xFFFFFF},
    {"long varchar", "text", FORM_TEXT, 0xFFFFFF},
    {"mediumtext|long", "text", FORM_TEXT, 0xFFFFFF},
    {"longtext", "text", FORM_TEXT, 0xFFFFFFFF},
    {"enum", "enum", FORM_LABELS},
    {"set", "set", FORM_LABELS},
    /* These keep the name that they are given. */
    {"json|uuid|inet4|inet6|geometry|point|linestring|polygon|multipoint|multilinestring|multipolygon|"
     "geometrycollection|geomcollection"},
};

struct reading {
    struct lexer lexer;
    struct arena *arena;
    struct spelling type;
    uint64_t first, second; /* the numbers after its name */
    struct lexer labels;
    const char *charset, *collation;
    bool is_unsigned, zerofill, binary_collation, null, not_null, has_default;
    struct lexer fallback;
};

/* ---- Reading ---- */

static bool read_argument(struct reading *self, uint64_t *argument)
{
    const char *digits = lexer_take_digits(&self->lexer, self->arena);
    *argument = digits ? MIN(strtoull(digits, NULL, 10), UINT32_MAX) : 0;
    return digits;
}

static bool read_type(struct reading *self)
{
    struct lexer *lexer = &self->lexer;
    struct lexer start = *lexer;
    size_t i = 0;
    while (!lexer_accept(lexer, spellings[i].phrase))
        if (++i == COUNT_OF(spellings))
            return false;
    self->type = spellings[i];
    self->charset = self->type.charset;
    if (lexer_is(&start, "real") && lexer->dialect.real_as_float)
        self->type.name = "float";
    if (!self->type.name)
        self->type.name = dialect_lower(lexer_take_name(&start, self->arena), self->arena);
    self->first = self->second = NO_ARGUMENT;
    self->labels = *lexer;
    if (!lexer_is_sign(lexer, '('))
        return self->type.form != FORM_LABELS && !text_equal(self->type.name, "vector");
    if (self->type.form == FORM_LABELS) {
        lexer_skip(lexer);
        return true;
    }
    lexer_advance(lexer);
    return read_argument(self, &self->first) &&
           (!lexer_accept_sign(lexer, ',') || read_argument(self, &self->second)) && lexer_accept_sign(lexer, ')');
}

/* What is between the parentheses. */
static const char *read_expression(struct reading *self)
{
    const uint8_t *start = self->lexer.at;
    for (lexer_advance(&self->lexer); self->lexer.token.kind != TOKEN_END; lexer_skip(&self->lexer)) {
        const uint8_t *end = self->lexer.token.text.data;
        if (lexer_accept_sign(&self->lexer, ')'))
            return arena_copy(self->arena, bytes_of(start, (size_t)(end - start)));
    }
    return "";
}

static bool read_charset_attribute(struct reading *self)
{
    struct lexer *lexer = &self->lexer;
    if (lexer_accept(lexer, "charset") || lexer_accept(lexer, "character|char set"))
        self->charset = lexer_take_name(lexer, self->arena);
    else if (lexer_accept(lexer, "collate"))
        self->collation = lexer_take_name(lexer, self->arena);
    else if (lexer_accept(lexer, "binary"))
        self->binary_collation = true;
    else if (lexer_accept(lexer, "ascii"))
        self->charset = "latin1";
    else if (lexer_accept(lexer, "unicode"))
        self->charset = "ucs2";
    else if (lexer_accept(lexer, "byte"))
        self->charset = "binary";
    else
        return false;
    return true;
}

static bool skip_attribute(struct lexer *lexer)
{
    if (lexer_accept(lexer, "on update") || lexer_accept(lexer, "comment|column_format|storage|srid")) {
        literal_skip(lexer);
    } else if (lexer_accept(lexer, "constraint")) {
        if (!lexer_is(lexer, "check"))
            lexer_advance(lexer);
    } else if (lexer_accept(lexer, "check")) {
        lexer_skip(lexer);
    } else {
        return lexer_accept(lexer, "signed|visible|invisible|virtual|stored|persistent|enforced|compressed") ||
               lexer_accept(lexer, "not enforced|secondary") || lexer_accept(lexer, "generated always");
    }
    return true;
}

static bool read_attribute(struct reading *self, const char *space, struct column_definition *definition)
{
    struct lexer *lexer = &self->lexer;
    if (lexer_is(lexer, "unsigned|zerofill")) {
        self->zerofill |= lexer_is(lexer, "zerofill");
        self->is_unsigned = true;
        lexer_advance(lexer);
    } else if (lexer_accept(lexer, "not null")) {
        self->not_null = true;
    } else if (lexer_accept(lexer, "null")) {
        self->null = true;
    } else if (lexer_accept(lexer, "default")) {
        self->has_default = true;
        self->fallback = *lexer;
        literal_skip(lexer);
    } else if (lexer_accept(lexer, "auto_increment")) {
        definition->column.auto_increment = true;
    } else if (lexer_accept(lexer, "primary key") || lexer_accept(lexer, "key")) {
        definition->is_primary = true;
    } else if (lexer_accept(lexer, "unique key") || lexer_accept(lexer, "unique")) {
        definition->is_unique = true;
    } else if (lexer_accept(lexer, "as")) {
        definition->column.expression = lexer_is_sign(lexer, '(') ? read_expression(self) : "";
        return *definition->column.expression;
    } else if (lexer_is(lexer, "references")) { /* older servers ignore it */
        definition->refers = lexer->dialect.version >= (lexer->dialect.mariadb ? 100500 : 90000);
        ARENA_PUSH(self->arena, definition->key.columns, "");
        return key_read_reference(lexer, space, self->arena, &definition->key);
    } else {
        return read_charset_attribute(self) || skip_attribute(lexer);
    }
    return true;
}

/* ---- Spelling ---- */

static const char *spell_lob(const char *name, uint64_t bytes, struct arena *arena)
{
    return arena_format(arena, "%s%s",
                        bytes <= 0xFF       ? "tiny"
                        : bytes <= 0xFFFF   ? ""
                        : bytes <= 0xFFFFFF ? "medium"
                                            : "long",
                        name);
}

static const char *spell_labels(const struct reading *self, const char *charset)
{
    struct lexer lexer = self->labels;
    struct buffer out = {0};
    buffer_puts(&out, self->type.name);
    bool ok = true;
    for (char before = '('; ok && lexer_accept_sign(&lexer, before); before = ',') {
        struct bytes label = lexer_value(&lexer, self->arena);
        ok = lexer.token.kind == TOKEN_STRING &&
             (dialect_charset_holds(charset, label) || text_equal(charset, "utf8mb4")) &&
             !memchr(label.data, 0, label.size);
        while (label.size && label.data[label.size - 1] == ' ')
            label.size--;
        buffer_printf(&out, "%c'", before);
        for (const uint8_t *at = label.data; at < label.data + label.size; at++)
            buffer_append(&out, (uint8_t[]){*at, *at}, *at == '\'' || *at == '\\' ? 2 : 1);
        buffer_u8(&out, '\'');
        lexer_advance(&lexer);
    }
    const char *declared =
        ok && lexer_is_sign(&lexer, ')') ? arena_format(self->arena, "%s)", buffer_text(&out)) : NULL;
    buffer_free(&out);
    return declared;
}

static const char *spell_text(const struct reading *self, const char *inherited, struct catalog_column *column)
{
    const struct dialect *dialect = &self->lexer.dialect;
    const char *collation = dialect_collation(dialect, inherited, self->charset, self->collation, self->arena);
    const struct known_charset *charset = collation ? dialect_charset(dialect, collation) : NULL;
    if (!charset)
        return NULL;
    bool binary = text_equal(charset->name, "binary");
    if (!binary) {
        column->charset = charset->name;
        column->collation = self->binary_collation ? arena_format(self->arena, "%s_bin", charset->name) : collation;
    }
    if (self->type.form == FORM_LABELS)
        return binary ? NULL : spell_labels(self, charset->name);
    if (self->type.form == FORM_TEXT)
        return spell_lob(binary ? "blob" : "text",
                         self->first && self->first != NO_ARGUMENT ? self->first * charset->longest : self->type.size,
                         self->arena);
    const char *name = !binary ? self->type.name : *self->type.name == 'v' ? "varbinary" : "binary";
    return arena_format(self->arena, "%s(%" PRIu64 ")", name, self->first == NO_ARGUMENT ? 1 : self->first);
}

static bool shows_widths(const struct dialect *dialect)
{
    return dialect->mariadb || dialect->version < 80019;
}

static const char *spell_number(const struct reading *self)
{
    const char *name = self->type.name;
    uint64_t first = self->first;
    uint64_t second = self->second;
    if (self->type.form == FORM_DECIMAL) {
        second = second == NO_ARGUMENT ? 0 : second;
        first = first == NO_ARGUMENT || (!first && !second) ? 10 : first;
    } else if (self->type.form == FORM_FLOAT && second == NO_ARGUMENT) {
        name = first != NO_ARGUMENT && first > FLOAT_BITS ? "double" : name;
        first = NO_ARGUMENT;
    } else if (self->type.form == FORM_INTEGER && (shows_widths(&self->lexer.dialect) || self->zerofill)) {
        first = first == NO_ARGUMENT ? MIN(self->type.size + !self->is_unsigned, 20) : first;
    } else if (self->type.form == FORM_INTEGER && (first != 1 || self->is_unsigned || !text_equal(name, "tinyint"))) {
        first = NO_ARGUMENT;
    }
    const char *arguments = first == NO_ARGUMENT ? ""
                            : second == NO_ARGUMENT
                                ? arena_format(self->arena, "(%" PRIu64 ")", first)
                                : arena_format(self->arena, "(%" PRIu64 ",%" PRIu64 ")", first, second);
    bool sound = self->type.form != FORM_DECIMAL || (first <= 65 && second <= first);
    return sound ? arena_format(self->arena, "%s%s%s%s", name, arguments, self->is_unsigned ? " unsigned" : "",
                                self->zerofill ? " zerofill" : "")
                 : NULL;
}

static const char *spell_type(const struct reading *self, const char *inherited, struct catalog_column *column)
{
    const char *name = self->type.name;
    bool has_size = self->first && self->first != NO_ARGUMENT;
    switch (self->type.form) {
    case FORM_INTEGER:
    case FORM_FLOAT:
    case FORM_DECIMAL:
        return spell_number(self);
    case FORM_SIZED:
        if (*name == 'b' && self->first != NO_ARGUMENT && self->first > UINT8_MAX)
            return NULL;
        return arena_format(self->arena, "%s(%" PRIu64 ")", name, self->first == NO_ARGUMENT ? 1 : self->first);
    case FORM_TIME:
        return has_size ? arena_format(self->arena, "%s(%" PRIu64 ")", name, self->first) : name;
    case FORM_BLOB:
        return spell_lob(name, has_size ? self->first : self->type.size, self->arena);
    case FORM_PLAIN:
        if (text_equal(name, "year") && self->first != NO_ARGUMENT && self->first != 4)
            return NULL;
        if (text_equal(name, "year") && shows_widths(&self->lexer.dialect))
            return "year(4)";
        if (!text_equal(name, "json") || !self->lexer.dialect.mariadb)
            return name;
        column->charset = "utf8mb4";
        column->collation = "utf8mb4_bin";
        return "longtext";
    default:
        return spell_text(self, inherited, column);
    }
}

/* Without explicit_defaults_for_timestamp, a TIMESTAMP takes no NULL unless it says so, and may get the time. */
static void settle_defaults(const struct reading *self, struct column_definition *definition)
{
    struct catalog_column *column = &definition->column;
    bool by_old_rules = text_equal(self->type.name, "timestamp") && !self->lexer.dialect.explicit_timestamps;
    column->nullable =
        !self->not_null && !column->auto_increment && (self->null || !by_old_rules || *column->expression);
    if (column->auto_increment || *column->expression)
        return;
    column->fallback =
        self->has_default ? literal_read(self->fallback, column, self->arena) : (struct constant){column->nullable};
    bool is_implicit = !self->has_default && !column->nullable && !text_equal(self->type.name, "json");
    column->filling = is_implicit ? literal_implicit(column, self->arena) : column->fallback;
}

bool column_definition_read(struct lexer lexer, const struct catalog_table *table, struct arena *arena,
                            struct column_definition *definition)
{
    struct reading self = {lexer, arena};
    *definition = (struct column_definition){{"", "", "", "", ""}};
    struct catalog_column *column = &definition->column;
    self.is_unsigned = column->auto_increment = definition->is_unique = lexer_is(&lexer, "serial");
    bool ok = !lexer.dialect.odd_types && read_type(&self);
    while (ok && !statement_at_column_end(&self.lexer))
        ok = read_attribute(&self, table->name.space, definition);
    column->declared = ok && !(self.null && self.not_null) ? spell_type(&self, table->collation, column) : NULL;
    if (column->declared)
        settle_defaults(&self, definition);
    return column->declared;
}

bool column_definition_convert(const struct dialect *dialect, const char *collation, struct arena *arena,
                               struct catalog_column *column)
{
    const struct known_charset *from = dialect_charset(dialect, column->charset);
    const struct known_charset *to = dialect_charset(dialect, collation);
    if (!*column->charset)
        return true;
    struct native native = native_of(column, arena);
    if (!from || !to || text_equal(to->name, "binary") ||
        (native.labels && from != to && !dialect_charset_holds(to->name, bytes_of_text(column->declared))))
        return false;
    if (native.logged == MY_BLOB)
        column->declared =
            spell_lob("text", MAX((uint64_t)native.length / from->longest * to->longest, native.length), arena);
    column->charset = to->name;
    column->collation = collation;
    return true;
}
