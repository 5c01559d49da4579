/*
 * Each group gathers its rows as packed records. When memory is full, every group's go to the end of the file as one
 * piece, which points to the group's previous one. So memory follows the number of groups, not of rows.
 */
#include "target/lake/sorter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "target/lake/packing.h"

#define WRITE_BYTES (256 * KIB)

/* A piece is the place of the one before it, and then records. */
struct place {
    uint64_t offset, size; /* no piece has size 0 */
};

typedef ARRAY(struct place) place_list;

struct group {
    struct buffer records;
    size_t coming; /* the bytes that the current step adds */
    size_t rows;
    struct place last;
};

struct sorter {
    struct packing *packing;
    size_t memory;
    ARRAY(struct group) groups;
    size_t held, allotted; /* the sizes and the capacities of their records */

    FILE *file; /* or NULL */
    char *file_buffer;
    uint64_t file_size;
    struct buffer piece;
    struct batch *batch;
};

struct sorter *sorter_create(const struct schema *schema, size_t memory)
{
    struct sorter *sorter = memory_alloc(sizeof *sorter);
    *sorter = (struct sorter){packing_create(schema), memory, .batch = batch_create(schema)};
    return sorter;
}

void sorter_free(struct sorter *sorter)
{
    if (!sorter)
        return;
    if (sorter->file)
        fclose(sorter->file);
    for (size_t i = 0; i < sorter->groups.count; i++)
        buffer_free(&sorter->groups.items[i].records);
    packing_free(sorter->packing);
    batch_destroy(sorter->batch);
    buffer_free(&sorter->piece);
    free(sorter->file_buffer);
    free(sorter->groups.items);
    free(sorter);
}

uint64_t sorter_size(const struct sorter *sorter)
{
    return sorter->file_size;
}

size_t sorter_rows(const struct sorter *sorter, uint32_t group)
{
    return group < sorter->groups.count ? sorter->groups.items[group].rows : 0;
}

/* ---- The file ---- */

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
    int fd = mkostemp(path, O_CLOEXEC);
    bool ok = (fd >= 0 && unlink(path) == 0 && (sorter->file = fdopen(fd, "w"))) || spill_failed(errno, err);
    free(path);
    if (ok)
        setvbuf(sorter->file, sorter->file_buffer = memory_alloc(WRITE_BYTES), _IOFBF, WRITE_BYTES);
    else if (fd >= 0)
        close(fd);
    return ok;
}

static void release_records(struct sorter *sorter, struct group *group)
{
    sorter->held -= group->records.size;
    sorter->allotted -= group->records.capacity;
    buffer_free(&group->records);
}

static bool spill(struct sorter *sorter, struct error *err)
{
    if (!sorter->file && !open_file(sorter, err))
        return false;
    bool keeps_room = sorter->allotted <= sorter->memory;
    for (struct group *group = sorter->groups.items; group < sorter->groups.items + sorter->groups.count; group++) {
        struct buffer *records = &group->records;
        if (records->size) {
            if (fwrite(&group->last, sizeof group->last, 1, sorter->file) != 1 ||
                fwrite(records->data, records->size, 1, sorter->file) != 1)
                return spill_failed(errno, err);
            group->last = (struct place){sorter->file_size, sizeof group->last + records->size};
            sorter->file_size += group->last.size;
            sorter->held -= records->size;
            records->size = 0;
        }
        if (!keeps_room)
            release_records(sorter, group);
    }
    return fflush(sorter->file) == 0 || spill_failed(errno, err);
}

static bool read_file(struct sorter *sorter, uint64_t offset, void *into, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fileno(sorter->file), (uint8_t *)into + done, size - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return spill_failed(got ? errno : EIO, err);
        done += (size_t)MAX(got, 0);
    }
    return true;
}

/* ---- Adding ---- */

static void find_places(struct sorter *sorter, const uint32_t *groups, const size_t *sizes, uint32_t count,
                        uint8_t **places)
{
    for (uint32_t i = 0; i < count; i++) {
        while (UNLIKELY(groups[i] >= sorter->groups.count))
            ARRAY_PUSH(sorter->groups, (struct group){0});
        sorter->groups.items[groups[i]].coming += sizes[i];
    }
    for (uint32_t i = 0; i < count; i++) {
        struct group *group = &sorter->groups.items[groups[i]];
        size_t capacity = group->records.capacity;
        places[i] = buffer_reserve(&group->records, group->coming);
        sorter->allotted += group->records.capacity - capacity;
        sorter->held += sizes[i];
        group->records.size += sizes[i];
        group->coming -= sizes[i];
        group->rows++;
    }
}

bool sorter_add(struct sorter *sorter, const struct batch *batch, const uint32_t *groups, struct error *err)
{
    size_t sizes[PACKING_STEP_ROWS];
    uint8_t *places[PACKING_STEP_ROWS];
    for (uint32_t first = 0; first < batch->rows; first += PACKING_STEP_ROWS) {
        uint32_t count = MIN(batch->rows - first, PACKING_STEP_ROWS);
        packing_measure(sorter->packing, batch, first, count, sizes);
        for (uint32_t i = 0; i < count; i++)
            if (UNLIKELY(sizes[i] > UINT32_MAX))
                return error_set(err, ERROR_TABLE, "a row of more than 4 GiB cannot be put into a partition");
        find_places(sorter, groups + first, sizes, count, places);
        packing_pack(sorter->packing, batch, first, count, sizes, places);
        /* Room grows by doubling, and is kept for the next round unless there is too much of it. */
        if ((sorter->held > sorter->memory / 2 || sorter->allotted > sorter->memory) && !spill(sorter, err))
            return false;
    }
    return true;
}

/* ---- Taking ---- */

static bool give_batch(struct sorter *sorter, struct sink sink, struct error *err)
{
    bool ok = !sorter->batch->rows || sink.put(sink.self, sorter->batch, err);
    batch_clear(sorter->batch);
    return ok;
}

static bool give_records(struct sorter *sorter, struct bytes records, struct sink sink, struct error *err)
{
    struct batch *batch = sorter->batch;
    while (records.size) {
        packing_unpack(sorter->packing, &records, batch);
        bool full = batch->rows + PACKING_STEP_ROWS > BATCH_ROWS || batch_memory(batch) >= BATCH_BYTES / 2;
        if (full && !give_batch(sorter, sink, err))
            return false;
    }
    return true;
}

static bool give_pieces(struct sorter *sorter, struct place place, struct sink sink, struct error *err)
{
    place_list places = {0};
    bool ok = true;
    while (ok && place.size) {
        ARRAY_PUSH(places, place);
        ok = read_file(sorter, place.offset, &place, sizeof place, err);
    }
    while (ok && places.count) {
        place = places.items[--places.count];
        size_t size = place.size - sizeof place;
        uint8_t *records = buffer_reserve(&sorter->piece, size);
        ok = read_file(sorter, place.offset + sizeof place, records, size, err) &&
             give_records(sorter, bytes_of(records, size), sink, err);
    }
    free(places.items);
    return ok;
}

bool sorter_take(struct sorter *sorter, uint32_t number, struct sink sink, struct error *err)
{
    if (!sorter_rows(sorter, number))
        return true;
    struct group *group = &sorter->groups.items[number];
    bool ok = give_pieces(sorter, group->last, sink, err) &&
              give_records(sorter, buffer_bytes(&group->records), sink, err) && give_batch(sorter, sink, err);
    release_records(sorter, group);
    *group = (struct group){0};
    return ok;
}
