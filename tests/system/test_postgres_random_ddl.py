"""Random histories that are hard to tell apart: few names, one type, and writes between the changes."""

import itertools
import random

import pytest

from harness.compare import assert_equal
from harness.readers import PYICEBERG
from harness.wait import eventually

NAMES = "abc"
TABLES = 16


class History:
    """One table's. Every value is written once, so that one in the wrong column or row shows."""

    def __init__(self, source, name, seed):
        self.source, self.name, self.random = source, name, random.Random(f"{seed} {name}")
        self.columns = list(NAMES[:2])
        self.rows = []
        self.writes = {}
        self.numbers = itertools.count(1)
        source.execute(f"create table {name} (id int primary key, stamp int, a text, b text)")

    def value(self):
        return f"v{next(self.numbers)}"

    def write(self):
        stamp = next(self.numbers)
        cells = {column: self.value() for column in self.columns}
        self.writes[stamp] = set(cells.values())
        if not self.rows or self.random.random() < 0.5:
            self.rows.append(stamp)
            values = "".join(f", '{value}'" for value in cells.values())
            return f"insert into {self.name} values ({stamp}, {stamp}{values})"
        assignments = "".join(f", {column} = '{value}'" for column, value in cells.items())
        return f"update {self.name} set stamp = {stamp}{assignments} where id = {self.random.choice(self.rows)}"

    def alter(self):
        free = [name for name in NAMES if name not in self.columns]
        choices = ["add"] * 6 * bool(free) + ["drop", "drop", "drop", "drop", "rewrite"] * bool(self.columns)
        action = self.random.choice(choices + ["rename"] * 5 * bool(free and self.columns))
        if action == "add":
            self.columns.append(self.random.choice(free))
            return f"add {self.columns[-1]} text" + self.random.choice(["", f" default '{self.value()}'"])
        column = self.random.choice(self.columns)
        if action == "rewrite":
            return f"alter {column} type text using {column} || '!'"
        if action == "drop":
            self.columns.remove(column)
            return f"drop {column}"
        name = self.columns[self.columns.index(column)] = self.random.choice(free)
        return f"rename {column} to {name}"

    def step(self):
        """One transaction."""
        statements = [
            self.write() if self.random.random() < 0.5 else f"alter table {self.name} {self.alter()}"
            for _ in range(self.random.choice([1, 1, 2, 3]))
        ]
        self.source.execute("; ".join(statements))

    def assert_logged(self, lake):
        log = PYICEBERG.read(lake, f"public.{self.name}")
        at = log.columns.index("stamp")
        logged = [(row[at], {cell for cell in row if str(cell).startswith("v")}) for row in log.rows]
        assert sorted(stamp for stamp, _ in logged) == sorted(self.writes), self.name
        for stamp, values in logged:
            assert self.writes[stamp] <= values, (self.name, stamp)


@pytest.mark.every_major
@pytest.mark.parametrize("pace", ["backlog", "live"])
@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3, 4))])
def test_no_value_reaches_the_wrong_column_and_no_change_is_lost(source, task, lake, seed, pace):
    mirrors = [History(source, f"mirror{number}", seed) for number in range(TABLES)]
    logs = [History(source, f"log{number}", seed) for number in range(TABLES // 2)]
    for history in mirrors:
        source.execute(f"{history.write()}; {history.write()}")
    task.configure(tables=[{"match": "public.log*", "write": "changelog"}]).once()

    def check():
        for history in mirrors:
            assert_equal(source, lake, f"public.{history.name}", [PYICEBERG])
        for history in logs:
            history.assert_logged(lake)

    running = task.start(interval="100ms") if pace == "live" else None
    for round_number in range(2):
        for _ in range(3 + 2 * round_number):
            for history in mirrors + logs:
                history.step()
        if running:
            eventually(check)
        else:
            task.once()
            check()
        if not round_number:
            tables = task.tables()
            assert sum(tables[f"public.{history.name}"]["copies"] == 1 for history in mirrors) >= TABLES // 4
    if running:
        running.stop()
