"""What `show`, `status`, `check`, `--help` and the progress bars print."""

import csv
import io
import json
import re

import pytest

from harness.checkout import ROOT
from harness.compare import assert_all_equal
from harness.server import PASSWORD
from harness.wait import wait_until


@pytest.fixture
def synced(source, task):
    source.execute(r"""
        create table things (id int primary key, name text, price numeric(30, 2), at timestamptz, tags text[],
                             raw bytea, ratio float8);
        insert into things values
            (1, e'a "b",\nc', -1234567890123456789012.05, '1969-12-31 23:59:59.5+00', '{x,NULL}', '\x00ff', 0.1),
            (2, '=1+1', null, null, '{}', '', 'NaN'),
            (3, '', 0, null, null, null, null),
            (4, e'\x1b[2J名', 0, null, null, null, null),
            (5, 'gone', 0, null, null, null, null);
        create table many as select generate_series(1, 50) id; alter table many add primary key (id)
    """)
    task.once()
    source.execute("delete from things where id = 5")
    task.once()


@pytest.mark.usefixtures("synced")
def test_show(calve, lake, source):
    def show(*arguments, expect=0):
        return calve.run("show", lake.path, *arguments, expect=expect)

    name = f"postgres_{source.name}"
    assert [line.split() for line in show().stdout.splitlines()] == [
        ["table", "rows", "task"],
        ["public.many", "50", name],
        ["public.things", "4", name],
    ]

    rows = [json.loads(line) for line in show("public.things", "--format", "jsonl").stdout.splitlines()]
    assert [row["id"] for row in rows] == [1, 2, 3, 4]
    assert rows[0] == {
        "id": 1,
        "name": 'a "b",\nc',
        "price": "-1234567890123456789012.05",
        "at": "1969-12-31T23:59:59.500000+00:00",
        "tags": ["x", None],
        "raw": "\\x00ff",
        "ratio": 0.1,
    }
    assert (rows[1]["ratio"], rows[1]["price"]) == ("NaN", None)

    text = show("things", "--format=csv").stdout
    cells = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["name"] for row in cells[:2]] == ['a "b",\nc', "'=1+1"]
    assert cells[0]["price"] == "-1234567890123456789012.05"
    assert '\n3,"",0.00,,,,\n' in text

    assert "\x1b" not in show("things").stdout
    assert len(show("many").stdout.splitlines()) == 22
    assert len(show("many", "--limit", "0").stdout.splitlines()) == 51
    assert len(show("many", "--limit", "3", "--json").stdout.splitlines()) == 3
    assert re.search(
        r"key: id\n.*price +decimal\(30, ?2\).*snapshots:.* delete +4 ", show("things", "--describe").stdout, re.S
    )
    assert "needs a table" in show("--describe", expect=2).stderr
    assert "no table public.nothing" in show("public.nothing", expect=1).stderr


@pytest.mark.parametrize("command", ["show", "status"])
def test_looking_at_a_missing_lake_creates_nothing(calve, lake, command):
    assert "calve sync" in calve.run(command, lake.path, expect=1).stderr
    assert not lake.path.exists()


@pytest.mark.usefixtures("synced")
def test_status(calve, task, lake):
    stopped = calve.run("status", lake.path).stdout
    assert re.search(r"stopped\n.*lag +unknown\n.*public.things +streaming +4 ", stopped, re.DOTALL)
    assert "lag is unknown" in calve.run("status", lake.path, "--max-lag", "2m", expect=1).stderr

    sync = task.start()
    wait_until(lambda: task.status()["lag_seconds"] == 0, "no lag")
    (status,) = calve.run("status", lake.path, "--max-lag", "2m", "--json", "--table", "many").json()["tasks"]
    assert (status["state"], status["owner"]["pid"]) == ("running", sync.pid)
    assert [(table["name"], table["rows"]) for table in status["tables"]] == [("public.many", 50)]
    sync.kill()
    assert task.status()["state"] == "stopped"


@pytest.mark.usefixtures("synced")
def test_status_tells_of_an_open_transaction_that_holds_up_a_copy(source, task):
    writer = source.connect()
    writer.execute("insert into many values (51)")
    task.run("resync", "--table", "many")
    task.start()
    wait_until(
        lambda: task.status()["waiting_on"] == "an open transaction",
        "the wait",
    )
    assert task.table("public.many")["state"] == "stale"
    writer.commit()
    assert task.wait_for_state("public.many", "streaming")["rows"] == 51


@pytest.mark.usefixtures("synced")
@pytest.mark.parametrize("running", [False, True])
@pytest.mark.threaded
def test_compact(source, calve, task, lake, running):
    def files(table):
        summary = lake.table(table).current_snapshot().summary
        return int(summary["total-data-files"]), int(summary["total-delete-files"])

    source.execute("update many set id = 51 where id = 50")
    task.once()
    sync = task.start(interval="1h") if running else None
    wait_until(lambda: not running or task.status()["state"] == "running", "the task to run")
    calve.run("compact", lake.path, "--table", "many")
    assert (files("public.many"), files("public.things")) == ((1, 0), (1, 1))
    calve.run("compact", lake.path)
    assert (len(lake.snapshots("public.many")), files("public.things")) == (3, (1, 0))

    task.run("compact", "--purge")
    for table in lake.tables():
        assert len(lake.snapshots(table)) == len(list((lake.folder(table) / "data").iterdir())) == 1
    source.execute("delete from many where id = 51")
    if sync:
        assert "Starting again" not in sync.stop().stderr
    task.once()
    assert_all_equal(source, lake)
    assert [table["copies"] for table in task.status()["tables"]] == [1, 1]


def test_check_changes_nothing(source, task, lake):
    source.execute("create table t (id int primary key)")
    report = task.run("check", "--json").json()
    assert report["passed"] and "target" in [finding["subject"] for finding in report["findings"]]
    assert source.slots() == source.publications() == []
    assert not lake.path.exists()


@pytest.mark.threaded
def test_a_terminal_gets_progress_bars(source, task, calve, lake):
    source.execute(
        "create table t as select generate_series(1, 60000) id; alter table t add primary key (id); analyze t"
    )
    on_terminal = ["python3", "-c", "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"]
    screen = task.set("source.copy.rate=40000").once(wrapper=on_terminal, env={"TERM": "xterm"}).stdout
    assert re.search(r"public\.t +\[#+\.+\] [\d.]+k rows, [\d.]+k/s, [\d.]+s left", screen)
    assert "\x1b" not in task.once().stderr


def test_the_manual_lists_every_key(calve):
    assert calve.run("help", "keys", "--markdown").stdout in (ROOT / "docs" / "task-file.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["snyc"], "Did you mean sync?"),
        (["sync", "a", "b", "--onec"], "Did you mean --once?"),
        (["sync", "postgres://127.0.0.1/x"], "usage: calve sync SOURCE TARGET"),
        (["sync", "-f", f"postgres://u:{PASSWORD}@127.0.0.1/x"], "not a URL"),
        (["sync", "a", "b", "--set"], "--set needs a value"),
        (["status", "lake", "--max-lag", "soon"], "--max-lag is 'soon'"),
        (["show", "lake", "--format", "xml"], "one of table, jsonl, csv"),
        (["sync", "-f", "a", "-f", "b"], "-f is given twice"),
        (["sync", "a", "b", "--once=no"], "--once takes no value"),
        (["sync", "postgres://127.0.0.1:1/x", "lake", "--set", "source.options=a"], "must hold names with values"),
        (["sync", "postgres://127.0.0.1:1/", "lake"], "names no database"),
        (["sync", "postgres://127.0.0.1:1/x", "postgres://127.0.0.1:1/"], "names no database"),
        (["sync", "mysql://u@127.0.0.1:1/x?connect-timeout=soon", "lake"], "must be a number of seconds"),
        (
            ["sync", "mysql://u@127.0.0.1:1/x", "lake", "--set", "source.start=earliest"],
            "Set source.read to incremental",
        ),
        (["reset", "postgres://127.0.0.1:1/x", "lake"], "say where the task is to go on from"),
        (["status", "lake", "--retained-log"], "asks the source, so give that too"),
        (["preview", "postgres://127.0.0.1:1/x", "lake", "--limit", "100000000"], "Lower --limit"),
        (
            ["preview", "postgres://127.0.0.1:1/x", "lake", "--input", "rows", "--since", "1h"],
            "--since has nothing to choose",
        ),
        (["task"], "`calve task --help` tells more"),
        (["task", "login"], "usage: calve task login URL"),
    ],
)
def test_wrong_usage_exits_2(calve, arguments, message):
    assert message in calve.run(*arguments, expect=2).stderr
