#include "source/mysql/changes.h"

#include "source/mysql/cascades.h"
#include "source/mysql/inflate.h"
#include "source/mysql/log_value.h"
#include "source/mysql/tally.h"

#define TABLE_ID_SIZE 6
#define WAITING_BYTES (8 * MIB)
#define MISMATCH "its rows in the log do not have the columns that it was described with"

enum rows_flag {
    ENDS_STATEMENT = 1,
    NO_FOREIGN_KEY_CHECKS = 2,
};

void changes_free(struct changes *changes)
{
    free(changes->mappings.items);
    free(changes->cells);
    free(changes->updated);
    buffer_free(&changes->inflated);
}

void changes_end_statement(struct changes *changes)
{
    changes->mappings.count = 0;
    if (UNLIKELY(changes->updated))
        text_replace(&changes->updated, NULL);
}

void changes_take_annotation(struct changes *changes, struct log_event *event)
{
    struct lexer lexer = lexer_over(my_read_rest(&event->body), changes->set->server);
    struct arena arena = {0};
    struct table_name table = {0};
    if (lexer_accept(&lexer, "update"))
        statement_read_table(&lexer, "", &arena, &table);
    text_replace(&changes->updated, table.name);
    arena_free(&arena);
}

/* ---- Table maps ---- */

static bool matches(struct table_map *map, const struct table_state *state)
{
    /* Servers log hidden columns after the others. An added column is noticed by its statement, or by the survey. */
    for (uint32_t i = 0; i < state->table->columns.count; i++)
        if (!table_map_match(map, i, &state->columns[i]))
            return false;
    return (!state->versioned ||
            table_map_match(map, state->row_end, &(struct native){.logged = MY_TIMESTAMP2, .scale = 6})) &&
           !map->unknown_sizes;
}

static bool link_matches(struct table_map *map, const struct link *link)
{
    for (uint32_t i = 0; i < link->count; i++)
        if (!table_map_match(map, link->referenced[i], &link->natives[i]))
            return false;
    return true;
}

/* A table that is not live yet may be described as it will be later, so the same map must be matched again. */
static bool match_all(struct followed_set *set, struct watched *watched)
{
    struct followed *table = watched->followed;
    bool settled = true;
    if (watched->tally && !matches(&watched->map, &watched->tally->state))
        tally_end(watched);
    if (followed_is_live(set, table)) {
        if (!matches(&watched->map, &table->state))
            followed_give_up(set, table, MISMATCH);
    } else {
        settled = !table || table->dropped;
    }
    for (size_t i = 0; i < watched->dependents.count; i++) {
        struct dependent dependent = watched->dependents.items[i];
        if (!followed_is_live(set, dependent.table))
            settled = settled && dependent.table->dropped;
        else if (!link_matches(&watched->map, dependent.link))
            followed_give_up(set, dependent.table, "%s.%s, which cascades into it, has other columns in the log",
                             dependent.link->parent.space, dependent.link->parent.name);
    }
    return settled;
}

static struct bytes read_name(struct cursor *in)
{
    struct bytes name = cursor_bytes(in, cursor_u8(in));
    cursor_u8(in);
    return name;
}

bool changes_take_map(struct changes *changes, struct log_event *event, struct error *err)
{
    struct cursor *in = &event->body;
    uint64_t id = my_read_fixed(in, TABLE_ID_SIZE);
    cursor_bytes(in, 2); /* flags */
    struct bytes space = read_name(in);
    struct watched *watched = followed_find(changes->set, space, read_name(in));
    struct bytes description = my_read_rest(in);
    if (!description.size)
        return log_event_malformed(event, err);
    ARRAY_PUSH(changes->mappings, (struct mapping){id, watched});
    if (!watched || bytes_equal(description, buffer_bytes(&watched->description)))
        return true;

    watched->description.size = 0;
    if (!table_map_parse(&watched->map, description, changes->set->server.mariadb))
        return log_event_malformed(event, err);
    if (match_all(changes->set, watched))
        buffer_append(&watched->description, description.data, description.size);
    if (changes->room <= watched->map.columns.count) {
        changes->room = watched->map.columns.count + 1;
        changes->cells = memory_resize(changes->cells, 3 * changes->room, sizeof *changes->cells);
    }
    return true;
}

/* ---- One changed row ---- */

struct writer {
    struct followed_set *set;
    struct followed *table;
    const struct logged_column *layout;
    struct image_cell *key_only; /* NULL but for the key */
    bool expands;
    bool whole;        /* images have every value, so nothing needs completing */
    bool only_updates; /* no trigger or function can write to the table that its UPDATE names */
};

static void put_row(const struct writer *writer, enum op op, const struct image_cell *cells,
                    const struct image_cell *old)
{
    struct followed *table = writer->table;
    const struct schema *schema = table->schema;
    uint32_t stand_ins = table->batch->stand_ins;
    if (op_removes(op) && schema->key_count && !table->old_rows) {
        for (uint32_t i = 0; i < schema->key_count; i++)
            writer->key_only[schema->key[i]] = cells[schema->key[i]];
        cells = writer->key_only;
    }
    batch_add_row(table->batch, op, writer->set->transaction.place);
    log_value_put_row(table->batch, table->state.columns, writer->layout, cells, old, writer->set->server.version);
    if (op_removes(op))
        table->batch->stand_ins = stand_ins;
    for (uint32_t i = 0; UNLIKELY(!writer->whole && table->state.defaults) && i < schema->field_count; i++) {
        if (cells[i].state == IMAGE_DEFAULT) {
            column_truncate(&table->batch->columns[i], table->batch->rows - 1);
            column_append(&table->batch->columns[i], &table->state.defaults->columns[i], 0, 1);
        }
    }
}

static bool same_key(const struct schema *schema, const struct image_cell *a, const struct image_cell *b)
{
    for (uint32_t i = 0; i < schema->key_count; i++)
        if (!bytes_equal(image_bytes(&a[schema->key[i]]), image_bytes(&b[schema->key[i]])))
            return false;
    return schema->key_count;
}

/* A table that keeps its history ends the present version of a row at the last instant that a timestamp can have. */
static bool is_current(const struct image_cell *end)
{
    return end->state != IMAGE_VALUE ||
           ((end->data[0] & 0x7F) == 0x7F && memcmp(end->data + 1, "\xFF\xFF\xFF\x0F\x42\x3F", 6) == 0);
}

static void forget_doubtful_labels(const struct followed *table, struct image_cell *cells)
{
    for (uint32_t i = 0; i < table->schema->field_count; i++) {
        const struct native *native = &table->state.columns[i];
        if (native->has_doubtful_labels && cells[i].state == IMAGE_VALUE && log_value_lacks_label(native, &cells[i]))
            cells[i].state = IMAGE_MISSING;
    }
}

/* MariaDB logs a REPLACE as an update, and leaves out the columns that it resets. It gives the key, as few updates do.
 */
static bool may_be_replacement(const struct writer *writer, const struct image_cell *new)
{
    const struct schema *schema = writer->table->schema;
    bool gives_key = !schema->key_count;
    for (uint32_t i = 0; i < schema->key_count; i++)
        gives_key |= new[schema->key[i]].state != IMAGE_MISSING;
    return gives_key && writer->set->server.mariadb && !writer->only_updates;
}

/*
 * Takes unchanged cells from the old row. Returns whether each that is still missing is known to be unchanged. MariaDB
 * also leaves out a virtual column that has changed.
 */
static bool complete(const struct writer *writer, const struct image_cell *old, struct image_cell *new)
{
    const struct followed *table = writer->table;
    const struct batch *defaults = table->state.defaults;
    bool keeps = old && !may_be_replacement(writer, new);
    bool told = true;
    for (uint32_t i = 0; i < table->schema->field_count; i++) {
        const struct native *native = &table->state.columns[i];
        struct image_cell *cell = &new[i];
        bool lost = false;
        if (cell->state == IMAGE_MISSING && old &&
            (table->schema->fields[i].required || (keeps && !(native->generated && writer->set->server.mariadb))))
            *cell = old[i];
        else if (cell->state == IMAGE_MISSING && !old && defaults && defaults->columns[i].cells[0] != CELL_ABSENT)
            cell->state = IMAGE_DEFAULT;
        else if (cell->state == IMAGE_MISSING)
            lost = true;
        else if (cell->state == IMAGE_EDITS)
            lost = !old || old[i].state != IMAGE_VALUE;
        if (lost ||
            (native->has_doubtful_labels && cell->state == IMAGE_VALUE && log_value_lacks_label(native, cell))) {
            cell->state = IMAGE_MISSING;
            told = false;
        }
    }
    return told;
}

static bool names_row(const struct schema *schema, const struct image_cell *cells)
{
    for (uint32_t i = 0; i < schema->key_count; i++)
        if (cells[schema->key[i]].state != IMAGE_VALUE)
            return false;
    for (uint32_t i = 0; !schema->key_count && i < schema->field_count; i++)
        if (cells[i].state == IMAGE_MISSING)
            return false;
    return true;
}

static bool tells_more_than_key(const struct schema *schema, const struct image_cell *cells)
{
    for (uint32_t i = 0; i < schema->field_count; i++)
        if (cells[i].state != IMAGE_MISSING && !schema->fields[i].required)
            return true;
    return false;
}

/* Either row may be NULL. */
static void put_change(const struct writer *writer, struct image_cell *old, struct image_cell *new)
{
    struct followed *table = writer->table;
    const struct schema *schema = table->schema;
    bool told = writer->whole || !new || complete(writer, old, new);
    if (old && table->has_doubtful_labels)
        forget_doubtful_labels(table, old);
    if (UNLIKELY(table->state.versioned)) {
        bool was_current = !old || is_current(&old[table->state.row_end]);
        const struct image_cell *end = new ? &new[table->state.row_end] : NULL;
        new = end && (end->state == IMAGE_VALUE ? is_current(end) : was_current) ? new : NULL;
        old = was_current ? old : NULL;
    }
    if ((old && !names_row(schema, old)) || (new && !names_row(schema, new))) {
        followed_give_up(writer->set, table, "the log leaves out values that tell which of its rows changed");
    } else if (old && new) {
        if (!same_key(schema, old, new) || (table->old_rows && tells_more_than_key(schema, old)))
            put_row(writer, OP_BEFORE, old, NULL);
        put_row(writer, told ? OP_UPDATE : OP_REPLACE, new, old);
    } else if (old || new) {
        put_row(writer, old ? OP_DELETE : OP_INSERT, old ? old : new, NULL);
    }
}

static void write_change(const struct writer *writer, struct image_cell *old, struct image_cell *new, size_t size)
{
    struct followed *table = writer->table;
    if (UNLIKELY(!table->batch)) {
        table->batch = batch_create(table->schema);
        batch_grow(table->batch, table->busy ? (uint32_t)MIN(BATCH_ROWS, BATCH_BYTES / size) + 2 : 1);
    }
    table->batch->time_us = writer->set->transaction.time_us;
    put_change(writer, old, new);
    if (UNLIKELY(writer->expands))
        size = MAX(batch_memory(table->batch), table->batch_bytes) - table->batch_bytes;
    table->batch_bytes += size;
    writer->set->waiting_bytes += size;
    if (UNLIKELY(table->batch->rows >= BATCH_ROWS || table->batch_bytes >= BATCH_BYTES)) {
        followed_flush(writer->set, table);
        table->busy = true;
    }
}

/* ---- Rows events ---- */

struct rows {
    struct watched *watched;
    bool has_old, has_new, cascades;
    struct image_shape old_shape, new_shape;
    struct cursor images;
};

static struct writer writer_for(struct changes *changes, const struct rows *rows)
{
    struct followed_set *set = changes->set;
    struct followed *table = rows->watched->followed;
    if (!followed_is_live(set, table) || (set->transaction.undone && table->transactional))
        return (struct writer){0};
    size_t count = rows->watched->map.columns.count;
    struct writer writer = {set,
                            table,
                            rows->watched->map.columns.items,
                            changes->cells + 2 * changes->room,
                            rows->watched->map.expands,
                            rows->new_shape.count == count && !rows->new_shape.may_edit && !table->has_doubtful_labels,
                            changes->mappings.count == 1 && text_equal(changes->updated, table->schema->name)};
    for (size_t i = 0; i < count; i++)
        writer.key_only[i] = (struct image_cell){.state = IMAGE_NULL};
    table->last_serial = set->transaction.serial;
    return writer;
}

static bool read_images(struct changes *changes, struct rows *rows)
{
    const struct table_map *map = &rows->watched->map;
    struct writer writer = writer_for(changes, rows);
    struct image_cell *old = rows->has_old ? changes->cells : NULL;
    struct image_cell *new = rows->has_new ? changes->cells + changes->room : NULL;
    struct cursor *in = &rows->images;
    bool interleaves = rows->cascades && cascades_interleave(rows->watched, rows->has_new);
    /* An insert of nothing but defaults can have no bytes at all. */
    if (writer.table && !rows->old_shape.count && !rows->new_shape.count)
        followed_give_up(changes->set, writer.table, "the log leaves out every value of a changed row");
    while (cursor_left(in) && (rows->cascades || (writer.table && !writer.table->dropped))) {
        const uint8_t *start = in->at;
        if (old)
            image_read(map, rows->old_shape, in, old);
        if (new)
            image_read(map, rows->new_shape, in, new);
        if (in->failed || in->at == start)
            return false;
        if (rows->cascades)
            cascades_take_row(changes->set, rows->watched, old, new);
        /* Short values still take their slots. */
        if (writer.table && !writer.table->dropped)
            write_change(&writer, old, new, MAX((size_t)(in->at - start), 4 * map->columns.count));
        if (interleaves)
            cascades_end(changes->set, rows->watched, rows->has_new);
    }
    return true;
}

static bool read_rows(struct changes *changes, struct log_event *event, struct watched *watched, unsigned flags)
{
    struct followed_set *set = changes->set;
    uint8_t type = event->type;
    bool compressed = type >= LOG_COMPRESSED_ROWS_V1;
    bool first_version = compressed ? type < LOG_COMPRESSED_ROWS : type < LOG_ROWS;
    unsigned action = type == LOG_PARTIAL_UPDATE ? 1
                      : compressed               ? (type - LOG_COMPRESSED_ROWS_V1) % 3U
                                                 : type - (unsigned)(first_version ? LOG_ROWS_V1 : LOG_ROWS);
    struct rows rows = {watched, .has_old = action > 0, .has_new = action < 2};
    rows.cascades = rows.has_old && !(flags & NO_FOREIGN_KEY_CHECKS) && !set->transaction.undone &&
                    cascades_begin(set, watched, rows.has_new);
    if (!rows.cascades && !followed_is_live(set, watched->followed) && !watched->tally)
        return true;

    struct cursor *in = &event->body;
    cursor_bytes(in, first_version ? 0 : my_read_fixed(in, 2) - 2); /* extra data, whose size counts itself */
    if (my_read_number(in) != watched->map.columns.count)
        return false;
    if (rows.has_old)
        rows.old_shape = image_shape_read(&watched->map, in);
    if (rows.has_new)
        rows.new_shape = image_shape_read(&watched->map, in);
    rows.new_shape.may_edit = type == LOG_PARTIAL_UPDATE;
    changes->inflated.size = 0;
    if (in->failed || (compressed && !inflate_packed(my_read_rest(in), &changes->inflated)))
        return false;
    rows.images = compressed ? cursor_over(buffer_bytes(&changes->inflated)) : *in;
    if (watched->tally)
        tally_take_rows(set, watched, rows.has_old ? &rows.old_shape : NULL, rows.has_new ? &rows.new_shape : NULL,
                        rows.images, changes->cells);
    bool ok = read_images(changes, &rows);
    if (rows.cascades)
        cascades_end(set, watched, rows.has_new);
    return ok;
}

bool changes_take_rows(struct changes *changes, struct log_event *event, struct error *err)
{
    uint64_t id = my_read_fixed(&event->body, TABLE_ID_SIZE);
    unsigned flags = (unsigned)my_read_fixed(&event->body, 2);
    size_t i = changes->mappings.count;
    while (i && changes->mappings.items[i - 1].id != id)
        i--;
    struct watched *watched = i ? changes->mappings.items[i - 1].watched : NULL;
    /* An event that only ends a statement needs no table. */
    if (event->body.failed || (i ? watched && !read_rows(changes, event, watched, flags) : (id & 0xFFFFFF) != 0xFFFFFF))
        return log_event_malformed(event, err);
    if (flags & ENDS_STATEMENT)
        changes_end_statement(changes);
    if (changes->set->waiting_bytes > WAITING_BYTES)
        followed_flush_all(changes->set);
    return true;
}
