"""The copy and the backlog on MySQL, with the rows that PostgreSQL's benchmarks use."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.measure import measure
from bench.report import Report
from bench.scenarios import Bench, Floor, time_copies, time_drains
from bench.workloads import DELETES, INSERTS, TRIPS, UPDATES
from harness.mysql import MySqlDatabase
from harness.mysql_server import MySqlServer
from harness.wait import wait_until

SERVER = "mysql8.4-gtid"
# Writes are durable, as in production, and the table stays in memory.
SERVER_SETTINGS = {
    "innodb_flush_log_at_trx_commit": 1,
    "innodb_buffer_pool_size": "2G",
    "innodb_redo_log_capacity": "2G",
    "secure_file_priv": "",
}


def load(bench: Bench, server: MySqlServer, table: str, first: int, last: int) -> None:
    """PostgreSQL makes up the rows. Loading them is not logged."""
    path = server.folder / "rows.tsv"
    bench.server.psql(f"select setseed(0.5);\n\\copy ({TRIPS.select(str(first), str(last))}) to '{path}'")
    others = ", ".join(f"{column.name} {column.type.replace('timestamp', 'datetime(6)')}" for column in TRIPS.others)
    server.run(f"create table {table} (id bigint primary key, {others})")
    server.run(f"set sql_log_bin = 0; load data infile '{path}' into table {table}; analyze table {table}")
    path.unlink()


def settle(server: MySqlServer) -> None:
    """So that InnoDB writes no pages while a command is timed."""
    server.run("set global innodb_max_dirty_pages_pct_lwm = 0, global innodb_max_dirty_pages_pct = 0")
    dirty = "show global status like 'Innodb_buffer_pool_pages_dirty'"
    wait_until(lambda: server.run(dirty)[0][1] == "0", "InnoDB to write its pages", timeout=600)
    server.run("set global innodb_max_dirty_pages_pct = default, global innodb_max_dirty_pages_pct_lwm = default")


@contextmanager
def loaded_trips(bench: Bench) -> Iterator[MySqlDatabase]:
    with MySqlServer(SERVER, SERVER_SETTINGS) as server, MySqlDatabase(server) as source:
        source.url += "?ssl-mode=disabled"  # as for the floors
        load(bench, server, f"{source.name}.{TRIPS.table}", 1, bench.rows)
        yield source


def _title(name: str, source: MySqlDatabase) -> str:
    return f"{name} (MySQL {source.value('select version()')})"


def copy(bench: Bench) -> Report:
    floor = Floor("mysql", " --quick to /dev/null", wall=0.7, cpu=2)
    with loaded_trips(bench) as source:
        settle(source.server)
        command = source.select_command(TRIPS.table)
        title = _title("mysql-copy", source)
        return time_copies(title, bench, source, TRIPS, bench.rows, floor, lambda: measure(command, bench.calve.env))


def load_spare_rows(bench: Bench, server: MySqlServer) -> None:
    """Those that the backlog inserts."""
    server.run("create database spare")
    load(bench, server, "spare.trips", bench.rows + 1, bench.rows + INSERTS * bench.transactions)


def write_backlog(bench: Bench, source: MySqlDatabase) -> int:
    """Gives how many rows it changed, which is fewer where a key was deleted already."""
    chance, session, changes = random.Random(1), source.connect(), 0
    for newest in range(bench.rows + INSERTS, bench.rows + INSERTS * bench.transactions + 1, INSERTS):
        updated, deleted = (tuple(chance.choices(range(1, newest + 1), k=count)) for count in (UPDATES, DELETES))
        for statement in (
            f"insert into {TRIPS.table} select * from spare.trips where id > {newest - INSERTS} and id <= {newest}",
            f"update {TRIPS.table} set tip = rand({newest}) * 15, total = rand({-newest}) * 120 where id in {updated}",
            f"delete from {TRIPS.table} where id in {deleted}",
        ):
            changes += session.execute(statement).rowcount
        session.commit()
    return changes


def backlog(bench: Bench) -> Report:
    floor = Floor("mysqlbinlog", " -v to /dev/null", wall=0.3, cpu=0.3)
    with loaded_trips(bench) as source:
        server = source.server
        load_spare_rows(bench, server)
        server.run("flush binary logs")
        first_log, _ = server.log_end()
        for run in range(bench.runs):
            bench.sync(source, run)
        changes = write_backlog(bench, source)
        settle(server)

        logs = [str(server.data / name) for name, *_ in server.run("show binary logs") if name >= first_log]
        command = [str(server.programs / "mysqlbinlog"), "--no-defaults", "-v", *logs]
        title = _title("mysql-backlog", source)
        return time_drains(
            title, bench, source, TRIPS.table, changes, floor, lambda _: measure(command, bench.calve.env)
        )


SCENARIOS: dict[str, list[Callable[[Bench], Report]]] = {"mysql-copy": [copy], "mysql-backlog": [backlog]}
