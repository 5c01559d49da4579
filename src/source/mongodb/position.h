/*
 * Positions, snapshots and transactions are all cluster times. Each event has its transaction's, and a position is
 * only ever between transactions, so a time says as much as a resume token. Unlike one it has an order, and it outlasts
 * an invalidated stream and a changed filter.
 */
#pragma once

#include "db/mongodb/connection.h"

/* What follows this in a position is for witness.h, and has no part in its order. */
#define POSITION_END '/'

#define CLUSTER_TIME(seconds) ((uint64_t)(seconds) << 32)
#define CLUSTER_SECONDS(time) ((uint32_t)((time) >> 32))
#define BCON_CLUSTER_TIME(time) BCON_TIMESTAMP(CLUSTER_SECONDS(time), (uint32_t)(time))

/* As "1767225600:7". The caller frees it. */
char *cluster_time_text(uint64_t time);
uint64_t cluster_time_parse(const char *text); /* 0 if it is none */
bool cluster_time_covers(const char *a, const char *b);
bool cluster_time_sees(const char *snapshot, uint64_t transaction);

/* A time that covers every commit visible now; 0 on a standalone server. */
bool cluster_time_now(struct mongo *mongo, uint64_t *time, struct error *err);
