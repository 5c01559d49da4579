#include "base/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

static bool failed(struct error *err)
{
    error_format_system(err, errno, "setting rows aside in %s, which TMPDIR can change", folder());
    err->kind = ERROR_FAILED;
    return false;
}

static bool open_file(struct spool *spool, struct error *err)
{
    char *path = text_format("%s/calve-XXXXXX", folder());
    int fd = mkostemp(path, O_CLOEXEC);
    bool ok = (fd >= 0 && unlink(path) == 0 && (spool->file = fdopen(fd, "w+"))) || failed(err);
    if (!ok && fd >= 0)
        close(fd);
    free(path);
    return ok;
}

bool spool_store(struct spool *spool, struct error *err)
{
    if (!spool->tail.size)
        return true;
    if (!spool->file && !open_file(spool, err))
        return false;
    if (fseeko(spool->file, (off_t)spool->stored, SEEK_SET) != 0 ||
        fwrite(spool->tail.data, spool->tail.size, 1, spool->file) != 1 || fflush(spool->file) != 0)
        return failed(err);
    spool->stored += spool->tail.size;
    spool->placed = false;
    buffer_free(&spool->tail);
    return true;
}

bool spool_add(struct spool *spool, struct bytes event, struct error *err)
{
    if (spool->tail.size > SPOOL_MEMORY && !spool_store(spool, err))
        return false;
    buffer_le32(&spool->tail, (uint32_t)event.size);
    buffer_append(&spool->tail, event.data, event.size);
    return true;
}

void spool_truncate(struct spool *spool, uint64_t size)
{
    spool->stored = MIN(spool->stored, size);
    spool->tail.size = size - spool->stored;
}

bool spool_next(struct spool *spool, struct bytes *event, struct error *err)
{
    *event = (struct bytes){0};
    if (spool->read == spool_size(spool))
        return true;
    if (spool->read >= spool->stored) {
        const uint8_t *at = spool->tail.data + (spool->read - spool->stored);
        *event = bytes_of(at + 4, load_le32(at));
    } else {
        uint32_t size;
        if ((!spool->placed && fseeko(spool->file, (off_t)spool->read, SEEK_SET) != 0) ||
            fread(&size, sizeof size, 1, spool->file) != 1 ||
            fread(buffer_reserve(&spool->event, size), size, 1, spool->file) != 1)
            return failed(err);
        spool->placed = true;
        *event = bytes_of(spool->event.data, size);
    }
    spool->read += 4 + event->size;
    return true;
}

void spool_seek(struct spool *spool, uint64_t size)
{
    spool->read = size;
    spool->placed = false;
}

void spool_clear(struct spool *spool)
{
    if (spool->file)
        fclose(spool->file);
    buffer_free(&spool->event);
    if (spool->tail.capacity > 4 * SPOOL_MEMORY)
        buffer_free(&spool->tail);
    spool->tail.size = 0;
    *spool = (struct spool){.tail = spool->tail};
}

void spool_free(struct spool *spool)
{
    spool_clear(spool);
    buffer_free(&spool->tail);
}
