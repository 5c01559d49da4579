"""Chinook, a public sample of a music shop, through three readers that we did not write."""

import re
from datetime import datetime
from decimal import Decimal

import pytest

from harness.checkout import sample
from harness.compare import assert_all_equal, assert_equal, assert_same_rows
from harness.readers import all_readers
from harness.values import Where
from harness.wait import eventually

CHANGES = """
    insert into artist values (276, 'Sigur Rós'), (277, '坂本龍一'), (278, null);
    insert into album values (348, 'Ágætis byrjun', 276), (349, '( )', 276);
    insert into track select track_id + 10000, concat(name, ' (live)'), 348, media_type_id, genre_id, null,
                             milliseconds + 6000000, bytes, 12.34 from track where track_id % 7 = 0;
    insert into invoice (invoice_id, customer_id, invoice_date, total)
        values (413, 1, '1999-12-31 23:59:59.999999', -5);
    update track set unit_price = unit_price + 0.50, composer = upper(composer) where genre_id = 1;
    update track set composer = null where track_id % 11 = 0;
    update customer set company = coalesce(company, '😀 Ltd'), fax = null;
    update invoice_line set invoice_line_id = -invoice_line_id where invoice_id % 5 = 0;
    update playlist_track set playlist_id = 2 where playlist_id = 17;
    delete from invoice_line where invoice_id between 100 and 150;
    delete from invoice where invoice_id between 100 and 150;
    delete from playlist_track where playlist_id = 1 and track_id % 2 = 0;
    delete from album where album_id = 349;
"""

# Changes to rows that were themselves changed, inserted or deleted.
MORE_CHANGES = """
    update track set unit_price = 0 where genre_id = 1 and track_id % 3 = 0;
    delete from track where track_id > 12000;
    update invoice_line set invoice_line_id = -invoice_line_id where invoice_line_id < -1000;
    insert into playlist_track select 1, track_id from track where track_id % 4 = 0;
    insert into album values (349, 'Takk...', 276);
"""


def load_into_postgresql(source):
    script = sample("chinook_postgresql.sql").read_text(encoding="utf-8-sig")
    _, found, tables_and_rows = script.partition("\\c chinook;")  # what precedes it creates a database
    assert found
    source.server.psql(tables_and_rows, source.name)


def load_into_mysql(source):
    """With the names that PostgreSQL's version has, and one column that can hold any character."""
    _, found, tables_and_rows = sample("chinook_mysql.sql").read_text(encoding="utf-8-sig").partition("USE `Chinook`;")
    assert found
    source.execute(re.sub(r"`\w+`", lambda name: re.sub(r"\B(?=[A-Z])", "_", name[0]).lower(), tables_and_rows))
    source.execute("alter table customer modify company varchar(80) charset utf8mb4")


@pytest.fixture
def chinook(source):
    (load_into_postgresql if source.kind == "postgresql" else load_into_mysql)(source)
    return source


def assert_filtered_reads_equal(source, lake):
    """A bound that is too tight makes a reader skip a file, which shows only at a column's least and greatest value."""
    for table, column in [
        ("track", "track_id"),
        ("track", "name"),
        ("track", "unit_price"),
        ("artist", "name"),
        ("customer", "company"),
        ("invoice", "invoice_date"),
        ("invoice", "total"),
        ("invoice_line", "invoice_line_id"),
    ]:
        table = (source.schema, table)
        values = [value for value in source.expected(table).column(column) if value is not None]
        assert_equal(source, lake, table, where=Where(column, "<=", min(values)))
        assert_equal(source, lake, table, where=Where(column, ">=", max(values)))
    for table, where in [
        ("track", Where("composer", "is null")),
        ("track", Where("unit_price", "=", Decimal("1.99"))),
        ("customer", Where("fax", "is not null")),
        ("customer", Where("city", "=", "São Paulo")),
        ("invoice", Where("invoice_date", "<", datetime(2022, 6, 1))),
        ("playlist_track", Where("playlist_id", "=", 1)),
    ]:
        assert_equal(source, lake, (source.schema, table), where=where)


@pytest.mark.every_major
@pytest.mark.every_source(usual=["mysql8.4"])
def test_equal_after_the_copy_and_after_changes(chinook, task, lake):
    task.once()
    assert len(lake.tables()) == 11
    assert sum(table["rows"] for table in task.status()["tables"]) == 15607
    assert_all_equal(chinook, lake)
    assert_filtered_reads_equal(chinook, lake)
    track = (chinook.schema, "track")
    tracks_as_copied, snapshot = chinook.expected(track), lake.snapshots(track)[-1]

    for changes in (CHANGES, MORE_CHANGES):
        chinook.execute(changes)
        task.once()
        assert_all_equal(chinook, lake)
        assert_filtered_reads_equal(chinook, lake)

    assert [table["copies"] for table in task.status()["tables"]] == [1] * 11, "changes must come from the log"
    for reader in all_readers():
        assert_same_rows(tracks_as_copied, reader.read(lake, track, snapshot=snapshot), reader.name)


@pytest.mark.every_source(slow=True)
def test_a_running_sync_follows_changes(chinook, task, lake):
    sync = task.start()
    for changes in (CHANGES, MORE_CHANGES):
        chinook.execute(changes)
        eventually(lambda: assert_all_equal(chinook, lake))
    sync.stop()
