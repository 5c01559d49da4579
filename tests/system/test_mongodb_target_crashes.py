"""MongoDB as a target: checkpoints in pieces, crashes and failovers."""

# ruff: noqa: F811

import pytest
from pymongo.errors import PyMongoError

from harness.calve import KILLED, Task
from harness.mongodb import MongoDatabase
from harness.mongodb_replica import MongoReplica
from harness.mongodb_server import replica_set, sharded_cluster
from harness.wait import eventually, wait_until
from replica_support import copies, mongodb_sets, rejects, replica, space, task  # noqa: F401
from test_mongodb_target import target_kind  # noqa: F401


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
