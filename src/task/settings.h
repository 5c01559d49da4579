/* The settings of a task's file and flags, and their way into options. Errors are ERROR_USAGE and name their origin. */
#pragma once

#include "base/map.h"
#include "task/document.h"
#include "task/task.h"

/* Zero it to start. */
struct settings {
    setting_list all; /* the file's, then the flags' */
    struct map last;  /* by key: the one that counts */
    struct arena arena;
};

bool settings_gather(struct settings *settings, const struct task_input *input, struct error *err);
void settings_free(struct settings *settings);

/* Reads as YAML each --set that gives a list or a map to a key or section that `options` has by now. */
bool settings_parse_flags(struct settings *settings, const struct options *options, struct error *err);
/* The setting that counts for this key, or NULL. */
const struct setting *settings_find(const struct settings *settings, const char *key);

/* Stores the value or the members of one declared key, if it is given. */
bool settings_apply(struct settings *settings, const char *key, struct options *options, struct error *err);
/* Stores all that are not stored yet, and refuses keys that `options` does not declare. */
bool settings_apply_rest(struct settings *settings, struct options *options, struct error *err);
/* Puts before `err` where the key's value, or a list's item, came from. Returns false. */
bool settings_error(const struct settings *settings, const char *key, size_t item, struct error *err);
