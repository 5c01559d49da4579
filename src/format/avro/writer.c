#include "format/avro/avro.h"

#include "base/random.h"
#include "format/avro/codec.h"

#define BLOCK_BYTES (256 * KIB)

void avro_begin(struct avro_writer *writer, const char *schema, const struct avro_header *headers, size_t count)
{
    *writer = (struct avro_writer){.sync = {random_u64(), random_u64()}};
    struct buffer *file = &writer->file;
    buffer_puts(file, AVRO_MAGIC);
    avro_put_long(file, (int64_t)count + 2);
    avro_put_text(file, "avro.schema");
    avro_put_text(file, schema);
    avro_put_text(file, "avro.codec");
    avro_put_text(file, "deflate");
    for (size_t i = 0; i < count; i++) {
        avro_put_text(file, headers[i].key);
        avro_put_text(file, headers[i].value);
    }
    avro_put_long(file, 0);
    buffer_append(file, writer->sync, sizeof writer->sync);
}

static void end_block(struct avro_writer *writer)
{
    struct buffer packed = avro_deflate(buffer_bytes(&writer->block));
    avro_put_long(&writer->file, writer->block_records);
    avro_put_bytes(&writer->file, buffer_bytes(&packed));
    buffer_append(&writer->file, writer->sync, sizeof writer->sync);
    buffer_free(&packed);
    writer->block.size = 0;
    writer->block_records = 0;
}

void avro_end_record(struct avro_writer *writer)
{
    writer->block_records++;
    if (writer->block.size >= BLOCK_BYTES)
        end_block(writer);
}

struct buffer avro_finish(struct avro_writer *writer)
{
    if (writer->block_records)
        end_block(writer);
    struct buffer file = writer->file;
    buffer_free(&writer->block);
    *writer = (struct avro_writer){0};
    return file;
}
