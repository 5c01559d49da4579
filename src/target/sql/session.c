#include "target/sql/session.h"

#include "target/sql/record.h"
#include "target/sql/store.h"

bool sql_open(const struct dialect *dialect, const struct target_config *config, struct target **opened,
              struct error *err)
{
    struct target *target = memory_alloc(sizeof *target);
    *target = (struct target){inplace_target(&sql_store, config), dialect, config,
                              .shadows = {PTHREAD_MUTEX_INITIALIZER}, .pool_lock = PTHREAD_MUTEX_INITIALIZER};
    if (!dialect->read_url(config->options, "target", &target->arena, &target->own_space, err) ||
        !session_side(target, err)) {
        sql_close(target);
        return false;
    }
    target->own_space = target->own_space ? target->own_space : TARGET_OWN_SPACE;
    *opened = target;
    return true;
}

void sql_close(struct target *target)
{
    link_close(&target->main);
    link_close(&target->side);
    session_drop_idle(target);
    shadows_free(&target->shadows);
    free(target->idle.items);
    text_list_clear(&target->overlap.spaces);
    inplace_target_free(&target->base);
    arena_free(&target->arena);
    free(target);
}

uint32_t session_token(const struct target *target)
{
    return occupant_task_token(target->config->task, target->own_space);
}

/* A claim raises the epoch and then ends the enlisted sessions, so none of an earlier owner's gets past both. */
static bool connect_link(struct target *target, struct link *link, struct error *err)
{
    bool ok = link_open(link, target->dialect, target->config->options, "target", err) &&
              (!target->claimed ||
               (target->dialect->enlist(link, session_token(target), err) && record_check_owner(target, link, err)));
    if (!ok)
        link_close(link);
    return ok;
}

bool session_side(struct target *target, struct error *err)
{
    return target->side.is_open || connect_link(target, &target->side, err);
}

/* ---- The pool ---- */

static struct link *take_idle(struct target *target)
{
    pthread_mutex_lock(&target->pool_lock);
    struct link *link = target->idle.count ? target->idle.items[--target->idle.count] : NULL;
    pthread_mutex_unlock(&target->pool_lock);
    return link;
}

bool session_borrow(struct target *target, struct link **link, struct error *err)
{
    if ((*link = take_idle(target)))
        return true;
    *link = memory_zeroed(1, sizeof **link);
    return connect_link(target, *link, err);
}

void session_give_back(struct target *target, struct link *link)
{
    if (!link || !link->is_open) {
        free(link);
        return;
    }
    pthread_mutex_lock(&target->pool_lock);
    ARRAY_PUSH(target->idle, link);
    pthread_mutex_unlock(&target->pool_lock);
}

void session_drop_idle(struct target *target)
{
    for (struct link *link; (link = take_idle(target)); free(link))
        link_close(link);
}

/* ---- The transaction ---- */

bool session_begin(struct target *target, struct target_table *table, struct error *err)
{
    if (!target->has_main && !connect_link(target, &target->main, err))
        return false;
    target->has_main = target->main.is_precious = true;
    if (!target->in_transaction && !link_run(&target->main, err, "%s", target->dialect->begin))
        return false;
    target->in_transaction = true;
    if (table)
        inplace_touch(&table->base);
    return true;
}

bool session_end(struct target *target, bool ok, struct error *err)
{
    ok = target->in_transaction ? link_end(&target->main, ok, err) : ok;
    target->in_transaction = target->has_read_shadows = false;
    inplace_forget(&target->base);
    return ok;
}

bool session_blame_table(const struct link *link, struct error *err)
{
    struct error cause = *err;
    if (err->kind != ERROR_FAILED || !link->is_open)
        return false;
    if (link->refusal == REFUSAL_MISSING)
        return error_set(err, ERROR_STALE, "a table has gone from the target: %s", cause.message);
    return error_set(err, ERROR_TABLE, "%s. Fix that in the target, and run `calve resync` for the table",
                     cause.message);
}
