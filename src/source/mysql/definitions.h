/* What a logged statement means for the followed tables. A description holds until a statement that may change it. */
#pragma once

#include "source/mysql/followed.h"
#include "source/mysql/log_event.h"

void definitions_apply(struct followed_set *set, const struct log_query *query);
