"""What a reader makes of tables that keep deleted rows or a row for each change."""

from collections import Counter
from collections.abc import Sequence

from harness.compare import assert_same_rows
from harness.lake import Lake
from harness.readers import PYICEBERG, Reader
from harness.source import Source
from harness.values import Row, Rows, TableName

DELETED, SEQUENCE = "_calve_deleted", "_calve_sequence"


def in_sequence(log: Rows) -> Rows:
    numbers = log.column(SEQUENCE)
    assert None not in numbers, "a row has no sequence"
    assert len(set(numbers)) == len(numbers), f"sequences repeat: {Counter(numbers).most_common(3)}"
    index = log.columns.index(SEQUENCE)
    return Rows(log.columns, sorted(log.rows, key=lambda row: row[index]))


def replay(log: Rows, columns: Sequence[str], key: Sequence[str]) -> Rows:
    """The table that a changelog leads to. Without a key, each old row must be one that is there."""
    assert set(columns) <= set(log.columns), f"the changelog has only {log.columns}, and not all of {columns}"
    keyed: dict[Row, Row] = {}
    counted: Counter[Row] = Counter()
    for change in in_sequence(log).records():
        row, identity = tuple(change[name] for name in columns), tuple(change[name] for name in key)
        image = change["_calve_before"] + change["_calve_after"]
        allowed = {"read": ["NY"], "insert": ["NY"], "update": ["YN", "NY"], "delete": ["YN"]}[change["_calve_op"]]
        assert image in allowed, f"{change!r:.500}"
        if not key:
            counted[row] += 1 if image == "NY" else -1
            assert counted[row] >= 0, f"the changelog removes a row that it never had: {change!r:.500}"
        elif image == "NY":
            keyed[identity] = row
        else:
            keyed.pop(identity, None)
    return Rows(list(columns), [*keyed.values(), *counted.elements()])


def assert_replays_to_source(
    source: Source, lake: Lake, table: TableName, key: Sequence[str], reader: Reader = PYICEBERG
) -> None:
    expected = source.expected(table)
    assert_same_rows(expected, replay(reader.read(lake, table), expected.columns, key), f"{table}, replayed")


def assert_live_rows_equal(source: Source, lake: Lake, table: TableName, reader: Reader = PYICEBERG) -> None:
    """Columns that the source lacks may keep the values that deleted rows had in an earlier type, and no others."""
    expected, rows = source.expected(table), reader.read(lake, table)
    assert None not in rows.column(DELETED), f"a row of {table} is neither deleted nor live"
    live = rows.filter(DELETED, lambda deleted: not deleted)
    columns = [name for name in live.columns if not name.startswith("_calve_")]
    wanted: Rows = expected
    for name in columns:
        if name not in expected.columns:
            wanted = wanted.with_column(name, None)
    assert_same_rows(wanted, live.project(columns), f"the live rows of {table}")
