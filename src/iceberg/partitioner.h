/* Finds the partition of each row, and numbers the partitions as they first appear. One thread at a time. */
#pragma once

#include "iceberg/partition_spec.h"
#include "model/batch.h"

/* Past these, a spec is a mistake: every partition takes a file, and its values are kept in memory and in manifests. */
#define MOST_PARTITIONS 200000
#define LONGEST_PARTITION_VALUE 4096

struct partitioner;

/* NULL if the spec makes no partitions. Both outlive it. */
struct partitioner *partitioner_create(const struct partition_spec *spec, const struct schema *schema);
void partitioner_free(struct partitioner *partitioner); /* takes NULL */

/* The batch has the schema's column types. A row that no partition can hold is ERROR_TABLE. */
bool partitioner_assign(struct partitioner *partitioner, const struct batch *batch, uint32_t *numbers,
                        struct error *err);
uint32_t partitioner_count(const struct partitioner *partitioner);
/* It lives as long as the partitioner. */
struct bytes partitioner_partition(const struct partitioner *partitioner, uint32_t number);
