"""What tests may ask of a source database, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.values import Row, Rows, TableName


class BadRow(Exception):
    """The table holds a value that its Iceberg column cannot."""


@dataclass
class Expected(Rows):
    """What an exact copy of a table holds."""

    types: dict[str, str]  # Iceberg's, as "decimal(10,2)" or "list<int>"
    generated: set[str]  # columns that a copy may leave out, since the log may not carry them


class Source(ABC):
    kind: str  # "postgresql", "mysql" or "mariadb"
    url: str  # for calve, with the password
    schema: str  # where a table with an unqualified name is created

    @abstractmethod
    def connect(self, autocommit: bool = False) -> Any:
        """Another session, with `execute`, `commit` and `close`."""

    @abstractmethod
    def execute(self, statements: str, parameters: Sequence[Any] | None = None) -> None:
        """Runs and commits. Several statements make one transaction, and take no parameters."""

    @abstractmethod
    def query(self, statement: str, parameters: Sequence[Any] | None = None) -> list[Row]: ...

    @abstractmethod
    def tables(self) -> list[tuple[str, str]]:
        """The user tables, sorted."""

    @abstractmethod
    def expected(self, table: TableName) -> Expected:
        """Reads the table as it is now, without calve."""

    def value(self, statement: str, parameters: Sequence[Any] | None = None) -> Any:
        """The one value that a query gives."""
        ((value,),) = self.query(statement, parameters)
        return value
