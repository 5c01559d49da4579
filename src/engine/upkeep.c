#include "engine/upkeep.h"

#include "base/clock.h"
#include "base/fault.h"
#include "engine/outlets.h"

#define QUIET_AFTER_MS (10 * 60 * 1000)
#define LONGEST_UPKEEP_MS 5000

static enum tidiness wanted_tidiness(const struct run *run, const struct destination *destination)
{
    return MAX(destination->asked_tidiness,
               run->committed_ms - destination->published_ms >= QUIET_AFTER_MS ? TIDY_QUIET : TIDY_BUSY);
}

/*
 * Half the time to the next checkpoint, while the streams fill their inboxes. A request or a last checkpoint takes what
 * it needs.
 */
static bool tidy(struct run *run, struct outlet *outlet, struct error *err)
{
    struct destination *destination = outlet->destination;
    int64_t budget_ms =
        MIN(run->task->checkpoint_interval_ms / 2, LONGEST_UPKEEP_MS) / (int64_t)run->task->connection_count;
    bool ok = run->target->tidy(destination->table, wanted_tidiness(run, destination),
                                run->done || destination->asked_tidiness ? INT64_MAX : run->committed_ms + budget_ms,
                                &outlet->changed, err);
    destination->asked_tidiness = TIDY_BUSY;
    return ok;
}

/* Half a rearrangement must not go out with another connection's commit. */
static bool tidy_shared(struct run *run, struct outlet *outlet, struct error *err)
{
    bool ok = tidy(run, outlet, err);
    if (!ok && outlet->destination->users > 1 && err->kind != ERROR_FAILED)
        err->kind = ERROR_CONFLICT;
    return ok;
}

static bool is_published(const struct outlet *outlet)
{
    for (size_t i = 0; i < outlet->users.count; i++)
        if (outlet->users.items[i]->phase == PHASE_LIVE)
            return true;
    return !outlet->users.count;
}

bool upkeep_tables(struct run *run, struct error *err)
{
    outlet_list untidy = {0};
    bool stopping = latch_is_set(&run->engine->stop);
    for (size_t i = 0; run->target->tidy && i < run->outlets.count; i++) {
        const struct destination *destination = run->outlets.items[i]->destination;
        if (is_published(run->outlets.items[i]) &&
            (destination->asked_tidiness ||
             (!stopping && run->target->is_untidy(destination->table, wanted_tidiness(run, destination)))))
            ARRAY_PUSH(untidy, run->outlets.items[i]);
    }
    bool ok = outlets_in_parallel(run, &untidy, tidy_shared, NULL, err) || tenure_fail(run->tenure, run->feed, err);

    ARRAY(struct publish) publishes = {0};
    for (size_t i = 0; untidy.count && i < run->outlets.count; i++) {
        if (run->outlets.items[i]->changed)
            ARRAY_PUSH(publishes, (struct publish){run->outlets.items[i]->destination->table});
        run->outlets.items[i]->changed = false;
    }
    if (ok && publishes.count) {
        fault_point("upkeep.rewritten");
        ok = tenure_commit(run->tenure, run->feed, publishes.items, publishes.count, &(struct record_changes){0}, err);
    }
    free(publishes.items);
    free(untidy.items);
    return ok;
}
