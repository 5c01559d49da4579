"""From MongoDB into MongoDB, where documents arrive as they are."""

# ruff: noqa: F811
import re

import pytest
from bson import Binary, Code, DatetimeMS, DBRef, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp, encode
from pymongo import WriteConcern

from harness.calve import KILLED, Task
from harness.mongodb import MongoDatabase
from harness.mongodb_replica import MongoReplica
from harness.mongodb_server import replica_set, sharded_cluster
from harness.wait import eventually
from replica_support import copies, mongodb_sets, rejects, replica, space, task  # noqa: F401
from test_mongodb_target import by_id, origin  # noqa: F401


@pytest.fixture
def target_kind():
    return "mongodb"


def assert_same_documents(origin, copy, *names):
    """To the byte."""
    for name in names:
        assert sorted(map(encode, copy[name].find())) == sorted(map(encode, origin[name].find()))


LIKE_TYPES = [
    *({name: "1"} for name in ("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal", "$symbol", "$code")),
    {"$oid": "0123456789abcdef01234567"},
    {"$date": Int64(5)},
    {"$undefined": True},
    {"$code": "f", "$scope": {}},
    {"$binary": {"base64": "", "subType": "00"}},
    {"$regularExpression": {"pattern": "a", "options": ""}},
    {"$dbPointer": {"$ref": "c", "$id": ObjectId()}},
]
ODD_DOCUMENTS = [
    {"_id": ObjectId(), "int": 1, "long": Int64(1), "double": 1.0, "zero": -0.0, "nan": float("nan"), "none": None},
    {"_id": 2.5, "decimal": Decimal128("1.50"), "far": DatetimeMS(-(2**62)), "stamp": Timestamp(1, 2), "text": "a\0名"},
    {"_id": "7", "bytes": [b"", b"a", b"ab", Binary(b"abc", 2), Binary(bytes(16), 4)], "ends": [MinKey(), MaxKey()]},
    {"_id": {"b": 1, "a": [2]}, "regex": Regex("^a", "i"), "code": [Code("f"), Code("g", {"x": 1})]},
    {"_id": None, "query": {"$regex": "a", "$options": "i"}, "typed": {"$type": "T"}, "ref": DBRef("c", 1)},
    {"_id": Int64(6), "$top": 1, "a.b": {"": {"$date": "soon"}}},
    {"_id": 8, "like_types": LIKE_TYPES},
]


def test_documents_arrive_as_they_are(calve, origin, replica):
    task = Task(calve, origin.url, replica.url)
    origin["c"].insert_many(ODD_DOCUMENTS)
    task.once()
    assert_same_documents(origin, replica.database, "c")
    origin["c"].update_many({}, {"$set": {"n": [1]}})
    origin["c"].delete_one({"_id": {"b": 1, "a": [2]}})
    origin["later"].insert_many(ODD_DOCUMENTS)
    task.once(fault="target.applied", expect=KILLED)
    task.once()
    origin["later"].rename("renamed")
    task.once()
    assert_same_documents(origin, replica.database, "c", "renamed")
    task.run("verify")
    replica.database["c"].update_one({"_id": "7"}, {"$set": {"n": [1.0]}})
    task.run("verify", expect=1)


@pytest.mark.slow
def test_a_field_that_is_named_like_a_type_stays_a_field_beside_a_dropped_one(calve, origin, replica):
    kept = {"_id": 1, 'q"\\': 2, "": 3, "$symbol": "s", "a": {"$numberInt": "1"}}
    origin["c"].insert_one(kept | {"pin": 4})
    task = Task(calve, origin.url, replica.url).configure(tables=[{"match": "c", "steps": [{"drop": ["pin"]}]}])
    task.once()
    assert replica.documents("c") == [kept]
    task.run("verify")


def test_steps_that_hide_keep_the_document_and_others_give_columns(calve, origin, replica):
    for name in ("hidden", "renamed"):
        origin[name].insert_one({"_id": 1, "mail": "a@b.c", "pin": 1234, "rest": {"n": 1}})
    hide = [{"mask": {"column": "mail", "method": "redact"}}, {"drop": ["pin"]}]
    rules = [
        {"match": "hidden", "steps": hide, "system_fields": ["op"]},
        {"match": "renamed", "steps": [{"rename": {"pin": "code"}}]},
    ]
    task = Task(calve, origin.url, replica.url).configure(tables=rules)
    task.once()
    (hidden,) = replica.documents("hidden")
    assert re.fullmatch(r"\*+", hidden.pop("mail"))
    assert hidden == {"_id": 1, "rest": {"n": 1}, "_calve_op": "read"}
    assert replica.rows("renamed").project(["_id", "code", "rest"]).rows == [("1", 1234, '{"n":1}')]
    task.run("verify")


def test_a_task_whose_target_is_its_source_is_refused(calve, replica):
    replica.database["c"].insert_one({"_id": 1})
    refused = Task(calve, replica.url, replica.url).set("target.existing=replace").once(expect=2)
    assert "source's own database" in refused.stderr
    assert replica.documents("c") == [{"_id": 1}]


@pytest.mark.slow
def test_a_source_that_is_a_secondary_of_the_target_is_refused(calve):
    with replica_set(members=2) as deployment, MongoDatabase(deployment, ["readWrite"]) as database:
        database["c"].with_options(write_concern=WriteConcern(w=2)).insert_one({"_id": 1})
        secondary = next(server for server in deployment.servers if server.hello()["secondary"])
        url = database.url.replace(deployment.hosts, secondary.address)
        task = Task(calve, url + "?directConnection=true&readPreference=secondary", database.url)
        assert "source's own database" in task.set("target.existing=replace").once(expect=2).stderr


@pytest.mark.slow
def test_a_whole_document_that_is_refused_follows_on_bad_row(calve, origin, replica):
    origin["c"].insert_one({"_id": 1, "mail": "a", "pin": "hidden-1"})
    hide = [{"mask": {"column": "pin", "method": "redact"}}]
    task = Task(calve, origin.url, replica.url).configure(tables=[{"match": "c", "steps": hide}])
    task.once()
    replica.database["c"].create_index("mail", unique=True)
    origin["c"].insert_many([{"_id": 2, "mail": "a", "pin": "hidden-2"}, {"_id": "hidden-3", "pin": "hidden-3"}])
    origin["c"].insert_one({"_id": 4, "mail": "b"})
    task.once("--set", "runtime.on_bad_row=divert")
    assert by_id(replica.database["c"]).keys() == {1, 4}
    diverted = rejects(task, replica)
    assert len(diverted) == 2 and "hidden" not in str(diverted)

    origin["c"].update_one({"_id": 4}, {"$set": {"mail": "a"}})
    task.once(expect=None)
    assert "E11000" in task.table(f"{origin.name}.c")["reason"]


@pytest.mark.slow
def test_an_id_that_repeats_a_masked_field_is_never_shown(calve, origin, lake):
    origin["c"].insert_many([{"_id": "hidden-1", "pin": "hidden-1"}, {"_id": {"pin": "hidden-2"}, "other": 2}])
    hide = [{"mask": {"column": "pin", "method": "redact"}}, {"rename": {"other": "n"}}]
    task = Task(calve, origin.url, lake.path).configure(tables=[{"match": "c", "steps": hide}])
    previewed = task.set("runtime.on_bad_row=divert").run("preview", "--table", "c", expect=None)
    assert "the key repeats" in previewed.stdout + previewed.stderr
    task.once()
    shown = calve.run("show", lake.path, f"calve_meta.{task.status()['name']}__rejects", "--format", "jsonl").stdout
    assert shown.count("the key repeats") == 2
    assert "hidden-" not in shown + previewed.stdout + previewed.stderr


@pytest.mark.slow
def test_a_document_that_has_a_system_field_already(calve, origin, replica):
    origin["c"].insert_many([{"_id": 1, "_calve_op": "theirs"}, {"_id": 2, "_calve_micros": {"at": 1}}])
    task = Task(calve, origin.url, replica.url).configure(tables=[{"match": "c", "system_fields": ["op"]}])
    task.set("runtime.on_bad_row=divert").once()
    assert replica.documents("c") == [{"_id": 2, "_calve_micros": {"at": 1}, "_calve_op": "read"}]
    (reject,) = rejects(task, replica)
    assert "has the field _calve_op" in reject["reason"]
    origin["c"].update_one({"_id": 1}, {"$unset": {"_calve_op": 1}})
    task.once()
    task.run("verify")


@pytest.mark.slow
def test_the_shard_key_is_carried_over(calve):
    looks = {"role": "read", "db": "config"}
    with (
        sharded_cluster() as cluster,
        MongoDatabase(cluster, ["read", looks]) as origin,
        MongoDatabase(cluster, ["readWrite", looks, {"role": "clusterManager", "db": "admin"}]) as copy,
    ):
        keys = {"places": {"where.city": 1}, "hashed": {"_id": "hashed"}}
        for name, key in keys.items():
            cluster.client.admin.command("shardCollection", f"{origin.name}.{name}", key=key)
            origin[name].insert_many([{"_id": n, "where": {"city": n % 7}} for n in range(300)] + [{"_id": "nowhere"}])
        task = Task(calve, origin.url, copy.url)
        task.once()
        for name, key in keys.items():
            assert cluster.client.config.collections.find_one({"_id": f"{copy.name}.{name}"})["key"] == key

        sync = task.start()
        with cluster.client.start_session() as session, session.start_transaction():
            origin["places"].update_one({"_id": 1, "where.city": 1}, {"$set": {"where.city": 99}}, session=session)
        for name in keys:
            origin[name].update_many({"_id": {"$lt": 100}}, {"$set": {"seen": True}})
            origin[name].delete_many({"_id": {"$in": [200, "nowhere"]}})
        eventually(lambda: assert_same_documents(origin, copy, *keys))
        task.run("verify")
        sync.stop()
        task.run("resync", "--table", "places")
        task.once()
        assert_same_documents(origin, copy, *keys)
        assert MongoReplica(copy, origin.name).work_tables() == []


@pytest.mark.slow
def test_whole_documents_in_an_undone_piece_do_not_pass_for_another_programs(calve, origin, replica):
    origin["c"].insert_many([{"_id": n} for n in [0, Int64(1), 2.0, "three", {"x": 4}]])
    task = Task(calve, origin.url, replica.url).set("runtime.memory=64MiB")
    task.once()
    with origin["c"].database.client.start_session() as session, session.start_transaction():
        origin["c"].update_many({}, {"$set": {"inner": {"list": [1, 2.0]}}}, session=session)
        origin["c"].insert_many([{"_id": n, "pad": "x" * 1000000} for n in range(10, 50)], session=session)
    task.once(fault="target.piece_committed", expect=KILLED)
    task.once()
    assert_same_documents(origin, replica.database, "c")
