"""How fast a full server and its console answer, and what an idle one takes."""

import http.client
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench.console import measure_console
from bench.report import Report
from bench.scenarios import Bench
from harness.api import Api, Client, ServedTask
from harness.calve import Json
from harness.postgres import PostgresDatabase
from harness.wait import wait_until

ROWS_PER_STORED_TASK = 5000  # of --rows, so that 5M give 1,000 tasks
STORED_PER_RUNNING = 50
TABLES_PER_STORED_TASK = 5
TABLES_PER_STATEMENT = 100
REQUESTS = 300  # of each read
MOST_MS = 50
MOST_IDLE_MB = 30
IDLE_S = 21  # a last reading of links can still come, and freed memory goes back about every 5 s


def _resident_mb(api: Api) -> float:
    """With its share of libraries."""
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{api.process.pid}/status").read_text())[0]) * 1024 / 1e6


def _reads(task: ServedTask, tables: int) -> list[str]:
    of_task = [
        "",
        "/samples",
        "/links",
        f"/links?offset={max(tables - 50, 0)}",
        "/links?search=t49",
        "/links?limit=1000",
    ]
    of_task += ["/log", "/log?search=copied", "/events", "/versions", "/versions/1/yaml", "/verifications"]
    of_workspace = ["tasks", "tasks?limit=1000", "tasks?search=task_9", "tasks?state=running", "connections", "lakes"]
    of_workspace += ["alerts", "deliveries", "audit", *(f"{task.path}{path}" for path in of_task)]
    return ["/me", "/resource-groups", *(f"/workspaces/1/{path}" for path in of_workspace)]


def _time_ms(connection: http.client.HTTPConnection, client: Client, path: str) -> float:
    start = time.perf_counter()
    connection.request("GET", f"/api/v1{path}", headers=client.headers)
    response = connection.getresponse()
    if not response.read() or response.status != 200:
        raise AssertionError(f"{path} answered {response.status}")
    return (time.perf_counter() - start) * 1000


def _start_tasks(root: Client, source: PostgresDatabase, stored: int, running: int) -> ServedTask:
    """Gives the large one."""
    large = root.add_task(source.url, "large", definition={"runtime": {"checkpoint_interval": "10s"}}, publish=True)
    ends = {name: large.get()[name] for name in ("sources", "lake")}
    small = []
    for n in range(1, stored):
        definition = {"source": {"include": ["public.t0"]}, "tables": [{"match": "t0", "into": f"small.t{n}"}]}
        alerts: list[Json] = [{"when": when, "notify": []} for when in ("failed", "lag", "restarts")]
        small.append(root.post("tasks", name=f"task_{n}", definition=definition, alerts=alerts, publish=True, **ends))
    root.post("bulk", action="start", tasks=[large.id, *(task["id"] for task in small[: running - 1])])
    wait_until(lambda: root.get("tasks", state="running")["total"] == running, "the tasks to run", 300)
    return large


def server(bench: Bench) -> Report:
    stored = max(bench.rows // ROWS_PER_STORED_TASK, 2)
    running, tables = max(stored // STORED_PER_RUNNING, 2), stored * TABLES_PER_STORED_TASK
    report = Report(f"server: {stored:,} tasks, of which {running} run and one has {tables:,} tables")
    api = Api(bench.calve).start()
    root = api.set_up()
    root.call("PUT", "/resource-groups/1", {"name": "default", "capacity": running})
    with PostgresDatabase(bench.server) as source:
        for first in range(0, tables, TABLES_PER_STATEMENT):
            names = (f"t{n}" for n in range(first, min(first + TABLES_PER_STATEMENT, tables)))
            source.execute(";".join(f"create table {name} (id int primary key, n int)" for name in names))
        source.execute("insert into t0 values (1, 0)")
        large = _start_tasks(root, source, stored, running)
        streaming = f"{large.path}/links"
        wait_until(lambda: root.get(streaming, state="streaming", limit=1)["total"] == tables, "the links", 600)

        connection = api.connect()
        times: dict[str, list[float]] = {path: [] for path in _reads(large, tables)}
        for _ in range(REQUESTS):
            source.execute("update t0 set n = n + 1")
            for path, taken in times.items():
                taken.append(_time_ms(connection, root, path))
        connection.close()
        measure_console(report, api, large, tables, bench.runs)
        root.post("bulk", action="pause", tasks=[task["id"] for task in root.items("tasks", state="running")])
        wait_until(lambda: not api.task_processes(), "the tasks to stop")
        idle_mb = []
        for _ in range(IDLE_S):
            time.sleep(1)
            idle_mb.append(_resident_mb(api))
        api.stop()

    p99 = {path: sorted(taken)[len(taken) * 99 // 100 - 1] for path, taken in times.items()}
    for path in sorted(p99, key=p99.__getitem__, reverse=True)[:4]:
        report.target(f"p99 ms, {path.removeprefix('/workspaces/1/')}", p99[path], MOST_MS)
    report.target("RSS MB, idle afterwards", statistics.median(idle_mb), MOST_IDLE_MB)
    report.note(f"that is the median of each second's: {', '.join(f'{mb:.0f}' for mb in idle_mb)}")
    report.note(f"the times are the slowest of {len(times)} reads, each made {REQUESTS} times while rows flowed")
    return report


SCENARIOS: dict[str, list[Callable[[Bench], Report]]] = {"server": [server]}
