#include "source/sqlserver/types.h"

#include <inttypes.h>

#include "base/words.h"

#define COLLATE " COLLATE "
#define COLLATION_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define LONGEST_NVARCHAR 4000
#define PAGE_BYTES 8192

enum size {
    UNSIZED,
    IN_BYTES,
    IN_UNITS,
    IN_DIGITS,
    IN_FRACTION
};

/* In `select`, @ stands for the column. Drivers differ on money's digits, on times, and on the types that they know. */
static const struct known {
    const char *names;
    struct type type;
    enum size size;
    const char *select;
} known_types[] = {
    {"bit", {TYPE_BOOL}},
    {"tinyint|smallint|int", {TYPE_INT}},
    {"bigint", {TYPE_LONG}},
    {"real", {TYPE_FLOAT}},
    {"float", {TYPE_DOUBLE}},
    {"decimal|numeric", {TYPE_DECIMAL}, IN_DIGITS},
    {"money", {TYPE_DECIMAL, .precision = 19, .scale = 4}, .select = "CAST(@ AS decimal(19,4))"},
    {"smallmoney", {TYPE_DECIMAL, .precision = 10, .scale = 4}, .select = "CAST(@ AS decimal(10,4))"},
    {"date", {TYPE_DATE}},
    {"datetime|smalldatetime", {TYPE_TIMESTAMP}},
    {"datetime2", {TYPE_TIMESTAMP}, IN_FRACTION},
    {"datetimeoffset", {TYPE_TIMESTAMPTZ}, IN_FRACTION, "CAST(SWITCHOFFSET(@, '+00:00') AS datetime2(7))"},
    {"time", {TYPE_STRING}, IN_FRACTION, "CAST(@ AS nvarchar(16))"},
    {"char|varchar", {TYPE_STRING}, IN_BYTES},
    {"nchar|nvarchar", {TYPE_STRING}, IN_UNITS},
    {"binary|varbinary", {TYPE_BINARY}, IN_BYTES},
    {"timestamp", {TYPE_BINARY}},
    {"uniqueidentifier", {TYPE_STRING}, .select = "CAST(@ AS nvarchar(36))"},
    {"hierarchyid", {TYPE_STRING}, .select = "CAST(@ AS nvarchar(4000))"},
    {"image|geometry|geography|assembly", {TYPE_BINARY}, .select = "CAST(@ AS varbinary(max))"},
    {"sql_variant",
     {TYPE_STRING},
     .select = "CASE WHEN SQL_VARIANT_PROPERTY(@, 'BaseType') IN ('binary', 'varbinary')"
               " THEN CONVERT(nvarchar(max), CAST(@ AS varbinary(8000)), 1)"
               " WHEN SQL_VARIANT_PROPERTY(@, 'BaseType') IN ('float', 'real')"
               " THEN CONVERT(nvarchar(max), CAST(@ AS float), 3) ELSE CONVERT(nvarchar(max), @, 126) END"},
    {"", {TYPE_STRING}, .select = "CAST(@ AS nvarchar(max))"}, /* text, ntext, xml, json and whatever may come */
};

static struct bytes name_of(const char *native)
{
    return bytes_of(native, strcspn(native, "( "));
}

static const struct known *find_known(const char *native)
{
    const struct known *known = known_types;
    while (*known->names && !words_find(known->names, name_of(native)).size)
        known++;
    return known;
}

static bool is_one_of(const struct field *field, const char *names)
{
    return words_find(names, name_of(field->native)).size;
}

/* The first number in its brackets, and the most there can be for "max". */
static long size_of(const struct field *field)
{
    const char *bracket = strchr(field->native, '(');
    return !bracket ? 0 : bracket[1] == 'm' ? INT32_MAX : strtol(bracket + 1, NULL, 10);
}

void ms_type_apply(struct ms_column_type type, struct arena *arena, struct field *field)
{
    const struct known *known = find_known(type.name);
    const char *size = "";
    field->type = known->type;
    if (known->size == IN_DIGITS) {
        field->type.precision = (uint8_t)type.precision;
        field->type.scale = (uint8_t)type.scale;
        size = arena_format(arena, "(%d,%d)", type.precision, type.scale);
    } else if (known->size == IN_FRACTION) {
        size = arena_format(arena, "(%d)", type.scale);
    } else if (known->size != UNSIZED) {
        size = type.max_length < 0 ? "(max)"
                                   : arena_format(arena, "(%d)", type.max_length / (known->size == IN_UNITS ? 2 : 1));
    }
    bool is_coded = type.collation && words_find("char|varchar|text", bytes_of_text(type.name)).size;
    field->native =
        arena_format(arena, "%s%s%s%s", type.name, size, is_coded ? COLLATE : "", is_coded ? type.collation : "");
}

bool ms_type_is_fine_time(const struct field *field)
{
    return is_one_of(field, "datetime2|datetimeoffset") && size_of(field) == 7;
}

bool ms_type_is_large(const struct field *field)
{
    const char *select = find_known(field->native)->select;
    return size_of(field) == INT32_MAX || (select && strstr(select, "(max)") && !is_one_of(field, "sql_variant"));
}

bool ms_type_is_legacy(const struct field *field)
{
    return is_one_of(field, "text|ntext|image");
}

const char *ms_type_code_collation(const struct field *field)
{
    const char *found = strstr(field->native, COLLATE);
    return found ? found + strlen(COLLATE) : NULL;
}

bool ms_type_keeps_values(const struct field *old, const struct field *now)
{
    static const char *const growing[] = {"varchar", "nvarchar", "varbinary", "datetime2", "datetimeoffset"};
    if (text_equal(old->native, now->native))
        return type_equal(old->type, now->type);
    if (!type_widens(old->type, now->type))
        return false;
    /* The server refuses a change that an integer does not fit, and these have the same digits after the point. */
    if (old->type.kind == TYPE_INT || old->type.kind == TYPE_DECIMAL)
        return true;
    for (size_t i = 0; i < COUNT_OF(growing); i++)
        if (is_one_of(old, growing[i]) && is_one_of(now, growing[i]))
            return size_of(now) >= size_of(old) && (old->type.kind != TYPE_STRING || i < 2) &&
                   text_equal(ms_type_code_collation(old), ms_type_code_collation(now));
    return false;
}

/* ---- The dialect ---- */

static const char *fill_in(const char *pattern, const char *name, struct arena *arena)
{
    const char *filled = "";
    for (const char *mark; (mark = strchr(pattern, '@')); pattern = mark + 1)
        filled = arena_format(arena, "%s%.*s%s", filled, (int)(mark - pattern), pattern, name);
    return arena_format(arena, "%s%s", filled, pattern);
}

/* The server knows each code page, which a driver may not. A parameter of another type would keep it off the index. */
static void access_coded(const struct field *field, struct arena *arena, struct odbc_access *access)
{
    const char *collation = ms_type_code_collation(field);
    long size = size_of(field);
    access->is_long = size > LONGEST_NVARCHAR;
    access->select = arena_format(arena, "CAST(%s AS nvarchar(%s))", access->name,
                                  access->is_long ? "max" : arena_format(arena, "%ld", size));
    access->can_bound = collation && !collation[strspn(collation, COLLATION_CHARACTERS)];
    if (access->can_bound)
        access->marker = arena_format(arena, "CAST(? COLLATE %s AS varchar(8000))", collation);
}

static void access_column(const struct schema *table, uint32_t index, struct arena *arena, struct odbc_access *access)
{
    static const char *const converted[] = {"datetime", "smalldatetime", "datetime2",       "datetimeoffset",
                                            "time",     "hierarchyid",   "uniqueidentifier"};
    const struct field *field = &table->fields[index];
    const struct known *known = find_known(field->native);
    const char *select = known->select;
    if (field->type.kind == TYPE_STRING && known->type.kind != TYPE_STRING)
        select = "CONVERT(nvarchar(34), @, 121)";
    access->select = select ? fill_in(select, access->name, arena) : access->name;
    access->is_long = size_of(field) == INT32_MAX || (select && strstr(select, "(max)"));
    access->can_bound = access->can_bound && !access->is_long;
    if (is_one_of(field, "char|varchar"))
        access_coded(field, arena, access);
    for (size_t i = 0; i < COUNT_OF(converted); i++)
        if (is_one_of(field, converted[i]))
            access->marker = arena_format(arena, "TRY_CAST(? AS %s)", converted[i]);
}

static const char *one_row_after(int64_t rows, struct arena *arena)
{
    return arena_format(arena, "OFFSET %" PRId64 " ROWS FETCH NEXT 1 ROWS ONLY", rows);
}

/* Unlike sys.dm_db_partition_stats, these views need no permission. */
static bool measure(struct odbc *odbc, const struct schema *table, int64_t *rows, int64_t *bytes, struct error *err)
{
    struct odbc_parameter id = odbc_integer((int32_t)table->table);
    bool ok = odbc_query(odbc,
                         ODBC_SQL("SELECT (SELECT SUM(p.rows) FROM sys.partitions p WHERE p.object_id = ?"
                                  " AND p.index_id <= 1), (SELECT SUM(a.used_pages) FROM sys.partitions p"
                                  " JOIN sys.allocation_units a ON a.container_id = p.partition_id"
                                  " WHERE p.object_id = ? AND p.index_id <= 1)",
                                  id, id),
                         err);
    *rows = odbc_number_at(&odbc->result, 0, 0);
    *bytes = odbc_number_at(&odbc->result, 0, 1) * PAGE_BYTES;
    return ok;
}

/* No such column, no such table, a lock that did not come in time, and a definition that is newer than the snapshot. */
static bool is_stale(int code)
{
    return code == 207 || code == 208 || code == 1222 || code == 3961;
}

const struct odbc_dialect ms_dialect = {access_column, one_row_after, measure, is_stale};
