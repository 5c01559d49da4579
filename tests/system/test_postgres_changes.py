"""The stream gives the right rows, without a new copy, however the application changes them."""

import pytest

from harness.compare import assert_equal
from harness.readers import PYICEBERG
from harness.wait import eventually
from postgres_support import LARGE, assert_synced, copies, published

pytestmark = pytest.mark.every_major

TOASTED = f"create table t (id int primary key, n int, body text); insert into t values (1, 0, {LARGE})"
KEYLESS = "create table t (n int, v text); alter table t replica identity full"
PARTITIONED = """
    create table t (id int, part int, v text {}) partition by list (part);
    create table one partition of t for values in (1);
    create table rest (v text, gone int, part int not null, id int not null) partition by list (part);
    alter table rest drop gone;
    create table two partition of rest for values in (2);
    alter table t attach partition rest for values in (2, 3);
    insert into t values (1, 1, 'a'), (2, 2, 'b'), (3, 2, 'c')
"""
FULL_LEAVES = "; alter table one replica identity full; alter table two replica identity full"
PARTITION_CHANGES = "update t set v = 'x' where id = 2; update t set part = 2 where id = 1; delete from t where id = 3"

# The set-up, then the changes that each later run of the task finds.
SCENARIOS = {
    "an untouched large value survives": [TOASTED, "update t set n = 1", "update t set n = 2; update t set id = 2"],
    "a full identity supplies a large value": [f"{TOASTED}; alter table t replica identity full", "update t set n = 1"],
    "a large value follows its row within a batch": [
        TOASTED,
        f"insert into t values (5, 0, {LARGE}); update t set n = 1; update t set id = id + 1;"
        f"insert into t values (1, 0, {LARGE}); update t set n = 2",
    ],
    "a key stored out of line": [
        "create table t (id text primary key, n int); alter table t alter id set storage external;"
        f"insert into t values (left({LARGE}, 2500), 0)",
        "update t set n = 1",
        "update t set id = id || 'x'",
        "delete from t",
    ],
    "the identity index is the key": [
        "create table t (id int primary key, email text not null unique);"
        "alter table t replica identity using index t_email_key; insert into t values (1, 'a'), (2, 'b'), (3, 'c')",
        "update t set id = 9 where id = 1; update t set email = 'z' where id = 2; delete from t where id = 3",
    ],
    "included columns are no part of the key": [
        "create table t (id int, v text, primary key (id) include (v)); insert into t values (1, null)",
        "update t set v = 'a'",
        "delete from t",
    ],
    "a deferrable key shifts through itself": [
        "create table t (id int primary key deferrable); alter table t replica identity full;"
        "insert into t values (1), (2), (3)",
        "update t set id = id + 1",
    ],
    "a generated key": [
        "create table t (n int, id int generated always as (n + 1) stored primary key);"
        "alter table t replica identity full; insert into t values (1), (5)",
        "update t set n = 2 where n = 1; delete from t where n = 5",
    ],
    "one of two identical rows is deleted": [
        f"{KEYLESS}; insert into t values (1, 'a'), (1, 'a'), (null, null), (null, null)",
        "delete from t where ctid in ('(0,1)', '(0,3)')",
        "insert into t values (1, 'a'), (1, 'a'); update t set n = 2 where ctid = '(0,2)'",
    ],
    "keyless rows with large values": [
        f"{KEYLESS}; insert into t values (1, {LARGE}); insert into t select * from t",
        "update t set n = 2 where ctid = '(0,1)'",
        "delete from t where n = 1",
    ],
    "keyless rows older than a column's default": [
        f"{KEYLESS}; insert into t values (1, 'a'), (2, 'b'); alter table t add tier int default 3",
        "update t set v = 'c' where n = 1; delete from t where n = 2",
    ],
    "a truncate between rows": [
        TOASTED,
        "insert into t values (2); truncate t; insert into t values (3)",
        "truncate t restart identity",
    ],
    "partitions with their own column orders": [
        PARTITIONED.format(", primary key (id, part)"),
        PARTITION_CHANGES,
        "truncate t; insert into t values (4, 2, 'd')",
    ],
    "keyless partitions": [PARTITIONED.format("") + FULL_LEAVES, PARTITION_CHANGES],
    "other programs' logical messages": [
        TOASTED,
        "select pg_logical_emit_message(false, 'x', 'y'); update t set n = 1;"
        "select pg_logical_emit_message(true, 'calve', 'y')",
    ],
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_stream_alone_keeps_the_table_right(source, task, lake, scenario):
    for statements in SCENARIOS[scenario]:
        source.execute(statements)
        task.once()
        assert_synced(source, lake)
    assert copies(task) == 1


def test_a_partitioned_table_is_its_root_and_an_inheritor_is_its_own_table(source, task, lake):
    source.execute(PARTITIONED.format(", primary key (id, part)"))
    source.execute("""
        create table parent (id int primary key); create table child (v text, primary key (id)) inherits (parent);
        create table keyless_child () inherits (parent);
        insert into parent values (1), (2); insert into child values (1, 'a'), (3, 'b')
    """)
    task.flags += ["--exclude", "public.keyless_child"]
    task.once()
    source.execute("update parent set id = id + 10; truncate only parent; insert into parent values (3)")
    task.once()
    assert [name for _, name in lake.tables()] == ["child", "parent", "t"]
    assert published(source) == ["child", "one", "parent", "two"]
    assert_synced(source, lake, "t", "parent", "child")


def test_transactions_apply_in_commit_order(source, task, lake):
    source.execute("create table t (id int primary key, v text)")
    task.once()
    early, prepared, abandoned = source.connect(), source.connect(True), source.connect(True)
    early.execute("insert into t values (1, 'first written, last committed')")
    prepared.execute("begin; insert into t values (3, 'prepared'); prepare transaction 'kept'")
    abandoned.execute("begin; insert into t values (4, 'abandoned'); prepare transaction 'abandoned'")
    source.execute("insert into t values (2, 'b')")
    task.once()
    assert_synced(source, lake)

    early.execute("update t set v = 'after b' where id = 2")
    early.commit()
    prepared.execute("commit prepared 'kept'")
    abandoned.execute("rollback prepared 'abandoned'")
    task.once()
    assert_synced(source, lake)
    assert len(PYICEBERG.read(lake, "public.t")) == 3


def test_a_savepoint_rolled_back_in_a_spilled_transaction_leaves_nothing(source, task, lake):
    source.execute(f"{KEYLESS}; alter database {source.name} set logical_decoding_work_mem = '64kB'")
    task.once()
    rows = "insert into t select g, repeat('x', 200) from generate_series(1, {}) g"
    source.execute(f"begin; {rows.format(600)}; savepoint s; {rows.format(600)}; rollback to s; {rows.format(3)}; end")
    task.once()
    assert len(PYICEBERG.read(lake, "public.t")) == 603
    assert source.value("select sum(spill_txns) from pg_stat_replication_slots") > 0


def test_once_includes_an_asynchronous_commit(source, task, lake):
    source.execute(f"{KEYLESS}; alter database {source.name} set synchronous_commit = off")
    task.once()
    source.execute("set synchronous_commit = off; insert into t values (1, 'a')")
    task.once()
    assert_synced(source, lake)


def test_names_are_never_taken_for_sql(source, task, lake):
    space, name = 'we"ird %s', "t'; drop table x --\\"
    table = '"we""ird %s"."t\'; drop table x --\\"'
    source.execute(f"""
        create schema "we""ird %s";
        create table {table} ("a"" b" text primary key, "%n" inet[], t int, u inet, element text);
        insert into {table} values ('''\\', '{{::1}}', 1, '::2', {LARGE})
    """)
    running = task.start()
    eventually(lambda: assert_equal(source, lake, (space, name), [PYICEBERG]))
    source.execute(f'update {table} set "a"" b" = \'%s\'')
    eventually(lambda: assert_equal(source, lake, (space, name), [PYICEBERG]))
    running.stop()


def test_only_user_tables_are_synced(source, task, lake):
    source.execute("""
        create table t (id int primary key); create temporary table scratch (id int primary key);
        create view v as table t; create materialized view m as table t;
        create extension citext; create table owned (id int primary key); alter extension citext add table owned;
        create schema repack;
        create table repack.log_16384 (id int primary key); create table repack.table_16384 (n int)
    """)
    task.once()
    assert lake.tables() == [("public", "t")]
    assert published(source) == ["t"]
