/*
 * The task's publication. One that Calve made has a comment that names its task, and lists tables and partitions one by
 * one. Any other of that name was made by an administrator, and is never changed.
 */
#pragma once

#include "source/postgres/session.h"

struct publication {
    uint32_t oid;     /* 0 if there is none yet; the rest then describes the one that Calve would make */
    uint32_t version; /* changes with its options */
    bool managed;     /* Calve made it, and this role may change it */
    bool all_tables, all_operations, via_root, generated_columns;
    char task_id[128]; /* from the comment, or "" */
};

bool publication_read(struct source *source, struct publication *publication, struct error *err);
/* Makes the publication if there is none, and marks it as this task's. */
bool publication_claim(struct source *source, const struct publication *publication, const char *task_id,
                       struct error *err);
/* Adds those of the relations that it does not list. */
bool publication_add(struct source *source, const id_list *relations, struct error *err);
/* Removes every relation but these. */
bool publication_keep(struct source *source, const id_list *relations, struct error *err);
/* Removes a table, or the partitions that it has now. */
bool publication_remove(struct source *source, uint32_t table, struct error *err);
