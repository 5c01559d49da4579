/* The definition that a table had where the log describes it, between the one before and the catalog's. No I/O. */
#pragma once

#include "source/postgres/following.h"
#include "source/postgres/type_catalog.h"

struct revision {
    const struct definition *old;
    const struct definition *now; /* NULL if the table is gone */
    const struct relation *relation;
    const struct type_catalog *types; /* has those of the unknown columns, unless they are gone */
    uint32_t transaction;
    char *const *type_names; /* by column, for the unknown ones; or NULL */
};

/* Whether either definition has a column with the type of this one of the description. */
bool revise_knows_type(const struct revision *revision, uint32_t column);

/*
 * Opens `next`, which is not yet sealed, and returns whether it differs from the old definition. It keeps the old
 * witnesses, so that whatever the log has not shown yet is still found when it is compared with the catalog.
 */
bool revise_definition(const struct revision *revision, struct rivals *rivals, struct definition *next,
                       struct verdict *verdict);
