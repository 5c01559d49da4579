/* Times with digits past the microsecond, which no timestamp here holds. */
#pragma once

#include "base/options.h"
#include "model/schema.h"

#define FINE_TIMES_OPTION                                                                                             \
    {                                                                                                                 \
        "source.fine_times", OPTION_CHOICE, "cut",                                                                    \
            "What a time with more than six fractional digits becomes: a timestamp, cut to microseconds and counted " \
            "in `status`, or its whole text. In a key it is always text.",                                            \
            "cut|text"                                                                                                \
    }

static inline bool fine_times_are_text(const struct options *options)
{
    return text_equal(options_text(options, "source.fine_times"), "text");
}

/* Gives such a field its form, once `required` tells whether it is in the key. Cut keys could collide. */
static inline void fine_times_apply(struct field *field, bool as_text)
{
    field->is_cut = !as_text && !field->required;
    if (!field->is_cut)
        field->type = (struct type){TYPE_STRING};
}

static inline const char *fine_times_note(const struct field *field, struct arena *arena)
{
    return arena_format(arena, "%s is cut to microseconds. Set source.fine_times to text to keep every digit",
                        field->name);
}
