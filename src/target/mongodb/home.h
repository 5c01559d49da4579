/* A collection that has, or is to have, a table's rows. No call here is made in a transaction. */
#pragma once

#include "target/mongodb/form.h"
#include "target/mongodb/request.h"

/* Zero it to start. */
struct home {
    const struct schema *form; /* with its place */
    bool exists;
    uint8_t uuid[UUID_BYTES];
    const char *unfit;                /* why Calve cannot write to it, or NULL */
    struct buffer options, shard_key; /* documents, or empty */
    struct buffer indexes;            /* those that others have made, one after the other */
    bool has_unique_index;            /* among them */
    bool is_scratch;                  /* made in the open transaction, and dropped if that is rolled back */
};

static inline struct place home_place(const struct home *home)
{
    return (struct place){home->form->space, home->form->name};
}

void home_free(struct home *home);
/* Takes over a reference. */
void home_set_form(struct home *home, const struct schema *form);
/* Makes room in its form, as form_fitted does. */
void home_fit(struct home *home, const struct schema *rows, const struct schema *current);

/* Fills in all but the form. */
bool home_inspect(struct mongo *mongo, struct place place, struct home *home, struct error *err);
/* Creates the collection of its form, with the options, indexes and shard key of `like`, which may be NULL. */
bool home_create(struct mongo *mongo, struct home *home, const struct home *like, struct error *err);
/* Gives it the indexes of `like`, under the names that its own form has for their fields. */
bool home_copy_indexes(struct mongo *mongo, const struct home *home, const struct home *like, struct error *err);
/* Whether that form has the fields of its shard key, under the same names. */
bool home_keeps_shard_key(const struct home *home, const struct schema *form);
/* Appends those of its `indexes` of which that is not so. */
void home_list_outdated_indexes(const struct home *home, const struct schema *form, struct buffer *indexes);
/* Drops those of its `indexes` that are unique, or the others, if they are there. */
bool home_drop_indexes(struct mongo *mongo, const struct home *home, bool unique, struct error *err);
/* Helps to find the rows of a key, and with an `order_id` the latest of them, in a table that keeps a history. */
bool home_index_key(struct mongo *mongo, const struct home *home, uint32_t order_id, struct error *err);
/* The same, in place of one that has other names. */
bool home_index_key_anew(struct mongo *mongo, const struct home *home, uint32_t order_id, struct error *err);
/* And those of a shard. This one counts among the `indexes`. */
bool home_index_shard(struct mongo *mongo, const struct home *home, uint32_t shard_id, struct error *err);

/* Drops the collection if it is there and, unless `uuid` is NULL, is that one. */
bool collection_drop(struct mongo *mongo, struct place place, const uint8_t *uuid, struct error *err);
/* Within its database. With `displaces`, what has that name is dropped. */
bool home_rename(struct mongo *mongo, const struct home *home, const char *name, bool displaces, struct error *err);
/* Both are about right. */
bool home_measure(struct mongo *mongo, const struct home *home, uint64_t *documents, uint64_t *bytes,
                  struct error *err);

/* A request on it, which can be undone unless the home is scratch. */
struct request home_request(const struct home *home, enum request_kind kind);

/* As parse_hex reads them. */
json_t *bytes_to_json(struct bytes bytes);
json_t *uuid_to_json(const uint8_t *uuid);
bool uuid_from_json(const json_t *json, uint8_t *uuid);
