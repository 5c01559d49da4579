"""A folder lake's catalog, as PyIceberg sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.table import Table
from pyiceberg.types import IcebergType, ListType

from harness.values import TableName, split_name


def type_name(iceberg_type: IcebergType) -> str:
    if isinstance(iceberg_type, ListType):
        return f"list<{type_name(iceberg_type.element_type)}>"
    return str(iceberg_type).replace(" ", "")


class Lake:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.catalog_file = path / "catalog.db"

    @contextmanager
    def catalog(self) -> Iterator[SqlCatalog]:
        """Opening it creates nothing, so a catalog that lacks something is noticed."""
        if not self.catalog_file.exists():
            raise AssertionError(f"{self.catalog_file} does not exist")
        catalog = SqlCatalog("calve", uri=f"sqlite:///{self.catalog_file}", init_catalog_tables="false")
        try:
            yield catalog
        finally:
            catalog.close()

    def tables(self) -> list[tuple[str, str]]:
        """All but the bookkeeping ones, sorted; none if there is no lake."""
        if not self.catalog_file.exists():
            return []
        with self.catalog() as catalog:
            spaces = [space for (space, *_) in catalog.list_namespaces() if space != "calve_meta"]
            return sorted((space, name[-1]) for space in spaces for name in catalog.list_tables(space))

    def table(self, table: TableName) -> Table:
        """A missing table is an AssertionError, so that `eventually` waits for it."""
        with self.catalog() as catalog:
            try:
                return catalog.load_table(split_name(table))
            except NoSuchTableError:
                raise AssertionError(f"the lake has no table {table}") from None

    def folder(self, table: TableName) -> Path:
        return Path(self.table(table).location().removeprefix("file:").removeprefix("//"))

    def types(self, table: TableName) -> dict[str, str]:
        return {field.name: type_name(field.field_type) for field in self.table(table).schema().fields}

    def field_ids(self, table: TableName) -> dict[str, int]:
        return {field.name: field.field_id for field in self.table(table).schema().fields}

    def key(self, table: TableName) -> set[str]:
        """The identifier fields."""
        return self.table(table).schema().identifier_field_names()

    def data_files(self, table: TableName) -> set[str]:
        return {task.file.file_path for task in self.table(table).scan().plan_files()}

    def snapshots(self, table: TableName) -> list[int]:
        """Their ids, oldest first."""
        snapshots = sorted(self.table(table).snapshots(), key=lambda snapshot: snapshot.sequence_number or 0)
        return [snapshot.snapshot_id for snapshot in snapshots]
