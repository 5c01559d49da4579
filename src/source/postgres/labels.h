/*
 * Renaming an enum's label changes rows, and the log says nothing. It holds each value as the text that the label had
 * then, and the catalog does not tell whether a label that is new to us has had another.
 */
#pragma once

#include "source/postgres/state.h"

uint32_t label_digest(struct bytes text);
/* Puts the state's labels in order, and drops repeats. */
void labels_sort(struct table_state *state);
/* Adds those of `from`'s labels that have never been renamed, for each enum that `state` knows nothing of. */
void labels_adopt(struct table_state *state, const struct table_state *from);
/* Adds the batch's texts that are no known label, and returns whether there were any. */
bool labels_note(struct table_state *state, const struct batch *batch);
/* Whether every text that rows were given under `old` is certainly their label's text in `now`. */
bool labels_hold(const struct table_state *old, const struct table_state *now);
