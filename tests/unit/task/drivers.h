/* Drivers with no database behind them, for testing how tasks load. */
#pragma once

#include "task/task.h"

/* The database is what follows the URL's last slash. */
static bool plain_describe(const struct options *options, char **safe_url, char **database, struct error *err)
{
    const char *slash = strrchr(options_text(options, "source.url"), '/');
    if (!slash || !slash[1])
        return error_set(err, ERROR_USAGE, "the URL names no database");
    *safe_url = text_format("db://host%s", slash);
    *database = text_copy(slash + 1);
    return true;
}

static const struct option folder_options[] = {
    {"target.existing", OPTION_CHOICE, "refuse", "A table that is there already.", "refuse|replace"},
    {0},
};

static const struct source_driver plain_source = {.name = "db", .schemes = "db|database", .describe = plain_describe};
static const struct source_driver flat_source = {
    .name = "flat", .schemes = "flat", .space_is_database = true, .describe = plain_describe};
static const struct target_driver queue_target = {.name = "queue", .schemes = "queue"};
static const struct target_driver folder_target = {.name = "folder", .schemes = "s3|file", .options = folder_options};

static const struct source_driver *const test_sources[] = {&plain_source, &flat_source, NULL};
static const struct target_driver *const test_targets[] = {&queue_target, &folder_target, NULL};
static const struct drivers test_drivers = {test_sources, test_targets};
