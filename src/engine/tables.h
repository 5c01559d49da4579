/* The tables of a run, and the ways in which an attempt at one ends. */
#pragma once

#include "engine/run.h"

/* Makes a table of each in the record. */
void tables_load(struct run *run);
/* End their jobs first. */
void tables_free(struct run *run);
/* By the name in its record. */
struct table *table_find(const struct run *run, const char *space, const char *name);
struct table *table_add(struct run *run, const struct schema *schema);
/* Where the table with this number is in the run's list, or else the next one. */
size_t tables_place(const struct run *run, uint32_t number);
/* Frees those that are marked `forgotten`, which are out and idle. The next commit takes them out of the record. */
void tables_remove_forgotten(struct run *run);
/* NULL if the attempt that had this tag has ended. */
struct table *table_of_tag(const struct run *run, uint64_t tag);
/* Gives the record its schema's name; with `for_rules`, rules know it by that too. */
void table_take_name(struct run *run, struct table *table, bool for_rules);
/* Lets the tables that are out claim a name again, after its holder has left. */
void tables_offer_name(struct run *run, const char *space, const char *name);

/* Takes a driver's description. An open one keeps the attributes that the table has learnt. */
void table_set_schema(struct table *table, const struct schema *schema);
/* Takes over `former_names`. */
void table_store_schema(struct table *table, const struct schema *schema, json_t *former_names);
/* What the position means for this table, which the caller frees. Takes NULL. */
char *table_position(const struct table *table, const char *position);
void table_set_intake(struct table *table, struct intake *intake); /* retains it */
void table_set_phase(struct run *run, struct table *table, enum phase phase);
void table_set_state(struct table *table, enum table_state state, const char *reason);

/* A new mapping for the table as it is now, and one that the table keeps. Both need its member to have a shape. */
struct mapping *table_new_mapping(const struct run *run, const struct table *table);
const struct mapping *table_mapping(const struct run *run, struct table *table);

void table_end_job(struct run *run, struct table *table);
/* Forgets the record of its copy. */
void table_end_copy(struct run *run, struct table *table, bool published);
/* Stops following it, and drops all that is uncommitted, so readers keep the last good state. */
void table_let_go(struct run *run, struct table *table);
/* Its rows, if it has any, are no longer the task's concern. */
void table_forget_placement(struct run *run, struct table *table);

/*
 * Has a followed table copied again, for a change of its definition, but loses none of what the stream has yet to tell
 * that the copy could not. `whole_to` is the last column id from before the change.
 */
void table_needs_copy(struct run *run, struct table *table, const char *reason, uint32_t whole_to);
/* These let go of it. One that `mends_itself` is tried again at each survey. */
void table_copy_again(struct run *run, struct table *table, const char *reason);
void table_copy_despite_gap(struct run *run, struct table *table, const char *reason); /* see `accepts_gap` */
void table_block(struct run *run, struct table *table, const char *reason, bool mends_itself);
void table_remove(struct run *run, struct table *table, const char *reason);
/*
 * Does the one of those that `err` calls for, and returns true; or returns false if the whole run has failed. That
 * includes any failure that would cost a table its history.
 */
bool table_absorb(struct run *run, struct table *table, struct error *err);

/* Asks for a checkpoint shortly, but not so soon that a stubborn cause makes a hot loop. */
void run_hasten(struct run *run);
