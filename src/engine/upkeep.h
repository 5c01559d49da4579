/* Lets the target tidy its tables between checkpoints. Inside the one writer, that conflicts with nothing. */
#pragma once

#include "engine/run.h"

/* Call when no table has uncommitted changes. */
bool upkeep_tables(struct run *run, struct error *err);
