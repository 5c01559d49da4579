/* MySQL and MariaDB, read by key ranges and through the binary log. */
#pragma once

#include "source/source.h"

extern const struct source_driver mysql_source;
