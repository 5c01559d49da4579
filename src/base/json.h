/* Shorthands over jansson. A missing or mistyped member reads as NULL or 0. */
#pragma once

#include <jansson.h>

#include "base/error.h"

static inline const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline int64_t json_int_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Compact text, which the caller frees. Releases `value`. */
static inline char *json_take_text(json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
    return text;
}

/* Parses what Calve itself stored; `what` names it in the error. */
static inline bool json_parse_stored(const char *text, const char *what, json_t **value, struct error *err)
{
    json_error_t problem;
    *value = json_loads(text, 0, &problem);
    return *value || error_set(err, ERROR_FAILED, "%s is damaged: %s", what, problem.text);
}
