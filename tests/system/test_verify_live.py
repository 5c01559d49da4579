"""`calve verify` beside a running task, on a source that keeps changing."""

import time
from contextlib import closing, contextmanager

import pytest

from harness.bank import Bank
from harness.wait import eventually, meanwhile, wait_until
from rules_support import ON_BOTH_IF_SLOW, large, numbers
from verify_support import counts, named, results, spoil, spoilt, start, start_frozen, tables_of, verify

ON_ONE_OF_EACH = pytest.mark.every_source("mysql8.4", without="gtid")


@contextmanager
def hammering(source, *statements):
    """Commits the statements one by one, over and over."""
    with (
        closing(source.connect(autocommit=True)) as session,
        meanwhile(lambda: [session.execute(each) for each in statements], pause=0.001),
    ):
        yield


def create(source, count=200):
    source.execute("create table t (id int primary key, n bigint)")
    source.execute(f"insert into t select n, 1 from {numbers(source, count)}")


def parcels(lake):
    return [path for path in lake.path.glob("calve_meta/*.parcels/*/*") if path.parent.name != "heartbeats"]


# A row that never rests, one that flips between two values, and one that comes and goes.
HOT = (
    "update t set n = n + 1 where id = 10",
    "update t set n = 1 - n where id = 11",
    "insert into t values (0, 0)",
    "delete from t where id = 0",
)


def assert_no_false_alarm(source, task, lake, waves, at_once):
    bank = Bank(source, seed=waves, accounts=1000)
    create(source)
    task.set("target.keep_snapshots=0")
    if source.is_postgres:  # where an update moves its row to another chunk
        task.set("source.copy.chunk_size=16KiB")
    with bank, hammering(source, *HOT):
        sync = task.start()
        wait_until(task.status, "the task's record")
        changed = 0
        for _ in range(waves):
            for process in [start(task) for _ in range(at_once)]:
                tables = tables_of(process.wait(timeout=300))
                assert tables["t"]["result"] == "equal"
                assert all(table["compared"] and counts(table) == (0, 0, 0) for table in tables.values())
                changed += sum(table["changed_meanwhile"] for table in tables.values())
    assert changed
    sync.stop()
    assert not parcels(lake)


@pytest.mark.threaded
def test_heavy_writes_raise_no_false_alarm(source, task, lake):
    assert_no_false_alarm(source, task, lake, waves=1, at_once=2)


@pytest.mark.slow
@ON_ONE_OF_EACH
def test_fifty_runs_under_heavy_writes(source, task, lake):
    assert_no_false_alarm(source, task, lake, waves=5, at_once=10)


@ON_BOTH_IF_SLOW
def test_the_owner_repairs_among_hot_rows(source, task, lake, mirror):
    create(source)
    task.once()
    spoil(lake, mirror.name("t"), "n", 5)
    with hammering(source, *HOT):
        sync = task.start(interval="1h")
        wait_until(lambda: task.status()["state"] == "running", "the owner")
        table = verify(task, "--repair")["t"]
    assert (table["result"], named(table)) == ("repaired", spoilt("n"))
    assert task.status()["owner"]["pid"] == sync.pid
    sync.stop()
    assert "reading 3 rows" in sync.stderr
    mirror.assert_follows()


@pytest.mark.slow
def test_a_stopped_task_is_repaired_on_a_busy_source(source, task, lake, mirror):
    create(source)
    task.once()
    spoil(lake, "public.t", "n", 5)
    with hammering(source, *HOT):
        table = verify(task, "--repair")["t"]
    assert (table["result"], named(table)) == ("repaired", spoilt("n"))
    mirror.assert_follows()


def test_the_journal_outlasts_a_crash_of_the_owner(source, task, lake, mirror):
    create(source)
    sync = task.start()
    task.wait_for_state("public.t", "streaming")
    check = start_frozen(task, "verify.target_opened")
    source.execute("update t set n = 2 where id = 1")
    eventually(mirror.assert_equal)
    sync.kill()
    source.execute("update t set n = 2 where id = 2")
    sync = task.start()
    eventually(mirror.assert_equal)
    check.thaw()
    table = tables_of(check.wait())["t"]
    assert (table["result"], table["changed_meanwhile"]) == ("equal", 2)

    # And the owner clears up after a comparison that was killed.
    check = start_frozen(task, "verify.read")
    source.execute("update t set n = 3")
    wait_until(lambda: len(parcels(lake)) > 1, "a journal")
    check.kill()
    wait_until(lambda: not parcels(lake), "the watch to end")
    sync.stop()


@pytest.mark.slow
@ON_ONE_OF_EACH
def test_schema_changes_and_upkeep_during_the_reading(source, task, mirror):
    create(source)
    sync = task.set("target.keep_snapshots=0").start()
    task.wait_for_state(mirror.name("t"), "streaming")
    changes = [
        ["alter table t add extra int default 3", "update t set extra = 4 where id = 1"],
        ["update t set n = 7", "truncate table t", "insert into t values (1, 2, 3)"],
        ["update t set n = 8", source.retype("t", "n", "varchar(20)")],
    ]
    for statements in changes:
        check = start_frozen(task, "verify.target_opened")
        source.each(*statements)
        task.run("compact", "--purge")
        check.thaw()
        assert results(tables_of(check.wait())) == {"t": "equal"}
    sync.stop()


def test_an_owner_that_comes_or_goes_meanwhile(source, task, mirror):
    create(source)
    task.once()
    check = start_frozen(task, "verify.target_opened")
    source.execute("update t set n = 2 where id = 1")
    sync = task.start()
    eventually(mirror.assert_equal)
    check.thaw()
    assert results(tables_of(check.wait())) == {"t": "equal"}

    check = start_frozen(task, "verify.target_opened")
    sync.stop()
    source.execute("update t set n = 3 where id = 1")
    check.thaw()
    assert results(tables_of(check.wait(expect=1))) == {"t": "behind"}


@pytest.mark.slow
def test_a_row_that_the_log_never_gives_whole_is_unsettled(source, task):
    source.execute("create table t (id int primary key, n int, memo text)")
    source.execute("insert into t values (1, 0, %s), (2, 0, '')", [large(1)])
    sync = task.start()
    task.wait_for_state("public.t", "streaming")
    with hammering(source, "update t set n = n + 1 where id = 1"):
        reports = [verify(task)["t"] for _ in range(3)]
    assert ("unsettled", 1) in [(table["result"], table["pending"]) for table in reports]
    sync.stop()


def test_the_copy_rate_applies(source, task):
    create(source, 1000)
    task.once()
    started = time.monotonic()
    verify(task, "--set", "source.copy.rate=1000")
    assert time.monotonic() - started > 0.9
