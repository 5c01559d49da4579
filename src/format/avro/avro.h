/* Avro object container files, held in memory. Fields are found by their "field-id", never by name. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define AVRO_MAGIC "Obj\x01"
#define AVRO_SYNC_BYTES 16

/* ---- Writing, with the deflate codec. The caller encodes each record to match the schema that it gave. ---- */

struct avro_header {
    const char *key, *value;
};

struct avro_writer {
    struct buffer block; /* the caller appends a record here, then calls avro_end_record */
    struct buffer file;
    int64_t block_records;
    uint64_t sync[AVRO_SYNC_BYTES / 8];
};

void avro_begin(struct avro_writer *writer, const char *schema, const struct avro_header *headers, size_t count);
void avro_end_record(struct avro_writer *writer);
/* Ends the writer, and hands the whole file to the caller. */
struct buffer avro_finish(struct avro_writer *writer);

/* An int, a long, a union's branch, or the size of an array's block. */
static inline void avro_put_long(struct buffer *out, int64_t value)
{
    buffer_zigzag(out, value);
}

static inline void avro_put_bytes(struct buffer *out, struct bytes value)
{
    avro_put_long(out, (int64_t)value.size);
    buffer_append(out, value.data, value.size);
}

static inline void avro_put_text(struct buffer *out, const char *text)
{
    avro_put_bytes(out, bytes_of_text(text));
}

/* Chooses a branch of the union ["null", T], and returns `present`. */
static inline bool avro_put_optional(struct buffer *out, bool present)
{
    avro_put_long(out, present);
    return present;
}

/* ---- Reading, by the file's own schema. A damaged or unsupported file is an error, never a crash. ---- */

enum avro_kind {
    AVRO_NULL,
    AVRO_NUMBER, /* boolean, int, long and enum */
    AVRO_BYTES,  /* string, bytes and fixed; also float and double, as they are stored */
    AVRO_RECORD,
    AVRO_ARRAY, /* also a map, as its keys and values in turn */
};

/* A union reads as its branch. Members that do not apply are 0. */
struct avro_value {
    enum avro_kind kind;
    int32_t field_id; /* -1 if it is no field, or has no id */
    int64_t number;
    struct bytes bytes;
    const struct avro_value *items;
    size_t count;
};

/* A field that is missing, or that is not of this kind, reads as AVRO_NULL. */
const struct avro_value *avro_field(const struct avro_value *record, int32_t field_id, enum avro_kind kind);

/* Takes one record, which is valid for the call. Returning false ends the read with that error. */
struct avro_sink {
    bool (*put)(void *self, const struct avro_value *record, struct error *err);
    void *self;
};

/* Reads the null, deflate and zstandard codecs. */
bool avro_read(struct bytes file, struct avro_sink sink, struct error *err);
