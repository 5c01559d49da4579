/* The columns of a position delete file. */
#pragma once

#include "model/schema.h"

enum {
    DELETE_PATH,
    DELETE_POSITION
};

/* The caller releases it. */
static inline const struct schema *position_delete_schema(void)
{
    struct schema *schema = schema_create("", "position deletes", 2);
    schema->fields[DELETE_PATH] =
        (struct field){2147483546, .name = "file_path", .type = {TYPE_STRING}, .required = true};
    schema->fields[DELETE_POSITION] = (struct field){2147483545, .name = "pos", .type = {TYPE_LONG}, .required = true};
    return schema;
}
