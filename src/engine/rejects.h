/* Bad rows, and what runtime.on_bad_row does about them. Diverted ones are in a table of the task's own. */
#pragma once

#include "engine/run.h"

/* A batch of that table for some source rows; or the error, if the policy takes no bad rows. Any thread. */
bool rejects_describe(const struct task *task, const struct mapping *mapping, const struct batch *batch,
                      const struct reject *rejects, size_t count, struct batch **described, struct error *err);
/* The same, for these rows of a batch that the target refused. */
bool rejects_describe_refused(const struct task *task, const struct mapping *mapping, const struct batch *refused,
                              const uint32_t *rows, uint32_t count, struct batch **described, struct error *err);
/* Counts such a batch, and diverts it if that is the policy. */
bool rejects_take(struct run *run, struct table *table, const struct batch *described, struct error *err);
/* Both. */
bool rejects_handle(struct run *run, struct table *table, const struct batch *batch, const struct reject *rejects,
                    size_t count, struct error *err);

/* Takes over diverted rows that the target has refused in turn, and writes them again without their values. */
bool rejects_shorten(struct run *run, struct outlet *outlet, struct batch *refused, struct error *err);

/* A new copy of the table finds its bad rows anew. */
bool rejects_forget(struct run *run, struct table *table, struct error *err);
/* Reads the diverted rows of a live table again. A failure is the table's. */
bool rejects_retry(struct run *run, struct table *table, struct error *err);
