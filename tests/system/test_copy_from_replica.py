"""With source.copy.url, a copy's rows come from a replica, which must have all that the source had, and no more."""

import json
from pathlib import Path

import pytest

from harness.api import ServedTask
from harness.bank import Bank
from harness.calve import KILLED, Task
from harness.compare import assert_all_equal
from harness.lake import Lake
from harness.mysql_server import USER, MySqlServer
from harness.postgres_server import Standby
from harness.readers import PYICEBERG
from harness.server import PASSWORD
from harness.wait import eventually, wait_until

with_replicas = pytest.mark.every_source("gtid", "mariadb", usual=["mysql8.4-gtid"])
with_gtids = pytest.mark.mysql("gtid", "mariadb", usual=["mariadb"])
TABLE = "create table t (id int primary key, v varchar(20)); insert into t values (1, 'a'), (2, 'b')"


def replica_of(server):
    return MySqlServer.quick(server.name, {"log_slave_updates": "on"}) if is_mysql(server) else Standby(server)


def is_mysql(server):
    return isinstance(server, MySqlServer)


@pytest.fixture
def replica(source, task):
    with replica_of(source.server) as replica:
        if source.is_mysql:
            if replica.is_mariadb:
                replica.run(f"set sql_log_bin = 0; grant replica monitor on *.* to {USER}")
            replica.follow(source.server)
            replica.wait_for(source.server.gtids())
        task.set(f"source.copy.url={replica.url(source.name)}")
        yield replica


def replicate(replica, goes_on):
    if is_mysql(replica):
        word = "replica" if replica.is_mariadb or replica.is_mysql_since(8) else "slave"
        replica.run(f"{'start' if goes_on else 'stop'} {word}")
    else:
        replica.psql(f"select pg_wal_replay_{'resume' if goes_on else 'pause'}()")


@pytest.mark.slow
@with_replicas
@pytest.mark.own_server
def test_a_copy_waits_for_its_replica_and_reads_there(source, replica, task, lake):
    source.execute(TABLE)
    assert "ok      replica" in task.run("check").stdout
    if source.is_mysql:
        replica.wait_for(source.server.gtids())
        replica.run("set sql_log_bin = 0; insert into t values (9, 'only here')", source.name)
    replicate(replica, goes_on=False)
    source.execute("update t set v = 'new' where id = 1")
    running = task.start("--once")
    running.wait_for_log("waiting for the replica")
    replicate(replica, goes_on=True)
    running.wait()

    rows = PYICEBERG.read(lake, (source.schema, "t")).rows
    assert sorted(rows) == [(1, "new"), (2, "b"), *[(9, "only here")] * source.is_mysql]
    if source.is_postgres:
        blocks = "select heap_blks_hit + heap_blks_read from pg_statio_user_tables"
        wait_until(lambda: int(replica.psql(blocks, source.name)), "the standby to count the read")


@pytest.mark.slow
@with_replicas
@pytest.mark.own_server
def test_copies_from_a_replica_are_right_under_writers_and_kills(source, replica, task, lake):
    task.set("source.copy.chunk_size=16KiB")
    with Bank(source, seed=5) as bank:
        for chunk in (3, 5):
            task.once(fault=f"copy.chunk_sealed:{chunk}", expect=KILLED)
        task.once()
    task.once()
    assert bank.audit(lake)
    assert_all_equal(source, lake)


@with_replicas
@pytest.mark.own_server
def test_a_replica_that_is_written_to_during_a_chunk_is_refused(source, replica, task, lake):
    source.execute(TABLE)
    running = task.start("--once", fault="replica.caught_up:1:stop")
    running.wait_until_frozen()
    if source.is_postgres:
        replica.psql("select pg_promote(); delete from t", source.name)
    else:
        replica.run("delete from t", source.name)
    running.thaw()
    cause = "has been promoted" if source.is_postgres else "it was written to"
    assert cause in running.wait(expect=1).stderr
    assert cause in task.run("check", expect=1).stdout
    assert not lake.tables()


@pytest.mark.slow
@pytest.mark.own_server
def test_a_standby_that_a_failover_left_behind_is_refused(source, replica, task):
    source.execute(TABLE)
    with Standby(source.server) as heir:
        heir.psql("select pg_promote()")
        source.execute("delete from t; select pg_switch_wal(); create table u (id int)")
        wait_until(lambda: replica.psql("select to_regclass('u')", source.name), "the standby")
        task.source = heir.url(source.name)
        assert "follows another server" in task.once(expect=1).stderr


@pytest.mark.slow
@pytest.mark.own_server
def test_a_standby_that_passes_the_position_on_the_old_timeline_is_refused(source, replica, task, lake):
    source.execute(TABLE)
    with Standby(source.server) as heir:
        heir.psql("select pg_promote(); select pg_switch_wal()")
        task.source = heir.url(source.name)
        running = task.start("--once")
        running.wait_for_log("waiting for the replica")
        for _ in range(4):
            heir.psql("select pg_logical_emit_message(true, 'x', 'x'); select pg_switch_wal()")
        source.execute("delete from t")
        for _ in range(2):
            source.execute("select pg_logical_emit_message(true, 'x', 'x'); select pg_switch_wal()")
        assert "follows another server" in running.wait(expect=1).stderr
    assert not lake.tables()


@pytest.mark.slow
@pytest.mark.mysql("mysql8.4-gtid")
def test_a_clone_with_the_sources_id_does_not_pass_for_the_source(source, task, lake):
    source.execute(TABLE)
    with replica_of(source.server) as clone:
        clone.run(f"create database {source.name}; use {source.name}; {TABLE}; delete from t where id = 1")
        clone.stop()
        (clone.data / "auto.cnf").write_text((source.server.data / "auto.cnf").read_text())
        clone.start()
        assert "but is another server" in task.set(f"source.copy.url={clone.url(source.name)}").once(expect=1).stderr
    task.set(f"source.copy.url={source.url}").once()
    assert_all_equal(source, lake, readers=[PYICEBERG])


@pytest.mark.slow
@pytest.mark.mysql("mariadb")
@pytest.mark.own_server
def test_every_way_of_mariadb_to_leave_changes_out_is_refused(source, replica, task):
    source.execute(TABLE)
    replica.wait_for(source.server.gtids())
    replica.promote()
    for harm, cure, cause in [
        ("set global east.replicate_ignore_table = '{}.t'", "set global east.replicate_ignore_table = ''", "Table"),
        ("change master 'east' to ignore_domain_ids = (0)", "change master 'east' to ignore_domain_ids = ()", "Domain"),
        ("change master 'east' to do_domain_ids = (7)", "change master 'east' to do_domain_ids = ()", "Domain"),
        ("change master 'east' to ignore_server_ids = (7)", "change master 'east' to ignore_server_ids = ()", "Server"),
        (
            "set global replicate_events_marked_for_skip = filter_on_slave",
            "set global replicate_events_marked_for_skip = default",
            "marked_for_skip",
        ),
    ]:
        replica.run(
            f"change master 'east' to master_host = '127.0.0.1', master_port = {source.server.port},"
            f" master_user = '{USER}', master_password = '{PASSWORD}', master_use_gtid = slave_pos;"
            f" {harm.format(source.name)}; start slave 'east'"
        )
        refusal = task.once(expect=1).stderr
        assert "may leave changes out" in refusal and cause in refusal
        replica.run(f"stop slave 'east'; {cure}")
    replica.run("start slave 'east'")
    assert "ok      replica" in task.run("check").stdout
    replica.run(f"set sql_log_bin = 0; revoke replica monitor on *.* from {USER}")
    assert "GRANT REPLICA MONITOR" in task.once(expect=1).stderr
    task.set(f"source.copy.url={source.url}").once()


@with_gtids
@pytest.mark.own_server
def test_a_replica_that_filters_the_tables_is_refused(source, replica, task):
    source.execute(TABLE)

    def ignore(pattern):
        replicate(replica, goes_on=False)
        replica.run(
            f"set global replicate_wild_ignore_table = '{pattern}'"
            if replica.is_mariadb
            else f"change replication filter replicate_wild_ignore_table = ('{pattern}')"
        )
        replicate(replica, goes_on=True)

    ignore(f"{source.name[:2]}%.t")
    assert "may leave changes out" in task.once(expect=1).stderr
    ignore("mysql.rds%")
    task.once()


@pytest.mark.slow
@pytest.mark.mysql("gtid", "mariadb", usual=["mariadb", "mysql8.4-gtid"])
@pytest.mark.own_server
@pytest.mark.parametrize(
    ("name", "value", "statement"),
    [
        ("ignore_db", "other", "use other; truncate {0}.t"),
        ("ignore_db", "mysql", "use mysql; truncate {0}.t"),
        ("wild_ignore_table", "other.%", "rename table {0}.t to other.old, {0}.fresh to {0}.t"),
        ("ignore_table", "other.old", "rename table {0}.t to other.old, {0}.fresh to {0}.t"),
    ],
)
def test_a_filter_for_another_database_drops_changes_of_the_tables_too(
    source, replica, task, lake, name, value, statement
):
    source.execute(f"{TABLE}; create table fresh like t; create database other")
    replica.wait_for(source.server.gtids())
    replicate(replica, goes_on=False)
    listed = value if name == "ignore_db" or name == "ignore_table" else f"'{value}'"
    replica.run(
        f"set global replicate_{name} = '{value}'"
        if replica.is_mariadb
        else f"change replication filter replicate_{name} = ({listed})"
    )
    replicate(replica, goes_on=True)
    source.server.run(statement.format(source.name))
    replica.wait_for(source.server.gtids())
    assert f"{name} = {value}" in task.once(expect=1).stderr.lower()
    assert not lake.tables()

    # As the source, it has a log that agrees with its tables: both lack the statement.
    Task(task.calve, replica.url(source.name), lake.path).once()
    assert len(PYICEBERG.read(lake, (source.schema, "t")).rows) == 2
    assert source.value("select count(*) from t") == 0


@pytest.mark.slow
@with_gtids
@pytest.mark.own_server
def test_a_replica_that_skips_errors_is_refused(source, replica, task):
    source.execute(TABLE)
    replica.restart({"slave_skip_errors": "all"})
    assert "_skip_errors = " in task.once(expect=1).stderr


@pytest.mark.slow
@pytest.mark.mysql("mysql8.0")
def test_mysql_without_gtids_cannot_use_a_replica(source, task):
    source.execute(TABLE)
    with replica_of(source.server) as other:
        other.run(f"create database {source.name}")
        assert "gtid_mode" in task.set(f"source.copy.url={other.url(source.name)}").once(expect=1).stderr


def test_the_source_itself_will_do_and_another_database_will_not(source, task, lake):
    source.execute(TABLE)
    refusal = task.once("--set", f"source.copy.url={source.server.url('postgres')}", expect=1).stderr
    assert "another database than the source" in refusal
    task.once("--set", f"source.copy.url={source.url}")
    assert_all_equal(source, lake, readers=[PYICEBERG])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["source.copy.url=postgres:{}", "source.read=full"], "can have the replica as its source"),
        (["source.copy.url=postgres:{}", "source.method=poll", "source.poll.column=n"], "as its source"),
        (["source.copy.urls.west=postgres:{}"], "under a label of source.urls"),
        (["source.copy.url=postgres:{}", "source.copy.urls.default=postgres:{}"], "Keep one"),
        (["source.copy.url=mysql:{}"], "the URL of a postgres server"),
    ],
)
def test_a_replica_that_cannot_be_meant_is_an_error(source, task, settings, message):
    task.set(*(setting.format(source.url.partition(":")[2]) for setting in settings))
    assert message in task.once(expect=2).stderr


@pytest.mark.slow
@pytest.mark.mysql("mariadb")
@pytest.mark.own_server
@pytest.mark.parametrize("label", ["default", "east"])
def test_a_connection_of_the_server_has_its_replica(source, replica, root, calve, tmp_path, label):
    source.execute(TABLE)
    replica.wait_for(source.server.gtids())
    replica.run("set sql_log_bin = 0; insert into t values (9, 'only here')", source.name)
    bare = replica.url(source.name).replace(f":{PASSWORD}", "")
    for bad in (replica.url(source.name), f"{bare}?socket={tmp_path}/socket"):
        refusal = root.refusal("POST", "connections", name="bad", url=source.url, settings={"copy.url": bad})
        assert refusal["field"] == "settings.copy.url" and PASSWORD not in refusal["message"]

    ends = {"urls": {label: source.url}, "copy": {"urls": {label: bare}}}
    file = tmp_path / "served.json"
    file.write_text(json.dumps({"name": "shop", "source": ends, "target": {"url": "./lake"}}))
    access = {"CALVE_SERVER": root.api.url, "CALVE_TOKEN": root.post("/me/tokens", name="test")["token"]}
    applied = calve.run("task", "apply", "-f", file, "--json", env=access).json()
    (connection,), (lake,) = root.items("connections"), root.items("lakes")
    assert connection["settings"] == {"copy.url": bare}
    served = ServedTask(root, applied["id"], Path(lake["url"]))
    assert PASSWORD not in root.get(f"{served.path}/versions/1/yaml")["yaml"]
    served.do("start")

    def check():
        assert Lake(served.lake).exists() and Lake(served.lake).tables()
        assert (9, "only here") in PYICEBERG.read(Lake(served.lake), (source.schema, "t")).rows

    eventually(check)
    moved = {"name": connection["name"], "url": connection["url"], "settings": {"copy.url": connection["url"]}}
    assert root.refusal("PUT", f"connections/{connection['id']}", **moved)["field"] == "password"
