#include "format/parquet/thrift.h"

#define NIBBLE_MAX 15
#define MAX_DEPTH 32

static void put_field(struct thrift_writer *writer, int id, enum thrift_type type)
{
    int step = id - writer->last_id;
    writer->last_id = id;
    if (step > 0 && step <= NIBBLE_MAX) {
        buffer_u8(writer->out, (uint8_t)(step << 4 | (int)type));
    } else {
        buffer_u8(writer->out, (uint8_t)type);
        buffer_zigzag(writer->out, id);
    }
}

void thrift_put_bool(struct thrift_writer *writer, int id, bool value)
{
    put_field(writer, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_put_i32(struct thrift_writer *writer, int id, int32_t value)
{
    put_field(writer, id, THRIFT_I32);
    buffer_zigzag(writer->out, value);
}

void thrift_put_i64(struct thrift_writer *writer, int id, int64_t value)
{
    put_field(writer, id, THRIFT_I64);
    buffer_zigzag(writer->out, value);
}

void thrift_put_item(struct buffer *out, struct bytes value)
{
    buffer_varint(out, value.size);
    buffer_append(out, value.data, value.size);
}

void thrift_put_binary(struct thrift_writer *writer, int id, struct bytes value)
{
    put_field(writer, id, THRIFT_BINARY);
    thrift_put_item(writer->out, value);
}

struct thrift_writer thrift_put_struct(struct thrift_writer *writer, int id)
{
    put_field(writer, id, THRIFT_STRUCT);
    return thrift_begin(writer->out);
}

void thrift_put_empty_struct(struct thrift_writer *writer, int id)
{
    struct thrift_writer empty = thrift_put_struct(writer, id);
    thrift_end(&empty);
}

void thrift_put_list(struct thrift_writer *writer, int id, enum thrift_type item, size_t count)
{
    put_field(writer, id, THRIFT_LIST);
    buffer_u8(writer->out, (uint8_t)(MIN(count, NIBBLE_MAX) << 4 | item));
    if (count >= NIBBLE_MAX)
        buffer_varint(writer->out, count);
}

static bool read_field_header(struct thrift_reader *reader)
{
    uint8_t byte = cursor_u8(reader->in);
    if (byte == THRIFT_STOP)
        return false;
    reader->type = byte & NIBBLE_MAX;
    reader->id = (int16_t)(byte >> 4 ? reader->id + (byte >> 4) : cursor_zigzag(reader->in));
    return !reader->in->failed;
}

static size_t read_list_header(struct cursor *in, enum thrift_type *item)
{
    uint8_t byte = cursor_u8(in);
    uint64_t count = byte >> 4 == NIBBLE_MAX ? cursor_varint(in) : (uint64_t)(byte >> 4);
    *item = byte & NIBBLE_MAX;
    if (count > cursor_left(in))
        cursor_fail(in);
    return in->failed ? 0 : count;
}

/* A boolean field is all in its header, but a boolean item takes a byte. */
static bool field_has_body(enum thrift_type type)
{
    return type != THRIFT_TRUE && type != THRIFT_FALSE;
}

static void skip(struct cursor *in, enum thrift_type type, unsigned depth)
{
    switch (depth < MAX_DEPTH ? type : THRIFT_STOP) {
    case THRIFT_TRUE:
    case THRIFT_FALSE:
    case THRIFT_I8:
        cursor_u8(in);
        break;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64:
        cursor_varint(in);
        break;
    case THRIFT_DOUBLE:
        cursor_bytes(in, 8);
        break;
    case THRIFT_UUID:
        cursor_bytes(in, 16);
        break;
    case THRIFT_BINARY:
        cursor_bytes(in, cursor_varint(in));
        break;
    case THRIFT_LIST:
    case THRIFT_SET: {
        enum thrift_type item;
        for (size_t left = read_list_header(in, &item); left && !in->failed; left--)
            skip(in, item, depth + 1);
        break;
    }
    case THRIFT_MAP: {
        uint64_t left = cursor_varint(in);
        for (uint8_t types = left ? cursor_u8(in) : 0; left && !in->failed; left--) {
            skip(in, types >> 4, depth + 1);
            skip(in, types & NIBBLE_MAX, depth + 1);
        }
        break;
    }
    case THRIFT_STRUCT:
        for (struct thrift_reader inner = thrift_open(in); read_field_header(&inner);)
            if (field_has_body(inner.type))
                skip(in, inner.type, depth + 1);
        break;
    default:
        cursor_fail(in);
    }
}

bool thrift_next(struct thrift_reader *reader)
{
    if (reader->unread && field_has_body(reader->type))
        skip(reader->in, reader->type, 0);
    reader->unread = read_field_header(reader);
    return reader->unread;
}

static void take_field(struct thrift_reader *reader, enum thrift_type type)
{
    reader->unread = false;
    if (reader->type != type)
        cursor_fail(reader->in);
}

bool thrift_bool(struct thrift_reader *reader)
{
    bool value = reader->type == THRIFT_TRUE;
    take_field(reader, value ? THRIFT_TRUE : THRIFT_FALSE);
    return value;
}

int32_t thrift_i32(struct thrift_reader *reader)
{
    take_field(reader, THRIFT_I32);
    int64_t value = cursor_zigzag(reader->in);
    if (value >= INT32_MIN && value <= INT32_MAX)
        return (int32_t)value;
    cursor_fail(reader->in);
    return 0;
}

int64_t thrift_i64(struct thrift_reader *reader)
{
    take_field(reader, THRIFT_I64);
    return cursor_zigzag(reader->in);
}

struct thrift_reader thrift_struct(struct thrift_reader *reader)
{
    take_field(reader, THRIFT_STRUCT);
    return thrift_open(reader->in);
}

size_t thrift_struct_list(struct thrift_reader *reader)
{
    take_field(reader, THRIFT_LIST);
    enum thrift_type item;
    size_t count = read_list_header(reader->in, &item);
    if (count == 0 || item == THRIFT_STRUCT)
        return count;
    cursor_fail(reader->in);
    return 0;
}
