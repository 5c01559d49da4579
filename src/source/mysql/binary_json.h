/* MySQL's binary JSON, printed byte for byte as SELECT prints it. */
#pragma once

#include "base/buffer.h"

/*
 * Appends `document` as it is after `edits`, the list that a partial update logs, which may be empty. Returns false,
 * with some of it appended, if either is malformed or they do not fit. MySQL 5.7 prints `bare_doubles`: 1 for 1.0.
 */
bool binary_json_print(struct buffer *out, struct bytes document, struct bytes edits, bool bare_doubles);
