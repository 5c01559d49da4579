"""A seeded workload that changes rows, columns and tables, as a database sees over years.

Names come from small pools, so that new tables and columns keep meeting the names of old ones. A table's name begins
with its family, for rules to match: `log` ones undergo only what a changelog can be replayed through, `fixed` ones keep
their names, keys and types, and the others undergo everything.
"""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.source import Source

TYPES = ["int", "bigint", "decimal(8,2)", "varchar(20)", "text", "date", "double precision"]
NEXT_TYPES = {
    "int": ["bigint", "varchar(20)", "decimal(14,2)"],
    "bigint": ["int", "varchar(20)"],
    "decimal(8,2)": ["decimal(14,2)", "decimal(14,0)"],
    "decimal(14,2)": ["decimal(8,2)", "decimal(14,0)"],
    "varchar(20)": ["varchar(300)"],
}
COLUMN_NAMES = "abcdefg"
NAMES_IN_A_FAMILY = {"plain": 5, "soft": 3, "parted": 2}


@dataclass
class Table:
    name: str
    keyed: bool
    columns: dict[str, str] = field(default_factory=dict)  # the types of all but `id`
    first_names: dict[str, str] = field(default_factory=dict)  # of the columns that it has had from the start
    has_twins: bool = False  # rows with one id

    @property
    def family(self) -> str:
        return self.name.partition("_")[0]


class Churn:
    """Each way of changing a table gives its SQL, or None if it does not apply to the table as it is."""

    def __init__(self, source: Source, seed: int) -> None:
        self.source = source
        self.random = random.Random(seed)
        self.tables: list[Table] = []
        self.renamed_from: set[str] = set()
        self._numbers = itertools.count(1)
        for family, keyed in itertools.product(["plain", "soft", "log", "fixed"], [True, False]):
            self._run(self._create(f"{family}_{int(keyed)}", keyed))
        self._run(self._create("parted_0", keyed=True))

    def _run(self, statements: str) -> None:
        print("; ".join(f"{statement:.160}" for statement in statements.split("; ")))
        self.source.execute(statements)

    def _value(self, type_name: str) -> str:
        number = self.random.randrange(-999, 1000)
        if type_name == "text" and number % 2:
            return f"'{self.random.randbytes(2500).hex()}'"  # which does not compress, and is stored out of line
        if type_name.startswith(("text", "varchar")):
            return f"'é{number}'"
        if type_name == "date":
            return f"'{2000 + number % 30}-02-{1 + number % 28:02}'"
        return str(number) if "int" in type_name else str(number / 4)

    def _cell(self, type_name: str) -> str:
        return "null" if self.random.random() < 0.1 else self._value(type_name)

    def _some_rows(self) -> str:
        return f"mod(id, 5) = {self.random.randrange(5)}"

    def _column(self, table: Table) -> str:
        return self.random.choice(list(table.columns))

    def _free_column(self, table: Table) -> str | None:
        if table.family == "log":
            return f"c{next(self._numbers)}"
        return self.random.choice([name for name in COLUMN_NAMES if name not in table.columns] or [""]) or None

    def _free_name(self, family: str) -> str | None:
        taken = {table.name for table in self.tables}
        names = [f"{family}_{number}" for number in range(NAMES_IN_A_FAMILY[family])]
        return self.random.choice([name for name in names if name not in taken] or [""]) or None

    def _create(self, name: str, keyed: bool) -> str:
        table = Table(name, keyed, {"a": "int", "b": "text", "c": self.random.choice(TYPES)})
        table.first_names = {column: column for column in table.columns}
        self.tables.append(table)
        columns = ", ".join(f"{column} {type_name}" for column, type_name in table.columns.items())
        if keyed:
            return f"create table {name} (id int primary key, {columns}); {self.insert(table)}"
        return f"{self.source.keyless(name, f'id int not null, {columns}')}; {self.insert(table)}"

    def insert(self, table: Table) -> str:
        rows = [
            f"({', '.join([str(next(self._numbers)), *map(self._cell, table.columns.values())])})"
            for _ in range(self.random.randint(2, 8))
        ]
        if not table.keyed and self.random.random() < 0.4:
            rows.append(rows[0])
            table.has_twins = True
        return f"insert into {table.name} ({', '.join(['id', *table.columns])}) values {', '.join(rows)}"

    def update(self, table: Table) -> str:
        column = self._column(table)
        return f"update {table.name} set {column} = {self._cell(table.columns[column])} where {self._some_rows()}"

    def change_keys(self, table: Table) -> str:
        return f"update {table.name} set id = -id where {self._some_rows()}"

    def delete(self, table: Table) -> str:
        return f"delete from {table.name} where mod(abs(id), 7) = {self.random.randrange(7)}"

    def add_column(self, table: Table) -> str | None:
        if not (name := self._free_column(table)):
            return None
        type_name = self.random.choice(TYPES)
        words = [f"alter table {table.name} add {name} {type_name}"]
        if type_name != "text" and self.random.random() < 0.5:
            words.append(f"default {self._value(type_name)}")
        if not self.source.is_postgres:
            words.append(self.random.choice(["", "first", f"after {self._column(table)}"]))
        table.columns[name] = type_name
        return " ".join(words)

    def drop_column(self, table: Table) -> str | None:
        if len(table.columns) == 1:
            return None
        del table.columns[name := self._column(table)]
        table.first_names.pop(name, None)
        return f"alter table {table.name} drop {name}"

    def rename_column(self, table: Table) -> str | None:
        if not (new := self._free_column(table)):
            return None
        table.columns[new] = table.columns.pop(old := self._column(table))
        if old in table.first_names:
            table.first_names[new] = table.first_names.pop(old)
        if self.source.is_postgres:
            return f"alter table {table.name} rename {old} to {new}"
        return f"alter table {table.name} change {old} {new} {table.columns[new]}"

    def change_type(self, table: Table) -> str | None:
        column = self._column(table)
        if table.columns[column] not in NEXT_TYPES:
            return None
        table.columns[column] = self.random.choice(NEXT_TYPES[table.columns[column]])
        if self.source.is_postgres:
            return f"alter table {table.name} alter {column} type {table.columns[column]}"
        return self.source.retype(table.name, column, table.columns[column])

    def shuffle_column(self, table: Table) -> str | None:
        """Leaves the names and types as they were: with other values on PostgreSQL, and in another order on MySQL."""
        column = self._column(table)
        if not self.source.is_postgres:
            return f"alter table {table.name} modify {column} {table.columns[column]} first"
        if table.columns[column] != "int":
            return None
        return f"alter table {table.name} alter {column} type int using {column} + 1"

    def toggle_key(self, table: Table) -> str | None:
        if table.has_twins:
            return None
        table.keyed = not table.keyed
        if table.keyed:
            return f"alter table {table.name} add primary key (id)"
        if not self.source.is_postgres:
            return f"alter table {table.name} drop primary key"
        key = f"select conname from pg_constraint where conrelid = '{table.name}'::regclass and contype = 'p'"
        drop = f"do $$begin execute 'alter table {table.name} drop constraint ' || ({key}); end$$"
        return f"alter table {table.name} replica identity full; {drop}"

    def rebuild(self, table: Table) -> str:
        if self.source.is_postgres:
            return f"alter table {table.name} set (fillfactor = {self.random.randint(50, 100)})"
        return f"alter table {table.name} force"

    def truncate(self, table: Table) -> str:
        table.has_twins = False
        return f"truncate table {table.name}"

    def _rename(self, *pairs: tuple[str, str]) -> str:
        self.renamed_from |= {old for old, _ in pairs}
        if self.source.is_postgres:
            return "; ".join(f"alter table {old} rename to {new}" for old, new in pairs)
        return "rename table " + ", ".join(f"{old} to {new}" for old, new in pairs)

    def rename_table(self, table: Table) -> str | None:
        if not (new := self._free_name(table.family)):
            return None
        old, table.name = table.name, new
        return self._rename((old, new))

    def swap_tables(self, table: Table) -> str | None:
        other = self.random.choice(self.tables)
        if other is table or other.family != table.family:
            return None
        table.name, other.name = one, two = other.name, table.name
        spare = f"{table.family}_spare"
        return self._rename((one, spare), (two, one), (spare, two))

    def create_table(self, like: Table) -> str | None:
        name = self._free_name(like.family)
        return self._create(name, keyed=self.random.random() < 0.7) if name else None

    def drop_table(self, table: Table) -> str | None:
        if sum(other.family == table.family for other in self.tables) == 1:
            return None
        self.tables.remove(table)
        return f"drop table {table.name}"

    def _statement(self) -> str:
        while True:
            table = self.random.choice(self.tables)
            ways: dict[Callable[[Table], str | None], float] = {self.insert: 9, self.update: 9, self.delete: 2}
            ways |= {self.change_keys: 2, self.add_column: 2, self.drop_column: 1.5, self.rename_column: 1.5}
            if table.family != "log":
                ways |= {self.shuffle_column: 0.7, self.rebuild: 0.4, self.truncate: 0.6}
            if table.family in NAMES_IN_A_FAMILY:
                ways |= {self.change_type: 2, self.toggle_key: 0.4, self.rename_table: 1, self.swap_tables: 1.5}
                ways |= {self.create_table: 1, self.drop_table: 0.8}
            (way,) = self.random.choices(list(ways), list(ways.values()))
            if statement := way(table):
                return statement

    def step(self) -> None:
        """A few statements, which on PostgreSQL are one transaction whatever they are."""
        self._run("; ".join(self._statement() for _ in range(self.random.randint(1, 3))))
