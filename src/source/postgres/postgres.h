/* PostgreSQL 14 and later, through binary COPY and logical replication. */
#pragma once

#include "source/source.h"

extern const struct source_driver postgres_source;
