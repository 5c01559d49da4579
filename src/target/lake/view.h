/* A table's committed rows, for those who only look. See target/target.h for each call. */
#pragma once

#include "target/target.h"

bool lake_scan(struct target *lake, const char *space, const char *name, size_t enough, struct sink sink,
               struct error *err);
bool lake_view_open(struct target *lake, const char *space, const char *name, struct target_view **view,
                    const struct schema **schema, size_t *parts, struct error *err);
bool lake_view_read(const struct target_view *view, size_t part, const struct schema *fields, struct sink sink,
                    struct error *err);
void lake_view_close(struct target_view *view);
