/*
 * Keeps what other programs write to the documents of a piece, when that is taken back. Such a document is not deleted.
 * It stays until the piece comes that has it as it was, and then gets back just Calve's own fields. If none has, it
 * stays for good, and the checkpoint finds it when it is made again. Where that would put the others' fields on another
 * row, or lose them, the document goes to rescue.h. For the target's own thread.
 */
#pragma once

#include "target/mongodb/state.h"

/* ---- Marks: digests that tell later what a piece did. They are stored with it. ---- */

/* Appends those of the transaction's requests and tables. */
void marks_of_transaction(const struct target *target, struct buffer *marks);
/* Appends that of a document as it was before the piece. */
void marks_add_document(struct buffer *marks, const uint8_t *uuid, struct bytes document);

/* ---- Taking back one piece. Zero it to start; without marks it spares nothing. ---- */

struct sparing {
    struct map marks, spared;
};

void sparing_learn(struct sparing *self, struct bytes marks);
/*
 * Takes the documents to be spared out of one of the piece's requests, and sees to them in the server's transaction.
 * That may not be committed before the request has run.
 */
bool sparing_sift(struct sparing *self, struct target *target, struct request *request, struct error *err);
void sparing_free(struct sparing *self);
