#include "engine/upkeep.h"

#include "base/clock.h"
#include "base/fault.h"
#include "engine/tables.h"

#define QUIET_AFTER_MS (10 * 60 * 1000)
#define LONGEST_UPKEEP_MS 5000

static enum tidiness wanted_tidiness(const struct run *run, const struct table *table)
{
    return MAX(table->asked_tidiness,
               run->committed_ms - table->published_ms >= QUIET_AFTER_MS ? TIDY_QUIET : TIDY_BUSY);
}

/* Half the time to the next checkpoint, while the stream fills the inbox. A request or a last checkpoint takes what it
 * needs. */
static bool tidy(struct run *run, struct table *table, struct error *err)
{
    int64_t budget_ms = MIN(run->task->checkpoint_interval_ms / 2, LONGEST_UPKEEP_MS);
    return run->target->tidy(table->target, wanted_tidiness(run, table),
                             run->done || table->asked_tidiness ? INT64_MAX : run->committed_ms + budget_ms,
                             &table->tidied, err);
}

bool upkeep_tables(struct run *run, struct error *err)
{
    table_list untidy = {0};
    bool stopping = latch_is_set(&run->engine->stop);
    for (size_t i = 0; run->target->tidy && i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        if (table->phase == PHASE_LIVE &&
            (table->asked_tidiness ||
             (!stopping && run->target->is_untidy(table->target, wanted_tidiness(run, table)))))
            ARRAY_PUSH(untidy, table);
    }
    bool ok = tables_in_parallel(run, &untidy, tidy, NULL, err);

    ARRAY(struct publish) publishes = {0};
    for (size_t i = 0; i < untidy.count; i++) {
        untidy.items[i]->asked_tidiness = TIDY_BUSY;
        if (untidy.items[i]->phase == PHASE_LIVE && untidy.items[i]->tidied)
            ARRAY_PUSH(publishes, (struct publish){untidy.items[i]->target, NULL});
    }
    if (ok && publishes.count) {
        fault_point("upkeep.rewritten");
        ok = run->target->commit(run->ends.target, publishes.items, publishes.count, (struct entry_list){0}, err);
    }
    free(publishes.items);
    free(untidy.items);
    return ok;
}
