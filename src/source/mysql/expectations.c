#include "source/mysql/expectations.h"

#include "source/mysql/evolution.h"

void expectations_add(struct expectations *self, uint64_t tag, const struct schema *known, const struct schema *now,
                      const char *by)
{
    struct log_position position;
    if (log_position_parse(by, &position))
        ARRAY_PUSH(self->queue, (struct expectation){tag, schema_retain(known), now ? schema_retain(now) : NULL,
                                                     log_point_copy(&position.end)});
    log_position_free(&position);
}

static void drop_oldest(struct expectations *self)
{
    struct expectation *oldest = &self->queue.items[self->next++];
    schema_release(oldest->known);
    schema_release(oldest->now);
    log_point_free(&oldest->by);
    if (!expectations_wait(self))
        self->next = self->queue.count = 0;
}

void expectations_free(struct expectations *self)
{
    while (expectations_wait(self))
        drop_oldest(self);
    free(self->queue.items);
}

/* An answer that changes nothing has the engine look again. */
static void answer(struct followed_set *set, struct followed *table, const struct schema *now)
{
    if (table->named_in_vain && !(now && my_state_alike(table->schema, now, !table->skips_cascades)))
        now = table->schema;
    followed_evolve(set, table,
                    now ? evolution_by_catalog(table->schema, now, table->skips_cascades) : (struct event){EVENT_DROP});
}

bool expectations_answer(struct expectations *self, struct followed_set *set, const struct log_point *here)
{
    const struct expectation *oldest = &self->queue.items[self->next];
    if (!log_point_covers(here, &oldest->by))
        return false;
    struct followed *table = followed_with_tag(set, oldest->tag);
    if (table && table->schema == oldest->known)
        answer(set, table, oldest->now);
    drop_oldest(self);
    return true;
}
