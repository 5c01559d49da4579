/* Values from one type to another: exactly, or not at all. Any thread. */
#pragma once

#include "model/batch.h"

/* Whether any value of `from` can be one of `to`. Everything has a text, and a text can spell anything but a list. */
bool cast_is_possible(struct type from, struct type to);

/*
 * Appends every cell of `from` to the column `index` of `batch`, and leaves its rows alone. NULL and absent cells stay
 * so. A value that the column cannot hold exactly is NULL, and is marked bad with a reason that shows it; that is every
 * value if the cast is not possible. Texts are those of print_cell, and a cast back gives the value again.
 */
void cast_column(struct batch *batch, uint32_t index, const struct column *from);

/* Appends the rows of `from`, matching fields by id. Fields that it lacks are NULL, and others are cast. */
void cast_batch(struct batch *batch, const struct batch *from);
