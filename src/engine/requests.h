/* Work that a command leaves for the task's owner, now or at its next start, without fencing it. */
#pragma once

#include "engine/run.h"

/* Asks for each named table, as "schema.table" or an unambiguous "table", to be copied again. */
bool request_resync(const struct task *task, const text_list *tables, bool *owner_is_running, struct error *err);

/* The owner's side. A request is deleted once a commit has recorded its effect. */
bool requests_obey(struct run *run, struct error *err);
