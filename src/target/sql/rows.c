#include "target/sql/rows.h"

#include "target/sql/fit.h"
#include "target/sql/texts_to_rows.h"

#define LISTED_KEYS 10000
#define SPELLED_KEYS 200 /* a server tries each on every row that it finds */
#define LISTED_BYTES (512 * KIB)

/* ---- Picks ---- */

void pick_add(pick_list *picks, const struct relation *relation, const struct schema *schema, uint32_t index)
{
    const struct sql_column *column = relation_by_id(relation, schema->fields[index].id);
    if (column)
        ARRAY_PUSH(*picks, (struct pick){index, column});
}

pick_list pick_fields(const struct relation *relation, const struct schema *schema)
{
    pick_list picks = {0};
    for (uint32_t i = 0; i < schema->field_count; i++)
        pick_add(&picks, relation, schema, i);
    return picks;
}

pick_list pick_key(const struct relation *relation, const struct schema *schema)
{
    pick_list picks = {0};
    for (uint32_t i = 0; i < schema->key_count; i++)
        pick_add(&picks, relation, schema, schema->key[i]);
    return schema->key_count ? picks : pick_fields(relation, schema);
}

pick_list pick_written(const struct relation *relation, const struct schema *schema, bool with_unfed)
{
    pick_list picks = pick_fields(relation, schema);
    size_t kept = 0;
    for (size_t i = 0; i < picks.count; i++)
        if (!picks.items[i].column->generated && (with_unfed || !schema->fields[picks.items[i].index].unfed))
            picks.items[kept++] = picks.items[i];
    picks.count = kept;
    return picks;
}

const char *pick_names(const struct dialect *dialect, pick_list picks, struct arena *arena)
{
    struct buffer names = {0};
    for (size_t i = 0; i < picks.count; i++)
        buffer_printf(&names, "%s%s", i ? "," : "", dialect->quote(arena, picks.items[i].column->name));
    const char *kept = arena_text(arena, buffer_text(&names));
    buffer_free(&names);
    return kept;
}

/* ---- Finding the rows that the server refuses ---- */

struct isolation {
    struct row_set set;
    bool (*attempt)(const struct isolation *self, row_list rows, struct error *err);
    /* Optional. Deals with a row that is refused even alone. `err` has the cause. */
    bool (*single_out)(const struct isolation *self, row_list row, struct error *err);
    struct loading loading;
    struct batch *refused;
    struct reading reading;
};

static row_list part_of(row_list rows, size_t first, size_t count)
{
    return (row_list){rows.items + first, count};
}

static bool note_refused(const struct isolation *self, row_list row, struct error *err)
{
    struct batch *refused = self->refused;
    /* Servers say which column they mean only in words. */
    uint32_t blamed = self->set.picks.items->index;
    size_t longest = 0;
    for (const struct pick *pick = self->set.picks.items; pick < self->set.picks.items + self->set.picks.count;
         pick++) {
        const char *at = strstr(err->message, pick->column->name);
        size_t size = strlen(pick->column->name);
        if (at && at > err->message && strchr("'\"`( ", at[-1]) && strchr("'\"`):", at[size]) && size > longest &&
            pick->index < refused->schema->field_count) {
            blamed = pick->index;
            longest = size;
        }
    }
    return refuse_row(refused, self->set.batch, *row.items, blamed, err);
}

/* `*is_refused` means that the attempt has been undone, and `err` says why. */
static bool attempt(const struct isolation *self, row_list rows, bool *is_refused, struct error *err)
{
    struct link *link = self->set.link;
    *is_refused = false;
    if (!link_run(link, err, "SAVEPOINT attempt"))
        return false;
    *is_refused = !self->attempt(self, rows, err);
    return (!*is_refused || (link->refusal == REFUSAL_VALUE && link_run(link, err, "ROLLBACK TO SAVEPOINT attempt"))) &&
           link_run(link, err, "RELEASE SAVEPOINT attempt");
}

static bool isolate(const struct isolation *self, row_list rows, struct error *err)
{
    bool is_refused;
    bool ok = attempt(self, rows, &is_refused, err);
    if (!ok || !is_refused)
        return ok;
    size_t half = rows.count / 2;
    return half ? isolate(self, part_of(rows, 0, half), err) &&
                      isolate(self, part_of(rows, half, rows.count - half), err)
                : !self->single_out || self->single_out(self, rows, err);
}

/* ---- Writing ---- */

static bool try_insert(const struct isolation *self, row_list rows, struct error *err)
{
    struct link *link = self->set.link;
    struct row_set part = self->set;
    part.rows = rows;
    bool ok = fit_check(part, err);
    for (size_t done = 0, count; ok && done < rows.count; done += count) {
        count = MIN(rows.count - done, link->most_rows);
        ok = link_load(link, &self->loading, rows.items + done, (uint32_t)count, err);
    }
    return ok;
}

static struct isolation plan_insert(struct row_set set, bool replaces, struct batch *refused, struct arena *arena)
{
    const char *names = pick_names(set.link->dialect, set.picks, arena);
    names = set.stamp.column ? arena_format(arena, "%s,%s", names, set.stamp.column) : names;
    return (struct isolation){set,
                              try_insert,
                              note_refused,
                              {set.relation->quoted, names, set.picks, set.batch, set.stamp.number, replaces},
                              refused};
}

bool rows_insert(struct row_set set, bool replaces, struct batch *refused, struct error *err)
{
    if (!set.rows.count)
        return true;
    struct arena arena = {0};
    struct isolation self = plan_insert(set, replaces, refused, &arena);
    bool ok = (refused ? isolate : try_insert)(&self, set.rows, err);
    arena_free(&arena);
    return ok;
}

bool rows_try_insert(struct row_set set, bool *added, struct error *err)
{
    struct arena arena = {0};
    struct isolation self = plan_insert(set, false, NULL, &arena);
    bool is_refused;
    bool ok = attempt(&self, set.rows, &is_refused, err);
    *added = !is_refused;
    arena_free(&arena);
    return ok;
}

static bool has_room(const struct buffer *out, const struct row_set *set, size_t taken, size_t most)
{
    return taken < MIN(set->link->most_rows, most) && (!taken || out->size < LISTED_BYTES);
}

static size_t put_alternatives(struct buffer *out, const struct row_set *set, row_list rows)
{
    const struct dialect *dialect = set->link->dialect;
    struct arena arena = {0};
    size_t taken = 0;
    for (; has_room(out, set, taken, MIN(rows.count, SPELLED_KEYS)); taken++) {
        for (size_t i = 0; i < set->picks.count; i++) {
            const char *before = i ? " AND " : taken ? " OR " : "(";
            buffer_printf(out, "%s%s=", before, dialect->quote(&arena, set->picks.items[i].column->name));
            dialect->put_literal(out, set->batch, set->picks.items[i], rows.items[taken]);
        }
    }
    buffer_u8(out, ')');
    arena_free(&arena);
    return taken;
}

/* Appends a condition for the first of `rows`, and returns how many it took. */
static size_t put_matching(struct buffer *out, const struct row_set *set, row_list rows)
{
    for (size_t i = 0; set->picks.count > 1 && i < set->picks.count; i++)
        if (set->picks.items[i].column->fails_in_tuples)
            return put_alternatives(out, set, rows);
    const struct dialect *dialect = set->link->dialect;
    struct arena arena = {0};
    bool tuples = set->picks.count > 1 || set->batch->columns[set->picks.items->index].child;
    buffer_printf(out, "(%s) IN (", pick_names(dialect, set->picks, &arena));
    if (tuples && dialect->open_tuples)
        dialect->open_tuples(out, set->relation, set->picks, &arena);
    size_t taken = 0;
    for (; has_room(out, set, taken, MIN(rows.count, LISTED_KEYS)); taken++) {
        for (size_t i = 0; i < set->picks.count; i++) {
            buffer_append(out, i ? "," : "(", tuples);
            dialect->put_literal(out, set->batch, set->picks.items[i], rows.items[taken]);
        }
        buffer_puts(out, tuples ? ")," : ",");
    }
    out->data[out->size - 1] = ')';
    arena_free(&arena);
    return taken;
}

static bool try_delete(const struct isolation *self, row_list rows, struct error *err)
{
    struct buffer statement = {0};
    bool ok = true;
    for (size_t done = 0; ok && done < rows.count; statement.size = 0) {
        buffer_printf(&statement, "DELETE FROM %s WHERE ", self->set.relation->quoted);
        done += put_matching(&statement, &self->set, part_of(rows, done, rows.count - done));
        ok = link_read(self->set.link, buffer_text(&statement), NULL, NULL, err);
    }
    buffer_free(&statement);
    return ok;
}

static bool note_found(void *is_found, const struct batch *rows, struct error *err)
{
    (void)rows, (void)err;
    return *(bool *)is_found = true;
}

/* A key that its column cannot hold is in no row. But a trigger fails in the same ways, and then the row is there. */
static bool check_absent(const struct isolation *self, row_list row, struct error *err)
{
    struct error cause = *err;
    struct row_set set = self->set;
    bool is_found = false;
    set.rows = row;
    if (!rows_read_matching(set, (struct reading){set.batch->schema, .sink = {note_found, &is_found}}, err))
        return false;
    return !is_found || error_set(err, cause.kind, "a row cannot be deleted: %s", cause.message);
}

bool rows_delete(struct row_set set, struct error *err)
{
    return !set.rows.count || isolate(&(struct isolation){set, try_delete, check_absent}, set.rows, err);
}

/* ---- Reading ---- */

struct reading reading_of(const struct relation *relation, struct wanted wanted)
{
    const struct schema *schema = wanted.schema;
    uint32_t count = schema->field_count - wanted.locates;
    struct reading reading = {schema, .sink = wanted.sink};
    for (uint32_t i = 0; i < count; i++)
        if (!wanted.keys_only || !schema->key_count || schema_is_key(schema, i))
            pick_add(&reading.picks, relation, schema, i);
    if (wanted.locates)
        ARRAY_PUSH(reading.picks, (struct pick){count, &relation->locator});
    return reading;
}

bool rows_read(struct link *link, const struct relation *relation, const char *condition, struct reading reading,
               struct error *err)
{
    struct arena arena = {0};
    struct buffer query = {0};
    buffer_puts(&query, reading.picks.count ? "SELECT" : "SELECT 1");
    for (size_t i = 0; i < reading.picks.count; i++) {
        const struct pick *pick = &reading.picks.items[i];
        buffer_printf(&query, "%s %s", i ? "," : "",
                      link->dialect->selected(&arena, pick->column, reading.schema->fields[pick->index].type));
    }
    buffer_printf(&query, " FROM %s%s%s", relation->quoted, condition ? " WHERE " : "", condition ? condition : "");
    buffer_puts(&query, reading.locks ? " FOR UPDATE" : "");
    struct conversion *conversion = conversion_create(&reading, link->dialect->reads_raw_binary);
    bool ok = link_read(link, buffer_text(&query), conversion_take, conversion, err) && conversion_end(conversion, err);
    conversion_destroy(conversion);
    buffer_free(&query);
    arena_free(&arena);
    return ok;
}

/* The rows fit in one statement. A server refuses a key before it gives any row, so none is given twice. */
static bool try_read(const struct isolation *self, row_list rows, struct error *err)
{
    struct buffer condition = {0};
    put_matching(&condition, &self->set, rows);
    if (self->set.condition)
        buffer_printf(&condition, " AND %s", self->set.condition);
    bool ok = rows_read(self->set.link, self->set.relation, buffer_text(&condition), self->reading, err);
    buffer_free(&condition);
    return ok;
}

bool rows_read_matching(struct row_set set, struct reading reading, struct error *err)
{
    struct buffer measured = {0};
    bool ok = true;
    for (size_t done = 0, count; ok && done < set.rows.count; done += count, measured.size = 0) {
        count = put_matching(&measured, &set, part_of(set.rows, done, set.rows.count - done));
        ok = isolate(&(struct isolation){set, try_read, .reading = reading}, part_of(set.rows, done, count), err);
    }
    buffer_free(&measured);
    return ok;
}
