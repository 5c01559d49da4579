#include "source/mysql/conversion.h"

#include <strings.h>

#include "base/words.h"
#include "source/mysql/native.h"

/* The most that a character of latin1 or utf8mb3 takes in UTF-8. */
#define UTF8_BYTES 3

static bool is_one_of(const char *words, const char *word)
{
    return words_find(words, bytes_of_text(word)).size;
}

static bool keeps_characters(const struct native *from, const struct native *to)
{
    return text_equal(from->charset_name, to->charset_name) ||
           (text_equal(to->charset_name, "utf8mb4") && is_one_of("ascii|latin1|utf8|utf8mb3", from->charset_name));
}

/* Even a strict server cuts off spaces without a word. */
static bool keeps_strings(const struct native *from, const struct native *to, const struct dialect *dialect)
{
    if (!keeps_characters(from, to) || from->logged == MY_GEOMETRY || to->logged == MY_GEOMETRY ||
        text_starts_with(from->declared, "vector") || text_starts_with(to->declared, "vector"))
        return false;
    if (to->logged == MY_STRING && (from->logged != MY_STRING || from->size != to->size))
        return false;
    uint64_t needed = from->length;
    if (to->logged == MY_BLOB && from->logged != MY_BLOB) {
        const struct known_charset *charset = dialect_charset(dialect, to->charset_name);
        needed *= to->kind == NATIVE_BINARY ? 1 : charset ? charset->longest : 4;
    } else if (to->logged == MY_BLOB && text_equal(from->charset_name, "latin1") &&
               !text_equal(to->charset_name, "latin1")) {
        needed *= UTF8_BYTES;
    }
    return MIN(needed, UINT32_MAX) <= to->length;
}

/* An ENUM is converted by its label. A SET's text also depends on the order. */
static bool keeps_labels(const struct native *from, const struct native *to, const struct dialect *dialect)
{
    bool same_collation = text_equal(from->collation, to->collation);
    bool distinct = dialect->strict || !native_labels_may_clash(to);
    if (!same_collation && !distinct)
        return false;
    bool may_move = from->kind == NATIVE_ENUM && same_collation && distinct;
    for (uint32_t i = 0; i < from->label_count; i++) {
        bool found = i < to->label_count && to->labels[i].data && bytes_equal(from->labels[i], to->labels[i]);
        for (uint32_t k = 0; may_move && !found && k < to->label_count; k++)
            found = to->labels[k].data && bytes_equal(from->labels[i], to->labels[k]);
        if (!found || !from->labels[i].data)
            return false;
    }
    return true;
}

static bool keeps_type(const struct native *from, const struct native *to, const struct dialect *dialect, bool strict)
{
    if (text_equal(from->declared, to->declared) && text_equal(from->charset_name, to->charset_name) &&
        (!to->labels || dialect->strict || text_equal(from->collation, to->collation)))
        return true;
    if (from->kind != to->kind)
        return false;
    bool keeps_sign = from->is_unsigned || !to->is_unsigned;
    switch (from->kind) {
    case NATIVE_INTEGER:
        return strict || (keeps_sign && from->size + (from->is_unsigned && !to->is_unsigned) <= to->size);
    case NATIVE_DECIMAL:
        return from->scale == to->scale && keeps_sign && from->size <= to->size;
    case NATIVE_FLOAT:
        return text_equal(from->declared, "float") && text_equal(to->declared, "double");
    case NATIVE_DATETIME:
        return from->scale <= to->scale;
    case NATIVE_TIMESTAMP: /* MySQL converts it by way of local time, which has one hour twice a year */
        return dialect->mariadb ? from->scale <= to->scale : from->scale == to->scale;
    case NATIVE_TEXT:
    case NATIVE_BINARY:
        return keeps_strings(from, to, dialect);
    case NATIVE_ENUM:
    case NATIVE_SET:
        return keeps_labels(from, to, dialect);
    default:
        return native_alike(from, to);
    }
}

static bool feeds_a_generated_column(const struct catalog_table *table, const char *name)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (*table->columns.items[i].expression &&
            statement_mentions(bytes_of_text(table->columns.items[i].expression), name))
            return true;
    return false;
}

/* AUTO_INCREMENT numbers zeros anew, and a TIMESTAMP takes the time for a NULL in any mode. */
static bool keeps_column(const struct catalog_table *old, const struct catalog_column *was,
                         const struct catalog_column *is, const struct dialect *dialect, bool strict)
{
    struct arena arena = {0};
    struct native from = native_of(was, &arena);
    struct native to = native_of(is, &arena);
    bool same_type = text_equal(was->declared, is->declared) && text_equal(was->collation, is->collation);
    bool keeps = keeps_type(&from, &to, dialect, strict) && was->auto_increment >= is->auto_increment &&
                 (was->nullable <= is->nullable || (strict && to.kind != NATIVE_TIMESTAMP)) &&
                 text_equal(was->expression, is->expression) &&
                 (same_type || (!to.generated && !feeds_a_generated_column(old, was->name)));
    arena_free(&arena);
    return keeps;
}

bool conversion_keeps_values(const struct catalog_table *old, const struct catalog_table *new,
                             const struct dialect *dialect, bool strict)
{
    strict = strict && strcasecmp(old->engine, "InnoDB") == 0 && strcasecmp(new->engine, "InnoDB") == 0;
    for (size_t i = 0; i < new->columns.count; i++) {
        const struct catalog_column *column = &new->columns.items[i];
        size_t k = 0;
        while (k < old->columns.count && old->columns.items[k].id != column->id)
            k++;
        /* A generated column may now be computed from another column of the same name. */
        bool is_new_input =
            (!column->id || k == old->columns.count || strcasecmp(old->columns.items[k].name, column->name) != 0) &&
            my_catalog_column(old, column->name) < old->columns.count && feeds_a_generated_column(old, column->name);
        if (is_new_input || (column->id && (k == old->columns.count ||
                                            !keeps_column(old, &old->columns.items[k], column, dialect, strict))))
            return false;
    }
    return true;
}
