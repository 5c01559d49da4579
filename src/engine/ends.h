/* A task's two ends, opened and checked against its record. Every command starts from this. */
#pragma once

#include "engine/record.h"
#include "task/task.h"

/* Must not move once opened. */
struct ends {
    const struct task *task;
    struct target_config target_config;
    struct source_config source_config;
    struct target *target;
    struct source *source;
    struct record record;
    char *identity; /* of the source that is open */
};

/* Opens nothing yet. `name` is the task's, or another in the same target, and may be NULL. */
void ends_init(struct ends *ends, const struct task *task, const char *name);
/* Also loads the record of a named task. */
bool ends_open_target(struct ends *ends, struct error *err);
bool ends_reload_record(struct ends *ends, struct error *err);
bool ends_open_source(struct ends *ends, const struct latch *cancel, struct error *err);
/* Fails if the record remembers another source. */
bool ends_match(const struct ends *ends, struct error *err);
/* The source's tables that the task selects. */
bool ends_list_tables(const struct ends *ends, schema_list *tables, struct error *err);
void ends_close(struct ends *ends);

/* Store just the record's header, with a fresh heartbeat. */
bool ends_claim(struct ends *ends, const struct owner *owner, struct error *err);
bool ends_commit_header(struct ends *ends, struct error *err);
