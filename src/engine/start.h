/* From the record to a flowing run, with every table resumed or on its way; and back. */
#pragma once

#include "engine/run.h"

bool run_start(struct run *run, struct error *err);
/* Call it in any case. Drops all that is uncommitted. */
void run_end(struct run *run);
