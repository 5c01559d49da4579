"""PostgreSQL and MySQL as targets: types, names, and tables that are there already."""

# ruff: noqa: F811
import json
from contextlib import closing

import pytest

from harness.calve import Task
from harness.server import PASSWORD
from harness.wait import eventually, wait_until
from replica_support import into, into_sql, mongodb_sets, rejects, replica, space, task  # noqa: F401
from test_mysql_types import LENIENT, columns_of, create, insert
from test_postgres_types import create_every_type


def declared(database, schema, table="t"):
    column = "data_type" if database.is_postgres else "column_type"
    query = f"select column_name, {column} from information_schema.columns where table_schema = %s and table_name = %s"
    return dict(database.query(query, (schema, table)))


@into("postgres", slow=["postgres18"])
@pytest.mark.parametrize("identity", ["add primary key (id)", "replica identity full"], ids=["keyed", "keyless"])
def test_every_postgresql_type_arrives_as_itself(source, task, replica, identity):
    columns = create_every_type(source, f"alter table t {identity}")
    task.once()
    source.execute(f"insert into t select id + 10, {columns} from t")
    source.execute("update t set id = id + 100 where id % 2 = 1; delete from t where id in (0, 4, 103, 16)")
    task.once()
    replica.assert_equal(source)
    task.run("verify")
    types = declared(replica.database, "public")
    assert (types["uuid_value"], types["jsonb_value"], types["mood_value"]) == ("uuid", "jsonb", "text")


@into("postgres")
def test_the_usual_postgresql_types_arrive_in_binary(source, task, replica):
    """One column of another type would make the whole table go as text."""
    scales = [(38, 0), (38, 1), (38, 38), (20, 2), (9, 3), (5, 4), (18, 17)]
    numbers = ", ".join(f"n{i} numeric({digits},{scale})" for i, (digits, scale) in enumerate(scales))
    source.execute(f"""
        create table t (
            id bigint primary key, small smallint, n int, yes bool, r real, d float8, day date, at timestamp(3),
            zoned timestamptz, raw bytea, word varchar(9), padded char(3), doc jsonb, spelt json, {numbers});
        insert into t values
            (-1, -32768, -2147483648, true, '-0', 'NaN', '0001-01-01', '9999-12-31 23:59:59.999', '1969-12-31 23:59Z',
                '', '', 'a', '[1.50]', '{{ }}'),
            (0, 32767, 0, false, '-Infinity', 5e-324, '2000-01-01', '0001-01-01', now(), '\\x00ff', '名', '',
                'null', '1')
    """)
    for id_, digit in enumerate(["0", "9", "1", "-9"], 1):
        whole = ", ".join(f"'{digit}{digit[-1] * (digits - 1)}e-{scale}'" for digits, scale in scales)
        least = ", ".join(f"'{digit}e-{scale}'" for _, scale in scales)
        names = ", ".join(f"n{i}" for i in range(len(scales)))
        source.execute(f"insert into t (id, {names}) values ({id_}, {whole}), ({id_ + 10}, {least})")
    task.once()
    source.execute("update t set id = id + 100")
    task.once()
    query = "select t::text from t order by id"
    assert replica.database.query(query) == source.query(query)


@into("mysql", slow=["mariadb", "postgres"])
@pytest.mark.mysql(without="gtid", since=8.4)
@pytest.mark.parametrize("key", ["primary key", ""], ids=["keyed", "keyless"])
def test_every_mysql_type_arrives(source, task, replica, key):
    columns = columns_of(source.server)
    task.set("runtime.on_bad_row=divert")
    source.execute(LENIENT + create(columns, key) + insert(columns, 0))
    task.once()
    source.execute(LENIENT + insert(columns, 100_000))
    source.execute(LENIENT + "update t set id = id + 200000 where id < 100000; delete from t where id % 3 = 0")
    task.once()
    if replica.database.kind != "mysql":
        cause = "would store -0 as 0" if replica.database.kind == "mariadb" else "0x00"
        assert all(cause in row["reason"] for row in rejects(task, replica))
        refused = ", ".join(str(json.loads(row["row"])["id"]) for row in rejects(task, replica))
        source.execute(f"delete from t where id in ({refused or 'null'})")
        assert source.value("select count(*) from t") >= 4
        task.once()
    replica.assert_equal(source)
    task.run("verify")
    if source.kind == replica.database.kind:
        wanted, got = declared(source, source.name), declared(replica.database, replica.database.name)
        assert {name for name in wanted if wanted[name].startswith(("mediumint", "datetime"))} <= dict(
            wanted.items() & got.items()
        ).keys()


@into("mysql", slow=["mariadb"])
def test_postgresql_values_in_mysql(source, task, replica):
    source.execute(r"""
        create table t (
            id text primary key, yes bool, at timestamptz, f real, d float8, raw bytea, ns int[], ss text[],
            n numeric(38,10));
        insert into t values
            ('a', true, '2024-01-01 00:00:00.000001+09', 3.4028235e38, 5e-324, '\x00275c', '{1,NULL}',
                '{"x,\"y","null",NULL}', -1e27),
            ('A', false, '0001-01-01 00:00+00', 0.1, 0.1, '', '{}', '{}', 0);
        insert into t (id, f, d) values ('a ', null, null), ('\''); drop table t; --', 1e-45, 1e300)
    """)
    task.once()
    source.execute("update t set yes = not yes where id = 'A'; delete from t where id = 'a '")
    task.once()
    replica.assert_equal(source)
    task.run("verify")


# ---- Tables that are there already ----


@into_sql
def test_an_existing_table_is_refused_or_replaced(source, task, replica):
    source.execute("create table t (id int primary key); insert into t values (1)")
    replica.create("t", "other int")
    replica.database.execute(f"insert into {replica.name('t')} values (5)")
    task.once(expect=1)
    assert "target.existing" in task.table("public.t")["reason"]
    replica.assert_holds("t", "other", (5,))
    task.set("target.existing=replace").once()
    replica.assert_equal(source)


@into_sql
def test_an_adopted_table_keeps_its_columns_indexes_and_foreign_keys(source, task, replica):
    source.execute("""
        create table users (id int primary key, mail text unique deferrable);
        insert into users values (1, 'a'), (2, 'b');
        create table posts (id int primary key, author int); insert into posts values (1, 1), (2, 2)
    """)
    parent = f"{replica.name('users')} (id)"
    replica.create("users", "id int primary key, mail varchar(20) unique, note varchar(20) not null default 'none'")
    replica.create(
        "posts",
        f"id int primary key, author int, foreign key (author) references {parent} on delete cascade",
    )
    replica.database.execute(f"insert into {replica.name('users')} values (1, 'old', 'mine'), (7, 'only here', 'kept')")
    task.set("target.existing=adopt")
    if replica.is_postgres:
        task.once(expect=1)
        assert "session_replication_role" in task.table("public.users")["reason"]
        replica.database.execute(f"grant set on parameter session_replication_role to {replica.user}")
    task.once()
    source.execute("update users set mail = case mail when 'a' then 'b' else 'a' end; insert into posts values (3, 8)")
    task.once()
    if replica.is_postgres:
        replica.database.execute(f"revoke set on parameter session_replication_role from {replica.user}")
    replica.assert_holds("users", "id mail note", (1, "b", "mine"), (2, "a", "none"), (7, "only here", "kept"))
    replica.assert_equal(source, "posts")


@into_sql
def test_a_row_that_the_target_refuses_follows_on_bad_row(source, task, replica):
    source.execute("""
        create table t (id int primary key, s text, at timestamp);
        insert into t select n, case n when 40 then 'too long' else 'ok' end, '2024-01-01'
            from generate_series(1, 100) n
    """)
    time = "timestamp(0)" if replica.is_postgres else "datetime"
    replica.create("t", f"id int primary key, s varchar(3), at {time}, check (id <> 200)")
    task.set("target.existing=adopt").once(expect=1)
    assert "id=40" in task.table("public.t")["reason"]
    assert replica.rows("t").rows == []

    task.set("runtime.on_bad_row=divert").once()
    source.execute("update t set at = '2024-01-01 00:00:00.5' where id = 7; insert into t values (200), (201)")
    task.once()
    assert sorted(replica.rows("t").column("id")) == sorted({*range(1, 101), 201} - {7, 40})
    columns = {json.loads(row["key"])["id"]: row["column"] for row in rejects(task, replica)}
    assert (columns.keys(), columns[7]) == ({7, 40, 200}, "at")

    source.execute("update t set at = null, s = null where id in (7, 40); delete from t where id = 200")
    task.run("resync", "--rejects")
    task.once()
    replica.assert_equal(source)
    assert task.table("public.t")["rejected"] == 0


@into("mysql")
def test_values_that_mysql_cannot_hold_are_bad_rows(source, task, replica):
    source.execute("create table t (id text primary key, f float8); insert into t values ('nan', 'NaN'), ('ok', 1)")
    task.set("runtime.on_bad_row=skip").once()
    source.execute("insert into t values (repeat('x', 800), 2), ('far', 'Infinity')")
    task.once()
    replica.assert_holds("t", "id f", ("ok", 1.0))
    assert task.table("public.t")["rejected"] == 3


@into("mysql")
def test_a_key_that_ignores_case_is_not_adopted(source, task, replica):
    source.execute("create table t (id text primary key); insert into t values ('a'), ('A')")
    replica.create("t", "id varchar(10) primary key")
    task.set("target.existing=adopt").once(expect=1)
    assert "collation" in task.table("public.t")["reason"]


@into("mysql")
@pytest.mark.mysql("mysql8.4", without="gtid")
def test_keys_that_only_the_target_takes_for_one_do_not_replace_each_other(source, task, replica):
    source.execute("create table t (id varchar(9) collate utf8mb4_bin primary key); insert into t values ('a'), ('b')")
    replica.create("t", "id varchar(9) primary key")
    task.set("target.existing=adopt", "runtime.on_bad_row=divert").once()
    source.execute("insert into t values ('A'); update t set id = 'B' where id = 'b'")
    task.once()
    replica.assert_holds("t", "id", ("a",), ("B",))
    assert [row["key"] for row in rejects(task, replica)] == ['{"id":"A"}']


@into("postgres")
def test_a_table_without_a_key_is_not_adopted_if_it_would_respell_values(source, task, replica):
    source.execute(source.keyless("t", "doc text"))
    replica.create("t", "doc jsonb")
    task.set("target.existing=adopt").once(expect=1)
    assert "may change values" in task.table("public.t")["reason"]


@into("postgres")
def test_an_adopted_table_is_not_replaced_by_an_edit(source, task, replica):
    source.execute("create table t (id int primary key); insert into t values (1), (2)")
    replica.create("t", "id int primary key, mine int default 5")
    task.set("target.existing=adopt").once()
    task.configure(tables=[{"match": "t", "steps": [{"filter": "id > 1"}]}]).once("--resync", expect=1)
    assert "was adopted" in task.table("public.t")["reason"]
    replica.assert_holds("t", "id mine", (1, 5), (2, 5))


# ---- What others do to the target ----

TWO_TABLES = (
    "create table bystander (id int primary key); create table t (id int primary key); insert into t values (1)"
)


def intrude(replica, table):
    """Another program puts a table of its own under that name, with the columns that Calve would write."""
    replica.database.execute(f"drop table if exists {replica.name(table)}")
    replica.create(table, "id int not null primary key")
    replica.database.execute(f"insert into {replica.name(table)} values (5)")


def assert_blocks_just(source, task, replica, table, sync):
    assert "Drop or rename it there" in task.wait_for_state(f"public.{table}", "blocked")["reason"]
    source.execute("insert into bystander values (1)")
    eventually(lambda: replica.assert_equal(source, "bystander"))
    sync.stop()
    task.once(expect=1)
    replica.assert_holds(table, "id", (5,))

    replica.database.execute(f"drop table {replica.name(table)}")
    task.run("resync", "--table", table)
    task.once()
    replica.assert_equal(source)
    work_tables = "select 1 from information_schema.tables where table_schema = %s and table_name like %s"
    assert not replica.database.query(
        work_tables, ("public" if replica.is_postgres else replica.database.name, "_calve_work%")
    )


@pytest.mark.slow
@into_sql
@pytest.mark.parametrize(
    ("copy", "moment"),
    [
        ("first", "copy.chunk_sealed"),
        ("first", "copy.replayed"),  # too late to hold its commit back
        ("second", "copy.chunk_sealed"),
        ("under_new_rules", "copy.chunk_sealed"),
        ("under_new_rules", "copy.replayed"),
    ],
)
def test_a_table_that_another_creates_during_a_copy_is_kept(source, task, replica, copy, moment):
    source.execute(TWO_TABLES)
    task.configure(source={"exclude": ["t"]} if copy == "first" else {}).once()
    steps = [{"filter": "id > 0"}] if copy == "under_new_rules" else []
    task.configure(source={}, tables=[{"match": "t", "steps": steps}])
    if copy == "second":
        task.run("resync", "--table", "t")
    sync = task.start(*["--resync"] * len(steps), fault=f"{moment}:1:stop")
    sync.wait_until_frozen()
    intrude(replica, "t")
    sync.thaw()
    assert_blocks_just(source, task, replica, "t", sync)


@pytest.mark.slow
@into_sql
def test_a_table_that_another_creates_during_a_rename_is_kept(source, task, replica):
    source.execute(TWO_TABLES)
    task.once()
    source.execute("alter table t rename to u")
    sync = task.start(fault="target.half_settled:1:stop")
    sync.wait_until_frozen()
    intrude(replica, "u")
    sync.thaw()
    assert_blocks_just(source, task, replica, "u", sync)


@pytest.mark.slow
@into_sql
@pytest.mark.parametrize("change", ["truncate t", "alter table t add n int", "drop table t"])
def test_a_table_that_another_puts_in_the_place_of_a_copy_is_kept(source, task, replica, change):
    source.execute(TWO_TABLES)
    sync = task.configure(ddl={"drop_table": "apply"}).start()
    task.wait_for_state("public.t", "streaming")
    source.execute("insert into t values (2)")
    eventually(lambda: replica.assert_equal(source))
    intrude(replica, "t")
    source.execute(change)
    if change != "drop table t":
        assert_blocks_just(source, task, replica, "t", sync)
        return
    wait_until(lambda: task.table("public.t").get("state") != "streaming", "the drop")
    sync.stop()
    task.once()
    replica.assert_holds("t", "id", (5,))


@into_sql
def test_a_column_that_someone_adds_keeps_its_values(source, task, replica):
    source.execute("create table t (id int primary key, a int, b int); insert into t values (1, 1, 0), (2, 2, 0)")
    sync = task.start()
    eventually(lambda: replica.assert_equal(source))
    table = replica.name("t")
    replica.database.each(f"alter table {table} add mine int default 9", f"update {table} set mine = id * 10")
    source.execute("update t set a = 5 where id = 1; update t set id = 3 where id = 2; insert into t values (4, 4, 0)")
    source.each("alter table t rename a to c", "update t set id = id", "alter table t rename b to a")
    wanted = [(1, 5, 0, 10), (3, 2, 0, 20), (4, 4, 0, 9)]
    eventually(lambda: replica.assert_holds("t", "id c a mine", *wanted))
    sync.stop()
    replica.database.each(f"insert into {table} values (7, 7, 7, 7)", f"update {table} set c = 0")
    task.run("resync", "--table", "t")
    task.once()
    replica.assert_holds("t", "id c a mine", *wanted)


@pytest.mark.slow
@into_sql
def test_an_update_does_not_undo_what_another_writes_meanwhile(source, task, replica):
    source.execute("create table t (id int primary key, n int); insert into t values (1, 1)")
    task.once()
    table, database = replica.name("t"), replica.database
    database.execute(f"alter table {table} add mine int default 1")
    source.execute("update t set n = 2")
    waiting = (
        "select count(*) from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()"
        if replica.is_postgres
        else "select count(*) from information_schema.processlist"
        " where id <> connection_id() and time > 0 and info rlike '^(DELETE|SELECT|REPLACE)'"
    )
    with closing(database.connect()) as other:
        other.execute(f"update {table} set mine = 5")
        sync = task.start("--once")
        wait_until(lambda: database.value(waiting), "the checkpoint to wait for the row")
        other.commit()
    sync.wait()
    replica.assert_holds("t", "id n mine", (1, 2, 5))


@into("postgres")
def test_a_foreign_key_that_someone_adds_deletes_no_children(source, task, replica):
    source.execute("create table a (id int primary key, n int); create table b (id int primary key)")
    source.execute("insert into a values (1, 1); insert into b values (1)")
    sync = task.start()
    eventually(lambda: replica.assert_equal(source))
    replica.database.execute("alter table b add foreign key (id) references a on delete cascade")
    source.execute("update a set n = 2")
    task.wait_for_state("public.a", "blocked")
    sync.stop()
    replica.assert_equal(source, "b")


@into("postgres")
def test_a_change_that_a_view_prevents_blocks_just_its_table(source, task, replica):
    source.execute("create table t (id int primary key, s varchar(5)); create table other (id int primary key)")
    source.execute("create table log (id int primary key); insert into log values (1)")
    task.configure(tables=[{"match": "log", "write": "changelog"}]).once()
    replica.database.execute("create view v as select s from t; alter table log add primary key (_calve_sequence)")
    source.execute("alter table t alter s type varchar(9); insert into other values (1); insert into log values (2)")
    task.once(expect=1)
    assert "view" in task.table("public.t")["reason"]
    replica.assert_equal(source, "other")
    replica.database.execute("alter table log drop constraint log_pkey")


@into("postgres")
def test_a_key_of_another_width_keeps_its_padding(source, task, replica):
    source.execute("create table t (id char(3) primary key); insert into t values ('a'), ('b')")
    task.once()
    source.execute("alter table t alter id type char(5)")
    task.once()
    source.execute("delete from t where id = 'a'")
    task.once()
    replica.assert_holds("t", "id", ("b    ",))


@into_sql
def test_a_table_that_someone_makes_anew_is_not_taken_for_the_copy(source, task, replica):
    source.execute("create table t (id int primary key); insert into t values (1)")
    task.once()
    replica.database.execute(f"drop table {replica.name('t')}")
    replica.create("t", "id int primary key")
    task.once(expect=1)
    assert "did not create" in task.table("public.t")["reason"]
    task.set("target.existing=replace").once()
    replica.assert_equal(source)


@pytest.mark.slow
@into("mariadb")
def test_a_row_over_the_largest_packet_is_diverted_without_its_values(source, task, replica):
    source.execute("create table t (id int primary key, s text)")
    source.execute("insert into t values (1, repeat('x', 70000000)), (2, '')")
    task.set("runtime.on_bad_row=divert").once()
    replica.assert_holds("t", "id s", (2, ""))
    assert [(row["key"], row["row"]) for row in rejects(task, replica)] == [('{"id":1}', "")]


# ---- Names ----


@into_sql
def test_names_are_quoted_or_refused(source, task, replica):
    odd, long = 'a"b`; 名 %s', "n" * 63
    source.execute(
        f"create table {source.quote(odd)} ({source.quote(odd)} int, x int, primary key ({source.quote(odd)}, x))"
    )
    source.execute(f"insert into {source.quote(odd)} values (1, 1), (2, 2); create table {long} (id int primary key)")
    task.configure(tables=[{"match": long, "into": "public.{table}_longer"}]).once(expect=1)
    assert "takes names of 1 to" in task.table(f"public.{long}")["reason"]
    source.execute(f"delete from {source.quote(odd)} where x = 1")
    task.once(expect=1)
    replica.assert_equal(source, odd)


@into("mysql", slow=["mariadb"])
def test_column_names_that_mysql_refuses_block_just_their_table(source, task, replica):
    names = {"spaced": '"a " int', "emoji": '"😀" int', "twins": '"é" int, "É" int', "fine": '"é" int, "名" int'}
    source.each(*(f"create table {table} (id int primary key, {columns})" for table, columns in names.items()))
    task.once(expect=1)
    assert replica.tables() == [("public", "fine")]
    assert {table["state"] for table in task.status()["tables"]} == {"blocked", "streaming"}


@into("postgres")
def test_a_task_of_the_server_writes_to_a_database(source, replica, root):
    source.execute("create table t (id int primary key); insert into t values (1)")
    url = replica.url.replace(f":{PASSWORD}", "")
    for wrong in [
        {"url": replica.url},
        {"url": "postgres:///here"},
        {"url": url, "settings": {"options.passfile": "/x"}},
    ]:
        root.refusal("POST", "lakes", name="standby", **wrong)
    lake = root.post("lakes", name="standby", url=url, settings={"password": PASSWORD, "options.sslmode": "disable"})
    assert lake["driver"] == "postgres"
    assert PASSWORD not in json.dumps(lake)
    sources = {"default": root.post("connections", name="shop", url=source.url)["id"]}
    served = root.post("tasks", name="shop", sources=sources, lake=lake["id"], publish=True)
    root.post(f"tasks/{served['id']}/start")
    eventually(lambda: replica.assert_equal(source))
    assert [table["name"] for table in root.items(f"lakes/{lake['id']}/tables")] == ["public.t"]


@pytest.mark.every_source("mysql8.4", without="gtid")
def test_a_task_whose_target_is_its_source_is_refused(source, calve):
    source.execute("create table t (id int primary key); insert into t values (1)")
    other_spelling = source.url.replace("127.0.0.1", "localhost") if source.is_postgres else source.url
    refusal = Task(calve, source.url, other_spelling).set("target.existing=replace").once(expect=2).stderr
    assert "the source's own database" in refusal
    assert source.tables() == [(source.schema, "t")]
