/*
 * A connection through unixODBC, in autocommit. All texts are UTF-8. One thread and one open result at a time. Once the
 * latch is set, a statement is cancelled and fails with ERROR_CANCELLED. After ERROR_TRANSIENT, close the connection.
 */
#pragma once

#include <pthread.h>

#include "base/latch.h"
#include "model/batch.h"

struct odbc_vendor {
    const char *title; /* as "SQL Server" */
    bool is_unicode;   /* all its drivers take UTF-16 */
    /* Optional. Whether the server's own code is of a failure that may pass, even if a refusal comes with it. */
    bool (*is_transient)(int code);
    /* Optional. Whether it is of a refused login, which a driver may report like a lost connection. */
    bool (*is_refusal)(int code);
};

/* The rows of a query, as texts; see query.h. */
struct odbc_result {
    ARRAY(const char *) cells;
    size_t rows, columns;
    struct arena arena;
};

struct odbc {
    const struct odbc_vendor *vendor;
    const struct latch *cancel; /* may be NULL */
    char product[64];           /* as the driver names the database, such as "SQLite" */
    unsigned timeout_s;         /* for each later statement, which then fails with ERROR_TRANSIENT; 0 for none */
    bool fine_times_as_text;    /* for the owner: how it describes times with digits past the microsecond */
    char state[6];              /* the SQLSTATE of the last failure */
    int code;                   /* and the server's code for it, or 0 */
    struct odbc_result result;  /* of the last odbc_query */

    /* The rest is for this folder. */
    void *handle;
    char *password;
    char quote;
    bool connected;
    bool wide;       /* the driver takes UTF-16 */
    bool rereads;    /* it gives a value again that was too long for its place in a block of rows */
    bool has_spaces; /* its tables' names can be qualified */
    struct latch closing;
    pthread_t canceller;
    bool has_canceller;
    pthread_mutex_t lock;
    void *statement; /* changes under the lock */
};

/* Any thread calls this before it uses unixODBC by another way than a connection. */
void odbc_start(void);

/* `password`, or NULL, is what no message may show. `*odbc` must not move, and needs odbc_close even after a failure.
 */
bool odbc_connect(const struct odbc_vendor *vendor, const char *connection_string, const char *password,
                  const struct latch *cancel, struct odbc *odbc, struct error *err);
void odbc_close(struct odbc *odbc); /* takes a zeroed struct */

const char *odbc_quote_name(const struct odbc *odbc, struct arena *arena, const char *name);
const char *odbc_quote_table(const struct odbc *odbc, struct arena *arena, const char *space, const char *name);
/* Sleeps between two looks at the server, longer as `*round`, which starts at 0, grows. */
bool odbc_pause(const struct odbc *odbc, unsigned *round, struct error *err);
