/* The definition that a table had where the log describes it, between the one before and the catalog's. No I/O. */
#pragma once

#include "source/postgres/following.h"
#include "source/postgres/type_catalog.h"

struct revision {
    const struct definition *old;
    const struct definition *now; /* NULL if the table is gone */
    const struct relation *relation;
    const struct type_catalog *types; /* has those that revise_unknown_types lists, unless they are gone */
    uint32_t transaction;
};

/* Appends the types of the description that neither definition has. */
void revise_unknown_types(const struct revision *revision, id_list *types);

/*
 * Opens `next`, which is not yet sealed, and returns whether it differs from the old definition. It keeps the old
 * witnesses, so that whatever the log has not shown yet is still found when it is compared with the catalog.
 */
bool revise_definition(const struct revision *revision, struct rivals *rivals, struct definition *next,
                       struct verdict *verdict);
