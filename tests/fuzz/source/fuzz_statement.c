/*
 * Any text as statements, carried out on a table with a parent. Bytes past ASCII stand for phrases, so that the fuzzer
 * gets deep into the grammar, unless the first byte, which also picks the dialect, says to take them as they are.
 */
#include "base/utf8.h"
#include "source/binlog_fixture.h"
#include "source/mysql/evolution.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char phrases[] =
    "alter table t|create|drop|rename|truncate|repair|table|index|database|or replace|if exists|if not exists|add|"
    "modify|change|column|constraint|primary key|foreign key|cascade|partition|exchange|convert|with|to|on|first|"
    "after|engine|comment|default|alter|set statement|for|insert|update|mysql.|xa|commit|rollback|savepoint|"
    "/*!50100|/*M!100100|*/|wait|ignore|optimize|by|alter table p|create table _t_gho|alter table _t_gho|like t|"
    "rename table t to o, _t_gho to t|unique|references p (id)|on delete cascade|set null|not null|auto_increment|"
    "as|charset|collate|latin1|utf8_bin|binary|unsigned|zerofill|int|decimal|float|bit|year|datetime|timestamp|"
    "time|varchar|text|blob|enum|set|json|serial|national|('a','b')|'2024-01-02 03:04:05.6'|(9)|id|";

static void append_phrase(struct buffer *out, unsigned number)
{
    const char *at = phrases;
    while (number--)
        at = strchr(at, '|')[1] ? strchr(at, '|') + 1 : phrases;
    buffer_printf(out, " %.*s ", (int)strcspn(at, "|"), at);
}

/* The new schema must be usable, and keep the rules of an EVENT_SCHEMA. */
static void check_event(const struct event *event)
{
    const struct schema *schema = event->schema;
    struct table_state state;
    struct error err;
    if (!my_state_parse(schema, &state, &err) || schema->problem || (event->effect && !event->text))
        abort();
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct column *column = event->batch ? &event->batch->columns[i] : NULL;
        if (schema_find_id(schema, schema->fields[i].id, 0) != i || (column && column->count != 1))
            abort();
        if (column && column->type.kind == TYPE_STRING &&
            utf8_valid_prefix(column_bytes(column, 0)) != column_bytes(column, 0).size)
            abort();
    }
    my_state_free(&state);
}

static void run(struct bytes spelled, struct dialect dialect, const struct schema **table)
{
    /* An exact copy, so that the sanitizer sees any read past its end. */
    uint8_t *text = memcpy(memory_alloc(spelled.size), spelled.data, spelled.size);
    struct statement statement;
    statement_parse(bytes_of(text, spelled.size), "d", dialect, &statement);
    if (statement.kind == STATEMENT_DEFINITION && statement.clauses.count &&
        utf8_valid_prefix(spelled) == spelled.size) {
        struct event event = evolution_by_statement(*table, &statement, (struct table_supply){0}).event;
        if (event.schema) {
            check_event(&event);
            schema_release(*table);
            *table = schema_retain(event.schema);
        }
        event_free(&event);
    }
    statement_free(&statement);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct schema *first;
    if (!size)
        return 0;
    if (!first)
        first = fixture_created("create table p (id int primary key, a int);"
                                "create table t (id int primary key, a int unique, b text, c enum('a'), g int as (a),"
                                " foreign key (a) references p (id) on delete cascade);");
    const struct schema *table = schema_retain(first);
    struct dialect dialect = fixture_dialect(data[0] & 1);
    dialect.ansi_quotes = data[0] & 2;
    dialect.no_backslash_escapes = data[0] & 4;
    dialect.strict = dialect.folds_names = data[0] & 16;
    struct buffer spelled = {0};
    for (size_t i = 1; i <= size; i++) {
        if (i == size || data[i] == '|') {
            run(bytes_of(buffer_text(&spelled), spelled.size), dialect, &table);
            spelled.size = 0;
        } else if (data[i] < 0x80 || data[0] & 8) {
            buffer_u8(&spelled, data[i]);
        } else {
            append_phrase(&spelled, data[i] - 0x80U);
        }
    }
    buffer_free(&spelled);
    schema_release(table);
    return 0;
}
