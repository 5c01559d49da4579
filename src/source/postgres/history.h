/* Answers the questions of pgoutput.h from the catalog, on a session beside the stream. */
#pragma once

#include "source/postgres/pgoutput.h"
#include "source/postgres/session.h"

/* Leaves the question open, and sets `*early`, while queries do not see its transaction yet. */
bool history_answer(struct source *source, enum step_kind kind, const struct step *step, bool *early,
                    struct error *err);
