/*
 * Rows gather in a stage that is small enough to stay in the processor's cache. A full stage is sorted into pieces of
 * one group each, which go to the end of a log. Each piece points to its group's previous one, so memory follows the
 * number of groups and not the number of rows. A piece is laid out as columns are, and is read in place.
 */
#include "target/lake/sorter.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define LEAST_STAGE_BYTES MIB
#define WANTED_PIECE_BYTES (16 * KIB)
#define SPILL_BYTES (256 * KIB)
#define ALIGNMENT sizeof(uint32_t)

struct place {
    uint64_t offset, size; /* in the log; no piece has size 0 */
};

struct group {
    struct place last;
    size_t rows;
    uint32_t staged_rows; /* of those */
};

typedef ARRAY(uint32_t) number_list;

struct sorter {
    const struct schema *schema;
    size_t memory;
    ARRAY(struct group) groups;

    struct batch *stage;      /* of it and of `piece`, only the columns are used */
    struct buffer row_groups; /* a uint32_t for each staged row */
    number_list staged_groups;
    struct batch *piece;

    int fd;           /* of the log's start, or -1 */
    uint64_t spilled; /* bytes in it */
    struct buffer tail, loaded;
};

struct sorter *sorter_create(const struct schema *schema, size_t memory)
{
    struct sorter *sorter = memory_alloc(sizeof *sorter);
    *sorter = (struct sorter){schema, memory, .stage = batch_create(schema), .piece = batch_create(schema), .fd = -1};
    return sorter;
}

void sorter_free(struct sorter *sorter)
{
    if (!sorter)
        return;
    if (sorter->fd >= 0)
        close(sorter->fd);
    batch_destroy(sorter->stage);
    batch_destroy(sorter->piece);
    buffer_free(&sorter->row_groups);
    buffer_free(&sorter->tail);
    buffer_free(&sorter->loaded);
    free(sorter->staged_groups.items);
    free(sorter->groups.items);
    free(sorter);
}

uint64_t sorter_size(const struct sorter *sorter)
{
    return sorter->spilled;
}

size_t sorter_rows(const struct sorter *sorter, uint32_t group)
{
    return group < sorter->groups.count ? sorter->groups.items[group].rows : 0;
}

/* ---- The log ---- */

/* /tmp is often memory. */
static const char *spill_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static bool spill_failed(int number, struct error *err)
{
    return error_system(err, number, "sorting rows by partition in %s, which TMPDIR chooses", spill_folder());
}

static bool open_file(struct sorter *sorter, struct error *err)
{
    char *path = text_format("%s/calve-XXXXXX", spill_folder());
    sorter->fd = mkostemp(path, O_CLOEXEC);
    bool ok = (sorter->fd >= 0 && unlink(path) == 0) || spill_failed(errno, err);
    free(path);
    return ok;
}

static bool spill(struct sorter *sorter, struct error *err)
{
    if (sorter->fd < 0 && !open_file(sorter, err))
        return false;
    for (size_t done = 0; done < sorter->tail.size;) {
        ssize_t written = write(sorter->fd, sorter->tail.data + done, sorter->tail.size - done);
        if (written < 0 && errno != EINTR)
            return spill_failed(errno, err);
        done += (size_t)MAX(written, 0);
    }
    sorter->spilled += sorter->tail.size;
    sorter->tail.size = 0;
    return true;
}

/* The bytes last until the next call. */
static bool load(struct sorter *sorter, struct place place, uint8_t **bytes, struct error *err)
{
    if (place.offset >= sorter->spilled) {
        *bytes = sorter->tail.data + (place.offset - sorter->spilled);
        return true;
    }
    *bytes = buffer_reserve(&sorter->loaded, place.size);
    for (size_t done = 0; done < place.size;) {
        ssize_t got = pread(sorter->fd, *bytes + done, place.size - done, (off_t)(place.offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return spill_failed(got ? errno : EIO, err);
        done += (size_t)MAX(got, 0);
    }
    return true;
}

/* ---- Pieces: the previous one's place, the number of rows, and the columns ---- */

static size_t padded(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static void put_part(struct buffer *out, const void *part, size_t size)
{
    uint8_t *at = buffer_reserve(out, size + ALIGNMENT);
    if (size)
        memcpy(at, part, size);
    memset(at + size, 0, ALIGNMENT);
    out->size += padded(size);
}

static uint8_t *take_part(uint8_t **at, size_t size)
{
    *at += padded(size);
    return *at - padded(size);
}

static void put_column(struct buffer *out, const struct column *column)
{
    buffer_le32(out, column->null_count);
    put_part(out, column->cells, column->count);
    if (column->width) {
        put_part(out, column->slots, (size_t)column->count * column->width);
        return;
    }
    put_part(out, column->offsets, ((size_t)column->count + 1) * sizeof *column->offsets);
    if (column->child)
        put_column(out, column->child);
    else
        put_part(out, column->heap.data, column->heap.size);
}

/* `view` has its type, its width and its child. */
static void view_column(uint8_t **at, uint32_t count, struct column *view)
{
    view->count = count;
    view->null_count = load_le32(take_part(at, sizeof view->null_count));
    view->cells = take_part(at, count);
    if (view->width) {
        view->slots = take_part(at, (size_t)count * view->width);
        return;
    }
    view->offsets = (uint32_t *)take_part(at, ((size_t)count + 1) * sizeof *view->offsets);
    uint32_t size = view->offsets[count];
    if (view->child)
        view_column(at, size, view->child);
    else
        view->heap = (struct buffer){take_part(at, size), size};
}

static bool put_piece(struct sorter *sorter, struct group *group, const uint32_t *rows, uint32_t count,
                      struct error *err)
{
    struct buffer *tail = &sorter->tail;
    size_t start = tail->size;
    buffer_append(tail, &group->last, sizeof group->last);
    buffer_le32(tail, count);
    for (uint32_t i = 0; i < sorter->schema->field_count; i++) {
        struct column *column = &sorter->piece->columns[i];
        column_truncate(column, 0);
        column_gather(column, &sorter->stage->columns[i], rows, count);
        put_column(tail, column);
    }
    group->last = (struct place){sorter->spilled + start, tail->size - start};
    return tail->size < (sorter->fd < 0 ? sorter->memory / 2 : SPILL_BYTES) || spill(sorter, err);
}

/* ---- The stage ---- */

static bool empty_stage(struct sorter *sorter, struct error *err)
{
    struct group *groups = sorter->groups.items;
    const number_list *staged = &sorter->staged_groups;
    const uint32_t *row_groups = (const uint32_t *)sorter->row_groups.data;
    uint32_t rows = (uint32_t)(sorter->row_groups.size / sizeof *row_groups);

    /* A counting sort, in which `staged_rows` is where the group's next row goes. */
    uint32_t *order = memory_resize(NULL, rows, sizeof *order);
    for (uint32_t i = 0, start = 0; i < staged->count; i++) {
        uint32_t count = groups[staged->items[i]].staged_rows;
        groups[staged->items[i]].staged_rows = start;
        start += count;
    }
    for (uint32_t row = 0; row < rows; row++)
        order[groups[row_groups[row]].staged_rows++] = row;

    bool ok = true;
    for (uint32_t i = 0, done = 0; i < staged->count; i++) {
        struct group *group = &groups[staged->items[i]];
        for (uint32_t count; ok && (count = MIN(group->staged_rows - done, BATCH_ROWS)); done += count)
            ok = put_piece(sorter, group, order + done, count, err);
        group->staged_rows = 0;
    }
    free(order);
    batch_clear(sorter->stage);
    sorter->row_groups.size = sorter->staged_groups.count = 0;
    return ok;
}

bool sorter_add(struct sorter *sorter, const struct batch *batch, const uint32_t *groups, struct error *err)
{
    for (uint32_t row = 0; row < batch->rows; row++) {
        while (UNLIKELY(groups[row] >= sorter->groups.count))
            ARRAY_PUSH(sorter->groups, (struct group){0});
        struct group *group = &sorter->groups.items[groups[row]];
        group->rows++;
        if (UNLIKELY(group->staged_rows++ == 0))
            ARRAY_PUSH(sorter->staged_groups, groups[row]);
    }
    buffer_append(&sorter->row_groups, groups, batch->rows * sizeof *groups);
    for (uint32_t i = 0; i < sorter->schema->field_count; i++)
        column_append(&sorter->stage->columns[i], &batch->columns[i], 0, batch->rows);

    size_t wanted = MAX(sorter->staged_groups.count * WANTED_PIECE_BYTES, LEAST_STAGE_BYTES);
    return batch_memory(sorter->stage) + 2 * sorter->row_groups.size < MIN(wanted, sorter->memory / 2) ||
           empty_stage(sorter, err);
}

/* ---- Reading ---- */

typedef ARRAY(struct place) place_list;

/* Newest first. */
static bool list_pieces(struct sorter *sorter, struct place place, place_list *places, struct error *err)
{
    while (place.size) {
        ARRAY_PUSH(*places, place);
        uint8_t *previous;
        if (!load(sorter, (struct place){place.offset, sizeof place}, &previous, err))
            return false;
        memcpy(&place, previous, sizeof place);
    }
    return true;
}

static bool give_pieces(struct sorter *sorter, const place_list *places, struct sink sink, struct error *err)
{
    uint32_t count = sorter->schema->field_count;
    struct batch view = {sorter->schema, memory_zeroed(2 * (size_t)count, sizeof(struct column))};
    for (uint32_t i = 0; i < count; i++) {
        const struct column *model = &sorter->piece->columns[i];
        view.columns[i] = (struct column){.type = model->type, .width = model->width};
        if (model->child) {
            view.columns[i].child = &view.columns[count + i];
            *view.columns[i].child = (struct column){.type = model->child->type, .width = model->child->width};
        }
    }
    bool ok = true;
    uint8_t *at;
    for (size_t left = places->count; ok && left && (ok = load(sorter, places->items[left - 1], &at, err)); left--) {
        take_part(&at, sizeof(struct place));
        view.rows = load_le32(take_part(&at, sizeof view.rows));
        for (uint32_t i = 0; i < count; i++)
            view_column(&at, view.rows, &view.columns[i]);
        ok = sink.put(sink.self, &view, err);
    }
    free(view.columns);
    return ok;
}

bool sorter_take(struct sorter *sorter, uint32_t number, struct sink sink, struct error *err)
{
    if (!sorter_rows(sorter, number))
        return true;
    struct group *group = &sorter->groups.items[number];
    place_list places = {0};
    bool ok = (!group->staged_rows || empty_stage(sorter, err)) && list_pieces(sorter, group->last, &places, err) &&
              give_pieces(sorter, &places, sink, err);
    *group = (struct group){0};
    free(places.items);
    return ok;
}
