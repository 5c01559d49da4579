#include "check.h"

#include "model/print.h"
#include "source/binlog_fixture.h"
#include "source/mysql/evolution.h"

#define PLAIN "create table t (id int primary key, a int, b varchar(9));"
#define FAMILY                                    \
    "create table p (id int primary key, n int);" \
    "create table t (id int primary key, up int, constraint f foreign key (up) references p (id) on delete cascade);"
#define SWAP ";rename table t to _t_del, _t_gho to t"

/* Each column as its id and name; then, if it is new, what old rows have. */
static void print_event(struct buffer *out, const struct schema *old, const struct evolution *evolution)
{
    const struct event *event = &evolution->event;
    const struct schema *schema = event->schema;
    bool is_rewritten = event->effect && !evolution->swapped;
    out->size = 0;
    buffer_puts(out, event->kind == EVENT_STALE ? "stale"
                     : is_rewritten             ? "rewritten"
                     : event->effect            ? "swapped "
                                                : "");
    for (uint32_t i = 0; schema && !is_rewritten && i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        buffer_printf(out, "%s%u%s%s", i ? " " : "", field->id, field->name, field->required ? "*" : "");
        if (schema_find_id(old, field->id, 0) < old->field_count)
            continue;
        const struct column *column = &event->batch->columns[i];
        buffer_puts(out, column->absent_count ? "=?" : column->null_count ? "" : "=");
        if (column->cells[0] == CELL_VALUE)
            print_cell(out, column, 0);
    }
}

/* Gives the table as the statements leave it, and prints the last one's event. */
static const struct schema *evolve(const char *created, const char *script, bool strict, struct buffer *out)
{
    const struct schema *table = fixture_created(created);
    struct dialect dialect = fixture_dialect(false);
    dialect.strict = strict;
    for (size_t size; *script; script += size + (script[size] == ';')) {
        struct statement statement;
        size = strcspn(script, ";");
        statement_parse(bytes_of(script, size), "d", dialect, &statement);
        struct evolution evolution = evolution_by_statement(table, &statement, (struct table_supply){0});
        struct event event = evolution.event;
        print_event(out, table, &evolution);
        if (event.schema) {
            schema_release(table);
            table = schema_retain(event.schema);
        }
        event_free(&event);
        statement_free(&statement);
    }
    return table;
}

static void assert_gives(const char *created, const char *script, bool strict, const char *expected)
{
    struct buffer out = {0};
    schema_release(evolve(created, script, strict, &out));
    if (!text_equal(buffer_text(&out), expected))
        fail_msg("%s %s gave: %s", created, script, buffer_text(&out));
    buffer_free(&out);
}

static void test_columns_keep_their_ids(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"alter table t change a b int, change b a varchar(9)", "1id* 2b 3a"},
        {"alter table t add x int after c, rename column a to c", "1id* 2c 4x 3b"},
        {"alter table t add x int first, modify b varchar(9) first, add (y int, z int)", "3b 4x 1id* 2a 5y 6z"},
        {"alter table t drop b, add b int", "1id* 2a 4b"},
        {"alter table t drop b;alter table t add b int", "1id* 2a 4b"},
        {"alter table t add if not exists a int, drop if exists x, drop if exists b", "1id* 2a"},
        {"alter table t drop primary key, add x int not null unique", "1id 2a 3b 4x*=0"},
        {"alter table t add index (a), comment 'x'", ""},
        {"alter table t drop x", "stale"},
        {"alter table t add x int, modify x bigint", "stale"},
        {"create table _t_gho like t;alter table _t_gho change a c bigint, add x int default 5" SWAP,
         "swapped 1id* 2c 3b 4x=5"},
        {"create table _t_gho (b varchar(9), id int primary key) charset utf8mb4" SWAP, "swapped 3b 1id*"},
        {"create table _t_gho like t;alter table _t_gho drop a;drop table _t_gho;create table _t_gho like t" SWAP,
         "swapped 1id* 2a 3b"},
        {"create table _t_gho like t;alter table _t_gho drop a, add a int" SWAP, "swapped 1id* 3b 4a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_gives(PLAIN, cases[i][0], true, cases[i][1]);
}

static void test_old_rows_get_a_constant_only_if_it_is_sure(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"decimal(6,2) default -1.5", "=-1.50"},
        {"decimal(6,2) default 1.555", "=?"},
        {"int default (1)", "=?"},
        {"int default 1e3", "=?"},
        {"bool not null default true", "=1"},
        {"int not null", "=0"},
        {"char(5) default 'a  '", "=a"},
        {"varchar(5) default 'a' 'b'", "=?"},
        {"varchar(5) default 'a\\_'", "=a\\_"},
        {"enum('x','y') not null", "=x"},
        {"enum('x','y') default 'Y'", "=?"},
        {"enum('2','1') default 1", "=?"},
        {"set('x','y') default 'x,y'", "=x,y"},
        {"set('x','y') default 'y,x'", "=?"},
        {"date default '24-01-02'", "=?"},
        {"date default '2024-01-02'", "=2024-01-02"},
        {"date not null", ""},
        {"timestamp default '2024-01-02'", "=?"},
        {"time(2) default '01:02:03.4'", "=01:02:03.40"},
        {"bit(3) default b'10'", "=010"},
        {"json not null", "=?"},
        {"int as (id + 1)", "=?"},
        {"int auto_increment unique", "=?"},
        {"year default 24", "=?"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *statement = text_format("alter table t add x %s", cases[i][0]);
        char *expected = text_format("1id* 2x%s", cases[i][1]);
        assert_gives("create table t (id int primary key);", statement, true, expected);
        free(statement);
        free(expected);
    }
}

static void test_values_are_kept_only_where_that_is_proven(void **state)
{
    (void)state;
    enum {
        NEVER,
        IF_STRICT,
        ALWAYS
    };
    static const struct {
        const char *from, *to;
        int kept;
    } cases[] = {
        {"int", "bigint", ALWAYS},
        {"int unsigned", "int", IF_STRICT},
        {"int", "bigint unsigned", IF_STRICT},
        {"int", "int not null", IF_STRICT},
        {"timestamp", "timestamp not null", NEVER},
        {"int not null", "int auto_increment", NEVER},
        {"int auto_increment", "bigint auto_increment", ALWAYS},
        {"decimal(5,2)", "numeric(9,2)", ALWAYS},
        {"decimal(5,2)", "decimal(9,1)", NEVER},
        {"float", "real", ALWAYS},
        {"varchar(9)", "varchar(8)", NEVER},
        {"varchar(9)", "char(9)", NEVER},
        {"char(9)", "varchar(9)", ALWAYS},
        {"varchar(64)", "tinytext", NEVER},
        {"varchar(63)", "tinytext", ALWAYS},
        {"text charset latin1", "text", NEVER},
        {"nvarchar(9)", "varchar(9)", ALWAYS},
        {"varchar(9)", "nvarchar(9)", NEVER},
        {"binary(2)", "binary(3)", NEVER},
        {"enum('a','b')", "enum('b','c','a')", ALWAYS},
        {"enum('a','b')", "enum('a','B')", NEVER},
        {"set('a','b')", "set('a','b','c')", ALWAYS},
        {"set('a','b')", "set('b','a')", NEVER},
        {"datetime", "datetime(3)", ALWAYS},
        {"time", "time(3)", NEVER},
        {"int as (1)", "int as (2)", NEVER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *created = text_format("create table t (x %s);", cases[i].from);
        char *statement = text_format("alter table t modify x %s", cases[i].to);
        assert_gives(created, statement, true, cases[i].kept >= IF_STRICT ? "1x" : "rewritten");
        assert_gives(created, statement, false, cases[i].kept == ALWAYS ? "1x" : "rewritten");
        free(created);
        free(statement);
    }
}

static void test_a_child_follows_its_parent(void **state)
{
    (void)state;
    struct buffer out = {0};
    const struct schema *table = evolve(
        FAMILY, "alter table p add x int first, rename column id to k, rename q;alter table t change up top int first",
        true, &out);
    struct schema *fresh = fixture_created("create table q (x int, k int primary key, n int);"
                                           "create table t (top int, id int primary key, constraint f foreign key "
                                           "(top) references q (k) on delete cascade);");
    assert_string_equal(buffer_text(&out), "2top 1id*");
    assert_true(my_state_same(table, fresh));
    schema_release(table);
    schema_release(fresh);
    buffer_free(&out);
    assert_gives(FAMILY, "alter table t drop foreign key f", true, "1id* 2up");
    assert_gives(FAMILY, "alter table t add foreign key (up) references unknown (id) on delete cascade", true,
                 "rewritten");
}

static void test_a_shadow_with_a_cascade_of_its_own_is_not_as_the_log_has_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"(up) references p (id) on delete cascade", "swapped 1id* 2up"},
        {"(up) references p (id)", "swapped 1id* 2up"},
        {"(up) references p (id) on delete set null", "rewritten"},
        {"(id) references p (id) on delete cascade", "rewritten"},
        {"(up) references p (n) on delete cascade", "rewritten"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *script =
            text_format("create table _t_gho like t;alter table _t_gho add foreign key %s" SWAP, cases[i][0]);
        assert_gives(FAMILY, script, true, cases[i][1]);
        free(script);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_columns_keep_their_ids),
        cmocka_unit_test(test_old_rows_get_a_constant_only_if_it_is_sure),
        cmocka_unit_test(test_values_are_kept_only_where_that_is_proven),
        cmocka_unit_test(test_a_child_follows_its_parent),
        cmocka_unit_test(test_a_shadow_with_a_cascade_of_its_own_is_not_as_the_log_has_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
