/* Rows as documents of a form. An encoder serves one batch, and one thread at a time. */
#pragma once

#include "db/mongodb/building.h"
#include "target/mongodb/form.h"

#define LONGEST_DOCUMENT (16 * MIB)

struct encoded_member {
    const struct column *column; /* NULL if the batch lacks it */
    struct bytes name;
    uint32_t index;
};

struct encoder {
    const struct schema *form;
    ARRAY(struct encoded_member) members, key;
    struct encoded_member document, foreign;
    struct json_parser *parser;
    struct buffer micros;
    bool has_dollars; /* the last document has a name that starts so, which no replacement may */
    bool has_moved;   /* it has the foreign field of a document with another `_id` */
    uint32_t blamed;  /* the column of the last failure */
};

/* Borrows both. Unfed fields, and the foreign one, are written only `with_unfed`. That has the `_id` of a stored
 * document, and then its members that the form lacks. */
void mongo_encoder_init(struct encoder *self, const struct schema *form, const struct batch *batch, bool with_unfed);
void mongo_encoder_free(struct encoder *self);

/* Appends a row's document, whose first member is `_id`. Or `err` says why there is none, and `out` is as it was. */
bool mongo_encoder_document(struct encoder *self, uint32_t row, struct buffer *out, struct error *err);
/* Appends the `_id` that follows from a row's key, as an element. False if no document can have it. */
bool mongo_encoder_id(const struct encoder *self, uint32_t row, struct bytes name, struct buffer *out);
/* Appends a cell as an element, as a document has it. */
void encode_cell(struct buffer *out, struct bytes name, const struct column *column, uint32_t row);
/* The same, and any microseconds to `micros`. */
void encode_member(struct buffer *out, struct buffer *micros, struct bytes name, const struct column *column,
                   uint32_t row);
/* Ends `micros`, which elements_begin began, and appends it as a member unless it is empty. */
void encode_micros(struct buffer *out, struct buffer *micros);
