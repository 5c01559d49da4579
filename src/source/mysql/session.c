#include "source/mysql/session.h"

#include "base/log.h"
#include "db/mysql/errors.h"
#include "source/mysql/snapshot.h"

/* By this round of my_pause, about a second has passed. */
#define PATIENT_ROUNDS 18

bool my_session_open(const struct source_config *config, const struct latch *cancel, struct source **source,
                     struct error *err)
{
    struct source *opened = memory_alloc(sizeof *opened);
    *opened = (struct source){.config = config};
    if (!server_connect(config, cancel, &opened->my, err) || !server_read(&opened->my, &opened->server, err)) {
        my_session_close(opened);
        return false;
    }
    *source = opened;
    return true;
}

void my_session_close(struct source *source)
{
    if (!source)
        return;
    snapshot_release(source->frozen);
    my_listing_free(&source->listing);
    my_close(&source->my);
    arena_free(&source->server.arena);
    free(source);
}

/* Nothing names a cluster across failovers. The stream tells a stranger by its log instead. */
bool my_session_identify(struct source *source, char **identity, struct error *err)
{
    (void)err;
    *identity = text_format("mysql:%s", source->server.database ? source->server.database : "");
    return true;
}

bool my_session_table_failed(const struct my *my, struct error *err)
{
    unsigned code = my->code;
    if (err->kind != ERROR_FAILED || !code)
        return false;
    struct error cause = *err;
    if (code == MY_NO_TABLE || code == MY_NO_DATABASE || code == MY_NO_COLUMN || code == MY_DEFINITION_CHANGED ||
        code == MY_PREPARE_AGAIN)
        return error_set(err, ERROR_STALE, "the table changed: %s", cause.message);
    return error_set(err, ERROR_TABLE, "%s. %s", cause.message,
                     my_is_denial(code) ? "`calve check` gives the statement that grants the access"
                                        : "Fix that in the source, or exclude the table");
}

/* `position` may be NULL, for the wait alone. */
static bool locate(struct source *source, bool exact, char **position, struct error *err)
{
    struct log_point point = {0};
    bool ok = server_locate(&source->my, &source->server, exact, &point, err);
    if (ok && position)
        *position = log_position_text(&point, NULL, NULL);
    log_point_free(&point);
    return ok;
}

bool my_session_await_commits(struct source *source, struct error *err)
{
    return locate(source, false, NULL, err);
}

bool my_session_enlist(struct source *source, const char *task_id, const schema_list *tables, char **position,
                       struct error *err)
{
    (void)task_id, (void)tables;
    return locate(source, true, position, err);
}

bool my_session_locate(struct source *source, char **position, struct error *err)
{
    return locate(source, false, position, err);
}

bool my_session_list_prepared(struct my *my, bool *allowed, struct error *err)
{
    *allowed = my_run(my, err, my->mariadb ? "XA RECOVER FORMAT = 'SQL'" : "XA RECOVER CONVERT XID");
    return *allowed || my->code == MY_XA_FAILED || my_is_denial(my->code);
}

static const char *find_still_prepared(const struct my_result *first, const struct my_result *now)
{
    size_t name = my_column_named(first, "data");
    for (size_t i = 0; i < first->rows; i++)
        for (size_t k = 0; k < now->rows; k++)
            if (text_equal(my_text(first, i, name), my_text(now, k, name)))
                return my_text(first, i, name);
    return NULL;
}

/* Their rows may have been logged before the stream began, and their commits are logged before they are visible. */
static bool await_prepared(struct my *my, struct error *err)
{
    bool allowed;
    if (!my_session_list_prepared(my, &allowed, err))
        return false;
    struct my_result first = my_take_result(my);
    bool ok = true;
    unsigned round = 0;
    for (const char *name = find_still_prepared(&first, &first); ok && name;) {
        if (round == PATIENT_ROUNDS)
            log_info("waiting for the prepared XA transaction %s to end", name);
        ok = my_pause(my, &round, err) && my_session_list_prepared(my, &allowed, err);
        name = find_still_prepared(&first, &my->result);
    }
    my_result_free(&first);
    return ok;
}

/* An open transaction has logged nothing yet, so only those that are committing or prepared count. */
bool my_session_await_writers(struct source *source, const struct schema *table, struct error *err)
{
    (void)table;
    return my_session_await_commits(source, err) && await_prepared(&source->my, err);
}

bool my_session_await_visible(struct source *source, const uint64_t *transactions, size_t count, struct error *err)
{
    (void)transactions;
    return !count || my_session_await_commits(source, err);
}
