#include "source/postgres/session.h"

#include "base/log.h"
#include "db/postgres/errors.h"
#include "source/postgres/position.h"

#define LONGEST_NAME 63
/* By this round of pg_pause, about three seconds have passed. */
#define PATIENT_ROUNDS 19

char *session_object_name(const struct source_config *config)
{
    return text_format("calve_%s", config->task);
}

bool session_connect(const struct source_config *config, bool replication, const struct latch *cancel, struct pg *pg,
                     struct error *err)
{
    char *name = session_object_name(config);
    bool ok = strlen(name) <= LONGEST_NAME || !config->uses_log ||
              error_set(err, ERROR_USAGE, "%s is too long for a replication slot. Give the task a shorter name", name);
    ok = ok && pg_connect(config->options, "source", name, replication, cancel, pg, err);
    free(name);
    return ok;
}

bool session_open(const struct source_config *config, const struct latch *cancel, struct source **source,
                  struct error *err)
{
    struct source *opened = memory_alloc(sizeof *opened);
    *opened = (struct source){.config = config, .name = session_object_name(config)};
    /* Our commits must reach the log at once, and must not wait for a standby. */
    if (!session_connect(config, false, cancel, &opened->pg, err) ||
        !pg_run(&opened->pg, err, "SET synchronous_commit = local")) {
        session_close(opened);
        return false;
    }
    *source = opened;
    return true;
}

void session_close(struct source *source)
{
    if (!source)
        return;
    pg_close(&source->pg);
    free(source->name);
    free(source->frozen);
    listing_clear(&source->listing);
    free(source);
}

bool session_identify(struct source *source, char **identity, struct error *err)
{
    if (!pg_run(&source->pg, err,
                "SELECT format('postgres:%%s:%%s', system_identifier, oid) FROM pg_control_system(), pg_database"
                " WHERE datname = current_database()"))
        return false;
    *identity = text_copy(pg_text(source->pg.result, 0, 0));
    return true;
}

/*
 * A frozen session reads inside a savepoint. If it kept its locks, an ALTER TABLE would queue behind it, our other
 * sessions and the application behind that, and the copy would never end.
 */
bool session_begin_read(struct source *source, enum view view, const char *snapshot, struct error *err)
{
    struct pg *pg = &source->pg;
    if (source->frozen)
        return pg_run(pg, err, "SAVEPOINT reading");
    if (!snapshot)
        return pg_run(pg, err, "BEGIN READ ONLY%s", view == VIEW_STEADY ? " ISOLATION LEVEL REPEATABLE READ" : "");
    if (pg_run(pg, err, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '%.*s'",
               (int)strspn(snapshot, "0123456789ABCDEF-"), snapshot))
        return true;
    if (err->kind == ERROR_FAILED)
        err->kind = ERROR_TRANSIENT;
    pg->sqlstate[0] = 0;
    return error_wrap(err, "the session that held the copy's snapshot has ended");
}

bool session_end_read(struct source *source, bool ok, struct error *err)
{
    PGTransactionStatusType status = PQtransactionStatus(source->pg.conn);
    if (!ok && status != PQTRANS_INTRANS && status != PQTRANS_INERROR)
        return false;
    return pg_run(&source->pg, err, source->frozen ? "ROLLBACK TO reading; RELEASE reading" : "ROLLBACK") && ok;
}

bool session_table_failed(const struct source *source, struct error *err)
{
    const char *sqlstate = source->pg.sqlstate;
    if (err->kind != ERROR_FAILED || !*sqlstate)
        return false;
    /* A table, column, schema or type is gone, or the table was published meanwhile. */
    if (pg_state_in(sqlstate, "42P01 42703 3F000 42704 42710"))
        return error_set(err, ERROR_STALE, "the table changed: %s", err->message);
    if (pg_state_in(sqlstate, "42501"))
        return error_set(err, ERROR_TABLE, "%s. `calve check` gives the statement that grants the access",
                         err->message);
    return error_set(err, ERROR_TABLE, "%s. Fix that in the source, or exclude the table", err->message);
}

bool session_freeze(struct source *source, const struct schema *table, char **snapshot, struct error *err)
{
    (void)table;
    if (!pg_run(&source->pg, err,
                "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ;"
                "SELECT pg_export_snapshot() || ' ' || pg_current_snapshot()"))
        return false;
    text_replace(&source->frozen, pg_text(source->pg.result, 0, 0));
    *snapshot = text_copy(source->frozen);
    return true;
}

bool session_thaw(struct source *source, struct error *err)
{
    text_replace(&source->frozen, NULL);
    return pg_run(&source->pg, err, "ROLLBACK");
}

bool session_position(struct source *source, uint64_t lsn, char **position, struct error *err)
{
    /* The name of a log file starts with its timeline. */
    if (!pg_run(&source->pg, err, "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"))
        return false;
    *position = position_text((struct position){(uint32_t)strtoul(pg_text(source->pg.result, 0, 0), NULL, 16), lsn});
    return true;
}

/* The current LSN could lie before a visible asynchronous commit, or where no commit ever follows. Ours does neither.
 */
bool session_locate(struct source *source, char **position, struct error *err)
{
    return pg_run(&source->pg, err, "SELECT pg_logical_emit_message(true, 'calve', ''::text)") &&
           session_position(source, lsn_parse(pg_text(source->pg.result, 0, 0)), position, err);
}

/* A transaction keeps its locks until queries see its commit, also while it is prepared or waits for a standby. */
bool session_await_relations(struct source *source, const id_list *relations, struct error *err)
{
    struct pg *pg = &source->pg;
    struct arena arena = {0};
    const char *oids = id_list_array(relations, &arena);
    char *narrowing = text_copy("");
    bool ok;
    for (unsigned round = 0;;) {
        ok = pg_run(pg, err,
                    "SELECT string_agg(DISTINCT quote_literal(virtualtransaction), ','), min(relation)::regclass,"
                    "       string_agg(DISTINCT coalesce('process ' || pid, 'a prepared transaction'), ', ')"
                    " FROM pg_locks WHERE granted AND relation = ANY ('%s'::oid[])%s"
                    "  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
                    "  AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')",
                    oids, narrowing);
        if (!ok || PQgetisnull(pg->result, 0, 0))
            break;
        if (round == PATIENT_ROUNDS)
            log_info("waiting for open transactions that wrote to %s to end: %s", pg_text(pg->result, 0, 1),
                     pg_text(pg->result, 0, 2));
        free(narrowing);
        narrowing = text_format(" AND virtualtransaction IN (%s)", pg_text(pg->result, 0, 0));
        ok = pg_pause(pg, &round, err);
        if (!ok)
            break;
    }
    free(narrowing);
    arena_free(&arena);
    return ok;
}

bool session_await_writers(struct source *source, const struct schema *table, struct error *err)
{
    id_list leaves = {0};
    bool ok = table_leaves(table, &leaves, err) && session_await_relations(source, &leaves, err);
    free(leaves.items);
    return ok;
}

bool session_pause_for_commit(const struct source *source, unsigned *round, struct error *err)
{
    if (*round == PATIENT_ROUNDS)
        log_info("waiting for a commit to become visible in the source; it may be waiting for a standby");
    return pg_pause(&source->pg, round, err);
}

/*
 * A snapshot does not list transactions newer than the last one that ended, and so does not see them; but each of these
 * moves that limit past itself when it ends.
 */
bool session_await_visible(struct source *source, const uint64_t *transactions, size_t count, struct error *err)
{
    for (unsigned round = 0; count;) {
        if (!pg_run(&source->pg, err, "SELECT pg_current_snapshot()"))
            return false;
        while (count && snapshot_sees(pg_text(source->pg.result, 0, 0), transactions[count - 1]))
            count--;
        if (count && !session_pause_for_commit(source, &round, err))
            return false;
    }
    return true;
}
