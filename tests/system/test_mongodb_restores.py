"""A MongoDB source that goes back to a backup, and restarts that must not pass for that."""

import shutil
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest
from pymongo.errors import PyMongoError

from harness.calve import Task
from harness.lake import Lake
from harness.mongodb import MongoDatabase
from harness.mongodb_server import initiate, replica_set, sharded_cluster
from harness.server import PASSWORD
from harness.wait import eventually, wait_until

pytestmark = pytest.mark.slow

SEES_OPLOG = ["read", {"role": "read", "db": "local"}]


@contextmanager
def stopped(source):
    """For so long that the oplog shows a gap."""
    server = source.deployment.shards.get("a") or source.deployment.servers[0]
    server.stop()
    yield server
    time.sleep(2)
    server.start()

    def has_primary():
        with suppress(PyMongoError):
            return server.hello().get("ismaster") and source["t"].find_one()

    wait_until(has_primary, "a primary")


@contextmanager
def restorable(version):
    """A client of the whole set would shun a primary whose term has gone back."""
    with (
        replica_set(version) as deployment,
        deployment.servers[0].connect(username="root", password=PASSWORD) as client,
    ):
        deployment.client = client
        yield deployment


def back_up(source, backup):
    with stopped(source) as server:
        subprocess.run(["cp", "-a", server.data, backup], check=True)


def restore(source, backup):
    with stopped(source) as server:
        shutil.rmtree(server.data)
        subprocess.run(["cp", "-a", backup, server.data], check=True)


@pytest.mark.parametrize("version", ["5.0", "8.0"])
def test_a_replica_set_that_goes_back_to_a_snapshot_of_its_disk(calve, lake, tmp_path, version):
    """Each task has come by the undone document in another way."""
    with restorable(version) as deployment, MongoDatabase(deployment) as source:
        urls = {"privileged": deployment.url(source.name, SEES_OPLOG)}
        urls |= dict.fromkeys(["copied", "streamed", "joined"], source.url)
        tasks = {name: Task(calve, url, lake.path.with_name(name)) for name, url in urls.items()}

        def ids(name):
            return sorted(row["_id"] for row in source.rows(Lake(lake.path.with_name(name)), "t"))

        source["t"].insert_one({"_id": "kept"})
        source["other"].insert_one({})
        back_up(source, tmp_path / "backup")
        tasks["streamed"].once("--include", "*.t")
        tasks["joined"].once("--exclude", "*.t")
        source["t"].insert_one({"_id": "undone"})
        tasks["joined"].once("--exclude", "*.t")
        for task in tasks.values():
            task.once("--include", "*.t")
        with stopped(source):
            pass
        for name, task in tasks.items():
            assert "copied again" not in task.once("--include", "*.t").stderr
            assert ids(name) == ["kept", "undone"]

        restore(source, tmp_path / "backup")
        impatient = tasks["copied"].once("--include", "*.t", "--set", "runtime.max_restarts=0", expect=1)
        assert "runtime.max_restarts=1" in impatient.stderr
        for name, task in tasks.items():
            log = task.once("--include", "*.t").stderr
            assert ids(name) == ["kept"], name
            assert ("the oplog skips" if name == "privileged" else "the oplog lacks a change") in log
            assert "copied again" not in task.once("--include", "*.t").stderr


def test_a_shard_that_goes_back_to_a_snapshot_of_its_disk(calve, lake, tmp_path):
    with sharded_cluster() as cluster, MongoDatabase(cluster, ["read", {"role": "read", "db": "config"}]) as source:
        cluster.client.admin.command("enableSharding", source.name, primaryShard="a")
        source["t"].insert_one({"_id": "kept"})
        back_up(source, tmp_path / "backup")
        source["t"].insert_one({"_id": "undone"})
        task = Task(calve, source.url, lake.path)
        task.once()
        assert "copied again" not in task.once().stderr
        restore(source, tmp_path / "backup")
        log = task.once().stderr
        assert [row["_id"] for row in source.rows(lake, "t")] == ["kept"]
        assert "the oplog lacks a change" in log


@pytest.mark.parametrize("sees_oplog", [True, False])
def test_a_replica_set_made_anew_from_its_files(calve, lake, sees_oplog):
    with replica_set() as deployment, MongoDatabase(deployment, SEES_OPLOG if sees_oplog else ["read"]) as source:
        (server,) = deployment.servers
        source["t"].insert_one({"a": 1})
        task = Task(calve, source.url, lake.path)
        task.once()
        as_member = dict(server.settings)
        del server.settings["replSet"], server.settings["keyFile"]
        server.restart()
        with server.connect() as client:
            client[source.name].t.insert_one({"a": "never logged"})
            client.drop_database("local")
        server.restart({name: value for name, value in as_member.items() if name != "keyFile"})
        initiate([server])
        with stopped(source):
            server.settings = as_member
        assert ("the oplog begins after" if sees_oplog else "the oplog lacks a change") in task.once().stderr
        eventually(lambda: source.assert_copied(lake, "t"))


def test_a_database_whose_last_change_has_left_the_oplog(calve, lake):
    with replica_set(settings={"oplogSize": 1, "syncdelay": 1}) as deployment, MongoDatabase(deployment) as source:

        def has_rolled_over(since):
            source.client.elsewhere.t.insert_many([{"pad": "x" * 20000} for _ in range(5)])
            return source.client.local.oplog.rs.find_one()["ts"] > since

        source["t"].insert_one({})
        early = Task(calve, source.url, lake.path.with_name("early")).set("source.on_log_lost=stop")
        sync = early.start()
        wait_until(lambda: early.status().get("position"), "the stream")
        now = source.db.command("ping")["operationTime"]
        wait_until(lambda: has_rolled_over(now), "the oplog to roll over")
        sync.stop()
        late = Task(calve, source.url, lake.path).set("source.on_log_lost=stop")
        late.once()
        late.once()
        with stopped(source):
            pass
        early.once()
        assert '"role": "read", "db": "local"' in late.once(expect=1).stderr
        user = source.url.removeprefix("mongodb://").partition(":")[0]
        source.db.command("grantRolesToUser", user, roles=SEES_OPLOG)
        late.once()
