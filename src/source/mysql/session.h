/* A connection for catalog queries and copies, and its waits for other sessions. */
#pragma once

#include "source/mysql/listing.h"
#include "source/mysql/server.h"

struct source {
    const struct source_config *config;
    struct my my;
    struct server server;
    struct snapshot *frozen; /* the one that this session made, or NULL */
    struct listing listing;
};

/* Gives the failure of a statement on one table its kind and its fix. Returns false. */
bool my_session_table_failed(const struct my *my, struct error *err);
/* Waits until every transaction that is in the log now is visible. */
bool my_session_await_commits(struct source *source, struct error *err);
/* Leaves the prepared XA transactions in `my->result`; none, and `*allowed` false, if this user may not see them. */
bool my_session_list_prepared(struct my *my, bool *allowed, struct error *err);

/* These are the source driver's calls. */
bool my_session_open(const struct source_config *config, const struct latch *cancel, struct source **source,
                     struct error *err);
void my_session_close(struct source *source);
bool my_session_identify(struct source *source, char **identity, struct error *err);
bool my_session_enlist(struct source *source, const char *task_id, const schema_list *tables, char **position,
                       struct error *err);
bool my_session_locate(struct source *source, char **position, struct error *err);
bool my_session_await_writers(struct source *source, const struct schema *table, struct error *err);
bool my_session_await_visible(struct source *source, const uint64_t *transactions, size_t count, struct error *err);
