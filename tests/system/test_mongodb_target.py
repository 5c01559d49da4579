"""MongoDB as a target: types and ids, whole documents, limits, collections that exist, and checkpoints in pieces."""

# ruff: noqa: F811
import json
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal

import pytest
from bson import DatetimeMS, Decimal128
from pymongo.errors import PyMongoError

from harness.calve import KILLED, Task
from harness.mongodb import MongoDatabase
from harness.mongodb_replica import MongoReplica
from harness.mongodb_server import MongoServer, replica_set, sharded_cluster
from harness.wait import eventually, wait_until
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


@pytest.mark.parametrize(
    "faults",
    [
        ["target.piece_committed"],
        pytest.param(["target.piece_committed:2", "target.piece_undone", "target.applied"], marks=pytest.mark.slow),
    ],
    ids=["once", "often"],
)
def test_the_pieces_of_an_unfinished_checkpoint_are_taken_back(source, task, replica, faults):
    """Applied twice, the changes would double the rows of the bag, and swap the large values back."""
    source.execute(f"""
        create table t (id int primary key, big text); alter table t alter big set storage external;
        insert into t select n, repeat(n::text, 9000) from generate_series(1, 2) n;
        {source.keyless("bag", "n int, pad text")}; insert into bag values (0, 'stays'), (0, 'goes')
    """)
    task.set("runtime.memory=64MiB").once()
    source.execute(f"""
        update t set id = 3 where id = 1; update t set id = 1 where id = 2; update t set id = 2 where id = 3;
        delete from bag where pad = 'goes';
        insert into bag select n, repeat('x', 1000000) from generate_series(1, {30 * min(len(faults), 2)}) n
    """)
    for fault in faults:
        task.once(fault=fault, expect=KILLED)
        assert replica.database["bag"].count_documents({}) > 2
    task.once()
    replica.assert_equal(source)
    assert replica.work_tables() == []
    assert copies(task) == {1}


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
def test_pieces_give_way_to_a_busy_connection(source, server, calve, replica):
    """Each commit of the other connection takes them back."""
    with type(source)(server) as other:
        source.execute(source.keyless("big", "id int, pad text") + "; insert into big values (0, ''), (1, '')")
        other.execute("create table busy (id serial primary key)")
        task = Task(calve, {"a": source.url, "b": other.url}, replica.url).set("runtime.memory=64MiB")
        task.once()
        sync = task.start(interval="50ms")
        source.execute("""
            delete from big where id = 0; insert into big select n, repeat('x', 10000) from generate_series(1, 6000) n;
            delete from big where id % 100 = 1; insert into big values (-1, 'last')
        """)

        def has_arrived():
            other.execute("insert into busy default values")
            return replica.database["big"].find_one({"id": -1})

        wait_until(has_arrived, "the transaction", 240)
        eventually(lambda: replica.assert_equal(other, "busy"))
        eventually(lambda: replica.assert_equal(source, "big"))
        sync.stop()
        assert replica.work_tables() == []


@pytest.mark.slow
def test_a_collection_that_its_user_has_sharded(source, calve):
    roles = ["readWrite", {"role": "read", "db": "config"}, {"role": "clusterManager", "db": "admin"}]
    with sharded_cluster() as cluster, MongoDatabase(cluster, roles) as copy:
        replica, task = MongoReplica(copy, source.schema), Task(calve, source.url, copy.url)
        source.execute("""
            create table t (id int primary key, city int, pad text);
            insert into t select n, n from generate_series(1, 40) n
        """)
        cluster.client.admin.command("shardCollection", f"{copy.name}.t", key={"city": "hashed"})
        task.set("target.existing=adopt", "runtime.memory=64MiB").once()
        source.execute("update t set city = city + 100, id = -id, pad = repeat('x', 1000000)")
        task.once(fault="target.piece_committed", expect=KILLED)
        task.once()
        replica.assert_equal(source)
        source.execute("update t set pad = null; alter table t rename city to town; alter table t add n int default 1")
        task.once()
        replica.assert_equal(source)
        before = cluster.client.config.collections.find_one({"_id": f"{copy.name}.t"})
        assert before["key"] == {"town": "hashed"}
        source.execute("update t set town = null where id = -1; alter table t rename n to m; alter table t drop pad")
        task.once()
        replica.assert_equal(source)
        assert cluster.client.config.collections.find_one({"_id": f"{copy.name}.t"})["uuid"] == before["uuid"]
        assert replica.work_tables() == []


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
def test_a_renamed_column_takes_the_place_of_another_field(source, task, replica):
    source.execute("create table t (id int primary key, n int); insert into t values (1, 1)")
    replica.database["t"].insert_one({"_id": 1, "m": "mine", "note": "stays"})
    task.set("target.existing=adopt").once()
    source.execute("alter table t rename n to m")
    task.once()
    assert replica.documents("t") == [{"_id": 1, "id": 1, "m": 1, "note": "stays"}]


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


@pytest.mark.slow
def test_a_write_in_the_instant_before_a_collection_is_replaced_is_told(source, task, replica):
    source.execute("create table t (a int, b int, primary key (a, b)); insert into t values (1, 2)")
    task.once()
    source.execute("alter table t rename a to c")
    sync = task.start("--once", fault="target.half_settled:1:stop")
    sync.wait_until_frozen()
    replica.database["t"].insert_one({"_id": "late"})
    sync.thaw()
    assert "that write is lost" in sync.wait(expect=1).stderr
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
def test_a_start_outwaits_a_transaction_that_holds_the_task(source, task, replica):
    source.execute("create table t (id int primary key)")
    task.once()
    source.execute("insert into t values (1)")
    tasks = replica.database["_calve_tasks"]
    with tasks.database.client.start_session() as session:
        session.start_transaction()
        assert tasks.update_one({}, {"$inc": {"turns": 1}}, session=session).modified_count == 1
        sync = task.start("--once")
        wait_until(lambda: "still holds the task" in sync.stderr, "the claim to be refused")
    sync.wait()
    assert replica.documents("t") == [{"_id": 1, "id": 1}]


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


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["target.half_settled", "target.settled"])
def test_a_crash_while_a_copy_gets_its_name_leaves_nothing_behind(source, task, replica, fault):
    source.execute("create table t (id int primary key); insert into t values (1)")
    task.once(fault=fault, expect=KILLED)
    task.once()
    replica.assert_equal(source)
    assert replica.work_tables() == []


@pytest.mark.slow
def test_a_copy_whose_work_collection_loses_rows_begins_again(source, task, replica):
    source.execute("create table t (id int primary key); insert into t select generate_series(1, 6000); analyze t")
    task.set("source.copy.chunk_size=8KiB", "source.copy.connections=1")
    task.start("--set", "source.copy.rate=2000", interval="50ms", fault="copy.chunk_sealed:12").wait(expect=KILLED)
    (shadow,) = (name for name in replica.work_tables() if "/" not in name)
    assert replica.database[shadow].delete_many({}).deleted_count
    assert "has lost copied rows" in task.once().stderr
    replica.assert_equal(source)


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


@pytest.mark.slow
def test_failovers_lose_and_double_nothing(source, calve):
    source.execute(source.keyless("bag", "n int, pad text"))
    with replica_set(members=3) as deployment, MongoDatabase(deployment, ["readWrite"]) as copy:
        task = Task(calve, source.url, copy.url).set("runtime.max_restarts=50", "runtime.memory=64MiB")
        task.once()
        source.execute("insert into bag select n, repeat('x', 1000000) from generate_series(1, 30) n")
        sync = task.start(interval="50ms", fault="target.piece_committed:1:stop")
        sync.wait_until_frozen()
        deployment.client.admin.command("replSetStepDown", 5, secondaryCatchUpPeriodSecs=4, force=True)
        sync.thaw()

        def assert_follows():
            try:
                MongoReplica(copy, source.schema).assert_equal(source)
            except PyMongoError as error:
                raise AssertionError(error) from error

        eventually(assert_follows, timeout=180)
        primary = wait_until(
            lambda: next((s for s in deployment.servers if s.hello().get("ismaster")), None), "a primary"
        )
        for n in range(40):
            source.execute(
                f"insert into bag values ({n}, 'small'); delete from bag where n = {n // 2} and pad <> 'small'"
            )
            if n == 20:
                primary.stop(crash=True)
        eventually(assert_follows, timeout=180)
        sync.stop()
        assert copies(task) == {1}
