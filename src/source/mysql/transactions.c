#include "source/mysql/transactions.h"

#include <strings.h>

#include "source/mysql/definitions.h"
#include "source/mysql/tally.h"

#define PREPARED_MEMORY (32 * MIB)

static void keep_savepoints(struct transactions *self, size_t count)
{
    while (self->savepoints.count > count)
        free(self->savepoints.items[--self->savepoints.count].name);
}

static void free_prepared(struct prepared *prepared)
{
    free(prepared->name);
    log_point_free(&prepared->start);
    spool_free(&prepared->spool);
}

void transactions_free(struct transactions *self)
{
    keep_savepoints(self, 0);
    for (size_t i = 0; i < self->prepared.count; i++)
        free_prepared(&self->prepared.items[i]);
    free(self->savepoints.items);
    free(self->prepared.items);
    spool_free(&self->spool);
    changes_free(&self->changes);
}

void transactions_begin(struct transactions *self, bool has_statements, bool is_xa)
{
    const struct followed_set *set = self->changes.set;
    self->progress = has_statements ? PROGRESS_OPEN : PROGRESS_BEGUN;
    self->is_xa = is_xa;
    self->spooling = is_xa || (has_statements && set->server.mariadb && !set->transaction.known);
}

/* Rows that were passed on cannot be taken back. */
static void give_up_changed(struct followed_set *set, bool transactional_only)
{
    for (size_t i = 0; i < set->tables.count; i++) {
        struct followed *table = set->tables.items[i];
        if (table->last_serial == set->transaction.serial && (table->transactional || !transactional_only))
            followed_give_up(set, table, "the log has rows of a transaction that was then rolled back");
    }
    for (size_t i = 0; i < set->watched.count; i++)
        if (set->watched.items[i]->tally && set->watched.items[i]->tally->last_serial == set->transaction.serial)
            tally_end(set->watched.items[i]);
}

void transactions_finish(struct transactions *self)
{
    struct followed_set *set = self->changes.set;
    if (self->unsure || set->transaction.undone)
        give_up_changed(set, !self->unsure);
    keep_savepoints(self, 0);
    changes_end_statement(&self->changes);
    self->progress = PROGRESS_BETWEEN;
    self->spooling = self->is_xa = self->unsure = false;
    followed_sweep(set);
}

/* ---- Work ---- */

static bool pass_on(struct transactions *self, struct log_event *event, struct error *err)
{
    if (event->type == LOG_TABLE_MAP)
        return changes_take_map(&self->changes, event, err);
    if (event->type == LOG_ANNOTATION) {
        changes_take_annotation(&self->changes, event);
        return true;
    }
    if (!log_type_is_query(event->type))
        return changes_take_rows(&self->changes, event, err);
    struct log_query query;
    bool ok = log_query_read(event, self->changes.set->server, &query, err);
    if (ok)
        definitions_apply(self->changes.set, &query);
    log_query_free(&query);
    return ok;
}

static void release_spool(struct transactions *self)
{
    self->spooling = false;
    self->replaying = spool_size(&self->spool);
}

bool transactions_replay(struct transactions *self, struct error *err)
{
    struct bytes bytes;
    if (!spool_next(&self->spool, &bytes, err))
        return false;
    self->replaying = bytes.size;
    if (!self->replaying) {
        spool_clear(&self->spool);
        return true;
    }
    struct log_event event = log_event_of(bytes);
    return pass_on(self, &event, err);
}

static bool take_work(struct transactions *self, struct log_event *event, struct error *err)
{
    if (!self->spooling)
        return self->changes.set->transaction.known || pass_on(self, event, err);
    if (!spool_add(&self->spool, event->whole, err))
        return false;
    if (!self->is_xa && !self->savepoints.count && spool_size(&self->spool) > SPOOL_MEMORY)
        release_spool(self);
    return true;
}

static void end(struct transactions *self)
{
    release_spool(self);
    self->progress = PROGRESS_ENDED;
}

/* ---- Savepoints ---- */

static void roll_back_to(struct transactions *self, const char *name)
{
    size_t count = self->savepoints.count;
    while (count && strcasecmp(self->savepoints.items[count - 1].name, name) != 0)
        count--;
    if (!count) { /* the server also ignores accents */
        self->unsure = true;
        return;
    }
    keep_savepoints(self, count);
    spool_truncate(&self->spool, self->savepoints.items[count - 1].spooled);
}

/* A name that is used again moves, so a transaction that loops over one keeps one. */
static void set_savepoint(struct transactions *self, const char *name)
{
    size_t count = self->savepoints.count;
    if (count && text_equal(self->savepoints.items[count - 1].name, name))
        keep_savepoints(self, count - 1);
    ARRAY_PUSH(self->savepoints, (struct savepoint){text_copy(name), spool_size(&self->spool)});
    self->spooling = true;
}

/* ---- XA ---- */

static bool prepare(struct transactions *self, struct log_event *event, const struct log_point *start,
                    struct error *err)
{
    bool commits = cursor_u8(&event->body);
    struct prepared prepared = {log_xa_name(&event->body)};
    if (commits || event->body.failed || !self->is_xa) {
        free(prepared.name);
        end(self);
        return (commits && !event->body.failed) || log_event_malformed(event, err);
    }
    size_t memory = self->spool.tail.capacity;
    for (size_t i = 0; i < self->prepared.count; i++)
        memory += self->prepared.items[i].spool.tail.capacity;
    bool ok = memory < PREPARED_MEMORY || spool_store(&self->spool, err);
    prepared.start = log_point_copy(start);
    prepared.spool = self->spool;
    prepared.unsure = self->unsure;
    self->spool = (struct spool){0};
    ARRAY_PUSH(self->prepared, prepared);
    end(self);
    return ok;
}

static void decide(struct transactions *self, const char *name, bool commits)
{
    size_t i = 0;
    while (i < self->prepared.count && strcasecmp(self->prepared.items[i].name, name) != 0)
        i++;
    if (i < self->prepared.count) {
        struct prepared *prepared = &self->prepared.items[i];
        if (commits) {
            struct spool empty = self->spool;
            self->spool = prepared->spool;
            self->unsure = prepared->unsure;
            prepared->spool = empty;
        }
        free_prepared(prepared);
        memmove(prepared, prepared + 1, (--self->prepared.count - i) * sizeof *prepared);
    } else if (commits) {
        followed_give_up_all(self->changes.set,
                             "an XA transaction committed whose rows were logged before the task began");
    }
    end(self);
}

/* ---- Events ---- */

static bool take_statement(struct transactions *self, struct log_event *event, const struct statement *statement,
                           struct error *err)
{
    switch (statement->kind) {
    case STATEMENT_BEGIN:
    case STATEMENT_XA_START:
        if (self->progress == PROGRESS_BEGUN)
            transactions_begin(self, true, statement->kind == STATEMENT_XA_START);
        return true;
    case STATEMENT_ROLLBACK:
        self->changes.set->transaction.undone = true;
        end(self);
        return true;
    case STATEMENT_COMMIT:
        end(self);
        return true;
    case STATEMENT_SAVEPOINT:
        set_savepoint(self, statement->name);
        return true;
    case STATEMENT_ROLLBACK_TO:
        roll_back_to(self, statement->name);
        return true;
    case STATEMENT_XA_COMMIT:
    case STATEMENT_XA_ROLLBACK:
        decide(self, statement->name, statement->kind == STATEMENT_XA_COMMIT);
        return true;
    default: {
        struct log_event again = log_event_of(event->whole);
        bool ok = statement->kind == STATEMENT_HARMLESS || take_work(self, &again, err);
        if (self->progress == PROGRESS_BEGUN)
            end(self);
        return ok;
    }
    }
}

bool transactions_take(struct transactions *self, struct log_event *event, const struct log_point *start,
                       struct error *err)
{
    if (event->type == LOG_XA_PREPARE)
        return prepare(self, event, start, err);
    if (event->type == LOG_XID) {
        end(self);
        return true;
    }
    if (!log_type_is_query(event->type))
        return take_work(self, event, err);
    struct log_query query;
    bool ok = log_query_read(event, self->changes.set->server, &query, err) &&
              take_statement(self, event, &query.statement, err);
    log_query_free(&query);
    return ok;
}
