/* The inside of a table handle, for this layer alone. */
#pragma once

#include "iceberg/schema_json.h"

/*
 * One version of a table. Parsed metadata takes half a megabyte and a task may have thousands of tables, so this keeps
 * its text compressed, and beside it only what is asked for often. A draft's is all zeros.
 */
struct table_version {
    const char *uri; /* where the server writes the metadata, it is not kept up to date */
    struct bytes packed;
    size_t text_size;
    const struct property *properties, *summary; /* each ends with a NULL key */
    const char *uuid;
    uint32_t last_field_id;
    bool blank;
    const struct schema *schema; /* these two once they have been asked for */
    opaque_list opaque;
    text_list lent; /* values from older summaries that callers have borrowed */
    struct arena arena;
};

struct iceberg_table {
    struct storage *storage;
    struct table_name name;
    const char *location;
    enum custody custody; /* a draft has it from its first commit on */
    struct table_version *version;
    size_t stuck_schemas; /* idle ones that the server kept when it was last asked to remove them */
    int64_t swept_before; /* the LOST_BEFORE_PROPERTY that has been seen to, or 0 */
    struct arena arena;
};

/* A table has this property from its creation until its first commit. */
#define BLANK_PROPERTY "calve.blank"

struct table_version *table_version_create(const char *uri, struct bytes text, const json_t *metadata);
void table_version_free(struct table_version *version); /* takes NULL */

/* The same with the text of `metadata`. */
struct table_version *table_version_of(const char *uri, const json_t *metadata);
/* Frees the handle's version, and takes this one. */
void table_advance(struct iceberg_table *table, struct table_version *version, const char *location);

/* A copy that the caller may change, and releases. */
json_t *table_metadata(const struct iceberg_table *table);
