"""Where a task starts and resumes: failovers, lost logs and chosen starts."""

import time
from datetime import UTC, datetime

import pytest

from harness.bank import Bank
from harness.calve import Task
from harness.lake import Lake
from harness.mirror import Mirror
from harness.mysql import MySqlDatabase
from harness.mysql_server import MySqlServer
from harness.wait import eventually, wait_until

pytestmark = pytest.mark.mysql
with_gtids = pytest.mark.mysql("gtid", "mariadb", usual=["mysql8.4-gtid", "mariadb"])


@pytest.fixture
def replica(server):
    """Its log is a file ahead, so no offset of the primary's means the same there."""
    with MySqlServer.quick(server.name, {"log_slave_updates": "on"}) as replica:
        replica.run("flush no_write_to_binlog binary logs")
        replica.follow(server)
        yield replica


def switch(source, replica):
    replica.wait_for(source.server.gtids())
    source.server.stop(crash=True)
    replica.promote()
    source.server = replica


def wait_for_checkpoints(sync, bank, lake):
    goal = len(lake.snapshots(bank.tables[0])) + 3
    wait_until(lambda: sync.assert_running() or len(lake.snapshots(bank.tables[0])) >= goal, "some checkpoints")


def work(bank, transactions):
    goal = bank.transactions + transactions
    wait_until(lambda: bank.transactions >= goal, "the tellers")


@with_gtids
@pytest.mark.own_server
def test_a_task_that_is_behind_resumes_on_the_promoted_replica(source, replica, task, lake, mirror):
    bank = Bank(source, seed=21)
    task.once()
    with bank:
        sync = task.start()
        wait_for_checkpoints(sync, bank, lake)
        sync.kill()
        work(bank, 100)
    switch(source, replica)
    task.source = replica.url(source.name)
    with bank:
        work(bank, 100)
        task.once()
    mirror.assert_follows()
    bank.audit(lake)


@with_gtids
@pytest.mark.own_server
@pytest.mark.slow
def test_a_running_task_follows_its_address_to_the_promoted_replica(server, source, replica, task, lake, mirror):
    bank = Bank(source, seed=22)
    task.once()
    sync = task.start()
    with bank:
        wait_for_checkpoints(sync, bank, lake)
    switch(source, replica)
    replica.port = server.port
    replica.restart()
    with bank:
        work(bank, 100)
        wait_for_checkpoints(sync, bank, lake)
    sync.stop()
    mirror.assert_follows()
    bank.audit(lake)


@with_gtids
@pytest.mark.own_server
def test_commits_that_the_promoted_replica_never_had_leave_the_lake(server, source, replica, task, mirror):
    source.execute("create table t (id int primary key); insert into t values (1)")
    replica.wait_for(server.gtids())
    task.once()
    replica.promote()
    source.execute("insert into t values (2)")
    task.once()
    source.server, task.source = replica, replica.url(source.name)
    source.run("insert into t values (3); insert into t values (4)")
    mirror.assert_syncs()
    assert mirror.rows("t") == [(1,), (3,), (4,)]


def test_a_position_is_never_used_on_an_unrelated_server(server, source, task, mirror):
    source.execute("create table t (id int primary key); insert into t values (1)")
    task.once()
    with MySqlServer.quick(server.name) as stranger:
        stranger.run(f"create database {source.name}; create table {source.name}.t (id int primary key)")
        stranger.run("".join(f"insert into t values ({n});" for n in range(100, 200)), source.name)
        task.source = stranger.url(source.name)
        assert task.set("source.on_log_lost=stop").once(expect=None).code in (1, 2)
    assert mirror.rows("t") == [(1,)]


def test_a_task_refuses_another_database_of_the_same_server(server, source, task):
    source.execute("create table t (id int primary key)")
    task.once("--name", "shop")
    with MySqlDatabase(server) as other:
        task.source = other.url
        assert "another database" in task.once("--name", "shop", expect=1).stderr


@pytest.mark.own_server
def test_a_purged_log_stops_the_task_or_brings_a_new_copy(server, source, task, mirror):
    source.execute("create table t (id int primary key); insert into t values (1)")
    task.once()
    source.execute("insert into t values (2)")
    server.purge_logs()
    source.execute("insert into t values (3)")
    assert "on_log_lost" in task.once("--set", "source.on_log_lost=stop", expect=1).stderr
    assert mirror.rows("t") == [(1,)]
    mirror.assert_syncs()
    assert mirror.copies() == {"t": 2}


@pytest.mark.own_server
def test_a_log_that_was_reset_is_not_mistaken_for_the_old_one(server, source, task, mirror):
    source.execute("create table t (id int primary key); insert into t values (0)")
    task.once()
    time.sleep(1)  # a log file is dated to the second
    source.run("reset binary logs and gtids" if server.is_mysql_since(8.4) else "reset master")
    source.run("".join(f"insert into t values ({n});" for n in range(1, 50)))
    mirror.assert_syncs()


@pytest.mark.own_server
def test_an_idle_task_moves_on_so_that_old_logs_can_go(server, source, task, mirror):
    source.execute("create table t (id int primary key); insert into t values (1)")
    task.once()
    source.run("create database elsewhere; create table elsewhere.u (n int); insert into elsewhere.u values (1)")
    source.run("flush binary logs")
    task.once()
    server.purge_logs(rotate=False)
    source.execute("insert into t values (2)")
    mirror.assert_follows()


@pytest.mark.own_server
@pytest.mark.slow
def test_the_log_is_drained_during_a_copy(server, source, task, mirror):
    source.execute("create table t (id int primary key, n int)")
    mirror.insert("t", [(n, 0) for n in range(3000)])
    source.execute("analyze table t")
    sync = task.start("--set", "source.copy.chunk_size=8KiB", "--set", "source.copy.rate=100", interval="50ms")
    task.wait_for_state(mirror.name("t"), "copying")
    source.run("update t set n = 1 where id % 2 = 0; flush binary logs; update t set n = 2 where id % 3 = 0")
    time.sleep(1.5)
    sync.stop()
    assert task.table(mirror.name("t"))["state"] == "copying"
    server.purge_logs(rotate=False)
    task.set("source.on_log_lost=stop")
    mirror.assert_follows()


@pytest.mark.mysql("mysql8.4-gtid")
@pytest.mark.own_server(settings={"gtid_mode": "off"})
def test_gtids_are_turned_on_between_runs(source, mirror):
    source.execute("create table t (n int)")
    mirror.task.once()
    for mode in ("off_permissive", "on_permissive", "on"):
        source.run(f"insert into t values (1); set global gtid_mode = {mode}; insert into t values (2)")
    mirror.assert_syncs()
    source.execute("insert into t values (3)")
    mirror.assert_syncs()


def test_two_tasks_read_one_server_at_once(source, calve, tmp_path):
    """A server drops a replica's connection when another arrives with the same id."""
    source.execute("create table t (id int primary key)")
    lakes = [Lake(tmp_path / name) for name in ("east", "west")]
    mirrors = [Mirror(source, Task(calve, source.url, lake.path), lake) for lake in lakes]
    syncs = [mirror.task.set("runtime.max_restarts=0").start() for mirror in mirrors]
    for number in range(3):
        source.execute(f"insert into t values ({number})")
        for mirror in mirrors:
            eventually(mirror.assert_equal)
    for sync in syncs:
        sync.stop()


@pytest.mark.parametrize("how", ["setting", "flag"])
@pytest.mark.parametrize("form", ["time", "position"])
def test_a_task_starts_where_it_is_told(server, source, task, mirror, form, how):
    source.run("create table t (id int primary key); insert into t values (1); flush binary logs")
    source.execute("insert into t values (2)")
    if form == "time":
        time.sleep(1.02 - time.time() % 1)
        start = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    else:
        start = server.gtids().replace("\n", "") or "{}:{}".format(*server.log_end())
    source.run("insert into t values (3); flush binary logs; insert into t values (4)")
    task.set("source.read=incremental")
    task.once(*(["--from", start] if how == "flag" else ["--set", f"source.start={start}"]))
    assert mirror.rows("t") == [(3,), (4,)]
    source.execute("insert into t values (5)")
    task.once()
    assert mirror.rows("t") == [(3,), (4,), (5,)]


def test_statements_since_a_start_in_the_past_are_not_applied_twice(server, source, task, mirror):
    for table in ("swapped", "indexed"):
        source.run(f"create table {table} (id int primary key, a int, b int); insert into {table} values (1, 2, 3)")
    start = server.gtids().replace("\n", "") or "{}:{}".format(*server.log_end())
    source.run("""
        insert into swapped values (4, 5, 6); alter table swapped change a b int, change b a int;
        insert into indexed values (4, 5, 6); alter table indexed add unique (a)
    """)
    task.set("source.read=incremental").once("--from", start)
    mirror.assert_equal("swapped")
    source.run("alter table indexed add m int first; insert into indexed values (6, 7, 8, 9)")
    task.once()
    assert sorted(mirror.lake.table(mirror.name("indexed")).scan().to_arrow()["id"].to_pylist()) == [4, 7]


@pytest.mark.slow
def test_a_start_within_a_transaction_is_refused(server, source, task, lake):
    source.execute("create table t (id int primary key)")
    file, offset = server.log_end()
    source.execute("insert into t values (1)")
    refusal = task.set("source.read=incremental").once("--from", f"{file}:{offset + 1}", expect=1).stderr
    assert "no transaction begins there" in refusal
    assert lake.tables() == []


@pytest.mark.slow
def test_a_reader_that_loses_its_server_id_says_so(source, calve, task, tmp_path):
    source.execute("create table t (id int primary key)")
    first = task.set("source.server_id=77").start()
    task.wait_for_state(f"{source.schema}.t", "streaming")
    second = Task(calve, source.url, tmp_path / "other").set("source.server_id=77").start()
    first.wait_for_log("another reader has our server id")
    assert "another reader has our server id" in first.stderr
    for sync in (first, second):
        sync.kill()


def test_a_task_that_only_follows_starts_now(source, task, mirror):
    source.execute("create table t (id int primary key); insert into t values (1)")
    task.set("source.read=incremental").once()
    source.execute("insert into t values (2)")
    task.once()
    assert mirror.rows("t") == [(2,)]


@pytest.mark.own_server
def test_a_start_that_the_log_does_not_reach_is_refused(server, source, task, lake):
    source.execute("create table t (id int primary key)")
    position = server.gtids() or "{}:{}".format(*server.log_end())
    source.execute("insert into t values (1)")
    server.purge_logs()
    task.set("source.read=incremental")
    for start in (position, "2020-01-01T00:00:00Z", "last tuesday"):
        assert task.once("--set", f"source.start={start}", expect=None).code in (1, 2), start
        assert lake.tables() == []
