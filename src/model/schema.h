/*
 * The shape of a table. Whoever creates a schema fills it in, with texts from its arena. After that it never
 * changes, and threads share it by counting references.
 */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/json.h"
#include "model/type.h"

struct field {
    uint32_t id;         /* survives a rename and is never reused: the source's column number, or Iceberg's field id */
    uint32_t element_id; /* Iceberg's id for a list's element, else 0 */
    const char *name;
    const char *native; /* the source's name for the type, or NULL */
    struct type type;
    bool required;         /* never NULL. Sources promise it only for key fields */
    bool identifies;       /* in a target: readers are told that such fields together identify a row */
    bool unfed;            /* in a target that `keeps_native_types`: no source table gives it values any more */
    bool is_document;      /* in an open schema: the whole record, from which the attributes are taken */
    bool is_cut;           /* in a source: a time whose digits past the microsecond are left out, and counted */
    const char *attribute; /* there: the top-level name in the record, which `name` may differ from; else NULL */
    /* In a target: the texts of its values in rows from before it was added, and in new rows that give none; or NULL.
     */
    const char *initial_default, *write_default;
    const char *wanted_name; /* in a target: the name that it would have, were that not another field's; or NULL */
};

struct schema {
    uint64_t table; /* the driver's lasting identity for the table */
    const char *space, *name;
    struct field *fields;
    uint32_t *key; /* indexes into `fields`. With none, the table is a multiset of whole rows */
    uint32_t field_count, key_count;
    bool repeats;             /* in a target: rows may share a key, which may hold NULL, and a delete removes one */
    bool open;                /* rows bring further columns; see model/attributes.h */
    const char *driver_state; /* whatever else the source needs in order to read the table and to notice changes */
    const char *problem;      /* why the table cannot be synced as it is, and the fix; or NULL */
    const char *note;         /* what users should know, such as a column left out; or NULL */
    struct arena arena;
    atomic_uint references;
};

typedef ARRAY(const struct schema *) schema_list;

/* One reference, `field_count` zeroed fields, and room for as many key indexes. */
struct schema *schema_create(const char *space, const char *name, uint32_t field_count);
struct schema *schema_copy(const struct schema *schema);
/* A copy with room for `extra` more fields, which the caller adds by raising `field_count`. */
struct schema *schema_extend(const struct schema *schema, uint32_t extra);
struct field field_copy(const struct field *field, struct arena *arena);
/* The given fields of `schema` in the given order, with no key. */
struct schema *schema_project(const struct schema *schema, const uint32_t *indexes, uint32_t count);
const struct schema *schema_retain(const struct schema *schema);
void schema_release(const struct schema *schema); /* takes NULL */
void schema_list_clear(schema_list *list);

/* Whether a user who typed "space.name", or just "name", means this table. */
bool schema_has_name(const char *space, const char *name, const char *typed);
bool schema_is_key(const struct schema *schema, uint32_t index);
/* The index of the field, or `field_count` if there is none. The search by id starts at `hint`. */
uint32_t schema_find_id(const struct schema *schema, uint32_t id, uint32_t hint);
uint32_t schema_find_name(const struct schema *schema, const char *name);
/* Whether fields and key are the same. */
bool schema_same_shape(const struct schema *a, const struct schema *b);

/* Whether no two rows have one key. */
static inline bool schema_is_keyed(const struct schema *schema)
{
    return schema->key_count && !schema->repeats;
}

/* The stored form, which leaves out `problem`. */
json_t *schema_to_json(const struct schema *schema);
bool schema_from_json(const json_t *json, const struct schema **schema, struct error *err);
