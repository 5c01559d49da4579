"""Source tables that merge into one, and what that one must then hold."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.source import Source
from harness.values import Rows

SHARD = "_calve_shard"


@dataclass(frozen=True)
class Shard:
    connection: str
    source: Source
    table: str

    @property
    def name(self) -> str:
        """As in `_calve_shard`, and in the status of a task with several connections."""
        return f"{self.connection}.{self.source.schema}.{self.table}"

    def each(self, *statements: str) -> None:
        """Commits them one by one, with the table's name for {t}."""
        self.source.each(*(statement.format(t=self.table) for statement in statements))

    def rows(self) -> Rows:
        return self.source.expected((self.source.schema, self.table)).with_column(SHARD, self.name)


def union(parts: Iterable[Rows]) -> Rows:
    """Columns are matched by name, and are NULL in the rows of a part that lacks them."""
    parts = list(parts)
    columns = list(dict.fromkeys(name for part in parts for name in part.columns))
    return Rows(columns, [tuple(map(record.get, columns)) for part in parts for record in part.records()])


def merged(shards: Iterable[Shard]) -> Rows:
    return union(shard.rows() for shard in shards)
