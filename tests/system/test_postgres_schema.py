"""Changes that the log does not tell of lead to a new copy, and routine upkeep does not."""

import pytest

from harness.wait import eventually, wait_until
from postgres_support import assert_synced, copies, published

pytestmark = pytest.mark.every_major

PLAIN = """
    create type mood as enum ('a', 'b'); create type pair as (x int, m mood);
    create table t (id int primary key, cents int, c text, d text, price int default 5, m mood[], p pair);
    insert into t values (1, 10, 'c', 'd', 7, '{a}', (1, 'b')), (2, 20, 'cc', 'dd', 8, '{b}', null)
"""
PARTITIONED = """
    create table t (id int, part int, primary key (id, part)) partition by list (part);
    create table one partition of t for values in (1); create table two partition of t for values in (2);
    insert into t values (1, 1), (2, 2)
"""
FILLED = "create table seven (like t including all); insert into seven values (7, 7)"

# The set-up, then statements that each commit while the task is stopped.
CHANGES = {
    "a column with a default": [PLAIN, "alter table t add tier int default 3"],
    "a column with a volatile default": [PLAIN, "alter table t add r float8 default random()"],
    "a wider type with new values": [PLAIN, "alter table t alter cents type bigint using cents * 100"],
    "the same type with new values": [PLAIN, "alter table t alter cents type int using cents * 100"],
    "new values in a column with a default": [PLAIN, "alter table t alter price type int using price * 100"],
    "a column dropped and added again": [PLAIN, "alter table t drop p", "alter table t add p pair"],
    "a column renamed, dropped and added": [
        PLAIN,
        "alter table t rename c to e",
        "update t set e = 'e' where id = 1",
        "alter table t drop d",
        "alter table t add c text",
    ],
    "columns that swap names and swap back": [
        PLAIN,
        swap := "alter table t rename c to x; alter table t rename d to c; alter table t rename x to d",
        "update t set c = 'changed'",
        swap,
    ],
    "a column that came and went": [
        PLAIN,
        "alter table t add x int",
        "update t set x = 1, c = 'x'",
        "alter table t drop x",
    ],
    "a renamed enum label": [PLAIN, "alter type mood rename value 'a' to 'z'"],
    "an enum label added, used and renamed": [
        PLAIN,
        "alter type mood add value 'new'",
        "update t set m = '{new}'",
        "alter type mood rename value 'new' to 'newer'",
    ],
    "an enum label used, and its name given to another": [
        PLAIN,
        "alter type mood add value 'x'; alter type mood add value 'y'",
        "update t set m = '{x}'",
        "alter type mood rename value 'x' to 'old'; alter type mood rename value 'y' to 'x'",
    ],
    "a composite type with another attribute": [
        PLAIN,
        "update t set p = (2, 'a')",
        "alter type pair add attribute y int",
    ],
    "another identity index": [
        PLAIN,
        "alter table t alter c set not null, add unique (c); alter table t replica identity using index t_c_key",
        "update t set id = 9 where id = 1; delete from t where id = 2",
    ],
    "an identity index that came and went": [
        PLAIN + "; alter table t alter c set not null, add unique (c)",
        "alter table t replica identity using index t_c_key",
        "update t set id = 9 where id = 1",
        "alter table t replica identity default",
    ],
    "a key that lapsed for a while": [
        PLAIN + "; alter table t replica identity full",
        "alter table t drop constraint t_pkey; insert into t values (1, 0); delete from t where cents = 0",
        "alter table t add primary key (id)",
    ],
    "a table dropped and made again": [
        PLAIN,
        "drop table t; create table t (id int primary key); insert into t values (5)",
    ],
    "a table that left the publication and returned": [
        PLAIN,
        "alter publication calve_task drop table t",
        "delete from t where id = 1",
        "alter publication calve_task add table t",
    ],
    "a table removed from the publication": [PLAIN, "alter publication calve_task drop table t", "delete from t"],
    "a publication without deletes for a while": [
        PLAIN,
        "alter publication calve_task set (publish = 'insert')",
        "delete from t where id = 1",
        "alter publication calve_task set (publish = 'insert, update, delete, truncate')",
    ],
    "columns of partitions that swap names and swap back": [
        PARTITIONED + "; alter table t add c text, add d text",
        swap,
        "update t set c = 'changed'",
        swap,
    ],
    "a new partition": [
        PARTITIONED,
        "create table three partition of t for values in (3)",
        "insert into t values (3, 3)",
    ],
    "a filled partition attached": [PARTITIONED, FILLED, "alter table t attach partition seven for values in (7)"],
    "a partition detached": [PARTITIONED, "alter table t detach partition two"],
    "a partition dropped": [PARTITIONED, "drop table two"],
    "a partition truncated": [PARTITIONED, "truncate two"],
    "every partition dropped": [PARTITIONED, "drop table one, two"],
}


@pytest.fixture
def task(task):
    task.flags += ["--name", "task"]
    return task


@pytest.mark.parametrize("change", CHANGES)
def test_the_table_is_copied_again_after(source, task, lake, change):
    setup, *statements = CHANGES[change]
    source.execute(setup)
    task.once()
    for statement in statements:
        source.execute(statement)
    task.once()
    assert_synced(source, lake)
    assert copies(task) == 2


def test_a_running_task_notices_changes_to_an_idle_table(source, task, lake):
    source.execute(PLAIN)
    running = task.start()
    for statement in (
        "select",
        "alter table t alter cents type int using cents * 100",
        "alter type mood rename value 'b' to 'y'",
        "alter table t add tier int default 3; update t set tier = 4 where id = 1",
        "insert into t values (3)",
    ):
        source.execute(statement)
        eventually(lambda: assert_synced(source, lake))
    running.stop()


def test_upkeep_causes_no_new_copy(source, task, lake):
    source.execute(f"{PLAIN}; alter table t add tier int default 3")
    task.once()
    for statement in (
        "vacuum full t",
        "cluster t using t_pkey",
        "analyze t",
        "grant select, update (c) on t to public",
        "create unique index concurrently on t (cents)",
        "reindex table concurrently t",
        "update t set m = '{b}'",
        "alter table t alter c set default 'x', alter d set statistics 5, set (fillfactor = 50)",
        "alter table t replica identity full",
        "truncate t; insert into t values (1)",
    ):
        source.execute(statement)
        source.execute("update t set cents = cents + 100")
        task.once()
        assert copies(task) == 1, statement
    assert_synced(source, lake)


def test_a_table_that_loses_its_key_is_released_so_that_its_application_works(source, task, lake):
    source.execute(PLAIN)
    running = task.start()
    task.wait_for_state("public.t", "streaming")
    source.execute("alter table t drop constraint t_pkey")
    assert "REPLICA IDENTITY FULL" in task.wait_for_state("public.t", "blocked")["reason"]
    wait_until(lambda: not published(source), "the table to leave the publication")
    source.execute("delete from t where id = 1")

    source.execute("alter table t replica identity full")
    eventually(lambda: assert_synced(source, lake))
    running.stop()


def test_a_new_partition_without_an_identity_is_never_published(source, task, lake):
    source.execute("""
        create table t (n int) partition by list (n); create table one partition of t for values in (1);
        alter table t replica identity full; alter table one replica identity full
    """)
    task.once()
    source.execute(
        "create table two partition of t for values in (2); insert into t values (2), (2); update t set n = n"
    )
    assert "ALTER TABLE public.two REPLICA IDENTITY FULL;" in task.once(expect=1).stderr
    source.execute("update t set n = n")
    task.run("check", "--fix")
    task.once()
    assert_synced(source, lake)


def test_a_table_that_a_vacuum_holds_joins_later_and_stops_no_other(source, task, lake):
    source.execute(f"{PLAIN}; create table busy (id int primary key); insert into busy values (1)")
    task.once("--exclude", "public.busy")
    vacuum = source.connect()
    vacuum.execute("lock busy in share update exclusive mode")
    running = task.start()
    source.execute("delete from t where id = 1")
    eventually(lambda: assert_synced(source, lake))
    running.wait_for_log("VACUUM or a schema change")
    vacuum.commit()
    eventually(lambda: assert_synced(source, lake, "busy"))
    assert "Starting again" not in running.stop().stderr
