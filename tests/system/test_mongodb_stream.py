"""MongoDB's change stream: updates, transactions, histories, and collections that come and go."""

# Fixtures are imported, and then named as parameters.
# ruff: noqa: F811

import random
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from harness.calve import KILLED, Task
from harness.mongodb import MongoDatabase, document_of, every_version, mongodb_sets, source, version  # noqa: F401
from harness.readers import PYICEBERG
from harness.wait import eventually, meanwhile, wait_until

MB = 1000 * 1000
ACCOUNTS = 100


def copies(task):
    return {name.partition(".")[2]: table["copies"] for name, table in task.tables().items()}


def history(source, lake, name):
    rows = sorted(source.rows(lake, name), key=lambda row: row["_calve_sequence"])
    return [(row["_calve_op"], row["_id"], row["a"]) for row in rows]


@every_version
def test_updates_that_are_looked_up_late(source, task, lake):
    for name in ("t", "moved", "left", "right"):
        source[name].insert_many([{"_id": n, "a": 0, "home": name} for n in range(3)])
    task.once()
    for a in (1, 2, 3):
        for name in ("t", "moved", "left", "right"):
            source[name].update_many({}, {"$set": {"a": a}})
    source["t"].delete_one({"_id": 1})
    source["moved"].rename("there")
    for old, new in (("left", "spare"), ("right", "left"), ("spare", "right")):
        source[old].rename(new)
    task.once()
    source.assert_copied(lake, "t", "there", "left", "right")
    assert copies(task)["t"] == copies(task)["there"] == 1
    assert source.table("moved") not in lake.tables()


def test_events_over_16_mb(source, task, lake):
    task.configure(tables=[{"match": "*.log", "write": "changelog"}])
    for name in ("plain", "log"):
        source.create(name, images=name == "log").insert_one({"_id": 0, "a": 0, "text": "a" * 9 * MB})
    task.once()
    source["log"].update_one({}, {"$set": {"a": 1, "text": "b" * 9 * MB}})
    source["plain"].insert_many([{"_id": n} for n in range(1, 4)])
    source["plain"].update_many({}, {"$set": {"text": "c" * 9 * MB}})
    task.once()
    source.assert_copied(lake, "plain")
    assert history(source, lake, "log") == [("read", "0", 0), ("update", "0", 0), ("update", "0", 1)]
    assert sorted(row["text"] for row in source.rows(lake, "log")) == [letter * 9 * MB for letter in "aab"]


def test_histories_from_stored_images(source, task, lake):
    task.configure(tables=[{"match": "*.log", "write": "changelog"}, {"match": "*.soft*", "write": "soft_delete"}])
    names = {"log": True, "soft": True, "soft_without_images": False}
    for name, images in names.items():
        source.create(name, images).insert_many([{"_id": 1, "a": 0}, {"_id": 2, "a": 7}])
    sync = task.set("source.copy.connections=3").start("--once", fault="copy.planned:1:stop")
    sync.wait_until_frozen()
    source["log"].update_one({"_id": 2}, {"$set": {"a": 8}})
    sync.thaw()
    sync.wait()
    for name in names:
        for a in (1, 2):
            source[name].update_one({"_id": 1}, {"$set": {"a": a}})
        source[name].delete_one({"_id": 2})
    task.once()
    log = history(source, lake, "log")
    assert [change for change in log if change[1] == "1"] == [
        ("read", "1", 0),
        *(("update", "1", a) for a in (0, 1, 1, 2)),
    ]
    assert [(op, a) for op, id_, a in log if id_ == "2"] in (
        [("read", 7), ("update", 7), ("update", 8), ("delete", 8)],
        [("read", 8), ("delete", 8)],  # if its snapshot came after the freeze
    )
    for name in ("soft", "soft_without_images"):
        rows = source.rows(lake, name)
        assert sorted((row["a"], document_of(row)["a"], row["_calve_deleted"]) for row in rows) == [
            (2, 2, False),
            (7, 7, True),
        ]


@contextmanager
def transfers(source, seed):
    """Moves money in transactions, each of which also adds an entry to the journal."""
    chance = random.Random(seed)

    def transfer(session):
        amount = chance.randrange(1, 50)
        for id_, change in zip(chance.sample(range(ACCOUNTS), 2), (amount, -amount), strict=True):
            source["accounts"].update_one({"_id": id_}, {"$inc": {"balance": change, "moves": 1}}, session=session)
        source["journal"].insert_one({"amount": amount}, session=session)

    with source.client.start_session() as session, meanwhile(lambda: session.with_transaction(transfer), pause=0.005):
        yield


def open_bank(source):
    source.create("accounts", images=True).insert_many(
        [{"_id": n, "balance": 100, "moves": 0, "pad": "x" * 400} for n in range(ACCOUNTS)]
    )
    source.create("journal")


def audit(source, lake):
    """Gives how many snapshots there are, all of which balance."""
    snapshots = lake.snapshots(source.table("accounts"))
    for snapshot in snapshots:
        rows = PYICEBERG.read(lake, source.table("accounts"), snapshot=snapshot)
        assert (len(rows), sum(rows.column("balance"))) == (ACCOUNTS, 100 * ACCOUNTS)
    return len(snapshots)


@pytest.mark.parametrize(
    "faults",
    [
        ["copy.chunk_sealed:2", "checkpoint.flushed:4", "commit.swapped:4", "checkpoint.committed:3"],
        pytest.param(
            [
                *("start.enlisted", "copy.prepared", "copy.changes_held", "copy.replayed", "copy.published"),
                *("checkpoint.begun:3", "commit.files_written:4", "commit.files_durable:4", "checkpoint.confirmed:3"),
            ],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_exactly_once_across_crashes(source, task, lake, faults):
    open_bank(source)
    task.configure(tables=[{"match": "*.journal", "write": "append"}])
    task.set("source.copy.chunk_size=8KiB", "source.copy.rate=300")
    with transfers(source, seed=1):
        for fault in faults:
            task.start(interval="100ms", fault=fault).wait(KILLED)
    task.once()
    source.assert_copied(lake, "accounts", "journal")
    assert audit(source, lake) > 1


def test_a_transaction_larger_than_a_batch_is_never_split(source, task, lake):
    source["t"].insert_one({"_id": -1})
    sync = task.start(interval="10ms")
    eventually(lambda: source.assert_copied(lake, "t"))
    with source.client.start_session() as session, session.start_transaction():
        source["t"].insert_many([{"_id": n} for n in range(10000)], session=session)
    eventually(lambda: source.assert_copied(lake, "t"))
    sync.stop()
    table = source.table("t")
    assert {len(PYICEBERG.read(lake, table, snapshot=snapshot)) for snapshot in lake.snapshots(table)} == {1, 10001}


@every_version
def test_collections_come_and_go(source, task, lake):
    task.set("ddl.drop_table=apply").flags += ["--exclude", "*.staging*"]
    for name in ("dropped", "replaced", "rebuilt", "hidden", "staging", "staging2", "raw"):
        source[name].insert_one({"_id": name, name: 1})
    task.once()
    with MongoDatabase(source.deployment) as other:
        other["t"].insert_one({"from": "afar"})
        source.client.admin.command("renameCollection", f"{other.name}.t", to=f"{source.name}.imported")
    source["dropped"].drop()
    source["staging"].rename("replaced", dropTarget=True)
    source["staging2"].rename("promoted")
    source["hidden"].rename("staging3")
    source["raw"].aggregate([{"$out": "rebuilt"}])
    source["new"].insert_one({"a": 1})
    source["replaced"].insert_one({"a": 1})
    task.once()
    names = ["imported", "new", "promoted", "raw", "rebuilt", "replaced"]
    source.assert_copied(lake, *names)
    assert lake.tables() == sorted(map(source.table, [*names, "hidden"]))

    source.client.drop_database(source.name)
    task.once()
    assert lake.tables() == [source.table("hidden")]
    source["raw"].insert_one({"again": True})
    sync = task.start()
    eventually(lambda: source.assert_copied(lake, "raw"))
    source.client.drop_database(source.name)
    source["raw"].insert_one({"once": "more"})
    wait_until(lambda: sync.stderr.count("raw is copied") == 2, "the new collection's copy")
    eventually(lambda: source.assert_copied(lake, "raw"))
    source["raw"].insert_one({"and": "on"})
    eventually(lambda: source.assert_copied(lake, "raw"))
    assert "Starting again" not in sync.stop().stderr


@pytest.mark.slow
def test_a_collection_is_written_to_while_it_has_an_excluded_name(source, task, lake):
    def swap():
        for old, new in (("live", "spare"), ("staging", "live"), ("spare", "staging")):
            source[old].rename(new)

    task.flags += ["--exclude", "*.staging"]
    source["live"].insert_one({"_id": "blue"})
    source["staging"].insert_one({"_id": "green"})
    task.once()
    swap()
    source["staging"].insert_one({"_id": "prepared"})
    swap()
    task.once()
    source.assert_copied(lake, "live")


def test_a_drop_under_the_other_policies(source, task, lake):
    source["t"].insert_one({"_id": 1})
    task.once()
    source["t"].insert_one({"_id": 2})
    source.client.drop_database(source.name)
    assert "ddl.drop_table is stop" in task.once("--set", "ddl.drop_table=stop", expect=1).stderr
    task.once()
    assert sorted(row["_id"] for row in source.rows(lake, "t")) == ["1", "2"]


def test_every_database(source, calve, lake):
    task = Task(calve, source.deployment.url("", ["readAnyDatabase"]), lake.path)
    with MongoDatabase(source.deployment) as other:
        source["t"].insert_one({"a": 1})
        task.once()
        source["t"].update_one({}, {"$set": {"a": 2}})
        other["u"].insert_one({"b": 1})
        task.once()
        source.assert_copied(lake, "t")
        other.assert_copied(lake, "u")
        assert lake.tables() == sorted([source.table("t"), other.table("u")])


@every_version
def test_starting_in_the_past(source, calve, lake, tmp_path):
    source["t"].insert_one({"_id": "before"})
    second = source.db.command("ping")["operationTime"].time + 1
    time.sleep(max(second - time.time(), 0))
    source["t"].insert_one({"_id": "at"})
    position = source.db.command("ping")["operationTime"]
    source["t"].insert_one({"_id": "after"})
    starts = {
        f"{position.time}:{position.inc}": ["after"],
        datetime.fromtimestamp(second, UTC).isoformat(): ["after", "at"],
        "earliest": ["after", "at", "before"],
    }
    task = Task(calve, source.url, lake.path).set("source.read=incremental")
    assert "in the future" in task.once("--set", "source.start=2099-01-01", expect=2).stderr
    assert "no time and no position" in task.once("--set", "source.start=lately", expect=2).stderr
    for number, (start, ids) in enumerate(starts.items()):
        task.configure(name=f"from{number}", tables=[{"match": "*.t", "into": f"{source.name}.t{number}"}])
        task.once("--set", f"source.start={start}")
        assert sorted(row["_id"] for row in source.rows(lake, f"t{number}")) == ids
