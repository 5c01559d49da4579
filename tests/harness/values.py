"""The values that sources and readers are compared in.

A cell is None, bool, int, float, Decimal, str, bytes, date, datetime (in UTC if it has a zone) or a list of those.
A date or timestamp outside the years 1 to 9999, which Python cannot hold, is a `Far`.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

Row = tuple[Any, ...]
# "schema.table", or a pair if the schema has a dot.
TableName = str | tuple[str, str]

_EPOCHS: dict[str, tuple[date, timedelta]] = {
    "date": (date(1970, 1, 1), timedelta(days=1)),
    "timestamp": (datetime(1970, 1, 1), timedelta(microseconds=1)),
    "timestamptz": (datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)),
}
TEMPORAL_TYPES = frozenset(_EPOCHS)


def split_name(table: TableName) -> tuple[str, str]:
    if isinstance(table, tuple):
        return table
    space, _, name = table.partition(".")
    return space, name


@dataclass(frozen=True)
class Far:
    type: str
    since_epoch: int  # days or microseconds


def from_epoch(type_name: str, count: int) -> date | Far:
    epoch, unit = _EPOCHS[type_name]
    try:
        return epoch + count * unit
    except OverflowError:
        return Far(type_name, count)


def to_epoch(type_name: str, value: date) -> int:
    epoch, unit = _EPOCHS[type_name]
    return (value - epoch) // unit


def decoder(type_name: str, scalar_decoder: Callable[[str], Callable[[Any], Any]]) -> Callable[[Any], Any]:
    """Extends decoders of scalar types to NULL and to lists, whose types are written "list<int>"."""
    if type_name.startswith("list<"):
        element = decoder(type_name.removeprefix("list<").removesuffix(">"), scalar_decoder)
        return lambda cell: None if cell is None else [element(item) for item in cell]
    scalar = scalar_decoder(type_name)
    return lambda cell: None if cell is None else scalar(cell)


@dataclass
class Rows:
    """A table's content, in no order."""

    columns: list[str]
    rows: list[Row]

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> list[Any]:
        index = self.columns.index(name)
        return [row[index] for row in self.rows]

    def project(self, columns: Sequence[str]) -> "Rows":
        indexes = [self.columns.index(name) for name in columns]
        return Rows(list(columns), [tuple(row[index] for index in indexes) for row in self.rows])

    def with_column(self, name: str, cell: Any) -> "Rows":
        return Rows([*self.columns, name], [(*row, cell) for row in self.rows])

    def renamed(self, **new_names: str) -> "Rows":
        return Rows([new_names.get(name, name) for name in self.columns], self.rows)

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def filter(self, column: str, keep: Callable[[Any], bool]) -> "Rows":
        index = self.columns.index(column)
        return Rows(self.columns, [row for row in self.rows if keep(row[index])])


_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Where:
    """A filter that readers push down, so that they skip files and row groups by our statistics."""

    column: str
    operator: Literal["=", "<", "<=", ">", ">=", "is null", "is not null"]
    value: Any = None

    def holds(self, cell: Any) -> bool:
        if self.operator in ("is null", "is not null"):
            return (cell is None) == (self.operator == "is null")
        if isinstance(cell, Far):
            return _COMPARISONS[self.operator](cell.since_epoch, to_epoch(cell.type, self.value))
        return cell is not None and _COMPARISONS[self.operator](cell, self.value)
