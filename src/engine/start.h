/* From nothing to a flowing run: both ends checked, the task claimed, and every table resumed or on its way. */
#pragma once

#include "engine/run.h"

/* Nothing is created in the source or the target until both have been found fit. */
bool run_start(struct run *run, struct error *err);
