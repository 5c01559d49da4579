#include "engine/checksums.h"

#include "engine/outlets.h"
#include "engine/rows.h"
#include "engine/tables.h"

struct summing {
    const struct mapping *mapping;
    uint32_t deleted_id;    /* or 0 */
    struct batch *restored; /* as the source has them */
    ARRAY(uint32_t) picked;
    struct checksum sum;
    bool has_bad_cells;
};

static bool take_stored(void *context, const struct batch *stored, struct error *err)
{
    (void)err;
    struct summing *self = context;
    const struct column *deleted =
        self->deleted_id ? &stored->columns[schema_find_id(stored->schema, self->deleted_id, 0)] : NULL;
    self->picked.count = 0;
    for (uint32_t row = 0; row < stored->rows; row++)
        if (!deleted || !deleted->slots[row])
            ARRAY_PUSH(self->picked, row);
    if (!self->picked.count)
        return true;
    batch_clear(self->restored);
    mapping_restore(self->mapping, stored, self->picked.items, (uint32_t)self->picked.count, false, self->restored);
    memset(self->restored->ops, OP_READ, self->restored->rows);
    self->has_bad_cells |= stored->bad.count || self->restored->bad.count;
    checksum_take(&self->sum, self->restored);
    return true;
}

/* Gives the target's id of each source column. Returns false if the target has other values, or not all of them. */
static bool find_ids(const struct table *table, uint32_t *ids)
{
    const struct schema *source = intake_output(table->intake);
    for (uint32_t i = 0; i < source->field_count; i++) {
        const struct slot *slot = shape_find_source(table->member->current, source->fields[i].id);
        if (!slot || !slot->id)
            return false;
        ids[i] = slot->id;
    }
    return !intake_program(table->intake) && !table->record->rejected;
}

bool checksums_compare(struct run *run, struct table *table, const struct event *event, const char **differs,
                       struct error *err)
{
    uint64_t tag = table->tag;
    if (!outlet_align(run, table->outlet, err) || !rows_flush(run, table, err))
        return false;
    if (table->tag != tag || table->phase < PHASE_REPLAYED)
        return true;
    const struct schema *source = intake_output(table->intake);
    uint32_t count = source->field_count;
    uint32_t *ids = memory_zeroed(count + 1, sizeof *ids);
    if (!run->target->read || table->record->owes_copy || !find_ids(table, ids)) {
        *differs = "another table has taken its place, whose rows cannot be compared with the target's";
        free(ids);
        return true;
    }
    ids[count] = shape_system_id(table->member->current, SYSTEM_DELETED);
    struct summing self = {table_mapping(run, table), ids[count], batch_create(source), .sum = {event->checksum.seed}};
    bool ok = run->target->read(table->outlet->writer, table_shard(table), ids, count + (ids[count] != 0),
                                (struct sink){take_stored, &self}, err);
    if (self.has_bad_cells || !checksum_equal(self.sum, event->checksum))
        *differs = "another table has taken its place, with other rows or values";
    batch_destroy(self.restored);
    free(self.picked.items);
    free(ids);
    return ok;
}
