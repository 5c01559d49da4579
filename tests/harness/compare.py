"""Checks that a lake holds exactly what its source does."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from harness.lake import Lake
from harness.readers import PYICEBERG, Reader, all_readers
from harness.source import Source
from harness.values import Row, Rows, TableName, Where


def _exact(cell: Any) -> Hashable:
    """Python holds that 1 == 1.0 == True, 0.0 == -0.0 and nan != nan. These keys do not."""
    if isinstance(cell, list):
        return tuple(map(_exact, cell))
    if isinstance(cell, float):
        return "float", cell.hex()
    return type(cell).__name__, cell


def _surplus(rows: list[Row], keys: list[Hashable], counts: Counter[Hashable], label: str) -> str:
    examples = dict(zip(keys, rows, strict=True))
    lines = [f"\n  {count} x {examples[key]!r:.1500}" for key, count in counts.most_common(5)]
    return f"\n{counts.total()} {label}{''.join(lines)}" if counts else ""


def assert_same_rows(expected: Rows, actual: Rows, what: str = "the rows") -> None:
    """Compares as multisets, matching columns by name."""
    if sorted(expected.columns) != sorted(actual.columns):
        raise AssertionError(f"{what}: wanted the columns {expected.columns}, got {actual.columns}")
    actual = actual.project(expected.columns)
    wanted, got = ([_exact(list(row)) for row in side.rows] for side in (expected, actual))
    if Counter(wanted) != Counter(got):
        missing = _surplus(expected.rows, wanted, Counter(wanted) - Counter(got), "missing")
        extra = _surplus(actual.rows, got, Counter(got) - Counter(wanted), "extra")
        raise AssertionError(
            f"{what}: wanted {len(expected)} rows, got {len(actual)}, of {expected.columns}{missing}{extra}"
        )


def assert_holds(lake: Lake, table: TableName, expected: Rows, readers: Sequence[Reader] = (PYICEBERG,)) -> None:
    """The table has just these columns and rows."""
    for reader in readers:
        assert_same_rows(expected, reader.read(lake, table), f"{table} read by {reader}")


def _is_ordered(cell: Any) -> bool:
    return not (isinstance(cell, float) and math.isnan(cell))


def assert_equal(
    source: Source,
    lake: Lake,
    table: TableName,
    readers: Sequence[Reader] | None = None,
    where: Where | None = None,
) -> None:
    """Each reader (by default, all three) must find the source table's columns, types and rows."""
    types = lake.types(table)
    expected = source.expected(table)
    wanted_types = {
        name: type_ for name, type_ in expected.types.items() if name in types or name not in expected.generated
    }
    if types != wanted_types:
        raise AssertionError(f"{table}: wanted the types {wanted_types}, got {types}")

    wanted = expected.project(list(types))
    if where:
        wanted = wanted.filter(where.column, where.holds)
    for reader in readers or all_readers():
        actual = reader.read(lake, table, where)
        if where and where.value is not None:
            actual = actual.filter(where.column, _is_ordered)  # engines disagree on whether NaN is the largest number
        assert_same_rows(wanted, actual, f"{table} read by {reader}{f' with {where}' if where else ''}")


def assert_all_equal(source: Source, lake: Lake, readers: Sequence[Reader] | None = None) -> None:
    """The lake must have just the source's tables, each of them equal."""
    tables = source.tables()
    if not tables or tables != lake.tables():
        raise AssertionError(f"the source has the tables {tables}, and the lake {lake.tables()}")
    for table in tables:
        assert_equal(source, lake, table, readers)
