/* Schemas as table metadata spells them. */
#pragma once

#include "iceberg/catalog.h"
#include "model/schema.h"

/* Without a "schema-id". The key becomes the identifier fields only if Iceberg allows every field of it there. */
bool iceberg_schema_to_json(const struct schema *schema, json_t **json, struct error *err);
/* A type that the row model lacks is ERROR_TABLE. */
bool iceberg_schema_from_json(const json_t *json, struct table_name name, const struct schema **schema,
                              struct error *err);
uint32_t iceberg_schema_last_id(const struct schema *schema);
