"""The source's table changes between the plan of its copy and the reading of its chunks."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

pytestmark = pytest.mark.slow
ROWS = ", ".join(f"({i}, {i}, 'x')" for i in range(2000))


def change_at(fault, source, task, statements):
    sync = task.set("source.copy.chunk_size=16KiB", "source.copy.connections=1").start(
        "--once", fault=f"{fault}:1:stop"
    )
    sync.wait_until_frozen()
    with ThreadPoolExecutor(1) as pool:
        change = pool.submit(source.each, *statements)
        wait([change], timeout=1)  # a worker may have been frozen with a lock on the table
        sync.thaw()
    change.result()
    sync.wait()


@pytest.mark.every_source(without="gtid", since=8.4)
@pytest.mark.parametrize("fault", ["copy.prepared", "copy.planned"])
@pytest.mark.parametrize(
    "statements",
    [
        ["alter table t drop column n"],
        ["alter table t rename column n to m", "alter table t add n int"],
        ["drop table t", "create table t (id int primary key, other int)", "insert into t values (1, 2)"],
        ["truncate table t", "insert into t values (1, 2, 'y')"],
    ],
    ids=["dropped column", "swapped column", "made anew", "truncated"],
)
def test_a_table_changes(source, task, mirror, fault, statements):
    source.each("create table t (id int primary key, n int, s text)", f"insert into t values {ROWS}")
    change_at(fault, source, task, statements)
    mirror.assert_syncs("t")


@pytest.mark.parametrize("fault", ["copy.prepared", "copy.planned"])
@pytest.mark.parametrize(
    "statements",
    [
        ["alter table t detach partition high"],
        ["drop table high"],
        [
            "alter table t detach partition high",
            "delete from high where id % 2 = 0",
            "alter table t attach partition high default",
        ],
    ],
    ids=["detached", "dropped", "attached again"],
)
def test_a_partition_leaves(source, task, mirror, fault, statements):
    source.execute(f"""
        create table t (id int primary key, n int, s text) partition by range (id);
        create table low partition of t for values from (0) to (1000);
        create table high partition of t default;
        insert into t values {ROWS}
    """)
    change_at(fault, source, task.set("source.include=public.t"), statements)
    mirror.assert_syncs("t")
