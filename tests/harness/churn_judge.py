"""The rules for each family of churn.py's tables, and what the lake must hold under them."""

from collections.abc import Sequence

from harness.churn import Churn, Table
from harness.compare import assert_equal, assert_same_rows
from harness.history import DELETED, assert_live_rows_equal, assert_replays_to_source
from harness.lake import Lake
from harness.readers import Reader
from harness.source import Source

RULES = [
    {"match": "soft_*", "write": "soft_delete"},
    {"match": "log_*", "write": "changelog"},
    {"match": "parted_*", "partition_by": ["bucket(3, id)"]},
    {"match": "fixed_*", "ddl": dict.fromkeys(["add_column", "drop_column", "rename_column"], "ignore")},
]


def _assert_first_columns_equal(source: Source, lake: Lake, table: Table, reader: Reader) -> None:
    name = (source.schema, table.name)
    wanted = source.expected(name).project(["id", *table.first_names]).renamed(**table.first_names)
    rows = reader.read(lake, name)
    assert sorted(rows.columns) == ["a", "b", "c", "id"], f"{table.name} has the columns {rows.columns}"
    assert_same_rows(wanted, rows.project(wanted.columns), table.name)


def assert_churned_right(churn: Churn, lake: Lake, readers: Sequence[Reader], changelogs: bool = True) -> None:
    """All readers judge the plain tables, and the first one the others."""
    source, reader = churn.source, readers[0]
    for table in churn.tables:
        name = (source.schema, table.name)
        if table.family == "soft":
            assert_live_rows_equal(source, lake, name, reader)
        elif table.family == "log":
            if changelogs:
                assert_replays_to_source(source, lake, name, ["id"] if table.keyed else [], reader)
        elif table.family == "fixed":
            _assert_first_columns_equal(source, lake, table, reader)
        else:
            assert_equal(source, lake, name, readers)
    # A table that is renamed to a name that the lake has stays under its old one.
    for name in set(lake.tables()) - set(source.tables()):
        if name[1] not in churn.renamed_from:
            assert name[1].startswith("soft_") and all(reader.read(lake, name).column(DELETED)), f"{name} was dropped"
