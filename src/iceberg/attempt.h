/* One table's part of a commit, up to the request that publishes it. */
#pragma once

#include "iceberg/catalog/driver.h"
#include "iceberg/handle.h"
#include "iceberg/history.h"

/* Zero all but the first two to start. */
struct attempt {
    struct catalog *catalog;
    const struct iceberg_change *change;
    bool only_fences; /* it adds no snapshot */

    struct table_version *next; /* NULL for a drop that needs no new version */
    json_t *description;        /* for the catalog */
    int64_t snapshot_id;        /* or 0 */
    struct table_name name;     /* these two as they will be */
    const char *location;
    text_list locations;
    text_list vacant;       /* former locations that it forgets */
    text_list written;      /* nothing names these files until the swap */
    text_list old_metadata; /* nothing names these after it */
    struct expiry expiry;
    size_t idle_schemas; /* that are left for a request of their own */
};

bool change_renames(const struct iceberg_change *change);

/* Writes its manifests, and its metadata unless the server does. Distinct attempts may be prepared at once. */
bool attempt_prepare(struct attempt *attempt, struct error *err);
/* Asks the catalog. After a failure of the swap: whether it has the attempt's snapshot all the same. */
bool attempt_has_landed(const struct attempt *attempt);
/* Asks the catalog, and if someone has changed the table since the handle's state, makes `err` that conflict. */
void attempt_recognise_conflict(const struct attempt *attempt, struct error *err);
/*
 * After the swap. Not every server can remove schemas, so that is no part of a commit, and a refusal is no failure: it
 * is asked again once there are twice as many.
 */
void attempt_shed_schemas(const struct attempt *attempt);
void attempt_end(struct attempt *attempt, bool remove_written);

/* Writes the next metadata file in `location`. The caller frees `*version`, also after a failure. */
bool metadata_write(const struct iceberg_table *table, const char *location, const json_t *metadata,
                    struct table_version **version, struct error *err);
