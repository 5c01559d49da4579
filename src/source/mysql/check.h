/* Whether the server and the user are ready, and what mends them. These are the source driver's calls. */
#pragma once

#include "source/mysql/session.h"

bool my_check_source(struct source *source, const schema_list *tables, bool fix, struct report *report,
                     struct error *err);
bool my_check_admit(struct source *source, bool fresh, struct error *err);
