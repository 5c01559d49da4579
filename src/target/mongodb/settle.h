/*
 * What follows a commit: a collection's fields get other names, it gets its own name, or it goes. No transaction can do
 * that, so the commit stores a layout that says what is wanted, and each step can be done again.
 */
#pragma once

#include "target/mongodb/layout.h"

/* Brings the collection, the layout and the bookkeeping to what is wanted. The transaction does not use the table. */
bool settle_collection(struct target *target, struct listed listed, struct layout *layout, struct error *err);
/* The same, for all tables of the task that need it. */
bool settle_all_collections(struct target *target, struct error *err);
