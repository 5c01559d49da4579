/*
 * The folders that a table lives in. It has one location, where readers without the catalog find its version hint. A
 * rename gives it another, and its files stay behind, where a new table of the old name may join them. Where there are
 * no hints to show that a location is in use, every table leaves word in each of its own.
 */
#pragma once

#include "iceberg/handle.h"

/* Where a table of this name belongs. */
const char *location_for(struct storage *storage, struct table_name name, struct arena *arena);

/* Appends the table's location, and then those that it had before. */
void location_list(const json_t *metadata, text_list *locations);

/* Call before the commit that brings a table to `location`, from `metadata`'s or as a new one, or that renames it. */
bool location_enter(const struct iceberg_table *table, json_t *metadata, const char *location, struct error *err);
/* Takes these out of the former locations. After the commit, call location_leave for each. */
void location_forget(json_t *metadata, const text_list *vacant);
/* Whether the table's location may hold another table's files. */
bool location_is_shared(const struct iceberg_table *table, const json_t *metadata, bool *shared, struct error *err);

/* This and the next two need CUSTODY_HINTED. */
bool location_write_hint(const struct iceberg_table *table, const char *metadata_uri, struct error *err);
/* Removes the hints that lead to this table, or to none, from its former locations. */
bool location_remove_old_hints(const struct iceberg_table *table, struct error *err);
/* The same for the current location, ahead of a drop. */
bool location_remove_hint(const struct iceberg_table *table, struct error *err);
/* Once the table has no files in a location, removes its last traces there, and the folders that are then empty. */
bool location_leave(struct storage *storage, const json_t *metadata, const char *location, struct error *err);
/* The same for all its locations. */
bool location_vacate(struct storage *storage, const json_t *metadata, struct error *err);
