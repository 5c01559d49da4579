/* PostgreSQL and MySQL as targets. They differ only in their dialect. See "SQL targets" in docs/architecture.md. */
#pragma once

#include "target/target.h"

extern const struct target_driver postgres_target, mysql_target;
