#include "source/sqlserver/describe.h"

#include <inttypes.h>

#include "base/utf8.h"
#include "source/odbc/fine_times.h"
#include "source/sqlserver/state.h"
#include "source/sqlserver/types.h"

#define NO_ROW SIZE_MAX
#define LONGEST_INSTANCE_STEM 80 /* of the 100 characters that a name may have */

struct describing {
    const struct ms_catalog *catalog;
    size_t row; /* of the table */
    struct row_range columns, instance;
    struct schema *schema;
    struct ms_state state;
    size_t *column_rows; /* for each field */
    struct ms_description found;
    struct arena arena;
};

static void add_note(struct describing *self, const char *note)
{
    struct schema *schema = self->schema;
    schema->note =
        arena_format(&schema->arena, "%s%s%s", schema->note ? schema->note : "", schema->note ? "; " : "", note);
}

/* The first one counts. */
static void set_problem(struct describing *self, const char *problem)
{
    if (!self->schema->problem)
        self->schema->problem = arena_text(&self->schema->arena, problem);
}

static void set_concealment(struct describing *self, const char *problem)
{
    self->found.concealment = arena_text(&self->schema->arena, problem);
    set_problem(self, problem);
}

static const char *column_text(const struct describing *self, size_t row, size_t place)
{
    return odbc_value_at(&self->catalog->columns, row, place);
}

static int column_number(const struct describing *self, size_t row, size_t place)
{
    return (int)odbc_number_at(&self->catalog->columns, row, place);
}

static size_t find_captured(const struct describing *self, struct row_range instance, size_t column_row)
{
    const char *id = column_text(self, column_row, COLUMN_ID);
    size_t count = instance.end - instance.first;
    for (size_t i = 0; i < count; i++) {
        size_t row = instance.first + (column_row - self->columns.first + i) % count;
        if (text_equal(odbc_value_at(&self->catalog->captured, row, CAPTURED_COLUMN), id))
            return row;
    }
    return NO_ROW;
}

/* The size is rounded, so that the stored state seldom changes. */
static void note_storage(struct describing *self)
{
    const struct odbc_result *tables = &self->catalog->tables;
    if (odbc_number_at(tables, self->row, TABLE_PARTITIONS) > 1) {
        self->state.partitions = odbc_value_at(tables, self->row, TABLE_STORAGE);
        return;
    }
    int64_t rows = odbc_number_at(tables, self->row, TABLE_ROWS);
    while (rows & (rows - 1))
        rows &= rows - 1;
    self->state.storage = odbc_number_at(tables, self->row, TABLE_STORAGE);
    self->state.least_rows = rows / 2;
}

static void choose_instance(struct describing *self, lsn start)
{
    const struct odbc_result *captured = &self->catalog->captured;
    struct row_range all = ms_catalog_rows(captured, self->schema->table);
    size_t most = 0;
    for (struct row_range one = {all.first, all.first}; one.first < all.end; one.first = one.end) {
        int64_t id = odbc_number_at(captured, one.first, CAPTURED_INSTANCE);
        while (one.end < all.end && odbc_number_at(captured, one.end, CAPTURED_INSTANCE) == id)
            one.end++;
        size_t count = 0;
        for (size_t row = self->columns.first; row < self->columns.end; row++)
            count += !column_text(self, row, COLUMN_DERIVED) && find_captured(self, one, row) != NO_ROW;
        lsn low = lsn_at(captured, one.first, CAPTURED_START);
        self->found.instances++;
        if (count >= most && (low ? low : ANY_START) <= start) {
            most = count;
            self->instance = one;
        }
    }
    size_t row = self->instance.first;
    if (row == self->instance.end)
        return;
    self->state.instance = odbc_number_at(captured, row, CAPTURED_INSTANCE);
    self->state.created_ms = odbc_number_at(captured, row, CAPTURED_CREATED);
    self->state.capture = odbc_text_at(captured, row, CAPTURED_CAPTURE);
    if (odbc_number_at(captured, row, CAPTURED_SWITCHES))
        note_storage(self);
}

static void add_field(struct describing *self, size_t row)
{
    struct schema *schema = self->schema;
    const char *name = column_text(self, row, COLUMN_NAME);
    const char *derived = column_text(self, row, COLUMN_DERIVED);
    size_t captured = find_captured(self, self->instance, row);
    if (derived) {
        add_note(self, arena_format(&self->arena, "%s is %s, so it is left out", name, derived));
        return;
    }
    if (self->state.instance && captured == NO_ROW) {
        self->found.lacks_columns = true;
        add_note(self,
                 arena_format(&self->arena,
                              "%s is left out until a capture instance has it, which `calve check --fix` makes", name));
        return;
    }
    if (column_number(self, row, COLUMN_MASKED) && !self->catalog->server.may_unmask)
        set_concealment(self, arena_format(&self->arena, "%s would be read masked. Run: GRANT UNMASK TO %s", name,
                                           ms_quote_name(&self->arena, self->catalog->server.user)));
    uint32_t index = schema->field_count++;
    schema->fields[index] =
        (struct field){.id = (uint32_t)column_number(self, row, COLUMN_ID), .name = arena_text(&schema->arena, name)};
    self->column_rows[index] = row;
    self->state.columns[index] =
        (struct ms_captured){odbc_text_at(&self->catalog->captured, captured, CAPTURED_NAME),
                             (uint32_t)odbc_number_at(&self->catalog->captured, captured, CAPTURED_ORDINAL),
                             column_number(self, row, COLUMN_NULLABLE)};
}

/* The first unique index, with the primary key ahead, whose columns are all there and never NULL. */
static void choose_key(struct describing *self)
{
    const struct odbc_result *keys = &self->catalog->keys;
    struct schema *schema = self->schema;
    for (struct row_range rows = ms_catalog_rows(keys, schema->table); rows.first < rows.end && !schema->key_count;) {
        int64_t index = odbc_number_at(keys, rows.first, KEY_INDEX);
        bool fits = true;
        for (; rows.first < rows.end && odbc_number_at(keys, rows.first, KEY_INDEX) == index; rows.first++) {
            uint32_t field = schema_find_id(schema, (uint32_t)odbc_number_at(keys, rows.first, KEY_COLUMN), 0);
            fits = fits && field < schema->field_count && !self->state.columns[field].nullable;
            if (fits)
                schema->key[schema->key_count++] = field;
        }
        schema->key_count = fits ? schema->key_count : 0;
    }
}

static void set_type(struct describing *self, uint32_t index)
{
    struct schema *schema = self->schema;
    struct field *field = &schema->fields[index];
    size_t row = self->column_rows[index];
    field->required = schema_is_key(schema, index);
    ms_type_apply(
        (struct ms_column_type){odbc_text_at(&self->catalog->columns, row, COLUMN_TYPE),
                                column_text(self, row, COLUMN_COLLATION), column_number(self, row, COLUMN_LENGTH),
                                column_number(self, row, COLUMN_PRECISION), column_number(self, row, COLUMN_SCALE)},
        &schema->arena, field);
    if (ms_type_is_fine_time(field))
        fine_times_apply(field, self->catalog->fine_times_as_text);
    if (field->is_cut)
        add_note(self, fine_times_note(field, &self->arena));
    if (!self->catalog->uses_log)
        return;
    const char *collation = ms_type_code_collation(field);
    if (collation && !text_equal(collation, self->catalog->server.collation))
        add_note(self, arena_format(&self->arena,
                                    "%s has another collation than the database, so change tables may damage its "
                                    "characters beyond ASCII. Make it nvarchar, or run `calve verify --repair`",
                                    field->name));
    if (!schema->key_count && ms_type_is_legacy(field))
        set_problem(self, arena_format(&self->arena,
                                       "it has no key, and change tables lack the old values of %s. Add a primary key, "
                                       "or give that column a (max) type",
                                       field->name));
}

static void find_capture_problem(struct describing *self)
{
    const struct ms_catalog *catalog = self->catalog;
    const char *obstacle = odbc_value_at(&catalog->tables, self->row, TABLE_UNCAPTURABLE);
    self->found.can_capture = !obstacle;
    if (obstacle)
        set_problem(self, arena_format(&self->arena,
                                       "%s, which change data capture cannot follow. Exclude it, or copy it in a task "
                                       "with source.read set to full",
                                       obstacle));
    else if (catalog->server.captures && !catalog->server.may_read_changes)
        set_problem(self, "the user cannot read the schema cdc. `calve check` gives the statement that grants it");
    else if (!self->state.instance)
        set_problem(self, "change data capture is not enabled for it. Run `calve check --fix`, or exclude it");
    else if (!odbc_number_at(&catalog->captured, self->instance.first, CAPTURED_ORDERED))
        set_problem(self, "its change table lacks __$command_id, which orders a transaction's changes. Install the "
                          "server's latest cumulative update");
}

struct ms_description ms_describe(const struct ms_catalog *catalog, uint64_t id, lsn start)
{
    struct row_range table = ms_catalog_rows(&catalog->tables, id);
    struct describing self = {catalog, table.first, ms_catalog_rows(&catalog->columns, id)};
    uint32_t count = (uint32_t)(self.columns.end - self.columns.first);
    if (table.first == table.end || !count)
        return self.found;
    struct schema *schema = self.schema = schema_create(odbc_text_at(&catalog->tables, self.row, TABLE_SPACE),
                                                        odbc_text_at(&catalog->tables, self.row, TABLE_NAME), count);
    schema->table = id;
    schema->field_count = 0;
    self.column_rows = arena_alloc(&self.arena, count, sizeof *self.column_rows);
    self.state.columns = arena_alloc(&self.arena, count, sizeof *self.state.columns);
    if (!odbc_number_at(&catalog->tables, self.row, TABLE_READABLE))
        set_problem(&self,
                    arena_format(&self.arena, "the user cannot read it. Run: GRANT SELECT ON %s.%s TO %s",
                                 ms_quote_name(&self.arena, schema->space), ms_quote_name(&self.arena, schema->name),
                                 ms_quote_name(&self.arena, catalog->server.user)));
    if (!catalog->server.may_view_definitions)
        set_concealment(&self, arena_format(&self.arena,
                                            "the user cannot see whether row-level security hides rows of it. Run: "
                                            "GRANT VIEW DEFINITION TO %s",
                                            ms_quote_name(&self.arena, catalog->server.user)));
    choose_instance(&self, start);
    if (catalog->uses_log)
        find_capture_problem(&self);
    for (size_t row = self.columns.first; row < self.columns.end; row++)
        add_field(&self, row);
    choose_key(&self);
    for (uint32_t i = 0; i < schema->field_count; i++)
        set_type(&self, i);
    if (!schema->field_count)
        set_problem(&self, "none of its columns can be read. Exclude it");

    char *state = ms_state_text(&self.state, schema->field_count);
    schema->driver_state = arena_text(&schema->arena, state);
    free(state);
    arena_free(&self.arena);
    self.found.schema = schema;
    return self.found;
}

/* The id keeps the name apart from any other table's, and the letter from the instance that this one has. */
const char *ms_enable_statement(const struct ms_catalog *catalog, const struct schema *table, struct arena *arena)
{
    struct row_range rows = ms_catalog_rows(&catalog->captured, table->table);
    const char *newest = rows.first < rows.end ? odbc_text_at(&catalog->captured, rows.end - 1, CAPTURED_CAPTURE) : "";
    const char *stem = arena_format(arena, "%s_%s", table->space, table->name);
    int size = (int)utf8_valid_prefix(bytes_of(stem, MIN(strlen(stem), LONGEST_INSTANCE_STEM)));
    const char *name = arena_format(arena, "%.*s_%" PRIu64 "%c", size, stem, table->table,
                                    *newest && newest[strlen(newest) - 1] == 'a' ? 'b' : 'a');
    return arena_format(arena,
                        "EXEC sys.sp_cdc_enable_table @source_schema = %s, @source_name = %s, @capture_instance = %s, "
                        "@role_name = NULL, @supports_net_changes = 0",
                        ms_quote_text(arena, table->space), ms_quote_text(arena, table->name),
                        ms_quote_text(arena, name));
}
