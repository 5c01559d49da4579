"""Connections, roles and publications: what is documented is enough, and what is missing is named with its fix."""

import re
import socket

import pytest

from harness.calve import Task
from harness.checkout import ROOT
from harness.server import PASSWORD, free_port
from postgres_support import assert_synced, copies, failures, published

pytestmark = pytest.mark.every_major

TABLE = "create table t (id int primary key, v text); insert into t values (1, 'a')"
PARTITIONED = """
    create table p (id int, part int, v text) partition by list (part);
    create table one partition of p for values in (1);
    create table two (v text, part int, id int); alter table p attach partition two for values in (2);
    alter table one replica identity full; alter table two replica identity full;
    insert into p values (1, 1, 'a'), (2, 2, 'b'), (2, 2, 'b')
"""


@pytest.fixture
def task(task):
    task.flags += ["--name", "shop"]
    return task


def follow_the_docs(source, task, heading):
    """Runs the statements that the documentation gives under a heading, and connects as the role that they make."""
    page = (ROOT / "docs" / "sources" / "postgresql.md").read_text()
    statements = re.search(rf"### {heading}\n.*?```sql\n(.*?)```", page, re.DOTALL)[1]
    first, rest = statements.split("\n", 1)
    attributes = re.fullmatch(r"CREATE ROLE calve LOGIN (.*?) ?PASSWORD '\.\.\.';", first)[1]
    task.source = source.create_role("calve", attributes)
    source.execute(rest.replace("DATABASE shop", f"DATABASE {source.name}"))


def test_the_documented_grants_let_calve_keep_its_publication(source, task, lake):
    source.create_role("app", "")
    source.execute(f"grant create on schema public to app; set local role app; {TABLE}; {PARTITIONED}")
    follow_the_docs(source, task, "Calve keeps the publication")
    task.run("check")
    task.once()
    source.execute(
        "set local role app; create table later as table t; update t set v = 'b'; delete from p where id = 1"
    )
    task.run("check", "--fix")
    task.once()
    assert_synced(source, lake, "t", "p", "later")
    task.run("retire")
    assert source.slots() == source.publications() == []


def test_the_documented_grants_suffice_with_an_administrators_publication(source, task, lake):
    source.execute(TABLE.replace(" t ", " orders ") + "; create table customers (id int primary key)")
    follow_the_docs(source, task, "An administrator keeps the publication")
    task.run("check")
    task.once()
    source.execute("update orders set v = 'b'; create table later (id int primary key)")
    assert "ALTER PUBLICATION calve_shop ADD TABLE ONLY public.later;" in task.once(expect=1).stderr
    assert_synced(source, lake, "orders", "customers")
    task.run("retire")
    assert source.slots() == []
    assert published(source) == ["customers", "orders"]


@pytest.mark.parametrize("via_root", ["false", "true"])
@pytest.mark.parametrize("form", ["all tables", "table t, p"])
def test_an_administrators_publication_is_used_as_it_is(source, task, lake, form, via_root):
    source.execute(f"{TABLE}; {PARTITIONED}")
    source.execute(f"create publication calve_shop for {form} with (publish_via_partition_root = {via_root})")
    if source.server.major < 15 and form != "all tables":
        source.execute("alter publication calve_shop add table two")
    before = published(source)
    task.once()
    source.execute(
        "update t set v = 'b'; update p set part = 2, v = 'c' where id = 1; delete from two where ctid = '(0,1)'"
    )
    task.once()
    assert_synced(source, lake, "t", "p")
    assert copies(task, "p") == 1

    for statement in ("truncate two", "truncate p, t; insert into p values (3, 1, 'd')"):
        source.execute(statement)
        task.once()
        assert_synced(source, lake, "t", "p")
    assert copies(task) == 1
    task.once("--exclude", "public.t")
    task.run("retire")
    assert published(source) == before


def test_a_table_that_was_unlogged_for_a_while_is_copied_again(source, task, lake):
    source.execute(f"{TABLE}; create publication calve_shop for all tables")
    task.once()
    for statement in ("alter table t set unlogged", "update t set v = 'unseen'", "alter table t set logged"):
        source.execute(statement)
    task.once()
    assert_synced(source, lake)


def test_a_publication_that_leaves_changes_out_blocks_the_table(source, task, lake):
    source.execute(TABLE)
    forms = ["table t with (publish = 'insert, update, delete')"]
    if source.server.major >= 15:
        forms += ["table t where (id > 1)", "table t (id)"]
    for form in forms:
        source.execute(f"drop publication if exists calve_shop; create publication calve_shop for {form}")
        task.once(expect=1)
        (failure,) = failures(task)
        source.execute(failure["fix"])
        assert failures(task) == []


def test_tables_that_publishing_would_break_are_blocked_until_fixed(source, task, lake):
    source.execute("""
        create table keyless (n int); create table deferred (n int primary key deferrable);
        create table nothing (n int primary key); alter table nothing replica identity nothing;
        create table uniq (n int not null unique);
        create table root (n int) partition by list (n); create table leaf partition of root default;
        alter table root replica identity full
    """)
    tables = ["deferred", "keyless", "nothing", "root", "uniq"]
    changes = "".join(
        f"insert into {t} values (1), (2); update {t} set n = n * 10; delete from {t} where n > 15;" for t in tables
    )
    task.once(expect=1)
    assert published(source) == []
    source.execute(changes)
    assert [failure["subject"] for failure in failures(task)] == [f"public.{table}" for table in tables]

    task.run("check", "--fix")
    task.once()
    source.execute(changes)
    task.once()
    assert_synced(source, lake, *tables)


def test_a_generated_column_in_a_full_identity_never_breaks_updates(source, task, major):
    kind = "virtual" if major >= 18 else "stored"
    source.execute(f"create table t (n int, m int generated always as (n) {kind}); alter table t replica identity full")
    task.once(expect=1 if major >= 18 else 0)
    source.execute("insert into t values (1); update t set n = 2")
    assert bool(published(source)) == (major < 18)


def test_a_fix_gives_way_to_the_application(source, task):
    source.execute("create table t (n int)")
    source.connect().execute("table t")
    assert "lock timeout" in task.run("check", "--fix", expect=1).stdout


def test_the_statements_that_check_gives_mend_what_it_finds(source, task, lake):
    source.create_role("Owner", "")
    task.source = source.create_role("Bare Role", "")
    source.execute("""
        create schema "My Schema"; create unlogged table "My Schema"."T" (n int);
        alter table "My Schema"."T" owner to "Owner";
        create table t (id int primary key); alter table t owner to "Owner"; insert into t values (1);
        alter table t enable row level security, force row level security
    """)
    for _ in range(4):
        for failure in failures(task):
            source.execute(failure["fix"])
    task.run("check")
    task.once()
    assert_synced(source, lake)
    assert ("My Schema", "T") in lake.tables()


def test_a_table_that_cannot_be_read_whole_is_blocked_and_not_copied_in_part(source, task, lake):
    task.source = source.create_role("limited")
    source.execute(f"""
        {TABLE}; create table hidden as table t; create table denied as table t;
        alter table hidden replica identity full, enable row level security; alter table denied replica identity full;
        grant select on t, hidden to limited; create publication calve_shop for all tables
    """)
    task.once(expect=1)
    assert lake.tables() == [("public", "t")]
    assert "row-level security" in task.table("public.hidden")["reason"]
    assert "permission denied" in task.table("public.denied")["reason"]


@pytest.mark.own_server(tls=True, hba=["hostssl all all 127.0.0.1/32 scram-sha-256"])
def test_tls_with_scram_and_a_unix_socket_carry_many_and_large_rows(server, source, task, lake):
    rows = "insert into t select g, repeat(md5(g::text), 3 + 40000 * (g % 5000 = 0)::int) from generate_series"
    source.execute(f"{TABLE}; {rows}(2, 20000) g")
    assert "pg_hba.conf" in task.once("--set", "source.options.sslmode=disable", expect=1).stderr
    verified = [
        "--set",
        "source.options.sslmode=verify-full",
        "--set",
        f"source.options.sslrootcert={server.certificate}",
    ]
    assert "sslrootcert" in task.once(*verified, expect=1).stderr  # the certificate is for "localhost"

    task.source = source.url.replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1&channel_binding=require"
    task.once(*verified)
    source.execute(f"{rows}(20001, 40000) g")
    task.once(*verified)
    task.source = server.admin_dsn(source.name)
    source.execute(f"{rows}(40001, 60000) g")
    task.once()
    assert_synced(source, lake)
    assert copies(task) == 1


def test_a_password_works_as_it_is_typed(server, source, task, lake, tmp_path):
    source.execute(TABLE)
    password = f"@{PASSWORD}#?: %x"
    source.create_role("typed", "superuser", password)
    task.source = f"postgres://typed:{password}@127.0.0.1:{server.port}/{source.name}"
    task.once()
    (tmp_path / "password").write_text(password)
    (tmp_path / "task.yaml").write_text(f"""
        name: shop
        source: {{url: "{server.url(source.name, "typed", None)}", password: "${{file:{tmp_path}/password}}"}}
        target: {{url: "{lake.path}"}}
    """)
    task.calve.run("sync", "--once", "-f", "task.yaml")
    assert_synced(source, lake)


def test_bad_connection_input_is_named_at_once_and_creates_nothing(server, source, calve, lake):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"postgres://postgres:{PASSWORD}@127.0.0.1"
        for url, code, cause in [
            (server.url(source.name, password=f"{PASSWORD}x"), 1, "Check the user and the password"),
            (server.url(source.name, password=None), 1, "Check the user and the password"),
            (server.url("absent"), 1, "Check the database's name"),
            (f"{address}:{free_port()}/shop", 1, "Check the host and the port"),
            (f"{address}:{silent.getsockname()[1]}/shop?connect_timeout=1", 1, "timeout expired"),
            (f"{source.url}?sslmode=require", 1, "ssl=on"),
            (f"{source.url}?sslmode=maybe", 1, "sslmode"),
            (f"{source.url}?colour=red", 2, "parameter"),
            (f"{address}:port/shop", 2, "port is not a number"),
            (f"postgres://postgres:a/{PASSWORD}@127.0.0.1:{server.port}/shop", 2, "%2F"),
        ]:
            assert cause in Task(calve, url, lake.path).once(expect=code).stderr
    assert "`colour`" in Task(calve, source.url, lake.path).set("source.options.colour=red").once(expect=2).stderr
    assert lake.tables() == []
