#include "target/mongodb/decoder.h"

#include <math.h>

#include "base/map.h"
#include "base/utf8.h"
#include "db/mongodb/building.h"
#include "db/mongodb/extended_json.h"
#include "db/mongodb/id_text.h"
#include "db/mongodb/numbers.h"
#include "db/mongodb/shard_key.h"
#include "model/decimal.h"

enum role {
    ROLE_UNREAD,
    ROLE_MEMBER,
    ROLE_DOCUMENT,
    ROLE_ID_TEXT,
    ROLE_SHARD_KEY,
    ROLE_FOREIGN,
    ROLE_LOCATOR,
};

struct decoded {
    enum role role;
    uint32_t stored; /* its index in the form */
};

struct decoder {
    const struct schema *form;
    struct sink sink;
    struct bytes shard_key;
    struct batch *rows;
    size_t held; /* the size of their documents */
    struct decoded *fields;
    struct map by_name; /* the form's members */
    ARRAY(const char *) source_shard_key;
    struct arena arena;

    /* Of the document at hand. */
    struct element *members, id, micros;
    struct buffer others; /* the members that the form lacks, as a document */
    bool keeps_others, has_times;
};

/* ---- Cells ---- */

static bool is_integer(struct element value)
{
    return value.type == BSON_TYPE_INT32 || value.type == BSON_TYPE_INT64;
}

static bool put_decimal(struct column *column, struct element value)
{
    struct number number;
    if (value.type == BSON_TYPE_DECIMAL128 ? !mongo_decimal_number(value, &number)
                                           : !parse_number(element_string(value), &number))
        return false;
    int32_t shift = number.count ? number.exponent + column->type.scale : 0;
    if (shift < 0 || number.count + shift > column->type.precision)
        return false;
    int128 unscaled = (int128)number.digits * power_of_ten(shift) * (number.negative ? -1 : 1);
    column_put_fixed(column, &unscaled, column->width);
    return true;
}

static bool put_time(struct column *column, struct element value, struct element micros)
{
    int64_t time = element_integer(value);
    int64_t rest = element_integer(micros);
    if (value.type != BSON_TYPE_DATE_TIME) {
        if (!parse_time(element_string(value), &time))
            return false;
    } else if (time < TIMESTAMP_MIN_US / 1000 || time > TIMESTAMP_MAX_US / 1000 || rest < 0 || rest >= 1000) {
        return false;
    } else {
        time = time * 1000 + rest;
    }
    if (column->type.kind != TYPE_DATE)
        column_put_i64(column, time);
    else if (time % DAY_US == 0)
        column_put_i32(column, (int32_t)(time / DAY_US));
    return column->type.kind != TYPE_DATE || time % DAY_US == 0;
}

static bool put_cell(struct column *column, struct element value, struct element micros);

static bool put_list(struct column *column, struct element value, struct element micros)
{
    struct cursor items = elements_of(value.value);
    struct cursor rests = elements_of(element_document(micros));
    bool ok = true;
    for (struct element item, rest; ok && elements_next(&items, &item);) {
        column_reserve(column->child, 1);
        ok = put_cell(column->child, item, elements_next(&rests, &rest) ? rest : (struct element){0});
    }
    if (ok && !items.failed)
        column_end_value(column);
    else
        column_truncate(column, column->count);
    return ok && !items.failed;
}

/* Puts nothing if the column cannot hold the value. */
static bool put_cell(struct column *column, struct element value, struct element micros)
{
    if (value.type == BSON_TYPE_EOD || value.type == BSON_TYPE_NULL) {
        column_put_empty(column, CELL_NULL);
        return true;
    }
    int64_t whole = element_integer(value);
    double real = element_double(value);
    bool fits;
    switch (column->type.kind) {
    case TYPE_BOOL:
        if ((fits = value.type == BSON_TYPE_BOOL))
            column_put_fixed(column, &(uint8_t){whole != 0}, 1);
        return fits;
    case TYPE_INT:
    case TYPE_LONG:
        if ((fits = is_integer(value) && (column->width == 8 || (whole >= INT32_MIN && whole <= INT32_MAX))))
            column_put_fixed(column, &whole, column->width);
        return fits;
    case TYPE_FLOAT:
        if ((fits = value.type == BSON_TYPE_DOUBLE && (isnan(real) || (double)(float)real == real)))
            column_put_fixed(column, &(float){(float)real}, sizeof(float));
        return fits;
    case TYPE_DOUBLE:
        if ((fits = value.type == BSON_TYPE_DOUBLE))
            column_put_fixed(column, &real, sizeof real);
        return fits;
    case TYPE_DECIMAL:
        return put_decimal(column, value);
    case TYPE_STRING:
        if ((fits = value.type == BSON_TYPE_UTF8 &&
                    utf8_valid_prefix(element_string(value)) == element_string(value).size))
            column_put_bytes(column, element_string(value));
        return fits;
    case TYPE_BINARY:
        if ((fits = value.type == BSON_TYPE_BINARY))
            column_put_bytes(column, element_binary(value));
        return fits;
    case TYPE_LIST:
        return value.type == BSON_TYPE_ARRAY && put_list(column, value, micros);
    default:
        return put_time(column, value, micros);
    }
}

/* ---- Documents ---- */

static struct decoded role_of(const struct schema *form, struct wanted wanted, uint32_t index)
{
    const struct schema *schema = wanted.schema;
    uint32_t id = schema->fields[index].id;
    uint32_t stored = schema_find_id(form, id, index);
    if (wanted.locates && index + 1 == schema->field_count)
        return (struct decoded){ROLE_LOCATOR};
    if (wanted.keys_only && schema->key_count && !schema_is_key(schema, index))
        return (struct decoded){ROLE_UNREAD};
    if (stored == form->field_count)
        return (struct decoded){id == FOREIGN_ID ? ROLE_FOREIGN : ROLE_UNREAD};
    return (struct decoded){form_has_member(form, stored)      ? ROLE_MEMBER
                            : form->fields[stored].is_document ? ROLE_DOCUMENT
                            : stored == *form->key             ? ROLE_ID_TEXT
                                                               : ROLE_SHARD_KEY,
                            stored};
}

struct decoder *mongo_decoder_create(const struct schema *form, struct wanted wanted, struct bytes shard_key)
{
    struct decoder *self = memory_alloc(sizeof *self);
    *self = (struct decoder){form, wanted.sink, shard_key, batch_create(wanted.schema)};
    self->has_times = form_has_times(form);
    self->fields = arena_alloc(&self->arena, wanted.schema->field_count, sizeof *self->fields);
    self->members = arena_alloc(&self->arena, form->field_count, sizeof *self->members);
    for (uint32_t i = 0; i < wanted.schema->field_count; i++) {
        self->fields[i] = role_of(form, wanted, i);
        self->keeps_others |= self->fields[i].role == ROLE_FOREIGN || self->fields[i].role == ROLE_DOCUMENT;
    }
    for (uint32_t i = 0; i < form->field_count; i++)
        if (form_has_member(form, i))
            map_put(&self->by_name, bytes_of_text(form->fields[i].name), &self->members[i]);
    json_t *pattern = form_shard_key(form) ? json_loads(form_shard_key(form), 0, NULL) : NULL;
    for (void *at = json_object_iter(pattern); at; at = json_object_iter_next(pattern, at))
        if (!text_equal(json_object_iter_key(at), "_id"))
            ARRAY_PUSH(self->source_shard_key, arena_text(&self->arena, json_object_iter_key(at)));
    json_decref(pattern);
    return self;
}

void mongo_decoder_destroy(struct decoder *self)
{
    batch_destroy(self->rows);
    map_free(&self->by_name);
    free(self->source_shard_key.items);
    buffer_free(&self->others);
    arena_free(&self->arena);
    free(self);
}

static void sort_members(struct decoder *self, struct bytes document)
{
    bool is_whole = form_document(self->form);
    memset(self->members, 0, self->form->field_count * sizeof *self->members);
    self->id = self->micros = (struct element){0};
    elements_begin(&self->others);
    struct cursor in = elements_of(document);
    for (struct element member; elements_next(&in, &member);) {
        struct element *known = map_get(&self->by_name, member.name);
        bool is_id = element_is_named(member, "_id");
        self->id = is_id ? member : self->id;
        if (known)
            *known = member;
        else if (self->has_times && element_is_named(member, MICROS_FIELD))
            self->micros = member;
        else if (self->keeps_others && (is_whole || !is_id))
            elements_add(&self->others, member.name, member);
    }
    elements_end(&self->others);

    /* Someone else's document may have its key in the `_id` alone. */
    const struct schema *form = self->form;
    for (uint32_t i = 0; !form->repeats && !is_whole && self->id.type != BSON_TYPE_OID && i < form->key_count; i++) {
        struct element *member = &self->members[form->key[i]];
        if (!member->type)
            *member = self->id.type == BSON_TYPE_DOCUMENT
                          ? element_named(self->id.value, bytes_of_text(form->fields[form->key[i]].name))
                      : form->key_count == 1 ? self->id
                                             : *member;
    }
}

static void put_equal(struct buffer *out, const char *path, struct element value)
{
    size_t start = bson_open_named(out, BSON_TYPE_DOCUMENT, path);
    value.type = value.type ? value.type : BSON_TYPE_NULL;
    elements_add(out, bytes_of_text("$eq"), value);
    bson_close(out, start);
}

static void put_locator(const struct decoder *self, struct bytes document, struct buffer *out)
{
    size_t start = bson_open(out);
    put_equal(out, "_id", self->id);
    struct cursor in = elements_of(self->shard_key);
    for (struct element part; elements_next(&in, &part);)
        if (!element_is_named(part, "_id"))
            put_equal(out, (const char *)part.name.data, element_at(document, (const char *)part.name.data));
    bson_close(out, start);
}

/* For the roles whose cells are made of the whole document. */
static const char *put_derived(struct decoder *self, enum role role, struct bytes document, struct buffer *out)
{
    switch (role) {
    case ROLE_DOCUMENT:
        return extended_json_write(out, (struct element){BSON_TYPE_DOCUMENT, .value = buffer_bytes(&self->others)},
                                   FORM_CANONICAL);
    case ROLE_ID_TEXT:
        return id_text_write(out, self->id);
    case ROLE_SHARD_KEY:
        return shard_key_write(out, self->source_shard_key.items, self->source_shard_key.count, document, false);
    case ROLE_FOREIGN:
        elements_add(out, self->id.name, self->id);
        buffer_append(out, self->others.data + 4, self->others.size - 5);
        return NULL;
    default:
        put_locator(self, document, out);
        return NULL;
    }
}

bool mongo_decoder_take(struct decoder *self, struct bytes document, struct error *err)
{
    struct batch *rows = self->rows;
    sort_members(self, document);
    batch_add_row(rows, OP_READ, 0);
    for (uint32_t i = 0; i < rows->schema->field_count; i++) {
        struct column *column = &rows->columns[i];
        struct decoded field = self->fields[i];
        const char *failure = NULL;
        if (field.role == ROLE_MEMBER) {
            struct element value = self->members[field.stored];
            struct element micros = self->micros.type && value.type
                                        ? element_named(element_document(self->micros), value.name)
                                        : (struct element){0};
            failure = put_cell(column, value, micros) ? NULL : "its value in MongoDB is not of this type";
        } else if (field.role != ROLE_UNREAD && !(failure = put_derived(self, field.role, document, &column->heap))) {
            column_end_value(column);
        }
        if (failure || field.role == ROLE_UNREAD)
            column_put_empty(column, CELL_NULL);
        if (failure)
            batch_mark_bad(rows, rows->rows - 1, i, "%s", failure);
    }
    bool is_full = rows->rows >= BATCH_ROWS || (self->held += document.size) >= BATCH_BYTES;
    return !is_full || mongo_decoder_end(self, err);
}

static bool take(void *self, struct bytes document, struct error *err)
{
    return mongo_decoder_take(self, document, err);
}

struct document_sink mongo_decoder_sink(struct decoder *self)
{
    return (struct document_sink){take, self};
}

bool mongo_decoder_end(struct decoder *self, struct error *err)
{
    bool ok = !self->rows->rows || self->sink.put(self->sink.self, self->rows, err);
    batch_clear(self->rows);
    self->held = 0;
    return ok;
}
