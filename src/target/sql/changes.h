/* Applies changes to a table as sets: first all the rows that go, and then all that come. */
#pragma once

#include "target/sql/state.h"

bool changes_apply(const struct applying *work, const struct batch *changes, struct error *err);
