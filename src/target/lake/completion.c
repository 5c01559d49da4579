#include "target/lake/completion.h"

struct incomplete_row {
    struct stored_row stored; /* no file if the changes hold every value */
    uint32_t row;
};

struct completion {
    const struct batch *changes;
    struct origins origins;
    ARRAY(uint32_t) columns; /* those with absent cells */
    ARRAY(struct incomplete_row) rows;
    struct data_reader *reader;
    struct stored_row read; /* the one in `old` */
    struct batch *old;      /* `columns` of one stored row */
    struct batch *whole;
};

enum completeness {
    COMPLETE,
    INCOMPLETE,
    ORPHAN
};

static enum completeness classify(const struct completion *work, struct incomplete_row *row)
{
    const struct stored_row *stored = work->origins.stored;
    enum completeness result = COMPLETE;
    for (size_t i = 0; i < work->columns.count; i++) {
        struct origin origin = work->origins.find(work->origins.self, row->row, work->columns.items[i]);
        if (origin.kind == ORIGIN_NONE || (origin.kind == ORIGIN_STORED && !stored[origin.index].file))
            return ORPHAN;
        if (origin.kind == ORIGIN_STORED)
            row->stored = stored[origin.index];
        if (origin.kind == ORIGIN_STORED || origin.index != row->row)
            result = INCOMPLETE;
    }
    return result;
}

static int by_stored_place(const void *a, const void *b)
{
    const struct incomplete_row *x = a;
    const struct incomplete_row *y = b;
    if (x->stored.file != y->stored.file)
        return (uintptr_t)x->stored.file < (uintptr_t)y->stored.file ? -1 : 1;
    if (x->stored.row != y->stored.row)
        return x->stored.row < y->stored.row ? -1 : 1;
    return (x->row > y->row) - (x->row < y->row);
}

static bool read_stored(struct completion *work, struct storage *storage, struct stored_row stored, struct error *err)
{
    struct stored_row last = work->read;
    work->read = stored;
    if (stored.file == last.file && stored.row == last.row)
        return true;
    if (stored.file != last.file) {
        data_reader_close(work->reader);
        work->reader = NULL;
        if (!data_reader_open(storage, stored.file->data, work->old->schema, &work->reader, err))
            return false;
    }
    batch_clear(work->old);
    return data_reader_skip_to(work->reader, stored.row, err) && data_reader_read(work->reader, 1, work->old, err) &&
           (work->old->rows == 1 ||
            error_set(err, ERROR_TABLE, "%s has fewer rows than its manifest says", stored.file->data->path));
}

static void assemble(struct completion *work, uint32_t row)
{
    const struct batch *changes = work->changes;
    batch_add_row(work->whole, OP_UPDATE, changes->transactions[row]);
    for (uint32_t i = 0, old_column = 0; i < changes->schema->field_count; i++) {
        struct origin origin = work->origins.find(work->origins.self, row, i);
        if (origin.kind == ORIGIN_STORED)
            column_append(&work->whole->columns[i], &work->old->columns[old_column], 0, 1);
        else
            column_append(&work->whole->columns[i], &changes->columns[i], origin.index, 1);
        old_column += changes->columns[i].absent_count > 0;
    }
}

/* In the order of the stored rows, so that each file is read once, from front to back. */
static bool write_incomplete(struct completion *work, struct output *output, struct error *err)
{
    qsort(work->rows.items, work->rows.count, sizeof *work->rows.items, by_stored_place);
    const struct schema *wanted =
        schema_project(output->plan.schema, work->columns.items, (uint32_t)work->columns.count);
    work->old = batch_create(wanted);
    work->whole = batch_create(work->changes->schema);
    bool ok = true;
    for (size_t i = 0; ok && i < work->rows.count; i++) {
        const struct incomplete_row *row = &work->rows.items[i];
        if (row->stored.file && !(ok = read_stored(work, output->plan.storage, row->stored, err)))
            break;
        assemble(work, row->row);
        if (i + 1 == work->rows.count || work->whole->rows == BATCH_ROWS || batch_memory(work->whole) >= BATCH_BYTES) {
            ok = output_write(output, work->whole, err);
            batch_clear(work->whole);
        }
    }
    data_reader_close(work->reader);
    batch_destroy(work->whole);
    batch_destroy(work->old);
    schema_release(wanted);
    return ok;
}

static bool are_consecutive(const uint32_t *rows, uint32_t count)
{
    uint32_t i = 1;
    while (i < count && rows[i] == rows[0] + i)
        i++;
    return i == count;
}

static bool write_complete(struct output *output, const struct batch *changes, const uint32_t *rows, uint32_t count,
                           struct error *err)
{
    size_t fitting = (size_t)changes->rows * BATCH_BYTES / batch_memory(changes);
    uint32_t step = (uint32_t)MAX(MIN(fitting, BATCH_ROWS), 1);
    struct batch *part = batch_create(changes->schema);
    bool ok = true;
    for (uint32_t done = 0; ok && done < count; done += step) {
        batch_clear(part);
        uint32_t size = MIN(count - done, step);
        if (are_consecutive(rows + done, size))
            batch_append(part, changes, rows[done], size);
        else
            batch_gather(part, changes, rows + done, size);
        ok = output_write(output, part, err);
    }
    batch_destroy(part);
    return ok;
}

bool write_whole_rows(struct output *output, const struct batch *changes, uint32_t *rows, uint32_t count,
                      struct origins origins, struct batch *orphans, struct error *err)
{
    if (!batch_has_absent_cells(changes))
        return write_complete(output, changes, rows, count, err);
    struct completion work = {.changes = changes, .origins = origins};
    for (uint32_t i = 0; i < changes->schema->field_count; i++)
        if (changes->columns[i].absent_count)
            ARRAY_PUSH(work.columns, i);

    uint32_t complete = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct incomplete_row row = {.row = rows[i]};
        switch (classify(&work, &row)) {
        case COMPLETE:
            rows[complete++] = row.row;
            break;
        case INCOMPLETE:
            ARRAY_PUSH(work.rows, row);
            break;
        case ORPHAN:
            batch_append(orphans, changes, row.row, 1);
            break;
        }
    }

    bool ok = (!work.rows.count || write_incomplete(&work, output, err)) &&
              write_complete(output, changes, rows, complete, err);
    free(work.columns.items);
    free(work.rows.items);
    return ok;
}
