/* The source driver's `check` and `admit`: what the server, the role and the tables lack, and how to mend it. */
#pragma once

#include "source/postgres/session.h"

bool check_source(struct source *source, const schema_list *tables, bool fix, struct report *report, struct error *err);
bool check_admit(struct source *source, bool fresh, struct error *err);
