/* An Apache Iceberg lake in a folder. */
#pragma once

#include "target/target.h"

extern const struct target_driver lake_target;
