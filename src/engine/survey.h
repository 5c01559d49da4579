/*
 * Compares the source's tables with the run's. The log does not tell of every change to a table, so this comes after
 * choosing each boundary and before committing it: a table that changed meanwhile commits nothing, and is copied again.
 */
#pragma once

#include "engine/run.h"

/* Also starts the copy of every table that needs one. */
bool survey_tables(struct run *run, struct error *err);
