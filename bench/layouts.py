"""What merging and partitioning cost: the same rows and changes, into a plain table and into each layout."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bench.measure import Cost
from bench.reference import Reference
from bench.report import Report
from bench.scenarios import Bench, finish
from bench.workloads import TRIPS
from harness.postgres import PostgresDatabase

FRACTION_OF_ROWS = 0.4
SHARDS = 256
INSERTS, UPDATES, DELETES = 50, 40, 10  # in each transaction, all in one shard
ROWS_PER_TRANSACTION = 250  # so that 2M rows get 8,000 transactions
MOST_CPU = 1.5  # as a multiple of the plain table's
TARGET = f"public.{TRIPS.table}"


@dataclass(frozen=True)
class Layout:
    name: str
    rule: dict[str, Any] = field(default_factory=dict)
    tables: str = TARGET

    @property
    def flags(self) -> list[str]:
        return ["--include", self.tables, "--set", f"tables={json.dumps([{'match': self.tables} | self.rule])}"]


LAYOUTS = (
    Layout("plain"),
    Layout(f"{SHARDS} shards merged", {"merge_into": TARGET}, "shards.*"),
    Layout("by day(pickup)", {"partition_by": ["day(pickup)"]}),
    Layout("by bucket(16, id)", {"partition_by": ["bucket(16, id)"]}),
)


def _split(rows: int) -> str:
    """Shard n has the rows whose id leaves n when divided by SHARDS."""
    shards = (
        f"""
        create table shards.trips_{shard} as select * from {TARGET}
        where id = any(array(select generate_series({shard}, {rows}, {SHARDS})));
        alter table shards.trips_{shard} add primary key (id);
        vacuum (freeze, analyze) shards.trips_{shard};
        """
        for shard in range(SHARDS)
    )
    return f"set synchronous_commit = off; set enable_seqscan = off; create schema shards; {''.join(shards)} checkpoint"


def _backlog(rows: int, transactions: int) -> str:
    """Each transaction does the same to the plain table and to the next shard. It prints the changes to either."""

    def random_keys(count: int) -> str:
        key = f"$1 - floor(random() * ($1 / {SHARDS}))::int * {SHARDS}"
        return f"id = any(array(select {key} from generate_series(1, {count})))"

    statements = (
        f"insert into %s {TRIPS.select(f'$1 - {(INSERTS - 1) * SHARDS}', '$1', SHARDS)}",
        f"update %s set tip = mod(id * 31 + $1, 1500) / 100.0, total = total + 1 where {random_keys(UPDATES)}",
        f"delete from %s where {random_keys(DELETES)}",
    )
    return f"""
        set synchronous_commit = off;
        set enable_seqscan = off;
        create procedure pg_temp.write_backlog(inout changes bigint) language plpgsql as $$
        declare
            newest int;
            changed int;
            name text;
            statement text;
        begin
            for i in 1..{transactions} loop
                newest := {rows} + 1 + (i - 1) % {SHARDS} + (((i - 1) / {SHARDS} + 1) * {INSERTS} - 1) * {SHARDS};
                foreach name in array array['{TARGET}', 'shards.trips_' || newest % {SHARDS}] loop
                    perform setseed(i::float / {transactions});
                    foreach statement in array array[{", ".join(f"$sql${text}$sql$" for text in statements)}] loop
                        execute format(statement, name) using newest;
                        get diagnostics changed = row_count;
                        changes := changes + changed;
                    end loop;
                end loop;
                commit;
            end loop;
            changes := changes / 2;
        end $$;
        call pg_temp.write_backlog(0);
        checkpoint;
    """


def _sync_all(bench: Bench, source: PostgresDatabase) -> list[list[Cost]]:
    """Gives the runs of each layout. Each has a task of its own, which the next call resumes."""
    tasks = list(enumerate(LAYOUTS * bench.runs))
    costs = [bench.sync(source, task, *layout.flags) for task, layout in tasks]
    reference = Reference(source, TRIPS.table, bench.calve.folder)
    for task, layout in tasks:
        lake = bench.lake(task)
        reference.check(lake, {"_calve_shard": "string"} if "merge_into" in layout.rule else {})
        if len(lake.table(TARGET).spec().fields) != len(layout.rule.get("partition_by", [])):
            raise AssertionError(f"the table {layout.name} has the partitions {lake.table(TARGET).spec()}")
    return [costs[i :: len(LAYOUTS)] for i in range(len(LAYOUTS))]


def _compare(report: Report, job: str, runs: list[list[Cost]]) -> Cost:
    """Gives the plain table's cost."""
    plain, *others = (report.add(f"{job}: {layout.name}", costs) for layout, costs in zip(LAYOUTS, runs, strict=True))
    for layout, cost in zip(LAYOUTS[1:], others, strict=True):
        report.target(f"CPU, {layout.name} / plain", cost.cpu_s / plain.cpu_s, MOST_CPU)
    return plain


def layouts(bench: Bench) -> Report:
    rows = int(bench.rows * FRACTION_OF_ROWS)
    transactions = max(rows // ROWS_PER_TRANSACTION, 1)
    with bench.database(TRIPS, rows) as source:
        bench.server.psql(_split(rows), source.name)
        copies = _sync_all(bench, source)
        changes = int(bench.server.psql(_backlog(rows, transactions), source.name))
        drains = _sync_all(bench, source)

    report = Report(
        f"layouts: copying {rows:,} rows, then draining {changes:,} changes in {transactions:,} transactions"
    )
    _compare(report, "copy", copies)
    plain = _compare(report, "backlog", drains)
    return finish(report, [run for runs in copies + drains for run in runs], changes, "plain changes", plain)


SCENARIOS: dict[str, list[Callable[[Bench], Report]]] = {"layouts": [layouts]}
