#include "base/fault.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/log.h"

void fault_point(const char *name)
{
    static atomic_long reached;
    const char *wanted = getenv("CALVE_FAULT");
    if (!wanted || strcspn(wanted, ":") != strlen(name) || !text_starts_with(wanted, name))
        return;
    const char *count = wanted + strlen(name);
    char *action = NULL;
    if (++reached != (*count ? strtol(count + 1, &action, 10) : 1))
        return;
    log_warning("fault point %s", name);
    raise(text_equal(action, ":stop") ? SIGSTOP : SIGKILL);
}
