#include "source/mysql/tally.h"

#include "base/random.h"
#include "source/mysql/log_value.h"

void tally_end(struct watched *watched)
{
    struct tally *tally = watched ? watched->tally : NULL;
    if (!tally)
        return;
    batch_destroy(tally->rows);
    my_state_free(&tally->state);
    schema_release(tally->schema);
    free(tally);
    watched->tally = NULL;
}

void tally_begin(struct followed_set *set, struct catalog_table *shadow)
{
    struct watched *watched = followed_watch(set, shadow->name.space, shadow->name.name);
    tally_end(watched);
    struct tally *tally = watched->tally = memory_zeroed(1, sizeof *tally);
    tally->schema = my_state_describe(&(struct catalog){0}, shadow, &(link_list){0}, false, 0);
    tally->sum.seed = random_u64() | 1;
    if (!shadow->versioned && followed_read_state(set, tally->schema, &tally->state))
        tally->rows = batch_create(tally->schema);
    else
        tally_end(watched);
}

static bool take_image(const struct followed_set *set, const struct watched *watched, struct image_shape shape,
                       enum op op, struct cursor *in, struct image_cell *cells)
{
    const struct tally *tally = watched->tally;
    image_read(&watched->map, shape, in, cells);
    if (in->failed)
        return false;
    for (uint32_t i = 0; i < tally->schema->field_count; i++) {
        const struct native *native = &tally->state.columns[i];
        if (cells[i].state != IMAGE_NULL && (cells[i].state != IMAGE_VALUE ||
                                             (native->has_doubtful_labels && log_value_lacks_label(native, &cells[i]))))
            return false;
    }
    batch_add_row(tally->rows, op, 0);
    log_value_put_row(tally->rows, tally->state.columns, watched->map.columns.items, cells, NULL, set->server.version);
    return !tally->rows->bad.count;
}

void tally_take_rows(struct followed_set *set, struct watched *watched, const struct image_shape *old,
                     const struct image_shape *new, struct cursor images, struct image_cell *cells)
{
    struct tally *tally = watched->tally;
    tally->last_serial = set->transaction.serial;
    /* An insert of nothing but defaults can have no bytes at all. */
    bool whole = (!old || old->count) && (!new || new->count);
    while (whole && cursor_left(&images))
        whole = (!old || take_image(set, watched, *old, OP_DELETE, &images, cells)) &&
                (!new || take_image(set, watched, *new, OP_INSERT, &images, cells));
    if (!whole) {
        tally_end(watched);
        return;
    }
    checksum_take(&tally->sum, tally->rows);
    batch_clear(tally->rows);
}
