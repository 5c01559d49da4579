/* InnoDB carries out ON DELETE and ON UPDATE itself, and the log shows only the parent's rows. */
#pragma once

#include "source/mysql/followed.h"

/*
 * Whether a rows event that deletes or `updates` rows of the table needs cascades_take_row for each, and then
 * cascades_end.
 */
bool cascades_begin(struct followed_set *set, struct watched *parent, bool updates);
/* `new` is NULL for a delete. */
void cascades_take_row(struct followed_set *set, struct watched *parent, const struct image_cell *old,
                       const struct image_cell *new);
/* Queues one EVENT_CASCADE, after the waiting rows of every table that it may reach. */
void cascades_end(struct followed_set *set, struct watched *parent, bool updates);
/* Whether cascades come back to the table in a way that needs cascades_end after each of its rows. */
bool cascades_interleave(const struct watched *parent, bool updates);
