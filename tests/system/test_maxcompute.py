"""MaxCompute as a target, against the stand-in: rows, types, schema changes, write modes, partitions and access."""

# ruff: noqa: F811
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import target_scenarios as scenarios
from harness.compare import assert_same_rows
from harness.history import assert_replays_to_source
from harness.maxcompute.project import PYODPS
from harness.maxcompute.service import ACCESS_ID, REGION
from harness.server import PASSWORD
from harness.values import Rows, decoder, from_epoch
from harness.wait import eventually
from levelling_support import assert_forgets_dropped_tables
from maxcompute_support import project, service, task  # noqa: F401
from parts_support import create_tables, run_parts
from polling_support import polling
from replica_support import copies, rejects
from test_postgres_types import create_every_type

DELTA = "tblproperties ('transactional'='true')"


@pytest.mark.threaded
@pytest.mark.every_source(without="gtid", slow=True)
def test_a_copy_then_changes_to_rows_and_columns(source, task, project):
    scenarios.create_first_tables(source)
    said = task.run("check").stdout
    assert "can be created" in said and "not yet run against" in said
    assert (list(project.odps.list_tables()), list(project.odps.list_resources())) == ([], [])
    task.once()
    project.assert_equal(source)
    assert [project.table(name).primary_key for name in ("pairs", "bag")] == [["a", "b"], None]

    scenarios.change_first_tables(source)
    task.once()
    project.assert_equal(source)
    assert copies(task) == {1}
    source.each(
        "alter table t drop column n",
        source.retype("t", "id", "bigint"),
        "insert into t values (5000000000, 'wide', 1)",
        "truncate table bag",
        "create table later (id int primary key)",
        "drop table couples",
    )
    task.set("ddl.drop_table=apply").once()
    project.assert_equal(source)
    assert project.work_tables() == []
    task.run("verify")

    project.insert("t", [3, "wrong", 7])
    assert "title" in task.run("verify", expect=1).stdout
    task.run("verify", "--repair")
    project.assert_equal(source)
    shown = task.calve.run("show", project.url, "t", "--format", "jsonl").stdout
    assert {"id": 3, "title": "名", "extra": 7} in map(json.loads, shown.splitlines())


def test_a_checkpoint_of_keyed_or_appended_rows_runs_no_statement(source, task, project, service):
    source.execute("create table t (id int primary key, n int); create table log (id int primary key, n int)")
    task.configure(tables=[{"match": "log", "write": "changelog"}]).set("target.batch_rows=10").once()
    service.rest.statements.clear()
    for table in ("t", "log"):
        source.execute(f"insert into {table} select n, n from generate_series(1, 100) n")
        source.execute(f"update {table} set id = -id where id < 9; delete from {table} where id > 90")
    task.once()
    assert (service.rest.statements, service.tunnel.overwritten, max(service.tunnel.block_rows)) == ([], [], 10)
    project.assert_equal(source, "t")
    assert_replays_to_source(source, project, "public.log", ["id"], PYODPS)


@pytest.mark.slow
@pytest.mark.parametrize("identity", ["add primary key (id)", "replica identity full"], ids=["keyed", "keyless"])
def test_every_postgresql_type_arrives(source, task, project, service, identity):
    columns = create_every_type(source, f"alter table t {identity}")
    task.once()
    source.execute(f"insert into t select id + 10, {columns} from t")
    source.execute("update t set id = id + 100 where id % 2 = 1; delete from t where id in (0, 4, 103, 16)")
    task.once()
    expected = source.expected("public.t")
    as_text = {"numeric_38_38__value": "string", "numeric_38_38__list": "list<string>"}
    assert project.types("t") == expected.types | as_text
    # pyodps reads no timestamp past the year 2262, so those are taken from the stand-in itself.
    times = [name for name, kind in expected.types.items() if "timestamp" in kind]
    others = [name for name in expected.columns if name not in [*times, *as_text]]
    texts = project.rows("t", only="id, numeric_38_38__value")
    exact = Rows(texts.columns, [(id_, text and Decimal(text)) for id_, text in texts.rows])
    assert_same_rows(expected.project(texts.columns), exact)
    assert_same_rows(expected.project(others), project.rows("t", only=", ".join(f"`{name}`" for name in others)))
    stored = service.rest.tables["t"]
    for name in times:
        kind = expected.types[name].removeprefix("list<").removesuffix(">")
        read = decoder(expected.types[name], lambda _: lambda time: from_epoch(kind, time[0] * 10**6 + time[1] // 1000))  # noqa: B023
        cells = [(row[0], read(row[stored.index(name)])) for row in stored.rows()]
        assert_same_rows(expected.project(["id", name]), Rows(["id", name], cells))
    task.run("verify")


@pytest.mark.parametrize("hasher", ["default", pytest.param("legacy", marks=pytest.mark.slow)])
def test_keys_of_every_type_find_their_buckets(source, task, project, service, hasher):
    service.tunnel.hasher = hasher
    keys = {
        "bool": "n % 2 = 0",
        "int": "n * 99991",
        "bigint": "n * 999999999989",
        "real": "n / 3.0",
        "float8": "n / 7.0",
        "numeric(9,2)": "n / 4.0",
        "numeric(30,0)": "n * 1e25 + n",
        "date": "date '1970-01-01' + n * 99",
        "timestamp": "timestamp '1970-01-01' + n * interval '99 days 0.123456 s'",
        "timestamptz": "timestamptz '1970-01-01Z' + n * interval '7.5 s'",
        "text": "'é名' || n",
        "bytea": "int4send(n)",
    }
    names = ", ".join(f"k{n}" for n in range(len(keys)))
    source.execute(
        f"create table t ({', '.join(f'k{n} {kind}' for n, kind in enumerate(keys))}, primary key ({names}))"
    )
    task.set("target.buckets=7").once()
    source.execute(f"insert into t select {', '.join(keys.values())} from generate_series(-20, 20) n")
    task.once()
    project.assert_equal(source)
    assert service.rest.tables["t"].buckets == 7


@pytest.mark.slow
def test_large_values_that_the_log_leaves_out_stay(source, task, project):
    scenarios.large_values_that_the_log_leaves_out_stay(source, task, project, PYODPS)


@pytest.mark.slow
def test_a_new_copy_keeps_what_each_write_mode_should(source, task, project, service):
    scenarios.copy_in_each_write_mode(source, task)
    before = dict(service.rest.tables)
    scenarios.a_new_copy_keeps_what_each_write_mode_should(source, task, project)
    assert service.rest.tables == before  # the very same ones, with their grants


@pytest.mark.slow
@pytest.mark.every_source("mysql8.4", without="gtid", slow=True)
def test_shards_of_two_connections_merge(source, server, calve, project):
    scenarios.shards_of_two_connections_merge(source, server, calve, project, "warehouse.all")


@pytest.mark.mysql("mysql8.4", without="gtid", slow=True)
def test_cascades_that_the_log_does_not_show(source, task, project):
    scenarios.cascades_that_the_log_does_not_show(source, task, project)


@pytest.mark.slow
@pytest.mark.mysql("mysql8.4", without="gtid")
def test_an_online_schema_change_costs_a_copy_only_if_rows_differ(source, task, project):
    scenarios.an_online_schema_change_costs_a_copy_only_if_rows_differ(source, task, project)


@pytest.mark.slow
@pytest.mark.threaded
def test_a_transaction_larger_than_memory(source, task, project):
    """Its flushes wait in a file, and later ones change the rows of earlier ones."""
    tables = {"t": "primary key", "parted": "primary key", "bag": ""}
    for table, key in tables.items():
        source.execute(f"""
            create table {table} (id int {key}, odd int, pad text); alter table {table} replica identity full;
            insert into {table} select n, n % 2, repeat('a', 2000) from generate_series(1, 3000) n
        """)
    task.configure(tables=[{"match": "parted", "partition_by": ["odd"]}]).set("runtime.memory=64MiB").once()
    changes = """
        insert into {t} select n, n % 2, repeat('b', 2000) from generate_series(3001, 6000) n;
        update {t} set odd = 1 - odd where id % 3 = 0; delete from {t} where id % 5 = 0;
        update {t} set id = -id where id % 2 = 0;
    """
    source.execute("".join(changes.format(t=table) for table in tables))
    task.once()
    project.assert_equal(source)


@pytest.mark.slow
def test_full_reads_go_through_steps_and_refresh_the_table(source, task, project, service):
    source.execute("""
        create table t (id int primary key, mail text, n int); insert into t values (1, 'secret', 1), (2, 'secret', -1)
    """)
    steps = [{"filter": "n > 0"}, {"mask": {"column": "mail", "method": "nullify"}}, {"rename": {"n": "amount"}}]
    task.configure(tables=[{"match": "t", "into": "warehouse.copy", "steps": steps}]).set("source.read=full").once()
    project.assert_holds("copy", "id mail amount", (1, None, 1))
    source.execute("update t set n = -n")
    task.once()
    project.assert_holds("copy", "id mail amount", (2, None, 1))
    assert "secret" not in repr([service.tunnel.sessions, service.rest.statements])


@pytest.mark.slow
def test_a_polled_source_with_deletes(source, task, project):
    source.execute("create table t (id int primary key, version int not null); insert into t values (1, 1), (2, 2)")
    polling(task, "version").once()
    source.execute("delete from t where id = 1; update t set version = 3; insert into t values (4, 4)")
    task.once()
    project.assert_equal(source)


@pytest.mark.slow
def test_a_task_in_parts(source, task, project):
    create_tables(source, [f"t{n}" for n in range(4)])
    run_parts(task, 2)
    source.each(*(f"update t{n} set n = id" for n in range(4)))
    run_parts(task, 2)
    project.assert_equal(source)
    task.run("verify")


@pytest.mark.slow
def test_a_task_of_the_server(source, project, root):
    source.execute("create table t (id int primary key); insert into t values (1)")
    url = project.url.replace(f":{PASSWORD}", "")
    lake = root.post("lakes", name="cloud", url=url, settings={"password": PASSWORD})
    sources = {"default": root.post("connections", name="shop", url=source.url)["id"]}
    served = root.post("tasks", name="shop", sources=sources, lake=lake["id"], publish=True)
    root.post(f"tasks/{served['id']}/start")
    eventually(lambda: project.assert_equal(source))
    assert [table["name"] for table in root.items(f"lakes/{lake['id']}/tables")] == ["warehouse.t"]
    assert root.get(f"lakes/{lake['id']}/description", table="warehouse.t")["key"] == ["id"]


# ---- Partitions ----


def test_rows_move_between_partitions_by_time_and_by_field(source, task, project, service):
    for table, key in [("t", "primary key"), ("bag", "")]:
        source.execute(f"""
            create table {table} (id int {key}, at timestamptz, region text); alter table {table} replica identity full;
            insert into {table} values (1, '2023-12-31 23:30Z', 'eu'), (2, '2024-01-01 09:00+08', 'a,b=''名'),
                (3, null, null), (4, '2020-01-01Z', '')
        """)
    rules = [
        {"match": "t", "partition_by": ["hour(at)", "region"]},
        {"match": "bag", "partition_by": ["month(at)", "region"]},
    ]
    task.configure(tables=rules).once()
    for table in ("t", "bag"):
        source.execute(f"update {table} set region = 'us' where id = 1; delete from {table} where id = 4")
    task.once()
    project.assert_equal(source)
    for table, level, first, second in [
        ("t", "hour", "2023-12-31T23", "2024-01-01T01"),
        ("bag", "month", "2023-12", "2024-01"),
    ]:
        rows = project.rows(table, partitions=True).project(["id", f"at_{level}", "region_part"])
        assert sorted(rows.rows) == [(1, first, "us"), (2, second, "a#2Cb#3D#27#E5#90#8D"), (3, "__null__", "__null__")]
    assert sorted((table, partition[-1]) for table, partition in service.tunnel.overwritten) == [
        ("bag", "__empty__"),
        ("bag", "eu"),
    ]
    task.run("verify")


@pytest.mark.slow
def test_partitions_that_maxcompute_cannot_have_block_their_table(source, task, project):
    source.execute("create table a (id int primary key); create table b (id int primary key, id_part int)")
    rules = [{"match": "a", "partition_by": ["bucket(4, id)"]}, {"match": "b", "partition_by": ["id"]}]
    task.configure(tables=rules).once(expect=1)
    assert "year, month, day, hour" in task.table("public.a")["reason"]
    assert "name of a partition column" in task.table("public.b")["reason"]
    assert project.tables() == []


# ---- Tables that are there already ----


@pytest.mark.slow
def test_an_existing_table_is_refused_or_replaced(source, task, project):
    source.execute("create table t (id int primary key); insert into t values (1)")
    project.execute("create table t (other bigint)")
    project.insert("t", [5])
    task.once(expect=1)
    assert "target.existing" in task.table("public.t")["reason"]
    project.assert_holds("t", "other", (5,))
    task.set("target.existing=replace").once()
    project.assert_equal(source)
    task.once("--name", "second", expect=1)
    assert "belongs to the task" in task.calve.processes[-1].stderr


def test_adopted_tables_keep_their_rows_types_and_partitions(source, task, project):
    source.execute("""
        create table t (id int primary key, region text, n int); insert into t values (1, 'eu', 1), (2, 'us', 2);
        create table events (id int primary key, at timestamptz); insert into events values (1, '2024-05-06 07:08Z')
    """)
    project.execute(f"create table t (id bigint not null, n smallint, note string, primary key (id)) "
                    f"partitioned by (region string) {DELTA}")  # fmt: skip
    project.insert("t", [7, 7, "only here"], partition="region=eu")
    project.execute("create table events (at datetime, id int) partitioned by (at_year string, at_day string)")
    task.configure(tables=[{"match": "events", "write": "append"}]).set("target.existing=adopt").once()
    source.execute("""
        update t set region = 'us' where id = 1; delete from t where id = 2; alter table t add late numeric(5,1);
        insert into t values (3, 'far east', 3, 1.5); insert into events values (2, '2024-05-07Z')
    """)
    task.once()
    project.assert_holds(
        "t",
        "id n note late region",
        (1, 1, None, None, "us"),
        (3, 3, None, Decimal("1.5"), "far east"),
        (7, 7, "only here", None, "eu"),
    )
    project.assert_holds(
        "events",
        "at id at_year at_day",
        (datetime(2024, 5, 6, 7, 8, tzinfo=UTC), 1, "2024", "2024-05-06"),
        (datetime(2024, 5, 7, tzinfo=UTC), 2, "2024", "2024-05-07"),
    )


@pytest.mark.slow
def test_an_adopted_table_follows_columns_and_must_have_the_same_key(source, task, project):
    for table in ("t", "other"):
        source.execute(f"create table {table} (id int primary key, a int, b int); insert into {table} values (1, 2, 3)")
    project.execute("create table t (id int, a int, b int)")
    project.execute(f"create table other (id int, a int not null, b int, primary key (a)) {DELTA}")
    task.set("target.existing=adopt").once(expect=1)
    assert "has a primary key" in task.table("public.other")["reason"]
    source.execute("alter table t drop a; alter table t rename b to a; update t set id = 5")
    task.once(expect=1)
    project.assert_equal(source, "t")


@pytest.mark.slow
def test_a_row_that_the_target_would_refuse_follows_on_bad_row(source, task, project):
    source.execute("""
        create table t (id int primary key, s text, at timestamptz, n int, ds text);
        insert into t select n, case n when 40 then 'too long' else 'né名' end, '2024-01-01', 1, 'a'
            from generate_series(1, 100) n;
        create table own (id int primary key, s text)
    """)
    project.execute(f"create table t (id int not null, s varchar(3), at datetime, n tinyint not null, "
                    f"primary key (id)) partitioned by (ds string) {DELTA}")  # fmt: skip
    task.set("target.existing=adopt").once(expect=1)
    assert "id=40" in task.table("public.t")["reason"]
    assert project.rows("t").rows == []

    task.set("runtime.on_bad_row=divert").once()
    wrong = {1: "at = '2024-01-01 00:00:00.0005'", 2: "n = 128", 3: "n = null", 4: "ds = 'a''b'", 5: "ds = null"}
    source.each(*(f"update t set {change} where id = {id_}" for id_, change in wrong.items()))
    source.execute("insert into own values (1000, repeat('x', 9000000)), (1001, '')")
    task.once()
    assert sorted(project.rows("t").column("id")) == sorted({*range(6, 101)} - {40})
    project.assert_holds("own", "id s", (1001, ""))
    columns = {json.loads(row["key"])["id"]: row["column"] for row in rejects(task, project)}
    assert columns == {1: "at", 2: "n", 3: "n", 4: "ds", 5: "ds", 40: "s", 1000: "s"}

    source.execute("update t set at = null, s = null, n = 0, ds = 'b'; delete from own where id = 1000")
    task.run("resync", "--rejects")
    task.once()
    assert_same_rows(source.expected("public.t"), project.rows("t", partitions=True))
    assert task.table("public.t")["rejected"] == 0


@pytest.mark.slow
def test_a_table_that_is_dropped_in_the_target_is_copied_again(source, task, project):
    source.execute("create table t (id int primary key); insert into t values (1)")
    sync = task.start()
    eventually(lambda: project.assert_equal(source))
    project.execute("drop table t")
    source.execute("insert into t values (2)")
    eventually(lambda: project.assert_equal(source))
    sync.stop()


# ---- Names and access ----


@pytest.mark.slow
def test_names_are_folded_or_refused(source, task, project):
    source.execute("""
        create table "Order" ("Select" int primary key); insert into "Order" values (1);
        create table "a`b" (id int primary key); create table odd (id int primary key, "a`; b" int);
        create table twins (id int primary key, "ID" int)
    """)
    task.once(expect=1)
    reasons = {name: table.get("reason") for name, table in task.tables().items()}
    assert "`into`" in reasons["public.a`b"] and "Rename it" in reasons["public.odd"]
    assert "only in case" in reasons["public.twins"]
    source.execute('create table "order" (id int primary key); insert into "order" values (2)')
    task.once(expect=1)
    assert "ignores case" in task.table("public.order")["reason"]
    project.assert_holds("order", "select", (1,))
    task.run("verify", "--table", "public.Order")


def test_a_quota_a_region_and_temporary_credentials(source, task, project, service):
    source.execute("create table t (id int primary key); insert into t values (1)")
    service.quota, service.region, service.token = "ot_1#fast lane", REGION, "CAIS+a/b="
    assert "SignatureNotMatch" in task.once(expect=1).stderr
    task.set(f"target.region={REGION}", f"target.sts_token={service.token}")
    assert "target.tunnel_quota" in task.run("check", expect=1).stdout
    assert service.token not in task.set(f"target.tunnel_quota={service.quota}").once().stderr
    service.quota = service.region = service.token = None
    project.assert_equal(source)


@pytest.mark.slow
def test_a_tunnel_on_another_host_needs_the_users_word(source, task, project, service):
    source.execute("create table t (id int primary key); insert into t values (1)")
    service.tunnel_host = service.tunnel_host.replace("127.0.0.1", "localhost")
    assert "If you trust it, set target.tunnel_host" in task.once(expect=1).stderr
    assert not service.tunnel.sessions
    task.set(f"target.tunnel_host={service.tunnel_host}").once()
    project.assert_equal(source)


@pytest.mark.parametrize(
    ("url", "code", "words"),
    [
        ("maxcompute://{host}/warehouse?tls=off", 2, "needs an AccessKey ID"),
        ("maxcompute://{id}@{host}/ware-house?tls=off", 2, "a host and a project"),
        ("maxcompute://{id}@{host}/warehouse?tls=off&more=1", 2, "only parameter"),
        ("maxcompute://{id}@{host}/warehouse?tls=off", 2, "Set target.password"),
        ("maxcompute://{id}:wrong@{host}/warehouse?tls=off", 1, "Check the AccessKey"),
    ],
)
def test_a_wrong_url_names_the_fix(calve, service, url, code, words):
    assert words in calve.run("show", url.format(id=ACCESS_ID, host=service.host), expect=code).stderr


@pytest.mark.slow
def test_the_record_forgets_dropped_tables(source, task, project):
    assert_forgets_dropped_tables(source, task)
    project.assert_equal(source)
