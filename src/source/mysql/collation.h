/*
 * Which texts a collation finds equal. Where characters weigh the same in any company, their weights come from the
 * server, and last as long as the process. Any thread.
 */
#pragma once

#include "db/mysql/connection.h"

struct collation;

/* Makes a collation known to collation_named, unless only the server can apply its rules. */
bool collation_load(struct my *my, const char *charset, const char *name, struct error *err);
/* Whether that would make a difference. */
bool collation_can_load(const char *charset, const char *name);
const struct collation *collation_named(const char *name); /* NULL if it is not known */
bool collation_pads(const struct collation *collation);
/* As a `struct comparison` does. `text` is UTF-8. */
bool collation_spell(const void *rules, struct bytes text, struct buffer *out);
