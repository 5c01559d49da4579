"""MongoDB as a target: what other programs write to its collections stays, or is saved for them."""

# ruff: noqa: F811
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.calve import KILLED
from replica_support import copies, mongodb_sets, rejects, replica, space, task  # noqa: F401
from test_mongodb_target import (
    by_id,
    target_kind,  # noqa: F401
)


@contextmanager
def another_writer(collection, rows):
    """Counts in the field `hits`, and inserts documents. Gives the ids of both."""
    hits, added, done = Counter(), [], threading.Event()

    def write():
        while not done.is_set():
            key = random.randint(1, rows)
            assert collection.update_one({"id": key}, {"$inc": {"hits": 1}}).matched_count == 1
            hits[key] += 1
            added.append(collection.insert_one({"theirs": True}).inserted_id)
            done.wait(0.005)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            yield hits, added
        finally:
            done.set()
        writing.result()


@pytest.mark.slow
@pytest.mark.parametrize("target_kind", ["mongodb", "mongodb5.0"])
def test_what_others_write_outlasts_a_rename_or_a_drop(source, task, replica):
    """Done twice, the swap would be undone."""
    source.execute("""
        create table t (id int primary key, a int, "$b" int, gone int, at timestamp);
        insert into t select n, n, -n, n, '2024-01-01 00:00:00.000001' from generate_series(1, 6000) n
    """)
    task.once()
    collection = replica.database["t"]
    collection.create_index("id", name="kept")
    collection.create_index("gone", name="dropped")
    collection.create_index("at", name="plain")
    collection.create_index("a", name="sole", unique=True, sparse=True)
    source.execute("alter table t drop gone; alter table t rename a to c; alter table t rename at to moment")
    with another_writer(collection, 6000) as (hits, added):
        task.once()
        assert len(added) <= collection.count_documents({"theirs": True})
        source.execute(
            "alter table t rename c to x; alter table t rename moment to c; alter table t rename x to moment"
        )
        for fault in ("target.page_reformed:2", "target.page_reformed", "target.half_settled"):
            task.once(fault=fault, expect=KILLED)
        task.once()
    assert {found["id"]: found["hits"] for found in collection.find({"hits": {"$exists": True}})} == hits
    assert {found["_id"] for found in collection.find({"theirs": True})} == set(added)
    indexes = {name: (index["key"][0][0], "unique" in index) for name, index in collection.index_information().items()}
    assert indexes == {"_id_": ("_id", False), "kept": ("id", False), "plain": ("c", False), "sole": ("moment", True)}
    collection.delete_many({"theirs": True})
    collection.update_many({}, {"$unset": {"hits": 1}})
    replica.assert_equal(source)
    assert collection.count_documents({"gone": {"$exists": True}}) == 0
    assert copies(task) == {1}


@pytest.mark.slow
@pytest.mark.parametrize("meanwhile", ["runs", "is down"])
def test_a_collection_that_needs_other_ids_is_not_replaced_while_others_write(source, task, replica, meanwhile):
    source.execute("create table t (a int, b int, primary key (a, b)); insert into t values (1, 2)")
    task.once()
    source.execute("alter table t rename a to c")
    if meanwhile == "runs":
        sync = task.start("--once", fault="target.rebuilt:1:stop")
        sync.wait_until_frozen()
    else:
        task.once(fault="target.half_settled", expect=KILLED)
    replica.database["t"].update_one({}, {"$set": {"note": "mine"}})
    if meanwhile == "runs":
        sync.thaw()
        assert "another program wrote to it" in sync.wait(expect=1).stderr
        assert replica.work_tables() == []
    task.once()
    assert replica.documents("t") == [{"_id": {"c": 1, "b": 2}, "c": 1, "b": 2, "note": "mine"}]
    assert replica.work_tables() == []


def take_rescued(task, replica):
    """No start gets past them until they are moved away."""
    assert f"See {replica.database.name}._calve_rescued" in task.once(expect=1).stderr
    replica.database["_calve_rescued"].rename("_calve_mine")
    return list(replica.database["_calve_mine"].find())


@pytest.mark.slow
@pytest.mark.parametrize("target_kind", ["mongodb", "mongodb5.0"])
@pytest.mark.parametrize("crashes", [False, True], ids=["runs", "crashes"])
def test_writes_in_the_instant_before_a_collection_is_replaced_are_saved(source, task, replica, crashes):
    source.execute("create table t (a int, b int, primary key (a, b)); insert into t values (1, 2)")
    task.once()
    source.execute("alter table t rename a to c")
    sync = task.start("--once", fault="target.half_settled:1:stop")
    sync.wait_until_frozen()
    replica.database["t"].update_one({}, {"$set": {"note": "mine"}})
    replica.database["t"].insert_one({"_id": "late"})
    if crashes:
        sync.kill()
        (copy,) = replica.work_tables()
        replica.database[copy].rename("t", dropTarget=True)  # its next command
    else:
        sync.thaw()
        assert "just before a new collection replaced it" in sync.wait(expect=1).stderr
    update, insert = (found["change"] for found in take_rescued(task, replica))
    assert update["documentKey"] == {"_id": {"a": 1, "b": 2}}
    assert update["updateDescription"]["updatedFields"] == {"note": "mine"}
    assert insert["fullDocument"] == {"_id": "late"}
    task.once()
    replica.assert_equal(source)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["target.stored_rows_read", "target.refused"])
def test_an_update_does_not_undo_what_another_writes_meanwhile(source, task, replica, fault):
    """A refusal ends the server's transaction, and the next one is sent the same requests."""
    source.execute("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)")
    collection = replica.database["t"]
    collection.insert_many([{"_id": 1, "note": "old"}, {"_id": 2}])
    task.set("target.existing=adopt", "runtime.on_bad_row=divert").once()
    collection.create_index("n", unique=True)
    source.execute("update t set n = 10 where id = 1; insert into t values (3, 2)")
    sync = task.start("--once", fault=f"{fault}:1:stop")
    sync.wait_until_frozen()
    collection.update_one({"_id": 1}, {"$set": {"note": "new"}})
    sync.thaw()
    sync.wait()
    assert by_id(collection) == {1: {"_id": 1, "id": 1, "n": 10, "note": "new"}, 2: {"_id": 2, "id": 2, "n": 2}}
    assert len(rejects(task, replica)) == 1


@pytest.mark.slow
def test_nor_does_an_update_of_a_row_that_is_not_found_by_its_id(source, task, replica):
    """Deleted rows share the new key, so the documents cannot have it as their ids."""
    source.execute("create table t (id int primary key, code int, n int); insert into t values (1, 5), (2, 5), (3, 6)")
    collection = replica.database["t"]
    collection.insert_one({"_id": 3, "note": "old"})
    task.set("target.existing=adopt").configure(tables=[{"match": "t", "write": "soft_delete"}]).once()
    source.execute("delete from t where code = 5; alter table t drop constraint t_pkey, add primary key (code)")
    assert "share a key" in task.once().stderr
    source.execute("update t set n = 1")
    sync = task.start("--once", fault="target.stored_rows_read:1:stop")
    sync.wait_until_frozen()
    collection.update_one({"code": 6}, {"$set": {"note": "new"}})
    sync.thaw()
    sync.wait()
    assert [(found["n"], found["note"]) for found in collection.find({"code": 6})] == [(1, "new")]


@pytest.mark.slow
def test_nor_does_an_update_whose_reading_and_writing_are_in_different_pieces(source, task, replica):
    """The keys are so long that deleting them takes more than one."""
    source.execute("""
        create table t (id text primary key, n int);
        insert into t select n || repeat('x', 1000), 0 from generate_series(1, 3000) n
    """)
    collection = replica.database.create("t")
    task.set("target.existing=adopt").once()
    source.execute("update t set n = 1")
    sync = task.start("--once", fault="target.piece_committed:1:stop")
    sync.wait_until_frozen()
    noted = collection.update_many({}, {"$set": {"note": "mine"}}).modified_count
    assert 0 < noted < 3000
    sync.thaw()
    sync.wait()
    assert (collection.count_documents({"n": 1}), collection.count_documents({"note": "mine"})) == (3000, noted)


LARGE = "create table t (id int primary key, n int, pad text); insert into t select generate_series(1, 60), 0"


@pytest.mark.slow
@pytest.mark.parametrize("target_kind", ["mongodb", "mongodb5.0"])
@pytest.mark.parametrize("memory", ["64MiB", "2GiB"], ids=["in flushes", "deletes first"])
def test_what_others_write_to_the_pieces_of_a_checkpoint_outlasts_their_undoing(source, task, replica, memory):
    source.execute(LARGE)
    collection = replica.database["t"]
    collection.insert_many([{"_id": n, "note": "old", "flag": True} for n in range(1, 61)])
    task.set("target.existing=adopt", f"runtime.memory={memory}").once()
    source.execute("insert into t values (0, 1); update t set n = 1, pad = repeat('x', 1000000) where id > 0")
    task.once(fault="target.piece_committed:2", expect=KILLED)
    written = set(collection.distinct("_id", {"n": 1}))
    assert 30 < len(written) < 61 and (0 in written or memory == "2GiB")
    collection.update_many({"n": 1}, {"$set": {"note": "new"}, "$unset": {"flag": 1}})
    task.once(fault="target.piece_undone", expect=KILLED)
    task.once(fault="target.piece_undone", expect=KILLED)
    assert collection.count_documents({"n": 0, "pad": None}) == 60
    task.once()
    assert {found.pop("_id"): found for found in collection.find({"n": 1}, ["note", "flag"])} == {
        n: {"note": "new"} if n in written else {"note": "old", "flag": True} if n else {} for n in range(61)
    }
    collection.update_many({}, {"$unset": {"note": 1, "flag": 1}})
    replica.assert_equal(source)
    assert replica.work_tables() == []


@pytest.mark.slow
def test_also_where_a_unique_index_is_in_the_way_of_the_undoing(source, task, replica):
    """A document that stays has the value that its neighbour is to get back."""
    source.execute(LARGE + ", repeat('x', 600000); update t set n = id")
    collection = replica.database.create("t")
    task.set("target.existing=adopt").once()
    collection.create_index("n", unique=True, name="sole")
    source.execute("update t set n = n - 1")
    task.once(fault="target.piece_committed", expect=KILLED)
    noted = collection.update_many({}, {"$set": {"note": "mine"}}).modified_count
    assert "relax that until the task has started" in task.once(expect=1).stderr
    collection.drop_index("sole")
    task.once()
    assert collection.update_many({"note": "mine"}, {"$unset": {"note": 1}}).modified_count == noted > 0
    replica.assert_equal(source)


@pytest.mark.slow
def test_and_so_does_what_they_write_while_a_new_column_is_filled(source, task, replica):
    source.execute(LARGE + ", repeat('x', 500000)")
    task.once()
    collection = replica.database["t"]
    source.execute("alter table t add extra int default 7")
    task.once(fault="target.piece_committed", expect=KILLED)
    noted = collection.update_many({"extra": 7}, {"$set": {"note": "mine"}}).modified_count
    task.once()
    assert collection.count_documents({"extra": 7}) == 60
    assert collection.count_documents({"note": "mine"}) == noted > 0


@pytest.mark.slow
@pytest.mark.parametrize("identity", ["add primary key (id)", "replica identity full"], ids=["moved", "keyless"])
def test_what_they_write_to_a_document_that_cannot_stay_is_saved(source, task, replica, identity):
    """Left there, the note would go to the other one of the swapped rows, or double a row that has no key."""
    source.execute(f"create table t (id int, n int, pad text); alter table t {identity}")
    source.execute("insert into t values (1, 1), (2, 2)")
    collection = replica.database.create("t")
    task.set("target.existing=adopt", "runtime.memory=64MiB").once()
    source.execute("""
        update t set id = 3 where id = 1; update t set id = 1 where id = 2; update t set id = 2 where id = 3;
        insert into t select n, n, repeat('x', 1000000) from generate_series(10, 40) n
    """)
    task.once(fault="target.piece_committed", expect=KILLED)
    assert collection.update_one({"id": 2, "n": 1}, {"$set": {"note": "mine"}}).modified_count
    assert "had to be taken back" in task.once(expect=1).stderr
    (saved,) = (found["document"] for found in take_rescued(task, replica))
    assert (saved["id"], saved["n"], saved["note"]) == (2, 1, "mine")
    task.once()
    replica.assert_equal(source)
