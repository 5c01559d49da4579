/* The events of the binary log, and the parts of them that do not depend on what came before. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "db/mysql/wire.h"
#include "source/mysql/statement.h"

#define LOG_HEADER_SIZE 19
#define LOG_SIZE_OFFSET 9 /* in the header */
#define LOG_FIRST_OFFSET 4

enum log_type {
    LOG_QUERY = 2,
    LOG_STOP = 3,
    LOG_ROTATE = 4,
    LOG_INTVAR = 5,
    LOG_APPEND_BLOCK = 9,
    LOG_DELETE_FILE = 11,
    LOG_RAND = 13,
    LOG_USER_VAR = 14,
    LOG_FORMAT = 15,
    LOG_XID = 16,
    LOG_BEGIN_LOAD = 17,
    LOG_EXECUTE_LOAD = 18,
    LOG_TABLE_MAP = 19,
    LOG_ROWS_V1 = 23, /* each kind of rows event is three types: insert, update and delete */
    LOG_INCIDENT = 26,
    LOG_HEARTBEAT = 27,
    LOG_IGNORABLE = 28,
    LOG_ROWS_QUERY = 29,
    LOG_ROWS = 30,
    LOG_GTID = 33,
    LOG_ANONYMOUS_GTID = 34,
    LOG_PREVIOUS_GTIDS = 35,
    LOG_TRANSACTION_CONTEXT = 36,
    LOG_VIEW_CHANGE = 37,
    LOG_XA_PREPARE = 38,
    LOG_PARTIAL_UPDATE = 39,
    LOG_PAYLOAD = 40,
    LOG_HEARTBEAT_V2 = 41,
    LOG_TAGGED_GTID = 42,
    /* MariaDB's. */
    LOG_ANNOTATION = 160,
    LOG_CHECKPOINT = 161,
    LOG_DOMAIN_GTID = 162,
    LOG_GTID_LIST = 163,
    LOG_ENCRYPTION = 164,
    LOG_COMPRESSED_QUERY = 165,
    LOG_COMPRESSED_ROWS_V1 = 166,
    LOG_COMPRESSED_ROWS = 169,
};

enum log_flag {
    LOG_USES_TEMPORARY_TABLES = 0x04,
    LOG_ARTIFICIAL = 0x20,
    LOG_MAY_BE_IGNORED = 0x80,
};

struct log_event {
    struct bytes whole; /* without its checksum */
    struct cursor body;
    uint32_t time_s, server, end; /* `end` is the low half of the next event's offset, or 0 */
    uint16_t flags;
    uint8_t type;
};

/* `whole` has at least a header. */
static inline struct log_event log_event_of(struct bytes whole)
{
    const uint8_t *at = whole.data;
    return (struct log_event){whole,
                              cursor_over(bytes_of(at + LOG_HEADER_SIZE, whole.size - LOG_HEADER_SIZE)),
                              load_le32(at),
                              load_le32(at + 5),
                              load_le32(at + 13),
                              load_le16(at + 17),
                              at[4]};
}

static inline bool log_type_begins(uint8_t type)
{
    return type == LOG_GTID || type == LOG_ANONYMOUS_GTID || type == LOG_TAGGED_GTID || type == LOG_DOMAIN_GTID;
}

static inline bool log_type_is_query(uint8_t type)
{
    return type == LOG_QUERY || type == LOG_COMPRESSED_QUERY || type == LOG_EXECUTE_LOAD;
}

static inline bool log_type_is_rows(uint8_t type)
{
    return (type >= LOG_ROWS && type < LOG_ROWS + 3) || (type >= LOG_ROWS_V1 && type < LOG_ROWS_V1 + 3) ||
           type == LOG_PARTIAL_UPDATE || (type >= LOG_COMPRESSED_ROWS_V1 && type < LOG_COMPRESSED_ROWS + 3);
}

/* Nothing past such an event can be trusted, so the log is as good as lost. Returns false. */
bool log_event_malformed(const struct log_event *event, struct error *err);

struct log_query {
    struct statement statement;
    struct bytes text;
    bool foreign;          /* in a character set whose names, or even quotes, we may misread */
    bool failed;           /* halfway */
    bool may_be_temporary; /* the session has such tables, and one may hide a real one */
    bool every_space;      /* the event does not list the databases that it wrote to */
    struct buffer inflated, converted;
};

/* The caller frees the query in any case. */
bool log_query_read(struct log_event *event, struct dialect server, struct log_query *query, struct error *err);
void log_query_free(struct log_query *query);
/* The name of a prepared XA transaction, as its later statements spell it. The caller frees it. */
char *log_xa_name(struct cursor *in);
