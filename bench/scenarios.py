"""The benchmarks. Calve runs with its default settings, and a run counts only if DuckDB finds its lake right."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench.measure import Cost, measure
from bench.reference import Database, Reference
from bench.report import MIB, Report
from bench.workloads import TRIPS, UUID_TRIPS, WIDE, Workload
from harness.calve import Calve
from harness.checkout import calve_binary
from harness.lake import Lake
from harness.postgres import PostgresDatabase
from harness.postgres_server import PostgresServer

MEMORY_BUDGET_MIB = 512
ROWS_PER_BACKLOG_TRANSACTION = 5000  # so that 5M rows get 1,000 transactions


@dataclass
class Bench:
    server: PostgresServer
    calve: Calve
    rows: int
    runs: int

    @property
    def transactions(self) -> int:
        """In a backlog."""
        return max(self.rows // ROWS_PER_BACKLOG_TRANSACTION, 1)

    @contextmanager
    def database(self, workload: Workload, rows: int) -> Iterator[PostgresDatabase]:
        with PostgresDatabase(self.server) as source:
            self.server.psql(workload.load(rows), source.name)
            yield source

    def lake(self, run: int) -> Lake:
        return Lake(self.calve.folder / f"lake{run}")

    def command(self, source: Database, run: int) -> list[str | Path]:
        """Each run is a task of its own, with its own lake and slot."""
        return [calve_binary(), "sync", source.url, self.lake(run).path, "--name", f"run{run}"]

    def sync(self, source: Database, run: int, *flags: str) -> Cost:
        return measure([*self.command(source, run), "--once", *flags], self.calve.env)

    def client(self, program: str, source: PostgresDatabase, *arguments: str) -> Cost:
        return measure([self.server.programs / program, "-d", source.url, *arguments], self.calve.env)


@dataclass(frozen=True)
class Floor:
    """A command that does part of calve's job, and the most that calve may cost as a multiple of it."""

    program: str
    job: str
    wall: float
    cpu: float  # for a copy, as a multiple of Arrow's


def _with_file_size(cost: Cost, lake: Lake, table: tuple[str, str]) -> Cost:
    files = lake.table(table).scan().plan_files()
    return replace(cost, file_bytes=sum(task.file.file_size_in_bytes for task in files))


def finish(report: Report, runs: Sequence[Cost], count: int, unit: str, cost: Cost) -> Report:
    report.target("RSS MiB, the highest of any run", max(run.memory_bytes for run in runs) / MIB, MEMORY_BUDGET_MIB)
    report.note(f"{count / cost.cpu_s:,.0f} {unit} a CPU-second; DuckDB found each lake equal to the source")
    return report


def time_copies(
    title: str, bench: Bench, source: Database, workload: Workload, rows: int, floor: Floor, read: Callable[[], Cost]
) -> Report:
    """`read` runs the floor's command."""
    bare_copies, arrow_writes, syncs = [], [], []
    reference = Reference(source, workload.table, bench.calve.folder)  # this also warms the server's cache
    for run in range(bench.runs):
        bare_copies.append(read())
        arrow_writes.append(reference.write_with_arrow())
        syncs.append(_with_file_size(bench.sync(source, run), bench.lake(run), (source.schema, workload.table)))
        reference.check(bench.lake(run))
        shutil.rmtree(bench.lake(run).path)

    report = Report(f"{title}: copying {rows:,} rows of {1 + len(workload.others)} columns")
    bare = report.add(f"{floor.program}{floor.job}", bare_copies)
    arrow = report.add("Arrow: writing Parquet from memory", arrow_writes)
    calve = report.add("calve sync --once", syncs)
    report.target(f"wall / {floor.program}'s", calve.wall_s / bare.wall_s, floor.wall)
    report.target("CPU / Arrow's", calve.cpu_s / arrow.cpu_s, floor.cpu)
    report.target("data files / Arrow's", calve.file_bytes / arrow.file_bytes, 1.1)
    return finish(report, syncs, rows, "rows", calve)


def time_drains(
    title: str, bench: Bench, source: Database, table: str, changes: int, floor: Floor, drain: Callable[[int], Cost]
) -> Report:
    """Every run's task began before the one backlog, so all drain the same log. `drain` runs the floor's command."""
    drains, syncs = [], []
    for run in range(bench.runs):
        drains.append(drain(run))
        syncs.append(bench.sync(source, run))

    # Only now, because reading a PostgreSQL table prunes its pages, which adds to the log.
    reference = Reference(source, table, bench.calve.folder)
    for run in range(bench.runs):
        reference.check(bench.lake(run))

    report = Report(
        f"{title}: draining {changes:,} changes in {bench.transactions:,} transactions onto {bench.rows:,} rows"
    )
    bare = report.add(f"{floor.program}{floor.job}", drains)
    calve = report.add("calve sync --once", syncs)
    report.target(f"wall / {floor.program}'s", calve.wall_s / bare.wall_s, floor.wall)
    report.target(f"CPU / {floor.program}'s", calve.cpu_s / bare.cpu_s, floor.cpu)
    return finish(report, syncs, changes, "changes", calve)


def copy(title: str, workload: Workload, bench: Bench, fraction: float = 1) -> Report:
    rows = int(bench.rows * fraction)
    floor = Floor("psql", ": binary COPY to /dev/null", wall=0.85, cpu=1.5)
    with bench.database(workload, rows) as source:
        read = partial(bench.client, "psql", source, "-Xc", f"copy {workload.table} to stdout (format binary)")
        return time_copies(title, bench, source, workload, rows, floor, read)


def _drain_with_recvlogical(bench: Bench, source: PostgresDatabase, run: int) -> Cost:
    slot = f"floor{run}"
    end = source.value("select pg_current_wal_flush_lsn()::text")
    plugin = ["-o", "proto_version=1", "-o", "publication_names=floor", "-o", "binary=true"]
    return bench.client("pg_recvlogical", source, "--start", "--no-loop", "-S", slot, "-E", end, "-f", "-", *plugin)


def backlog(title: str, workload: Workload, bench: Bench) -> Report:
    floor = Floor("pg_recvlogical", " to /dev/null", wall=0.85, cpu=0.5)
    with bench.database(workload, bench.rows) as source:
        source.execute(f"create publication floor for table {workload.table}")
        for run in range(bench.runs):
            bench.sync(source, run)
            source.execute("select pg_create_logical_replication_slot(%s, 'pgoutput')", [f"floor{run}"])
        changes = int(bench.server.psql(workload.backlog(bench.rows, bench.transactions), source.name))
        drain = partial(_drain_with_recvlogical, bench, source)
        return time_drains(title, bench, source, workload.table, changes, floor, drain)


def tiny(bench: Bench) -> Report:
    selects, firsts, seconds = [], [], []
    with bench.database(TRIPS, 10) as source:
        reference = Reference(source, TRIPS.table, bench.calve.folder)
        for run in range(bench.runs):
            selects.append(bench.client("psql", source, "-Xc", f"table {TRIPS.table}"))
            firsts.append(bench.sync(source, run))
            reference.check(bench.lake(run))
            seconds.append(bench.sync(source, run))
            reference.check(bench.lake(run))

    report = Report("tiny: a whole sync of 10 rows")
    report.add("psql: selecting them", selects)
    first = report.add("calve sync --once", firsts)
    report.add("the same again, with nothing new", seconds)
    report.target("wall s", first.wall_s, 0.3)
    report.note("DuckDB found each lake equal to the source")
    return report


SCENARIOS: dict[str, list[Callable[[Bench], Report]]] = {
    "copy": [partial(copy, "copy", TRIPS)],
    "backlog": [partial(backlog, "backlog", TRIPS)],
    "tiny": [tiny],
    "wide": [partial(copy, "wide", WIDE, fraction=0.1)],
    "uuid": [partial(copy, "uuid", UUID_TRIPS), partial(backlog, "uuid", UUID_TRIPS)],
}
