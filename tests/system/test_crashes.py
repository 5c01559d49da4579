"""Exactly once: whenever the process dies, every published snapshot balances and the lake converges."""

import random
import re
import time

import pytest

from harness.bank import Bank
from harness.calve import KILLED
from harness.checkout import ROOT
from harness.compare import assert_all_equal
from harness.readers import PYICEBERG, all_readers
from harness.wait import wait_until
from rules_support import slow

# Each with how often it is reached before the crash, so that earlier work is already recorded.
COPY_FAULTS = [
    "start.claimed",
    "start.enlisted",
    "copy.prepared:2",
    "copy.planned:2",
    "copy.rows_staged:5",
    "copy.chunk_sealed:12",
    "copy.changes_held:2",
    "copy.read:2",
    "copy.replayed:2",
    "copy.published",
    "rows.fetched",
]
CHECKPOINT_FAULTS = [
    "checkpoint.begun:3",
    "checkpoint.flushed:3",
    "commit.files_written:4",
    "commit.files_durable:4",
    "commit.swapped:4",
    "checkpoint.committed:3",
    "checkpoint.confirmed:3",
    "upkeep.rewritten",
]
USUAL_FAULTS = ["start.enlisted", "copy.chunk_sealed:12", "copy.changes_held:2", "copy.published", "rows.fetched"]


@pytest.fixture
def slow_copies(task):
    """Many chunks, read over many checkpoints."""
    return task.set("source.copy.chunk_size=8KiB", "source.copy.rate=4000")


def java():
    """It asks the catalog. DuckDB's version hint is written after the commit, so a kill can leave it one behind."""
    return all_readers()[2]


def converge(bank, task, lake):
    task.once()
    assert_all_equal(bank.source, lake)
    assert bank.audit(lake) >= len(bank.tables)


def unnamed_files(lake, table):
    iceberg = lake.table(table)
    manifests = {manifest for snapshot in iceberg.snapshots() for manifest in snapshot.manifests(iceberg.io)}
    named = {entry.data_file.file_path for manifest in manifests for entry in manifest.fetch_manifest_entry(iceberg.io)}
    return {f"file://{path}" for path in (lake.folder(table) / "data").iterdir()} - named


def test_every_fault_point_is_tried():
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
    points = set(re.findall(r'fault_point\("(.*?)"\)', sources))
    assert points >= {fault.partition(":")[0] for fault in COPY_FAULTS + CHECKPOINT_FAULTS}
    assert [point for point in points if not re.search(f'"{point}[":]', tests)] == []


@pytest.mark.every_source(slow="gtid")
def test_a_crash_at_each_step_of_a_schema_change(mirror):
    mirror.source.execute("create table t0 (id int primary key, c0 int)")
    mirror.insert("t0", [(id_, id_) for id_ in range(100)])
    mirror.assert_syncs()
    for n, fault in enumerate(["schema.filled", "checkpoint.flushed", "commit.swapped:2", "checkpoint.committed"]):
        mirror.source.execute(f"alter table t{n} add c{n + 1} int default {n}")
        mirror.source.execute(f"update t{n} set c{n + 1} = -1 where id % 7 = {n}")
        mirror.source.execute(f"alter table t{n} drop c{n}")
        mirror.source.execute(f"alter table t{n} rename to t{n + 1}")
        mirror.task.once(fault=fault, expect=KILLED)
        mirror.assert_follows()


@pytest.mark.every_source("mysql8.4-gtid", slow=True)
@pytest.mark.parametrize(
    "fault", [fault if fault in USUAL_FAULTS else slow(fault) for fault in COPY_FAULTS + CHECKPOINT_FAULTS]
)
def test_a_crash_during_the_first_copy(source, slow_copies, lake, fault):
    bank = Bank(source, seed=1)
    with bank:
        slow_copies.start(interval="100ms", fault=fault).wait(KILLED)
        bank.audit(lake)
        slow_copies.once()
    converge(bank, slow_copies, lake)
    assert [unnamed_files(lake, table) for table in bank.tables] == [set(), set()]


@pytest.mark.every_source(slow="gtid")
@pytest.mark.threaded
def test_a_crash_at_each_step_of_a_checkpoint(source, task, calve, lake):
    bank = Bank(source, seed=2)
    task.once()
    with bank:
        for number, fault in enumerate(CHECKPOINT_FAULTS):
            task.start(interval="100ms", fault=fault).wait(KILLED)
            bank.audit(lake)
            if number % 2:
                calve.delete_cache()
    converge(bank, task, lake)
    assert bank.audit(lake) > 2 * len(CHECKPOINT_FAULTS)
    assert [table["copies"] for table in task.status()["tables"]] == [1, 1]


@pytest.mark.slow
@pytest.mark.every_major
@pytest.mark.every_source
@pytest.mark.parametrize(("seed", "kills"), [(3, 12), slow(4, 30)])
def test_kills_at_random_instants(source, slow_copies, calve, lake, seed, kills):
    chance = random.Random(seed)
    bank = Bank(source, seed)
    with bank:
        for _ in range(kills):
            fault = chance.choice(COPY_FAULTS + CHECKPOINT_FAULTS) if chance.random() < 0.3 else "none"
            sync = slow_copies.start(interval=chance.choice(["50ms", "150ms", "400ms"]), fault=fault)
            time.sleep(chance.uniform(0, 1.5))
            assert sync.kill().code == KILLED, sync
            bank.audit(lake, chance.choice([PYICEBERG, java()]))
            if chance.random() < 0.3:
                calve.delete_cache()
            if chance.random() < 0.2 and lake.tables():
                slow_copies.run("resync", "--table", chance.choice(lake.tables())[1])
    converge(bank, slow_copies, lake)


@pytest.mark.every_source(slow=True)
def test_a_copy_resumes_with_the_chunks_that_are_left(source, slow_copies, lake):
    bank = Bank(source, seed=6)

    def chunks_done():
        tables = slow_copies.status().get("tables", [])
        return sum(table.get("chunks", {}).get("done", 0) for table in tables if table["name"].endswith("accounts"))

    with bank:
        sync = slow_copies.start("--set", "source.copy.rate=300", interval="50ms")
        wait_until(chunks_done, "a checkpoint to record a chunk")
        sync.kill()
    assert (source.schema, "accounts") not in lake.tables()
    left, total = map(int, re.search(r"accounts, with (\d+) of (\d+) chunks", slow_copies.once().stderr).groups())
    assert 0 < left < total
    converge(bank, slow_copies, lake)


def test_a_copy_whose_files_were_cleaned_away_starts_again(source, slow_copies, lake):
    bank = Bank(source, seed=7)
    with bank:
        slow_copies.start("--include", "accounts", interval="50ms", fault="copy.chunk_sealed:18").wait(KILLED)
    staged = list((lake.path / source.schema / "accounts").rglob("*.parquet"))
    assert staged
    for path in staged:
        path.unlink()
    assert "was removed or changed" in slow_copies.once().stderr
    converge(bank, slow_copies, lake)


def test_a_copy_whose_held_changes_were_damaged_starts_again(source, slow_copies, lake):
    bank = Bank(source, seed=8)
    with bank:
        slow_copies.start(interval="50ms", fault="copy.chunk_sealed:18").wait(KILLED)
    for path in lake.path.glob("calve_meta/*.parcels/held/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert "missing or damaged" in slow_copies.once().stderr
    converge(bank, slow_copies, lake)
    assert not list(lake.path.glob("calve_meta/*.parcels/held/*"))


def test_a_damaged_cache_is_rebuilt(source, task, calve, lake):
    bank = Bank(source, seed=9)
    task.once()
    runs = list(calve.cache.rglob("*.keys"))
    assert runs
    for path in runs:
        content = path.read_bytes()
        path.write_bytes(bytes(len(content) // 2) + content[len(content) // 2 :])
    with bank:
        time.sleep(0.5)
    converge(bank, task, lake)


@pytest.mark.every_source(slow=True)
@pytest.mark.parametrize(
    "fault", ["checkpoint.flushed:3", "commit.files_durable:4", "commit.swapped:3", "checkpoint.committed:3"]
)
def test_an_old_owner_that_wakes_up_changes_nothing(source, task, lake, fault):
    bank = Bank(source, seed=10)
    task.once()
    with bank:
        old = task.start(interval="100ms", fault=f"{fault}:stop")
        old.wait_until_frozen()
        task.once("--take-over")
        published = [lake.snapshots(table) for table in bank.tables]
        old.thaw()
        assert "taken over" in old.wait(expect=1).stderr
        assert [lake.snapshots(table) for table in bank.tables] == published
        for table in bank.tables:
            assert (lake.folder(table) / "metadata" / "version-hint.text").read_text() in lake.table(
                table
            ).metadata_location
    converge(bank, task, lake)


@pytest.mark.slow
@pytest.mark.every_source
@pytest.mark.own_server
def test_the_task_outlives_a_crash_of_the_source(server, source, task, lake):
    bank = Bank(source, seed=11)
    sync = task.start()
    task.wait_for_state(f"{source.schema}.accounts", "streaming")
    task.wait_for_state(f"{source.schema}.ledger", "streaming")
    for crash in (True, False):
        with bank:
            time.sleep(0.7)
        server.restart(crash=crash)
    with bank:
        time.sleep(1)
    assert "Starting again from the last checkpoint" in sync.stop().stderr
    converge(bank, task, lake)
    assert [table["copies"] for table in task.status()["tables"]] == [1, 1]
