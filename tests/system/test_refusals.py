"""Names that cannot be used, and targets that someone else has changed: a clear reason, and their rows left alone."""

# ruff: noqa: F811
import os

import pytest

from harness.calve import Task
from harness.mirror import Mirror
from polling_support import polling
from replica_support import into, mongodb_sets, replica, space, task  # noqa: F401

pytestmark = pytest.mark.slow
into_sql = into("postgres", "mysql")


@pytest.fixture(autouse=True)
def two_tables(source):
    source.execute("""
        create table t (id int primary key, n int); insert into t values (1, 1);
        create table other (id int primary key); insert into other values (1)
    """)


def reason(task, table="public.t"):
    return task.table(table)["reason"]


@into_sql
def test_a_table_of_another_task_is_left_alone(source, task, replica):
    task.once("--name", "first", "--include", "public.t")
    source.execute("update t set n = 2")
    for policy in ["refuse", "adopt", "replace"]:
        refused = task.once("--name", "second", "--set", f"target.existing={policy}", expect=1)
        assert "belongs to the task first" in refused.stderr
        replica.assert_holds("t", "id n", (1, 1))
    replica.assert_equal(source, "other")


@into_sql
def test_a_view_is_neither_adopted_nor_replaced(source, task, replica):
    replica.create("base", "id int primary key, n int")
    replica.insert("base", 5, n=5)
    replica.database.execute(f"create view {replica.name('t')} as select * from {replica.name('base')}")
    for policy in ["adopt", "replace"]:
        assert "has something of this name" in task.once("--set", f"target.existing={policy}", expect=1).stderr
        assert replica.database.query(f"select * from {replica.name('t')}") == [(5, 5)]
    replica.database.execute(f"drop view {replica.name('t')}")
    replica.drop("base")
    task.once()
    replica.assert_equal(source)


@into_sql
@pytest.mark.parametrize("policy", ["refuse", "adopt"])
def test_a_table_that_appears_during_the_copy_keeps_its_rows(source, task, replica, policy):
    task.set(f"target.existing={policy}").once("--include", "public.other")
    sync = task.start("--once", fault="copy.chunk_sealed:1:stop")
    sync.wait_until_frozen()
    replica.create("t", "id int primary key, n int")
    replica.insert("t", 5, n=5)
    sync.thaw()
    assert "someone else has created a table of this name" in sync.wait(expect=1).stderr
    if policy == "adopt":
        task.once()
        replica.assert_holds("t", "id n", (1, 1), (5, 5))
        return
    assert "Calve did not create" in task.once(expect=1).stderr
    replica.assert_holds("t", "id n", (5, 5))
    replica.drop("t")
    task.once()
    replica.assert_equal(source)


@into_sql
def test_staged_rows_that_were_dropped_are_copied_again(source, task, replica):
    task.once("--include", "public.other")
    sync = task.start("--once", fault="copy.chunk_sealed:1:stop")
    sync.wait_until_frozen()
    (staged,) = replica.work_tables()
    replica.database.execute(f"drop table {replica.name(staged)}")
    sync.thaw()
    sync.wait()
    replica.assert_equal(source)


@into_sql
def test_a_new_column_does_not_take_over_one_that_someone_added(source, task, replica):
    task.once()
    replica.database.execute(f"alter table {replica.name('t')} add note int")
    replica.update("t", 1, note=7)
    source.execute("alter table t add note int; update t set note = 8; insert into other values (2)")
    task.once(expect=1)
    assert "has a column note that Calve did not make" in reason(task)
    replica.assert_holds("t", "id n note", (1, 1, 7))
    replica.assert_equal(source, "other")
    replica.database.execute(f"alter table {replica.name('t')} drop note")
    task.run("resync", "--table", "public.t")
    task.once()
    replica.assert_equal(source)


@into_sql
def test_a_column_that_was_dropped_in_the_target_comes_back(source, task, replica):
    task.once()
    replica.database.execute(f"alter table {replica.name('t')} drop n")
    source.execute("insert into t values (2, 2)")
    task.once()
    replica.assert_equal(source)


@into_sql
def test_names_that_the_target_keeps_for_itself_block_just_their_tables(source, task, replica):
    source.execute("""
        create table books (id int primary key);
        create table chunked (id int primary key, _calve_chunk int);
        create table twins (id int primary key, n int, "N" int)
    """)
    task.configure(tables=[{"match": "public.books", "into": "{schema}._calve_entries"}]).once(expect=1)
    assert "are Calve's own" in reason(task, "public.books")
    assert "the column name _calve_chunk is taken" in reason(task, "public.chunked")
    if not replica.is_postgres:
        assert '"n" and "N" differ only in case' in reason(task, "public.twins")
    replica.assert_equal(source, "t", "other")


@into("postgres")
def test_a_table_without_a_key_is_not_written_to_partitions(source, task, replica):
    source.execute("create table loose (n int); alter table loose replica identity full; insert into loose values (1)")
    replica.database.execute("""
        create table loose (n int) partition by list (n); create table rest partition of loose default;
        insert into loose values (5)
    """)
    task.set("target.existing=adopt").once(expect=1)
    assert "Give it a primary key" in reason(task, "public.loose")
    replica.assert_holds("loose", "n", (5,))


def test_a_name_that_fits_two_tables_chooses_neither(source, calve, lake):
    source.execute("create schema sales; create table sales.t (id int primary key)")
    task = Task(calve, source.url, lake.path)
    task.once()
    for refused in [task.run("resync", "--table", "t", expect=2), calve.run("show", lake.path, "t", expect=2)]:
        assert "several tables are called t. Give the" in refused.stderr
    task.once()
    assert {table["copies"] for table in task.tables().values()} == {1}


def test_postgresql_cannot_be_reset_into_the_past(source, calve, lake):
    task = Task(calve, source.url, lake.path)
    task.once()
    source.execute("update t set n = 2")
    assert "can only be reset to now" in task.run("reset", "--to", "earliest", expect=2).stderr
    Mirror(source, task, lake).assert_follows()


@pytest.mark.parametrize("rule", [{"key": ["n"]}, {"partition_by": ["n"]}], ids=["key", "partition_by"])
def test_a_dropped_column_that_a_rule_needs_blocks_its_table(source, calve, lake, rule):
    source.execute("alter table t alter n set not null, replica identity full")
    task = Task(calve, source.url, lake.path).configure(
        tables=[{"match": "public.t", **rule}], ddl={"drop_column": "apply"}
    )
    task.once()
    source.execute("alter table t drop n; insert into t values (2); insert into other values (2)")
    task.once(expect=1)
    assert "its column n was dropped, but a rule's key or partition_by names it" in reason(task)
    mirror = Mirror(source, task, lake)
    mirror.assert_holds("t", "id n", (1, 1))
    mirror.assert_equal("other")
    task.configure(tables=[]).once("--resync")
    mirror.assert_equal()


def test_a_task_does_not_poll_while_its_slot_keeps_the_log(source, calve, lake):
    task = Task(calve, source.url, lake.path)
    task.once("--include", "t")
    source.execute("update t set n = 2")
    polling(task, "n").flags += ["--include", "t"]
    assert "run `calve retire --set source.method=log`" in task.once(expect=1).stderr
    task.run("retire", "--set", "source.method=log")
    assert source.slots() == []
    task.once()
    Mirror(source, task, lake).assert_equal("t")


def test_a_catalog_that_cannot_be_written_is_named(source, calve, lake):
    task = Task(calve, source.url, lake.path)
    task.once()
    source.execute("update t set n = 2")
    lake.catalog_file.chmod(0o444)
    ordinary = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    refused = task.once(expect=1, wrapper=ordinary).stderr
    assert str(lake.catalog_file) in refused and "Give this user access" in refused
    for path in lake.path.glob("catalog.db*"):
        path.chmod(0o644)
    Mirror(source, task, lake).assert_follows()


def test_a_retired_task_is_not_repaired(source, calve, lake):
    task = Task(calve, source.url, lake.path)
    task.once()
    task.run("retire")
    source.execute("update t set n = 2")
    refused = task.run("verify", "--repair", expect=1)
    assert "is retired" in refused.stdout + refused.stderr
    assert source.slots() == []
