#include "source/postgres/changes.h"

/* Returns whether each value has the form that its column expects. A malformed tuple fails the cursor. */
static bool read_tuple(struct cursor *cursor, const struct claim *claim, struct wire_value *row)
{
    struct cursor in = *cursor;
    const struct column_state *columns = claim->table->definition.state.columns.items;
    const uint16_t *fields = claim->fields;
    size_t count = claim->table->definition.schema->field_count;
    bool expected_form = true;
    if (cursor_be16(&in) != count)
        cursor_fail(&in);
    for (size_t i = 0; i < count; i++) {
        uint8_t form = cursor_u8(&in);
        if (form == 'b' || form == 't') {
            struct bytes value = cursor_bytes(&in, cursor_be32(&in));
            row[fields[i]] = (struct wire_value){value.data, (uint32_t)value.size, CELL_VALUE};
            expected_form &= (form == 't') == (columns[fields[i]].codec == PG_TEXT_ONLY);
        } else if (form == 'n' || form == 'u') {
            row[fields[i]] = (struct wire_value){.cell = form == 'n' ? CELL_NULL : CELL_ABSENT};
        } else {
            cursor_fail(&in);
            break;
        }
    }
    *cursor = in;
    return expected_form;
}

static bool has_absent(const struct schema *schema, const struct wire_value *row)
{
    bool absent = false;
    for (uint32_t i = 0; i < schema->field_count; i++)
        absent |= row[i].cell == CELL_ABSENT;
    return absent;
}

static bool identifies(const struct schema *schema, const struct wire_value *row)
{
    for (uint32_t i = 0; i < schema->key_count; i++)
        if (row[schema->key[i]].cell != CELL_VALUE)
            return false;
    return schema->key_count || !has_absent(schema, row);
}

static bool same_key(const struct schema *schema, const struct wire_value *a, const struct wire_value *b)
{
    for (uint32_t i = 0; i < schema->key_count; i++) {
        uint32_t key = schema->key[i];
        if (!bytes_equal(bytes_of(a[key].data, a[key].size), bytes_of(b[key].data, b[key].size)))
            return false;
    }
    return schema->key_count;
}

static bool has_more_than_key(const struct schema *schema, const struct wire_value *row)
{
    for (uint32_t i = 0; i < schema->field_count; i++)
        if (row[i].cell == CELL_VALUE && !schema->fields[i].required)
            return true;
    return false;
}

/* Unless old rows are wanted, only the key of a row that has one is decoded. Columns that are not logged come as NULL.
 */
static void add_old_row(struct followed *table, enum op op, uint32_t transaction, struct wire_value *row, bool whole)
{
    const struct schema *schema = table->definition.schema;
    size_t wire_size = 0;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        if (schema->key_count && !schema->fields[i].required && !table->old_rows)
            row[i] = (struct wire_value){.cell = CELL_NULL};
        else if (schema->key_count && !whole && row[i].cell == CELL_NULL)
            row[i].cell = CELL_ABSENT;
        wire_size += row[i].size;
    }
    decode_row(&table->decoder, op, transaction, row, wire_size);
}

enum change_outcome change_add(struct tuples *tuples, uint8_t action, uint32_t transaction,
                               const struct relation *relation, const struct claim *claim, struct cursor *in)
{
    struct followed *table = claim->table;
    const struct schema *schema = table->definition.schema;
    struct wire_value *old_row = tuples->old_row;
    struct wire_value *new_row = tuples->new_row;
    size_t wire_size = cursor_left(in);
    uint8_t part = cursor_u8(in);
    bool has_old = action != 'I' && (part == 'K' || part == 'O');
    bool readable = !has_old || read_tuple(in, claim, old_row);
    if (has_old && action == 'U')
        part = cursor_u8(in);
    if (action == 'D' ? !has_old : part != 'N')
        cursor_fail(in);
    readable = readable && (action == 'D' || read_tuple(in, claim, new_row));
    if (in->failed || !readable)
        return in->failed ? CHANGE_ADDED : CHANGE_OTHER_FORM;

    /* A change that is published through the root does not name its leaf, and calls its old row what the root would. */
    bool whole = claim->leaf ? relation->description.whole_rows : !table->partial_rows;
    enum change_outcome unidentified = whole && schema->key_count ? CHANGE_NULL_KEY : CHANGE_INCOMPLETE;
    if (action != 'I' && !schema->key_count && (!has_old || (claim->leaf && !whole)))
        return CHANGE_INCOMPLETE;
    if (has_old && !identifies(schema, old_row))
        return unidentified;
    if (action == 'D') {
        add_old_row(table, OP_DELETE, transaction, old_row, whole);
        return CHANGE_ADDED;
    }

    /* An unchanged value is never NULL, so a NULL in the old row only means that the column is not logged there. */
    for (uint32_t i = 0; has_old && i < schema->field_count; i++)
        if (new_row[i].cell == CELL_ABSENT && old_row[i].cell == CELL_VALUE)
            new_row[i] = old_row[i];
    if (action == 'I' && has_absent(schema, new_row))
        return CHANGE_INCOMPLETE;
    if (!identifies(schema, new_row))
        return unidentified;
    if (has_old &&
        (!same_key(schema, old_row, new_row) || (table->old_rows && (whole || has_more_than_key(schema, old_row)))))
        add_old_row(table, OP_BEFORE, transaction, old_row, whole);
    decode_row(&table->decoder, action == 'I' ? OP_INSERT : OP_UPDATE, transaction, new_row, wire_size);
    return CHANGE_ADDED;
}
