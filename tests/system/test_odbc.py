"""The odbc: source, through unixODBC and the drivers for SQLite and PostgreSQL."""

import re
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.calve import KILLED, Task
from harness.checkout import Missing
from harness.compare import assert_equal, assert_same_rows
from harness.readers import PYICEBERG
from harness.server import PASSWORD
from harness.sqlserver import sqlserver_database
from harness.values import Rows
from harness.wait import eventually
from polling_support import NO_COMPARISONS, assert_survives_kills, polling

NOW = "strftime('%Y-%m-%d %H:%M:%f')"
slow = pytest.mark.slow


def need_driver(name):
    if f"[{name}]" not in Path("/etc/odbcinst.ini").read_text():
        raise Missing(f"the ODBC driver {name} is not installed; scripts/test installs it")


class Sqlite:
    def __init__(self, path, lake):
        self.path = path
        self.lake = lake
        self.url = f"odbc:Driver=SQLite3;Database={path}"
        self.run("pragma journal_mode = wal")

    def connect(self):
        return closing(sqlite3.connect(self.path, timeout=60))

    def run(self, script):
        with self.connect() as session:
            session.executescript(script)

    def create(self, name="t", rows=3, kind="datetime"):
        values = ", ".join(f"({i}, 0, '2020-01-01 00:00:00')" for i in range(1, rows + 1))
        self.run(f"create table {name} (id integer primary key, n int, at {kind}); insert into {name} values {values}")

    def assert_equal(self, *tables):
        for table in tables:
            with self.connect() as session:
                times = [
                    kind.lower() == "datetime" for _, _, kind, *_ in session.execute(f"pragma table_info({table})")
                ]
                cursor = session.execute(f"select * from {table}")
                rows = [
                    tuple(
                        datetime.fromisoformat(c) if c and is_time else c for c, is_time in zip(r, times, strict=True)
                    )
                    for r in cursor
                ]
            wanted = Rows([column[0] for column in cursor.description], rows)
            assert ("main", table) in self.lake.tables()
            assert_same_rows(wanted, PYICEBERG.read(self.lake, ("main", table)), table)


@pytest.fixture
def sqlite(tmp_path, lake):
    need_driver("SQLite3")
    return Sqlite(tmp_path / "shop.db", lake)


@pytest.fixture
def task(calve, sqlite, lake):
    return Task(calve, sqlite.url, lake.path).set("source.poll.column=at", "source.poll.interval=50ms")


def test_inserts_updates_and_deletes(sqlite, task):
    sqlite.create()
    sqlite.run("""
        create table "a ""b" (k text, j int, x real, b blob, at text, primary key (k, j));
        insert into "a ""b" values ('é''?', 9007199254740993, 0.1 + 0.2, x'00ff', '2020-01-01'),
                                   ('', 1, null, null, null);
        create table bag (n int); insert into bag values (1), (1)
    """)
    assert "is polled by at" in task.run("check").stdout
    task.once()
    sqlite.run(f"""
        insert into t values (4, 4, {NOW}); update t set n = 1, at = {NOW} where id = 1; delete from t where id = 2;
        update "a ""b" set at = '2019-01-01' where j > 1; delete from bag where rowid = 1
    """)
    task.once()
    sqlite.assert_equal("t", "bag")
    assert sorted(PYICEBERG.read(sqlite.lake, ("main", 'a "b')).rows) == [
        ("", 1, None, None, None),
        ("é'?", 9007199254740993, 0.1 + 0.2, b"\0\xff", "2019-01-01"),
    ]
    assert task.status()["name"] == "odbc_shop"
    assert {table["copies"] for table in task.tables().values()} == {1}


@pytest.mark.parametrize("kind", ["datetime", pytest.param("text", marks=slow)])
def test_shared_values_late_commits_and_spellings(sqlite, task, kind):
    sqlite.create(kind=kind)
    task.set("source.poll.rows=2", NO_COMPARISONS).once()
    times = ["2021-01-01 10:00:00"] * 5 + ["2021-01-01 10:00:00.000250"] * 3 + ["2021-01-01T11:00:00"] * 3
    sqlite.run("insert into t values " + ", ".join(f"({100 - i}, 0, '{at}')" for i, at in enumerate(times)))
    task.once(fault="poll.page_read:2", expect=KILLED)
    task.once()
    sqlite.assert_equal("t")
    sqlite.run("insert into t values (50, 0, '2021-01-01 09:00:00'); update t set n = 1 where id = 100")
    task.once()
    sqlite.assert_equal("t")


def test_a_comparison_finds_rows_by_keys_of_any_spelling(sqlite, task):
    keys = {
        "": ["5", "'6'", "1.5", "2.0", "0.1 + 0.2", "0.3", "'a'", "x'00ff'"],
        "numeric": ["5", "1.5", "0.1 + 0.2"],
        "decimal(9,2)": ["5", "1.5"],
        "real": ["5", "0.1 + 0.2"],
        "boolean": ["0", "1"],
        "date": ["'2020-01-02'"],
        "datetime": ["'2020-01-02 03:04:05'", "'2020-01-02T03:04:06.120'", "'2020-01-03'", "'2020-01-04T01:02:03Z'"],
        "time": ["'03:04:05'", "'03:04:06.5'"],
        "blob": ["x'00ff'", "'text'"],
        "uuid": ["'a-b'", "12"],
    }
    tables = {f"t{number}": kind for number, kind in enumerate(keys)}
    for table, kind in tables.items():
        sqlite.run(f"create table {table} (id {kind} primary key, at datetime)")
    task.once()
    for table, kind in tables.items():
        sqlite.run(f"insert into {table} (id) values " + ", ".join(f"({key})" for key in keys[kind]))
    task.once()
    found = {kind: len(PYICEBERG.read(sqlite.lake, ("main", table)).rows) for table, kind in tables.items()}
    assert found == {kind: len(values) for kind, values in keys.items()}
    assert {table["copies"] for table in task.tables().values()} == {1}


@slow
def test_a_repair_finds_rows_by_keys_of_any_spelling(sqlite, task):
    sqlite.run("create table t (id datetime primary key, n int, at datetime)")
    sqlite.run("insert into t (id, n) values ('2020-01-02 03:04:05', 1), ('2020-01-03', 2)")
    task.set(NO_COMPARISONS).once()
    sqlite.run("update t set n = 3 where n = 2")
    task.run("verify", expect=1)
    task.run("verify", "--repair", expect=None)
    task.once()
    sqlite.assert_equal("t")
    assert task.table("main.t")["copies"] == 1


PARTLY_UNIQUE = """
    create table t (a int not null, b text not null, live int, at timestamp);
    create unique index some_rows on t (a) where live = 1;
    create unique index with_formula on t (a, lower(b));
    insert into t values (1, 'x', 0, '2020-01-01'), (1, 'y', 1, '2020-01-01');
    create table whole (a int not null, at timestamp); create unique index all_rows on whole (a);
"""


def assert_only_a_whole_index_is_a_key(task, lake, space, run):
    run(PARTLY_UNIQUE)
    report = task.run("check").stdout
    task.once()
    run("insert into t values (1, 'z', 0, '2021-01-01')")
    task.once()
    assert sorted(row[1] for row in PYICEBERG.read(lake, (space, "t")).rows) == ["x", "y", "z"]
    assert report.count("is polled by at") == 1


def test_an_index_of_some_rows_is_no_key(sqlite, task):
    assert_only_a_whole_index_is_a_key(task, sqlite.lake, "main", sqlite.run)


@pytest.fixture
def postgresql_task(source, server, calve, lake):
    need_driver("PostgreSQL Unicode")
    login = f"Server=127.0.0.1;Port={server.port};UID=postgres;PWD={PASSWORD}"
    return polling(Task(calve, f"odbc:Driver=PostgreSQL Unicode;{login};Database={source.name}", lake.path), "at")


@slow
def test_an_index_of_some_rows_is_no_key_in_postgresql(source, postgresql_task, lake):
    assert_only_a_whole_index_is_a_key(postgresql_task, lake, "public", source.execute)


@slow
def test_a_comparison_finds_rows_by_keys_of_any_type_in_postgresql(source, postgresql_task, lake):
    keys = {
        "uuid": "6f9619ff-8b86-d011-b42d-00c04fc964ff",
        "timestamptz": "2020-01-02 03:04:05.000006+02",
        "timestamp": "2020-01-02 03:04:05.000006",
        "time": "03:04:05.000006",
        "real": "0.1",
        "float8": "0.30000000000000004",
        "numeric": "1234567890123456789012345678901234567890.5",
        "char(4)": "a",
        "text": "a\r\nb\nc",
        "bool": "true",
        "inet": "127.0.0.1",
        "interval": "1 day 00:00:00.5",
        "bytea": "\\x00ff",
    }
    tables = {f"t{number}": kind for number, kind in enumerate(keys)}
    source.each(*(f"create table {table} (id {kind} primary key, at timestamp)" for table, kind in tables.items()))
    postgresql_task.once()
    source.each(*(f"insert into {table} (id) values ('{keys[kind]}')" for table, kind in tables.items()))
    postgresql_task.once()
    found = {kind: PYICEBERG.read(lake, ("public", table)).column("id") for table, kind in tables.items()}
    assert {kind: len(ids) for kind, ids in found.items()} == dict.fromkeys(keys, 1)
    assert all(found[kind] == [keys[kind]] for kind in ("text", "time", "numeric"))
    assert {table["copies"] for table in postgresql_task.tables().values()} == {1}


@slow
def test_a_policy_of_postgresql_blocks_its_table_instead_of_hiding_rows(source, postgresql_task, lake):
    reader = f"reader_{source.name}"
    source.execute(f"""
        create table t (id int primary key, at timestamp); insert into t values (1, '2020-01-01'), (2, '2020-01-01');
        create role {reader} login password '{PASSWORD}'; grant select on t to {reader};
        create policy few on t using (id = 1)
    """)
    postgresql_task.source = re.sub("(?i)(uid|username)=[^;]*", f"UID={reader}", postgresql_task.source)
    postgresql_task.once()
    source.execute("alter table t enable row level security")
    assert "row-level security" in postgresql_task.run("check", expect=1).stdout
    assert "row-level security" in postgresql_task.once(expect=1).stderr
    assert len(PYICEBERG.read(lake, ("public", "t")).rows) == 2


@slow
def test_sql_server_is_left_to_the_source_that_checks_its_policies(calve, lake):
    with sqlserver_database() as database:
        place = urlsplit(database.url)
        url = f"odbc:Driver=FreeTDS;Server={place.hostname};Port={place.port};TDS_Version=7.4;Database={database.name}"
        task = Task(calve, f"{url};UID={database.user}", lake.path).set(f"source.password={PASSWORD}")
        for read in ("source.poll.column=id", "source.read=full"):
            refusal = task.once("--set", read, expect=1).stderr
            assert "hide rows" in refusal and "sqlserver://" in refusal


@slow
def test_a_time_that_is_declared_finer_than_microseconds_is_text_in_a_key(source, postgresql_task, lake):
    """No driver that the tests can install has such a type, so PostgreSQL's catalog is made to claim one."""
    source.execute("""
        create table t (id timestamp primary key, fine timestamp, at timestamp);
        insert into t values ('2020-01-01 00:00:00.000001', '2020-01-02', '2020-01-03');
        update pg_attribute set atttypmod = 9 where attrelid = 't'::regclass and attname in ('id', 'fine');
    """)
    assert "fine is cut to microseconds" in postgresql_task.once().stderr
    key, at = "2020-01-01 00:00:00.000001", datetime(2020, 1, 3)
    assert PYICEBERG.read(lake, ("public", "t")).rows == [(key, datetime(2020, 1, 2), at)]
    postgresql_task.set("source.fine_times=text").once()
    assert PYICEBERG.read(lake, ("public", "t")).rows == [(key, "2020-01-02 00:00:00", at)]


@slow
def test_a_column_that_becomes_finer_than_microseconds_is_described_anew(source, postgresql_task):
    source.execute("create table t (id int primary key, fine timestamp, at timestamp); insert into t values (1)")
    assert "cut to microseconds" not in postgresql_task.once().stderr
    source.execute("update pg_attribute set atttypmod = 9 where attrelid = 't'::regclass and attname = 'fine'")
    postgresql_task.once()
    assert postgresql_task.table("public.t")["copies"] == 2


def test_a_pattern_that_cannot_be_decided_copies_nothing(sqlite, task, lake):
    sqlite.create("customers_with_their_addresses_and_phones_pii")
    refusal = task.once("--exclude", r"/(\w+_?)+\1\d|\w+_pii/", expect=1).stderr
    assert "cannot be decided" in refusal and "back-references" in refusal
    assert not list(lake.path.glob("main/*"))


@slow
def test_rows_of_a_table_that_inherits_are_not_its_parents(source, postgresql_task, lake):
    source.execute("""
        create table parent (id int primary key, at timestamp); insert into parent values (1, '2020-01-01');
        create table child () inherits (parent); insert into child values (1, '2020-01-02'), (2, '2020-01-02');
    """)
    postgresql_task.once()
    assert PYICEBERG.read(lake, ("public", "parent")).rows == [(1, datetime(2020, 1, 1))]


@slow
@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_concurrent_writers_and_kills(sqlite, task, journal):
    sqlite.run(f"pragma journal_mode = {journal}")
    sqlite.create(rows=300)
    turn = threading.Lock()

    def change(numbers, _):
        key = numbers.randrange(600)
        now = datetime.now(UTC).replace(tzinfo=None)  # drawn before the wait for other writers
        statement = numbers.choice(
            [
                f"update t set n = n + 1, at = '{now}' where id = {key}",
                f"replace into t values ({key}, 0, '{now}')",
                f"delete from t where id = {key}",
            ]
        )
        with turn:
            sqlite.run(f"pragma synchronous = off; {statement}")

    assert_survives_kills(task, change, lambda: sqlite.assert_equal("t"))


@slow
def test_schema_changes(sqlite, task, lake):
    for name in ("grows", "goes", "loses_time"):
        sqlite.create(name)
    sqlite.run("create table shrinks (id integer primary key, note text, at datetime)")
    sync = task.set("ddl.drop_table=apply").start()
    eventually(lambda: sqlite.assert_equal("grows", "goes", "loses_time", "shrinks"))
    sqlite.run(f"""
        alter table grows add extra int default 7; drop table goes; alter table loses_time drop at;
        alter table shrinks drop note; insert into shrinks values (1, {NOW})
    """)
    sqlite.create("comes")
    eventually(lambda: sqlite.assert_equal("grows", "shrinks", "loses_time", "comes"))
    sync.stop()
    assert ("main", "goes") not in lake.tables()


@slow
def test_the_name_of_a_dropped_column_is_not_taken_for_its_value(sqlite, task, lake):
    sqlite.run("create table t (id integer primary key, note text, at datetime); insert into t values (1, 'a', null)")
    sync = task.configure(tables=[{"match": "*.t", "write": "soft_delete"}]).set("ddl.drop_column=ignore").start()
    sync.wait_for_log("main.t is copied")
    sqlite.run(f"begin; alter table t drop note; insert into t values (2, {NOW}); commit")
    eventually(
        lambda: assert_same_rows(Rows(["id"], [(1,), (2,)]), PYICEBERG.read(lake, "main.t").project(["id"]), "t")
    )
    sync.stop()
    table = lake.table("main.t")
    for snapshot in table.snapshots():
        assert "note" not in table.scan(snapshot_id=snapshot.snapshot_id).to_arrow()["note"].to_pylist()


def test_a_copy_alone_through_a_data_source_name(sqlite, calve, lake):
    sqlite.create(rows=900)
    (calve.folder / "odbc.ini").write_text(f"[shop]\nDriver = SQLite3\nDatabase = {sqlite.path}\n")
    task = Task(calve, "odbc:DSN=shop", lake.path).set("source.read=full", "source.copy.chunk_size=8KiB")
    task.once(env={"ODBCINI": str(calve.folder / "odbc.ini")})
    sqlite.assert_equal("t")


@slow
def test_postgresql_through_its_odbc_driver(source, postgresql_task, lake):
    source.execute(f"""
        alter database {source.name} set timezone = 'Asia/Tokyo';
        create table t (id int primary key, n numeric, d numeric(9, 2), x float8, b bool, s text, y bytea, day date,
                        local timestamp, at timestamptz);
        insert into t values (1, 1234567890123456789012345678901234567890.123456789, 1.5, 0.1::float8 + 0.2, true,
                              E'é\\n😀' || repeat('x', 20000), '\\x00ff', '2020-02-29', '2020-01-01 01:02:03.000004',
                              '2020-01-01 00:00:00.000001+02');
        insert into t (id) values (2), (3)
    """)
    task = postgresql_task.set("source.poll.rows=1")
    task.once()
    source.each("update t set d = 2, at = now() where id = 1", "update t set at = now() where id = 2")
    task.once("--set", NO_COMPARISONS)
    assert_equal(source, lake, "public.t", [PYICEBERG])
    source.execute("delete from t where id = 3")
    task.once()
    assert_equal(source, lake, "public.t", [PYICEBERG])


@pytest.mark.parametrize(
    ("url", "code", "complaint"),
    [
        ("odbc:Driver=SQLite3;Database=missing.db", 1, "cannot connect"),
        (f"odbc:Driver=Nothing;PWD={PASSWORD}", 1, "odbcinst.ini has no ODBC driver of the given name"),
        ("odbc:DSN=nothing", 1, "odbc.ini has no such DSN"),
        (f"odbc:Database=a;Password={{{PASSWORD};}}}}x}}", 2, "needs either a Driver or a DSN"),
        (f"odbc:DSN=a;PWD=a;{PASSWORD}", 2, "not a list of NAME=VALUE"),
        (f"odbc:DSN=a;PWD={{{PASSWORD}", 2, "not a list of NAME=VALUE"),
        ("odbc:DSN=a;UID={b}};Server=c}", 2, "has }; in it"),
        ("odbc://host/shop", 2, "an odbc: URL has no //"),
    ],
)
def test_wrong_addresses(calve, lake, url, code, complaint):
    need_driver("SQLite3")
    assert complaint in polling(Task(calve, url, lake.path), "at").once(expect=code).stderr
    assert not (calve.folder / "missing.db").exists()


def test_a_password_is_in_no_title_and_no_record(sqlite, calve, lake):
    sqlite.create()
    task = polling(Task(calve, f"{sqlite.url};PWD={PASSWORD};Token={PASSWORD}", lake.path), "at")
    sync = task.start()
    sync.wait_for_log("main.t is copied")
    assert PASSWORD not in Path(f"/proc/{sync.pid}/cmdline").read_text() + str(task.status())
    sync.stop()


def test_it_has_no_log(sqlite, calve, lake):
    task = Task(calve, sqlite.url, lake.path)
    assert "polling needs source.poll.column" in task.once(expect=2).stderr
    assert "has no log" in task.once("--set", "source.method=log", expect=2).stderr
