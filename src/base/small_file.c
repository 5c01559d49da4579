#include "base/small_file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

static bool unreadable(const char *path, int number, struct error *err)
{
    return error_set(err, ERROR_USAGE, "cannot read %s: %s. Check the path and its permissions", path,
                     strerrordesc_np(number));
}

bool small_file_read(const char *path, size_t limit, struct buffer *content, bool *regular, struct error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return unreadable(path, errno, err);
    struct stat status;
    *regular = fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);

    size_t total = 0;
    while (total <= limit && !feof(file) && !ferror(file)) {
        size_t size = fread(buffer_reserve(content, 4 * KIB), 1, 4 * KIB, file);
        content->size += size;
        total += size;
    }
    int number = ferror(file) ? errno : 0;
    fclose(file);
    if (number)
        return unreadable(path, number, err);
    return total <= limit ||
           error_set(err, ERROR_USAGE, "%s is larger than %zu KiB. Check that it is the right file", path, limit / KIB);
}
