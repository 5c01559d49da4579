"""What all targets do that change rows in place: rows, schema changes, write modes, merges and clashes."""

# ruff: noqa: F811
import json

import pytest

import target_scenarios as scenarios
from harness.calve import Task
from harness.replica import CLIENT
from harness.wait import eventually, wait_until
from levelling_support import assert_forgets_dropped_tables
from replica_support import copies, into, into_each, mongodb_sets, rejects, replica, space, task  # noqa: F401


@pytest.mark.slow
@into("postgres", "mysql", "mongodb")
def test_equal_rows_without_a_key_all_get_a_new_columns_default(source, task, replica):
    scenarios.equal_rows_without_a_key_all_get_a_new_columns_default(source, task, replica)


@pytest.mark.threaded
@into("postgres", "mysql", "mongodb", slow=["mariadb", "mongodb5.0", "mongodb6.0"])
@pytest.mark.every_source(without="gtid", slow=True)
def test_a_copy_then_changes_to_rows_and_columns(source, task, replica):
    scenarios.create_first_tables(source)
    assert "can be created" in task.run("check").stdout
    assert replica.tables() == replica.work_tables() == []
    task.once()
    replica.assert_equal(source)

    scenarios.change_first_tables(source)
    task.once()
    replica.assert_equal(source)
    assert copies(task) == {1}
    source.each(
        "alter table t drop column n",
        "truncate table bag",
        "create table later (id int primary key)",
        "drop table couples",
    )
    task.set("ddl.drop_table=apply").once()
    replica.assert_equal(source)
    assert replica.work_tables() == []
    task.run("verify")

    replica.update("t", 3, title="wrong")
    assert "title" in task.run("verify", expect=1).stdout
    task.run("verify", "--repair")
    replica.assert_equal(source)
    shown = task.calve.run("show", replica.url, "t", "--format", "jsonl").stdout
    assert {"id": 3, "title": "名", "extra": 7} in map(json.loads, shown.splitlines())


@into_each
def test_large_values_that_the_log_leaves_out_stay(source, task, replica):
    scenarios.large_values_that_the_log_leaves_out_stay(source, task, replica, CLIENT)


@into_each
def test_a_new_copy_keeps_what_each_write_mode_should(source, task, replica):
    scenarios.copy_in_each_write_mode(source, task)
    replica.create_index("plain", "mine", "id")
    scenarios.a_new_copy_keeps_what_each_write_mode_should(source, task, replica)
    replica.drop_index("plain", "mine")
    assert replica.work_tables() == []


@into_each
@pytest.mark.every_source("mysql8.4", without="gtid", slow=True)
def test_shards_of_two_connections_merge(source, server, calve, replica):
    scenarios.shards_of_two_connections_merge(source, server, calve, replica, ".".join(replica.place("all")))


@into("mysql", slow=["postgres", "mongodb"])
@pytest.mark.mysql("mysql8.4", without="gtid")
def test_cascades_that_the_log_does_not_show(source, task, replica):
    scenarios.cascades_that_the_log_does_not_show(source, task, replica)


@pytest.mark.slow
@into_each
@pytest.mark.mysql("mysql8.4", without="gtid")
def test_an_online_schema_change_costs_a_copy_only_if_rows_differ(source, task, replica):
    scenarios.an_online_schema_change_costs_a_copy_only_if_rows_differ(source, task, replica)


@pytest.mark.slow
@into("postgres", "mysql", "mariadb")
def test_a_large_transaction_beside_a_busy_connection(source, server, calve, replica):
    """The other connection's commits roll its flushed changes back, so they are applied again from their file."""
    with type(source)(server) as other:
        source.execute("create table big (id int primary key, pad text)")
        other.execute("create table busy (id serial primary key)")
        task = Task(calve, {"a": source.url, "b": other.url}, replica.url).set("runtime.memory=64MiB")
        task.once()
        sync = task.start(interval="50ms")
        source.execute("""
            insert into big select n, repeat('x', 500) from generate_series(1, 100000) n;
            delete from big where id % 2 = 0; update big set pad = repeat('y', 20000000) where id = 1
        """)

        def count():
            other.execute("insert into busy default values")
            return replica.database.value(f"select count(*) from {replica.name('big')}")

        assert wait_until(count, "the transaction", 240) == 50_000
        eventually(lambda: replica.assert_equal(other, "busy"))
        sync.stop()
        task.run("verify")


@into_each
def test_a_table_that_is_dropped_in_the_target_is_copied_again(source, task, replica):
    source.execute("create table t (id int primary key); insert into t values (1)")
    sync = task.start()
    eventually(lambda: replica.assert_equal(source))
    replica.drop("t")
    source.execute("insert into t values (2)")
    eventually(lambda: replica.assert_equal(source))
    sync.stop()


@into_each
@pytest.mark.parametrize(
    ("on_duplicate", "on_missing", "rows", "reasons"),
    [
        ("replace", "insert", [(1, "new"), (2, "changed"), (3, "again"), (4, "changed")], []),
        ("keep", "skip", [(1, "theirs"), (3, "again"), (4, "changed")], []),
        ("reject", "reject", [(1, "theirs"), (3, "again"), (4, "changed")], ["on_duplicate", "on_missing"]),
    ],
    ids=["default", "quiet", "reject"],
)
def test_an_insert_that_finds_a_row_and_an_update_that_finds_none(
    source, task, replica, on_duplicate, on_missing, rows, reasons
):
    source.execute("create table t (id int primary key, v text); insert into t values (2, 'old'), (3, 'old')")
    task.set(f"target.on_duplicate={on_duplicate}", f"target.on_missing={on_missing}", "target.batch_rows=1")
    task.set("runtime.on_bad_row=divert").once()
    replica.delete("t", 2)
    replica.insert("t", 1, v="theirs")
    source.execute("""
        insert into t values (1, 'new'), (4, 'new'); update t set v = 'changed' where id in (2, 4);
        delete from t where id = 3; insert into t values (3, 'again')
    """)
    task.once()
    replica.assert_holds("t", "id v", *rows)
    assert sorted(row["reason"].split("target.")[-1].split()[0] for row in rejects(task, replica)) == reasons


@pytest.mark.slow
@into("postgres", "mysql", "mongodb")
def test_the_record_forgets_dropped_tables(source, task, replica):
    assert_forgets_dropped_tables(source, task)
    replica.assert_equal(source)
