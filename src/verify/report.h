/* The document that `calve verify --json` prints. docs/commands.md describes it. */
#pragma once

#include "verify/inquiry.h"

/* With an inquiry for each share that was compared. */
json_t *report_make(const char *task, const struct verify_options *options, const struct inquiry *inquiries,
                    size_t count);
