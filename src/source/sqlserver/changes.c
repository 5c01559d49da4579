#include "source/sqlserver/changes.h"

#include "source/odbc/select.h"
#include "source/sqlserver/types.h"

#define NO_ROW UINT32_MAX

enum operation {
    DELETED = 1,
    INSERTED,
    BEFORE_UPDATE,
    AFTER_UPDATE
};
/* They follow the table's fields in a batch, and come first in the query, as large values must come last. */
enum {
    OF_LSN,
    OF_OPERATION,
    OF_MASK,
    OWN_COLUMNS
};

const char *ms_change_table(const struct odbc *odbc, const struct ms_state *state, struct arena *arena)
{
    return odbc_quote_table(odbc, arena, "cdc", arena_format(arena, "%s_CT", state->capture));
}

static bool failed(const struct ms_changes *self, struct error *err)
{
    if (err->kind == ERROR_FAILED && *self->odbc->state) {
        err->kind = ERROR_STALE;
        error_prefix(err, "its change table cannot be read");
    }
    return false;
}

/*
 * An update that is carried out as deletes and inserts has one sequence value for both halves of a row, and only the
 * command's id puts all its deletes first.
 */
bool ms_changes_open(struct ms_changes *self, lsn after, lsn last, struct error *err)
{
    static const enum type_kind own_types[OWN_COLUMNS] = {TYPE_BINARY, TYPE_INT, TYPE_BINARY};
    uint32_t count = self->table->field_count;
    struct arena arena = {0};
    struct buffer sql = {0};
    struct schema *stored = schema_extend(self->table, OWN_COLUMNS);
    for (uint32_t i = 0; i < count; i++)
        stored->fields[i].name = arena_text(&stored->arena, self->state->columns[i].name);
    buffer_puts(&sql, "SELECT __$start_lsn, __$operation, __$update_mask, ");
    struct odbc_output *outputs =
        odbc_select_list(&(struct odbc_table){self->odbc, &ms_dialect, stored}, stored, OWN_COLUMNS, &sql, &arena);
    memmove(outputs + OWN_COLUMNS, outputs, count * sizeof *outputs);
    for (uint32_t i = 0; i < OWN_COLUMNS; i++) {
        outputs[i] = (struct odbc_output){count + i};
        stored->fields[stored->field_count++] = (struct field){UINT32_MAX - i, .name = "", .type = {own_types[i]}};
    }
    buffer_printf(&sql,
                  " FROM %s WHERE __$start_lsn > ? AND __$start_lsn <= ?"
                  " ORDER BY __$start_lsn, __$command_id, __$seqval, __$operation",
                  ms_change_table(self->odbc, self->state, &arena));
    self->work = batch_create(stored);
    bool ok = odbc_rows_open(self->odbc,
                             ODBC_SQL(buffer_text(&sql), lsn_parameter(after, &arena), lsn_parameter(last, &arena)),
                             stored, outputs, &self->rows, err);
    schema_release(stored);
    buffer_free(&sql);
    arena_free(&arena);
    return ok || failed(self, err);
}

void ms_changes_close(struct ms_changes *self)
{
    odbc_rows_close(&self->rows);
    batch_destroy(self->work);
    *self = (struct ms_changes){0};
}

/* ---- From stored rows to changes ---- */

static const struct column *own_column(const struct ms_changes *self, uint32_t which)
{
    return &self->work->columns[self->table->field_count + which];
}

static enum operation operation_at(const struct ms_changes *self, uint32_t row)
{
    return (enum operation)column_i32(own_column(self, OF_OPERATION), row);
}

/* The first column's bit is the lowest of the last byte. */
static bool has_changed(const struct ms_changes *self, uint32_t row, uint32_t field)
{
    struct bytes mask = column_bytes(own_column(self, OF_MASK), row);
    uint32_t bit = self->state->columns[field].ordinal - 1;
    return bit / 8 < mask.size && mask.data[mask.size - 1 - bit / 8] >> bit % 8 & 1;
}

static bool needs_old_row(const struct ms_changes *self, uint32_t row)
{
    const struct schema *table = self->table;
    for (uint32_t i = 0; i < table->key_count; i++)
        if (!column_same_cells(&self->work->columns[table->key[i]], row, row + 1))
            return true;
    return self->old_rows || !table->key_count;
}

static int64_t time_us_of(struct ms_changes *self, lsn commit)
{
    const ms_commit_list *commits = self->commits;
    while (self->commit < commits->count && commits->items[self->commit].lsn < commit)
        self->commit++;
    bool found = self->commit < commits->count && commits->items[self->commit].lsn == commit;
    return found ? (commits->items[self->commit].stored_ms - self->offset_ms) * 1000 : 0;
}

/* Adds a row to `batch` for each of the first `count` that is needed, and notes which that was. */
static bool pick_rows(struct ms_changes *self, uint32_t count, struct batch *batch, uint32_t *picked, struct error *err)
{
    static const enum op ops[] = {
        [DELETED] = OP_DELETE, [INSERTED] = OP_INSERT, [BEFORE_UPDATE] = OP_BEFORE, [AFTER_UPDATE] = OP_UPDATE};
    for (uint32_t row = 0; row < count; row++) {
        enum operation operation = operation_at(self, row);
        bool is_paired = row + 1 < count && operation_at(self, row + 1) == AFTER_UPDATE;
        if (operation < DELETED || operation > AFTER_UPDATE || (operation == BEFORE_UPDATE) != is_paired ||
            (!row && operation == AFTER_UPDATE))
            return error_set(err, ERROR_STALE, "its change table has half of an update, or an unknown operation");
        if (operation == BEFORE_UPDATE && !needs_old_row(self, row))
            continue;
        lsn commit = lsn_of_bytes(column_bytes(own_column(self, OF_LSN), row));
        picked[batch->rows] = row;
        batch->time_us = time_us_of(self, commit);
        batch_add_row(batch, ops[operation], lsn_transaction(commit));
    }
    return true;
}

static bool is_bad(const struct batch *batch, uint32_t row, uint32_t field)
{
    for (size_t i = 0; i < batch->bad.count; i++)
        if (batch->bad.items[i].row == row && batch->bad.items[i].column == field)
            return true;
    return false;
}

/*
 * A NULL may stand for a value that is not told: a large one in an old row, or the default of a column that came after
 * the row. Gives the row that has the cell, or NO_ROW if it is absent.
 */
static uint32_t find_cell(const struct ms_changes *self, uint32_t row, uint32_t field, bool is_large, bool is_legacy)
{
    const struct column *column = &self->work->columns[field];
    if (column->cells[row] == CELL_VALUE || is_bad(self->work, row, field))
        return row;
    enum operation operation = operation_at(self, row);
    bool is_unchanged = operation >= BEFORE_UPDATE && !has_changed(self, row, field);
    if (is_large && operation == BEFORE_UPDATE && is_unchanged)
        return find_cell(self, row + 1, field, is_large, is_legacy);
    if (is_legacy && (is_unchanged || operation == DELETED || operation == BEFORE_UPDATE))
        return NO_ROW;
    return self->state->columns[field].nullable || (operation == AFTER_UPDATE && !is_unchanged) ? row : NO_ROW;
}

static bool fill_column(const struct ms_changes *self, uint32_t field, const uint32_t *picked, struct batch *batch,
                        struct error *err)
{
    const struct column *from = &self->work->columns[field];
    const struct field *own = &self->table->fields[field];
    struct column *column = &batch->columns[field];
    bool is_large = ms_type_is_large(own);
    bool is_legacy = ms_type_is_legacy(own);
    if (!from->null_count || (!is_large && self->state->columns[field].nullable)) {
        column_gather(column, from, picked, batch->rows);
        return true;
    }
    for (uint32_t i = 0; i < batch->rows; i++) {
        uint32_t row = find_cell(self, picked[i], field, is_large, is_legacy);
        if (row != NO_ROW)
            column_append(column, from, row, 1);
        else if (self->table->key_count && !own->required)
            column_put_empty(column, CELL_ABSENT);
        else
            return error_set(err, ERROR_STALE,
                             "its change table lacks the value of %s in rows that are older than that column. Rebuild "
                             "the table to end that",
                             own->name);
    }
    return true;
}

static bool convert(struct ms_changes *self, uint32_t count, struct batch *batch, struct error *err)
{
    uint32_t *picked = memory_zeroed(count, sizeof *picked);
    bool ok = pick_rows(self, count, batch, picked, err);
    for (uint32_t i = 0; ok && i < self->table->field_count; i++)
        ok = fill_column(self, i, picked, batch, err);
    for (uint32_t i = 0; ok && self->work->bad.count && i < batch->rows; i++)
        batch_carry_bad(batch, i, self->work, picked[i], 1);
    free(picked);
    return ok;
}

static void append_rows(struct batch *batch, const struct batch *from, uint32_t first)
{
    uint32_t at = batch->rows;
    batch_append(batch, from, first, from->rows - first);
    batch_carry_bad(batch, at, from, first, from->rows - first);
}

/* Those of old rows are not written. */
static uint32_t count_cut_times(const struct ms_changes *self, const struct batch *read)
{
    const uint32_t *rows = odbc_rows_cut(&self->rows);
    uint32_t count = 0;
    for (uint32_t i = 0; i < read->stand_ins; i++) {
        int32_t operation = column_i32(&read->columns[self->table->field_count + OF_OPERATION], rows[i]);
        count += operation == INSERTED || operation == AFTER_UPDATE;
    }
    return count;
}

/* An old row waits for its new one, which must be in the same batch. */
bool ms_changes_next(struct ms_changes *self, struct batch **batch, struct error *err)
{
    uint32_t count = 0, cut_times = 0;
    *batch = NULL;
    for (const struct batch *read = self->work; read && !count;) {
        if (!odbc_rows_next(&self->rows, &read, err))
            return failed(self, err);
        if (read) {
            append_rows(self->work, read, 0);
            cut_times += count_cut_times(self, read);
        }
        count = self->work->rows - (read && operation_at(self, self->work->rows - 1) == BEFORE_UPDATE);
    }
    if (!count)
        return true;
    struct batch *converted = batch_create(self->table);
    if (!convert(self, count, converted, err)) {
        batch_destroy(converted);
        return false;
    }
    struct batch *rest = batch_create(self->work->schema);
    append_rows(rest, self->work, count);
    batch_destroy(self->work);
    self->work = rest;
    converted->stand_ins = cut_times;
    *batch = converted;
    return true;
}
