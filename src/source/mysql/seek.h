/* Finds where a task that only follows the log begins. */
#pragma once

#include "source/mysql/session.h"

/* The source driver's call. */
bool my_seek(struct source *source, const char *start, char **position, struct error *err);
