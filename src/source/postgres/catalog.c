#include "source/postgres/catalog.h"

static const char tables_query[] =
    "SELECT c.oid, nspname, relname, relnatts, quote_ident(current_user)"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
    " WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't' %s"
    "   AND nspname NOT LIKE 'pg\\_%%' AND nspname <> 'information_schema'"
    "   AND NOT (nspname = 'repack' AND relname ~ '^(log|table)_[0-9]+$')"
    "   AND (SELECT count(*) = 0 FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')"
    " ORDER BY nspname, relname";

static const char columns_query[] =
    "SELECT attrelid, attnum, atttypid, atttypmod, attname, format_type(atttypid, atttypmod), attgenerated, xmin,"
    "       CASE WHEN atthasdef THEN (SELECT oid FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) END"
    " FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped"
    " ORDER BY attrelid, attnum";

#define KEY_OF_I "(i.indkey::int2[])[0:i.indnkeyatts - 1]"

/*
 * REINDEX replaces an index's file but keeps its constraint, and a longer varchar does the opposite. Version 18 has NOT
 * NULL that is not validated.
 */
static const char keys_query[] =
    "SELECT indrelid, " KEY_OF_I ", (SELECT quote_ident(relname) FROM pg_class WHERE oid = indexrelid),"
    "       coalesce((SELECT min(oid) FROM pg_constraint"
    "                 WHERE conrelid = indrelid AND conindid = indexrelid AND contype IN ('p', 'u')), indexrelid),"
    "       (SELECT relfilenode FROM pg_class WHERE oid = indexrelid), indisprimary"
    " FROM pg_index i WHERE indrelid = ANY ($1::oid[])"
    "   AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL"
    "   AND (SELECT bool_and(attnotnull AND attgenerated = '') FROM pg_attribute"
    "        WHERE attrelid = indrelid AND attnum = ANY (" KEY_OF_I "))"
    "   AND (SELECT count(*) = 0 FROM pg_constraint"
    "        WHERE conrelid = indrelid AND contype = 'n' AND NOT convalidated AND conkey && " KEY_OF_I ")"
    " ORDER BY indisreplident DESC, indisprimary DESC, 4";

#define NAMES_OF(relation)                                              \
    "ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = " relation \
    " AND attnum > 0 AND NOT attisdropped ORDER BY attnum)"

/*
 * pg_partition_tree and pg_publication_tables would lock the tables. `path` leads from the root to the relation, and
 * OFFSET 0 keeps a look-up by oid from being planned as anything else.
 *
 * ATTACH and DETACH replace the row of every column but the system's own. So a partition was created as one if the
 * statement that wrote the row of its ctid also wrote that of another column.
 */
static const char relations_query[] =
    "WITH RECURSIVE tree (oid, path, attachment) AS ("
    "    SELECT oid, ARRAY[oid], '' FROM unnest($1::oid[]) oid"
    "    UNION ALL SELECT inhrelid, path || inhrelid, i.xmin::text FROM tree,"
    "        LATERAL (SELECT xmin, * FROM pg_inherits WHERE inhparent = tree.oid OFFSET 0) i"
    "    WHERE NOT inhdetachpending AND (SELECT relispartition FROM pg_class WHERE oid = inhrelid))"
    " SELECT path[1], c.oid, relfilenode, reltoastrelid, c.oid::regclass, relkind, relpersistence = 'u',"
    "    pg_has_role(relowner, 'USAGE'), relreplident = 'f',"
    "    (SELECT ARRAY(SELECT (SELECT attnum FROM pg_attribute WHERE attrelid = path[1] AND attname = a.attname)"
    "                  FROM pg_attribute a WHERE attrelid = c.oid AND attnum = ANY (" KEY_OF_I "))"
    "     FROM pg_index i WHERE indrelid = c.oid AND indisvalid AND indimmediate"
    "       AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END),"
    "    attachment, listed.own, least(listed.above, %s), listed.filtered, relowner::regrole,"
    "    CASE WHEN relispartition THEN (SELECT bool_or(a.xmin = s.xmin AND a.cmin = s.cmin) FROM pg_attribute a,"
    "        (SELECT xmin, cmin FROM pg_attribute WHERE attrelid = c.oid AND attnum = -1 OFFSET 0) s"
    "        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) END,"
    "    CASE WHEN relispartition THEN " NAMES_OF("c.oid") " <> " NAMES_OF(
        "path[1]") " END"
                   " FROM tree, LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid OFFSET 0) c,"
                   "    LATERAL (SELECT min(oid) FILTER (WHERE prrelid = c.oid) AS own,"
                   "                    min(oid) FILTER (WHERE prrelid <> c.oid) AS above, bool_or(%s) AS filtered"
                   "        FROM unnest(path) step, LATERAL (SELECT * FROM pg_publication_rel WHERE prrelid = step "
                   "OFFSET 0) entry"
                   "        WHERE prpubid = (SELECT oid FROM pg_publication WHERE pubname = '%s')) listed"
                   " ORDER BY c.oid <> path[1], c.oid";

/* Both came with version 15. */
static const char schemas_expression[] =
    "(SELECT min(oid) FROM pg_publication_namespace"
    " WHERE pnpubid = (SELECT oid FROM pg_publication WHERE pubname = '%s')"
    "   AND pnnspid = ANY (ARRAY(SELECT relnamespace FROM pg_class WHERE oid = ANY (path))))";
static const char filtered_expression[] = "prqual IS NOT NULL OR prattrs IS NOT NULL";

struct reading {
    struct source *source;
    struct catalog *catalog;
    struct map table_by_oid;
    id_list oids, types;
    struct arena arena;
};

static const PGresult *keep_result(struct reading *reading)
{
    PGresult *result = pg_take_result(&reading->source->pg);
    ARRAY_PUSH(reading->catalog->results, result);
    return result;
}

static uint32_t id_at(const PGresult *rows, int row, int column)
{
    return (uint32_t)pg_number(rows, row, column);
}

/* Every query's first column names the table. */
static struct catalog_table *table_of(const struct reading *reading, const PGresult *rows, int row)
{
    uint32_t oid = id_at(rows, row, 0);
    return map_get(&reading->table_by_oid, MAP_KEY(oid));
}

static bool read_tables(struct reading *reading, struct selector selector, const id_list *only, struct error *err)
{
    struct pg *pg = &reading->source->pg;
    struct catalog *catalog = reading->catalog;
    if (only ? !pg_run_prepared(pg, "tables", id_list_array(only, &reading->arena), err, tables_query,
                                "AND c.oid = ANY ($1::oid[])")
             : !pg_run(pg, err, tables_query, ""))
        return false;
    const PGresult *rows = keep_result(reading);
    for (int row = 0; row < PQntuples(rows); row++) {
        struct catalog_table table = {id_at(rows, row, 0), pg_text(rows, row, 1), pg_text(rows, row, 2),
                                      id_at(rows, row, 3)};
        catalog->role = pg_text(rows, row, 4);
        if (only || selector.selects(selector.self, table.space, table.name)) {
            ARRAY_PUSH(catalog->tables, table);
            ARRAY_PUSH(reading->oids, table.oid);
        }
    }
    for (size_t i = 0; i < catalog->tables.count; i++)
        map_put(&reading->table_by_oid, MAP_KEY(catalog->tables.items[i].oid), &catalog->tables.items[i]);
    return true;
}

static bool read_columns(struct reading *reading, const char *oids, struct error *err)
{
    if (!pg_run_prepared(&reading->source->pg, "columns", oids, err, columns_query))
        return false;
    const PGresult *rows = keep_result(reading);
    for (int row = 0; row < PQntuples(rows); row++) {
        struct catalog_column column = {
            .number = id_at(rows, row, 1),
            .type = id_at(rows, row, 2),
            .modifier = (int32_t)pg_number(rows, row, 3),
            .name = pg_text(rows, row, 4),
            .native = pg_text(rows, row, 5),
            .generated = *pg_text(rows, row, 6),
            .version = id_at(rows, row, 7),
            .default_id = id_at(rows, row, 8),
        };
        struct catalog_table *table = table_of(reading, rows, row);
        ARRAY_PUSH(table->columns, column);
        ARRAY_PUSH(reading->types, column.type);
    }
    id_list_sort(&reading->types);
    return type_catalog_load(&reading->source->pg, &reading->types, &reading->catalog->types, err);
}

static bool read_keys(struct reading *reading, const char *oids, struct error *err)
{
    if (!pg_run_prepared(&reading->source->pg, "keys", oids, err, keys_query))
        return false;
    const PGresult *rows = keep_result(reading);
    for (int row = 0; row < PQntuples(rows); row++) {
        struct catalog_key key = {.index = pg_text(rows, row, 2),
                                  .constraint = id_at(rows, row, 3),
                                  .file = id_at(rows, row, 4),
                                  .primary = pg_flag(rows, row, 5)};
        id_list_parse(&key.columns, pg_text(rows, row, 1));
        struct catalog_table *table = table_of(reading, rows, row);
        ARRAY_PUSH(table->keys, key);
    }
    return true;
}

/*
 * Version 14 remembers that a table is not published, and does not look again when it is attached to one that is. An
 * entry of its own makes it look.
 */
static void discount_covers(struct catalog_table *table)
{
    bool attached_branch = false;
    for (size_t i = 1; i < table->relations.count; i++)
        attached_branch |= table->relations.items[i].state.partitioned && !table->relations.items[i].state.born;
    for (size_t i = 1; i < table->relations.count; i++) {
        struct catalog_relation *partition = &table->relations.items[i];
        partition->unheeded = attached_branch || !partition->state.born;
        if (partition->unheeded)
            partition->state.cover = 0;
    }
}

static bool read_relations(struct reading *reading, const char *oids, struct error *err)
{
    struct pg *pg = &reading->source->pg;
    const struct publication *publication = &reading->catalog->publication;
    const char *name = reading->source->name;
    bool modern = pg->version >= 15;
    if (!pg_run_prepared(pg, "relations", oids, err, relations_query,
                         modern ? arena_format(&reading->arena, schemas_expression, name) : "NULL",
                         modern ? filtered_expression : "false", name))
        return false;
    const PGresult *rows = keep_result(reading);
    for (int row = 0; row < PQntuples(rows); row++) {
        struct catalog_relation relation = {
            .name = pg_text(rows, row, 4),
            .kind = *pg_text(rows, row, 5),
            .unlogged = pg_flag(rows, row, 6),
            .owned = pg_flag(rows, row, 7),
            .full_identity = pg_flag(rows, row, 8),
            .filtered = pg_flag(rows, row, 13),
            .owner = pg_text(rows, row, 14),
        };
        relation.state = (struct relation_state){
            .oid = id_at(rows, row, 1),
            .file = id_at(rows, row, 2),
            .toast = id_at(rows, row, 3),
            .listing = id_at(rows, row, 11),
            .cover = publication->all_tables ? publication->oid : id_at(rows, row, 12),
            .partitioned = relation.kind == 'p',
            .attachment = id_at(rows, row, 10),
            .born = pg_flag(rows, row, 15),
            .shuffled = pg_flag(rows, row, 16),
        };
        id_list_parse(&relation.identity, pg_text(rows, row, 9));
        struct catalog_table *table = table_of(reading, rows, row);
        ARRAY_PUSH(table->relations, relation);
    }
    for (size_t i = 0; !modern && !publication->all_tables && i < reading->catalog->tables.count; i++)
        discount_covers(&reading->catalog->tables.items[i]);
    return true;
}

bool catalog_query(struct source *source, struct selector selector, const id_list *only, struct catalog *catalog,
                   struct error *err)
{
    struct reading reading = {source, catalog};
    /* The queries look up each table's rows in turn. With old statistics, each look-up could scan a whole catalog. */
    bool ok = pg_run(&source->pg, err, "SET LOCAL enable_seqscan = off") &&
              (!source->config->uses_log || publication_read(source, &catalog->publication, err)) &&
              read_tables(&reading, selector, only, err);
    if (ok && reading.oids.count) {
        const char *oids = id_list_array(&reading.oids, &reading.arena);
        ok = read_columns(&reading, oids, err) && read_keys(&reading, oids, err) && read_relations(&reading, oids, err);
    }
    map_free(&reading.table_by_oid);
    free(reading.oids.items);
    free(reading.types.items);
    arena_free(&reading.arena);
    return ok || error_wrap(err, "reading the source's catalog");
}

bool catalog_read(struct source *source, struct selector selector, const id_list *only, struct catalog *catalog,
                  struct error *err)
{
    bool ok = session_begin_read(source, VIEW_STEADY, NULL, err) && catalog_query(source, selector, only, catalog, err);
    return session_end_read(source, ok, err);
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->tables.count; i++) {
        struct catalog_table *table = &catalog->tables.items[i];
        for (size_t j = 0; j < table->keys.count; j++)
            free(table->keys.items[j].columns.items);
        for (size_t j = 0; j < table->relations.count; j++)
            free(table->relations.items[j].identity.items);
        free(table->columns.items);
        free(table->keys.items);
        free(table->relations.items);
    }
    for (size_t i = 0; i < catalog->results.count; i++)
        PQclear(catalog->results.items[i]);
    type_catalog_free(&catalog->types);
    free(catalog->tables.items);
    free(catalog->results.items);
    *catalog = (struct catalog){0};
}
