/* What the client's consumer group knows. For the client's thread. */
#pragma once

#include "db/kafka/client.h"

/*
 * Sets those offsets to KAFKA_NO_OFFSET for which the group has none, once it has taken or refused those that the
 * client has given it. With `*is_denied`, the user may not ask, and all stay as they are.
 */
bool kafka_group_find_uncommitted(struct kafka_client *client, kafka_offset_list *offsets, bool *is_denied,
                                  struct error *err);
