"""A source, its task and its lake, for tests that change the source and then compare."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.calve import Json, Task
from harness.compare import assert_all_equal, assert_equal, assert_same_rows
from harness.lake import Lake
from harness.readers import PYICEBERG
from harness.source import Source
from harness.values import Row, Rows


@dataclass
class Mirror:
    source: Source
    task: Task
    lake: Lake

    def name(self, table: str) -> str:
        return f"{self.source.schema}.{table}"

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        places = ", ".join(["(" + ", ".join(["%s"] * len(rows[0])) + ")"] * len(rows))
        self.source.execute(f"insert into {table} values {places}", [cell for row in rows for cell in row])

    def rows(self, table: str) -> list[Row]:
        """What the lake holds, sorted."""
        return sorted(PYICEBERG.read(self.lake, self.name(table)).rows)

    def read(self, table: str, *columns: str) -> Rows:
        """These columns of what the lake holds, or by default all."""
        rows = PYICEBERG.read(self.lake, (self.source.schema, table))
        return rows.project(columns) if columns else rows

    def assert_holds(self, table: str, columns: str, *rows: Row) -> None:
        """The lake's table has just these rows, and the columns that `columns` lists with spaces between them."""
        assert_same_rows(Rows(columns.split(), list(rows)), self.read(table), table)

    def status(self, table: str) -> Json:
        return self.task.table(self.name(table))

    def copies(self) -> dict[str, int]:
        return {table["name"].partition(".")[2]: table["copies"] for table in self.task.status()["tables"]}

    def assert_equal(self, *tables: str) -> None:
        """These tables, or by default all of them."""
        if not tables:
            assert_all_equal(self.source, self.lake, [PYICEBERG])
        for table in tables:
            assert_equal(self.source, self.lake, self.name(table), [PYICEBERG])

    def assert_syncs(self, *tables: str) -> None:
        """One run makes the lake equal, by whatever means."""
        self.task.once()
        self.assert_equal(*tables)

    def assert_follows(self, *tables: str) -> None:
        """The same, but no table was copied a second time, which would hide a change that was misread."""
        self.assert_syncs(*tables)
        again = {table: n for table, n in self.copies().items() if n != 1 and (table in tables or not tables)}
        if again:
            raise AssertionError(f"changes must come from the log, but the counts of copies are {again}")
