#include "engine/owner.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/utf8.h"

#define STAT_STATE_FIELD 3
#define STAT_START_FIELD 22
#define ENDED (-1)

static void read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, size, file))
        *line = 0;
    if (file)
        fclose(file);
    line[strcspn(line, "\n")] = 0;
}

/* When a process started: ENDED for a zombie, and 0 if that cannot be seen. */
static int64_t start_of(int64_t pid)
{
    char path[64];
    char line[1024];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/stat", pid);
    read_line(path, line, sizeof line);
    const char *at = strrchr(line, ')');
    for (int field = STAT_STATE_FIELD; at && (at = strchr(at + 1, ' ')); field++) {
        if (field == STAT_STATE_FIELD && at[1] == 'Z')
            return ENDED;
        if (field == STAT_START_FIELD)
            return strtoll(at, NULL, 10);
    }
    return 0;
}

struct owner owner_self(void)
{
    struct owner owner = {.id = random_uuid(), .pid = getpid(), .started = start_of(getpid())};
    gethostname(owner.host, sizeof owner.host - 1);
    utf8_scrub(owner.host);
    read_line("/proc/sys/kernel/random/boot_id", owner.boot, sizeof owner.boot);
    struct stat space;
    if (stat("/proc/self/ns/pid", &space) == 0)
        owner.pid_space = (int64_t)space.st_ino;
    return owner;
}

bool owner_is_gone(const struct owner *owner)
{
    struct owner self = owner_self();
    if (!text_equal(owner->host, self.host))
        return false;
    if (!text_equal(owner->boot, self.boot))
        return true;
    if (owner->pid_space != self.pid_space || owner->pid <= 0)
        return false;
    if (kill((pid_t)owner->pid, 0) != 0 && errno == ESRCH)
        return true;
    int64_t started = start_of(owner->pid);
    return started && started != owner->started;
}

json_t *owner_to_json(const struct owner *owner)
{
    return json_pack("{ss ss ss sI sI sI}", "id", owner->id.text, "host", owner->host, "boot", owner->boot, "pid",
                     (json_int_t)owner->pid, "pid_space", (json_int_t)owner->pid_space, "started",
                     (json_int_t)owner->started);
}

static void copy_member(char *into, size_t size, const json_t *json, const char *key)
{
    const char *text = json_text_at(json, key);
    snprintf(into, size, "%s", text ? text : "");
}

struct owner owner_from_json(const json_t *json)
{
    struct owner owner = {.pid = json_int_at(json, "pid"),
                          .pid_space = json_int_at(json, "pid_space"),
                          .started = json_int_at(json, "started")};
    copy_member(owner.id.text, sizeof owner.id.text, json, "id");
    copy_member(owner.host, sizeof owner.host, json, "host");
    copy_member(owner.boot, sizeof owner.boot, json, "boot");
    return owner;
}
