/* Answers the questions of pgoutput.h from the catalog, on a session beside the stream. */
#pragma once

#include "source/postgres/pgoutput.h"
#include "source/postgres/session.h"

/* Leaves the question open, and sets `*early`, while queries do not see its transaction yet. */
bool history_answer(struct source *source, enum step_kind kind, const struct step *step, bool *early,
                    struct error *err);
/* Now and then, sets `gone_by` in the relations that have been dropped. The log does not tell of that. */
bool history_note_drops(struct source *source, struct following *following, struct error *err);
