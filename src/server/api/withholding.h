/*
 * What a task's processes say can quote its rows: a bad row's key, or a value in a database's own error. Nothing marks
 * which words those are, so all such text is kept from a caller who may not see the task's rows.
 */
#pragma once

#include "server/api/call.h"

#define WITHHELD "withheld, as it can quote rows, which you may not see"

/* Each changes what is about to be the reply. Those that take the call do so only for such a caller. */
void withhold_from_task(json_t *task);
void withhold_from_links(struct call *call, const json_t *links);
void withhold_from_verification(struct call *call, json_t *verification);
void withhold_from_verified_tables(struct call *call, const json_t *tables);
