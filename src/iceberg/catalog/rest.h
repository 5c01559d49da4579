/* What the files of the REST catalog share. */
#pragma once

#include <stdatomic.h>

#include "base/map.h"
#include "iceberg/catalog/client.h"
#include "iceberg/catalog/driver.h"

struct rest_catalog {
    struct catalog catalog;
    struct client client;
    const char *base; /* the URL that paths follow, with the server's prefix */
    bool is_s3_tables;
    atomic_bool chooses_locations; /* it has refused one of ours */

    /* For vended credentials. */
    struct storage *storage;
    json_t *settings; /* the server's defaults and overrides */
    pthread_mutex_t grants_lock;
    struct map grant_by_prefix;
    ARRAY(struct grant *) grants;
    int64_t unused_ms;  /* after which those of a table without a handle may be forgotten */
    size_t grants_kept; /* when that was last done */
};

/* ---- In rest_grants.c. Any thread. They do nothing unless the catalog vends. ---- */

void grants_start(struct rest_catalog *self);
void grants_stop(struct rest_catalog *self);
/* Gives the storage the credentials that came with a table. */
void grants_take(struct rest_catalog *self, struct table_name name, const json_t *result);
void grants_follow_rename(struct rest_catalog *self, struct table_name from, struct table_name to);
