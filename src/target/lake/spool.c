/*
 * Rows gather in a stage that is small enough to stay in the processor's cache. A full stage is sorted into pieces of
 * one group each, which go to the end of a log. Each piece points to its group's previous one, so memory follows the
 * number of groups and not the number of rows. A piece is laid out as columns are, and is read in place.
 */
#include "target/lake/spool.h"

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

struct spool {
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

struct spool *spool_create(const struct schema *schema, size_t memory)
{
    struct spool *spool = memory_alloc(sizeof *spool);
    *spool = (struct spool){schema, memory, .stage = batch_create(schema), .piece = batch_create(schema), .fd = -1};
    return spool;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    if (spool->fd >= 0)
        close(spool->fd);
    batch_destroy(spool->stage);
    batch_destroy(spool->piece);
    buffer_free(&spool->row_groups);
    buffer_free(&spool->tail);
    buffer_free(&spool->loaded);
    free(spool->staged_groups.items);
    free(spool->groups.items);
    free(spool);
}

uint64_t spool_size(const struct spool *spool)
{
    return spool->spilled;
}

size_t spool_rows(const struct spool *spool, uint32_t group)
{
    return group < spool->groups.count ? spool->groups.items[group].rows : 0;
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

static bool open_file(struct spool *spool, struct error *err)
{
    char *path = text_format("%s/calve-XXXXXX", spill_folder());
    spool->fd = mkostemp(path, O_CLOEXEC);
    bool ok = (spool->fd >= 0 && unlink(path) == 0) || spill_failed(errno, err);
    free(path);
    return ok;
}

static bool spill(struct spool *spool, struct error *err)
{
    if (spool->fd < 0 && !open_file(spool, err))
        return false;
    for (size_t done = 0; done < spool->tail.size;) {
        ssize_t written = write(spool->fd, spool->tail.data + done, spool->tail.size - done);
        if (written < 0 && errno != EINTR)
            return spill_failed(errno, err);
        done += (size_t)MAX(written, 0);
    }
    spool->spilled += spool->tail.size;
    spool->tail.size = 0;
    return true;
}

/* The bytes last until the next call. */
static bool load(struct spool *spool, struct place place, uint8_t **bytes, struct error *err)
{
    if (place.offset >= spool->spilled) {
        *bytes = spool->tail.data + (place.offset - spool->spilled);
        return true;
    }
    *bytes = buffer_reserve(&spool->loaded, place.size);
    for (size_t done = 0; done < place.size;) {
        ssize_t got = pread(spool->fd, *bytes + done, place.size - done, (off_t)(place.offset + done));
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

static bool put_piece(struct spool *spool, struct group *group, const uint32_t *rows, uint32_t count, struct error *err)
{
    struct buffer *tail = &spool->tail;
    size_t start = tail->size;
    buffer_append(tail, &group->last, sizeof group->last);
    buffer_le32(tail, count);
    for (uint32_t i = 0; i < spool->schema->field_count; i++) {
        struct column *column = &spool->piece->columns[i];
        column_truncate(column, 0);
        column_gather(column, &spool->stage->columns[i], rows, count);
        put_column(tail, column);
    }
    group->last = (struct place){spool->spilled + start, tail->size - start};
    return tail->size < (spool->fd < 0 ? spool->memory / 2 : SPILL_BYTES) || spill(spool, err);
}

/* ---- The stage ---- */

static bool empty_stage(struct spool *spool, struct error *err)
{
    struct group *groups = spool->groups.items;
    const number_list *staged = &spool->staged_groups;
    const uint32_t *row_groups = (const uint32_t *)spool->row_groups.data;
    uint32_t rows = (uint32_t)(spool->row_groups.size / sizeof *row_groups);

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
            ok = put_piece(spool, group, order + done, count, err);
        group->staged_rows = 0;
    }
    free(order);
    batch_clear(spool->stage);
    spool->row_groups.size = spool->staged_groups.count = 0;
    return ok;
}

bool spool_add(struct spool *spool, const struct batch *batch, const uint32_t *groups, struct error *err)
{
    for (uint32_t row = 0; row < batch->rows; row++) {
        while (UNLIKELY(groups[row] >= spool->groups.count))
            ARRAY_PUSH(spool->groups, (struct group){0});
        struct group *group = &spool->groups.items[groups[row]];
        group->rows++;
        if (UNLIKELY(group->staged_rows++ == 0))
            ARRAY_PUSH(spool->staged_groups, groups[row]);
    }
    buffer_append(&spool->row_groups, groups, batch->rows * sizeof *groups);
    for (uint32_t i = 0; i < spool->schema->field_count; i++)
        column_append(&spool->stage->columns[i], &batch->columns[i], 0, batch->rows);

    size_t wanted = MAX(spool->staged_groups.count * WANTED_PIECE_BYTES, LEAST_STAGE_BYTES);
    return batch_memory(spool->stage) + 2 * spool->row_groups.size < MIN(wanted, spool->memory / 2) ||
           empty_stage(spool, err);
}

/* ---- Reading ---- */

typedef ARRAY(struct place) place_list;

/* Newest first. */
static bool list_pieces(struct spool *spool, struct place place, place_list *places, struct error *err)
{
    while (place.size) {
        ARRAY_PUSH(*places, place);
        uint8_t *previous;
        if (!load(spool, (struct place){place.offset, sizeof place}, &previous, err))
            return false;
        memcpy(&place, previous, sizeof place);
    }
    return true;
}

static bool give_pieces(struct spool *spool, const place_list *places, struct sink sink, struct error *err)
{
    uint32_t count = spool->schema->field_count;
    struct batch view = {spool->schema, memory_zeroed(2 * (size_t)count, sizeof(struct column))};
    for (uint32_t i = 0; i < count; i++) {
        const struct column *model = &spool->piece->columns[i];
        view.columns[i] = (struct column){.type = model->type, .width = model->width};
        if (model->child) {
            view.columns[i].child = &view.columns[count + i];
            *view.columns[i].child = (struct column){.type = model->child->type, .width = model->child->width};
        }
    }
    bool ok = true;
    uint8_t *at;
    for (size_t left = places->count; ok && left && (ok = load(spool, places->items[left - 1], &at, err)); left--) {
        take_part(&at, sizeof(struct place));
        view.rows = load_le32(take_part(&at, sizeof view.rows));
        for (uint32_t i = 0; i < count; i++)
            view_column(&at, view.rows, &view.columns[i]);
        ok = sink.put(sink.self, &view, err);
    }
    free(view.columns);
    return ok;
}

bool spool_take(struct spool *spool, uint32_t number, struct sink sink, struct error *err)
{
    if (!spool_rows(spool, number))
        return true;
    struct group *group = &spool->groups.items[number];
    place_list places = {0};
    bool ok = (!group->staged_rows || empty_stage(spool, err)) && list_pieces(spool, group->last, &places, err) &&
              give_pieces(spool, &places, sink, err);
    *group = (struct group){0};
    free(places.items);
    return ok;
}
