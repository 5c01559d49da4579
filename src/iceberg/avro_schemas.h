/* Pieces of Avro schemas as string literals, each with the field ids that Iceberg asks for. */
#pragma once

#define BOOLEAN "\"boolean\""
#define INT "\"int\""
#define LONG "\"long\""
#define BYTES "\"bytes\""
#define STRING "\"string\""

#define REQUIRED(id, name, type) "{\"name\":\"" name "\",\"type\":" type ",\"field-id\":" #id "}"
#define OPTIONAL(id, name, type) \
    "{\"name\":\"" name "\",\"type\":[\"null\"," type "],\"default\":null,\"field-id\":" #id "}"
#define RECORD(name, fields) "{\"type\":\"record\",\"name\":\"" name "\",\"fields\":[" fields "]}"
#define LIST(element_id, type) "{\"type\":\"array\",\"items\":" type ",\"element-id\":" #element_id "}"
#define INT_MAP(key_id, value_id, type)                              \
    "{\"type\":\"array\",\"logicalType\":\"map\",\"items\":" RECORD( \
        "k" #key_id "_v" #value_id, REQUIRED(key_id, "key", INT) "," REQUIRED(value_id, "value", type)) "}"
