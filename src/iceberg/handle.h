/* The inside of a table handle, for this layer alone. */
#pragma once

#include "iceberg/schema_json.h"

/*
 * One version of a table. Parsed metadata takes half a megabyte and a task may have thousands of tables, so this keeps
 * its text compressed, and beside it only what is asked for often. A draft's is all zeros.
 */
struct table_version {
    const char *uri;
    struct bytes packed;
    size_t text_size;
    const struct property *properties, *summary; /* each ends with a NULL key */
    uint32_t last_field_id;
    const struct schema *schema; /* these two once they have been asked for */
    opaque_list opaque;
    text_list lent; /* values from older summaries that callers have borrowed */
    struct arena arena;
};

struct iceberg_table {
    struct storage *storage;
    struct table_name name;
    const char *location;
    struct table_version *version;
    struct arena arena;
};

struct table_version *table_version_create(const char *uri, struct bytes text, const json_t *metadata);
void table_version_free(struct table_version *version); /* takes NULL */

/* A copy that the caller may change, and releases. */
json_t *table_metadata(const struct iceberg_table *table);
