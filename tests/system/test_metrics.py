"""What a running task tells machines: Prometheus metrics, and its log as JSON."""

import json
import re
import socket
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness.wait import eventually, wait_until

ODD_NAME = 'a "b"\\c'


def address_of(sync):
    sync.wait_for_log("metrics are at")
    return re.search(r"metrics are at (http://127\.0\.0\.1:\d+/metrics)", sync.stderr)[1]


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as response:
        return response.read().decode()


def value(url, name, **labels):
    """The one sample of that name with those labels, as Prometheus's own parser reads it."""
    samples = [sample for family in text_string_to_metric_families(fetch(url)) for sample in family.samples]
    found = [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]
    assert len(found) == 1, (name, labels, samples)
    return found[0]


def assert_value(url, name, wanted, **labels):
    """A sample is missing until the task has first published it, so the first look belongs in `eventually`."""
    assert value(url, name, **labels) == wanted


def test_metrics_count_what_happened(source, task):
    table = source.quote(ODD_NAME)
    source.execute(f"create table {table} (id int primary key, n bigint)")
    source.execute(f"insert into {table} select i, i from generate_series(1, 100) i")
    task.configure(tables=[{"match": "*.*", "types": {"n": "int"}}], runtime={"on_bad_row": "skip"})
    sync = task.start("--metrics", "127.0.0.1:0")
    url = address_of(sync)
    sync.wait_for_log("is copied")
    source.execute(
        f"insert into {table} values (101, 1), (102, 1e12); update {table} set id = -id where id <= 3;"
        f"delete from {table} where id between 10 and 14"
    )

    def assert_counted():
        for operation, rows in {"read": 100, "insert": 2, "update": 3, "delete": 5}.items():
            assert value(url, "calve_rows_total", table=ODD_NAME, operation=operation) == rows
        assert value(url, "calve_bad_rows_total", table=ODD_NAME) == 1
        assert value(url, "calve_lag_seconds", connection="default") == 0
        assert value(url, "calve_tables", state="streaming") == 1
        assert value(url, "calve_checkpoint_seconds_count") >= 2

    eventually(assert_counted)
    assert 100 * 12 <= value(url, "calve_bytes_total", operation="read") < 100 * 24
    assert 2**20 < value(url, "calve_memory_bytes") < value(url, "calve_memory_budget_bytes")
    assert value(url, "calve_restarts_total") == 0
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(url.removesuffix("metrics"))

    source.query(
        "select pg_terminate_backend(active_pid) from pg_replication_slots where database = current_database()"
    )

    def assert_restarted():
        assert value(url, "calve_restarts_total") == 1
        assert value(url, "calve_retained_log_bytes") >= 0

    eventually(assert_restarted)
    assert value(url, "calve_rows_total", operation="read") == 100

    source.execute("create table other (id int primary key, n int)")
    task.wait_for_state("public.other", "streaming")
    source.execute(f"alter table {table} rename to former; alter table other rename to {table}")
    task.wait_for_state("public.former", "streaming")
    eventually(lambda: assert_value(url, "calve_tables", 2, state="streaming"))
    eventually(lambda: assert_value(url, "calve_tables", 0, state="removed"))
    sync.stop()


@pytest.mark.every_source(slow=True)
def test_the_lag_counts_rows_that_wait_for_a_checkpoint(source, task):
    source.execute("create table t (id int primary key)")
    task.once()
    url = address_of(task.start("--metrics", "127.0.0.1:0", interval="1h"))
    eventually(lambda: assert_value(url, "calve_lag_seconds", 0))
    source.execute("insert into t values (1)")
    wait_until(lambda: value(url, "calve_lag_seconds") > 1, "the lag to grow")
    assert value(url, "calve_lag_seconds") < 30


def test_an_address_that_cannot_serve_stops_the_task_before_it_begins(task, lake):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = task.once("--metrics", f"127.0.0.1:{taken.getsockname()[1]}", expect=1)
    assert "Address already in use" in refused.stderr
    for address in ["localhost", "127.0.0.1:", ":99999"]:
        assert "must be HOST:PORT" in task.once("--metrics", address, expect=2).stderr
    assert not lake.path.exists()


def test_every_log_line_is_json_on_request(source, task):
    source.execute('create table "line\nbreak" (id int primary key)')
    lines = [json.loads(line) for line in task.once("--log-format", "json").stderr.splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "message")}
    assert ("info", "public.line break is copied") in [(line["level"], line["message"]) for line in lines]

    failure = json.loads(task.once("--log-format", "json", "--set", "runtime.thread=1", expect=2).stderr)
    assert failure["level"] == "error"
    assert "runtime.threads" in failure["message"]
