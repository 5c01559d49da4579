"""SQL Server's types and keys, in copies and in changes."""

import random
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from harness.calve import KILLED
from harness.compare import assert_holds
from harness.readers import all_readers
from harness.values import Rows
from sqlserver_support import STAND_IN, bare_database, fill, prepared_database  # noqa: F401

slow = pytest.mark.slow

END_OF_TIME = datetime(9999, 12, 31, 23, 59, 59, 999999)
GUID = "6F9619FF-8B86-D011-B42D-00C04FC964FF"
# A type, what it becomes, and two literals with what they become.
TYPES = [
    ("bit", "boolean", ("1", True), ("0", False)),
    ("tinyint", "int", ("255", 255), ("0", 0)),
    ("smallint", "int", ("-32768", -32768), ("32767", 32767)),
    ("int", "int", ("-2147483648", -(2**31)), ("2147483647", 2**31 - 1)),
    ("bigint", "long", ("'-9223372036854775808'", -(2**63)), ("9223372036854775807", 2**63 - 1)),
    ("real", "float", ("1.5", 1.5), ("0.1", 0.10000000149011612)),
    ("float", "double", ("0.30000000000000004e0", 0.30000000000000004), ("-1e308", -1e308)),
    ("decimal(38,0)", "decimal(38,0)", (f"'-{'9' * 38}'", Decimal("-" + "9" * 38)), ("0", Decimal(0))),
    ("numeric(38,38)", "decimal(38,38)", (f"'0.{'9' * 38}'", Decimal("0." + "9" * 38)), ("'-0.5'", Decimal("-0.5"))),
    ("money", "decimal(19,4)", ("'-922337203685477.5808'", Decimal("-922337203685477.5808")), ("1", Decimal(1))),
    ("smallmoney", "decimal(10,4)", ("'214748.3647'", Decimal("214748.3647")), ("'0.0001'", Decimal("0.0001"))),
    ("date", "date", ("'0001-01-01'", date.min), ("'9999-12-31'", date.max)),
    (
        "datetime",
        "timestamp",
        ("'1753-01-01T00:00:00.003'", datetime(1753, 1, 1, 0, 0, 0, 3000)),
        ("'9999-12-31T23:59:59.997'", END_OF_TIME.replace(microsecond=997000)),
    ),
    (
        "smalldatetime",
        "timestamp",
        ("'1900-01-01T00:00:00'", datetime(1900, 1, 1)),
        ("'2079-06-06T23:59:00'", datetime(2079, 6, 6, 23, 59)),
    ),
    ("datetime2", "timestamp", ("'0001-01-01'", datetime.min), ("'9999-12-31 23:59:59.9999999'", END_OF_TIME)),
    (
        "datetimeoffset(3)",
        "timestamptz",
        ("'2024-03-01 01:00:00.125 +14:00'", datetime(2024, 2, 29, 11, 0, 0, 125000, UTC)),
        ("'1969-12-31 23:00:00 -00:30'", datetime(1969, 12, 31, 23, 30, tzinfo=UTC)),
    ),
    ("time", "string", ("'23:59:59.9999999'", "23:59:59.9999999"), ("'00:00'", "00:00:00.0000000")),
    ("time(0)", "string", ("'12:30'", "12:30:00"), ("'00:00:01'", "00:00:01")),
    ("char(3)", "string", ("N'é'", "é  "), ("''", "   ")),
    ("varchar(8000)", "string", ("replicate(N'€', 2000)", "€" * 2000), ("''", "")),
    ("varchar(max)", "string", ("'a''b'", "a'b"), ("''", "")),
    ("text", "string", ("N'ÿ'", "ÿ"), ("''", "")),
    ("nchar(2)", "string", ("N'中'", "中 "), ("N'ab'", "ab")),
    ("nvarchar(4000)", "string", ("replicate(N'中', 4000)", "中" * 4000), ("N'😀'", "😀")),
    ("ntext", "string", ("N'😀'", "😀"), ("N''", "")),
    ("xml", "string", ("N'<a b=\"1\">中</a>'", '<a b="1">中</a>'), ("N'<a/>'", "<a/>")),
    ("binary(2)", "binary", ("0x00ff", b"\0\xff"), ("0x0000", b"\0\0")),
    ("varbinary(9)", "binary", ("0x", b""), ("0x0001", b"\0\1")),
    ("image", "binary", ("0x00", b"\0"), ("0xfffe", b"\xff\xfe")),
    ("uniqueidentifier", "string", (f"'{GUID.lower()}'", GUID), (f"'{GUID}'", GUID)),
    ("hierarchyid", "string", ("'/1/3/'", "/1/3/"), ("'/'", "/")),
    ("sql_variant", "string", ("0x01ab", "0x01AB"), ("1.25e0", "1.2500000000000000e+000")),
]


def test_every_type_is_the_same_from_a_copy_and_from_changes(source, task, lake):
    names = [f"c{n}" for n in range(len(TYPES))]
    source.create("t", ", ".join(["id int primary key", *(f"c{n} {row[0]}" for n, row in enumerate(TYPES))]))
    rows = []
    for first in (0, 10):
        for at in (2, 3):
            source.execute(f"insert into t values ({first + at}, {', '.join(row[at][0] for row in TYPES)})")
            rows.append((first + at, *(row[at][1] for row in TYPES)))
        source.execute(f"insert into t (id) values ({first})")
        rows.append((first, *[None] * len(TYPES)))
        task.once()
    assert lake.types("dbo.t") == {"id": "int"} | {name: row[1] for name, row in zip(names, TYPES, strict=True)}
    assert_holds(lake, "dbo.t", Rows(["id", *names], rows), all_readers()[:2])
    assert task.table("dbo.t")["copies"] == 1
    task.run("verify")


@slow
@STAND_IN
def test_row_versions_and_spatial_values_are_bytes(mirror):
    mirror.source.create("t", "id int primary key, v rowversion, g geography")
    mirror.insert("t", [(1, bytes(range(8)), b"\xe6\x10\0\0")])
    mirror.task.once()
    mirror.assert_holds("t", "id v g", (1, bytes(range(8)), b"\xe6\x10\0\0"))


@slow
def test_keys_keep_all_seven_digits(mirror):
    mirror.source.create("t", "at datetime2 primary key, n int")
    mirror.source.create("zoned", "at datetimeoffset primary key")
    mirror.insert("t", [("9999-12-31 23:59:59.9999998", 1), ("9999-12-31 23:59:59.9999999", 2)])
    mirror.insert("zoned", [("2024-01-01 00:00:00.0000001 +02:00",)])
    mirror.task.once()
    mirror.source.execute("update t set n = 3 where n = 2")
    mirror.task.once()
    mirror.assert_holds("t", "at n", ("9999-12-31 23:59:59.9999998", 1), ("9999-12-31 23:59:59.9999999", 3))
    mirror.assert_holds("zoned", "at", ("2024-01-01 00:00:00.0000001 +02:00",))


@slow
def test_a_seventh_digit_is_counted_when_it_is_cut_and_can_be_kept(mirror):
    task, start = mirror.task, "2024-01-01 00:00:00"
    mirror.source.create("t", "id int primary key, at datetime2")
    mirror.insert("t", [(1, f"{start}.0000010"), (2, f"{start}.0000019"), (3, f"{start}.0000001")])
    assert "source.fine_times" in task.once().stderr
    assert task.table("dbo.t")["stand_ins"] == 2
    mirror.source.execute(f"update t set at = '{start}.0000028' where id = 2")
    mirror.source.execute("delete from t where id = 3")
    task.once()
    mirror.assert_holds("t", "id at", *[(n, datetime(2024, 1, 1, microsecond=n)) for n in (1, 2)])
    assert task.table("dbo.t")["stand_ins"] == 3
    task.set("source.fine_times=text").once()
    mirror.assert_holds("t", "id at", (1, f"{start}.0000010"), (2, f"{start}.0000028"))
    assert task.table("dbo.t")["stand_ins"] == 0


@slow
def test_a_rules_key_cannot_be_a_time_that_is_cut(mirror):
    rows = [(n, f"2024-01-01 00:00:00.000000{n}") for n in (1, 2)]
    mirror.source.create("t", "id int primary key, at datetime2 not null")
    mirror.insert("t", rows)
    mirror.task.configure(tables=[{"match": "t", "key": ["at"]}])
    assert "two keys could become one" in mirror.task.once(expect=2).stderr
    mirror.task.set("source.fine_times=text").once()
    mirror.assert_holds("t", "id at", *rows)


@slow
def test_half_a_surrogate_pair_is_a_bad_row(mirror):
    mirror.source.create("t", "id int primary key, s nvarchar(5)")
    mirror.source.execute("insert into t values (1, cast(0x3dd8 as nvarchar(5)))")
    assert "surrogate" in mirror.task.once(expect=1).stderr


def guid(n):
    return str(uuid.UUID(int=random.Random(n).getrandbits(128))).upper()


KEYS = {
    "guid": ("uniqueidentifier", guid),
    "sparse": ("bigint", lambda n: n**5 - 2**62),
    "words": ("varchar(20)", lambda n: f"{'aBéZ_'[n % 5]}'\"{n}"),
    "decimal": ("decimal(20,3)", lambda n: Decimal(n * n - 9000).scaleb(-3)),
    "datetime": ("datetime", lambda n: f"2020-01-01T00:00:{n // 100:02}.{n % 100:02}3"),
    "date": ("date", lambda n: date(1, 1, 1) + timedelta(n * 1000)),
    "bytes": ("varbinary(16)", lambda n: random.Random(n).randbytes(9)),
}


@pytest.mark.parametrize("kind", ["guid", *(pytest.param(kind, marks=slow) for kind in list(KEYS)[1:])])
@pytest.mark.parametrize("key", ["k", pytest.param("lump, k", marks=slow)])
def test_only_the_server_orders_keys(mirror, kind, key):
    """A uniqueidentifier sorts by its last group first. A copy without a log has no replay to hide a wrong range."""
    type_, value = KEYS[kind]
    mirror.source.run(f"create table t (lump int, k {type_}, n int, primary key ({key}))")
    fill(mirror, "t", [(n // 1500, value(n), n) for n in range(2000)])
    task = mirror.task.set("source.copy.chunk_size=16KiB", "source.read=full")
    task.once(fault="copy.chunk_sealed:3", expect=KILLED)  # so there are several
    task.once()
    assert sorted(mirror.read("t").column("n")) == list(range(2000))
    task.run("verify")


@slow
def test_an_interrupted_copy_goes_on_and_needs_no_snapshots(mirror):
    source = mirror.source
    source.run(f"alter database {source.name} set allow_snapshot_isolation off")
    source.create("odd ]\"'? name", "[the ]]\"'? id] nvarchar(20) primary key, [__x] int")
    source.create("t", "id uniqueidentifier primary key, n int")
    source.create("bag", "n int")
    source.execute("insert into [odd ]]\"'? name] values (N'a', 1)")
    fill(mirror, "t", [(guid(n), n) for n in range(3000)])
    task = mirror.task.set("source.copy.chunk_size=8KiB", "source.copy.rate=1000")
    task.start(interval="100ms", fault="copy.chunk_sealed:20").wait(KILLED)
    source.execute("update t set n = -n where n % 7 = 0; update [odd ]]\"'? name] set [__x] = 2")
    log = task.once(expect=1).stderr
    assert "resuming the copy of dbo.t" in log
    assert "SET ALLOW_SNAPSHOT_ISOLATION ON" in mirror.status("bag")["reason"]
    mirror.assert_equal("t", "odd ]\"'? name")


@slow
def test_a_table_without_a_key_waits_for_its_writers(mirror):
    mirror.source.create("bag", "n int")
    writer = mirror.source.connect()
    writer.execute("insert into bag values (1), (1)")
    once = mirror.task.start("--once")
    once.wait_for_log("waiting for the transactions that write to dbo.bag")
    writer.commit()
    once.wait()
    mirror.assert_follows()
