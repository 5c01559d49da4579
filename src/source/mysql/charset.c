#include "source/mysql/charset.h"

#include <pthread.h>

#include "base/map.h"
#include "base/utf8.h"
#include "db/mysql/query.h"
#include "db/mysql/quote.h"
#include "db/mysql/wire.h"

enum form {
    FORM_UTF8,
    FORM_UTF16,
    FORM_UTF16_LITTLE,
    FORM_UTF32,
    FORM_TABLE,
};

/* A table has a place for every sequence of one or two bytes, and then for the longer ones of EUC-JP or GB 18030. */
#define LONG_START 0x10000
#define TABLE_SIZE (2 * LONG_START)
#define NO_CHARACTER UINT32_MAX
/* GB 18030 has the planes past the first in order, from this sequence of four bytes on. */
#define GB18030_PLANES 189000

struct charset {
    enum form form;
    bool keeps_ascii;
    unsigned longest; /* bytes in a character */
    uint32_t *table;
};

const struct charset charset_utf8 = {FORM_UTF8, true};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map loaded;

const struct charset *charset_named(const char *name)
{
    static const struct charset utf16 = {FORM_UTF16};
    static const struct charset utf16_little = {FORM_UTF16_LITTLE};
    static const struct charset utf32 = {FORM_UTF32};
    if (!*name || text_starts_with(name, "utf8") || text_equal(name, "binary"))
        return &charset_utf8;
    if (text_equal(name, "utf16") || text_equal(name, "ucs2"))
        return &utf16;
    if (text_equal(name, "utf16le"))
        return &utf16_little;
    if (text_equal(name, "utf32"))
        return &utf32;
    pthread_mutex_lock(&lock);
    const struct charset *charset = map_get(&loaded, bytes_of_text(name));
    pthread_mutex_unlock(&lock);
    return charset;
}

bool charset_keeps_ascii(const struct charset *charset)
{
    return charset->keeps_ascii;
}

/* ---- Asking the server ---- */

#define DIGIT                                                                                                    \
    "(SELECT 0 d UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 UNION ALL SELECT 5" \
    " UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9 UNION ALL SELECT 10"           \
    " UNION ALL SELECT 11 UNION ALL SELECT 12 UNION ALL SELECT 13 UNION ALL SELECT 14 UNION ALL SELECT 15)"
#define BYTE_NUMBERS "SELECT a.d * 16 + b.d n FROM " DIGIT " a, " DIGIT " b"
#define PAIR_NUMBERS "SELECT x.n * 256 + y.n n FROM (" BYTE_NUMBERS ") x, (" BYTE_NUMBERS ") y"

const char charset_pair_numbers[] = PAIR_NUMBERS;

/* `bytes` spells the sequence with the number n. The server turns whatever is no character into '?' or NULL. */
static bool load_part(struct my *my, const char *name, const char *bytes, const char *numbers, uint32_t *table,
                      struct error *err)
{
    if (!my_run(my, err, "SELECT n, HEX(CONVERT(CONVERT(CHAR(%s) USING %s) USING utf32)) FROM (%s) numbers", bytes,
                name, numbers))
        return false;
    for (size_t row = 0; row < my->result.rows; row++) {
        uint16_t number = (uint16_t)my_number(&my->result, row, 0);
        const char *hex = my_text(&my->result, row, 1);
        uint32_t point = (uint32_t)strtoul(hex, NULL, 16);
        if (strlen(hex) == 8 && point != '?')
            table[number] = point;
    }
    return true;
}

static bool load_table(struct my *my, const char *name, struct charset *charset, struct error *err)
{
    uint32_t *table = charset->table;
    memset(table, 0xFF, TABLE_SIZE * sizeof *table);
    table['?'] = '?';
    if (!load_part(my, name, "n", BYTE_NUMBERS, table, err) ||
        (charset->longest > 1 && !load_part(my, name, "n", PAIR_NUMBERS " WHERE x.n >= 128", table, err)) ||
        (charset->longest == 3 &&
         !load_part(my, name, "143, n", PAIR_NUMBERS " WHERE x.n >= 128", table + LONG_START, err)) ||
        (charset->longest == 4 &&
         !load_part(my, name, "129 + n DIV 12600, 48 + n DIV 1260 MOD 10, 129 + n DIV 10 MOD 126, 48 + n MOD 10",
                    PAIR_NUMBERS " WHERE x.n < 160", table + LONG_START, err)))
        return false;
    charset->keeps_ascii = true;
    for (uint32_t byte = 0; byte < 0x80; byte++)
        charset->keeps_ascii = charset->keeps_ascii && table[byte] == byte;
    return true;
}

bool charset_load(struct my *my, const char *name, struct error *err)
{
    if (charset_named(name))
        return true;
    struct arena arena = {0};
    struct charset *charset = memory_alloc(sizeof *charset);
    *charset = (struct charset){FORM_TABLE, .table = memory_resize(NULL, TABLE_SIZE, sizeof *charset->table)};
    bool ok = my_run(my, err, "SELECT MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = %s",
                     my_quote_text(&arena, name));
    charset->longest = (unsigned)my_number(&my->result, 0, 0);
    ok = ok && load_table(my, my_quote_name(&arena, name), charset, err);
    arena_free(&arena);

    pthread_mutex_lock(&lock);
    bool kept = ok && !map_get(&loaded, bytes_of_text(name));
    if (kept)
        map_put(&loaded, bytes_of_text(name), charset);
    pthread_mutex_unlock(&lock);
    if (!kept) {
        free(charset->table);
        free(charset);
    }
    return ok || error_wrap(err, "reading the character set %s", name);
}

/* ---- Converting ---- */

static uint32_t read_utf16(struct cursor *in, bool little)
{
    uint32_t high = (uint32_t)(little ? my_read_fixed(in, 2) : cursor_be16(in));
    if (high < 0xD800 || high > 0xDBFF)
        return high;
    uint32_t low = (uint32_t)(little ? my_read_fixed(in, 2) : cursor_be16(in));
    return low < 0xDC00 || low > 0xDFFF ? NO_CHARACTER : 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

static uint32_t read_by_table(const struct charset *charset, struct cursor *in)
{
    const uint32_t *table = charset->table;
    uint32_t first = cursor_u8(in);
    if (table[first] != NO_CHARACTER || charset->longest == 1 || first < 0x80)
        return table[first];
    if (charset->longest == 3 && first == 0x8F)
        return table[LONG_START + cursor_be16(in)];
    uint32_t second = cursor_u8(in);
    if (charset->longest < 4 || second < '0' || second > '9')
        return table[first << 8 | second];
    uint32_t third = cursor_u8(in) - 0x81U;
    uint32_t fourth = cursor_u8(in) - (uint32_t)'0';
    uint32_t number = (((first - 0x81) * 10 + second - '0') * 126 + third) * 10 + fourth;
    if (first < 0x81 || third >= 126 || fourth >= 10)
        return NO_CHARACTER;
    return number < LONG_START        ? table[LONG_START + number]
           : number >= GB18030_PLANES ? 0x10000 + number - GB18030_PLANES
                                      : NO_CHARACTER;
}

static void append_utf8(struct buffer *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    uint8_t *at = buffer_reserve(out, 4);
    out->size += more + 1;
    for (*at++ = (uint8_t)(leads[more] | point >> 6 * more); more--;)
        *at++ = (uint8_t)(0x80 | (point >> 6 * more & 0x3F));
}

size_t charset_convert(const struct charset *charset, struct bytes text, struct buffer *out)
{
    if (charset->form == FORM_UTF8) {
        size_t valid = utf8_valid_prefix(text);
        buffer_append(out, text.data, valid);
        return valid;
    }
    for (struct cursor in = cursor_over(text); cursor_left(&in);) {
        size_t done = text.size - cursor_left(&in);
        uint32_t point = charset->form == FORM_TABLE   ? read_by_table(charset, &in)
                         : charset->form == FORM_UTF32 ? cursor_be32(&in)
                                                       : read_utf16(&in, charset->form == FORM_UTF16_LITTLE);
        if (in.failed || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF))
            return done;
        append_utf8(out, point);
    }
    return text.size;
}
