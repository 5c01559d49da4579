/*
 * The checksum of a shadow table's rows, from its creation on. The log does not tell which rows an online schema change
 * has left out or changed, so only that can show that a swap kept them all. A tally belongs to its `watched`, and ends
 * as soon as the log fails to give a row whole. None outlives the stream.
 */
#pragma once

#include "source/mysql/followed.h"

struct tally {
    const struct schema *schema;
    struct table_state state;
    struct batch *rows; /* of one event */
    struct checksum sum;
    uint64_t last_serial; /* of the last transaction that had rows for it, or 0 */
};

/* Of a shadow that is empty now. One whose rows cannot be read gets none. */
void tally_begin(struct followed_set *set, struct catalog_table *shadow);
/* Takes NULL, and one that has no tally. */
void tally_end(struct watched *watched);

/* The images of one rows event; a shape is NULL if it has no such rows. `cells` has room for one image. */
void tally_take_rows(struct followed_set *set, struct watched *watched, const struct image_shape *old,
                     const struct image_shape *new, struct cursor images, struct image_cell *cells);
