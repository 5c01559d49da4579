/* Whether anyone writes to a collection, as its change stream tells. All calls use the side connection. */
#pragma once

#include "target/mongodb/state.h"

/* Zero it to start. */
struct watch {
    char *space, *name;
    char *seen, *goal; /* resume tokens, whose texts sort by time */
};

bool watch_begin(struct target *target, struct watch *watch, struct place place, struct error *err);
/* Notes the present. Write something before `watch_look`, or an idle server takes 10 s to get past it. */
bool watch_aim(struct target *target, struct watch *watch, struct error *err);
/* Looks from where it last did, to the moment that was noted or to the end of the collection. */
bool watch_look(struct target *target, struct watch *watch, bool *was_written, struct error *err);
void watch_free(struct watch *watch);
