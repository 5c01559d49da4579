"""Reaching MongoDB, and what can happen to its servers."""

# Fixtures are imported, and then named as parameters.
# ruff: noqa: F811

import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from bson import MaxKey
from pymongo import WriteConcern
from pymongo.errors import PyMongoError

from harness.calve import Task
from harness.mongodb import MongoDatabase, document_of, mongodb_sets, source, version  # noqa: F401
from harness.mongodb_server import Deployment, MongoServer, replica_set, sharded_cluster
from harness.server import PASSWORD, free_port
from harness.wait import eventually, wait_until


def test_check_names_each_fix(source, calve, task, lake):
    source["t"].insert_one({})
    source.db.create_collection("v", viewOn="t")
    source.create("series", timeseries={"timeField": "at"})
    report = task.run("check", expect=1).stdout
    for finding in ("a replica set", "views are left out", "it is a time series", '"collMod": "t"'):
        assert finding in report

    privileges = [{"resource": {"db": source.name, "collection": ""}, "actions": ["listCollections"]}]
    source.db.command("createRole", "lister", privileges=privileges, roles=[])
    url = source.deployment.url(source.name, ["lister"])
    user = url.removeprefix("mongodb://").partition(":")[0]
    grant = f'.grantRolesToUser("{user}", [{{"role": "read", "db": "{source.name}"}}])'
    weak = Task(calve, url, lake.path, "--exclude", "*.series")
    report = weak.run("check", expect=1).stdout
    assert "lacks find or changeStream" in report and "may not read it" in report and grant in report
    assert grant in weak.once(expect=1).stderr
    source.db.command("grantRolesToUser", user, roles=["read"])
    weak.run("check")


def test_views_time_series_and_capped_collections(source, calve, task, lake):
    source.create("capped", capped=True, size=4096, max=2).insert_many([{"a": 1}, {"a": 2}])
    source.db.create_collection("v", viewOn="capped")
    same = {"_id": 1, "at": datetime(2026, 1, 1, tzinfo=UTC), "a": 1}
    source.create("series", timeseries={"timeField": "at"}).insert_many([same, same])
    assert "it is a time series" in task.once(expect=1).stderr
    source["capped"].insert_one({"a": 3})
    task.once("--exclude", "*.series")
    source.assert_copied(lake, "capped")
    assert lake.tables() == [source.table("capped")]

    lake.path.rename(lake.path.with_name("first"))
    task.set("source.read=full").once()
    source.assert_copied(lake, "capped", "series")


def test_a_copy_alone_is_of_one_moment(source, task, lake):
    for name in "ab":
        source[name].insert_many([{"_id": n, "v": "old", "pad": "x" * 100} for n in range(300)])
    task.set("source.read=full", "source.copy.chunk_size=8KiB", "source.copy.connections=1")
    sync = task.start("--once", fault="copy.chunk_sealed:1:stop")
    sync.wait_until_frozen()
    for name in "ab":
        source[name].update_many({}, {"$set": {"v": "new"}})
    sync.thaw()
    sync.wait()
    assert [row["v"] for name in "ab" for row in source.rows(lake, name)] == ["old"] * 600


def test_logins_and_tls(source, calve, lake):
    source["t"].insert_one({"text": "x" * 100000})
    server = source.deployment.servers[0]

    def run(url, expect, **keys):
        return Task(calve, url, lake.path).configure(source=keys).once(expect=expect).stderr

    assert "authSource=admin" in run(source.url.replace(PASSWORD, PASSWORD + "x"), 1)
    assert "put a user into the URL" in run(f"mongodb://{server.address}/{source.name}", 1)
    assert "Connection refused" in run(source.url.replace(str(server.port), str(free_port())), 1)
    assert "option is unknown" in run(source.url + "?sslmode=require", 2)
    assert "certificate" in run(source.url + "?tls=true", 1)
    trusting = f"?tlsCAFile={server.certificate}&directConnection=true"
    assert "hostname mismatch" in run(source.url.replace("127.0.0.1", "localhost") + trusting, 1).lower()
    assert "cannot be used" in run(source.url + "?tls=true&tlsCAFile=/nonexistent", 1)
    run(source.url.replace(f":{PASSWORD}", ""), 0, password=PASSWORD, options={"tlsCAFile": str(server.certificate)})
    source.assert_copied(lake, "t")

    source["t"].insert_one({})
    source.client["$external"].command("createUser", "CN=calve", roles=[{"role": "read", "db": source.name}])
    files = {"tlsCAFile": str(server.certificate), "tlsCertificateKeyFile": str(server.both)}
    run(f"mongodb://{server.address}/{source.name}?authMechanism=MONGODB-X509", 0, options=files)
    source.assert_copied(lake, "t")


@pytest.mark.slow
def test_a_silent_server_does_not_hold_up_a_stop(source, task, lake):
    source["t"].insert_one({})
    sync = task.start()
    eventually(lambda: source.assert_copied(lake, "t"))
    with source.deployment.servers[0].frozen():
        sync.stop()
        connecting = task.start()
        time.sleep(1)
        began = time.monotonic()
        connecting.stop(expect=None)
        assert time.monotonic() - began < 8  # the wait for a first answer is 10 s


@pytest.mark.slow
def test_a_standalone_server(calve, lake):
    with MongoServer() as server:
        deployment = Deployment([server])
        with deployment.client, MongoDatabase(deployment) as source:
            source["t"].insert_one({"a": 1})
            task = Task(calve, source.url, lake.path)
            assert "rs.initiate()" in task.run("check", expect=1).stdout
            assert "rs.initiate()" in task.once(expect=1).stderr
            assert "without a snapshot" in task.set("source.read=full").once().stderr
            source.assert_copied(lake, "t")


@pytest.mark.slow
def test_a_short_oplog_and_a_short_snapshot_window(calve, lake):
    settings = {"oplogSize": 1, "syncdelay": 1}
    parameters = {"minSnapshotHistoryWindowInSeconds": 1}
    with replica_set(settings=settings, parameters=parameters) as deployment, MongoDatabase(deployment) as source:

        def write_elsewhere_until_the_oplog_lacks_now():
            now = source.db.command("ping")["operationTime"]

            def has_gone():
                source.client.elsewhere.t.insert_many([{"pad": "x" * 20000} for _ in range(10)])
                return source.client.local.oplog.rs.find_one()["ts"] > now

            wait_until(has_gone, "the oplog to roll over")

        source["t"].insert_one({"a": 1})
        task = Task(calve, source.url, lake.path)
        sync = task.start()
        eventually(lambda: source.assert_copied(lake, "t"))
        write_elsewhere_until_the_oplog_lacks_now()
        sync.stop()
        source["t"].insert_one({"a": 2})
        assert "copied again" not in task.once().stderr

        source["t"].insert_one({"a": 3})
        write_elsewhere_until_the_oplog_lacks_now()
        assert "no longer reaches back" in task.once("--set", "source.on_log_lost=stop", expect=1).stderr
        assert "copied again" in task.once().stderr
        source.assert_copied(lake, "t")

        late = Task(calve, source.url, lake.path.with_name("late")).set("source.read=incremental")
        assert "give earliest" in late.once("--set", "source.start=2020-01-01", expect=1).stderr
        late.once("--set", "source.start=earliest")

        source["t"].insert_many([{"a": n, "pad": "x" * 100} for n in range(1000)])
        full = Task(calve, source.url, lake.path.with_name("full")).set(
            "source.read=full", "source.copy.chunk_size=8KiB"
        )
        sync = full.start("--once", fault="copy.chunk_sealed:1:stop")
        sync.wait_until_frozen()
        for _ in range(3):
            write_elsewhere_until_the_oplog_lacks_now()
        sync.thaw()
        assert "minSnapshotHistoryWindowInSeconds" in sync.wait(expect=1).stderr
        full.once("--set", "source.copy.snapshot=off")


@pytest.mark.slow
def test_another_replica_set_under_the_same_names(source, calve, task, lake):
    with replica_set(secured=False) as other:
        other.client[source.name].t.insert_one({"_id": "stranger"})
        time.sleep(4)  # so that its oplog also skips the task's position
        source["t"].insert_one({"_id": 1})
        task.once()
        time.sleep(2)
        source["t"].insert_one({"_id": 2})
        other.client[source.name].t.insert_one({"_id": "later"})
        astray = Task(calve, other.url(source.name), lake.path)
        assert "it is another one" in astray.once(expect=1).stderr
        task.once()
        source.assert_copied(lake, "t")
        astray.once("--set", "source.on_other_server=resync")
        assert sorted(row["_id"] for row in source.rows(lake, "t")) == ["later", "stranger"]


@pytest.mark.slow
def test_failovers(calve, lake):
    with replica_set(members=3) as deployment, MongoDatabase(deployment) as source:
        collection = source["t"].with_options(write_concern=WriteConcern(w="majority"))

        def write_and_compare(n):
            collection.insert_one({"_id": n, "a": 0})
            collection.update_many({}, {"$inc": {"a": 1}})
            eventually(lambda: source.assert_copied(lake, "t"), timeout=120)

        def has_primary():
            """A new one refuses signed cluster times until it has read its keys."""
            with suppress(PyMongoError):
                return collection.find_one()

        collection.insert_one({"_id": 0, "a": 0})
        task = Task(calve, source.url + "?readPreference=secondaryPreferred", lake.path).set("runtime.max_restarts=50")
        sync = task.start()
        write_and_compare(1)
        source.client.admin.command("replSetStepDown", 10)
        write_and_compare(2)

        # A write that only the primary has is rolled back, and must never show.
        primary = next(server for server in deployment.servers if server.hello()["ismaster"])
        others = [server for server in deployment.servers if server is not primary]
        for server in others:
            server.stop(crash=True)
        source["t"].insert_one({"_id": "rolled back"})
        time.sleep(1)
        primary.stop(crash=True)
        for server in others:
            server.start()
        wait_until(has_primary, "an election", timeout=120)
        write_and_compare(3)
        sync.stop()
        assert len(source.rows(lake, "t")) == 4
        assert task.table(f"{source.name}.t")["copies"] == 1


@pytest.mark.slow
def test_a_sharded_cluster(calve, lake):
    roles = ["read", {"role": "read", "db": "config"}]
    with sharded_cluster() as cluster, MongoDatabase(cluster, roles) as source:
        admin = source.client.admin
        admin.command("enableSharding", source.name, primaryShard="a")

        def shard(name):
            """Regions from "m" on are on the second shard."""
            full_name = f"{source.name}.{name}"
            source[name].create_index("home.region")
            admin.command("shardCollection", full_name, key={"home.region": 1})
            admin.command("split", full_name, middle={"home.region": "m"})
            admin.command("moveChunk", full_name, bounds=[{"home.region": "m"}, {"home.region": MaxKey()}], to="b")

        def place(id_, region):
            return {"_id": id_, "home.region": region}

        names = ["plain", "imaged"]
        for name in names:
            source.create(name, images=name == "imaged")
            shard(name)
            source[name].insert_many(
                [{"_id": n, "home": {"region": r}, "pad": "x" * 100} for r in "az" for n in range(100)]
            )
            source[name].insert_many([{"_id": n} for n in (-1, -2)] + [{"_id": -3, "home": {"region": "a"}}])
        source["later"].insert_many([{"_id": 1, "home": {"region": "a"}}, {"_id": 2, "home": {"region": "z"}}])
        assert '"db": "config"' in Task(calve, cluster.url(source.name), lake.path).once(expect=1).stderr
        task = Task(calve, source.url, lake.path).set("source.copy.chunk_size=8KiB")
        task.once()
        source.assert_copied(lake, *names, "later")
        assert lake.key(source.table("plain")) == {"_id", "_shard_key"}
        assert {row["_shard_key"] for row in source.rows(lake, "plain")} == {'["a"]', '["z"]', "[null]"}

        for collection in map(source.__getitem__, names):
            collection.update_one(place(1, "a"), {"$set": {"n": 1}})
            collection.delete_one(place(2, "z"))
            collection.update_one(place(3, "a"), {"$set": {"home.region": "b"}})
            collection.update_one(place(4, "a"), {"$set": {"home.region": "b"}})
            collection.delete_one(place(4, "b"))
            collection.replace_one(place(5, "z"), {"home": {"region": "y"}})
            collection.update_one(place(-3, "a"), {"$set": {"home.region": "x"}})
            collection.update_one(place(-1, None), {"$set": {"n": 1}})
            collection.delete_one(place(-2, None))
        shard("later")
        source["later"].insert_one({"_id": 1, "home": {"region": "z"}})
        task.once()
        source.assert_copied(lake, *names, "later")
        assert [task.table(f"{source.name}.{name}")["copies"] for name in [*names, "later"]] == [1, 1, 2]

        source["plain"].update_one(place(6, "z"), {"$set": {"n": 1}})
        source["plain"].rename("renamed")
        source["imaged"].drop()
        task.set("ddl.drop_table=apply").once()
        source.assert_copied(lake, "renamed")
        assert lake.tables() == [source.table("later"), source.table("renamed")]

        def masked(*columns):
            steps = [{"mask": {"column": column, "method": "hash", "secret": "salt"}} for column in columns]
            rules = [{"match": "*.later", "into": f"{source.name}.masked", "steps": steps}]
            return Task(calve, source.url, lake.path, "--include", "*.later").configure(name="masked", tables=rules)

        assert "_shard_key" in masked("home").set("source.read=full").once(expect=None).stderr
        masked("home", "_shard_key").set("source.read=full").once()
        assert '"z"' not in repr(source.rows(lake, "masked"))
        assert sorted(document_of(row)["_id"] for row in source.rows(lake, "masked")) == [1, 1, 2]


@pytest.mark.slow
def test_a_setting_that_fails_every_copy_leaves_the_table_blocked(source, calve, lake):
    """Only the copy's own connection meets it, so each survey finds the table fit to try again."""
    password = calve.folder / "password"
    password.write_text(PASSWORD)
    task = Task(calve, source.url.replace(f":{PASSWORD}", ""), lake.path).set("source.password=${file:password}")
    sync = task.start()
    wait_until(lambda: task.status().get("position"), "the stream")
    password.write_bytes(b"\xff")
    source["t"].insert_one({"_id": 1})
    sync.wait_for_log("is blocked")
    time.sleep(3)
    sync.stop()
    assert sync.stderr.count("is blocked") == 2 and "not valid UTF-8" in sync.stderr
    password.write_text(PASSWORD)
    task.once()
    source.assert_copied(lake, "t")
