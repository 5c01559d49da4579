/*
 * Any text as a statement. Bytes past ASCII stand for keywords, so that the fuzzer gets deep into the grammar, unless
 * the first byte, which also picks the dialect, says to take them as they are.
 */
#include "base/buffer.h"
#include "source/mysql/statement.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const words[] = {
    "alter table t",
    "create",
    "drop",
    "rename",
    "truncate",
    "repair",
    "table",
    "index",
    "database",
    "or replace",
    "if exists",
    "if not exists",
    "add",
    "modify",
    "change",
    "column",
    "constraint",
    "primary key",
    "foreign key",
    "cascade",
    "partition",
    "exchange",
    "convert",
    "with",
    "to",
    "on",
    "first",
    "after",
    "engine",
    "comment",
    "default",
    "alter",
    "set statement",
    "for",
    "insert",
    "update",
    "mysql.",
    "xa",
    "commit",
    "rollback",
    "savepoint",
    "/*!50100",
    "/*M!100100",
    "*/",
    "wait",
    "ignore",
    "optimize",
    "by",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct buffer spelled = {0};
    for (size_t i = 1; i < size; i++) {
        if (data[i] < 0x80 || data[0] & 8)
            buffer_u8(&spelled, data[i]);
        else
            buffer_printf(&spelled, " %s ", words[data[i] % COUNT_OF(words)]);
    }
    uint8_t *text = memory_resize(spelled.data, spelled.size, 1);
    struct statement statement;
    statement_parse(bytes_of(text, spelled.size), "d", (struct dialect){data[0] & 1, 101100, data[0] & 2, data[0] & 4},
                    &statement);
    for (size_t i = 0; statement.kind == STATEMENT_DEFINITION && i < statement.clauses.count; i++) {
        const struct clause *clause = &statement.clauses.items[i];
        struct bytes definition = clause->definition;
        if (!clause->table.space || (!clause->table.name && clause->kind != CLAUSE_DROP_DATABASE) ||
            (definition.size &&
             (definition.data < text || definition.size > (size_t)(text + spelled.size - definition.data))))
            abort();
    }
    statement_free(&statement);
    free(text);
    return 0;
}
