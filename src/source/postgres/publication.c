#include "source/postgres/publication.h"

#include "base/buffer.h"
#include "db/postgres/quote.h"

#define COMMENT_PREFIX "Made by Calve for task "

/* A statement locks each of its tables, and the server has room for a few thousand locks. */
#define TABLES_PER_STATEMENT 200
/* The lock blocks no reads or writes. The wait is long enough for autovacuum to give way. */
#define LOCK_TIMEOUT "5s"
#define REMOVAL_LOCK_TIMEOUT "100ms" /* a checkpoint waits for it, and the next one can try again */

bool publication_read(struct source *source, struct publication *publication, struct error *err)
{
    struct pg *pg = &source->pg;
    if (!pg_run_prepared(
            pg, "publication", source->name, err,
            "SELECT oid, xmin, pg_has_role(pubowner, 'USAGE'), puballtables,"
            "       pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot, %s,"
            "       (SELECT description FROM pg_description WHERE objoid = p.oid AND classoid = p.tableoid)"
            " FROM pg_publication p WHERE pubname = $1",
            pg->version >= 18 ? "pubgencols = 's'" : "false"))
        return false;
    const PGresult *row = pg->result;
    if (!PQntuples(row)) {
        *publication =
            (struct publication){.managed = true, .all_operations = true, .generated_columns = pg->version >= 18};
        return true;
    }
    bool made_here = text_starts_with(pg_text(row, 0, 7), COMMENT_PREFIX);
    *publication = (struct publication){
        .oid = (uint32_t)pg_number(row, 0, 0),
        .version = (uint32_t)pg_number(row, 0, 1),
        .managed = made_here && pg_flag(row, 0, 2),
        .all_tables = pg_flag(row, 0, 3),
        .all_operations = pg_flag(row, 0, 4),
        .via_root = pg_flag(row, 0, 5),
        .generated_columns = pg_flag(row, 0, 6),
    };
    if (made_here)
        snprintf(publication->task_id, sizeof publication->task_id, "%s", pg_text(row, 0, 7) + strlen(COMMENT_PREFIX));
    return true;
}

bool publication_claim(struct source *source, const struct publication *publication, const char *task_id,
                       struct error *err)
{
    struct buffer sql = {0};
    if (!publication->oid)
        buffer_printf(&sql, "CREATE PUBLICATION %s%s;", source->name,
                      publication->generated_columns ? " WITH (publish_generated_columns = stored)" : "");
    char *comment = text_format(COMMENT_PREFIX "%s", task_id);
    buffer_printf(&sql, "COMMENT ON PUBLICATION %s IS ", source->name);
    pg_quote_text(&sql, bytes_of_text(comment));
    bool ok = pg_run(&source->pg, err, "%s", buffer_text(&sql));
    free(comment);
    buffer_free(&sql);
    return ok || error_wrap(err, "making the publication %s", source->name);
}

/* Applies ADD or DROP to the relations `c` that meet a condition, in which `listed` says whether one is a member. */
static bool alter(struct source *source, const char *action, const char *condition, const char *patience,
                  struct error *err)
{
    struct pg *pg = &source->pg;
    if (!pg_run(pg, err,
                "SELECT string_agg('ONLY ' || oid::regclass, ', ') FROM ("
                "    SELECT oid, (row_number() OVER () - 1) / %d AS statement FROM ("
                "        SELECT oid, oid IN (SELECT prrelid FROM pg_publication_rel JOIN pg_publication p"
                "                            ON p.oid = prpubid WHERE pubname = '%s') AS listed FROM pg_class) c"
                "    WHERE %s) chosen GROUP BY statement",
                TABLES_PER_STATEMENT, source->name, condition))
        return false;
    PGresult *lists = pg_take_result(pg);
    bool ok = true;
    for (int i = 0; ok && i < PQntuples(lists); i++)
        ok = pg_run(pg, err, "SET LOCAL lock_timeout = '%s'; ALTER PUBLICATION %s %s TABLE %s", patience, source->name,
                    action, pg_text(lists, i, 0));
    PQclear(lists);
    if (!ok && text_equal(pg->sqlstate, "55P03"))
        return error_set(err, ERROR_TRANSIENT,
                         "the publication %s cannot be changed while a VACUUM or a schema change holds one of the "
                         "tables. Wait until that has ended",
                         source->name);
    return ok || error_wrap(err, "changing the publication %s", source->name);
}

static bool alter_by_list(struct source *source, const char *action, const char *test, const id_list *relations,
                          struct error *err)
{
    struct arena arena = {0};
    bool ok = alter(source, action, arena_format(&arena, "%s ('%s'::oid[])", test, id_list_array(relations, &arena)),
                    LOCK_TIMEOUT, err);
    arena_free(&arena);
    return ok;
}

bool publication_add(struct source *source, const id_list *relations, struct error *err)
{
    return alter_by_list(source, "ADD", "NOT listed AND oid = ANY", relations, err);
}

bool publication_keep(struct source *source, const id_list *relations, struct error *err)
{
    return alter_by_list(source, "DROP", "listed AND oid <> ALL", relations, err);
}

bool publication_remove(struct source *source, uint32_t table, struct error *err)
{
    char condition[96];
    snprintf(condition, sizeof condition, "listed AND coalesce(pg_partition_root(oid)::oid, oid) = '%u'", table);
    return alter(source, "DROP", condition, REMOVAL_LOCK_TIMEOUT, err);
}
