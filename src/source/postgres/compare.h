/* What lies between two definitions of a table, as far as the catalog's witnesses can prove it. No I/O. */
#pragma once

#include "source/postgres/state.h"

/* Zero it to start. */
struct verdict {
    enum row_effect effect;
    bool gap;           /* the log may lack some of the table's changes; the effect is then ROWS_REWRITTEN */
    const char *reason; /* a constant text, for any effect but ROWS_KEPT */
};

/* These keep the first reason for the worst outcome. */
void verdict_add(struct verdict *verdict, enum row_effect effect, const char *reason);
void verdict_add_gap(struct verdict *verdict, const char *reason);

/* Whether any relation of `old` has another file in `now`, as it has after every rewrite. */
bool compare_files_differ(const struct table_state *old, const struct table_state *now);
/* Whether two columns, each named by its index, have one type. */
bool compare_same_type(const struct definition *a, uint32_t in_a, const struct definition *b, uint32_t in_b);
/* Whether a change from one's type to the other's that rewrites nothing leaves every value as it is read. */
bool compare_keeps_values(const struct definition *old, uint32_t in_old, const struct definition *now, uint32_t in_now);

/* Judges the rows that were there under `old`. New columns and new partitions are left to the caller. */
struct verdict compare_definitions(const struct definition *old, const struct definition *now);
/* Judges a partition that only `now` has: ROWS_KEPT if the log holds every row that it ever had. */
struct verdict compare_new_leaf(const struct table_state *old, const struct table_state *now,
                                const struct relation_state *leaf);

/* The source driver's `compare`. */
enum schema_change compare_tables(const struct schema *old, const struct schema *now, const char **reason);
