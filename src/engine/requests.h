/* Work that a command leaves for the task's owner, now or at its next start, without fencing it. */
#pragma once

#include "engine/run.h"

enum request {
    REQUEST_RESYNC,
    REQUEST_COMPACT,
    REQUEST_PURGE
};

/* The caller frees `*parcel`, also after a failure. The owner removes that parcel when it is done. */
bool request_leave(const struct ends *ends, enum request kind, const table_record_list *tables, char **parcel,
                   struct error *err);
/* Asks for each named table, as "schema.table" or an unambiguous "table", to be copied again. */
bool request_resync(const struct task *task, const text_list *tables, bool *owner_is_running, struct error *err);

/* The owner's side. A request is deleted once a commit has recorded its effect. */
bool requests_obey(struct run *run, struct error *err);
