"""Definitions that change, or that differ between the catalog and the binary log."""

import re

import pymysql
import pytest

from harness.wait import eventually, wait_until
from test_mysql_types import LENIENT, columns_of, create, insert

pytestmark = pytest.mark.mysql(without="8.4-gtid")

CREATE = """
    create table t (id int primary key, a int, b int, d decimal(8,2), e enum('x', 'y'), s varchar(9) charset latin1);
    insert into t values (1, 10, -11, 1.55, 'x', 'é'), (2, 20, 21, 2.45, 'y', 'long text')
"""


@pytest.fixture
def copied(source, mirror):
    """The tables t and bystander, already in the lake."""
    source.execute(f"{CREATE}; create table bystander (id int primary key)")
    mirror.task.once()
    return mirror


def around(statements):
    """With rows logged in the old shape and in the new one."""
    return f"""
        insert into t (id, a, b, e, s) values (3, 30, 31, 'x', 'ü'); insert into bystander values (1);
        set sql_mode = ''; {statements};
        insert into t (id, a, e, s) values (4, 40, 'x', 'ß'); update t set a = a + 1; insert into bystander values (2)
    """


CHANGES = {
    "add_in_the_middle": "alter table t add m int default 5 after id",
    "add_first_and_drop": "alter table t add column (p int, q text), add m bigint first, drop b",
    "swap_places": "alter table t modify b int after id",
    "swap_names": "alter table t change a b int, change b a int",
    "drop_and_add_again": "alter table t drop b; alter table t add b int after a",
    "add_and_drop_again": "alter table t add m int after id; update t set m = 1, a = 0; alter table t drop m",
    "round_decimals": "alter table t modify d decimal(8,0)",
    "round_and_widen_again": "alter table t modify d decimal(8,0); alter table t modify d decimal(8,2)",
    "cut_text": "alter table t modify s varchar(2) charset latin1",
    "lose_the_sign": "alter table t modify b int unsigned",
    "forbid_null": "alter table t modify d decimal(8,2) not null",
    "reorder_labels": "alter table t modify e enum('y', 'z', 'x')",
    "convert_text": "alter table t convert to character set utf8mb4",
    "another_key": "alter table t drop primary key, add primary key (id, a)",
    "no_key": "alter table t drop primary key",
    "truncate": "truncate t",
    "drop_and_create": "create table n like t; drop table t; create table t like n; drop table n",
    "in_a_comment": "/* by a tool */ ALTER /* , */ TABLE `t` /*!50100 ADD m int DEFAULT 1 FIRST */ -- why\n",
    "ansi_quotes": """set sql_mode = 'ansi_quotes'; alter table "t" add "m, ""n" int default 1 after "id" """,
    "no_escapes": "set sql_mode = 'no_backslash_escapes'; alter table t comment 'c:\\', modify b int after id",
}


# The others cost no copy.
COPYING = {
    *("round_decimals", "round_and_widen_again", "cut_text", "lose_the_sign", "forbid_null"),
    *("another_key", "no_key", "drop_and_create"),
}


def test_rows_are_read_in_the_shape_that_they_were_logged_in(source, mirror):
    def for_table(name, script):
        return re.sub(r"\bt\b", name, script.replace("insert into bystander", "replace into bystander"))

    source.execute("create table bystander (id int primary key)")
    for name in CHANGES:
        source.execute(for_table(name + "_t", CREATE))
    mirror.task.once()
    for name, change in CHANGES.items():
        source.run(for_table(name + "_t", around(change)))
    mirror.assert_syncs()
    for name in CHANGES:
        source.execute(f"update {name}_t set a = a + 1, e = 'y' where id > 2")
    mirror.assert_syncs()
    assert {name.removesuffix("_t") for name, copies in mirror.copies().items() if copies > 1} == COPYING


def test_a_statement_that_is_not_logged_is_caught_by_the_catalog(source, copied):
    source.run("set sql_log_bin = 0, sql_mode = ''; alter table t modify s varchar(2) charset latin1, add m int")
    copied.assert_syncs()
    source.run("set sql_log_bin = 0; alter table t add unique (a)")
    copied.assert_syncs()
    assert copied.copies() == {"t": 2, "bystander": 1}


@pytest.mark.slow
def test_the_catalog_is_read_only_after_a_statement(source, task, mirror):
    def listings():
        return source.value("select count(*) from mysql.general_log where argument like 'SELECT TABLE%.STATISTICS%'")

    source.run(";".join(f"create table t{number} (id int primary key)" for number in range(500)))
    task.once()
    source.run("truncate mysql.general_log; set global log_output = 'table', global general_log = on")
    try:
        sync = task.start(interval="50ms")
        for number in range(3):
            source.execute(f"insert into t0 values ({number})")
            eventually(lambda: mirror.assert_equal("t0"))
            if number == 0:
                before = listings()
        assert listings() == before > 0
        source.run("create table late (id int primary key)")
        wait_until(lambda: listings() > before, "the catalog to be read", timeout=5)
        task.wait_for_state(mirror.name("late"), "streaming")
        sync.stop()
    finally:
        source.run("set global general_log = off")


def test_a_character_set_that_only_the_log_still_has(source, copied):
    source.run("""
        alter table t add k varchar(9) charset koi8r; update t set k = 'ж';
        alter table t modify k varchar(9) charset koi8r first; alter table t drop k
    """)
    copied.assert_follows()


@pytest.mark.mysql("mariadb")
def test_mariadbs_conditions_and_alters_in_two_phases(source, copied):
    source.run(
        around("""
            set binlog_alter_two_phase = on; alter table t change a b int, change b a int;
            alter table t add if not exists a text, add if not exists (m int, n int), drop if exists nothing;
            alter table t change if exists nothing x int, drop if exists n, add stamp timestamp
        """)
    )
    with pytest.raises(pymysql.IntegrityError):
        source.run("set binlog_alter_two_phase = on; alter table t add x int not null unique first")
    source.run("update t set a = 1")
    copied.assert_follows()


def test_a_running_sync_follows_one_change_after_another(source, task, copied):
    sync = task.start()
    for change in ("swap_names", "add_in_the_middle", "reorder_labels", "round_and_widen_again", "truncate"):
        source.run(f"delete from t where id > 2; delete from bystander; {around(CHANGES[change])}")
        eventually(copied.assert_equal)
    sync.stop()


def test_changes_that_touch_no_row_cost_no_copy(source, copied):
    harmless = """
        create index i on t (a); alter table t add index j (b), comment 'drop column a, it''s'; drop index i on t;
        alter table t alter b set default 4; alter table t engine = innodb
    """
    source.run(around(harmless))
    copied.assert_follows()


def test_strange_ddl_on_other_tables_changes_nothing(server, source, task, mirror):
    source.execute("create table t (id int primary key, n int); insert into t values (1, 1)")
    task.flags += ["--include", mirror.name("t")]
    task.once()
    own_dialect = "set statement max_statement_time = 60 for alter table other add z int"
    source.run(f"""
        create table other (id int primary key, `t` int comment 'alter table t drop n');
        {own_dialect if server.is_mariadb else "alter table other add returning int"};
        alter table other add hidden int /*!80023 invisible */;
        alter table other partition by hash (id) partitions 2;
        create view v as select * from t;
        create procedure p() begin alter table t drop n; truncate t; end;
        create trigger r before insert on t for each row set new.n = new.n + 1;
        create event ev on schedule every 1 year disable do delete from t;
        create database {source.name}_2; create table {source.name}_2.t (x text);
        use {source.name}_2; alter table t add y int; truncate t; drop database {source.name}_2; use {source.name};
        create temporary table t (x int); alter table t add y int; drop temporary table t;
        insert into t values (2, 2)
    """)
    mirror.assert_follows("t")


def test_ddl_in_a_servers_own_dialect(server, source, copied):
    prefix = "set statement max_statement_time = 60 for" if server.is_mariadb else ""
    source.run(around(f"{prefix} alter table t add m int default 3 /*!80023 invisible */ after id"))
    copied.assert_syncs()
    assert copied.copies() == {"t": 1, "bystander": 1}


def test_ddl_from_another_database_and_in_another_character_set(source, mirror):
    source.execute("create table `é t` (id int primary key, a int, b int); insert into `é t` values (1, 2, 3)")
    mirror.task.once()
    table = f"{source.name}.`é t`"
    source.run(f"use mysql; set names latin2; truncate {table}; insert into {table} values (4, 5, 6)".encode("latin2"))
    mirror.assert_syncs()
    assert mirror.rows("é t") == [(4, 5, 6)]


def test_new_tables_join(source, copied):
    source.run("""
        create table fresh (id int primary key); insert into fresh values (1);
        create table alike like t; insert into alike select * from t
    """)
    if source.server.name != "mysql5.7-gtid":
        source.run("create table selected as select id, s from t")
    copied.assert_follows()


def test_two_tables_swap_names(source, copied):
    source.run("create table u like t; insert into u (id) values (9)")
    copied.task.once()
    source.run(around("rename table t to spare, u to t, spare to u"))
    copied.assert_syncs()


def test_a_chain_of_renames_costs_no_copy(source, copied):
    source.run("create table u like t; insert into u (id) values (9)")
    copied.task.once()
    source.run(around("rename table t to v, u to t") + "; alter table v add m int, rename w; update w set m = 1")
    copied.assert_follows()


def test_a_dropped_table_keeps_every_change_up_to_then(source, task, copied):
    before = copied.rows("t")[:1]
    source.run("delete from t where id = 2; drop table t; insert into bystander values (1)")
    copied.assert_follows("bystander")
    assert task.table(copied.name("t"))["state"] == "removed"
    assert copied.rows("t") == before


def feed(table):
    """One of the triggers of pt-online-schema-change."""
    return (
        f"create trigger pt_{table} after insert on {table} for each row replace into _{table}_new (id) values (new.id)"
    )


def test_a_table_that_is_only_named_like_a_shadow_is_read(source, lake, copied):
    ids = lake.field_ids(copied.name("t"))
    source.run("""
        create table _t_new like t; insert into _t_new select * from t where id = 1;
        rename table t to _t_old, _t_new to t; drop table _t_old
    """)
    copied.assert_syncs()
    assert lake.field_ids(copied.name("t")) == ids


@pytest.mark.parametrize(("shadow", "old"), [("_t_gho", "_t_del"), ("_t_new", "_t_old")], ids=["gh-ost", "pt-osc"])
def test_an_online_schema_change_swaps_a_shadow_table_in(source, lake, copied, shadow, old):
    source.run(f"create table {shadow} like t; alter table {shadow} drop a; drop table {shadow}")  # an abandoned run
    created = source.query("show create table t")[0][1].replace("`t`", shadow)
    source.run(f"""
        {f"create table {shadow} like t" if shadow == "_t_gho" else created};
        alter table {shadow} add m int default 5 after id, change a wide bigint;
        {feed("t") if shadow == "_t_new" else "do 0"};
        insert into {shadow} (id, wide, b, d, e, s) select * from t;
        rename table t to {old}, {shadow} to t; update t set m = 6 where id = 1
    """)
    copied.assert_follows("t")
    assert [name for _, name in lake.tables()] == ["bystander", "t"]
    assert [row[:2] for row in copied.rows("t")] == [(1, 6), (2, 5)]


SWAP = "rename table t to _t_old, _t_new to t; drop table _t_old"
FILL = "insert ignore into _t_new select * from t"

# The change of the shadow, and how it is filled.
UNFAITHFUL = {
    "where": ("engine = innodb", f"{FILL} where id > 1"),
    "skip_renamed_columns": ("change a z int", "insert into _t_new (id, b, d, e, s) select id, b, d, e, s from t"),
    "unique_key": ("add k int default 1, add unique (k)", "insert ignore into _t_new select *, 1 from t"),
    "foreign_key": ("add foreign key (a) references bystander (id)", FILL),
    "cut_text": ("modify s varchar(2) charset latin1", FILL),
    "backfill": ("add m int", "insert into _t_new select *, id from t"),
    "as_many_rows": ("engine = innodb", f"{FILL}; update _t_new set id = 3 where id = 1"),
    "values_change_rows": ("engine = innodb", f"{FILL}; update _t_new set a = 30 - a"),
    "truncated": ("engine = innodb", f"{FILL}; truncate _t_new"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", UNFAITHFUL)
def test_an_online_schema_change_that_leaves_out_rows_or_values_costs_a_copy(source, copied, case):
    change, fill = UNFAITHFUL[case]
    source.run(f"create table _t_new like t; alter table _t_new {change}; {feed('t')}; {fill}; {SWAP}")
    copied.assert_syncs()
    assert copied.copies() == {"t": 2, "bystander": 1}


@pytest.mark.slow
def test_an_online_schema_change_that_keeps_every_row_costs_no_copy(source, copied):
    """Not even with a new unique key and a narrower type, or with changes while the shadow is filled."""
    changes = (
        "insert into {0} (id, a) values (3, 30); update {0} set s = 'ü' where id = 2; delete from {0} where id = 1"
    )
    source.run(f"""
        create table _t_new like t; alter table _t_new add unique (a), modify b tinyint; {FILL};
        {changes.format("t")}; {changes.format("_t_new")}; {SWAP}; update t set a = a + 1
    """)
    copied.assert_follows()


@pytest.mark.slow
def test_every_type_has_one_checksum_in_the_log_and_in_the_lake(source, mirror):
    columns = columns_of(source.server)
    source.execute(LENIENT + create(columns, "primary key") + insert(columns, 0))
    mirror.task.once()
    source.run(f"{LENIENT} create table _t_new like t; {FILL}; {SWAP}")
    mirror.assert_follows()


@pytest.mark.slow
def test_a_restart_during_an_online_schema_change_costs_a_copy_but_no_column(source, lake, copied):
    ids = lake.field_ids(copied.name("t"))
    source.run(f"create table _t_new like t; alter table _t_new change a z int; {feed('t')}; {FILL} where id = 1")
    copied.assert_follows("t")
    source.run(SWAP)
    copied.assert_syncs()
    assert lake.field_ids(copied.name("t"))["z"] == ids["a"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "settings", "copies"),
    [
        ({"merge_into": "all.t"}, "do 0", 1),
        ({"steps": [{"filter": "id > 0"}]}, "do 0", 2),
        ({}, "set binlog_row_image = minimal", 2),
    ],
    ids=["shard", "steps", "minimal_images"],
)
def test_a_swap_that_cannot_be_checked_costs_a_copy(source, task, lake, rule, settings, copies):
    source.execute(f"{CREATE}; create table t2 like t; insert into t2 (id) values (7)")
    task.configure(tables=[{"match": "t*", **rule}]).once()
    name, others = ("all.t", [7]) if "merge_into" in rule else (f"{source.schema}.t", [])
    for condition, ids, count in (("true", [1, 2], copies), ("id > 1", [2], copies + 1)):
        source.run(f"""
            {settings}; create table _t_new like t; {FILL} where {condition};
            update t set a = -a; update _t_new set a = -a; {SWAP}
        """)
        task.once()
        assert sorted(lake.table(name).scan().to_arrow()["id"].to_pylist()) == ids + others
        assert task.table(f"{source.schema}.t")["copies"] == count


@pytest.mark.slow
def test_equal_rows_without_a_key_are_counted_at_a_swap(source, mirror):
    source.execute("create table t (n int); insert into t values (1), (1), (1), (null)")
    mirror.task.once()
    source.run(f"create table _t_new like t; {FILL}; {SWAP}")
    mirror.assert_follows()
    source.run(f"create table _t_new like t; insert into _t_new select distinct * from t; {SWAP}")
    mirror.assert_syncs()


@pytest.mark.slow
def test_a_history_goes_on_through_a_swap(source, mirror):
    source.execute(CREATE)
    mirror.task.configure(tables=[{"match": "t", "write": "append"}]).once()
    source.run(f"create table _t_new like t; {FILL} where id > 1; {SWAP}; insert into t (id) values (3)")
    mirror.task.once()
    assert sorted(mirror.read("t", "id").rows) == [(1,), (2,), (3,)]
    assert [event["change"] for event in mirror.status("t")["events"]] == ["rewrite"]


@pytest.mark.slow
def test_rows_that_are_marked_as_deleted_do_not_count_at_a_swap(source, mirror):
    source.execute(CREATE)
    mirror.task.configure(tables=[{"match": "t", "write": "soft_delete"}]).once()
    for fill, marks, copies in (
        (FILL, [(1, True), (2, False)], 1),
        (f"{FILL} where id > 2", [(1, True), (2, True)], 2),
    ):
        source.run(f"delete from t where id = 1; create table _t_new like t; {fill}; {SWAP}")
        mirror.task.once()
        assert sorted(mirror.read("t", "id", "_calve_deleted").rows) == marks
        assert mirror.copies() == {"t": copies}


def test_an_online_schema_change_of_a_parent_and_of_a_child(source, mirror):
    """In the steps of pt-online-schema-change, which rebuilds the foreign keys."""
    key = "foreign key (up) references p (id) on delete cascade"
    source.execute(f"""
        create table p (id int primary key); insert into p values (1), (2), (3);
        create table c (id int primary key, up int, constraint k {key}); insert into c values (1, 1), (2, 2), (3, 3)
    """)
    mirror.task.once()
    source.run(f"""
        create table _p_new like p; alter table _p_new add m int first; {feed("p")};
        insert into _p_new (id) select * from p;
        rename table p to _p_old, _p_new to p; alter table c drop foreign key k, add constraint _k {key};
        drop table _p_old; delete from p where id = 1;
        create table _c_new (id int primary key, up int, constraint __k {key}) charset utf8mb4;
        alter table _c_new add m int first; {feed("c")}; insert into _c_new (id, up) select * from c;
        rename table c to _c_old, _c_new to c; drop table _c_old; delete from p where id = 2
    """)
    mirror.assert_follows()


@pytest.mark.parametrize(
    "change",
    [
        "alter table t drop partition low",
        "alter table t truncate partition low",
        "alter table t exchange partition low with table outside",
    ],
    ids=["drop", "truncate", "exchange"],
)
def test_partitions_lose_or_swap_rows_without_row_events(source, mirror, change):
    source.execute("""
        create table t (id int primary key) partition by range (id)
            (partition low values less than (10), partition high values less than maxvalue);
        create table outside (id int primary key); insert into t values (1), (2), (11); insert into outside values (5)
    """)
    mirror.task.once()
    source.execute("update t set id = 12 where id = 2")
    mirror.assert_follows()
    source.run(change)
    mirror.assert_syncs()


def test_reorganising_partitions_drops_the_rows_of_a_value_that_is_left_out(source, mirror):
    source.execute("""
        create table t (id int primary key) partition by list (id) (partition p values in (1, 2));
        insert into t values (1), (2)
    """)
    mirror.task.once()
    source.run("alter table t reorganize partition p into (partition q values in (1, 3))")
    mirror.assert_syncs()


@pytest.mark.mysql(since=8)
def test_invisible_columns_are_synced(source, lake, mirror):
    source.execute("create table t (id int primary key, secret int invisible, n int)")
    for number in (1, 2):
        source.execute(f"insert into t (id, secret, n) values ({number}, 5, 6)")
        mirror.assert_follows()
    assert mirror.rows("t") == [(1, 5, 6), (2, 5, 6)]


@pytest.mark.mysql("mysql", since=8)
@pytest.mark.parametrize("shown", ["on", "off"])
def test_a_generated_invisible_primary_key_is_the_key(source, mirror, shown):
    source.execute("set sql_generate_invisible_primary_key = on; create table t (a int); insert into t values (7), (7)")
    source.execute(f"set global show_gipk_in_create_table_and_information_schema = {shown}")
    try:
        mirror.task.once()
        source.execute("set binlog_row_image = minimal; insert into t values (7); delete from t where my_row_id = 1")
        mirror.task.once()
    finally:
        source.execute("set global show_gipk_in_create_table_and_information_schema = on")
    assert mirror.rows("t") == [(2, 7), (3, 7)]
    assert mirror.copies() == {"t": 1}


def test_generated_columns_and_indexes_on_expressions(server, source, mirror):
    index = ", index ((n * 3))" if server.is_mysql_since(8) else ""  # a column that only the log shows
    source.execute(f"""
        create table t (id int primary key, v int as (n + 1) virtual, n int, s text as (concat(n, '!')) stored{index});
        insert into t (id, n) values (1, 1), (2, 2)
    """)
    mirror.task.once()
    source.execute("insert into t (id, n) values (3, 3); update t set n = 9 where id = 1; delete from t where id = 2")
    mirror.assert_follows()


@pytest.mark.mysql("mariadb")
def test_the_hidden_hash_of_a_long_unique_index(source, mirror):
    source.execute("""
        create table keyless (u text, n int, unique (u)); insert into keyless values ('a', 1), ('b', 2);
        create table t (id int primary key, u text unique, v blob unique); insert into t values (1, 'a', 'b')
    """)
    mirror.task.once()
    source.execute("delete from keyless where n = 1; update t set u = 'c'; insert into t values (2, 'd', null)")
    mirror.assert_follows()


@pytest.mark.mysql("mariadb")
@pytest.mark.parametrize(
    "period",
    ["", ", since timestamp(6) as row start, till timestamp(6) as row end, period for system_time (since, till)"],
    ids=["hidden", "declared"],
)
def test_the_history_of_a_versioned_table_is_not_live(source, mirror, period):
    source.run(f"""
        create table t (id int primary key, n int{period}) with system versioning;
        insert into t (id, n) values (1, 1), (2, 2), (3, 3); update t set n = 10 where id = 1
    """)
    mirror.assert_follows()
    for changes in ("update t set n = n + 1; delete from t where id = 2", "insert into t (id) values (2)"):
        source.run(changes)
        mirror.assert_follows()
    source.run("delete history from t")
    mirror.assert_follows()


@pytest.mark.mysql("mariadb")
def test_a_versioned_table_whose_first_column_ends_the_period(source, mirror):
    source.run("""
        create table t (till timestamp(6) as row end, since timestamp(6) as row start, id int primary key, n int,
                        period for system_time (since, till)) with system versioning;
        insert into t (id, n) values (1, 1), (2, 2)
    """)
    mirror.task.once()
    source.run("update t set n = 5 where id = 1; delete from t where id = 2")
    mirror.assert_follows()


def test_a_table_that_is_only_named_like_a_shadow_is_synced(source, mirror):
    source.execute("create table _prices_old (id int primary key); insert into _prices_old values (1)")
    mirror.assert_follows()


@pytest.mark.mysql("mariadb")
def test_a_sequence_is_not_a_table(source, mirror):
    source.execute("create sequence s nocache; create table t (id int primary key default nextval(s))")
    mirror.task.once()
    source.execute("insert into t values (), ()")
    mirror.assert_follows()


@pytest.mark.parametrize("change", ["add m int default 5 after id", "change a b int, change b a int"])
def test_ddl_during_the_copy(source, task, mirror, change):
    source.execute("create table t (id int primary key, a int, b int)")
    mirror.insert("t", [(n, n, -n) for n in range(4000)])
    source.execute("analyze table t")
    sync = task.start("--set", "source.copy.chunk_size=8KiB", "--set", "source.copy.rate=3000", interval="50ms")
    wait_until(lambda: task.table(mirror.name("t")).get("chunks", {}).get("done"), "the first chunks")
    source.run(f"alter table t {change}; update t set a = 0 where id % 100 = 0")
    eventually(mirror.assert_equal)
    sync.stop()


def test_what_a_lax_server_makes_of_a_definition(source, mirror):
    changes = {
        "ignored_default": "add n text default '', add m blob default '', add k text not null default ''",
        "distinct_default": "add n enum('a', 'b') default 'b'",
        "twin_enum_default": "add n enum('a', 'A') default 'A'",
        "twin_set_default": "add n set('a', 'A') default 'A'",
        "twin_label": "modify e enum('X', 'x')",
        "twins_by_collation": "modify f enum('a', 'A') collate utf8mb4_general_ci",
    }
    for name in changes:
        source.execute(f"""
            create table {name} (id int primary key, e enum('x'), f enum('a', 'A') collate utf8mb4_bin);
            insert into {name} values (1, 'x', 'A')
        """)
    mirror.task.once()
    for name, change in changes.items():
        source.execute(f"set sql_mode = ''; alter table {name} {change}")
    mirror.assert_syncs()
    assert mirror.copies() == {name: 1 + name.startswith("twin") for name in changes}


@pytest.mark.slow
@pytest.mark.own_server
def test_more_digits_for_a_timestamp_in_the_hour_that_comes_twice(source, mirror):
    source.execute("""
        create table t (id int primary key, at timestamp null); set time_zone = '+00:00';
        insert into t values (1, '2020-11-01 05:30:00'), (2, '2020-11-01 06:30:00')
    """)
    mirror.task.once()
    source.execute("""
        insert into mysql.time_zone values (1, 'N'); insert into mysql.time_zone_name values ('Eastern', 1);
        insert into mysql.time_zone_transition_type values (1, 0, -18000, 0, 'EST'), (1, 1, -14400, 1, 'EDT');
        insert into mysql.time_zone_transition values (1, 1583650800, 1), (1, 1604210400, 0); commit;
        set time_zone = 'Eastern'; alter table t modify at timestamp(6) null
    """)
    mirror.assert_syncs()


def test_a_statement_in_latin1_is_followed(source, mirror):
    source.execute("create table t (id int primary key); insert into t values (1)")
    mirror.task.once()
    source.run("set names latin1; alter table t add `größe` varchar(9) default 'é' comment '€'".encode("cp1252"))
    mirror.assert_follows()
