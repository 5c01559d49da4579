/*
 * Files that an owner wrote and never committed. Each file's name has its owner's epoch, and an owner of an earlier one
 * can commit nothing more. So these can go at once, and the files of a later owner or another engine are never touched.
 */
#pragma once

#include "iceberg/table.h"

struct target;

/* Follows the prefix in the names of a copy's files. */
#define COPY_TAG "copy-"

/* What the URIs of an owner's new files start with; `share` is 0 unless the table has company. The caller frees it. */
char *strays_file_prefix(const struct iceberg_table *table, unsigned share, int64_t epoch);
/* Takes such a URI. Removes the folders of a table that was never committed, if nothing is left in them. */
void strays_prune(struct storage *storage, const char *uri);
/* The share that wrote the file, or 0. */
unsigned strays_share_of(const char *uri);
/* Whether some owner wrote the file. */
bool strays_is_our_name(const char *uri);
/*
 * `table` was loaded after the lake was claimed. Over a network, those of an attached table wait for the next commit,
 * which then sees to many tables at once.
 */
bool strays_sweep(struct target *lake, struct iceberg_table *table, const data_file_list *staged, struct error *err);
/* A failure is only logged. */
void strays_remove_postponed(struct target *lake);
/* Before the handle is freed. */
void strays_forget(struct target *lake, const struct iceberg_table *table);
