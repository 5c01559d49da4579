/* The topics of tables: naming, making and reading them. */
#pragma once

#include "target/kafka/state.h"

/* ERROR_TABLE if the name is too long. The caller frees it. */
bool topic_name(const struct target *target, const struct schema *table, char **name, struct error *err);
/* With `rehearses`, nothing is created. */
bool topic_create(struct target *target, const char *name, bool appends, bool rehearses, struct error *err);
/*
 * Makes the layout's topic unless it exists, and gives the layout its partitions unless it has some. `*limit` is the
 * most bytes of a message there. ERROR_TABLE if its settings would lose rows.
 */
bool topic_prepare(struct target *target, struct layout *layout, size_t *limit, struct error *err);
/* The same limit, for a topic that exists and is to be made anew. */
bool topic_foresee_limit(struct target *target, const char *name, size_t *limit, struct error *err);

/* For an owner. `*topic` is one that ends before these offsets, or else NULL. */
bool topic_find_short(struct target *target, kafka_offset_list ends, const char **topic, struct error *err);
/* Waits a while until consumers can read up to these offsets. */
bool topic_await(struct target *target, kafka_offset_list ends, struct error *err);
/* Adds a span for all that consumers can read of each partition; none if there is no such topic. */
bool topic_measure(struct target *target, const char *name, span_list *spans, struct error *err);
/* Gives `step`, which may be NULL, the first committed message of each partition. */
bool topic_sample(struct target *target, const char *name, span_step *step, void *self, bool *any, struct error *err);
/* What compaction would leave: the last value of each key. `*latest` is NULL if there is no message. */
bool topic_compact(struct target *target, const struct posted *posted, struct shelf **latest, struct error *err);
/* The same, but perhaps only for some keys, which then have at least `enough` rows. */
bool topic_compact_some(struct target *target, const struct posted *posted, size_t enough, struct shelf **latest,
                        struct error *err);

/* The rows of these last values, or of every message of a history, in the layout's schema. */
bool topic_read_latest(const struct layout *layout, struct shelf *latest, struct sink sink, struct error *err);
bool topic_read_history(struct target *target, const struct posted *posted, struct sink sink, struct error *err);
