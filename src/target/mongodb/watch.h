/* What others write to a collection, as its change stream tells. All calls use the side connection. */
#pragma once

#include "target/mongodb/state.h"

/* Sets `*token` to a resume token of the present. The texts of those sort by time. */
bool watch_present(struct target *target, struct place place, char **token, struct error *err);
/*
 * Both look from one token to another, or to the end of the collection. Write something after taking `to`, or an idle
 * server takes 10 s to get past it.
 */
bool watch_look(struct target *target, struct place place, const char *from, const char *to, bool *was_written,
                struct error *err);
/* Hands each write to rescue.h; or a doubt, if the server cannot tell any more. */
bool watch_rescue(struct target *target, struct place place, const char *from, const char *to, struct error *err);
