#include "source/postgres/listing.h"

#include "source/postgres/describe.h"

/* A row that is written has the xmin of a transaction that no earlier row had, and one that goes lowers the count. */
#define ROWS_OF(rows) "(SELECT count(*) || ':' || coalesce(sum(hashtextextended(xmin::text, 0)), 0) FROM " rows "),"
#define LASTING(relation) " " relation " NOT IN (SELECT oid FROM temporary)"

/* Covers every row that catalog.c reads, and leaves out temporary tables, which may come and go all the time. */
// clang-format off
static const char digest_query[] =
    "WITH temporary AS MATERIALIZED (SELECT oid, reltype FROM pg_class WHERE relpersistence = 't')"
    " SELECT concat_ws(' ',"
    ROWS_OF("pg_class WHERE relpersistence <> 't'")
    ROWS_OF("pg_attribute WHERE attnum > 0 AND" LASTING("attrelid"))
    ROWS_OF("pg_attrdef WHERE" LASTING("adrelid"))
    ROWS_OF("pg_index WHERE" LASTING("indrelid"))
    ROWS_OF("pg_constraint WHERE" LASTING("conrelid"))
    ROWS_OF("pg_type WHERE typelem NOT IN (SELECT reltype FROM temporary WHERE reltype <> 0) AND" LASTING("typrelid"))
    ROWS_OF("pg_enum")
    ROWS_OF("pg_inherits")
    ROWS_OF("pg_namespace")
    ROWS_OF("pg_depend WHERE refclassid = 'pg_extension'::regclass")
    ROWS_OF("pg_description WHERE classoid = 'pg_publication'::regclass")
    ROWS_OF("pg_publication")
    ROWS_OF("pg_publication_rel")
    "%s (SELECT sum(hashtextextended(concat(oid, rolname, pg_has_role(oid, 'USAGE')), 0)) FROM pg_roles))";
// clang-format on

void listing_clear(struct listing *listing)
{
    schema_list_clear(&listing->tables);
    free(listing->snapshot);
    free(listing->digest);
    free(listing->names.items);
    arena_free(&listing->arena);
    *listing = (struct listing){0};
}

struct recording {
    struct listing *listing;
    struct selector selector;
};

static bool record_choice(const void *self, const char *space, const char *name)
{
    const struct recording *recording = self;
    struct listing *listing = recording->listing;
    struct listed_name choice = {arena_text(&listing->arena, space), arena_text(&listing->arena, name),
                                 recording->selector.selects(recording->selector.self, space, name)};
    ARRAY_PUSH(listing->names, choice);
    return choice.selected;
}

static bool chooses_the_same(const struct listing *listing, struct selector selector)
{
    for (size_t i = 0; i < listing->names.count; i++) {
        const struct listed_name *choice = &listing->names.items[i];
        if (selector.selects(selector.self, choice->space, choice->name) != choice->selected)
            return false;
    }
    return true;
}

static bool describe_all(struct source *source, struct selector selector, struct error *err)
{
    struct listing *listing = &source->listing;
    struct recording recording = {listing, selector};
    struct catalog catalog = {0};
    bool ok = catalog_query(source, (struct selector){record_choice, &recording}, NULL, &catalog, err);
    for (size_t i = 0; ok && i < catalog.tables.count; i++)
        ARRAY_PUSH(listing->tables, describe_table(source, &catalog, &catalog.tables.items[i], NULL));
    catalog_free(&catalog);
    return ok;
}

/*
 * Everything is read in one snapshot. If that is the last one again, nothing at all has been committed since; but on a
 * standby, its text leaves out the transactions that are running.
 */
static bool refresh(struct source *source, struct selector selector, char **snapshot, char **digest, struct error *err)
{
    struct pg *pg = &source->pg;
    struct listing *listing = &source->listing;
    if (!pg_run(pg, err, "SELECT concat(pg_current_snapshot(), CASE WHEN pg_is_in_recovery() THEN now() END)"))
        return false;
    *snapshot = text_copy(pg_text(pg->result, 0, 0));
    if (text_equal(*snapshot, listing->snapshot)) {
        *digest = text_copy(listing->digest);
        return true;
    }
    if (!pg_run(pg, err, digest_query, pg->version >= 15 ? ROWS_OF("pg_publication_namespace") : ""))
        return false;
    *digest = text_copy(pg_text(pg->result, 0, 0));
    if (text_equal(*digest, listing->digest))
        return true;
    listing_clear(listing);
    return describe_all(source, selector, err);
}

bool listing_tables(struct source *source, struct selector selector, schema_list *tables, struct error *err)
{
    struct listing *listing = &source->listing;
    if (!chooses_the_same(listing, selector))
        listing_clear(listing);
    char *snapshot = NULL;
    char *digest = NULL;
    bool ok = session_begin_read(source, VIEW_STEADY, NULL, err) && refresh(source, selector, &snapshot, &digest, err);
    ok = session_end_read(source, ok, err);
    text_replace(&listing->snapshot, snapshot);
    text_replace(&listing->digest, digest);
    free(snapshot);
    free(digest);
    if (!ok)
        listing_clear(listing);
    for (size_t i = 0; i < listing->tables.count; i++)
        ARRAY_PUSH(*tables, schema_retain(listing->tables.items[i]));
    return ok;
}
