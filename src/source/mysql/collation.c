#include "source/mysql/collation.h"

#include <ctype.h>
#include <pthread.h>
#include <sodium.h>

#include "base/map.h"
#include "base/words.h"
#include "db/mysql/query.h"
#include "source/mysql/charset.h"

#define CHARSETS "ascii|latin1|utf8|utf8mb3|utf8mb4"
/* These have one level, and no pair of characters counts as one. */
#define WEIGHED "general_ci|general_nopad_ci|unicode_ci|unicode_nopad_ci|unicode_520_ci|0900_ai_ci"
/* In these, printable ASCII characters are all distinct but for case. */
#define CASELESS_IF_PLAIN "0900_as_ci|uca1400_ai_ci|uca1400_as_ci"
#define BYTEWISE "bin|nopad_bin|0900_bin"
#define BYTEWISE_IF_PLAIN "general_cs|0900_as_cs|uca1400_as_cs"
#define PLANE_SIZE 0x10000

struct collation {
    bool pads, plain_only, folds_case;
    struct bytes *weights; /* of the first plane's characters, with no data where unknown; or NULL */
    struct arena arena;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map loaded;

const struct collation *collation_named(const char *name)
{
    pthread_mutex_lock(&lock);
    const struct collation *collation = map_get(&loaded, bytes_of_text(name));
    pthread_mutex_unlock(&lock);
    return collation;
}

bool collation_pads(const struct collation *collation)
{
    return collation->pads;
}

/* Each character is weighed before an 'a', since a space at the end might weigh nothing. */
static bool load_weights(struct my *my, const char *charset, const char *name, struct collation *collation,
                         struct error *err)
{
    if (!my_run(
            my, err,
            "SELECT n, HEX(WEIGHT_STRING(CONVERT(CONVERT(UNHEX(CONCAT(LPAD(HEX(n), 8, '0'), '00000061')) USING utf32)"
            " USING %s) COLLATE %s)) FROM (%s) numbers WHERE n NOT BETWEEN 55296 AND 57343",
            charset, name, charset_pair_numbers))
        return false;
    struct bytes *weights = collation->weights = arena_alloc(&collation->arena, PLANE_SIZE, sizeof *weights);
    for (size_t row = 0; row < my->result.rows; row++) {
        const char *hex = my_text(&my->result, row, 1);
        size_t size = strlen(hex) / 2;
        uint8_t *bytes = arena_alloc(&collation->arena, size + 1, 1);
        if (size && sodium_hex2bin(bytes, size, hex, 2 * size, NULL, NULL, NULL) == 0)
            weights[(uint16_t)my_number(&my->result, row, 0)] = bytes_of(bytes, size);
    }
    size_t suffix = weights['a'].size / 2;
    for (size_t point = 0; point < PLANE_SIZE; point++)
        weights[point].size -= MIN(suffix, weights[point].size);
    return weights[' '].size || error_set(err, ERROR_FAILED, "the server gives no weights for the collation %s", name);
}

static bool is_one_of(const char *words, const char *word)
{
    return words_find(words, bytes_of_text(word)).size;
}

static const char *rules_of(const char *charset, const char *name)
{
    return text_starts_with(name, charset) && name[strlen(charset)] == '_' ? name + strlen(charset) + 1 : "";
}

static bool is_weighed(const char *charset, const char *name)
{
    return is_one_of(WEIGHED, rules_of(charset, name)) || text_equal(name, "latin1_swedish_ci");
}

bool collation_can_load(const char *charset, const char *name)
{
    return is_one_of(CHARSETS, charset) && !collation_named(name) &&
           (is_weighed(charset, name) ||
            is_one_of(CASELESS_IF_PLAIN "|" BYTEWISE "|" BYTEWISE_IF_PLAIN, rules_of(charset, name)));
}

bool collation_load(struct my *my, const char *charset, const char *name, struct error *err)
{
    if (!collation_can_load(charset, name))
        return true;
    const char *rules = rules_of(charset, name);
    bool folds_case = is_one_of(CASELESS_IF_PLAIN, rules);
    bool plain_only = folds_case || is_one_of(BYTEWISE_IF_PLAIN, rules);
    struct collation *collation = memory_alloc(sizeof *collation);
    *collation = (struct collation){!strstr(rules, "0900") && !strstr(rules, "nopad"), plain_only, folds_case};
    bool ok = !is_weighed(charset, name) || load_weights(my, charset, name, collation, err);

    pthread_mutex_lock(&lock);
    bool kept = ok && !map_get(&loaded, bytes_of_text(name));
    if (kept)
        map_put(&loaded, bytes_of_text(name), collation);
    pthread_mutex_unlock(&lock);
    if (!kept) {
        arena_free(&collation->arena);
        free(collation);
    }
    return ok;
}

static bool append_weights(const struct bytes *weights, struct bytes text, struct buffer *out)
{
    for (const uint8_t *at = text.data, *end = at + text.size; at < end;) {
        unsigned more = (*at >= 0xC0) + (*at >= 0xE0);
        if (*at >= 0xF0 || more >= (size_t)(end - at))
            return false;
        uint32_t point = *at++ & (more ? 0x3FU >> more : 0x7F);
        while (more--)
            point = point << 6 | (*at++ & 0x3F);
        if (!weights[point].data)
            return false;
        buffer_append(out, weights[point].data, weights[point].size);
    }
    return true;
}

bool collation_spell(const void *rules, struct bytes text, struct buffer *out)
{
    const struct collation *collation = rules;
    size_t start = out->size;
    if (!collation->weights)
        buffer_append(out, text.data, text.size);
    else if (!append_weights(collation->weights, text, out))
        return false;
    for (size_t i = start; collation->plain_only && i < out->size; i++) {
        if (out->data[i] < ' ' || out->data[i] > '~')
            return false;
        out->data[i] = collation->folds_case ? (uint8_t)tolower(out->data[i]) : out->data[i];
    }
    struct bytes space = collation->weights ? collation->weights[' '] : bytes_of_text(" ");
    while (collation->pads && out->size - start >= space.size &&
           bytes_equal(bytes_of(out->data + out->size - space.size, space.size), space))
        out->size -= space.size;
    return true;
}
