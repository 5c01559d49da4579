"""A task's life on a server, through the API and through `calve task`."""

import hashlib
import hmac
import json
import os
import re
import signal
import sqlite3
import time
from datetime import UTC, datetime, timedelta

import pytest

from harness.api import USER_PASSWORD, ServedTask
from harness.lake import Lake
from harness.postgres import PostgresDatabase
from harness.readers import PYICEBERG
from harness.server import PASSWORD
from harness.wait import eventually, wait_until
from server_support import assert_arrives

SALT = "a salt with ${braces}"


def create_table(source, name="t"):
    source.execute(f"create table {name} (id int primary key, v varchar(20)); insert into {name} values (1, 'one')")
    return f"{'public' if source.is_postgres else source.name}.{name}"


def rows_of(task, table):
    return sorted(PYICEBERG.read(Lake(task.lake), table).rows)


@pytest.mark.every_source(slow=True)
def test_the_whole_life_of_a_task(api, root, source):
    table = create_table(source)
    source.execute("create table loose (n int)" + "; alter table loose replica identity full" * source.is_postgres)
    connection = root.post("connections", name="shop", url=source.url)
    at = f"connections/{connection['id']}"
    assert connection["secrets"] == ["password"]
    assert root.post(f"{at}/test")["passed"]
    assert root.items(f"{at}/schemas") == [{"name": table.partition(".")[0], "tables": 2}]
    assert [(found["name"], found["key"]) for found in root.items(f"{at}/tables", keys="with")] == [(table, ["id"])]
    assert root.get(f"{at}/rows", table=table)["rows"] == [{"id": 1, "v": "one"}]
    lake = root.post("lakes", name="lake")
    assert root.post(f"lakes/{lake['id']}/test")["passed"]

    draft = {"sources": {"default": connection["id"]}, "lake": lake["id"]}
    draft["definition"] = {"runtime": {"checkpoint_interval": "200ms"}, "source": {"keys": "with"}}
    assert root.post("checks", draft=draft)["passed"]
    assert [found["action"] for found in root.post("previews", draft=draft)["tables"]] == ["create"]
    saved = root.post("tasks", **draft)
    assert re.fullmatch(r"(PostgreSQL|MySQL)_\d{8}_\d{6}", saved["name"])
    assert (saved["state"], saved["kind"], saved["production"]) == ("unpublished", "whole_database", None)
    task = ServedTask(root, saved["id"], api.data / lake["url"])
    assert (saved["actions"], saved["has_run"]) == (["publish", "edit", "delete"], False)
    assert "Publish it first" in root.refusal("POST", f"{task.path}/start", 409)["message"]
    assert task.do("publish")["state"] == "pending_start"

    stream = api.connect()
    stream.request("GET", "/api/v1/workspaces/1/events", headers=root.headers)
    events = stream.getresponse()
    task.do("start")
    while (line := events.readline()) and b'"state":"running"' not in line:
        pass
    assert json.loads(line.removeprefix(b"data: "))["task"] == task.id
    stream.close()
    assert_arrives(source, task, table)
    source.each("insert into t values (2, 'two')", "alter table t add n int", "update t set n = 5")
    assert_arrives(source, task, table)

    def assert_monitored():
        assert [(event["subject"], event["change"]) for event in task.items("events", kind="ddl")] == [
            (table, "add_column")
        ]
        report = task.get()["report"]
        assert (report["reads"], report["inserts"], report["updates"], report["lag_seconds"]) == (1, 1, 2, 0)
        assert [(link["name"], link["state"]) for link in task.items("links")] == [(table, "streaming")]

    eventually(assert_monitored)
    assert any(
        sample["update"] and sample["memory_bytes"] and sample["checkpoints"] for sample in task.items("samples")
    )
    assert [line["message"] for line in task.items("log", search="IS COPIED")] == [f"{table} is copied"]
    assert len(root.get(f"lakes/{lake['id']}/rows", table=table)["rows"]) == 2
    assert table in [found["name"] for found in root.items(f"lakes/{lake['id']}/tables")]
    task.do("resync", tables=[table])
    wait_until(lambda: len(task.items("log", search="is copied")) == 2, "the second copy")
    assert task.verify()["state"] == "passed"

    assert root.items("tasks")[0]["actions"] == ["pause", "resync", "verify", "edit", "delete"]
    assert "Pause it first" in root.refusal("POST", f"{task.path}/reset", 409, to="now")["message"]
    task.do("pause")
    wait_until(lambda: not api.task_processes(), "the process to end")
    source.execute("insert into t values (3, 'skipped', 3)")
    task.do("reset", to="now")
    source.execute("insert into t values (4, 'taken', 4)")
    task.do("resume")
    wait_until(lambda: [row[0] for row in rows_of(task, table)] == [1, 2, 4], "the row after the reset")
    verified = task.verify()
    assert (verified["state"], verified["tables"][0]["missing"]) == ("differs", 1)
    assert task.verify(repair=True)["tables"][0]["result"] == "repaired"
    assert_arrives(source, task, table)

    assert "uses it" in root.refusal("DELETE", at, 409)["message"]
    root.call("DELETE", task.path)
    assert not api.task_processes() and not (source.is_postgres and source.slots())
    assert len(rows_of(task, table)) == 4
    root.call("DELETE", at)
    actions = [entry["action"] for entry in root.items("audit")]
    assert actions[:2] == ["deleteConnection", "deleteTask"] and actions[-1] == "createConnection"


def test_versions_keep_their_secrets_and_their_yaml_runs_as_it_is(api, root, source, calve):
    table = create_table(source)
    task = root.add_task(source.url).run()
    assert_arrives(source, task, table)
    (first,) = api.task_processes()
    plain = task.get()["definition"]
    masked = plain | {
        "tables": [{"match": "t", "steps": [{"mask": {"column": "v", "method": "hash", "secret": SALT}}]}]
    }
    saved = task.save(definition=masked, description="masked")
    assert (saved["version"], saved["production"], saved["secrets"]) == (2, 1, ["MASK_SECRET_1"])
    assert root.refusal("PUT", task.path, 409, version=1, units=2)["field"] == "version"
    assert root.refusal("PUT", task.path, units=2)["field"] == "version"
    root.call("PATCH", task.path, {"verify": {"schedule": "0 3 * * *"}, "alerts": [{"when": "failed", "notify": []}]})
    assert [(version["number"], version["production"]) for version in task.items("versions")] == [(2, False), (1, True)]
    changes = root.get(f"{task.path}/versions/2/changes")["changes"]
    assert {change["path"] for change in changes} == {"description", "definition.tables", "secrets"}
    assert api.task_processes() == [first]

    task.do("publish")
    assert "--resync" in task.wait_for("failed")["reason"]
    assert task.get()["actions"][:4] == ["start", "start_with_resync", "resume", "reset"]
    task.do("start", resync=True)
    digest = hmac.new(SALT.encode(), b"one", hashlib.sha256).hexdigest()
    wait_until(lambda: rows_of(task, table) == [(1, digest)], "the masked row")
    (process,) = api.task_processes()
    with open(f"/proc/{process}/cmdline", "rb") as arguments, open(f"/proc/{process}/environ", "rb") as environment:
        visible = arguments.read() + environment.read()
    assert f"KRB5CCNAME=FILE:{api.data}/nothing".encode() in visible
    assert b"NLS_LANG=.AL32UTF8" in visible
    stored = b"".join(path.read_bytes() for path in api.data.glob("server.db*"))
    for secret in (SALT, PASSWORD, USER_PASSWORD, root.headers["Authorization"].split()[1]):
        assert secret.encode() not in visible + stored + json.dumps([task.get(), changes]).encode()

    task.do("pause")
    wait_until(lambda: not api.task_processes(), "the process to end")
    source.execute("insert into t values (2, 'one')")
    (calve.folder / "task.yaml").write_text(root.get(f"{task.path}/versions/2/yaml")["yaml"])
    calve.run("sync", "--once", "-f", "task.yaml", env={"SOURCE_PASSWORD": PASSWORD, "MASK_SECRET_1": SALT})
    assert rows_of(task, table) == [(1, digest), (2, digest)]

    task.save(name="renamed")
    restored = task.do("versions/1/restore")
    assert restored["name"] == "renamed"
    assert (restored["version"], restored["definition"], restored["secrets"]) == (4, plain, [])
    other_lake = root.post("lakes", name="other")["id"]
    assert root.refusal("PUT", task.path, 409, version=4, lake=other_lake)["field"] == "lake"


def test_templates_and_default_policies_start_new_tasks(root, source):
    create_table(source)
    root.call("PUT", "ddl-policies", {"target": "lake", "policy": {"drop_column": "ignore", "truncate": "stop"}})
    alerts = [{"when": "lag", "above": "90s", "notify": []}]
    first = root.add_task(source.url, "订单_1", definition={"ddl": {"truncate": "apply"}}, units=2, alerts=alerts)
    root.call("PUT", "ddl-policies", {"target": "lake", "policy": {}})
    first.save(description="later")
    text = root.get(f"{first.path}/versions/2/yaml")["yaml"]
    assert all(part in text for part in ["drop_column: ignore", "truncate: apply", "memory: 1024MiB", "threads: 2"])

    template = root.post("templates", name="usual", task=first.id)
    for search in ("USU", str(template["id"]), source.name):
        assert [found["name"] for found in root.items("templates", search=search)] == ["usual"]
    assert not root.items("templates", search="nothing like it")
    second = root.post("tasks", template=template["id"], name="second")
    assert (second["units"], second["alerts"][0]["above"], second["default_ddl"]) == (2, "90s", {})
    assert second["definition"]["name"] != first.get()["definition"]["name"]
    root.call("DELETE", f"templates/{template['id']}")

    for field, value in {"name": "a b", "description": "x" * 201, "units": 257, "kind": "sharded", "lake": 99}.items():
        assert root.refusal("PUT", first.path, version=2, **{field: value})["field"] == field
    assert root.refusal("PUT", first.path, 409, version=2, name="second")["field"] == "name"
    wrong = root.refusal("PUT", first.path, version=2, definition={"runtime": {"on_bad_row": "shrug"}})
    assert wrong["field"] == "definition.runtime.on_bad_row" and wrong["message"].startswith("runtime.on_bad_row")
    assert root.get("tasks", limit=1, offset=1) | {"items": None} == {"items": None, "total": 2}


def test_tasks_wait_for_their_time_and_for_room(api, root, source):
    table = create_table(source)
    group = root.post("/resource-groups", name="small", capacity=1)["id"]
    one, two = (root.add_task(source.url, name, resource_group=group) for name in ("one", "two"))
    results = root.post("bulk", action="start", tasks=[one.id, 999])["items"]
    assert [result["error"]["code"] for result in results] == ["conflict", "not_found"]
    assert all(result["ok"] for result in root.post("bulk", action="publish", tasks=[one.id, two.id])["items"])

    at = datetime.now(UTC) + timedelta(seconds=1)
    one.do("start", at=at.isoformat())
    one.wait_for("running")
    started = next(event for event in one.items("events") if event["change"] == "starting")
    assert datetime.fromisoformat(started["time"]) >= at - timedelta(milliseconds=1)
    two.do("start")
    wait_until(lambda: "waits for room" in (two.get()["reason"] or ""), "the second task to be queued")
    assert root.items("/resource-groups")[1]["used"] == 1
    one.do("pause")
    assert_arrives(source, two, table)

    two.do("pause")
    planned = two.do("start", schedule="30 4 1 jan *")
    assert (planned["state"], planned["start_at"][4:]) == ("pending_start", "-01-01T04:30:00.000Z")
    source.execute("insert into t values (2, 'by schedule')")
    with sqlite3.connect(api.data / "server.db", timeout=30) as store:
        store.execute(
            'update tasks set start_at = 1, verify = \'{"schedule": "@daily"}\', verify_at = 1 where id = ?', [two.id]
        )
    store.close()
    assert_arrives(source, two, table)
    wait_until(lambda: two.get()["start_at"] == planned["start_at"] and not api.task_processes(), "the next turn")
    assert [found["author"] for found in two.items("verifications")] == [None]
    assert all(result["ok"] for result in root.post("bulk", action="delete", tasks=[one.id, two.id])["items"])
    assert not source.slots()


def test_a_dropped_shard_is_retired_and_a_larger_task_waits_for_room(root, source):
    create_table(source)
    with PostgresDatabase(source.server) as other:
        create_table(other)
        mask = {"mask": {"column": "v", "method": "hash", "secret": 1234567890123456789}}
        task = root.add_task(
            source.url, definition={"tables": [{"match": "t", "merge_into": "all.t", "steps": [mask]}]}
        )
        assert "1234567890123456789" not in json.dumps(task.get())
        east = {"east": task.get()["sources"]["default"]}
        west = root.post("connections", name="west", url=other.url)["id"]
        task.save(sources=east | {"west": west})
        task.run()
        wait_until(lambda: len(task.items("links", state="streaming")) == 2, "both shards")
        assert task.get()["kind"] == "sharded" and other.slots()

        task.save(sources=east, publish=True)
        wait_until(lambda: task.items("events", kind="retire"), "the shard to be retired")
        assert not other.slots() and source.slots()
        root.call("DELETE", f"connections/{west}")
    root.call("PUT", "/resource-groups/1", {"name": "default", "capacity": 2})
    root.add_task(source.url, "neighbour").run()
    task.wait_for("running")
    task.save(units=2, publish=True)
    wait_until(lambda: "waits for room" in (task.get()["reason"] or ""), "the task to be queued")
    root.call("PUT", "/resource-groups/1", {"name": "default", "capacity": 1})
    assert "too small" in task.wait_for("failed")["reason"]


def test_a_copy_alone_finishes_and_a_failure_says_why(root, source):
    table = create_table(source)
    copy = root.add_task(source.url, definition={"source": {"read": "full"}}, publish=True)
    copy.do("start")
    copy.wait_for("finished")
    assert_arrives(source, copy, table)

    broken = root.add_task(source.url.replace(PASSWORD, "wrong"), "broken", publish=True)
    findings = root.post(f"connections/{broken.get()['sources']['default']}/test")
    assert not findings["passed"] and "password" in findings["findings"][0]["message"]
    broken.do("start")
    assert "password" in broken.wait_for("failed")["reason"]
    root.call("DELETE", broken.path)


def test_killing_the_server_or_a_task_loses_nothing_and_runs_nothing_twice(api, root, source):
    source.execute("create table t (n int); alter table t replica identity full; insert into t values (0)")
    task = root.add_task(source.url).run()
    assert_arrives(source, task, "public.t")

    def write_and_check():
        source.execute("insert into t select n + 1 from t")
        assert_arrives(source, task, "public.t")
        task.wait_for("running")
        (process,) = api.task_processes()
        return process

    os.kill(write_and_check(), signal.SIGKILL)
    process = write_and_check()
    assert "signal 9" in task.items("events", kind="restart")[0]["message"]

    os.kill(process, signal.SIGSTOP)
    api.process.kill()
    api.start()
    time.sleep(1)
    assert set(api.task_processes()) <= {process} or not os.path.exists(f"/proc/{process}/fd/4")
    if process in api.task_processes():
        assert "another process" in task.get()["reason"]
        os.kill(process, signal.SIGCONT)
    process = write_and_check()

    os.kill(process, signal.SIGKILL)
    api.process.kill()
    api.start()
    write_and_check()
    assert "another server" in api.calve.run("serve", "--data", api.data, "--listen", "0", expect=1).stderr
    api.stop()
    assert not api.task_processes()
    api.start()
    write_and_check()


@pytest.mark.mysql("8.4")
def test_a_reset_to_an_earlier_place_takes_changes_again(source, task, lake, mirror):
    source.each(
        "create table t (id int primary key, n int)",
        "create table loose (n int)",
        "create table log (id int primary key)",
    )
    task.configure(tables=[{"match": "log", "write": "append"}]).once()
    earlier = task.status()["position"]
    source.each(
        "insert into t values (1, 1)",
        "update t set n = 2",
        "insert into loose values (1)",
        "insert into log values (1)",
    )
    task.once()
    task.run("reset", "--to", earlier)
    mirror.assert_syncs("t", "loose")
    assert mirror.rows("log") == [(1,), (1,)]
    assert mirror.copies() == {"t": 1, "loose": 2, "log": 1}
    task.run("reset", "--to", "no place", expect=2)


def test_a_pipeline_drives_the_server(api, source, calve):
    table = create_table(source)
    assert "calve task login" in calve.run("task", "list", expect=2).stderr
    typing = ["sh", "-c", f'echo "{USER_PASSWORD}" | "$0" "$@"']
    calve.run("task", "login", api.link(), "--user", "root", wrapper=typing)
    assert "used or outdated" in calve.run("task", "login", api.link(), "--user", "x", wrapper=typing, expect=1).stderr
    assert (calve.folder / ".config/calve/login.json").stat().st_mode & 0o777 == 0o600
    assert "you have no role in other" in calve.run("task", "list", "--workspace", "other", expect=1).stderr
    for action in ["apply", "logs"]:
        assert f"usage: calve task {action}" in calve.run("task", action, expect=2).stderr

    file = calve.folder / "task.yaml"
    url = source.url.replace(f":{PASSWORD}", "")
    file.write_text(f"""
        name: shop
        source: {{url: '{url}', password: '${{PW}}', options: {{connect_timeout: 9}}}}
        target: {{url: ./lake}}
        runtime: {{checkpoint_interval: 200ms, memory: 1GiB}}
        verify: {{schedule: '0 3 * * *', repair: true}}
    """)

    def apply():
        return calve.run("task", "apply", "-f", file, "--json", env={"PW": PASSWORD}).json()

    assert (apply()["units"], apply()["version"], apply()["verify"]["repair"]) == (2, 1, True)
    assert calve.run("task", "start", "shop").stdout == "shop: running\n"
    running = api.task_processes()
    apply()
    wait_until(lambda: f"{table} is copied" in calve.run("task", "logs", "shop").stdout, "the log")
    assert api.task_processes() == running
    assert re.search(r"^shop +whole_database +running ", calve.run("task", "list").stdout, re.MULTILINE)

    file.write_text(file.read_text().replace("200ms", "300ms"))
    assert apply()["production"] == 2
    wait_until(lambda: api.task_processes() not in ([], running), "a process for the new version")
    assert calve.run("task", "pause", "shop").stdout == "shop: paused\n"
    assert "no task other" in calve.run("task", "start", "other", expect=1).stderr
    file.write_text(file.read_text().replace("300ms", "soon"))
    assert "checkpoint_interval" in calve.run("task", "apply", "-f", file, env={"PW": PASSWORD}, expect=2).stderr


@pytest.mark.slow
def test_the_rate_of_a_trickle_holds_between_checkpoints(root, source):
    create_table(source)
    task = root.add_task(source.url, definition={"runtime": {"checkpoint_interval": "4s"}}).run()

    def rate_after_a_change():
        source.execute("update t set v = md5(random()::text)::varchar(20)")
        time.sleep(0.2)
        return task.get()["rows_per_second"] or 0

    wait_until(lambda: rate_after_a_change() and task.get()["report"]["checkpoints"] > 3, "a few checkpoints")
    rates = [rate_after_a_change() for _ in range(30)]
    assert 0 < min(rates) <= max(rates) < 20


def test_kubernetes_needs_a_pod_template_and_an_address(root, calve):
    refusal = root.refusal("POST", "/resource-groups", name="pods", capacity=1, runs_on="kubernetes")
    assert refusal["field"] == "runs_on" and "--pod-template" in refusal["message"]
    calve.env.pop("KUBERNETES_SERVICE_HOST", None)
    for template, message in [
        ("spec: {}", "it needs at least"),
        ("spec: {containers: [{image: calve}]}", "set KUBERNETES_SERVICE_HOST"),
    ]:
        (calve.folder / "pod.yaml").write_text(template)
        assert message in calve.run("serve", "--listen=0", "--pod-template=pod.yaml", expect=2).stderr
