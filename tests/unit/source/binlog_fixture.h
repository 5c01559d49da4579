/* Tables as the MySQL driver describes them, and events as a server logs them. */
#pragma once

#include "source/mysql/alter.h"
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
    const struct fixture_table *parent; /* whose first column its own refers to, with cascades; or NULL */
};

static inline struct dialect fixture_dialect(bool mariadb)
{
    static const struct known_charset charsets[] = {
        {"utf8mb4", "utf8mb4_bin", 4},
        {"utf8mb3", "utf8mb3_bin", 3},
        {"latin1", "latin1_bin", 1},
        {"binary", "binary", 1},
        {0},
    };
    return (struct dialect){mariadb, mariadb ? 101100 : 80400, .charsets = charsets, .explicit_timestamps = true};
}

/* Describes the last of the tables that some CREATE TABLE statements, each ended by a semicolon, make. */
static inline struct schema *fixture_created(const char *script)
{
    struct catalog catalog = {0};
    struct catalog_table *table = NULL;
    for (size_t size; *script; script += size + 1) {
        struct statement statement;
        size = strcspn(script, ";");
        statement_parse(bytes_of(script, size), "d", fixture_dialect(false), &statement);
        table = my_catalog_put(
            &catalog, &(struct catalog_table){{"d", arena_text(&catalog.arena, statement.clauses.items->table.name)},
                                              "InnoDB",
                                              "utf8mb4_bin"});
        if (!alter_table(&catalog, table, &statement))
            abort();
        statement_free(&statement);
    }
    link_list links;
    links_find(&catalog, table, (struct table_supply){0}, &catalog.arena, &links, NULL);
    struct schema *schema = my_state_describe(&catalog, table, &links, false, 0);
    my_catalog_free(&catalog);
    return schema;
}

static inline void fixture_spell(struct buffer *out, const struct fixture_table *table)
{
    buffer_printf(out, "create table %s (", table->name);
    for (uint32_t i = 0; i < table->count; i++)
        buffer_printf(out, "%sc%u %s not null", i ? ", " : "", i, table->columns[i].declared);
    if (table->key_count)
        buffer_printf(out, ", unique by_id (c0%s)", table->key_count > 1 ? ", c1" : "");
    if (table->parent)
        buffer_printf(out, ", foreign key (c0) references %s (c0) on delete cascade on update set null",
                      table->parent->name);
    buffer_puts(out, ");");
}

static inline struct schema *fixture_schema(const struct fixture_table *table)
{
    struct buffer script = {0};
    if (table->parent)
        fixture_spell(&script, table->parent);
    fixture_spell(&script, table);
    struct schema *schema = fixture_created(buffer_text(&script));
    buffer_free(&script);
    return schema;
}

static inline struct binlog *fixture_binlog(const char *from, bool mariadb)
{
    struct log_position position;
    log_position_parse(from, &position);
    struct binlog *binlog = binlog_create(&(struct binlog_origin){fixture_dialect(mariadb), "a", "d"}, &position);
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
    static const uint8_t start[] = {[8] = 1, [11] = 7, [13] = 4, 45, 0, 45, [20] = 'd', 0}; /* in utf8mb4 */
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
