#include "format/parquet/footer_writer.h"

void footer_writer_add_group(struct footer_writer *footer, int64_t offset, int64_t rows)
{
    ARRAY_PUSH(footer->groups, (struct written_group){.rows = rows});
    ARRAY_PUSH(footer->group_offsets, offset);
    footer->rows += rows;
}

void footer_writer_add_chunk(struct footer_writer *footer, const struct field *field, const struct chunk_writer *chunk)
{
    size_t last = footer->groups.count - 1;
    struct written_group *group = &footer->groups.items[last];
    size_t metadata_start = footer->metadata.size;
    size_t index_start = footer->indexes.size;
    chunk_writer_describe(chunk, field, footer->group_offsets.items[last] + group->size, &footer->metadata,
                          &footer->indexes);
    ARRAY_PUSH(footer->chunks, (struct written_chunk){(uint32_t)(footer->metadata.size - metadata_start),
                                                      (uint32_t)(footer->indexes.size - index_start)});
    group->size += chunk->size;
    group->uncompressed_size += chunk->uncompressed_size;
}

/* Each type is annotated twice: by a converted type for old readers, and by a logical type. */
static const struct {
    enum converted_type converted;
    enum logical_type logical;
} annotations[] = {
    [TYPE_DECIMAL] = {CONVERTED_DECIMAL, LOGICAL_DECIMAL},
    [TYPE_DATE] = {CONVERTED_DATE, LOGICAL_DATE},
    [TYPE_TIMESTAMP] = {CONVERTED_TIMESTAMP_MICROS, LOGICAL_TIMESTAMP},
    [TYPE_TIMESTAMPTZ] = {CONVERTED_TIMESTAMP_MICROS, LOGICAL_TIMESTAMP},
    [TYPE_STRING] = {CONVERTED_UTF8, LOGICAL_STRING},
    [TYPE_LIST] = {CONVERTED_LIST, LOGICAL_LIST},
};

static void put_logical_type(struct thrift_writer *element, struct type type)
{
    struct thrift_writer logical = thrift_put_struct(element, 10);
    struct thrift_writer details = thrift_put_struct(&logical, annotations[type.kind].logical);
    if (type.kind == TYPE_DECIMAL) {
        thrift_put_i32(&details, 1, type.scale);
        thrift_put_i32(&details, 2, type.precision);
    } else if (annotations[type.kind].logical == LOGICAL_TIMESTAMP) {
        thrift_put_bool(&details, 1, type.kind == TYPE_TIMESTAMPTZ); /* isAdjustedToUTC */
        struct thrift_writer unit = thrift_put_struct(&details, 2);
        thrift_put_empty_struct(&unit, TIME_UNIT_MICROS);
        thrift_end(&unit);
    }
    thrift_end(&details);
    thrift_end(&logical);
}

static void put_schema_element(struct buffer *out, const struct field *field)
{
    struct type type = field->type;
    struct leaf leaf = leaf_of_field(field);
    bool annotated = annotations[type.kind].logical != LOGICAL_NONE;
    struct thrift_writer element = thrift_begin(out);
    if (!leaf.is_list)
        thrift_put_i32(&element, 1, leaf.physical);
    if (!leaf.is_list && leaf.physical == PHYSICAL_FIXED)
        thrift_put_i32(&element, 2, (int32_t)leaf.width);
    thrift_put_i32(&element, 3, field->required ? REPETITION_REQUIRED : REPETITION_OPTIONAL);
    thrift_put_binary(&element, 4, bytes_of_text(field->name));
    if (leaf.is_list)
        thrift_put_i32(&element, 5, 1); /* num_children */
    if (annotated)
        thrift_put_i32(&element, 6, annotations[type.kind].converted);
    if (type.kind == TYPE_DECIMAL) {
        thrift_put_i32(&element, 7, type.scale);
        thrift_put_i32(&element, 8, type.precision);
    }
    thrift_put_i32(&element, 9, (int32_t)field->id);
    if (annotated)
        put_logical_type(&element, type);
    thrift_end(&element);
}

/* The root, or the repeated group in the middle of a list. Neither is a field, so neither has an id. */
static void put_group(struct buffer *out, const char *name, bool repeated, uint32_t children)
{
    struct thrift_writer element = thrift_begin(out);
    if (repeated)
        thrift_put_i32(&element, 3, REPETITION_REPEATED);
    thrift_put_binary(&element, 4, bytes_of_text(name));
    thrift_put_i32(&element, 5, (int32_t)children);
    thrift_end(&element);
}

static void put_schema(struct thrift_writer *file, const struct schema *schema)
{
    size_t count = 1;
    for (uint32_t i = 0; i < schema->field_count; i++)
        count += schema->fields[i].type.kind == TYPE_LIST ? 3 : 1;
    thrift_put_list(file, 2, THRIFT_STRUCT, count);
    put_group(file->out, "table", false, schema->field_count);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        put_schema_element(file->out, field);
        if (field->type.kind == TYPE_LIST) {
            struct field element = {
                .id = field->element_id, .name = LIST_ELEMENT_NAME, .type = type_of_element(field->type)};
            put_group(file->out, LIST_GROUP_NAME, true, 1);
            put_schema_element(file->out, &element);
        }
    }
}

static void put_row_groups(struct thrift_writer *file, const struct footer_writer *footer, uint32_t field_count,
                           int64_t index_offset)
{
    const struct written_chunk *chunk = footer->chunks.items;
    const uint8_t *metadata = footer->metadata.data;
    thrift_put_list(file, 4, THRIFT_STRUCT, footer->groups.count);
    for (size_t g = 0; g < footer->groups.count; g++) {
        struct thrift_writer group = thrift_begin(file->out);
        thrift_put_list(&group, 1, THRIFT_STRUCT, field_count);
        for (uint32_t i = 0; i < field_count; i++, chunk++) {
            struct thrift_writer column = thrift_begin(file->out);
            thrift_put_i64(&column, 2, 0); /* file_offset, which is required and unused */
            thrift_put_struct(&column, 3);
            buffer_append(file->out, metadata, chunk->metadata_size);
            thrift_put_i64(&column, 4, index_offset);
            thrift_put_i32(&column, 5, (int32_t)chunk->index_size);
            thrift_end(&column);
            metadata += chunk->metadata_size;
            index_offset += chunk->index_size;
        }
        thrift_put_i64(&group, 2, footer->groups.items[g].uncompressed_size);
        thrift_put_i64(&group, 3, footer->groups.items[g].rows);
        thrift_put_i64(&group, 5, footer->group_offsets.items[g]);
        thrift_put_i64(&group, 6, footer->groups.items[g].size);
        thrift_end(&group);
    }
}

/* Readers ignore the bounds of a column that declares no order. */
static void put_column_orders(struct thrift_writer *file, uint32_t field_count)
{
    thrift_put_list(file, 7, THRIFT_STRUCT, field_count);
    for (uint32_t i = 0; i < field_count; i++) {
        struct thrift_writer order = thrift_begin(file->out);
        thrift_put_empty_struct(&order, 1); /* TYPE_ORDER */
        thrift_end(&order);
    }
}

bool footer_writer_write(const struct footer_writer *footer, const struct schema *schema, struct file_writer *file,
                         struct error *err)
{
    struct buffer *out = &file->body;
    out->size = 0;
    struct thrift_writer metadata = thrift_begin(out);
    thrift_put_i32(&metadata, 1, 1); /* version */
    put_schema(&metadata, schema);
    thrift_put_i64(&metadata, 3, footer->rows);
    put_row_groups(&metadata, footer, schema->field_count, file->size);
    /* Readers parse this, and distrust the string bounds of a writer whose name has another form. */
    thrift_put_binary(&metadata, 6, bytes_of_text("calve version " CALVE_VERSION " (build " CALVE_VERSION ")"));
    put_column_orders(&metadata, schema->field_count);
    thrift_end(&metadata);
    buffer_le32(out, (uint32_t)out->size);
    buffer_puts(out, PARQUET_MAGIC);
    return file_writer_put(file, buffer_bytes(&footer->indexes), err) && file_writer_put(file, buffer_bytes(out), err);
}

void footer_writer_free(struct footer_writer *footer)
{
    buffer_free(&footer->metadata);
    buffer_free(&footer->indexes);
    free(footer->chunks.items);
    free(footer->groups.items);
    free(footer->group_offsets.items);
}
