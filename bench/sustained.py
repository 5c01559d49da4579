"""A table that keeps changing: whether it stays fast to write and to read, and how fresh it is. Each runs once."""

import json
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from bench.measure import Cost, Run
from bench.reference import Reference, time_scan
from bench.report import Report
from bench.scenarios import Bench, finish
from bench.workloads import INSERTS, TRIPS
from harness.lake import Lake
from harness.postgres import PostgresDatabase
from harness.readers import connect_duckdb, duckdb_scan
from harness.wait import meanwhile, wait_until

TABLE = ("public", TRIPS.table)
VERSIONS = (2, 3)
POLL_S = 0.002

# For 5M --rows: 2,000 checkpoints that update a table of 1M rows twice over, and a minute of changes.
TABLE_DIVISOR = 5
ROWS_PER_CHECKPOINT = 2500
FEWEST_CHECKPOINTS = 20
SCAN_SAMPLES = 5  # in the last quarter, as a scan is slowest just before a file is rewritten
ROWS_PER_SECOND_OF_CHANGES = 83_000

CHANGES_PER_SECOND = 20_000
SMALL_INSERTS, SMALL_UPDATES, SMALL_DELETES = 100, 80, 20  # in each transaction at that rate
BACKLOGS_PER_CYCLE = 3  # which leave over 30% of the copied rows dead


@dataclass(frozen=True)
class Version:
    """A table's state, as a reader without the catalog finds it."""

    seen_at: float
    snapshot: int
    checkpoints: int
    live_files: int
    metadata_bytes: int


class Watch:
    def __init__(self, lake: Lake) -> None:
        self.folder = lake.folder(TABLE)
        self._hint = ""
        self.versions: list[Version] = []
        self.poll()

    def poll(self) -> Version:
        hint = (self.folder / "metadata" / "version-hint.text").read_text()
        if hint != self._hint:
            self._hint, seen_at = hint, time.perf_counter()
            text = (self.folder / "metadata" / f"{hint}.metadata.json").read_bytes()
            snapshot = json.loads(text)["snapshots"][-1]
            summary = snapshot["summary"]
            files = int(summary["total-data-files"]) + int(summary["total-delete-files"])
            checkpoints = json.loads(summary["calve.mark"])["commit"]
            self.versions.append(Version(seen_at, snapshot["snapshot-id"], checkpoints, files, len(text)))
        return self.versions[-1]

    def stored_files(self) -> int:
        return sum(len(names) for _, _, names in os.walk(self.folder))


def _random_keys(count: int, newest: int) -> str:
    return f"id = any(array(select 1 + floor(random() * {newest})::int from generate_series(1, {count})))"


def _update(count: int, newest: int) -> str:
    return f"update trips set tip = random() * 15, total = random() * 120 where {_random_keys(count, newest)}"


def _session(source: PostgresDatabase) -> Any:
    session = source.connect()
    session.execute("set enable_seqscan = off; select setseed(0.25)")
    session.commit()
    return session


@dataclass(frozen=True)
class Quarter:
    """Means over a quarter of the checkpoints."""

    live_files: float
    stored_files: float
    metadata_kib: float
    commit_ms: float
    cpu_ms: float


class Follower:
    """One task, in one format version, and what it has shown so far."""

    def __init__(self, version: int, lake: Lake, sync: Run) -> None:
        self.version, self.lake, self.sync = version, lake, sync
        self.watch = Watch(lake)
        self.quarters: list[Quarter] = []
        self.scans: list[Cost] = []
        self._waits: list[tuple[float, Version]] = []
        self._stored_files: list[int] = []
        self._start = sync.so_far()
        self._checkpoints = self.watch.poll().checkpoints

    def has_committed(self, since: float) -> bool:
        self.sync.so_far()
        version = self.watch.poll()
        if version.checkpoints == self._checkpoints:
            return False
        self._checkpoints = version.checkpoints
        if len(self._waits) % 50 == 0:
            self._stored_files.append(self.watch.stored_files())
        self._waits.append((version.seen_at - since, version))
        return True

    def end_quarter(self) -> None:
        self.quarters.append(
            Quarter(
                statistics.mean(version.live_files for _, version in self._waits),
                statistics.mean(self._stored_files),
                statistics.mean(version.metadata_bytes for _, version in self._waits) / 1024,
                statistics.mean(wait_s for wait_s, _ in self._waits) * 1000,
                self.sync.since(self._start).cpu_s / len(self._waits) * 1000,
            )
        )
        self._waits, self._stored_files, self._start = [], [], self.sync.so_far()


def _checkpoint(session: Any, statement: str, followers: Sequence[Follower]) -> None:
    session.execute(statement)
    session.commit()
    since = time.perf_counter()
    while followers := [follower for follower in followers if not follower.has_committed(since)]:
        if time.perf_counter() > since + 120:
            raise TimeoutError("waited 120 s for a checkpoint")
        time.sleep(POLL_S)


def _report_follower(report: Report, follower: Follower, fresh: Cost) -> None:
    name = f"v{follower.version}"
    figures = {
        "live_files": "live files",
        "stored_files": "files on disk",
        "metadata_kib": "metadata KiB",
        "commit_ms": "commit ms",
        "cpu_ms": "CPU ms a commit",
    }
    for field, title in figures.items():
        values = [getattr(quarter, field) for quarter in follower.quarters]
        report.note(f"{name}: {title} by quarter: {', '.join(f'{value:,.0f}' for value in values)}")
        report.target(f"{name}: {title}, 4th / 2nd", values[3] / values[1], 1.25)
    report.target(f"{name}: last scan / a fresh table's", follower.scans[-1].wall_s / fresh.wall_s, 2)
    report.target(f"{name}: slowest scan / a fresh table's", max(s.wall_s for s in follower.scans) / fresh.wall_s, 2)


def upkeep(bench: Bench) -> Report:
    """Snapshots and their files are kept for seconds, in place of a day, so that expiry is part of the run."""
    rows = bench.rows // TABLE_DIVISOR
    per_quarter = max(bench.rows // ROWS_PER_CHECKPOINT, FEWEST_CHECKPOINTS) // 4
    updates = max(rows // (per_quarter * 2), 1)
    with bench.database(TRIPS, rows) as source, ExitStack() as stack:
        followers = []
        for version in VERSIONS:
            flags = ["--set", f"target.format_version={version}", "--set", "target.keep_snapshots=5s"]
            bench.sync(source, version, *flags)
            sync = Run([*bench.command(source, version), *flags, "--interval", "10ms"], bench.calve.env)
            followers.append(Follower(version, bench.lake(version), stack.enter_context(sync)))
        session = stack.enter_context(closing(_session(source)))
        for done in range(1, 4 * per_quarter + 1):
            _checkpoint(session, _update(updates, rows), followers)
            for follower in followers:
                if done % per_quarter == 0:
                    follower.end_quarter()
                if done > 3 * per_quarter and (4 * per_quarter - done) % (per_quarter // SCAN_SAMPLES) == 0:
                    follower.scans.append(time_scan(duckdb_scan(follower.lake, TABLE), bench.runs))
        costs = [follower.sync.stop() for follower in followers]
        bench.sync(source, 0)
        fresh = time_scan(duckdb_scan(bench.lake(0), TABLE), bench.runs)
        reference = Reference(source, TRIPS.table, bench.calve.folder)
        for follower in followers:
            reference.check(follower.lake)

    report = Report(f"upkeep: {4 * per_quarter:,} checkpoints of {updates:,} random updates to {rows:,} rows; one run")
    report.add("DuckDB: scanning a fresh table", [fresh])
    for follower, cost in zip(followers, costs, strict=True):
        report.add(f"DuckDB: scanning v{follower.version}, last quarter", follower.scans)
        report.add(f"calve sync, v{follower.version}", [cost])
    for follower in followers:
        _report_follower(report, follower, fresh)
    report.note("DuckDB found each lake equal to the source")
    return report


def sustained(bench: Bench) -> Report:
    """One task drains a backlog. The other follows it live, and more of the same, until it has rewritten its copy."""
    bench = replace(bench, rows=bench.rows // 2)
    with bench.database(TRIPS, bench.rows) as source:

        def write_backlog(number: int) -> int:
            newest = bench.rows + number * bench.transactions * INSERTS
            statements = TRIPS.backlog(newest, bench.transactions).replace("setseed(0.25)", f"setseed(0.{number + 1})")
            return int(bench.server.psql(statements, source.name))

        bench.sync(source, 0)
        bench.sync(source, 1)
        copied = bench.lake(1).data_files(TABLE)
        with Run([*bench.command(source, 1), "--interval", "1s"], bench.calve.env) as sync:
            backlog = write_backlog(0)
            drain = bench.sync(source, 0)
            changes = backlog + sum(write_backlog(number) for number in range(1, BACKLOGS_PER_CYCLE))
            wait_until(lambda: not copied & bench.lake(1).data_files(TABLE), "the copy's files to be rewritten", 300)
            live = sync.stop()
        rest = bench.sync(source, 1)
        Reference(source, TRIPS.table, bench.calve.folder).check(bench.lake(1))

    whole = Cost(live.wall_s + rest.wall_s, live.cpu_s + rest.cpu_s, max(live.memory_bytes, rest.memory_bytes))
    report = Report(f"sustained: {changes:,} changes to {bench.rows:,} rows, with a checkpoint every second; one run")
    report.add(f"calve sync --once: the first {backlog:,}", [drain])
    report.add("calve sync: all, and their upkeep", [whole])
    report.target("CPU per change / the backlog's", whole.cpu_s / changes / (drain.cpu_s / backlog), 2)
    return finish(report, [whole], changes, "changes", whole)


@contextmanager
def _watching(watch: Watch) -> Iterator[None]:
    with meanwhile(watch.poll, pause=POLL_S * 5):
        yield
    watch.poll()


def _write_steadily(source: PostgresDatabase, newest: int, seconds: int) -> tuple[list[tuple[float, int]], float]:
    """Gives each transaction's time and highest id, and the changes a second that it reached."""
    commits = []
    changes = 0
    with closing(_session(source)) as session:
        start = time.perf_counter()
        while (now := time.perf_counter()) < start + seconds:
            time.sleep(max(start + changes / CHANGES_PER_SECOND - now, 0))
            for statement in (
                _update(SMALL_UPDATES, newest),
                f"delete from trips where {_random_keys(SMALL_DELETES, newest)}",
                f"insert into trips {TRIPS.select(str(newest + 1), str(newest + SMALL_INSERTS))}",
            ):
                changes += session.execute(statement).rowcount
            newest += SMALL_INSERTS
            session.commit()
            commits.append((time.perf_counter(), newest))
        return commits, changes / (time.perf_counter() - start)


def _delays(lake: Lake, versions: Sequence[Version], commits: Sequence[tuple[float, int]]) -> list[float]:
    """DuckDB says which transactions each snapshot has. One that has been thinned away counts as never published."""
    kept = set(lake.snapshots(TABLE))
    with closing(connect_duckdb()) as session:
        readable = [
            (version.seen_at, session.execute(f"select max(id) from {scan}").fetchall()[0][0])
            for version in versions
            if version.snapshot in kept and (scan := duckdb_scan(lake, TABLE, version.snapshot))
        ]
    return sorted(next(seen_at for seen_at, highest in readable if highest >= key) - at for at, key in commits)


def freshness(bench: Bench) -> Report:
    rows = bench.rows // TABLE_DIVISOR
    seconds = max(bench.rows // ROWS_PER_SECOND_OF_CHANGES, 2)
    lake = bench.lake(0)
    with bench.database(TRIPS, rows) as source, closing(connect_duckdb()) as session:
        bench.sync(source, 0)
        watch = Watch(lake)
        with Run([*bench.command(source, 0), "--interval", "1s"], bench.calve.env) as sync, _watching(watch):
            commits, rate = _write_steadily(source, rows, seconds)
            time.sleep(2)  # so that DuckDB takes no processor from the last checkpoint
            last = f"from {duckdb_scan(lake, TABLE)} where id = {commits[-1][1]}"
            wait_until(lambda: session.execute(last).fetchall(), "the last transaction", 300)
            cost = sync.stop()
        Reference(source, TRIPS.table, bench.calve.folder).check(lake)
    delays = _delays(lake, watch.versions, commits)

    report = Report(f"freshness: {seconds} s of changes to {rows:,} rows, with a checkpoint every second; one run")
    report.add("calve sync", [cost])
    report.target("changes a second, wanted / reached", CHANGES_PER_SECOND / rate, 1.02)
    report.target("s until readable, 99% of commits", delays[len(delays) * 99 // 100], 2)
    report.note(
        f"{len(delays):,} commits of {rate:,.0f} changes a second; "
        f"the median took {statistics.median(delays):.2f} s, and the slowest {delays[-1]:.2f} s"
    )
    report.note("DuckDB found the lake equal to the source")
    return report


SCENARIOS: dict[str, list[Callable[[Bench], Report]]] = {
    "upkeep": [upkeep],
    "sustained": [sustained],
    "freshness": [freshness],
}
