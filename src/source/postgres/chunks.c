#include "source/postgres/chunks.h"

#include "source/sql/ranges.h"

enum {
    RELATION,
    FILE_ID,
    PAGES,
    PAGE_SIZE,
    ROWS
};

/* The statistics may be old, so they give only the rows of a page. */
static const char leaves_query[] =
    "SELECT oid, pg_relation_filenode(oid), pages, size,"
    "       (pages * CASE WHEN relpages > 0 AND reltuples > 0 THEN reltuples / relpages ELSE 0 END)::int8"
    " FROM pg_class, LATERAL (SELECT current_setting('block_size')::int AS size) s,"
    "      LATERAL (SELECT pg_relation_size(oid) / size AS pages OFFSET 0) p"
    " WHERE relkind = 'r' AND oid = ANY ('%u'::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree('%u')))"
    " ORDER BY oid";

static char *chunk_text(struct chunk chunk)
{
    return text_format("%u:%u:%u:%u", chunk.relation, chunk.file, chunk.first, chunk.end);
}

bool chunk_parse(const char *text, struct chunk *chunk, struct error *err)
{
    uint32_t *parts[] = {&chunk->relation, &chunk->file, &chunk->first, &chunk->end};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *end;
        *parts[i] = (uint32_t)strtoul(text, &end, 10);
        if (end == text || *end != (i + 1 < COUNT_OF(parts) ? ':' : 0))
            return error_set(err, ERROR_STALE, "the stored plan of the copy cannot be read");
        text = end + 1;
    }
    return true;
}

static bool same_leaves(const PGresult *leaves, const id_list *expected)
{
    bool same = (size_t)PQntuples(leaves) == expected->count;
    for (int i = 0; same && i < PQntuples(leaves); i++)
        same = pg_number(leaves, i, RELATION) == expected->items[i] && !PQgetisnull(leaves, i, PAGES);
    return same;
}

static void split(const PGresult *leaves, struct chunking chunking, struct plan *plan)
{
    uint64_t all_pages = 0;
    for (int i = 0; i < PQntuples(leaves); i++) {
        all_pages += (uint64_t)pg_number(leaves, i, PAGES);
        plan->estimated_rows += pg_number(leaves, i, ROWS);
    }
    uint64_t bytes = all_pages * (uint64_t)pg_number(leaves, 0, PAGE_SIZE);
    uint64_t wanted = ranges_wanted(bytes, chunking.chunk_bytes, chunking.sessions);

    for (int i = 0; i < PQntuples(leaves); i++) {
        uint64_t pages = (uint64_t)pg_number(leaves, i, PAGES);
        uint64_t share = all_pages ? (wanted * pages + all_pages - 1) / all_pages : 0;
        uint64_t count = MAX(MIN(share, pages), 1);
        for (uint64_t n = 0; n < count; n++) {
            struct chunk chunk = {(uint32_t)pg_number(leaves, i, RELATION), (uint32_t)pg_number(leaves, i, FILE_ID),
                                  (uint32_t)(pages * n / count),
                                  n + 1 < count ? (uint32_t)(pages * (n + 1) / count) : 0};
            ARRAY_PUSH(plan->chunks, chunk_text(chunk));
        }
    }
}

bool chunks_plan(struct source *source, const struct schema *table, struct chunking chunking, struct plan *plan,
                 struct error *err)
{
    struct pg *pg = &source->pg;
    uint32_t oid = (uint32_t)table->table;
    *plan = (struct plan){0};
    id_list leaves = {0};
    if (!table_leaves(table, &leaves, err))
        return false;
    bool ok = session_begin_read(source, VIEW_LATEST, NULL, err) &&
              (pg_run(pg, err, leaves_query, oid, oid) || session_table_failed(source, err)) &&
              (same_leaves(pg->result, &leaves) ||
               error_set(err, ERROR_STALE, "the table was dropped, or its partitions changed"));
    if (ok && leaves.count)
        split(pg->result, chunking, plan);
    else if (ok) /* a partitioned table without partitions, which has no file */
        ARRAY_PUSH(plan->chunks, chunk_text((struct chunk){.relation = oid}));
    free(leaves.items);
    ok = session_end_read(source, ok, err);
    if (!ok)
        text_list_clear(&plan->chunks);
    return ok;
}
