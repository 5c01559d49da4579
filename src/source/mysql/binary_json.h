/* MySQL's binary JSON, printed byte for byte as SELECT prints it. */
#pragma once

#include "base/buffer.h"

/*
 * Appends `document` as it is after `edits`, the list that a partial update logs, which may be empty. Returns false,
 * with some of it appended, if either is malformed or they do not fit. `version` is the server's, as 5.7 prints some
 * values otherwise.
 */
bool binary_json_print(struct buffer *out, struct bytes document, struct bytes edits, unsigned version);
