"""`calve verify`: its time beside a copy's, three flaws among all rows, and runs beside a writer."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import pyarrow as pa

from bench.measure import measure
from bench.reference import Reference
from bench.report import MIB, Report
from bench.scenarios import MEMORY_BUDGET_MIB, Bench
from bench.workloads import TRIPS
from harness.calve import Task
from harness.checkout import calve_binary
from harness.lake import Lake
from harness.postgres import PostgresDatabase
from harness.wait import meanwhile

BUSY_RUNS, BUSY_AT_ONCE = 50, 5
BUSY_PART = 50  # of the rows
HOT_ROWS = 10


def _spoil(lake: Lake, table: tuple[str, str]) -> set[tuple[Any, ...]]:
    """Changes the last digit of one value, removes a row and adds one. Gives what a report must name."""
    stored = lake.table(table)
    (row,) = stored.scan(row_filter="id == 1").to_arrow().to_pylist()
    stored.delete("id <= 2")
    wrong = [row | {"tax": row["tax"] + Decimal("0.01")}, row | {"id": 0}]
    stored.append(pa.Table.from_pylist(wrong, stored.schema().as_arrow()))
    return {("differing", 1, "tax"), ("missing", 2), ("extra", 0)}


def idle(bench: Bench) -> Report:
    copies, checks = [], []
    with bench.database(TRIPS, bench.rows) as source:
        reference = Reference(source, TRIPS.table, bench.calve.folder)
        for run in range(bench.runs):
            copies.append(bench.sync(source, run))
            checks.append(measure([calve_binary(), "verify", *bench.command(source, run)[2:]], bench.calve.env))
        wanted = _spoil(bench.lake(0), (source.schema, TRIPS.table))
        (table,) = bench.calve.run("verify", *bench.command(source, 0)[2:], "--repair", "--json").json()["tables"]
        found = {(each["kind"], each["key"]["id"], *each.get("columns", ())) for each in table["differences"]}
        if found != wanted:
            raise AssertionError(f"verify must name {wanted}, and named {found}")
        reference.check(bench.lake(0))

    report = Report(f"verify: comparing all values of {bench.rows:,} rows")
    copy = report.add("calve sync --once", copies)
    check = report.add("calve verify", checks)
    report.target("wall / the copy's", check.wall_s / copy.wall_s, 1.5)
    report.target("RSS MiB, the highest of any run", max(run.memory_bytes for run in checks) / MIB, MEMORY_BUDGET_MIB)
    report.note("a changed digit, a missing and an extra row were named and repaired; DuckDB then found the lake equal")
    return report


@contextmanager
def _writing(source: PostgresDatabase, rows: int) -> Iterator[list[int]]:
    """Writes as fast as one session can, to rows all over and to a few without pause. Gives each commit's rows."""
    changed: list[int] = []
    choices = random.Random(1)

    def write() -> None:
        first = choices.randint(HOT_ROWS + 1, max(rows, HOT_ROWS + 1))
        chosen = f"id <= {HOT_ROWS} or id between {first} and {first + 9}"
        statements = [
            f"update trips set tip = random() * 15 where {chosen}",
            f"insert into trips {TRIPS.select(str(first), str(first + 9))} on conflict do nothing",
            f"delete from trips where id = {first + 5}",
        ]
        changed.append(sum(session.execute(statement).rowcount for statement in statements))
        session.commit()

    with source.connect() as session:
        session.execute("set synchronous_commit = off")
        with meanwhile(write, pause=0):
            yield changed


def busy(bench: Bench) -> Report:
    rows = max(bench.rows // BUSY_PART, HOT_ROWS)
    tables = []
    with bench.database(TRIPS, rows) as source:
        task = Task(bench.calve, source.url, bench.lake(0).path)
        sync = task.start(interval="10s")
        task.wait_for_state(f"{source.schema}.{TRIPS.table}", "streaming")
        with _writing(source, rows) as changed:
            for _ in range(BUSY_RUNS // BUSY_AT_ONCE):
                runs = [bench.calve.start("verify", source.url, task.target, "--json") for _ in range(BUSY_AT_ONCE)]
                tables += [run.wait(expect=None).json()["tables"][0] for run in runs]
        sync.stop()

    report = Report(f"verify: {len(tables)} runs on {rows:,} rows, during {sum(changed):,} changes")
    report.target("runs that did not end as equal", sum(table["result"] != "equal" for table in tables), 0)
    report.note(f"the log accounted for {sum(table['changed_meanwhile'] for table in tables):,} rows that disagreed")
    return report


SCENARIOS: dict[str, list[Callable[[Bench], Report]]] = {"verify": [idle, busy]}
