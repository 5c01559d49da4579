#include "source/poll/table.h"

#include "base/clock.h"
#include "base/log.h"
#include "model/key.h"

/* Of one poll. Further rows are passed on each time, which does no harm. */
#define MOST_REMEMBERED (4 * MIB)

void poll_table_init(struct poll_table *self, const struct schema *schema, const struct poll_mark *mark)
{
    *self = (struct poll_table){schema_retain(schema), .mark = *mark};
    self->mark.table = schema->table;
    if (mark->next.time_us)
        ARRAY_PUSH(self->sightings, mark->next);
}

void poll_table_free(struct poll_table *self)
{
    schema_release(self->schema);
    free(self->sightings.items);
    free(self->known.items);
    free(self->met.items);
}

struct poll_mark poll_table_mark(const struct poll_table *self)
{
    struct poll_mark mark = self->mark;
    mark.next = (struct sighted){0};
    for (size_t i = 0; !mark.next.time_us && i < self->sightings.count; i++)
        if (self->sightings.items[i].value > mark.floor)
            mark.next = self->sightings.items[i];
    return mark;
}

/* ---- Telling new rows from those that were passed on ---- */

/* Attributes differ from batch to batch, and the document has them all. */
static struct key_entry *hash_rows(const struct batch *batch)
{
    struct schema whole = {.fields = batch->schema->fields};
    while (whole.field_count < batch->schema->field_count && !whole.fields[whole.field_count].attribute)
        whole.field_count++;
    struct batch view = *batch;
    view.schema = &whole;
    struct key_entry *hashes = memory_resize(NULL, batch->rows, sizeof *hashes);
    key_entries(&view, 0, 0, hashes);
    return hashes;
}

static int by_hash(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static bool is_known(const struct poll_table *self, uint64_t hash)
{
    return self->known.count && bsearch(&hash, self->known.items, self->known.count, sizeof hash, by_hash);
}

struct sifting {
    struct poll_table *table;
    struct sink sink;
    bool met_unknown;
};

static bool pass_on_new(void *self, const struct batch *batch, struct error *err)
{
    const struct sifting *sifting = self;
    struct poll_table *table = sifting->table;
    struct key_entry *hashes = hash_rows(batch);
    struct batch *fresh = batch_create(batch->schema);
    for (uint32_t row = 0, first = 0; row <= batch->rows; row++) {
        if (row < batch->rows && table->met.count < MOST_REMEMBERED)
            ARRAY_PUSH(table->met, hashes[row].high);
        if (row < batch->rows && !is_known(table, hashes[row].high))
            continue;
        if (row > first) {
            batch_carry_bad(fresh, fresh->rows, batch, first, row - first);
            batch_append(fresh, batch, first, row - first);
        }
        first = row + 1;
    }
    /* Nothing says which rows had them, so the new rows get their share, rounded up. */
    if (batch->rows)
        fresh->stand_ins = (uint32_t)(((uint64_t)batch->stand_ins * fresh->rows + batch->rows - 1) / batch->rows);
    bool ok = !fresh->rows || sifting->sink.put(sifting->sink.self, fresh, err);
    batch_destroy(fresh);
    free(hashes);
    return ok;
}

static bool look_for_unknown(void *self, const struct batch *batch, struct error *err)
{
    (void)err;
    struct sifting *sifting = self;
    struct key_entry *hashes = hash_rows(batch);
    for (uint32_t row = 0; row < batch->rows; row++)
        sifting->met_unknown = sifting->met_unknown || !is_known(sifting->table, hashes[row].high);
    free(hashes);
    return true;
}

/* ---- A poll ---- */

static bool find_column(struct poll_table *self, struct poll_session *session, struct error *err)
{
    if (!poll_session_column(session, self->schema, &self->column, err))
        return false;
    if (!self->column.kind && self->schema->open && self->schema->key_count && !self->told_of_no_column) {
        log_warning("%s.%s is not polled until its newest documents have a time or a number that source.poll.column "
                    "names",
                    self->schema->space, self->schema->name);
        self->told_of_no_column = true;
    }
    if (self->mark.column != poll_column_digest(&self->column) || !self->column.kind) {
        self->mark = (struct poll_mark){self->schema->table, poll_column_digest(&self->column), POLL_BOTTOM};
        self->sightings.count = 0;
    }
    return true;
}

/* Values come back once the highest rows are deleted, or a counter starts again. */
static void take_sighting(struct poll_table *self, int64_t value)
{
    self->mark.floor = MIN(self->mark.floor, value);
    while (self->sightings.count && self->sightings.items[self->sightings.count - 1].value > value)
        self->sightings.count--;
    bool is_new = self->sightings.count ? self->sightings.items[self->sightings.count - 1].value < value
                                        : self->mark.floor < value || self->is_young;
    if (is_new)
        ARRAY_PUSH(self->sightings, (struct sighted){value, clock_wall_us()});
}

static bool begin(struct poll_table *self, struct poll_session *session, int64_t ended_by_us, struct error *err)
{
    int64_t now_us = clock_wall_us();
    int64_t settled_us =
        MIN(now_us, ended_by_us) - options_number(session->config.options, "source.poll.overlap") * 1000;
    int64_t sane;
    if ((!self->column.kind && !find_column(self, session, err)) ||
        (self->column.kind && !poll_session_highest(session, self->schema, self->column, &self->highest, &sane, err)))
        return false;
    if (!self->column.kind)
        return true;
    /* It is rounded down, so there may be rows above a floor that equals it. */
    self->highest += self->column.has_fractions && self->highest != POLL_BOTTOM && self->highest != POLL_TOP;
    for (size_t i = 0; i < self->sightings.count; i++) /* the clock may have stepped back */
        self->sightings.items[i].time_us = MIN(self->sightings.items[i].time_us, now_us);
    take_sighting(self, sane);
    for (self->settling = 0; self->settling < self->sightings.count; self->settling++)
        if (self->sightings.items[self->settling].time_us >= settled_us)
            break;
    self->read_to = self->mark.floor;
    self->met.count = 0;
    self->is_polling = true;
    return true;
}

/* The last page is open-ended, so that writers cannot keep a poll going. */
static bool read_page(struct poll_table *self, struct poll_session *session, struct sink sink, struct error *err)
{
    const struct poller *poller = session->poller;
    struct poll_range range = {self->schema, self->column, self->read_to, POLL_TOP};
    int64_t rows = options_number(session->config.options, "source.poll.rows");
    int64_t last = POLL_TOP;
    if (poller->value_after && !poller->value_after(session->source, &range, rows - 1, &last, err))
        return false;
    self->read_to = range.upto = last > range.after && last < self->highest ? last : POLL_TOP;
    return poller->read(session->source, &range, (struct sink){pass_on_new, &(struct sifting){self, sink}}, err);
}

/* Up to the first row that only an uncommitted reading has, which is yet to come or has committed just now. */
static bool raise_floor(struct poll_table *self, struct poll_session *session, struct error *err)
{
    const struct poller *poller = session->poller;
    struct sifting sifting = {self};
    size_t settled = 0;
    bool ok = true;
    for (; settled < self->settling; settled++) {
        struct poll_range range = {self->schema, self->column, self->mark.floor, self->sightings.items[settled].value};
        ok = !poller->read_uncommitted || range.after == range.upto || self->known.count == MOST_REMEMBERED ||
             poller->read_uncommitted(session->source, &range, (struct sink){look_for_unknown, &sifting}, err);
        if (!ok || sifting.met_unknown)
            break;
        self->mark.floor = range.upto;
        self->is_young = false;
    }
    self->sightings.count -= settled;
    memmove(self->sightings.items, self->sightings.items + settled,
            self->sightings.count * sizeof *self->sightings.items);
    return ok;
}

static bool end(struct poll_table *self, struct poll_session *session, struct error *err)
{
    free(self->known.items);
    self->known = self->met;
    self->met = (hash_list){0};
    if (self->known.count)
        qsort(self->known.items, self->known.count, sizeof *self->known.items, by_hash);
    self->is_polling = false;
    return !self->settling || raise_floor(self, session, err);
}

bool poll_table_step(struct poll_table *self, struct poll_session *session, int64_t ended_by_us, struct sink sink,
                     struct error *err)
{
    bool ok = !self->is_polling               ? begin(self, session, ended_by_us, err)
              : self->read_to < self->highest ? read_page(self, session, sink, err)
                                              : end(self, session, err);
    if (!ok) {
        self->is_polling = false;
        self->known.count = 0; /* some of those rows have been replaced */
    }
    return ok;
}
