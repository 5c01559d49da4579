/* Thrift's compact protocol, in which Parquet's page headers and footer are written. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum thrift_type {
    THRIFT_STOP,
    THRIFT_TRUE,
    THRIFT_FALSE,
    THRIFT_I8,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
};

/* One struct being written. Put its fields in the order of their ids, then end it. */
struct thrift_writer {
    struct buffer *out;
    int last_id;
};

/* Starts a struct that is no field: the outermost, or an item of a list. */
static inline struct thrift_writer thrift_begin(struct buffer *out)
{
    return (struct thrift_writer){out, 0};
}

static inline void thrift_end(struct thrift_writer *writer)
{
    buffer_u8(writer->out, THRIFT_STOP);
}

void thrift_put_bool(struct thrift_writer *writer, int id, bool value);
void thrift_put_i32(struct thrift_writer *writer, int id, int32_t value);
void thrift_put_i64(struct thrift_writer *writer, int id, int64_t value);
void thrift_put_binary(struct thrift_writer *writer, int id, struct bytes value);
struct thrift_writer thrift_put_struct(struct thrift_writer *writer, int id);
void thrift_put_empty_struct(struct thrift_writer *writer, int id);
/* The items follow: integers by buffer_zigzag, binaries by thrift_put_item, structs by thrift_begin. */
void thrift_put_list(struct thrift_writer *writer, int id, enum thrift_type item, size_t count);
void thrift_put_item(struct buffer *out, struct bytes value);

/* One struct being read. Whatever is malformed, or not of the type asked for, fails the cursor and reads as zero. */
struct thrift_reader {
    struct cursor *in;
    int id; /* of the current field */
    enum thrift_type type;
    bool unread;
};

static inline struct thrift_reader thrift_open(struct cursor *in)
{
    return (struct thrift_reader){.in = in};
}

/* Moves to the next field, passing the current one if it was not read. False at the end of the struct. */
bool thrift_next(struct thrift_reader *reader);
bool thrift_bool(struct thrift_reader *reader);
int32_t thrift_i32(struct thrift_reader *reader);
int64_t thrift_i64(struct thrift_reader *reader);
/* The caller reads the struct to its end. */
struct thrift_reader thrift_struct(struct thrift_reader *reader);
/* The length of a list of structs, which is at most the bytes left. The caller opens and reads each. */
size_t thrift_struct_list(struct thrift_reader *reader);
