/*
 * Files that an owner wrote and never committed. Each file's name has its owner's epoch, and an owner of an earlier one
 * can commit nothing more. So these can go at once, and the files of a later owner or another engine are never touched.
 */
#pragma once

#include "iceberg/table.h"

/* Follows the prefix in the names of a copy's files. */
#define COPY_TAG "copy-"

/* What the URIs of an owner's new files start with. The caller frees it. */
char *strays_file_prefix(const struct iceberg_table *table, int64_t epoch);
/* Whether some owner wrote the file. */
bool strays_is_our_name(const char *uri);
/* `table` was loaded after `epoch` was claimed. */
bool strays_remove(struct storage *storage, const struct iceberg_table *table, int64_t epoch,
                   const data_file_list *staged, struct error *err);
