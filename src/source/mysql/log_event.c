#include "source/mysql/log_event.h"

#include "base/utf8.h"
#include "source/mysql/charset.h"
#include "source/mysql/inflate.h"

#define REAL_AS_FLOAT 0x1
#define ANSI_QUOTES 0x4
#define NO_BACKSLASH_ESCAPES 0x100000
#define STRICT_MODES 0x600000
/* ORACLE, MAXDB and PAD_CHAR_TO_FULL_LENGTH, and then MariaDB's EMPTY_STRING_IS_NULL. */
#define ODD_MODES 0x80001200
#define ODD_MARIADB_MODE (UINT64_C(1) << 32)
#define MARIADB_EXPLICIT_TIMESTAMPS (1U << 24)
/* MariaDB can log an ALTER TABLE when it starts, and again when it commits or rolls back. */
#define STARTS_OR_UNDOES_ALTER 0x0A
#define TOO_MANY_SPACES 254
#define LOAD_HEADER_SIZE 13

enum variable {
    VARIABLE_FLAGS,
    VARIABLE_SQL_MODE,
    VARIABLE_AUTO_INCREMENT = 3,
    VARIABLE_CHARSETS,
    VARIABLE_TIME_ZONE,
    VARIABLE_CATALOG,
    VARIABLE_LOCALE,
    VARIABLE_DATABASE_CHARSET,
    VARIABLE_UPDATED_TABLES,
    VARIABLE_DATA_WRITTEN,
    VARIABLE_INVOKER,
    VARIABLE_UPDATED_SPACES,
    VARIABLE_MICROSECONDS,
    VARIABLE_EXPLICIT_TIMESTAMPS = 16,
    /* MariaDB's. */
    VARIABLE_NOW = 128,
    VARIABLE_XID,
    VARIABLE_ALTER_PHASE,
};

struct variables {
    uint64_t sql_mode;
    uint32_t flags;
    unsigned client_collation, connection_collation;
    uint8_t alter_phase;
    bool explicit_timestamps;
    struct cursor spaces; /* a count and names */
};

bool log_event_malformed(const struct log_event *event, struct error *err)
{
    return error_set(err, ERROR_LOG_LOST, "an event of type %u is malformed", event->type);
}

static void skip_spaces(struct cursor *in)
{
    for (uint8_t count = cursor_u8(in); count && count != TOO_MANY_SPACES; count--)
        cursor_text(in);
}

/* Those that we need come first, and one that we do not know has no length to skip it by. */
static struct variables read_variables(struct cursor in)
{
    static const uint8_t sizes[UINT8_MAX + 1] = {
        [VARIABLE_AUTO_INCREMENT] = 4,
        [VARIABLE_LOCALE] = 2,
        [VARIABLE_DATABASE_CHARSET] = 2,
        [VARIABLE_UPDATED_TABLES] = 8,
        [VARIABLE_DATA_WRITTEN] = 4,
        [VARIABLE_MICROSECONDS] = 3,
        [VARIABLE_NOW] = 3,
        [VARIABLE_XID] = 8,
    };
    struct variables variables = {.spaces = cursor_over(bytes_of("", 0))};
    while (cursor_left(&in)) {
        uint8_t code = cursor_u8(&in);
        if (code == VARIABLE_FLAGS) {
            variables.flags = cursor_le32(&in);
        } else if (code == VARIABLE_SQL_MODE) {
            variables.sql_mode = cursor_le64(&in);
        } else if (code == VARIABLE_CHARSETS) {
            variables.client_collation = (unsigned)my_read_fixed(&in, 2);
            variables.connection_collation = (uint16_t)cursor_le32(&in); /* and the server's */
        } else if (code == VARIABLE_TIME_ZONE || code == VARIABLE_CATALOG || code == VARIABLE_INVOKER) {
            for (int texts = code == VARIABLE_INVOKER ? 2 : 1; texts--;)
                cursor_bytes(&in, cursor_u8(&in));
        } else if (code == VARIABLE_UPDATED_SPACES) {
            variables.spaces = in;
            skip_spaces(&in);
        } else if (sizes[code]) {
            cursor_bytes(&in, sizes[code]);
        } else {
            variables.explicit_timestamps = code == VARIABLE_EXPLICIT_TIMESTAMPS && cursor_u8(&in);
            variables.alter_phase = code == VARIABLE_ALTER_PHASE ? cursor_u8(&in) : 0;
            break;
        }
    }
    return variables;
}

static struct dialect dialect_of(struct dialect server, const struct variables *variables)
{
    uint64_t mode = variables->sql_mode;
    server.ansi_quotes = mode & ANSI_QUOTES;
    server.no_backslash_escapes = mode & NO_BACKSLASH_ESCAPES;
    server.real_as_float = mode & REAL_AS_FLOAT;
    server.strict = mode & STRICT_MODES;
    server.odd_types = mode & (ODD_MODES | (server.mariadb ? ODD_MARIADB_MODE : 0));
    server.explicit_timestamps =
        server.mariadb ? variables->flags & MARIADB_EXPLICIT_TIMESTAMPS : variables->explicit_timestamps;
    return server;
}

static bool is_utf8(unsigned collation)
{
    if (collation >= 1024 && collation < 2048) /* MariaDB's NO PAD twins */
        collation -= 1024;
    return collation == 33 || collation == 45 || collation == 46 || collation == 76 || collation == 83 ||
           (collation >= 192 && collation <= 247) || collation >= 255;
}

static bool is_latin1(unsigned collation)
{
    return collation == 5 || collation == 8 || collation == 15 || collation == 31 ||
           (collation >= 47 && collation <= 49) || collation == 94;
}

static bool is_ascii(struct bytes text)
{
    uint8_t seen = 0;
    for (size_t i = 0; i < text.size; i++)
        seen |= text.data[i];
    return seen < 0x80;
}

/* Returns whether the text is now in UTF-8. The server's own client speaks latin1 wherever no locale is set. */
static bool convert_text(const struct variables *variables, struct log_query *query)
{
    if (is_ascii(query->text))
        return true;
    if (is_utf8(variables->client_collation) && is_utf8(variables->connection_collation))
        return utf8_valid_prefix(query->text) == query->text.size;
    const struct charset *latin1 = charset_named("latin1");
    if (!latin1 || !is_latin1(variables->client_collation) || !is_latin1(variables->connection_collation) ||
        charset_convert(latin1, query->text, &query->converted) < query->text.size)
        return false;
    query->text = buffer_bytes(&query->converted);
    return true;
}

bool log_query_read(struct log_event *event, struct dialect server, struct log_query *query, struct error *err)
{
    *query = (struct log_query){0};
    struct cursor *in = &event->body;
    cursor_le64(in); /* the thread, and how long it took */
    size_t space_size = cursor_u8(in);
    query->failed = my_read_fixed(in, 2);
    query->may_be_temporary = event->flags & LOG_USES_TEMPORARY_TABLES;
    size_t variables_size = my_read_fixed(in, 2);
    cursor_bytes(in, event->type == LOG_EXECUTE_LOAD ? LOAD_HEADER_SIZE : 0);
    struct variables variables = read_variables(cursor_over(cursor_bytes(in, variables_size)));
    const char *space = cursor_text(in);
    query->text = my_read_rest(in);
    if (in->failed || strlen(space) != space_size ||
        (event->type == LOG_COMPRESSED_QUERY && !inflate_packed(query->text, &query->inflated)))
        return log_event_malformed(event, err);
    if (event->type == LOG_COMPRESSED_QUERY)
        query->text = buffer_bytes(&query->inflated);

    query->foreign = !convert_text(&variables, query) || utf8_valid_prefix(bytes_of_text(space)) < space_size;
    statement_parse(query->text, space, dialect_of(server, &variables), &query->statement);
    if (variables.alter_phase & STARTS_OR_UNDOES_ALTER)
        query->statement.kind = STATEMENT_HARMLESS;
    uint8_t spaces = cursor_u8(&variables.spaces);
    query->every_space = spaces == TOO_MANY_SPACES || server.mariadb;
    while (query->statement.kind == STATEMENT_WRITE && !query->every_space && spaces--)
        ARRAY_PUSH(query->statement.spaces, cursor_text(&variables.spaces));
    return true;
}

void log_query_free(struct log_query *query)
{
    statement_free(&query->statement);
    buffer_free(&query->inflated);
    buffer_free(&query->converted);
}

char *log_xa_name(struct cursor *in)
{
    uint32_t format = cursor_le32(in);
    uint32_t sizes[2];
    sizes[0] = cursor_le32(in);
    sizes[1] = cursor_le32(in);
    struct buffer name = {0};
    for (size_t part = 0; part < COUNT_OF(sizes); part++) {
        struct bytes bytes = cursor_bytes(in, sizes[part]);
        buffer_puts(&name, "X'");
        for (size_t i = 0; i < bytes.size; i++)
            buffer_printf(&name, "%02x", bytes.data[i]);
        buffer_puts(&name, "',");
    }
    buffer_printf(&name, "%u", format);
    return buffer_text(&name);
}
