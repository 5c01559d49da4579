/*
 * Rows as small records that can be moved one by one, for the life of one process. A number keeps only the low bytes in
 * which its column has varied so far. One thread at a time.
 */
#pragma once

#include "model/batch.h"

/* The most rows of one call. */
#define PACKING_STEP_ROWS 1024

struct packing;

/* `schema` outlives it. */
struct packing *packing_create(const struct schema *schema);
void packing_free(struct packing *packing); /* takes NULL */

/* Gives the size of each row's record. The batch has the schema's column types. */
void packing_measure(struct packing *packing, const struct batch *batch, uint32_t first, uint32_t count, size_t *sizes);
/* Writes the records of the rows that were measured last, each to its place. */
void packing_pack(struct packing *packing, const struct batch *batch, uint32_t first, uint32_t count,
                  const size_t *sizes, uint8_t **places);
/* Takes some records off the front of `records`, at least one, and adds them to the batch's columns and `rows`. */
void packing_unpack(struct packing *packing, struct bytes *records, struct batch *batch);
