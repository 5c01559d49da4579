/* Partitions as manifests and manifest lists spell them. Each spec was read from metadata. */
#pragma once

#include "format/avro/avro.h"
#include "iceberg/levels.h"

/* Appends the Avro schemas of the tuple's fields, with commas between them. */
void tuple_describe(const struct partition_spec *spec, struct buffer *out);
void tuple_encode(const struct partition_spec *spec, struct bytes partition, struct buffer *out);
/* Appends the partition. The record may be from before a column was widened. False if it does not fit the spec. */
bool tuple_decode(const struct partition_spec *spec, const struct avro_value *record, struct buffer *partition);

/* Both append the `partitions` of a manifest list's line: for these partitions, or as another line has them. */
void tuple_summarize(const struct partition_spec *spec, const struct bytes *partitions, size_t count,
                     struct buffer *out);
void tuple_copy_summaries(const struct avro_value *summaries, struct buffer *out);
