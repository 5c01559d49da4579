/*
 * A bound has a text for each leading column of the key, with commas between: hex digits for a string, and otherwise
 * the value as the server prints it. A chunk is two bounds around a '/', and an empty one is open.
 */
#include "source/mysql/chunks.h"

#include <inttypes.h>

#include "db/mysql/quote.h"
#include "source/sql/ranges.h"

#define BOUND_CHARACTERS "0123456789ABCDEF-:. ,"
/* What a row takes in InnoDB at the least, for when the statistics lag behind a load. */
#define LEAST_ROW_BYTES 24
/* Asking for the size of such a table costs about as much as reading it. */
#define FEW_ROWS 20

struct keys {
    struct my *my;
    const struct schema *table;
    const struct table_state *state;
    uint32_t count; /* of columns in a bound */
    struct arena arena;
};

static const struct native *key_column(const struct keys *keys, uint32_t place)
{
    return &keys->state->columns[keys->table->key[place]];
}

static const char *key_name(struct keys *keys, uint32_t place)
{
    return my_quote_name(&keys->arena, key_column(keys, place)->name);
}

static bool is_string(const struct native *column)
{
    return column->kind == NATIVE_TEXT || column->kind == NATIVE_BINARY;
}

static bool is_number(const struct native *column)
{
    return column->kind == NATIVE_INTEGER || column->kind == NATIVE_DECIMAL || column->kind == NATIVE_YEAR;
}

/* The others are not compared as they are sorted, or do not print exactly. */
static bool can_bound(const struct native *column)
{
    enum native_kind kind = column->kind;
    return is_string(column) || is_number(column) || kind == NATIVE_DATE || kind == NATIVE_DATETIME ||
           kind == NATIVE_TIMESTAMP || kind == NATIVE_TIME || kind == NATIVE_UUID;
}

static struct keys keys_of(struct my *my, const struct schema *table, const struct table_state *state)
{
    struct keys keys = {my, table, state};
    while (keys.count < state->ordered && can_bound(key_column(&keys, keys.count)))
        keys.count++;
    return keys;
}

static const char *literal(struct keys *keys, uint32_t place, const char *bound, int size)
{
    const struct native *column = key_column(keys, place);
    if (is_string(column))
        return arena_format(&keys->arena, "_%s X'%.*s'", *column->charset_name ? column->charset_name : "binary", size,
                            bound);
    return arena_format(&keys->arena, is_number(column) ? "%.*s" : "'%.*s'", size, bound);
}

/* Compares the key with a bound, spelled out since servers use no index for a comparison of rows. */
static const char *compare(struct keys *keys, uint32_t place, const char *bound, const char *sign)
{
    int size = (int)strcspn(bound, ",");
    const char *name = key_name(keys, place);
    const char *value = literal(keys, place, bound, size);
    if (!bound[size] || place + 1 == keys->count)
        return arena_format(&keys->arena, "%s %s %s", name, sign, value);
    return arena_format(&keys->arena, "(%s %c %s OR %s = %s AND %s)", name, *sign, value, name, value,
                        compare(keys, place + 1, bound + size + 1, sign));
}

bool my_chunk_condition(const struct schema *table, const struct table_state *state, const char *chunk,
                        struct buffer *sql, struct error *err)
{
    struct keys keys = keys_of(NULL, table, state);
    size_t size = strspn(chunk, BOUND_CHARACTERS);
    const char *high = chunk + size + 1;
    if (chunk[size] != '/' || high[strspn(high, BOUND_CHARACTERS)] || (!keys.count && (size || *high)))
        return error_set(err, ERROR_STALE, "the stored plan of the copy cannot be read");
    buffer_printf(sql, "%s AND %s",
                  size ? compare(&keys, 0, arena_copy(&keys.arena, bytes_of(chunk, size)), ">=") : "TRUE",
                  *high ? compare(&keys, 0, high, "<") : "TRUE");
    arena_free(&keys.arena);
    return true;
}

/* ---- Planning ---- */

/* Under FORCE INDEX, MySQL would not estimate the rows of a range. */
static const char *table_name(struct keys *keys)
{
    return arena_format(&keys->arena, "%s USE INDEX (%s)",
                        my_quote_table(&keys->arena, keys->table->space, keys->table->name),
                        my_quote_name(&keys->arena, keys->state->key_index));
}

static bool step(void *self, const char *after, int64_t rows, char **bound, struct error *err)
{
    struct keys *keys = self;
    const char *values = "";
    const char *order = "";
    for (uint32_t i = 0; i < keys->count; i++) {
        const char *name = key_name(keys, i);
        values = arena_format(&keys->arena, is_string(key_column(keys, i)) ? "%s, HEX(%s)" : "%s, %s", values, name);
        order = arena_format(&keys->arena, "%s%s%s", order, i ? ", " : "", name);
    }
    bool ok = my_run(keys->my, err, "SELECT UPPER(CONCAT_WS(','%s)) FROM %s WHERE %s ORDER BY %s LIMIT %" PRId64 ", 1",
                     values, table_name(keys), after ? compare(keys, 0, after, ">") : "TRUE", order, rows);
    *bound = ok && *my_text(&keys->my->result, 0, 0) ? text_copy(my_text(&keys->my->result, 0, 0)) : NULL;
    arena_free(&keys->arena);
    return ok;
}

static char *bound_at(void *self, int128 value)
{
    (void)self;
    return text_format("%s%" PRIu64, value < 0 ? "-" : "", (uint64_t)(value < 0 ? -value : value));
}

static int128 integer_at(const struct my_result *result, size_t column)
{
    const char *text = my_text(result, 0, column);
    return *text == '-' ? (int128)strtoll(text, NULL, 10) : (int128)strtoull(text, NULL, 10);
}

static bool explain(struct my *my, const char *from, int64_t *rows, struct error *err)
{
    bool ok = my_run(my, err, "EXPLAIN %s SELECT 1 %s", my->mariadb ? "" : "FORMAT = TRADITIONAL", from);
    *rows = my_number(&my->result, 0, my_column_named(&my->result, "rows"));
    return ok;
}

static bool measure(void *self, int128 *low, int128 *high, int64_t *rows, struct error *err)
{
    struct keys *keys = self;
    const struct my_result *result = &keys->my->result;
    const char *name = key_name(keys, 0);
    char *first = bound_at(keys, *low);
    char *last = bound_at(keys, *high);
    const char *range =
        arena_format(&keys->arena, "FROM %s WHERE %s BETWEEN %s AND %s", table_name(keys), name, first, last);
    bool ok = my_run(keys->my, err, "SELECT (SELECT %s %s ORDER BY 1 LIMIT 1), (SELECT %s %s ORDER BY 1 DESC LIMIT 1)",
                     name, range, name, range);
    *rows = 0;
    if (ok && *my_text(result, 0, 0) && *my_text(result, 0, 1)) {
        *low = integer_at(result, 0);
        *high = integer_at(result, 1);
        ok = explain(keys->my, range, rows, err);
        *rows = MAX(*rows, 1);
    }
    free(first);
    free(last);
    arena_free(&keys->arena);
    return ok;
}

static bool split(struct source *source, struct keys *keys, struct chunking chunking, int64_t *rows, text_list *bounds,
                  struct error *err)
{
    struct my *my = &source->my;
    if (!explain(
            my,
            arena_format(&keys->arena, "FROM %s", my_quote_table(&keys->arena, keys->table->space, keys->table->name)),
            rows, err))
        return false;
    if (*rows <= FEW_ROWS || !keys->count)
        return true;
    /* MySQL would otherwise answer with statistics that are up to a day old. */
    if ((!my->mariadb && my->version >= 80000 && !my_run(my, err, "SET information_schema_stats_expiry = 0")) ||
        !my_run(my, err,
                "SELECT TABLE_ROWS, DATA_LENGTH FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s"
                " AND TABLE_NAME = %s",
                my_quote_text(&keys->arena, keys->table->space), my_quote_text(&keys->arena, keys->table->name)))
        return false;
    *rows = my_number(&my->result, 0, 0);
    uint64_t bytes = (uint64_t)MAX(my_number(&my->result, 0, 1), *rows * LEAST_ROW_BYTES);
    if (!*rows)
        return true;
    struct key_probe probe = {keys, step, key_column(keys, 0)->kind == NATIVE_INTEGER ? measure : NULL, bound_at,
                              keys->table->key_count == 1};
    return ranges_split(&probe, *rows, ranges_wanted(bytes, chunking.chunk_bytes, chunking.sessions), bounds, err);
}

bool my_chunks_plan(struct source *source, const struct schema *table, struct chunking chunking, struct plan *plan,
                    struct error *err)
{
    struct my *my = &source->my;
    struct table_state state;
    text_list bounds = {0};
    *plan = (struct plan){0};
    bool ok = my_state_parse(table, &state, err);
    if (ok) {
        struct keys keys = keys_of(my, table, &state);
        ok = split(source, &keys, chunking, &plan->estimated_rows, &bounds, err) || my_session_table_failed(my, err);
        arena_free(&keys.arena);
    }
    for (size_t i = 0; ok && i <= bounds.count; i++)
        ARRAY_PUSH(plan->chunks,
                   text_format("%s/%s", i ? bounds.items[i - 1] : "", i < bounds.count ? bounds.items[i] : ""));
    text_list_clear(&bounds);
    my_state_free(&state);
    return ok;
}
