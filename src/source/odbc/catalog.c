#include "source/odbc/catalog.h"

#include <inttypes.h>
#include <sqlext.h>
#include <xxhash.h>

#include "source/odbc/fine_times.h"

/* Places in the results of the catalog functions, which all begin with these three. */
enum {
    OF_CATALOG,
    OF_SCHEMA,
    OF_TABLE
};
enum {
    COLUMN_NAME = 3,
    COLUMN_TYPE,
    COLUMN_TYPE_NAME,
    COLUMN_SIZE,
    COLUMN_DIGITS = 8,
    COLUMN_NULLABLE = 10
};
enum {
    KEY_COLUMN = 3,
    KEY_PLACE
};
enum {
    INDEX_REPEATS = 3,
    INDEX_NAME = 5,
    INDEX_COLUMN = 8,
    INDEX_FILTER = 12
};

#define LONGEST_SHORT_COLUMN 4000
#define MICROSECOND_DIGITS 6
#define OF_PG_TABLE " JOIN pg_namespace n ON n.oid = t.relnamespace WHERE n.nspname = ? AND t.relname = ?"

bool odbc_catalog_is_sqlite(const struct odbc *odbc)
{
    return text_starts_with(odbc->product, "SQLite");
}

static bool is_postgresql(const struct odbc *odbc)
{
    return text_starts_with(odbc->product, "PostgreSQL");
}

/* They have no setting under which a query fails instead. Their own sources look for each kind of policy. */
static bool refuse_policies(const struct odbc *odbc, const char *scheme, struct error *err)
{
    return error_set(err, ERROR_FAILED,
                     "policies of %s can hide rows or mask values without a sign, and an odbc: source cannot see them. "
                     "Give a %s:// URL, with source.method: poll or source.read: full",
                     odbc->product, scheme);
}

/* Policies and masks came with SQL Server 2016, which is version 13. Editions from 5 on are Azure's, of any version. */
static bool admit_sql_server(struct odbc *odbc, struct error *err)
{
    return odbc_run(odbc,
                    "SELECT CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128)),"
                    " CAST(SERVERPROPERTY('EngineEdition') AS int)",
                    err) &&
           ((odbc_number_at(&odbc->result, 0, 0) < 13 && odbc_number_at(&odbc->result, 0, 1) < 5) ||
            refuse_policies(odbc, "sqlserver", err));
}

bool odbc_catalog_prepare(struct odbc *odbc, struct error *err)
{
    if (text_starts_with(odbc->product, "Microsoft SQL Server"))
        return admit_sql_server(odbc, err);
    if (text_equal(odbc->product, "Oracle"))
        return refuse_policies(odbc, "oracle", err);
    return !is_postgresql(odbc) ||
           odbc_run(odbc, "SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET row_security = off", err);
}

static struct type type_of(const struct odbc_result *columns, size_t row)
{
    const char *name = odbc_text_at(columns, row, COLUMN_TYPE_NAME);
    int64_t size = odbc_number_at(columns, row, COLUMN_SIZE);
    int64_t digits = odbc_number_at(columns, row, COLUMN_DIGITS);
    bool is_unsigned = strcasestr(name, "unsigned");
    switch (odbc_number_at(columns, row, COLUMN_TYPE)) {
    case SQL_BIT:
        return (struct type){TYPE_BOOL};
    case SQL_TINYINT:
    case SQL_SMALLINT:
        return (struct type){TYPE_INT};
    case SQL_INTEGER:
        return (struct type){is_unsigned ? TYPE_LONG : TYPE_INT};
    case SQL_BIGINT:
        return is_unsigned ? (struct type){TYPE_DECIMAL, .precision = 20} : (struct type){TYPE_LONG};
    case SQL_REAL:
        return (struct type){TYPE_FLOAT};
    case SQL_FLOAT:
    case SQL_DOUBLE:
        return (struct type){TYPE_DOUBLE};
    case SQL_DECIMAL:
    case SQL_NUMERIC:
        if (size < 1 || size > DECIMAL_MAX_DIGITS || digits < 0 || digits > size)
            return (struct type){TYPE_STRING};
        return (struct type){TYPE_DECIMAL, .precision = (uint8_t)size, .scale = (uint8_t)digits};
    case SQL_TYPE_DATE:
        return (struct type){TYPE_DATE};
    case SQL_TYPE_TIMESTAMP:
        return (struct type){text_equal(name, "timestamptz") ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP};
    case SQL_BINARY:
    case SQL_VARBINARY:
    case SQL_LONGVARBINARY:
        return (struct type){TYPE_BINARY};
    default:
        return (struct type){TYPE_STRING};
    }
}

/* SQLite's integers have 64 bits under any name, and so have its floats. */
static struct type type_in_sqlite(struct type type)
{
    if (type.kind == TYPE_INT || type.kind == TYPE_FLOAT)
        return (struct type){type.kind == TYPE_INT ? TYPE_LONG : TYPE_DOUBLE};
    return type;
}

/* Names are patterns to these functions, so a result may have other tables too. */
static bool is_of_table(const struct odbc_result *result, size_t row, const char *const *names)
{
    return text_equal(odbc_value_at(result, row, OF_TABLE), names[OF_TABLE]) &&
           (!names[OF_SCHEMA] || text_equal(odbc_value_at(result, row, OF_SCHEMA), names[OF_SCHEMA]));
}

static void add_field(const struct odbc *odbc, size_t row, struct schema *table)
{
    const struct odbc_result *columns = &odbc->result;
    struct type type = type_of(columns, row);
    const char *native = odbc_text_at(columns, row, COLUMN_TYPE_NAME);
    int64_t size = odbc_number_at(columns, row, COLUMN_SIZE);
    bool is_sized = !type_width(type) && size > 0 && size <= LONGEST_SHORT_COLUMN && !strchr(native, '(');
    uint32_t index = table->field_count++;
    table->fields[index] = (struct field){
        .id = index + 1,
        .name = arena_text(&table->arena, odbc_text_at(columns, row, COLUMN_NAME)),
        .native =
            is_sized ? arena_format(&table->arena, "%s(%" PRId64 ")", native, size) : arena_text(&table->arena, native),
        .type = odbc_catalog_is_sqlite(odbc) ? type_in_sqlite(type) : type,
        .required = text_equal(odbc_value_at(columns, row, COLUMN_NULLABLE), "0"),
        /* SQLite's times are text, and are cast exactly. */
        .is_cut = (type.kind == TYPE_TIMESTAMP || type.kind == TYPE_TIMESTAMPTZ) && !odbc_catalog_is_sqlite(odbc) &&
                  odbc_number_at(columns, row, COLUMN_DIGITS) > MICROSECOND_DIGITS,
    };
}

static void take_primary_key(const struct odbc_result *keys, const char *const *names, struct schema *table)
{
    for (size_t place = 1; place <= keys->rows && table->key_count < table->field_count; place++) {
        for (size_t row = 0; row < keys->rows; row++) {
            uint32_t field = schema_find_name(table, odbc_text_at(keys, row, KEY_COLUMN));
            if (is_of_table(keys, row, names) && odbc_number_at(keys, row, KEY_PLACE) == (int64_t)place &&
                field < table->field_count && !schema_is_key(table, field))
                table->key[table->key_count++] = field;
        }
    }
}

/* Their drivers list an index of some rows, or one that is half built, like any other. */
static bool list_unfit_indexes(struct odbc *odbc, const struct schema *table, struct odbc_result *unfit,
                               struct error *err)
{
    static const char in_sqlite[] = "SELECT l.name FROM pragma_index_list(?) l WHERE l.partial"
                                    " OR EXISTS (SELECT 1 FROM pragma_index_info(l.name) WHERE cid < 0)";
    static const char in_postgresql[] = "SELECT c.relname FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid"
                                        " JOIN pg_class t ON t.oid = i.indrelid" OF_PG_TABLE
                                        " AND (indpred IS NOT NULL OR indexprs IS NOT NULL OR NOT indisvalid)";
    if (!is_postgresql(odbc) && !odbc_catalog_is_sqlite(odbc))
        return true;
    bool ok = odbc_query(odbc,
                         is_postgresql(odbc) ? ODBC_SQL(in_postgresql, odbc_text(table->space), odbc_text(table->name))
                                             : ODBC_SQL(in_sqlite, odbc_text(table->name)),
                         err);
    *unfit = odbc_take_result(odbc);
    return ok;
}

/* The rows of an index are together, and in order. An empty filter is one that the driver cannot spell. */
static void take_unique_index(const struct odbc_result *indexes, const struct odbc_result *unfit, struct schema *table)
{
    for (size_t row = 0; row < indexes->rows && !table->key_count;) {
        const char *name = odbc_value_at(indexes, row, INDEX_NAME);
        bool fits = name && !odbc_number_at(indexes, row, INDEX_REPEATS) &&
                    !odbc_value_at(indexes, row, INDEX_FILTER) && !odbc_result_lists(unfit, name);
        for (; row < indexes->rows && text_equal(odbc_value_at(indexes, row, INDEX_NAME), name); row++) {
            uint32_t field = schema_find_name(table, odbc_text_at(indexes, row, INDEX_COLUMN));
            fits = fits && field < table->field_count && table->fields[field].required;
            if (fits && !schema_is_key(table, field))
                table->key[table->key_count++] = field;
        }
        table->key_count = fits ? table->key_count : 0;
    }
}

static bool find_key(struct odbc *odbc, const char *const *names, struct schema *table, struct error *err)
{
    if (!odbc_list(odbc, ODBC_PRIMARY_KEYS, names[OF_CATALOG], names[OF_SCHEMA], names[OF_TABLE], err))
        return false;
    take_primary_key(&odbc->result, names, table);
    struct odbc_result unfit = {0};
    bool ok = table->key_count ||
              (list_unfit_indexes(odbc, table, &unfit, err) &&
               odbc_list(odbc, ODBC_UNIQUE_INDEXES, names[OF_CATALOG], names[OF_SCHEMA], names[OF_TABLE], err));
    if (ok && !table->key_count)
        take_unique_index(&odbc->result, &unfit, table);
    odbc_result_free(&unfit);
    for (uint32_t i = 0; i < table->field_count; i++)
        table->fields[i].required = schema_is_key(table, i);
    return ok;
}

/* Its key does not hold for the rows of its heirs, which are tables of their own. Partitions are no heirs. */
static bool find_heirs(struct odbc *odbc, struct schema *table, struct error *err)
{
    if (!is_postgresql(odbc))
        return true;
    bool ok = odbc_query(odbc,
                         ODBC_SQL("SELECT 1 FROM pg_class t" OF_PG_TABLE " AND relkind = 'r' AND relhassubclass",
                                  odbc_text(table->space), odbc_text(table->name)),
                         err);
    table->driver_state = odbc->result.rows ? ODBC_STATE_PARENT : "";
    return ok;
}

static void settle_fine_times(const struct odbc *odbc, struct schema *table)
{
    for (uint32_t i = 0; i < table->field_count; i++) {
        struct field *field = &table->fields[i];
        if (field->is_cut)
            fine_times_apply(field, odbc->fine_times_as_text);
        if (field->is_cut)
            table->note = arena_format(&table->arena, "%s%s%s", table->note ? table->note : "", table->note ? "; " : "",
                                       fine_times_note(field, &table->arena));
    }
}

static bool describe(struct odbc *odbc, const char *space, const char *const *names, schema_list *tables,
                     struct error *err)
{
    if (!odbc_list(odbc, ODBC_COLUMNS, names[OF_CATALOG], names[OF_SCHEMA], names[OF_TABLE], err))
        return false;
    struct schema *table = schema_create(space, names[OF_TABLE], (uint32_t)odbc->result.rows);
    table->table = XXH3_64bits_withSeed(table->name, strlen(table->name), XXH3_64bits(space, strlen(space))) >> 1;
    table->field_count = 0;
    table->driver_state = odbc_catalog_is_sqlite(odbc) ? ODBC_STATE_SQLITE : "";
    for (size_t row = 0; row < odbc->result.rows; row++)
        if (is_of_table(&odbc->result, row, names))
            add_field(odbc, row, table);
    if (!table->field_count)
        table->problem = "the ODBC driver lists none of its columns. Grant SELECT on it, or exclude it";
    ARRAY_PUSH(*tables, table);
    if (table->field_count && !(find_key(odbc, names, table, err) && find_heirs(odbc, table, err)))
        return false;
    settle_fine_times(odbc, table);
    return true;
}

bool odbc_catalog_tables(struct odbc *odbc, struct selector selector, schema_list *tables, struct error *err)
{
    bool ok = odbc_list(odbc, ODBC_TABLES, NULL, NULL, NULL, err);
    struct odbc_result listed = odbc_take_result(odbc);
    for (size_t row = 0; ok && row < listed.rows; row++) {
        const char *names[OF_TABLE + 1];
        for (size_t i = 0; i < COUNT_OF(names); i++)
            names[i] = *odbc_text_at(&listed, row, i) ? odbc_text_at(&listed, row, i) : NULL;
        const char *space = names[OF_SCHEMA] ? names[OF_SCHEMA] : names[OF_CATALOG] ? names[OF_CATALOG] : "main";
        if (names[OF_TABLE] && !(odbc_catalog_is_sqlite(odbc) && text_starts_with(names[OF_TABLE], "sqlite_")) &&
            selector.selects(selector.self, space, names[OF_TABLE]))
            ok = describe(odbc, space, names, tables, err);
    }
    odbc_result_free(&listed);
    return ok;
}

/* ---- Dialects ---- */

/* Nothing tells how an unknown server compares a parameter with a time, or with a type that came as text. */
static void access_any(const struct schema *table, uint32_t index, struct arena *arena, struct odbc_access *access)
{
    (void)arena;
    const struct field *field = &table->fields[index];
    enum type_kind kind = field->type.kind;
    const char *native = field->native ? field->native : "";
    access->is_long = !type_width(field->type) && !strchr(native, '(');
    access->can_bound = kind == TYPE_INT || kind == TYPE_LONG || kind == TYPE_DECIMAL || kind == TYPE_DATE ||
                        kind == TYPE_BINARY ||
                        (kind == TYPE_STRING && (strcasestr(native, "char") || strcasestr(native, "text")));
}

/* Other columns keep a number as a number, and a time or a truth value in whatever way it was written. */
static bool has_one_spelling(const struct field *field)
{
    const char *native = field->native ? field->native : "";
    return field->type.kind == TYPE_LONG ||
           (field->type.kind == TYPE_STRING && (strcasestr(native, "char") || strcasestr(native, "text")));
}

bool odbc_catalog_finds_keys(const struct schema *table)
{
    for (uint32_t i = 0; text_equal(table->driver_state, ODBC_STATE_SQLITE) && i < table->key_count; i++)
        if (!has_one_spelling(&table->fields[table->key[i]]))
            return false;
    return true;
}

/* Any column may hold any value, which the driver would force into the column's type. Its floats have 15 digits. */
static void access_sqlite(const struct schema *table, uint32_t index, struct arena *arena, struct odbc_access *access)
{
    enum type_kind kind = table->fields[index].type.kind;
    access->as_text = kind != TYPE_BINARY;
    access->can_bound = has_one_spelling(&table->fields[index]);
    if (kind == TYPE_DOUBLE || (kind == TYPE_STRING && !access->can_bound))
        access->select = arena_format(arena, "CASE typeof(%s) WHEN 'real' THEN quote(%s) ELSE %s END", access->name,
                                      access->name, access->name);
}

static const char *limit_one(int64_t rows, struct arena *arena)
{
    return arena_format(arena, "LIMIT 1 OFFSET %" PRId64, rows);
}

const struct odbc_dialect *odbc_catalog_dialect(const struct odbc *odbc)
{
    static const struct odbc_dialect any = {access_any};
    static const struct odbc_dialect limiting = {access_any, limit_one};
    static const struct odbc_dialect sqlite = {access_sqlite, limit_one};
    if (odbc_catalog_is_sqlite(odbc))
        return &sqlite;
    return is_postgresql(odbc) || text_starts_with(odbc->product, "MySQL") ? &limiting : &any;
}
