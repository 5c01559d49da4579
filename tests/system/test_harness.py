"""The oracle, the readers and the comparison are right, and can fail. No calve runs here."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from harness.compare import assert_all_equal, assert_equal, assert_same_rows
from harness.postgres_oracle import BadRow
from harness.readers import all_readers
from harness.values import Far, Rows, Where


@pytest.mark.every_major
def test_the_oracle_gives_the_promised_types_and_values(source):
    cases = [
        ("smallint", "-32768", "int", -32768),
        ("price", "1.5", "decimal(8,2)", Decimal("1.50")),
        ("numeric(3,-2)", "12345", "decimal(5,0)", Decimal(12300)) if source.server.major > 14 else None,
        ("numeric", "1.50", "string", "1.50"),
        ("numeric(39,0)", "7", "string", "7"),
        ("real", "0.1", "float", 0.10000000149011612),
        ("bit(1)", "1", "boolean", True),
        ("bit(2)", "10", "string", "10"),
        ("char(3)", "a", "string", "a  "),
        ("text", "", "string", ""),
        ("inet", "10.0.0.1", "string", "10.0.0.1"),
        ("interval", "1 year 36 hours", "string", "1 year 36:00:00"),
        ("bytea", r"\x00ff", "binary", b"\0\xff"),
        ("date", "infinity", "date", date(9999, 12, 31)),
        ("date", "4713-11-24 BC", "date", Far("date", 366 - 2440588)),
        ("timestamp", "-infinity", "timestamp", datetime(1, 1, 1)),
        ("timestamp", "10000-01-01", "timestamp", Far("timestamp", 253402300800 * 10**6)),
        ("timestamptz", "1970-01-01 00:00:00.5+01", "timestamptz", datetime(1969, 12, 31, 23, 0, 0, 500000, UTC)),
        ("text[]", r'{NULL,"NULL","","a,\"\\}"}', "list<string>", [None, "NULL", "", 'a,"\\}']),
        ("price[]", "{}", "list<decimal(8,2)>", []),
        ("box[]", "{(1,1),(0,0);(2,2),(0,0)}", "list<string>", ["(1,1),(0,0)", "(2,2),(0,0)"]),
    ]
    source.execute("create domain price as numeric(8,2); set DateStyle = 'SQL, DMY'; set TimeZone = 'Asia/Tokyo'")
    for native, text, iceberg_type, value in filter(None, cases):
        source.execute(f"drop table if exists t; create table t (v {native}); insert into t values ('{text}'), (null)")
        expected = source.expected("public.t")
        assert expected.types == {"v": iceberg_type}
        assert_same_rows(Rows(["v"], [(value,), (None,)]), expected, native)


@pytest.mark.parametrize("value", ["'NaN'::numeric(8,2)", "'{{1},{2}}'::int[]", "'294276-01-01'::timestamp"])
def test_the_oracle_refuses_what_iceberg_cannot_hold(source, value):
    source.execute(f"create table t as select {value} as v")
    with pytest.raises(BadRow):
        source.expected("public.t")


@pytest.mark.parametrize(
    ("wanted", "got"),
    [([0.0], [-0.0]), ([[0.0]], [[-0.0]]), ([1], [True]), ([1], [1.0]), ([math.nan], [None]), ([1, 1, 2], [1, 2, 2])],
)
def test_near_misses_are_not_equal(wanted, got):
    wanted, got = (Rows(["v"], [(cell,) for cell in side]) for side in (wanted, got))
    assert_same_rows(wanted, wanted)
    with pytest.raises(AssertionError, match="1 missing"):
        assert_same_rows(wanted, got)


def test_the_readers_agree_on_a_lake_that_pyiceberg_wrote(source, lake):
    source.execute(r"""
        create table t (id int, f real, d float8, n numeric(20,2), s text, b bytea, day date, at timestamptz,
                        days date[], flag bool);
        insert into t values
            (1, 0.5, '-0', -1.25, 'é😀', '\x00', '1969-12-31', '2024-02-29 12:00Z', '{2000-01-01,NULL}', true),
            (2, 'NaN', 'Infinity', 7, '', '', '2024-01-01', '0001-01-01 00:00Z', '{}', false),
            (3, null, null, null, null, null, null, null, null, null)
    """)
    types = [pa.int32(), pa.float32(), pa.float64(), pa.decimal128(20, 2), pa.string(), pa.binary(), pa.date32()]
    types += [pa.timestamp("us", "UTC"), pa.list_(pa.date32()), pa.bool_()]
    expected = source.expected("public.t")
    data = pa.table({name: pa.array(expected.column(name), t) for name, t in zip(expected.columns, types, strict=True)})
    lake.path.mkdir()
    catalog = SqlCatalog("calve", uri=f"sqlite:///{lake.catalog_file}", warehouse=f"file://{lake.path}")
    catalog.create_namespace("public")
    table = catalog.create_table("public.t", data.schema)
    table.append(data.slice(0, 1))
    table.append(data.slice(1))
    stem = table.metadata_location.rpartition("/")[2].removesuffix(".metadata.json")
    (lake.folder("public.t") / "metadata" / "version-hint.text").write_text(stem)

    assert_all_equal(source, lake)
    for column, value in zip(expected.columns, expected.rows[0], strict=True):
        if column != "days":
            assert_equal(source, lake, "public.t", where=Where(column, "is null"))
            assert_equal(source, lake, "public.t", where=Where(column, ">=", value))
            assert_equal(source, lake, "public.t", where=Where(column, "<=", value))
    source.execute("update t set d = 0 where id = 1")
    for reader in all_readers():
        assert reader.read(lake, "public.t", Where("n", ">", 0)).column("id") == [2]
        assert reader.read(lake, "public.t", snapshot=lake.snapshots("public.t")[0]).column("id") == [1]
        with pytest.raises(AssertionError, match=f"read by {reader}"):
            assert_equal(source, lake, "public.t", [reader])


@pytest.mark.own_server(tls=True, hba=["hostssl all all 127.0.0.1/32 scram-sha-256"], settings={"wal_level": "replica"})
def test_a_server_takes_settings_tls_and_restarts(server, source):
    assert source.value("show wal_level") == "replica"
    server.restart({"wal_level": "logical"}, crash=True)
    assert source.value("show wal_level") == "logical"
    url = source.create_role("reader")
    psycopg.connect(url, sslmode="verify-ca", sslrootcert=str(server.certificate)).close()
    with pytest.raises(psycopg.OperationalError, match="no encryption"):
        psycopg.connect(url, sslmode="disable")
