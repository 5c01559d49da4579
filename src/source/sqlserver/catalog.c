#include "source/sqlserver/catalog.h"

/* Each ends with a condition on `t`, and then the order. */
#define OF_TABLES " t.is_ms_shipped = 0 AND t.is_external = 0 AND t.object_id BETWEEN ? AND ? ORDER BY t.object_id"
#define OF_PARTITIONS " FROM sys.partitions p WHERE p.object_id = t.object_id AND p.index_id <= 1"

/* Change data capture refuses memory-optimized tables and clustered columnstores, and cannot follow a column set. */
static const char tables_query[] =
    "SELECT t.object_id, s.name, t.name,"
    " HAS_PERMS_BY_NAME(CONCAT(QUOTENAME(s.name), '.', QUOTENAME(t.name)), 'OBJECT', 'SELECT'),"
    " CASE WHEN t.is_memory_optimized = 1 THEN 'it is memory-optimized'"
    " WHEN EXISTS (SELECT 1 FROM sys.indexes i WHERE i.object_id = t.object_id AND i.type = 5)"
    " THEN 'it is a clustered columnstore'"
    " WHEN EXISTS (SELECT 1 FROM sys.columns c WHERE c.object_id = t.object_id AND c.is_column_set = 1)"
    " THEN 'it has a column set' END,"
    " (SELECT COUNT(*)" OF_PARTITIONS "), (SELECT SUM(p.partition_id % 1000000000039)" OF_PARTITIONS "),"
    " (SELECT SUM(p.rows)" OF_PARTITIONS ")"
    " FROM sys.tables t JOIN sys.schemas s ON s.schema_id = t.schema_id WHERE s.name <> 'cdc' AND" OF_TABLES;

/* The server's own types have ids below 256. The others are aliases, or with system type 240 of an assembly. */
static const char columns_query[] =
    "SELECT t.object_id, c.column_id, c.name, CASE WHEN c.user_type_id < 256 THEN TYPE_NAME(c.user_type_id)"
    " WHEN c.system_type_id = 240 THEN 'assembly' ELSE TYPE_NAME(c.system_type_id) END,"
    " c.max_length, c.precision, c.scale, c.collation_name, c.is_nullable,"
    " CASE WHEN c.is_computed = 1 THEN 'computed' WHEN c.is_column_set = 1 THEN 'a column set'"
    " WHEN c.encryption_type IS NOT NULL THEN 'encrypted' END, c.is_masked"
    " FROM sys.tables t JOIN sys.columns c ON c.object_id = t.object_id WHERE" OF_TABLES ", c.column_id";

static const char keys_query[] =
    "SELECT t.object_id, i.index_id, k.column_id FROM sys.tables t JOIN sys.indexes i ON i.object_id = t.object_id"
    " JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id"
    " WHERE i.is_unique = 1 AND i.has_filter = 0 AND i.is_disabled = 0 AND i.is_hypothetical = 0"
    " AND k.key_ordinal > 0 AND" OF_TABLES ", i.is_primary_key DESC, i.index_id, k.key_ordinal";

/* A table has at most one. The views show a user only the policies whose definitions it may see. */
static const char filters_query[] = "SELECT t.object_id, y.name, " MS_MILLISECONDS_OF "y.modify_date) FROM sys.tables t"
                                    " JOIN sys.security_predicates f ON f.target_object_id = t.object_id"
                                    " JOIN sys.security_policies y ON y.object_id = f.object_id"
                                    " WHERE f.predicate_type = 0 AND y.is_enabled = 1 AND" OF_TABLES;

static const char captured_query[] =
    "SELECT t.object_id, h.object_id, h.capture_instance, " MS_MILLISECONDS_OF "h.create_date), h.start_lsn,"
    " h.partition_switch, (SELECT COUNT(*) FROM sys.columns o WHERE o.object_id = h.object_id"
    " AND o.name = '__$command_id'), c.column_id, c.column_name, c.column_ordinal"
    " FROM sys.tables t JOIN cdc.change_tables h ON h.source_object_id = t.object_id"
    " JOIN cdc.captured_columns c ON c.object_id = h.object_id WHERE" OF_TABLES
    ", h.create_date, h.object_id, c.column_ordinal";

static bool read_part(struct odbc *odbc, const char *query, const uint64_t *id, struct odbc_result *result,
                      struct error *err)
{
    bool ok = odbc_query(
        odbc, ODBC_SQL(query, odbc_integer(id ? (int32_t)*id : 0), odbc_integer(id ? (int32_t)*id : INT32_MAX)), err);
    *result = odbc_take_result(odbc);
    return ok;
}

/* The queries see different moments. Columns come last, so a table that went meanwhile has none, and counts as gone. */
bool ms_catalog_read(struct odbc *odbc, bool uses_log, const uint64_t *id, struct ms_catalog *catalog,
                     struct error *err)
{
    ms_catalog_free(catalog);
    catalog->uses_log = uses_log;
    catalog->fine_times_as_text = odbc->fine_times_as_text;
    const struct ms_server *server = &catalog->server;
    return ms_server_read(odbc, &catalog->server, err) && read_part(odbc, tables_query, id, &catalog->tables, err) &&
           (!uses_log || !server->captures || !server->may_read_changes ||
            read_part(odbc, captured_query, id, &catalog->captured, err)) &&
           read_part(odbc, keys_query, id, &catalog->keys, err) &&
           read_part(odbc, filters_query, id, &catalog->filters, err) &&
           read_part(odbc, columns_query, id, &catalog->columns, err);
}

void ms_catalog_free(struct ms_catalog *catalog)
{
    arena_free(&catalog->server.arena);
    odbc_result_free(&catalog->tables);
    odbc_result_free(&catalog->columns);
    odbc_result_free(&catalog->keys);
    odbc_result_free(&catalog->filters);
    odbc_result_free(&catalog->captured);
}

static size_t first_from(const struct odbc_result *result, uint64_t id)
{
    size_t low = 0;
    for (size_t high = result->rows; low < high;) {
        size_t middle = (low + high) / 2;
        if (ms_table_id(result, middle) < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct row_range ms_catalog_rows(const struct odbc_result *result, uint64_t id)
{
    return (struct row_range){first_from(result, id), first_from(result, id + 1)};
}
