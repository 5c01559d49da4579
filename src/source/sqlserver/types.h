/* SQL Server's types: what each becomes, and how it is selected and compared. */
#pragma once

#include "source/odbc/dialect.h"

/* As sys.columns has it. */
struct ms_column_type {
    const char *name, *collation;
    int max_length, precision, scale;
};

/* Sets the field's type, and its native one, which alone tells later how to read it. */
void ms_type_apply(struct ms_column_type type, struct arena *arena, struct field *field);

/* A date and time with seven fractional digits. It can be read as a string too. */
bool ms_type_is_fine_time(const struct field *field);
/* A change table may lack its old value. */
bool ms_type_is_large(const struct field *field);
/* text, ntext or image, whose old values a change table never has. */
bool ms_type_is_legacy(const struct field *field);
/* Of char, varchar or text; else NULL. */
const char *ms_type_code_collation(const struct field *field);
/* Whether ALTER COLUMN from one to the other leaves every value as it is. */
bool ms_type_keeps_values(const struct field *old, const struct field *now);

extern const struct odbc_dialect ms_dialect;
