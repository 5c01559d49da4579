#include "target/mongodb/encoder.h"

#include "db/mongodb/id_text.h"
#include "model/decimal.h"
#include "model/print.h"
#include "target/inplace/store.h"
#include "target/mongodb/canonical.h"

#define DECIMAL128_DIGITS 34
#define DECIMAL128_BIAS 6176

/* ---- Cells ---- */

static bool is_time(enum type_kind kind)
{
    return kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ;
}

static int32_t micros_of(const struct column *column, uint32_t row)
{
    return (int32_t)((column_i64(column, row) % 1000 + 1000) % 1000);
}

static void put_printed(struct buffer *out, struct bytes name, const struct column *column, uint32_t row)
{
    bson_put_name(out, BSON_TYPE_UTF8, name);
    size_t start = bson_open(out);
    print_cell(out, column, row);
    buffer_u8(out, 0);
    memcpy(out->data + start, &(uint32_t){(uint32_t)(out->size - start - 4)}, 4);
}

static void put_decimal(struct buffer *out, struct bytes name, const struct column *column, uint32_t row)
{
    int128 value = column_decimal(column, row);
    uint128 digits = (uint128)(value < 0 ? -value : value);
    if (digits >= (uint128)power_of_ten(DECIMAL128_DIGITS)) {
        put_printed(out, name, column, row);
        return;
    }
    bson_put_name(out, BSON_TYPE_DECIMAL128, name);
    buffer_le64(out, (uint64_t)digits);
    buffer_le64(out, (uint64_t)(value < 0) << 63 | (uint64_t)(DECIMAL128_BIAS - column->type.scale) << 49 |
                         (uint64_t)(digits >> 64));
}

/* `is_exact` is for an `_id`, which has no room for microseconds beside it, and spells such a time instead. */
static void put_cell(struct buffer *out, struct bytes name, const struct column *column, uint32_t row, bool is_exact)
{
    if (column->cells[row] != CELL_VALUE) {
        bson_put_name(out, BSON_TYPE_NULL, name);
        return;
    }
    switch (column->type.kind) {
    case TYPE_BOOL:
        bson_put_name(out, BSON_TYPE_BOOL, name);
        buffer_u8(out, column->slots[row]);
        break;
    case TYPE_INT:
        bson_put_name(out, BSON_TYPE_INT32, name);
        buffer_le32(out, (uint32_t)column_i32(column, row));
        break;
    case TYPE_LONG:
        bson_put_name(out, BSON_TYPE_INT64, name);
        buffer_le64(out, (uint64_t)column_i64(column, row));
        break;
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        bson_put_name(out, BSON_TYPE_DOUBLE, name);
        buffer_append(out, &(double){column_float(column, row)}, sizeof(double));
        break;
    case TYPE_DECIMAL:
        put_decimal(out, name, column, row);
        break;
    case TYPE_DATE:
        bson_put_name(out, BSON_TYPE_DATE_TIME, name);
        buffer_le64(out, (uint64_t)(column_i32(column, row) * (DAY_US / 1000)));
        break;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        if (is_exact && micros_of(column, row)) {
            put_printed(out, name, column, row);
            break;
        }
        bson_put_name(out, BSON_TYPE_DATE_TIME, name);
        buffer_le64(out, (uint64_t)((column_i64(column, row) - micros_of(column, row)) / 1000));
        break;
    case TYPE_STRING:
        bson_put_name(out, BSON_TYPE_UTF8, name);
        bson_put_text(out, column_bytes(column, row));
        break;
    case TYPE_BINARY:
        bson_put_name(out, BSON_TYPE_BINARY, name);
        bson_put_bytes(out, column_bytes(column, row));
        break;
    case TYPE_LIST: {
        struct element_index room;
        bson_put_name(out, BSON_TYPE_ARRAY, name);
        size_t start = bson_open(out);
        for (uint32_t i = column->offsets[row]; i < column->offsets[row + 1]; i++)
            put_cell(out, bson_item_name(i - column->offsets[row], &room), column->child, i, is_exact);
        bson_close(out, start);
    }
    }
}

void encode_cell(struct buffer *out, struct bytes name, const struct column *column, uint32_t row)
{
    put_cell(out, name, column, row, false);
}

/* An integer, or for a list an array of them; nothing if all are 0. */
static void put_micros(struct buffer *out, struct bytes name, const struct column *column, uint32_t row)
{
    if (is_time(column->type.kind) && micros_of(column, row)) {
        bson_put_name(out, BSON_TYPE_INT32, name);
        buffer_le32(out, (uint32_t)micros_of(column, row));
    }
    if (column->type.kind != TYPE_LIST || !is_time(column->type.element))
        return;
    size_t before = out->size;
    bool any = false;
    struct element_index room;
    bson_put_name(out, BSON_TYPE_ARRAY, name);
    size_t start = bson_open(out);
    for (uint32_t i = column->offsets[row]; i < column->offsets[row + 1]; i++) {
        bson_put_name(out, BSON_TYPE_INT32, bson_item_name(i - column->offsets[row], &room));
        buffer_le32(out, (uint32_t)micros_of(column->child, i));
        any = any || micros_of(column->child, i);
    }
    bson_close(out, start);
    out->size = any ? out->size : before;
}

void encode_member(struct buffer *out, struct buffer *micros, struct bytes name, const struct column *column,
                   uint32_t row)
{
    put_cell(out, name, column, row, false);
    put_micros(micros, name, column, row);
}

void encode_micros(struct buffer *out, struct buffer *micros)
{
    elements_end(micros);
    if (micros->size > 5)
        elements_add(out, bytes_of_text(MICROS_FIELD),
                     (struct element){BSON_TYPE_DOCUMENT, .value = buffer_bytes(micros)});
}

/* ---- Documents ---- */

static struct encoded_member member_of(const struct batch *batch, const struct field *field, uint32_t hint)
{
    uint32_t index = schema_find_id(batch->schema, field->id, hint);
    return (struct encoded_member){index < batch->schema->field_count ? &batch->columns[index] : NULL,
                                   bytes_of_text(field->name), index % batch->schema->field_count};
}

void mongo_encoder_init(struct encoder *self, const struct schema *form, const struct batch *batch, bool with_unfed)
{
    *self = (struct encoder){form};
    for (uint32_t i = 0; i < form->field_count; i++) {
        struct encoded_member member = member_of(batch, &form->fields[i], i);
        if (form->fields[i].is_document)
            self->document = member;
        else if (member.column && form_has_member(form, i) &&
                 (with_unfed || !batch->schema->fields[member.index].unfed))
            ARRAY_PUSH(self->members, member);
    }
    for (uint32_t i = 0; !form->repeats && i < form->key_count; i++)
        ARRAY_PUSH(self->key, member_of(batch, &form->fields[form->key[i]], form->key[i]));
    if (with_unfed)
        self->foreign = member_of(batch, &(struct field){FOREIGN_ID, .name = ""}, 0);
}

void mongo_encoder_free(struct encoder *self)
{
    free(self->members.items);
    free(self->key.items);
    json_parser_destroy(self->parser);
    buffer_free(&self->micros);
}

bool mongo_encoder_id(const struct encoder *self, uint32_t row, struct bytes name, struct buffer *out)
{
    const struct encoded_member *key = self->key.items;
    for (size_t i = 0; i < self->key.count; i++)
        if (!key[i].column)
            return false;
    if (!self->key.count)
        return false;
    if (self->document.name.data)
        return id_text_read(column_bytes(key->column, row), out, name);
    if (self->key.count == 1 && key->column->type.kind != TYPE_LIST) {
        put_cell(out, name, key->column, row, true);
        return true;
    }
    bson_put_name(out, BSON_TYPE_DOCUMENT, name);
    size_t start = bson_open(out);
    for (size_t i = 0; i < self->key.count; i++)
        put_cell(out, key[i].name, key[i].column, row, true);
    bson_close(out, start);
    return true;
}

static bool is_id(struct bytes name)
{
    return name.size == 3 && memcmp(name.data, "_id", 3) == 0;
}

static bool starts_with_dollar(struct bytes name)
{
    return name.size && *name.data == '$';
}

/* Whether a system field goes under this name, as it does in documents that another task has written. */
static bool is_added(const struct encoder *self, struct bytes name)
{
    for (size_t i = 0; i < self->members.count; i++)
        if (bytes_equal(self->members.items[i].name, name))
            return true;
    return self->members.count && bytes_equal(name, bytes_of_text(MICROS_FIELD)) && form_has_times(self->form);
}

/* The server would put the time in place of a zero timestamp. */
static bool put_whole(struct encoder *self, uint32_t row, struct buffer *out, struct error *err)
{
    const char *problem = "is missing";
    self->parser = self->parser ? self->parser : json_parser_create();
    self->blamed = self->document.index;
    const struct json_node *root =
        self->document.column ? json_parser_parse(self->parser, column_bytes(self->document.column, row), &problem)
                              : NULL;
    const struct json_node *id = json_node_at(root, "_id");
    if (!root || !id)
        return error_set(err, ERROR_FAILED, "its document %s", root ? "has no _id" : problem);
    bool ok = canonical_put(out, id->key, id);
    for (JSON_CHILDREN(member, root)) {
        size_t start = out->size;
        if (is_added(self, member->key))
            return error_set(err, ERROR_FAILED,
                             "its document has the field %.*s, which system_fields needs. Drop it in a step",
                             (int)member->key.size, member->key.data);
        ok = ok && (member == id || canonical_put(out, member->key, member));
        self->has_dollars |= starts_with_dollar(member->key);
        if (ok && member != id && out->data[start] == BSON_TYPE_TIMESTAMP && !load_le64(out->data + out->size - 8))
            return error_set(err, ERROR_FAILED, "MongoDB would replace its Timestamp(0, 0) with the time");
    }
    return ok || error_set(err, ERROR_FAILED, "its document is not one that BSON can hold");
}

/* A column that was the whole key when it got the name `_id` keeps it. */
static void put_any_id(const struct encoder *self, uint32_t row, struct buffer *out)
{
    for (const struct encoded_member *at = self->members.items; at < self->members.items + self->members.count; at++) {
        if (is_id(at->name)) {
            put_cell(out, at->name, at->column, row, true);
            return;
        }
    }
    bson_oid_t id;
    bson_oid_init(&id, NULL);
    elements_add(out, bytes_of_text("_id"), (struct element){BSON_TYPE_OID, .value = bytes_of(&id, sizeof id)});
}

static void put_members(struct encoder *self, uint32_t row, struct buffer *out)
{
    size_t longest = 0;
    elements_begin(&self->micros);
    for (const struct encoded_member *at = self->members.items; at < self->members.items + self->members.count; at++) {
        size_t start = out->size;
        if (is_id(at->name) || (self->document.column && at->column->cells[row] != CELL_VALUE))
            continue;
        encode_member(out, &self->micros, at->name, at->column, row);
        self->has_dollars |= starts_with_dollar(at->name);
        if (out->size - start > longest && !self->document.column) {
            longest = out->size - start;
            self->blamed = at->index;
        }
    }
    encode_micros(out, &self->micros);
}

/* The document's own `_id` is at `id_at`. */
static void put_foreign(struct encoder *self, uint32_t row, struct buffer *out, size_t id_at)
{
    struct cursor foreign = cursor_over(column_bytes(self->foreign.column, row));
    struct cursor written = cursor_over(bytes_of(out->data + id_at, out->size - id_at));
    struct element was, is;
    if (!cursor_left(&foreign) || !elements_next(&foreign, &was) || !elements_next(&written, &is))
        return;
    self->has_moved = was.type != is.type || !bytes_equal(was.value, is.value);
    buffer_append(out, foreign.at, cursor_left(&foreign));
}

bool mongo_encoder_document(struct encoder *self, uint32_t row, struct buffer *out, struct error *err)
{
    size_t start = bson_open(out);
    bool ok = true;
    self->has_dollars = self->has_moved = false;
    self->blamed = 0;
    if (self->document.name.data)
        ok = put_whole(self, row, out, err);
    else if (!mongo_encoder_id(self, row, bytes_of_text("_id"), out))
        put_any_id(self, row, out);
    put_members(self, row, out);
    if (self->foreign.column)
        put_foreign(self, row, out, start + 4);
    bson_close(out, start);
    if (ok && out->size - start > LONGEST_DOCUMENT)
        ok = error_set(err, ERROR_FAILED, "its document would take %zu bytes, and MongoDB's limit is 16 MiB",
                       out->size - start);
    out->size = ok ? out->size : start;
    return ok;
}
