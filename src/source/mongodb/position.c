#include "source/mongodb/position.h"

#include <ctype.h>

#include "source/mongodb/change_log.h"

char *cluster_time_text(uint64_t time)
{
    return text_format("%u:%u", CLUSTER_SECONDS(time), (uint32_t)time);
}

uint64_t cluster_time_parse(const char *text)
{
    char *end;
    unsigned long long seconds = strtoull(text, &end, 10);
    if (!isdigit((uint8_t)*text) || *end != ':' || !isdigit((uint8_t)end[1]))
        return 0;
    unsigned long long count = strtoull(end + 1, &end, 10);
    return (*end && *end != POSITION_END) || seconds > UINT32_MAX || count > UINT32_MAX ? 0
                                                                                        : CLUSTER_TIME(seconds) | count;
}

bool cluster_time_covers(const char *a, const char *b)
{
    return cluster_time_parse(a) >= cluster_time_parse(b);
}

bool cluster_time_sees(const char *snapshot, uint64_t transaction)
{
    return transaction <= cluster_time_parse(snapshot);
}

/* A router knows only the times that it has heard of. Opening a change stream makes it hear from every shard. */
bool cluster_time_now(struct mongo *mongo, uint64_t *time, struct error *err)
{
    bool routed = mongo->topology == MONGO_SHARDED;
    if ((routed && !change_log_try(mongo, err) && mongo->code != MONGO_UNAUTHORIZED) ||
        !mongo_run(mongo, "admin", BCON_NEW("ping", BCON_INT32(1)), err))
        return false;
    *time = element_timestamp(mongo_answer(mongo, routed ? "$clusterTime.clusterTime" : "operationTime"));
    return *time || mongo->topology == MONGO_STANDALONE ||
           error_set(err, ERROR_TRANSIENT, "MongoDB has not told its cluster time");
}
