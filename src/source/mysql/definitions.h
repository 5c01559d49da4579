/* What a logged statement means for the followed tables. */
#pragma once

#include "source/mysql/followed.h"
#include "source/mysql/log_event.h"

/* May respell the names in the query's clauses. */
void definitions_apply(struct followed_set *set, struct log_query *query);
