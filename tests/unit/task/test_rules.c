#include "base/buffer.h"
#include "load.h"

/* The rule begins on line 4, and `lines` on line 5. */
#define RULE_WITH(lines) ENDS "tables:\n- match: '*'\n  " lines
#define ALL_WITH(keys) "tables=[{match: '*', " keys "}]"

/* What differs from a table that no rule matches. */
static void spell_rules(const struct rules *rules, struct buffer *out)
{
    buffer_printf(out, "%s|%s%s", rules->space, rules->name, rules->merged ? " merged" : "");
    if (rules->write != WRITE_MIRROR)
        buffer_printf(out, " %s", write_mode_names[rules->write]);
    if (rules->operations != OPERATION_ALL)
        buffer_printf(out, " operations=%u", rules->operations);
    for (size_t i = 0; i < rules->key_count; i++)
        buffer_printf(out, " key:%s", rules->key[i]);
    for (size_t i = 0; i < rules->types.count; i++)
        buffer_printf(out, " %s:%s", rules->types.items[i].name, type_name(rules->types.items[i].type).text);
    for (size_t i = 0; i < rules->partition_count; i++)
        buffer_printf(out, " %s[%u]<%s>", transform_name(rules->partitions[i].transform),
                      rules->partitions[i].parameter, rules->partitions[i].column);
    for (unsigned i = 0; i < SYSTEM_COUNT; i++)
        if (rules->system_fields[i])
            buffer_printf(out, " %s=%s", system_field_names[i], rules->system_fields[i]);
    for (unsigned i = 0; i < DDL_COUNT; i++)
        if (rules->ddl[i] != (i == DDL_DROP_TABLE ? DDL_IGNORE : DDL_APPLY))
            buffer_printf(out, " %s=%s", ddl_kind_names[i], ddl_policy_names[rules->ddl[i]]);
}

static void assert_rules(const struct task *task, const char *space, const char *name, const char *expected)
{
    struct arena arena = {0};
    struct buffer text = {0};
    struct rules rules = task_rules(task, &task->connections[0], space, name, &arena);
    spell_rules(&rules, &text);
    assert_string_equal(buffer_text(&text), expected);
    buffer_free(&text);
    arena_free(&arena);
}

static void test_rules_apply_in_order(void **state)
{
    (void)state;
    struct task *task =
        load(ENDS "ddl: {truncate: stop, drop_column: stop}\n"
                  "tables:\n"
                  "  - {match: [orders, public.orders], types: {id: long, total: string}, key: [a], partition_by: a}\n"
                  "  - {match: '*.*', into: 'raw_{schema}.{table}', system_fields: [op, event_time]}\n"
                  "  - {match: '/shop_\\d+\\.orders_\\d+/', merge_into: shop.orders}\n"
                  "  - {match: shop_9.*, into: 'apart.{table}'}\n"
                  "  - {match: 'public.audit_*', write: append, operations: [insert]}\n"
                  "  - {match: audit_2, write: Mirror, operations: [DELETE, update]}\n"
                  "  - match: public.orders\n"
                  "    key: [id, region]\n"
                  "    types: {total: 'decimal(18,2)', a.b: int}\n"
                  "    partition_by: ['day(created_at)', region]\n"
                  "    system_fields: {op: change, table: origin}\n"
                  "    ddl: {drop_column: ignore, drop_table: apply}\n"
                  "  - {match: old.orders, key: [], partition_by: [], ddl.truncate: apply}\n",
             NULL);
#define USUAL " op=_calve_op event_time=_calve_event_time"
#define STOPS " drop_column=stop truncate=stop"
    assert_rules(task, "v1.2", "a.b", "raw_v1.2|a.b" USUAL STOPS);
    assert_rules(task, "shop_1", "orders_7", "shop|orders merged" USUAL " shard=_calve_shard" STOPS);
    assert_rules(task, "shop_9", "orders_7", "apart|orders_7" USUAL STOPS);
    assert_rules(task, "public", "audit_1", "raw_public|audit_1 append operations=1" USUAL STOPS);
    assert_rules(task, "public", "audit_2", "raw_public|audit_2 operations=6" USUAL STOPS);
    assert_rules(task, "old", "orders", "raw_old|orders id:long total:string" USUAL " drop_column=stop");
    assert_rules(task, "public", "orders",
                 "raw_public|orders key:id key:region id:long total:decimal(18,2) a.b:int day[0]<created_at> "
                 "identity[0]<region> table=origin op=change event_time=_calve_event_time drop_column=ignore "
                 "truncate=stop drop_table=apply");
    task_free(task);
}

static void test_spellings(void **state)
{
    (void)state;
    static const struct {
        const char *setting, *rules;
    } cases[] = {
        {"name=a", "s|t key:replaced"},
        {"tables=", "s|t"},
        {"tables=[]", "s|t"},
        {"tables=null", "s|t"},
        {"ddl.add_column=Stop", "s|t key:replaced add_column=stop"},
        {"ddl={rename_table: ignore}", "s|t key:replaced rename_table=ignore"},
        {"tables=[{\"match\": [\"t\"], \"types\": {}, \"ddl\": null, \"key\": \"id\"}]", "s|t key:id"},
        {ALL_WITH("into: '{connection}_{DATABASE}.{schema}_{table}'"), "default_shop|s_t"},
        {ALL_WITH("into: '\"a.b\".\"{table} \"\"x\"\"\"_{table}'"), "a.b|{table} \"x\"_t"},
        {ALL_WITH("into: 'a.${CALVE_TEST_NAME}_{table}'"), "a|named_t"},
        {ALL_WITH("write: soft_delete"), "s|t soft_delete deleted=_calve_deleted"},
        {ALL_WITH("write: changelog, system_fields: {op: kind}"),
         "s|t changelog sequence=_calve_sequence op=kind before=_calve_before after=_calve_after"},
        {ALL_WITH("types: {a: BIGINT, b: 'Numeric ( 9 , 2 )', c: decimal(5), d: double precision, e: Array<Text>}"),
         "s|t a:long b:decimal(9,2) c:decimal(5,0) d:double e:list<string>"},
        {ALL_WITH("types: {a: timestamp with time zone, b: TIMESTAMP_NTZ, c: 'list< numeric(38, 38) >', d: bool}"),
         "s|t a:timestamptz b:timestamp c:list<decimal(38,38)> d:boolean"},
        {ALL_WITH("partition_by: [' Bucket ( 16 , id ) ', 'truncate(id, 4)', hours(at), 'my id', identity(id)]"),
         "s|t bucket[16]<id> truncate[4]<id> hour[0]<at> identity[0]<my id> identity[0]<id>"},
        {ALL_WITH("partition_by: ['\"f(x)\"', 'year(\"a,\"\"b\")', 'bucket(2, 2024)', day]"),
         "s|t identity[0]<f(x)> year[0]<a,\"b> bucket[2]<2024> identity[0]<day>"},
    };
    setenv("CALVE_TEST_NAME", "named", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct task *task = load(ENDS "tables: [{match: t, key: replaced}]", cases[i].setting);
        assert_rules(task, "s", "t", cases[i].rules);
        task_free(task);
    }

    struct task *task =
        load("source.urls.east: flat://h/all\ntarget.url: lake", ALL_WITH("into: '{connection}.{database}'"));
    assert_rules(task, "shop_1", "t", "east|shop_1");
    task_free(task);
}

static void test_every_policy_has_its_key(void **state)
{
    (void)state;
    for (unsigned kind = 0; kind < DDL_COUNT; kind++) {
        char *setting = text_format("ddl.%s=stop", ddl_kind_names[kind]);
        char *expected = text_format("s|t %s=stop", ddl_kind_names[kind]);
        struct task *task = load(ENDS, setting);
        assert_rules(task, "s", "t", expected);
        task_free(task);
        free(expected);
        free(setting);
    }
    struct task *divert = load(ENDS, "runtime.on_bad_row=divert"), *skip = load(ENDS, "runtime.on_bad_row=skip");
    assert_true(divert->on_bad_row == BAD_ROW_DIVERT && skip->on_bad_row == BAD_ROW_SKIP);
    task_free(divert);
    task_free(skip);
}

static void test_a_lost_log_stops_a_task_that_keeps_the_past(void **state)
{
    (void)state;
    static const struct {
        const char *content, *setting;
        bool resync;
    } cases[] = {
        {RULE_WITH("merge_into: a.b"), NULL, true},
        {RULE_WITH("operations: [insert, update, delete]"), NULL, true},
        {RULE_WITH("operations: [insert, update]"), NULL, false},
        {RULE_WITH("write: soft_delete"), NULL, false},
        {RULE_WITH("write: changelog"), NULL, false},
        {RULE_WITH("write: append"), NULL, false},
        {RULE_WITH("write: append"), "source.on_log_lost=resync", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct task *task = load(cases[i].content, cases[i].setting);
        assert_int_equal(task->resync_on_log_lost, cases[i].resync);
        task_free(task);
    }
}

static void test_refusals(void **state)
{
    (void)state;
    static const struct {
        const char *content, *message;
    } cases[] = {
        {ENDS "tables: [orders]", "line 3: tables must be a list of rules"},
        {ENDS "tables:\n  match: orders", "line 3: tables must be a list of rules"},
        {ENDS "tables:\n- {match: a}\n- b", "line 5: each entry of tables must hold keys"},
        {ENDS "tables: &a [*a]", "each entry of tables must hold keys"},
        {ENDS "tables: &a [{match: *a}]", "longer than 256 bytes"},
        {ENDS "tables:\n- {match: a}\n- write: append", "line 5: this rule has no match"},
        {ENDS "tables: [{match: []}]", "match: it is empty"},
        {ENDS "tables: [{match:a}]", "match must be followed by a colon and a space"},
        {ENDS "tables:\n- match:\n  - a\n  - /(/", "line 6: match: the pattern '/(/'"},
        {RULE_WITH("match: b"), "line 5: tables.match is given twice"},
        {RULE_WITH("partition: a"),
         "line 5: unknown key 'partition' in a rule. The nearest valid key is 'partition_by'"},
        {RULE_WITH("steps:\n  - mask: {column: a, secret: " SECRET "}"), "line 6: mask: it needs a method"},
        {RULE_WITH("steps: {drop: [note]}"), "steps must be a list"},
        {RULE_WITH("steps: drop"), "steps must be a list"},
        {RULE_WITH("into:"), "line 5: into has no value"},
        {RULE_WITH("into: {table}"), "into has the wrong form. Write it as  into: 'raw_{schema}.{table}'"},
        {RULE_WITH("into: [a.b]"), "into has the wrong form"},
        {RULE_WITH("into: ''"), "into: a value is empty"},
        {RULE_WITH("into: orders"), "line 5: into: it has no dot"},
        {RULE_WITH("into: a."), "a name is missing"},
        {RULE_WITH("into: a. b"), "begins or ends with a space"},
        {RULE_WITH("into: a.b.c"), "it has a second dot"},
        {RULE_WITH("into: a.\"b"), "a double quote is not closed"},
        {RULE_WITH("into: \"a.\\x01\""), "control character"},
        {RULE_WITH("into: a.{tabel}"), "{tabel} is no placeholder"},
        {RULE_WITH("into: a.{table"), "{table is no placeholder"},
        {RULE_WITH("into: a.${table}"), "line 5: into: the environment variable table is not set"},
        {RULE_WITH("into: db://u:" SECRET "@h.com/a"), "it is a URL"},
        {RULE_WITH("into: a.b\n  merge_into: a.b"), "line 6: merge_into: a rule takes into or merge_into"},
        {RULE_WITH("key: [a, b, a]"), "key: a is listed twice"},
        {RULE_WITH("key: {a: b}"), "key has the wrong form"},
        {RULE_WITH("types: long"), "types has the wrong form"},
        {RULE_WITH("types: {a}"), "types.a has no value"},
        {RULE_WITH("types: {'': int}"), "types. has the wrong form"},
        {RULE_WITH("types:\n    a: int\n    b: uuid"), "line 7: types.b: 'uuid' is no type. Use boolean, int"},
        {RULE_WITH("types: {a: decimal(18,2)}"), "a value with a comma needs single quotes"},
        {RULE_WITH("types: {a: 'decimal(39,2)'}"), "with p from 1 to 38"},
        {RULE_WITH("types: {a: 'decimal(1 8,2)'}"), "with p from 1 to 38"},
        {RULE_WITH("types: {a: numeric}"), "Write 'decimal(p,s)'"},
        {RULE_WITH("types: {a: list<list<int>>}"), "is no type"},
        {RULE_WITH("partition_by:\n  - a\n  - week(b)"), "line 7: partition_by: 'week(b)': there is no such transform"},
        {RULE_WITH("partition_by: [bucket(16, id)]"), "a value with a comma needs single quotes"},
        {RULE_WITH("partition_by: bucket(id)"), "bucket takes a whole number from 1 to 2147483647"},
        {RULE_WITH("partition_by: bucket(0, id)"), "bucket takes a whole number"},
        {RULE_WITH("partition_by: truncate(-1, id)"), "truncate takes a whole number"},
        {RULE_WITH("partition_by: truncate(1.5, id)"), "truncate takes a whole number"},
        {RULE_WITH("partition_by: bucket(2147483648, id)"), "bucket takes a whole number"},
        {RULE_WITH("partition_by: day(4, at)"), "day takes one column"},
        {RULE_WITH("partition_by: day()"), "a name or a number is missing"},
        {RULE_WITH("partition_by: a, b"), "more than one term"},
        {RULE_WITH("partition_by: day(a), b"), "one transform of one column"},
        {RULE_WITH("partition_by: bucket(4, day(a))"), "one transform of one column"},
        {RULE_WITH("partition_by: [a, identity(a)]"), "'a' and 'identity(a)' split one column in the same way"},
        {RULE_WITH("partition_by: [year(a), hour(a)]"), "split one column in the same way"},
        {RULE_WITH("write: soft-delete"), "The nearest is 'soft_delete'"},
        {RULE_WITH("operations: []"), "line 5: operations: it is empty"},
        {RULE_WITH("operations: [truncate]"), "'truncate' is not one of: insert, update, delete"},
        {RULE_WITH("system_fields: [eventtime]"), "The nearest is 'event_time'"},
        {RULE_WITH("system_fields: [shard]"), "and shard with merge_into"},
        {RULE_WITH("system_fields: [op, {table: t}]"), "system_fields has the wrong form"},
        {RULE_WITH("system_fields: {op: a, table: A}"), "A is already the column of the system field op"},
        {RULE_WITH("system_fields: {op: _calve_shard}"), "already the column of the system field shard"},
        {RULE_WITH("system_fields: {op: a}\n- {match: b, system_fields: {after: a}}"),
         "line 6: system_fields.after: a is"},
        {RULE_WITH("ddl: stop"), "ddl has the wrong form"},
        {RULE_WITH("ddl: {drop_colum: stop}"), "The nearest is 'drop_column'"},
        {RULE_WITH("ddl: {truncate: fail}"), "ddl.truncate: 'fail' is not one of: apply, ignore, stop"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(bytes_of_text(cases[i].content), NULL, cases[i].message);
    assert_refused(bytes_of_text(ENDS), "tables=[{match: a", "the command line: not valid YAML");
    assert_refused(bytes_of_text(ENDS), "tables={match: a}", "the command line: tables must be a list of rules");
    assert_refused(bytes_of_text(ENDS), ALL_WITH("writ: append"), "the command line: unknown key 'writ'");
}

static void test_matched_names_must_exist(void **state)
{
    (void)state;
    schema_list tables = {0};
    ARRAY_PUSH(tables, schema_create("public", "orders", 1));
    const char *content = ENDS "tables:\n- match: [orders, public.orders, 'later_*']\n- match: public.lines";
    struct error err;
    struct task *task = load(content, NULL);
    assert_false(task_check_names(task, &tables, &err));
    assert_true(err.kind == ERROR_USAGE && strstr(err.message, "line 5: a rule names the table public.lines"));
    task_free(task);

    task = load(content, "source.exclude=lines");
    assert_ok(task_check_names(task, &tables, &err));
    task_free(task);
    schema_list_clear(&tables);
}

static void test_a_rule_for_each_of_many_tables(void **state)
{
    (void)state;
    struct buffer content = {0};
    buffer_puts(&content, ENDS "tables:\n");
    for (int i = 0; i < 20000; i++)
        buffer_printf(&content, "- {match: s.t%d, key: k%d}\n", i, i);
    struct task *task = load(buffer_text(&content), NULL);
    for (int i = 0; i < 20000; i += 4) {
        char name[16], expected[40];
        snprintf(name, sizeof name, "t%d", i);
        snprintf(expected, sizeof expected, "s|t%d key:k%d", i, i);
        assert_rules(task, "s", name, expected);
    }
    task_free(task);

    buffer_puts(&content, "- {match: one_more}\n");
    assert_refused(buffer_bytes(&content), NULL, "line 20004: there may be at most 20000 rules");
    buffer_free(&content);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rules_apply_in_order),
        cmocka_unit_test(test_spellings),
        cmocka_unit_test(test_every_policy_has_its_key),
        cmocka_unit_test(test_a_lost_log_stops_a_task_that_keeps_the_past),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_matched_names_must_exist),
        cmocka_unit_test(test_a_rule_for_each_of_many_tables),
    };
    return cmocka_run_group_tests(tests, enter_folder, test_folder_remove);
}
