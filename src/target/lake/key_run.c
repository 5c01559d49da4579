#include "target/lake/key_run.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/cursor.h"
#include "base/folder.h"
#include "base/random.h"

#define RUN_FORMAT 0x314E5552564C4143U /* "CALVRUN1" */
#define ENTRIES_PER_BUCKET 32
#define MAX_DIRECTORY_BITS 20
#define SPILL_BYTES (256 * KIB)

/* A run is its entries, its directory, its zero-ended paths, this footer, and a checksum of all those. */
struct footer {
    uint64_t format, seed, count;
    uint32_t stride, bits;
    uint64_t path_count;
};

struct key_run_writer {
    const struct key_cache *cache;
    struct footer footer;
    uint64_t *directory;
    struct buffer pending;
    XXH3_state_t *checksum;
    char *path;
    FILE *file;
    size_t spilled;
    bool failed;
    struct error failure;
};

static unsigned stride_of(const struct key_cache *cache)
{
    return cache->narrow ? offsetof(struct key_entry, low) : sizeof(struct key_entry);
}

struct key_run_writer *key_run_begin(const struct key_cache *cache, uint64_t expected_entries)
{
    struct key_run_writer *writer = memory_zeroed(1, sizeof *writer);
    unsigned bits = 1;
    while (bits < MAX_DIRECTORY_BITS && expected_entries >> bits > ENTRIES_PER_BUCKET)
        bits++;
    writer->cache = cache;
    writer->footer = (struct footer){RUN_FORMAT, cache->seed, 0, stride_of(cache), bits, 0};
    writer->directory = memory_zeroed(((size_t)1 << bits) + 1, sizeof *writer->directory);
    writer->checksum = XXH3_createState();
    XXH3_64bits_reset(writer->checksum);
    return writer;
}

static bool write_pending(struct key_run_writer *writer, struct error *err)
{
    if (!writer->file) {
        writer->path = text_format("%s/%s.keys", writer->cache->folder, random_uuid().text);
        if (!folder_create(writer->cache->folder, S_IRWXU, err))
            return false;
        writer->file = fopen(writer->path, "w+xe");
    }
    if (!writer->file || fwrite(writer->pending.data, writer->pending.size, 1, writer->file) != 1 ||
        fflush(writer->file) != 0)
        return error_system(err, errno, "writing %s", writer->path);
    return true;
}

static void spill(struct key_run_writer *writer)
{
    XXH3_64bits_update(writer->checksum, writer->pending.data, writer->pending.size);
    writer->failed = writer->failed || !write_pending(writer, &writer->failure);
    writer->spilled += writer->pending.size;
    writer->pending.size = 0;
}

void key_run_add(struct key_run_writer *writer, const struct key_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        writer->directory[(entries[i].high >> (64 - writer->footer.bits)) + 1]++;
        memcpy(buffer_reserve(&writer->pending, sizeof *entries), &entries[i], sizeof *entries);
        writer->pending.size += writer->footer.stride;
        if (writer->pending.size >= SPILL_BYTES)
            spill(writer);
    }
    writer->footer.count += count;
}

/* `content` is a whole run, and becomes the result's. */
static struct key_run *run_over(struct bytes content, const char *cache_path)
{
    struct footer footer;
    memcpy(&footer, content.data + content.size - sizeof footer - sizeof(uint64_t), sizeof footer);
    struct cursor cursor = cursor_over(content);
    struct key_run *run = memory_alloc(sizeof *run);
    *run = (struct key_run){.count = footer.count, .stride = footer.stride, .bits = footer.bits, .content = content};
    run->entries = cursor_bytes(&cursor, run->count * run->stride).data;
    run->directory = cursor_bytes(&cursor, (((size_t)1 << run->bits) + 1) * sizeof(uint64_t)).data;
    run->path_count = (uint32_t)footer.path_count;
    run->paths = memory_zeroed(run->path_count, sizeof *run->paths);
    for (uint32_t i = 0; i < run->path_count; i++)
        run->paths[i] = cursor_text(&cursor);
    run->cache_path = text_copy(cache_path);
    return run;
}

static bool finish_in_cache(struct key_run_writer *writer, struct key_run **run, struct error *err)
{
    spill(writer);
    buffer_le64(&writer->pending, XXH3_64bits_digest(writer->checksum));
    spill(writer);
    if (!writer->failed) {
        void *mapped = mmap(NULL, writer->spilled, PROT_READ, MAP_SHARED, fileno(writer->file), 0);
        if (mapped != MAP_FAILED) {
            *run = run_over(bytes_of(mapped, writer->spilled), writer->path);
            return true;
        }
        error_format_system(&writer->failure, errno, "mapping %s", writer->path);
    }
    unlink(writer->path);
    return error_set(err, ERROR_FAILED, "%s. XDG_CACHE_HOME chooses where this cache lives", writer->failure.message);
}

bool key_run_finish(struct key_run_writer *writer, const char *const *paths, uint32_t path_count, struct key_run **run,
                    struct error *err)
{
    size_t buckets = (size_t)1 << writer->footer.bits;
    for (size_t i = 0; i < buckets; i++)
        writer->directory[i + 1] += writer->directory[i];
    buffer_append(&writer->pending, writer->directory, (buckets + 1) * sizeof *writer->directory);
    for (uint32_t i = 0; i < path_count; i++)
        buffer_append(&writer->pending, paths[i], strlen(paths[i]) + 1);
    writer->footer.path_count = path_count;
    buffer_append(&writer->pending, &writer->footer, sizeof writer->footer);

    bool ok = true;
    if (writer->footer.count >= KEY_RUN_STORED_ENTRIES) {
        ok = finish_in_cache(writer, run, err);
        buffer_free(&writer->pending);
    } else {
        buffer_le64(&writer->pending, 0);
        size_t size = writer->pending.size;
        *run = run_over(bytes_of(memory_resize(writer->pending.data, size, 1), size), NULL);
    }
    if (writer->file)
        fclose(writer->file);
    XXH3_freeState(writer->checksum);
    free(writer->directory);
    free(writer->path);
    free(writer);
    return ok;
}

bool key_run_build(const struct key_cache *cache, struct key_entry *entries, size_t count, const char *path,
                   struct key_run **run, struct error *err)
{
    key_sort(entries, count);
    struct key_run_writer *writer = key_run_begin(cache, count);
    key_run_add(writer, entries, count);
    return key_run_finish(writer, &path, 1, run, err);
}

static bool is_whole_run(const struct key_cache *cache, struct bytes content)
{
    struct footer footer;
    if (content.size < sizeof footer + sizeof(uint64_t))
        return false;
    size_t summed = content.size - sizeof(uint64_t);
    memcpy(&footer, content.data + summed - sizeof footer, sizeof footer);
    return footer.format == RUN_FORMAT && footer.seed == cache->seed && footer.stride == stride_of(cache) &&
           XXH3_64bits(content.data, summed) == load_le64(content.data + summed);
}

struct key_run *key_run_load(const struct key_cache *cache, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    void *mapped = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    if (mapped == MAP_FAILED)
        return NULL;
    if (is_whole_run(cache, bytes_of(mapped, size)))
        return run_over(bytes_of(mapped, size), path);
    munmap(mapped, size);
    return NULL;
}

void key_run_close(struct key_run *run)
{
    if (!run)
        return;
    if (run->cache_path)
        munmap((void *)run->content.data, run->content.size);
    else
        free((void *)run->content.data);
    free(run->cache_path);
    free(run->paths);
    free(run);
}

void key_run_remove(struct key_run *run)
{
    if (run && run->cache_path)
        unlink(run->cache_path);
    key_run_close(run);
}
