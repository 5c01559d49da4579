/*
 * Keeps the record from growing with every table that comes and goes. A table is forgotten once the source no longer
 * has it, the target has nothing of it, and a new table of its name would be treated just as without it.
 */
#pragma once

#include "engine/run.h"

/* At the end of a survey that has left no new table waiting. `found` is what the source has. */
void forget_gone_tables(struct run *run, const schema_list *found);
