#include "task/keys.h"

#include "base/words.h"
#include "task/task.h"

#define DAY_MS (INT64_C(24) * 3600 * 1000)

#define POLICIES "apply|ignore|stop"

/* Choices that stand for an enum are in its order. */
const struct option task_keys[] = {
    {"name", OPTION_TEXT, NULL,
     "The task's name in its target: up to 57 lower-case letters, digits and underscores. By default, the source's "
     "kind and database."},

    {"source.url", OPTION_TEXT, NULL, "The database to read. Required, unless there is source.urls."},
    {"source.urls", OPTION_MAP, NULL,
     "Several databases of one kind, each under a label of letters, digits, _ and -. The other source keys apply to "
     "each."},
    {"source.password", OPTION_SECRET, NULL,
     "The password, which needs no escaping here. A file that it names is read again for each connection."},
    {"source.options", OPTION_MAP, NULL, "Connection settings for the driver, such as those for TLS."},
    {"source.include", OPTION_LIST, "*.*", "Patterns of the tables to sync. Tables that match later join."},
    {"source.exclude", OPTION_LIST, NULL, "Patterns of tables to leave out, even if they are included."},
    {"source.keys", OPTION_CHOICE, "any", "Selects tables by whether they have a key.", "any|with|without"},
    {"source.read", OPTION_CHOICE, "full+incremental",
     "Copy and then follow the log; only copy, which leaves nothing in the source; or only follow. Kafka is always "
     "only followed.",
     "full+incremental|full|incremental"},
    {"source.start", OPTION_TEXT, NULL,
     "Where a task that only follows the log begins: now or, on MySQL, MongoDB, Oracle and Kafka, earliest, a time or "
     "a position. By default now, but earliest for Kafka."},
    {"source.on_log_lost", OPTION_CHOICE, NULL,
     "What to do when the source's log no longer reaches back to the task's position. By default resync, but stop for "
     "a task that only follows the log, or has a rule that keeps changes or deleted rows.",
     "resync|stop"},
    {"source.method", OPTION_CHOICE, NULL,
     "How changes are found: in the log, or by queries that need only the right to read. By default log, but poll for "
     "an odbc: source.",
     "log|poll"},
    {"source.poll.column", OPTION_LIST, NULL,
     "For polling: the timestamp or counter that every insert and update raises. Of several, each table uses the first "
     "that it has."},
    {"source.poll.interval", OPTION_DURATION, "10s", "How often each table is polled.", NULL, 10, DAY_MS},
    {"source.poll.rows", OPTION_COUNT, "10000",
     "The rows that one query of a poll reads, and then all that share the last one's value.", NULL, 1, 100000000},
    {"source.poll.overlap", OPTION_DURATION, "1m",
     "How long polls keep looking for rows that commit late, beyond the open transactions that the source shows.", NULL,
     0, 7 * DAY_MS},
    {"source.poll.compare_interval", OPTION_DURATION, "10m",
     "How often a polled table is compared with its target, which finds deleted rows.", "never", 10, 366 * DAY_MS},
    {"source.poll.compare", OPTION_CHOICE, "keys",
     "What that reads: keys with the polling column, or all values, which also finds updates that left the column "
     "alone.",
     "keys|values"},
    {"source.copy.connections", OPTION_COUNT, "auto",
     "Connections that copy at once. Automatically, one for each processor, from 2 to 8, and no more than one for each "
     "64 MiB of memory.",
     "auto", 1, 64},
    {"source.copy.rate", OPTION_COUNT, "unlimited", "The most rows a second that copies read, all together.",
     "unlimited", 1, 1000000000},
    {"source.copy.chunk_size", OPTION_SIZE, "128MiB",
     "How much of a table one query copies; eight times this for a partitioned target. An interrupted copy resumes by "
     "chunks.",
     NULL, 8 * KIB, INT64_C(1) << 40},

    {"target.url", OPTION_TEXT, NULL,
     "Where the copies go: a database's URL, or a folder or s3:// URL for an Iceberg lake. A relative path starts at "
     "the current directory. Required."},

    {"tables", OPTION_RULES, NULL, "Where tables go, and in what form. Every rule that matches applies, in order."},

    {"ddl.create_table", OPTION_CHOICE, "apply", "On a new table: copy it, leave it out, or stop the task.", POLICIES},
    {"ddl.add_column", OPTION_CHOICE, "apply", "On a new column: add it, leave it out, or stop the task.", POLICIES},
    {"ddl.drop_column", OPTION_CHOICE, "apply",
     "On a dropped column: drop it, keep it and write NULL, or stop the task.", POLICIES},
    {"ddl.rename_column", OPTION_CHOICE, "apply",
     "On a renamed column: rename it, keep its old name, or stop the task.", POLICIES},
    {"ddl.change_type", OPTION_CHOICE, "apply",
     "On a column's new type: take it, convert values to the old one, or stop the task.", POLICIES},
    {"ddl.rename_table", OPTION_CHOICE, "apply", "On a renamed table: rename it, keep its old name, or stop the task.",
     POLICIES},
    {"ddl.truncate", OPTION_CHOICE, "apply", "On a truncate: remove the rows, keep them, or stop the task.", POLICIES},
    {"ddl.drop_partition", OPTION_CHOICE, "apply",
     "On a dropped partition: copy the table again, keep the rows, or stop the task.", POLICIES},
    {"ddl.drop_table", OPTION_CHOICE, "ignore", "On a dropped table: drop it, keep it, or stop the task.", POLICIES},

    {"runtime.checkpoint_interval", OPTION_DURATION, "10s", "How often changes are published.", NULL, 1, DAY_MS},
    {"runtime.threads", OPTION_COUNT, "auto",
     "Threads that write to the target. Automatically, one for each processor.", "auto", 1, 1024},
    {"runtime.memory", OPTION_SIZE, "512MiB", "The memory budget of the task, or of each of its parts.", NULL, 64 * MIB,
     INT64_C(1) << 44},
    {"runtime.shares", OPTION_COUNT, "auto",
     "How many shares a new task is divided into, which is the most parts that can follow its log. Automatically, as "
     "many as it has parts at its first start.",
     "auto", 1, 256},
    {"runtime.on_bad_row", OPTION_CHOICE, "block",
     "On a value that its column cannot hold: block that table and go on with the others, stop the task, leave the row "
     "out and record it in the table of rejects, or just leave it out.",
     "block|stop|divert|skip"},
    {"runtime.max_restarts", OPTION_COUNT, "10", "Restarts in a row without progress, before the task fails.", NULL, 0,
     1000000000},

    {"verify.schedule", OPTION_TEXT, NULL, "For a server: when to verify the task, as in crontab and in UTC."},
    {"verify.repair", OPTION_CHOICE, "false", "Whether that also repairs.", "false|true"},
    {"verify.depth", OPTION_CHOICE, "values", "What that compares.", "counts|keys|values"},
    {"alerts", OPTION_RULES, NULL, "For a server: when to notify whom."},
    {0},
};

const struct option rule_keys[] = {
    {"match", OPTION_LIST, NULL, "Patterns of the source tables that the rule is for. Required."},
    {"into", OPTION_TEXT, NULL,
     "The target's namespace.table, which may hold {connection}, {database}, {schema} and {table}. By default, the "
     "source's two names."},
    {"merge_into", OPTION_TEXT, NULL, "The same, for a target that several source tables share."},
    {"key", OPTION_LIST, NULL, "The columns that readers are told identify a row. By default, the source's key."},
    {"types", OPTION_MAP, NULL, "Target types by column. A value that does not fit exactly is a bad row."},
    {"type_map", OPTION_MAP, NULL,
     "Target types for all other columns, by the source's type as the preview shows it. A name may end in *."},
    {"partition_by", OPTION_LIST, NULL,
     "Columns, or year, month, day or hour(column), bucket(16, column) and truncate(4, column)."},
    {"write", OPTION_CHOICE, "mirror",
     "Hold the source's rows; those and the deleted ones; a row for each change; or the new row of each insert and "
     "update.",
     "mirror|soft_delete|changelog|append"},
    {"operations", OPTION_LIST, NULL, "Which of insert, update and delete are followed. By default, all."},
    {"system_fields", OPTION_MAP, NULL,
     "Columns to add, from connection, database, schema, table, sequence, op, event_time, processed_time, before and "
     "after. A list names each _calve_ and the field, and a map gives the names."},
    {"ddl", OPTION_MAP, NULL, "Policies for schema changes, over those of the task."},
    {"steps", OPTION_RULES, NULL,
     "What is done to each row, in order: filter, mask, replace, parse_json, assign, rename, drop and keep."},
    {0},
};

const char *key_form(const struct option *option, struct arena *arena)
{
    static const char *const kinds[] = {
        [OPTION_TEXT] = "text", [OPTION_SECRET] = "secret",       [OPTION_COUNT] = "number",
        [OPTION_SIZE] = "size", [OPTION_DURATION] = "duration",   [OPTION_LIST] = "list",
        [OPTION_MAP] = "map",   [OPTION_RULES] = "list of rules",
    };
    if (option->kind == OPTION_CHOICE)
        return words_list(arena, option->words);
    return option->words ? arena_format(arena, "%s or %s", kinds[option->kind], option->words) : kinds[option->kind];
}

static void print_wrapped(const char *text, FILE *out)
{
    enum {
        INDENT = 6,
        WIDTH = 100
    };
    while (*text) {
        size_t size = strlen(text);
        const char *space = size > WIDTH - INDENT ? memrchr(text, ' ', WIDTH - INDENT + 1) : NULL;
        if (space)
            size = (size_t)(space - text);
        fprintf(out, "%*s%.*s\n", INDENT, "", (int)size, text);
        text += size + (space != NULL);
    }
}

static void print_row(const struct option *option, const char *form, FILE *out)
{
    fprintf(out, "| `%s` | %s | ", option->key, form);
    if (option->fallback)
        fprintf(out, "`%s` ", option->fallback);
    fputs("| ", out);
    for (const char *at = option->help; *at; at++)
        fprintf(out, *at == '|' ? "\\%c" : "%c", *at);
    fputs(" |\n", out);
}

static void print_group(const struct key_group *group, bool markdown, struct arena *arena, FILE *out)
{
    const char *gap = group->keys == task_keys ? "" : "\n";
    if (markdown)
        fprintf(out, "%s### Keys of %s\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n", gap, group->title);
    else
        fprintf(out, "%sKeys of %s:\n", gap, group->title);

    for (const struct option *option = group->keys; option->key; option++) {
        if (markdown) {
            print_row(option, key_form(option, arena), out);
            continue;
        }
        fprintf(out, "  %s (%s%s%s)\n", option->key, key_form(option, arena), option->fallback ? "; default " : "",
                option->fallback ? option->fallback : "");
        print_wrapped(option->help, out);
    }
}

static bool have_same_keys(const struct option *a, const struct option *b)
{
    while (a->key && b->key && text_equal(a->key, b->key) && text_equal(a->help, b->help) &&
           text_equal(a->fallback, b->fallback) && text_equal(a->words, b->words))
        a++, b++;
    return !a->key && !b->key;
}

const struct key_group *key_groups(const struct drivers *drivers, struct arena *arena)
{
    ARRAY(struct key_group) all = {0};
    ARRAY_PUSH(all, (struct key_group){"every task", task_keys});
    ARRAY_PUSH(all, (struct key_group){"each rule", rule_keys});
    for (const struct source_driver *const *source = drivers->sources; *source; source++)
        ARRAY_PUSH(all, (struct key_group){arena_format(arena, "%s sources", (*source)->name), (*source)->options});
    for (const struct target_driver *const *target = drivers->targets; *target; target++)
        ARRAY_PUSH(all, (struct key_group){arena_format(arena, "%s targets", (*target)->name), (*target)->options});

    struct key_group *groups = arena_alloc(arena, all.count + 1, sizeof *groups);
    size_t count = 0;
    for (const struct key_group *group = all.items; group < all.items + all.count; group++) {
        if (!group->keys || !group->keys->key)
            continue;
        if (!count || !have_same_keys(groups[count - 1].keys, group->keys)) {
            groups[count++] = *group;
            continue;
        }
        const char *title = groups[count - 1].title;
        groups[count - 1].title =
            arena_format(arena, "%.*s, %s", (int)(strrchr(title, ' ') - title), title, group->title);
    }
    groups[count] = (struct key_group){0};
    free(all.items);
    return groups;
}

void task_print_keys(const struct drivers *drivers, bool markdown, FILE *out)
{
    struct arena arena = {0};
    for (const struct key_group *group = key_groups(drivers, &arena); group->keys; group++)
        print_group(group, markdown, &arena, out);
    arena_free(&arena);
}
