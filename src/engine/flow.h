/* The loop of a started run: takes messages, and asks for boundaries when a checkpoint is due. */
#pragma once

#include "engine/run.h"

/* Returns true once the run is done or stopped. */
bool run_flow(struct run *run, struct error *err);
