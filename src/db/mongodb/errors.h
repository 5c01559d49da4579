/* What MongoDB's errors mean for a task. */
#pragma once

#include <mongoc/mongoc.h>

#include "base/bytes.h"
#include "base/error.h"

enum mongo_code {
    MONGO_UNAUTHORIZED = 13,
    MONGO_NO_COLLECTION = 26,
    MONGO_COLLECTION_EXISTS = 48,
    MONGO_OUT_OF_TIME = 50,
    MONGO_CAPPED_POSITION_LOST = 136,
    MONGO_PLAN_KILLED = 175,
    MONGO_SNAPSHOT_TOO_OLD = 239,
    MONGO_SNAPSHOT_UNAVAILABLE = 246,
    MONGO_STREAM_FATAL = 280,
    MONGO_HISTORY_LOST = 286,
    MONGO_OTHER_COLLECTION = 361,
    MONGO_WRITE_CONFLICT = 112,
    MONGO_DUPLICATE_KEY = 11000,
};

/* Fills in `err` as ERROR_TRANSIENT or ERROR_FAILED. Gives the server's code, or 0 if the server did not answer. */
unsigned mongo_classify(const bson_error_t *problem, struct bytes reply, struct error *err);
