"""What users of MongoDB can get wrong, on either side, and how a task goes on once it is put right."""

# ruff: noqa: F811

import pytest
from bson import Timestamp

from harness.calve import KILLED, Task
from replica_support import copies, mongodb_sets, rejects, replica, space, task  # noqa: F401
from test_mongodb_target import by_id, origin, target_kind  # noqa: F401

pytestmark = pytest.mark.slow


def must_have(field):
    return {"validator": {field: {"$exists": True}}}


def test_a_target_user_who_may_only_read(source, calve, replica):
    source.execute("create table t (id int primary key)")
    task = Task(calve, source.url, replica.database.deployment.url(replica.database.name))
    assert "the role readWrite" in task.run("check", expect=1).stdout
    assert f"the role readWrite on {replica.database.name}" in task.once(expect=1).stderr
    Task(calve, source.url, replica.url).once()
    assert f"the role readWrite on {replica.database.name}" in task.once(expect=1).stderr


@pytest.mark.parametrize(
    "options", [{"viewOn": "other"}, {"capped": True, "size": 4096}, {"collation": {"locale": "en", "strength": 1}}]
)
def test_a_collection_that_cannot_be_adopted(source, task, replica, options):
    source.execute("create table t (id text primary key); insert into t values ('a'), ('A')")
    replica.database.create("t", **options)
    task.set("target.existing=adopt").once(expect=1)
    assert "drop" in task.table("public.t")["reason"].lower()
    replica.drop("t")
    task.once()
    assert by_id(replica.database["t"]).keys() == {"a", "A"}


def test_a_validator_refuses_rows_of_a_copy_and_outlasts_it(source, task, replica):
    source.execute("create table t (id int primary key, n int); insert into t values (1, 1), (2, -1)")
    task.set("runtime.on_bad_row=divert").once()
    replica.database.db.command("collMod", "t", validator={"n": {"$gt": 0}})
    task.run("resync", "--table", "t")
    task.once()
    assert by_id(replica.database["t"]).keys() == {1}
    assert ["validation" in row["reason"] for row in rejects(task, replica)] == [True]
    assert replica.database["t"].options()["validator"] == {"n": {"$gt": 0}}


@pytest.mark.parametrize("key", ["id", "id, n"], ids=["in place", "rebuilt"])
def test_a_validator_that_needs_the_old_name_of_a_column(source, task, replica, key):
    source.execute(f"create table t (id int, n int, primary key ({key})); insert into t values (1, 1)")
    task.once()
    replica.database.db.command("collMod", "t", **must_have("n"))
    source.execute("alter table t rename n to m")
    for _ in range(2):
        assert "Remove the cause in the target" in task.once(expect=1).stderr
    assert [found["n"] for found in replica.documents("t")] == [1]
    replica.database.db.command("collMod", "t", validator={})
    task.once()
    replica.assert_equal(source)
    assert replica.work_tables() == []


def test_a_validator_that_refuses_what_is_put_back(source, task, replica):
    source.execute("create table t (id int primary key, pad text); insert into t select generate_series(1, 30)")
    task.set("runtime.memory=64MiB").once()
    source.execute("update t set pad = repeat('x', 1000000)")
    task.once(fault="target.piece_committed", expect=KILLED)
    replica.database.db.command("collMod", "t", validator={"pad": {"$type": "string"}})
    assert "relax that until the task has started" in task.once(expect=1).stderr
    replica.database.db.command("collMod", "t", validator={})
    task.once()
    replica.assert_equal(source)


def test_a_piece_whose_undoing_takes_several_transactions(source, task, replica):
    source.execute("""
        create table t (id int primary key, pad text); insert into t select generate_series(1, 40), repeat('x', 1000000)
    """)
    task.set("runtime.memory=64MiB").once()
    source.execute("delete from t; insert into t select generate_series(101, 130), repeat('y', 1000000)")
    task.once(fault="target.piece_committed", expect=KILLED)
    task.once(fault="target.piece_undone", expect=KILLED)
    assert sorted(replica.database["t"].distinct("_id")) == list(range(1, 41))
    task.once()
    replica.assert_equal(source)


def test_a_value_of_another_type_in_the_target(source, task, replica):
    source.execute("""
        create table t (id int primary key, n int, big text); alter table t alter big set storage external;
        insert into t values (1, 1, repeat('x', 9000))
    """)
    task.once()
    replica.update("t", 1, big=7)
    task.run("verify", expect=1)
    source.execute("update t set n = 2")
    task.once(expect=1)
    assert "big" in task.table("public.t")["reason"]
    task.run("resync", "--table", "t")
    task.once()
    replica.assert_equal(source)


def test_bookkeeping_of_a_later_version(source, task, replica):
    source.execute("create table t (id int primary key)")
    task.once()
    replica.database["_calve_tasks"].update_one({}, {"$inc": {"format": 1}})
    assert "a later version of Calve" in task.once(expect=1).stderr


def test_documents_that_a_mirror_cannot_have(origin, calve, replica):
    origin["t"].insert_many([{"_id": 1}, {"_id": 2}, {"_id": 3, "_calve_op": "mine"}])
    origin["t"].update_one({"_id": 2}, {"$set": {"at": Timestamp(0, 0)}})
    task = Task(calve, origin.url, replica.url).set("runtime.on_bad_row=divert")
    task.configure(tables=[{"match": "*.t", "system_fields": ["op"]}]).once()
    assert by_id(replica.database["t"]).keys() == {1}
    reasons = " ".join(row["reason"] for row in rejects(task, replica))
    assert "Timestamp(0, 0)" in reasons and "system_fields needs" in reasons


def test_a_source_user_who_loses_the_right_to_read(origin, calve, replica):
    origin["t"].insert_one({"_id": 1, "n": 1})
    task = Task(calve, origin.url, replica.url)
    task.once()
    user = origin.url.removeprefix("mongodb://").partition(":")[0]
    origin.db.command("revokeRolesFromUser", user, roles=["read"])
    origin["t"].update_one({}, {"$set": {"n": 2}})
    assert "grantRolesToUser" in task.once(expect=1).stderr
    origin.db.command("grantRolesToUser", user, roles=["read"])
    task.once()
    assert replica.documents("t") == [{"_id": 1, "n": 2}]
    assert copies(task) == {1}


@pytest.mark.parametrize("deed", ["drop", "rename"])
def test_a_source_collection_that_goes_during_its_copy(origin, calve, replica, deed):
    origin["t"].insert_many([{"_id": n, "pad": "x" * 100} for n in range(1000)])
    task = Task(calve, origin.url, replica.url).set("source.copy.chunk_size=8KiB", "source.copy.connections=1")
    sync = task.start("--once", fault="copy.chunk_sealed:1:stop")
    sync.wait_until_frozen()
    origin["t"].drop() if deed == "drop" else origin["t"].rename("u")
    origin["t"].insert_one({"_id": "new"})
    sync.thaw()
    sync.wait()
    task.once()
    assert replica.documents("t") == [{"_id": "new"}]
    assert len(replica.documents("u")) == (0 if deed == "drop" else 1000)
    assert replica.work_tables() == []
