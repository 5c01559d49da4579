#include "source/postgres/type_catalog.h"

enum {
    OID,
    KIND,
    INNER,
    MODIFIER,
    ARRAY_TYPE,
    HAS_BINARY,
    IS_TEXT,
    PARTS,
    ATTRIBUTES,
    LABELS
};

#define KIND_ARRAY 'a'
#define KIND_DOMAIN 'd'
#define KIND_ENUM 'e'

#define PARTS_OF_T                                                                                          \
    "ARRAY(SELECT t.typbasetype WHERE t.typtype = 'd'"                                                      \
    "      UNION ALL SELECT t.typelem WHERE t.typinput = 'array_in'::regproc"                               \
    "      UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)"              \
    "      UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT " \
    "attisdropped)"

static const char types_query[] =
    "WITH RECURSIVE used (oid) AS ("
    "    SELECT unnest('{%s}'::oid[])"
    "    UNION SELECT unnest((SELECT " PARTS_OF_T " FROM pg_type t WHERE t.oid = used.oid)) FROM used)"
    " SELECT t.oid, CASE WHEN t.typtype = 'b' AND t.typinput = 'array_in'::regproc THEN 'a' ELSE t.typtype END,"
    "    CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END, t.typtypmod, t.typarray, t.typsend <> 0,"
    "    (SELECT count(*) = 2 FROM pg_proc WHERE oid IN (t.typsend, t.typoutput) AND prosrc IN ('textsend', "
    "'textout')),"
    "    " PARTS_OF_T ","
    "    ARRAY(SELECT (attnum, atttypid) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum),"
    /* A rename gives a label's row a new xmin, even if a second one restores the name. */
    "    ARRAY(SELECT abs(hashtext(oid || ' ' || xmin)::int8) FROM pg_enum WHERE enumtypid = t.oid)"
    " FROM pg_type t WHERE t.oid = ANY (ARRAY(SELECT oid FROM used))";

bool type_catalog_load(struct pg *pg, const id_list *types, struct type_catalog *catalog, struct error *err)
{
    struct arena arena = {0};
    bool ok = pg_run(pg, err, types_query, id_list_text(types, &arena));
    arena_free(&arena);
    if (!ok)
        return false;
    catalog->server_version = pg->version;
    catalog->rows = pg_take_result(pg);
    for (int row = 0; row < PQntuples(catalog->rows); row++) {
        uint32_t oid = (uint32_t)pg_number(catalog->rows, row, OID);
        int *entry = arena_alloc(&catalog->arena, 1, sizeof *entry);
        *entry = row;
        map_put(&catalog->row_by_oid, MAP_KEY(oid), entry);
    }
    return true;
}

void type_catalog_free(struct type_catalog *catalog)
{
    PQclear(catalog->rows);
    map_free(&catalog->row_by_oid);
    arena_free(&catalog->arena);
}

/* The types were read in the snapshot of the columns, so none is missing. */
static const char *property(const struct type_catalog *catalog, uint32_t oid, int column)
{
    const int *row = map_get(&catalog->row_by_oid, MAP_KEY(oid));
    return row ? pg_text(catalog->rows, *row, column) : "";
}

static int64_t number(const struct type_catalog *catalog, uint32_t oid, int column)
{
    return strtoll(property(catalog, oid, column), NULL, 10);
}

/* Notes what the type's text depends on, and returns whether it and all its parts have a binary form. */
static bool visit(const struct type_catalog *catalog, uint32_t oid, struct table_state *table)
{
    id_list_parse(&table->labels, property(catalog, oid, LABELS));
    table->layout = digest_text(table->layout, property(catalog, oid, ATTRIBUTES));
    bool binary = *property(catalog, oid, HAS_BINARY) == 't';
    id_list parts = {0};
    id_list_parse(&parts, property(catalog, oid, PARTS));
    for (size_t i = 0; i < parts.count; i++)
        binary &= visit(catalog, parts.items[i], table);
    free(parts.items);
    return binary;
}

static void strip_domains(const struct type_catalog *catalog, uint32_t *oid, int32_t *modifier)
{
    while (*property(catalog, *oid, KIND) == KIND_DOMAIN) {
        *modifier = (int32_t)number(catalog, *oid, MODIFIER);
        *oid = (uint32_t)number(catalog, *oid, INNER);
    }
}

static void resolve_scalar(const struct type_catalog *catalog, uint32_t declared, int32_t modifier,
                           struct column_type *column)
{
    uint32_t oid = declared;
    strip_domains(catalog, &oid, &modifier);
    struct pg_mapping mapping = pg_map_type(oid, modifier, catalog->server_version);
    column->type = mapping.type;
    column->state.codec = mapping.codec;
    if (mapping.codec != PG_PRINTED)
        return;

    char kind = *property(catalog, oid, KIND);
    if (*property(catalog, oid, IS_TEXT) == 't') {
        column->state.codec = PG_TEXT;
    } else if (*property(catalog, oid, HAS_BINARY) != 't') {
        column->state.codec = PG_TEXT_ONLY;
    } else {
        /* An array can be an element only inside a domain, and has no array type of its own. */
        uint32_t element = kind == KIND_ARRAY ? declared : oid;
        column->state = (struct column_state){kind == KIND_ENUM ? PG_ENUM : PG_PRINTED, element,
                                              (uint32_t)number(catalog, element, ARRAY_TYPE)};
    }
}

struct column_type type_catalog_resolve(const struct type_catalog *catalog, uint32_t oid, int32_t modifier,
                                        struct table_state *table)
{
    struct column_type column = {.base = oid, .modifier = modifier};
    strip_domains(catalog, &column.base, &column.modifier);
    bool array = *property(catalog, column.base, KIND) == KIND_ARRAY;
    resolve_scalar(catalog, array ? (uint32_t)number(catalog, column.base, INNER) : column.base, column.modifier,
                   &column);
    if (array) {
        column.type.element = column.type.kind;
        column.type.kind = TYPE_LIST;
    }
    column.loggable = visit(catalog, oid, table) || (!array && column.state.codec == PG_TEXT_ONLY);
    return column;
}
