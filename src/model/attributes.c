#include "model/attributes.h"

#include <ctype.h>

#include "model/cast.h"

/* The fields of a schema by attribute. Each names the next one of its attribute, or the field count. */
struct chains {
    struct map first;
    uint32_t *next;
    uint32_t end;
};

static struct chains chains_of(const struct schema *schema)
{
    struct chains chains = {.next = memory_zeroed(schema->field_count, sizeof *chains.next), schema->field_count};
    for (uint32_t i = schema->field_count; i-- > 0 && schema->fields[i].attribute;) {
        const uint32_t *later = map_put(&chains.first, bytes_of_text(schema->fields[i].attribute), &chains.next[i]);
        chains.next[i] = later ? (uint32_t)(later - chains.next) : chains.end;
    }
    return chains;
}

static uint32_t chains_first(const struct chains *chains, const char *attribute)
{
    const uint32_t *first = map_get(&chains->first, bytes_of_text(attribute));
    return first ? (uint32_t)(first - chains->next) : chains->end;
}

static void chains_free(struct chains *chains)
{
    map_free(&chains->first);
    free(chains->next);
}

static bool is_number(struct type type)
{
    return type.kind >= TYPE_INT && type.kind <= TYPE_DECIMAL;
}

static bool may_hold(struct type column, struct type value)
{
    return type_equal(column, value) || type_widens(value, column) || (is_number(column) && is_number(value));
}

/* The values as the field holds them, and NULL where it cannot. */
static struct batch *cast_to(const struct schema *table, uint32_t index, const struct column *values)
{
    const struct schema *one = schema_project(table, &index, 1);
    struct batch *cast = batch_create(one);
    cast_column(cast, 0, values);
    schema_release(one);
    return cast;
}

/* ---- Growing ---- */

struct growth {
    const struct schema *table; /* `grown`, once there is one */
    struct schema *grown;
    uint32_t most_new;
    struct map names; /* in lower case */
};

static bool claim_name(struct growth *self, const char *name)
{
    char *lower = text_copy(name);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    bool is_free = !map_put(&self->names, bytes_of_text(lower), self);
    free(lower);
    return is_free;
}

static struct schema *to_change(struct growth *self)
{
    if (!self->grown) {
        self->table = self->grown = schema_extend(self->table, self->most_new);
        for (uint32_t i = 0; i < self->grown->field_count; i++)
            claim_name(self, self->grown->fields[i].name);
    }
    return self->grown;
}

static bool is_full(const struct schema *table)
{
    return table->field_count && table->fields[table->field_count - 1].id >= FIRST_ATTRIBUTE_ID + ATTRIBUTE_LIMIT - 1;
}

static void add_column(struct growth *self, const struct field *like, bool has_sibling)
{
    struct schema *table = to_change(self);
    struct arena *arena = &table->arena;
    struct type_name type = type_name(like->type);
    const char *stem = !*like->attribute || text_starts_with(like->attribute, "_calve_")
                           ? arena_format(arena, "_%s", like->attribute)
                           : arena_text(arena, like->attribute);
    if (has_sibling)
        stem = arena_format(arena, "%s__%.*s", stem, (int)strcspn(type.text, "(<"), type.text);
    const char *name = stem;
    for (unsigned n = 2; !claim_name(self, name); n++)
        name = arena_format(arena, "%s_%u", stem, n);
    uint32_t id = MAX(table->fields[table->field_count - 1].id + 1, FIRST_ATTRIBUTE_ID);
    table->fields[table->field_count++] =
        (struct field){.id = id, .name = name, .type = like->type, .attribute = arena_text(arena, like->attribute)};
}

/* Only that one may widen: an earlier one would take values that have so far gone to a later one. */
static bool is_last_column(const struct schema *table, uint32_t index)
{
    for (uint32_t i = index + 1; i < table->field_count; i++)
        if (text_equal(table->fields[i].attribute, table->fields[index].attribute))
            return false;
    return true;
}

/* `values` is NULL if any value of the type must fit. */
static void make_room(struct growth *self, const struct field *like, const struct column *values)
{
    uint8_t *held = memory_zeroed(values ? values->count : 0, 1);
    bool has_sibling = false;
    bool fits = false;
    for (uint32_t i = 0; !fits && i < self->table->field_count; i++) {
        const struct field *field = &self->table->fields[i];
        if (!text_equal(field->attribute, like->attribute))
            continue;
        has_sibling = true;
        if ((fits = type_widens(like->type, field->type)))
            continue;
        if ((fits = type_widens(field->type, like->type) && is_last_column(self->table, i))) {
            to_change(self)->fields[i].type = like->type;
        } else if (values && may_hold(field->type, like->type)) {
            struct batch *cast = cast_to(self->table, i, values);
            fits = true;
            for (uint32_t row = 0; row < values->count; row++) {
                held[row] |= values->cells[row] != CELL_VALUE || cast->columns->cells[row] == CELL_VALUE;
                fits = fits && held[row];
            }
            batch_destroy(cast);
        }
    }
    if (!fits && !is_full(self->table))
        add_column(self, like, has_sibling);
    free(held);
}

/* Where several types come at once, the one that holds the most goes first, and may take the others' values too. */
static unsigned breadth(struct type type)
{
    return type.kind == TYPE_DECIMAL ? 2 + (type.scale > 0) : type.kind == TYPE_DOUBLE;
}

static bool has_own_column(const struct schema *table, const struct chains *chains, const struct field *like)
{
    uint32_t i = chains_first(chains, like->attribute);
    while (i < chains->end && !type_widens(like->type, table->fields[i].type))
        i = chains->next[i];
    return i < chains->end;
}

const struct schema *attributes_grow(const struct schema *table, const struct batch *batch)
{
    const struct schema *given = batch->schema;
    if (!table->open || given == table)
        return NULL;
    struct growth growth = {table, .most_new = given->field_count};
    struct chains known = chains_of(table);
    struct chains met = chains_of(given);
    for (uint32_t first = 0; first < given->field_count; first++) {
        const char *attribute = given->fields[first].attribute;
        if (!attribute || chains_first(&met, attribute) != first ||
            (is_full(growth.table) && chains_first(&known, attribute) == known.end))
            continue;
        for (unsigned wanted = 4; wanted-- > 0;)
            for (uint32_t i = first; i < met.end; i = met.next[i])
                if (breadth(given->fields[i].type) == wanted && !has_own_column(table, &known, &given->fields[i]))
                    make_room(&growth, &given->fields[i], &batch->columns[i]);
    }
    chains_free(&met);
    chains_free(&known);
    map_free(&growth.names);
    return growth.grown;
}

const struct schema *attributes_inherit(const struct schema *now, const struct schema *known)
{
    struct schema *heir = schema_extend(now, known->field_count);
    while (heir->fields[heir->field_count - 1].attribute)
        heir->field_count--;
    for (const struct field *field = known->fields; field < known->fields + known->field_count; field++)
        if (field->attribute)
            heir->fields[heir->field_count++] = field_copy(field, &heir->arena);
    struct growth growth = {heir, .most_new = now->field_count};
    struct chains chains = chains_of(known);
    for (const struct field *field = now->fields; field < now->fields + now->field_count; field++)
        if (field->attribute && chains_first(&chains, field->attribute) == chains.end)
            make_room(&growth, field, NULL);
    chains_free(&chains);
    map_free(&growth.names);
    if (growth.grown)
        schema_release(heir);
    return growth.table;
}

/* ---- Fitting ---- */

struct fitting {
    const struct schema *table;
    const struct batch *batch;
    struct batch_view *view;
    struct chains met;
    uint32_t *unplaced; /* for each column of the batch, how many values */
    uint8_t **placed;   /* and which, once some are and some are not */
    bool has_old_rows;
};

struct donor {
    const struct column *values;
    struct batch *cast;
    uint32_t index;
};

/* Of a cell that gets no value. `first` is the batch's first column of the attribute. */
static enum cell empty_cell(const struct fitting *self, uint32_t first, uint32_t row)
{
    enum cell empty = op_removes(self->batch->ops[row]) ? CELL_ABSENT : CELL_NULL;
    for (uint32_t i = first; i < self->met.end; i = self->met.next[i]) {
        if (self->batch->columns[i].cells[row] == CELL_VALUE)
            return CELL_NULL;
        if (self->batch->columns[i].cells[row] == CELL_ABSENT)
            empty = CELL_ABSENT;
    }
    return empty;
}

static void merge_donors(struct fitting *self, struct column *column, uint32_t first, const struct donor *donors,
                         size_t count)
{
    uint32_t rows = self->batch->rows;
    column_reserve(column, rows);
    for (uint32_t row = 0, end = 0; row < rows; row = end) {
        for (size_t i = 0; i < count && end == row; i++) {
            uint8_t *placed = self->placed[donors[i].index];
            while (end < rows && donors[i].values->cells[end] == CELL_VALUE && !placed[end])
                placed[end++] = true;
            column_append(column, donors[i].values, row, end - row);
            self->unplaced[donors[i].index] -= end - row;
        }
        if (end == row)
            column_put_empty(column, empty_cell(self, first, end++));
    }
}

static void fit_column(struct fitting *self, uint32_t index)
{
    const struct field *field = &self->table->fields[index];
    struct column *own = &self->view->own->columns[index];
    ARRAY(struct donor) donors = {0};
    bool has_absent_cells = false;
    uint32_t first = chains_first(&self->met, field->attribute);
    for (uint32_t i = first; i < self->met.end; i = self->met.next[i]) {
        const struct column *values = &self->batch->columns[i];
        has_absent_cells = has_absent_cells || values->absent_count;
        if (!self->unplaced[i] || !may_hold(field->type, values->type))
            continue;
        struct batch *cast = type_equal(field->type, values->type) ? NULL : cast_to(self->table, index, values);
        ARRAY_PUSH(donors, (struct donor){cast ? cast->columns : values, cast, i});
    }
    bool plain = !has_absent_cells && !self->has_old_rows;
    const struct donor *sole = donors.count == 1 ? donors.items : NULL;
    if (plain && sole && !sole->cast && !self->placed[sole->index]) {
        self->view->rows.columns[index] = *sole->values;
        self->unplaced[sole->index] = 0;
    } else {
        for (size_t i = 0; i < donors.count; i++)
            if (!self->placed[donors.items[i].index])
                self->placed[donors.items[i].index] = memory_zeroed(self->batch->rows, 1);
        if (plain && !donors.count)
            column_repeat_null(own, self->batch->rows);
        else
            merge_donors(self, own, first, donors.items, donors.count);
        self->view->rows.columns[index] = *own;
    }
    for (size_t i = 0; i < donors.count; i++)
        batch_destroy(donors.items[i].cast);
    free(donors.items);
}

static void reject_unplaced(struct fitting *self)
{
    for (uint32_t i = 0; i < self->met.end; i++)
        for (uint32_t row = 0; self->unplaced[i] && row < self->batch->rows; row++)
            if (self->batch->columns[i].cells[row] == CELL_VALUE && !(self->placed[i] && self->placed[i][row]))
                batch_mark_bad(&self->view->rows, row, 0, "its field %s has no column, as a table can have only %d",
                               self->batch->schema->fields[i].attribute, ATTRIBUTE_LIMIT);
}

void attributes_fit(const struct schema *table, const struct batch *batch, struct batch_view *fitted)
{
    const struct schema *given = batch->schema;
    struct fitting self = {table,
                           batch,
                           fitted,
                           chains_of(given),
                           memory_zeroed(given->field_count, sizeof *self.unplaced),
                           memory_zeroed(given->field_count, sizeof *self.placed),
                           batch_has_old_rows(batch)};
    batch_view_init(fitted, table, batch);
    for (uint32_t i = 0; i < given->field_count; i++)
        if (given->fields[i].attribute)
            self.unplaced[i] = batch->rows - batch->columns[i].null_count - batch->columns[i].absent_count;
    bool has_document = false;
    for (uint32_t i = 0; i < table->field_count; i++) {
        has_document = has_document || table->fields[i].is_document;
        if (table->fields[i].attribute)
            fit_column(&self, i);
        else
            fitted->rows.columns[i] = batch->columns[i];
    }
    for (size_t k = 0; k < batch->bad.count; k++) {
        const struct bad_cell *bad = &batch->bad.items[k];
        const char *attribute = given->fields[bad->column].attribute;
        uint32_t column = attribute ? 0 : bad->column;
        for (uint32_t i = table->field_count; attribute && i-- > 0;)
            column = text_equal(table->fields[i].attribute, attribute) ? i : column;
        batch_mark_bad(&fitted->rows, bad->row, column, "%s", bad->reason);
    }
    if (!has_document)
        reject_unplaced(&self);
    for (uint32_t i = 0; i < given->field_count; i++)
        free(self.placed[i]);
    free(self.placed);
    free(self.unplaced);
    chains_free(&self.met);
}
