"""MongoDB as a target: finding stored rows without reading all of them."""

# ruff: noqa: F811

import pytest

from replica_support import copies, mongodb_sets, rejects, replica, space, task  # noqa: F401
from test_mongodb_target import target_kind  # noqa: F401


@pytest.mark.slow
def test_a_history_finds_the_large_values_of_many_keys(source, task, replica):
    """It takes several queries, and each also finds rows of the others."""
    source.execute("""
        create table t (a int, b int, n int, big text, primary key (a, b));
        alter table t alter big set storage external;
        insert into t select n / 100, n % 100, 0, repeat('x', 2100) from generate_series(1, 6000) n
    """)
    task.configure(tables=[{"match": "t", "write": "append", "system_fields": ["sequence"]}]).once()
    source.execute("update t set n = 1; update t set n = 2, big = 'later'")
    task.once()
    assert replica.database["t"].count_documents({"n": 1, "big": "x" * 2100}) == 6000


@pytest.mark.slow
def test_a_history_does_not_read_all_rows_of_a_key_that_changes_often(source, task, replica):
    source.execute("""
        create table t (id int primary key, n int, big text); alter table t alter big set storage external;
        insert into t values (1, 0, repeat('x', 2100)), (2, 0, repeat('y', 2100))
    """)
    task.configure(tables=[{"match": "t", "write": "append", "system_fields": ["sequence"]}]).once()
    source.execute("update t set n = 1 where id = 1;" * 2000 + "alter table t rename n to m")
    task.once()
    replica.database.db.command("profile", 2)
    source.execute("update t set m = 2; update t set big = 'gone'")
    task.once()
    replica.database.db.command("profile", 0)
    finds = list(replica.database["system.profile"].find({"command.find": "t"}))
    assert finds and sum(max(find["docsExamined"], find["keysExamined"]) for find in finds) < 500
    assert sorted(row["big"][:3] for row in replica.database["t"].find({"m": 2})) == ["gon", "gon", "xxx", "yyy"]


@pytest.mark.slow
def test_a_history_finds_recent_and_old_rows_whose_keys_share_values(source, task, replica):
    source.execute("""
        create table t (a int, b int, n int, big text, primary key (a, b));
        alter table t alter big set storage external;
        insert into t select a, b, 0, repeat(a::text || b, 1100) from (values (1, 1), (1, 2), (2, 1)) as keys (a, b)
    """)
    task.configure(tables=[{"match": "t", "write": "append", "system_fields": ["sequence"]}]).once()
    source.execute("update t set n = 1 where a = b;" * 300)
    task.once()
    source.execute("update t set n = 2; update t set big = 'gone'")
    task.once()
    found = replica.database["t"].find({"n": 2, "big": {"$ne": "gone"}})
    assert sorted(row["big"][:2] for row in found) == ["11", "12", "21"]


@pytest.mark.slow
def test_a_shard_that_joins_does_not_read_the_others(source, task, replica):
    source.execute("create table t1 (id int primary key, n int); insert into t1 select generate_series(1, 500)")
    task.configure(tables=[{"match": "t*", "merge_into": ".".join(replica.place("all"))}]).once()
    source.execute("alter table t1 rename id to code")
    task.once()
    replica.database.db.command("profile", 2)
    source.execute("create table t2 (code int primary key, n int); insert into t2 values (1)")
    task.once()
    replica.database.db.command("profile", 0)
    finds = replica.database["system.profile"].find({"command.find": "all"})
    assert sum(find["docsExamined"] for find in finds) < 500
    assert len(replica.documents("all")) == 501
