#include "source/postgres/type_catalog.h"

#include <xxhash.h>

#include "source/postgres/labels.h"

enum {
    OID,
    KIND,
    INNER,
    MODIFIER,
    ARRAY_TYPE,
    HAS_BINARY,
    IS_TEXT,
    PARTS,
    ATTRIBUTES
};

#define KIND_ARRAY 'a'
#define KIND_COMPOSITE 'c'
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
    "    SELECT unnest($1::oid[])"
    "    UNION SELECT unnest((SELECT " PARTS_OF_T " FROM pg_type t WHERE t.oid = used.oid)) FROM used)"
    " SELECT t.oid, CASE WHEN t.typtype = 'b' AND t.typinput = 'array_in'::regproc THEN 'a' ELSE t.typtype END,"
    "    CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END, t.typtypmod, t.typarray, t.typsend <> 0,"
    "    (SELECT count(*) = 2 FROM pg_proc WHERE oid IN (t.typsend, t.typoutput) AND prosrc IN ('textsend', "
    "'textout')),"
    "    " PARTS_OF_T ","
    "    ARRAY(SELECT (attnum, atttypid) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum)"
    " FROM pg_type t WHERE t.oid = ANY (ARRAY(SELECT oid FROM used))";

/*
 * A rename gives a label's row a new xmin, even if a second one restores the name. The row that ties the array type to
 * the enum is never replaced, and CREATE TYPE writes it after the labels.
 */
static const char labels_query[] =
    "SELECT enumtypid, enumlabel, e.oid, e.xmin, (SELECT bool_or(d.xmin = e.xmin AND"
    "        e.cmin::text::int8 <= d.cmin::text::int8) FROM pg_depend d"
    "    WHERE refclassid = 'pg_type'::regclass AND refobjid = enumtypid AND classid = refclassid AND deptype = 'i')"
    " FROM pg_enum e WHERE enumtypid = ANY ($1::oid[]) ORDER BY enumtypid, e.oid";

static bool load_labels(struct pg *pg, const id_list *enums, struct type_catalog *catalog, struct error *err)
{
    if (!pg_run_prepared(pg, "labels", id_list_array(enums, &catalog->arena), err, labels_query))
        return false;
    const PGresult *rows = pg->result;
    for (int row = 0; row < PQntuples(rows); row++) {
        struct label_state label = {
            .type = (uint32_t)pg_number(rows, row, 0),
            .text = label_digest(bytes_of_text(pg_text(rows, row, 1))),
            .oid = (uint32_t)pg_number(rows, row, 2),
            .version = (uint32_t)pg_number(rows, row, 3),
            .original = pg_flag(rows, row, 4),
        };
        ARRAY_PUSH(catalog->labels, label);
    }
    return true;
}

bool type_catalog_load(struct pg *pg, const id_list *types, struct type_catalog *catalog, struct error *err)
{
    if (!pg_run_prepared(pg, "types", id_list_array(types, &catalog->arena), err, types_query))
        return false;
    catalog->server_version = pg->version;
    catalog->rows = pg_take_result(pg);
    id_list enums = {0};
    for (int row = 0; row < PQntuples(catalog->rows); row++) {
        uint32_t oid = (uint32_t)pg_number(catalog->rows, row, OID);
        int *entry = arena_alloc(&catalog->arena, 1, sizeof *entry);
        *entry = row;
        map_put(&catalog->row_by_oid, MAP_KEY(oid), entry);
        if (*pg_text(catalog->rows, row, KIND) == KIND_ENUM)
            ARRAY_PUSH(enums, oid);
    }
    bool ok = !enums.count || load_labels(pg, &enums, catalog, err);
    free(enums.items);
    return ok;
}

void type_catalog_free(struct type_catalog *catalog)
{
    PQclear(catalog->rows);
    free(catalog->labels.items);
    map_free(&catalog->row_by_oid);
    arena_free(&catalog->arena);
}

static const char *property(const struct type_catalog *catalog, uint32_t oid, int column)
{
    const int *row = map_get(&catalog->row_by_oid, MAP_KEY(oid));
    return row ? pg_text(catalog->rows, *row, column) : "";
}

static int64_t number(const struct type_catalog *catalog, uint32_t oid, int column)
{
    return strtoll(property(catalog, oid, column), NULL, 10);
}

/* The index of the enum's first label, if it has any. */
static size_t first_label(const struct type_catalog *catalog, uint32_t oid)
{
    size_t low = 0;
    for (size_t high = catalog->labels.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (catalog->labels.items[middle].type < oid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void type_catalog_labels(const struct type_catalog *catalog, uint32_t oid, struct table_state *table)
{
    for (size_t i = first_label(catalog, oid); i < catalog->labels.count && catalog->labels.items[i].type == oid; i++)
        ARRAY_PUSH(table->labels, catalog->labels.items[i]);
}

/* Digests what the type's text depends on, and returns whether it and all its parts have a binary form. */
static bool visit(const struct type_catalog *catalog, uint32_t oid, uint32_t *digest)
{
    for (size_t i = first_label(catalog, oid); i < catalog->labels.count && catalog->labels.items[i].type == oid; i++)
        *digest = XXH32(&catalog->labels.items[i], sizeof *catalog->labels.items, *digest);
    const char *attributes = property(catalog, oid, ATTRIBUTES);
    if (*property(catalog, oid, KIND) == KIND_COMPOSITE)
        *digest = XXH32(attributes, strlen(attributes), *digest);
    bool binary = *property(catalog, oid, HAS_BINARY) == 't';
    id_list parts = {0};
    id_list_parse(&parts, property(catalog, oid, PARTS));
    for (size_t i = 0; i < parts.count; i++)
        binary &= visit(catalog, parts.items[i], digest);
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
    if (!kind) {
        column->state.codec = PG_BYTES;
        column->type.kind = TYPE_BINARY;
    } else if (*property(catalog, oid, IS_TEXT) == 't') {
        column->state.codec = PG_TEXT;
    } else if (*property(catalog, oid, HAS_BINARY) != 't') {
        column->state.codec = PG_TEXT_ONLY;
    } else {
        /* An array can be an element only inside a domain, and has no array type of its own. */
        uint32_t element = kind == KIND_ARRAY ? declared : oid;
        column->state.codec = kind == KIND_ENUM ? PG_ENUM : PG_PRINTED;
        column->state.type = element;
        column->state.array_type = (uint32_t)number(catalog, element, ARRAY_TYPE);
    }
}

struct column_type type_catalog_resolve(const struct type_catalog *catalog, uint32_t oid, int32_t modifier)
{
    struct column_type column = {.state = {.declared = oid, .modifier = (uint32_t)modifier}};
    uint32_t base = oid;
    strip_domains(catalog, &base, &modifier);
    column.state.base = base;
    column.state.base_modifier = (uint32_t)modifier;
    bool array = *property(catalog, base, KIND) == KIND_ARRAY;
    resolve_scalar(catalog, array ? (uint32_t)number(catalog, base, INNER) : base, modifier, &column);
    if (array) {
        column.type.element = column.type.kind;
        column.type.kind = TYPE_LIST;
    }
    uint32_t parts = 0;
    column.loggable = visit(catalog, oid, &parts) || (!array && column.state.codec == PG_TEXT_ONLY);
    column.state.parts = column.state.codec == PG_ENUM ? 0 : parts;
    return column;
}
