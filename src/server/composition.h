/*
 * Puts a task file together from a version's content, its connections and its lake. The content has `sources`, `lake`,
 * `definition`, `default_ddl` and `units`. Results belong to the scope.
 */
#pragma once

#include "server/child.h"

struct composition {
    const struct server *server;
    struct scope *scope;
    int64_t workspace;
    int64_t users[2];   /* who must be allowed to use each connection and the lake; 0 for nobody */
    bool hides_secrets; /* they become ${NAME}, for people to read */

    struct launch launch; /* its `task` and `sees_credentials` */
    json_t *file;
    json_t *variables; /* of hidden secrets, each with what it stands for */
    bool has_passwords_in_urls;
    const char *field; /* of a failure */
    bool forbidden;    /* that was for want of permission */
};

/* Content without a lake gets a target where nothing is, as below. */
bool compose_task(struct composition *self, const json_t *content, const json_t *secrets, struct error *err);
/* A file with just one end; a source gets a target where nothing is, which must only be looked at. */
bool compose_source(struct composition *self, json_t *connection, struct error *err);
bool compose_lake(struct composition *self, json_t *lake, struct error *err);

/* Moves the secrets that a definition's masks spell out into `secrets`, and drops those of it that no mask names. */
void secrets_extract(struct scope *scope, json_t *definition, json_t *secrets);
