"""Logging in, privileges, and what `calve check` says of a server that is not ready."""

import pytest

from harness.mysql_server import MySqlServer
from harness.server import PASSWORD, make_certificate

pytestmark = pytest.mark.mysql(without="8.4-gtid")


@pytest.fixture
def table(source):
    source.execute("create table t (id int primary key); insert into t values (1)")


def failures(task):
    report = task.run("check", "--json", expect=1).json()
    return [finding for finding in report["findings"] if finding["level"] == "failed"]


def assert_check_names(task, cause):
    """Gives the fix."""
    (finding,) = failures(task)
    assert cause.lower() in f"{finding['subject']} {finding['message']} {finding['fix']}".lower()
    assert finding["fix"]
    return finding["fix"]


def assert_streams(mirror):
    mirror.task.run("check")
    mirror.task.once()
    mirror.source.execute("insert into t select max(id) + 1 from t")
    mirror.assert_follows()


def test_a_ready_server_passes_and_is_never_written_to(server, table, task):
    before = server.log_end()
    assert task.run("check", "--json").json()["passed"]
    task.once()
    task.run("retire")
    assert server.log_end() == before


def test_the_least_privileges_are_enough(server, source, table, mirror):
    server.create_user("least", f"select on {source.name}.t", "replication slave, replication client on *.*")
    mirror.task.source = server.url(source.name, "least")
    assert_streams(mirror)


@pytest.mark.parametrize("missing", ["replication slave", "replication client"])
def test_check_gives_the_grant_that_is_missing(server, source, table, task, lake, mirror, missing):
    server.create_user("lacking", *(f"{grant} on *.*" for grant in server.grants if grant != missing))
    task.source = server.url(source.name, "lacking")
    fix = assert_check_names(task, "grant")
    assert "GRANT" in task.once(expect=1).stderr
    assert lake.tables() == []
    server.run(fix)
    assert_streams(mirror)


def test_a_table_that_is_only_partly_readable_is_not_half_copied(server, source, task, lake):
    source.execute("create table t (id int primary key, secret int); insert into t values (1, 2)")
    server.create_user("partial", f"select (id) on {source.name}.t", "replication slave, replication client on *.*")
    task.source = server.url(source.name, "partial")
    assert_check_names(task, "select")
    task.once(expect=1)
    assert lake.tables() == []


@pytest.mark.mysql(since=8)
def test_privileges_may_come_through_a_role(server, source, table, mirror):
    server.create_user("member")
    server.run(f"""
        set sql_log_bin = 0; create role readers; grant {", ".join(server.grants)} on *.* to readers;
        grant readers to member; set default role readers {"for" if server.is_mariadb else "to"} member
    """)
    mirror.task.source = server.url(source.name, "member")
    assert_streams(mirror)


@pytest.mark.parametrize("value", ["statement", "mixed"])
def test_check_names_the_log_format(server, table, task, lake, mirror, value):
    server.run(f"set global binlog_format = {value}")
    try:
        fix = assert_check_names(task, "binlog_format")
        assert "binlog_format" in task.once(expect=1).stderr
        assert lake.tables() == []
        assert "ROW" in fix
    finally:
        server.run("set global binlog_format = row")
    assert_streams(mirror)


@pytest.mark.mysql(since=8)
def test_check_remarks_on_settings_that_cost_speed_or_safety(server, table, task):
    server.run("set global binlog_row_image = minimal, global binlog_expire_logs_seconds = 600")
    try:
        findings = task.run("check", "--json", expect=None).json()["findings"]
    finally:
        server.run("set global binlog_row_image = full, global binlog_expire_logs_seconds = default")
    remarks = str([finding for finding in findings if finding["level"] != "ok"])
    assert "binlog_row_image" in remarks
    assert "binlog_expire_logs_seconds" in remarks


@pytest.mark.own_server(settings={"log_bin": None, "skip_log_bin": 1})
def test_without_a_log_a_task_can_only_copy(table, task, mirror):
    assert_check_names(task, "log_bin")
    assert "log_bin" in task.once(expect=1).stderr
    task.set("source.read=full").run("check")
    mirror.assert_syncs()


@pytest.mark.slow
@pytest.mark.own_server
@pytest.mark.parametrize("setting", ["binlog_ignore_db", "binlog_do_db"])
def test_a_database_that_the_log_leaves_out_is_refused(server, source, table, task, setting):
    server.restart({setting: source.name if "ignore" in setting else "another"})
    assert setting in str(failures(task)).lower().replace("-", "_")
    task.set("source.on_log_filter=accept").once(expect=1)


@pytest.mark.slow
@pytest.mark.own_server
@pytest.mark.parametrize("setting", ["binlog_ignore_db", "binlog_do_db"])
def test_a_filter_that_spares_the_database_still_hides_statements(server, source, table, task, mirror, setting):
    server.restart({setting: "mysql" if "ignore" in setting else source.name})
    before = server.log_end()
    server.run(f"use mysql; truncate {source.name}.t")
    assert server.log_end() == before
    assert "source.on_log_filter" in assert_check_names(task, setting)
    assert "TRUNCATE" in task.once(expect=1).stderr
    server.run("insert into t values (1)", source.name)
    task.set("source.on_log_filter=accept").once()
    server.run("insert into t values (2)", source.name)
    task.once()
    task.run("verify")


@pytest.mark.slow
@pytest.mark.mysql("gtid", "mariadb")
@pytest.mark.own_server
def test_a_replica_must_log_what_it_applies(server, source, table, task, mirror):
    with MySqlServer.quick(server.name, {"log_slave_updates": "off", "read_only": "on"}) as replica:
        replica.follow(server)
        replica.wait_for(server.gtids())
        task.source = replica.url(source.name)
        assert_check_names(task, "_updates")
        task.once(expect=1)

        replica.restart({"log_slave_updates": "on"})
        task.once()
        source.execute("insert into t values (2)")
        replica.wait_for(server.gtids())
        mirror.assert_follows()


def test_a_wrong_password_or_database_is_named(server, source, task):
    task.source = server.url(source.name, password=f"not {PASSWORD}")
    assert "password" in task.once(expect=1).stderr
    task.source = server.url("no_such_database")
    assert "no_such_database" in task.once(expect=1).stderr


def test_a_url_without_a_database_syncs_every_user_database(server, source, task, lake, mirror):
    source.execute("create table t (id int primary key)")
    task.source = server.url("")
    mirror.assert_syncs("t")
    assert not {space for space, _ in lake.tables()} & {"mysql", "sys", "performance_schema", "information_schema"}


@pytest.mark.mysql("mysql", since=8)
@pytest.mark.parametrize("mode", ["disabled", "preferred"])
def test_a_first_login_by_caching_sha2_password(server, source, table, mirror, mode):
    """Until the server has cached an account, the password itself must reach it, under TLS or under its RSA key."""
    server.create_user("uncached", *(f"{grant} on *.*" for grant in server.grants))
    assert source.value("select plugin from mysql.user where user = 'uncached'") == "caching_sha2_password"
    mirror.task.source = f"{server.url(source.name, 'uncached')}?ssl-mode={mode}"
    assert_streams(mirror)


@pytest.mark.mysql(since=8)
@pytest.mark.own_server(tls=True)
def test_tls(server, source, table, task, mirror, tmp_path):
    server.create_user("secure", *(f"{grant} on *.*" for grant in server.grants), options="require ssl")
    url = server.url(source.name, "secure")
    by_name = url.replace("127.0.0.1", "localhost")
    make_certificate(tmp_path / "other.key", other := tmp_path / "other.crt")
    for refused in [
        f"{url}?ssl-mode=disabled",
        f"{by_name}?ssl-mode=verify_identity&ssl-ca={other}",
        f"{by_name}?ssl-mode=verify_identity",
        f"{url}?ssl-mode=verify_identity&ssl-ca={server.certificate}",
    ]:
        task.source = refused
        assert failures(task), refused
    for accepted in [
        url,
        f"{url}?ssl-mode=required",
        f"{by_name}?ssl-mode=verify_identity&ssl-ca={server.certificate}",
    ]:
        task.source = accepted
        assert_streams(mirror)


@pytest.mark.mysql("mysql", since=8, slow="gtid")
@pytest.mark.own_server(settings={"tls_version": ""})
def test_a_first_login_to_a_server_without_tls(server, source, table, task, mirror):
    """The server turns down a password that arrives in clear, so a login proves that it went under the RSA key."""
    assert_streams(mirror)
    server.run("flush privileges")
    task.source += "?ssl-mode=required"
    assert "TLS" in str(failures(task))


@pytest.mark.mysql("mariadb")
def test_required_tls_never_falls_back_to_plain_text(source, table, task):
    assert source.value("select @@have_ssl") == "DISABLED"
    task.source += "?ssl-mode=required"
    assert "TLS" in task.set("runtime.max_restarts=0").once(expect=1).stderr
