#pragma once

#include "target/kafka/state.h"

bool kafka_list(struct target *target, const char *only, struct arena *arena, const struct table_info **tables,
                size_t *count, struct error *err);
bool kafka_describe(struct target *target, const char *space, const char *name, json_t **description,
                    struct error *err);
bool kafka_scan(struct target *target, const char *space, const char *name, size_t enough, struct sink sink,
                struct error *err);
bool kafka_view_open(struct target *target, const char *space, const char *name, struct target_view **view,
                     const struct schema **schema, size_t *parts, struct error *err);
bool kafka_view_read(const struct target_view *view, size_t part, const struct schema *fields, struct sink sink,
                     struct error *err);
void kafka_view_close(struct target_view *view);
