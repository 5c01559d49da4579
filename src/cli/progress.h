/* A running task for people: bars on a terminal, and now and then a log line anywhere else. */
#pragma once

#include "base/map.h"
#include "engine/engine.h"

struct progress_view {
    bool terminal;
    int64_t logged_ms, logged_changes;
    struct map starts; /* for each copy that is shown, when it was first seen and how far it was */
    struct arena arena;
};

void progress_view_init(struct progress_view *view);
void progress_view_show(void *self, const struct progress *progress);
void progress_view_end(struct progress_view *view);
