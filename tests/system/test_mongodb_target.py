"""MongoDB as a target: types and ids, limits, new keys, and collections that exist."""

# ruff: noqa: F811
import json
from decimal import Decimal

import pytest
from bson import DatetimeMS, Decimal128

from harness.calve import KILLED, Task
from harness.mongodb import MongoDatabase
from harness.mongodb_server import MongoServer
from replica_support import copies, mongodb_sets, rejects, replica, space, task  # noqa: F401
from test_postgres_types import create_every_type


@pytest.fixture
def target_kind():
    return "mongodb"


@pytest.fixture
def origin(replica):
    """Another database, as a source."""
    with MongoDatabase(replica.database.deployment) as database:
        yield database


def by_id(collection):
    return {document["_id"]: document for document in collection.find()}


@pytest.mark.parametrize("identity", ["add primary key (id)", "replica identity full"], ids=["keyed", "keyless"])
def test_every_postgresql_type_arrives(source, task, replica, identity):
    columns = create_every_type(source, f"alter table t {identity}")
    task.once()
    source.execute(f"insert into t select id + 10, {columns} from t")
    source.execute("update t set id = id + 100 where id % 2 = 1; delete from t where id in (0, 4, 103, 16)")
    task.once()
    replica.assert_equal(source)
    task.run("verify")


def test_the_key_is_the_id_and_values_are_exact(source, task, replica):
    source.execute("""
        create table t (id bigint primary key, price numeric(38,2), at timestamptz, day date, "a.b" int, "$c" int);
        insert into t values (1, 12.50, '2024-01-01 00:00:00.001002Z', '1969-12-31', 1, 2), (2, 1e35, null, null, 3, 4);
        create table pairs (a text, at timestamp, _id int, primary key (a, at));
        insert into pairs values ('x', '1970-01-01 00:00:00.001', 7), ('x', '1970-01-01 00:00:00.001001', 8);
        create table named (_id text primary key, n int); insert into named values ('$where', 1)
    """)
    task.once()
    source.execute("""update t set "$c" = 5 where id = 1; update pairs set _id = _id + 1; update named set n = 2""")
    task.once()
    two = by_id(replica.database["t"])[2]
    assert by_id(replica.database["t"])[1] == {
        "_id": 1,
        "id": 1,
        "price": Decimal128("12.50"),
        "at": DatetimeMS(1704067200001),
        "day": DatetimeMS(-86400000),
        "a.b": 1,
        "$c": 5,
        "_calve_micros": {"at": 2},
    }
    assert Decimal(two["price"]) == 10**35
    assert {pair["_calve_id"]: pair["_id"] for pair in replica.documents("pairs")} == {
        8: {"a": "x", "at": DatetimeMS(1)},
        9: {"a": "x", "at": "1970-01-01T00:00:00.001001"},
    }
    assert replica.documents("named") == [{"_id": "$where", "n": 2}]

    source.execute("""
        alter table pairs rename a to b; alter table t rename at to moment; alter table t add "d.e" int default 9;
        delete from pairs where _id = 8
    """)
    task.once()
    replica.assert_equal(source)
    assert [pair["_id"]["b"] for pair in replica.documents("pairs")] == ["x"]
    assert copies(task) == {1}
    task.run("verify")


def test_names_that_mongodb_refuses_block_just_their_table(source, task, replica):
    source.execute("""
        create table "a$b" (id int primary key); create table fine (id int primary key);
        create table pairs ("$a" int, b int, primary key ("$a", b)); create table own (_calve_micros int primary key)
    """)
    task.once(expect=None)
    reasons = {name.split(".")[-1]: table["reason"] for name, table in task.tables().items() if table["reason"]}
    assert reasons.keys() == {"a$b", "pairs", "own"}
    assert "`into`" in reasons["a$b"] and "within an _id" in reasons["pairs"]
    assert replica.tables() == [("public", "fine")]


def test_rows_that_it_refuses_follow_on_bad_row(source, task, replica):
    source.execute("""
        create table t (id int primary key, mail text, big text);
        insert into t select n, n, '' from generate_series(1, 3000) n;
        update t set big = repeat('x', 17e6::int) where id = 7
    """)
    task.set("runtime.on_bad_row=divert").once()
    replica.database["t"].create_index("mail", unique=True)
    source.execute("""
        update t set mail = case id when 1 then '2' when 2 then '1' else 'm' || id end where id <> 7;
        insert into t select n, 'm' || (n % 3000 + 10), '' from generate_series(3001, 3006) n;
        insert into t values (4000, 'large', repeat('y', 16700000)), (4001, 'too large', repeat('y', 16777216))
    """)
    task.once()
    found = {row["reason"].partition("refuses the row: ")[2][:26] for row in rejects(task, replica)}
    assert found == {"its document would take 17", "its document would take 16", "MongoDB says: E11000 dupli"}
    assert len(rejects(task, replica)) == 8
    source.execute("delete from t where id in (7, 4001) or id between 3001 and 3006")
    task.once()
    replica.assert_equal(source)


def test_a_collection_that_exists(source, task, replica):
    source.execute("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)")
    collection = replica.database["t"]
    collection.insert_many([{"_id": 1, "n": 0, "note": "mine"}, {"_id": 9}])
    task.once(expect=None)
    assert "did not create" in task.table("public.t")["reason"]

    task.set("target.existing=adopt").once()
    collection.create_index("n", name="mine")
    source.execute("update t set id = 3, n = 3 where id = 1; alter table t rename n to m")
    task.once()
    task.run("resync", "--table", "t")
    task.once()
    assert by_id(collection) == {2: {"_id": 2, "id": 2, "m": 2}, 3: {"_id": 3, "id": 3, "m": 3, "note": "mine"}}
    assert collection.index_information()["mine"]["key"] == [("m", 1)]


def test_a_collection_is_replaced_once_the_copy_is_whole(source, task, replica):
    source.execute("create table t (id int primary key); insert into t values (1)")
    replica.database["t"].insert_one({"_id": "old"})
    task.set("target.existing=replace").once(fault="copy.replayed", expect=KILLED)
    assert replica.documents("t") == [{"_id": "old"}]
    task.once()
    replica.assert_equal(source)
    assert replica.work_tables() == []


def test_a_standalone_server_is_refused(source, calve):
    with MongoServer("8.0", {}) as server:
        assert "--replSet" in calve.run("sync", source.url, f"mongodb://{server.address}/x", expect=1).stderr


@pytest.mark.slow
def test_a_deleted_row_outlives_a_new_key_that_takes_its_id(source, task, replica):
    source.execute("create table t (id int primary key); insert into t values (1), (7)")
    task.configure(tables=[{"match": "t", "write": "soft_delete"}]).once()
    source.execute("delete from t where id = 7")
    task.once()
    source.execute("alter table t add code int; update t set code = 100")
    source.execute("alter table t drop constraint t_pkey, add primary key (code)")
    task.once()
    source.execute("insert into t values (8, 7)")
    task.once()
    replica.assert_holds("t", "id code _calve_deleted", (1, 100, False), (7, None, True), (8, 7, False))
    shown = task.calve.run("show", replica.url, f"{replica.database.name}.t", "--format", "jsonl").stdout
    assert {row["id"]: row["code"] for row in map(json.loads, shown.splitlines())} == {1: 100, 7: None, 8: 7}

    source.execute("alter table t drop constraint t_pkey, add primary key (id); insert into t values (7, 9)")
    task.once()
    assert {key: row["code"] for key, row in by_id(replica.database["t"]).items()} == {1: 100, 7: 9, 8: 7}


@pytest.mark.slow
def test_deleted_rows_that_share_a_new_key_cost_one_rewrite(source, task, replica):
    def rekey(column):
        source.execute(f"alter table t drop constraint t_pkey, add primary key ({column})")
        task.once()

    def identity():
        return next(replica.database.db.list_collections(filter={"name": "t"}))["info"]["uuid"]

    source.execute("create table t (id int primary key, code int); insert into t values (1, 5), (2, 5), (3, 6)")
    task.configure(tables=[{"match": "t", "write": "soft_delete"}]).once()
    source.execute("delete from t where code = 5")
    rekey("code")
    before = identity()
    source.execute("update t set id = 4; insert into t values (5, 7)")
    task.once()
    assert identity() == before
    replica.assert_holds("t", "id code _calve_deleted", (1, 5, True), (2, 5, True), (4, 6, False), (5, 7, False))
    rekey("id")
    assert by_id(replica.database["t"]).keys() == {1, 2, 4, 5}


@pytest.mark.slow
def test_a_renamed_column_takes_the_place_of_another_field(source, task, replica):
    source.execute("create table t (id int primary key, n int); insert into t values (1, 1)")
    replica.database["t"].insert_one({"_id": 1, "m": "mine", "note": "stays"})
    task.set("target.existing=adopt").once()
    source.execute("alter table t rename n to m")
    task.once()
    assert replica.documents("t") == [{"_id": 1, "id": 1, "m": 1, "note": "stays"}]


@pytest.mark.slow
def test_a_table_moves_to_another_database(source, calve, replica):
    deployment = replica.database.deployment
    with MongoDatabase(deployment) as old, MongoDatabase(deployment) as new:
        source.execute(f"""
            create schema {old.name}; create schema {new.name};
            create table {old.name}.t (id int primary key); insert into {old.name}.t values (1)
        """)
        task = Task(calve, source.url, deployment.url("", ["readWriteAnyDatabase"]))
        task.once()
        old["t"].create_index("id", name="mine")
        source.execute(f"alter table {old.name}.t set schema {new.name}; insert into {new.name}.t values (2)")
        for fault in ("target.half_settled", "target.settled"):
            task.once(fault=fault, expect=KILLED)
        task.once()
        assert (old.db.list_collection_names(), new.db.list_collection_names()) == ([], ["t"])
        assert by_id(new["t"]).keys() == {1, 2} and "mine" in new["t"].index_information()
        assert copies(task) == {1}
    deployment.client.drop_database("calve_meta")
