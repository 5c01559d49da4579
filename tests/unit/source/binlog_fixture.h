/* Tables as the MySQL driver describes them, and events as a server logs them. */
#pragma once

#include "source/mysql/binlog.h"
#include "source/mysql/log_event.h"

#define FIXTURE_UUID "01010101-0101-0101-0101-010101010101"
#define FIXTURE_START "log.000001:4;server=a;gtids="

struct fixture_column {
    const char *declared;
    uint8_t type;
    uint8_t meta_size, meta[2];
};

struct fixture_table {
    const char *name; /* in the database d. Its first letter is its id in the log */
    const struct fixture_column *columns;
    uint32_t count, key_count;
    const char *links; /* as JSON, or NULL */
};

static inline struct schema *fixture_schema(const struct fixture_table *table)
{
    struct schema *schema = schema_create("d", table->name, table->count);
    json_t *columns = json_array();
    for (uint32_t i = 0; i < table->count; i++) {
        const char *name = arena_format(&schema->arena, "c%u", i);
        json_t *column = native_to_json(name, table->columns[i].declared, "utf8mb4", "utf8mb4_bin", false);
        struct native native;
        native_from_json(column, &schema->arena, &native);
        json_array_append_new(columns, column);
        schema->fields[i] = (struct field){i + 1, .name = name, .type = native.type, .required = i < table->key_count};
        schema->key[i] = i;
    }
    schema->key_count = table->key_count;
    char *state = json_take_text(json_pack("{so ss ss so*}", "columns", columns, "engine", "InnoDB", "key_index",
                                           "by_id", "links", table->links ? json_loads(table->links, 0, NULL) : NULL));
    schema->driver_state = arena_text(&schema->arena, state);
    free(state);
    return schema;
}

static inline struct binlog *fixture_binlog(const char *from, bool mariadb)
{
    struct log_position position;
    log_position_parse(from, &position);
    struct binlog *binlog = binlog_create(&(struct binlog_origin){{mariadb, mariadb ? 101100 : 80400}, "a"}, &position);
    log_position_free(&position);
    return binlog;
}

/* Replaces `out` with a header whose size fixture_seal fills in. */
static inline void fixture_header(struct buffer *out, uint8_t type)
{
    out->size = 0;
    buffer_append(out, (uint8_t[LOG_HEADER_SIZE]){1, [4] = type}, LOG_HEADER_SIZE);
}

static inline struct bytes fixture_seal(struct buffer *event, uint32_t end)
{
    memcpy(event->data + LOG_SIZE_OFFSET, &(uint32_t){(uint32_t)event->size}, 4);
    memcpy(event->data + LOG_SIZE_OFFSET + 4, &end, 4);
    return buffer_bytes(event);
}

static inline void fixture_gtid(struct buffer *out, uint64_t number)
{
    fixture_header(out, LOG_GTID);
    memset(buffer_reserve(out, 17), 1, 17);
    out->size += 17;
    buffer_le64(out, number);
}

static inline void fixture_query(struct buffer *out, struct bytes text)
{
    static const uint8_t start[] = {[8] = 1, [11] = 7, [13] = 4, 45, [20] = 'd', 0}; /* in utf8mb4 */
    fixture_header(out, LOG_QUERY);
    buffer_append(out, start, sizeof start);
    buffer_append(out, text.data, text.size);
}

static inline void fixture_map(struct buffer *out, const struct fixture_table *table)
{
    fixture_header(out, LOG_TABLE_MAP);
    buffer_le64(out, (uint8_t)*table->name);
    buffer_append(out, "\1d", 3);
    buffer_u8(out, (uint8_t)strlen(table->name));
    buffer_append(out, table->name, strlen(table->name) + 1);
    buffer_u8(out, (uint8_t)table->count);
    size_t meta_size = 0;
    for (uint32_t i = 0; i < table->count; i++) {
        buffer_u8(out, table->columns[i].type);
        meta_size += table->columns[i].meta_size;
    }
    buffer_u8(out, (uint8_t)meta_size);
    for (uint32_t i = 0; i < table->count; i++)
        buffer_append(out, table->columns[i].meta, table->columns[i].meta_size);
}

/* The bitmaps and the images come next. */
static inline void fixture_rows(struct buffer *out, uint8_t type, const struct fixture_table *table)
{
    fixture_header(out, type);
    buffer_le64(out, (uint8_t)*table->name);
    buffer_append(out, (uint8_t[]){2, 0, (uint8_t)table->count}, 3);
}
