/* A connection for catalog queries and copies: its transactions, its snapshot, and its waits for other sessions. */
#pragma once

#include "db/postgres/connection.h"
#include "source/postgres/listing.h"
#include "source/postgres/state.h"

struct source {
    const struct source_config *config;
    struct pg pg;
    char *name;   /* of the task's slot and publication, which never needs quotes */
    char *frozen; /* the snapshot that this session's open transaction holds, or NULL */
    struct listing listing;
};

/* What the task's slot and publication are called. The caller frees it. */
char *session_object_name(const struct source_config *config);
bool session_connect(const struct source_config *config, bool replication, const struct latch *cancel, struct pg *pg,
                     struct error *err);

/* How session_begin_read's queries see the database, unless the session is frozen. */
enum view {
    VIEW_LATEST, /* each as it is once it has its locks */
    VIEW_STEADY, /* all as the first one does */
};

/* Starts a read, in `snapshot` if that is not NULL. Follow it with session_end_read, whatever it returns. */
bool session_begin_read(struct source *source, enum view view, const char *snapshot, struct error *err);
/* Releases the read's locks, and returns `ok` unless that fails. */
bool session_end_read(struct source *source, bool ok, struct error *err);

/* Gives the failure of a statement on one table its kind and its fix. Returns false. */
bool session_table_failed(const struct source *source, struct error *err);

/* The position of `lsn` on the server's present timeline. */
bool session_position(struct source *source, uint64_t lsn, char **position, struct error *err);
/* Waits until the transactions that are now writing to any of these relations have ended. */
bool session_await_relations(struct source *source, const id_list *relations, struct error *err);

/* Sleeps as pg_pause does, for a commit that is in the log and not yet visible. */
bool session_pause_for_commit(const struct source *source, unsigned *round, struct error *err);

/* These are the source driver's calls. */
bool session_open(const struct source_config *config, const struct latch *cancel, struct source **source,
                  struct error *err);
void session_close(struct source *source);
bool session_identify(struct source *source, char **identity, struct error *err);
bool session_locate(struct source *source, char **position, struct error *err);
bool session_await_writers(struct source *source, const struct schema *table, struct error *err);
bool session_await_visible(struct source *source, const uint64_t *transactions, size_t count, struct error *err);
bool session_freeze(struct source *source, const struct schema *table, char **snapshot, struct error *err);
bool session_thaw(struct source *source, struct error *err);
