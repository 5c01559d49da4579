"""Who may do what on a server, and what a task that comes through the API cannot reach."""

import json
import re
import socket
import sqlite3
import ssl
import subprocess

import pytest

from harness.api import USER_PASSWORD, Api, Client, ServedTask
from harness.checkout import schemathesis_binary
from harness.server import PASSWORD
from harness.wait import wait_until

RANKS = ["anyone", "user", "viewer", "editor", "admin", "administrator"]
# Written out here, so that a route cannot lower its own bar unnoticed.
OPEN = {"getHealth", "getDescription", "setUp", "logIn", "getLogin"}
FOR_USERS = {"getDrivers", "getSettings", "listResourceGroups", "listWorkspaces", "getMe", "logOut", "changePassword"}
FOR_USERS |= {"listTokens", "createToken", "deleteToken", "getAlertKinds", "getTaskWords"}
FOR_ADMINS = {"renameWorkspace", "saveMember", "removeMember", "listAudit", "saveDdlPolicy"}
READS_FOR_EDITORS = {"listSourceSchemas", "listSourceTables", "sampleSource", "listLakeTables", "sampleLake"}
READS_FOR_EDITORS |= {"describeLakeTable", "listBadRows"}


def operations(api):
    for path, methods in api.description["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def least_role(method, path, name):
    if name in OPEN | FOR_USERS:
        return "anyone" if name in OPEN else "user"
    if not path.startswith("/workspaces/") or name == "deleteWorkspace":
        return "administrator"
    return (
        "admin" if name in FOR_ADMINS else "viewer" if method == "GET" and name not in READS_FOR_EDITORS else "editor"
    )


def fill(path, workspace, number):
    return re.sub(r"{\w+}", str(number), path.replace("{workspace}", str(workspace)))


def status_of(client, method, path, body=None):
    """A stream is left as soon as it has answered."""
    connection = client.api.connect()
    headers = client.headers | {"Content-Type": "application/json"}
    connection.request(method, f"/api/v1{path}", None if method == "GET" else json.dumps(body), headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_every_operation_asks_for_its_role(api, root):
    root.post("/workspaces", name="other")
    callers = {
        "anyone": Client(api),
        "user": Client(api, root.headers, workspace=2).add_user("stranger", "admin"),
        **{role: root.add_user(role, role) for role in ("viewer", "editor", "admin")},
        "administrator": root,
    }
    for method, path, operation in operations(api):
        name = operation["operationId"]
        needed = least_role(method, path, name)
        assert operation["x-role"] == needed, name
        for role, client in callers.items():
            if RANKS.index(role) >= RANKS.index(needed) and name in ("logOut", "deleteWorkspace"):
                continue
            status = status_of(client, method, fill(path, 1, 999), {"no such field": 1})
            if RANKS.index(role) >= RANKS.index(needed):
                assert status in (200, 404, 422), (name, role)
            else:
                is_hidden = role == "user" and path.startswith("/workspaces/")
                assert status == (401 if role == "anyone" else 404 if is_hidden else 403), (name, role)
    assert {entry["status"] for entry in root.items("audit", search="viewer deleteTask")} == {403}


def test_nothing_of_one_workspace_is_reached_through_another(api, root, source, hooks):
    task = root.add_task(source.url, publish=True)
    theirs = {"tasks": task.id, "connections": task.get()["sources"]["default"], "lakes": task.get()["lake"]}
    theirs["channels"] = root.post("channels", name="ops", type="webhook", url=hooks.url)["id"]
    theirs["rules"] = root.post("rules", name="rule", rule={"when": "failed", "notify": ["ops"]})["id"]
    theirs["templates"] = root.post("templates", name="usual", task=task.id)["id"]
    root.post("/workspaces", name="other")
    stranger = Client(api, root.headers, workspace=2).add_user("stranger", "admin")
    bodies = {
        "saveConnection": {"name": "x", "url": source.url},
        "saveChannel": {"name": "x", "type": "webhook"},
        "saveSharedRule": {"name": "x", "rule": {"when": "failed", "notify": []}},
        "saveLake": {"name": "x"},
        "tryConnection": {"name": "x", "url": source.url},
        "tryLake": {"name": "x"},
        "saveTemplate": {"name": "x"},
        "attachRule": {"action": "attach", "tasks": []},
        "resetTask": {"to": "now"},
    }
    for method, path, operation in operations(api):
        kind = path.split("/")[3] if path.count("/") > 2 else None
        wanted = fill(path.replace("{number}", "1"), 2, theirs.get(kind))
        if kind in theirs and "{id}" in path:
            query = "?table=t" if operation["operationId"].startswith(("sample", "describe")) else ""
            assert status_of(stranger, method, wanted + query, bodies.get(operation["operationId"], {})) == 404, path
        elif method == "GET" and kind in [*theirs, "alerts", "deliveries"]:
            assert stranger.get(wanted) == {"items": [], "total": 0}

    own = stranger.add_task(source.url)
    for field, value in {"sources": {"default": theirs["connections"]}, "lake": theirs["lakes"]}.items():
        assert "no such" in stranger.refusal("PUT", own.path, version=1, **{field: value})["message"]
    assert stranger.refusal("POST", "tasks", template=theirs["templates"])["field"] == "template"
    assert stranger.refusal("POST", "templates", name="x", task=task.id)["field"] == "task"
    assert (
        stranger.refusal("PATCH", own.path, alerts=[{"when": "failed", "notify": ["ops"]}])["field"]
        == "alerts[0].notify[0]"
    )
    assert (
        stranger.refusal("PATCH", own.path, 403, owner=root.add_user("local", "editor").get("/me")["id"])["field"]
        == "owner"
    )
    stranger.refusal("POST", "previews", 404, task=task.id)
    stranger.refusal("POST", "step-trials", 404, task=task.id, draft={})
    assert not stranger.post("bulk", action="delete", tasks=[task.id])["items"][0]["ok"]
    rule = stranger.post("rules", name="rule", rule={"when": "failed", "notify": []})["id"]
    assert stranger.refusal("POST", f"rules/{rule}/tasks", action="attach", tasks=[task.id])["field"] == "tasks[0]"
    assert stranger.refusal("POST", "lakes", name="theirs", url=str(task.lake))["field"] == "url"
    assert not hooks.received


def test_an_owner_must_be_allowed_to_use_the_connections(root, source):
    source.execute("create table t (id int primary key)")
    ann, bob = root.add_user("first", "editor"), root.add_user("second", "editor")
    first, second = ann.get("/me")["id"], bob.get("/me")["id"]
    task = ann.add_task(source.url).run()
    path = f"connections/{task.get()['sources']['default']}"
    connection = root.get(path)
    assert ann.refusal("PUT", path, 403, **connection | {"users": [first]})["field"] == "users"
    root.call("PUT", path, connection | {"users": [first]})
    assert root.refusal("PUT", path, 409, **connection)["field"] == "revision"
    assert [user.items("connections")[0]["may_use"] for user in (root, ann, bob)] == [True, True, False]

    assert "owner is not allowed" in ann.refusal("PATCH", task.path, 403, owner=second)["message"]
    for method, where in [
        ("POST", f"{task.path}/pause"),
        ("DELETE", task.path),
        ("GET", f"{path}/tables"),
        ("DELETE", path),
    ]:
        bob.call(method, where, expect=403)
    own = {"default": bob.post("connections", name="mine", url=source.url)["id"]}
    bob.refusal("PUT", task.path, 403, version=1, sources=own, owner=second, publish=True)
    bob.refusal("POST", "previews", 403, task=task.id, draft={"sources": own, "owner": second})
    bob.refusal("POST", f"{task.path}/versions/1/restore", 403)
    rule = bob.post("rules", name="rule", rule={"when": "failed", "notify": []})["id"]
    bob.refusal("POST", f"rules/{rule}/tasks", 403, action="detach", tasks=[task.id])
    assert not bob.post("bulk", action="delete", tasks=[task.id])["items"][0]["ok"]
    assert [entry["status"] for entry in root.items("audit", search="second deleteTask")] == [403, 403]
    for url in (task.lake, task.lake / "public", task.lake.parent):
        bob.refusal("POST", "lakes", 409, name="the same", url=str(url))
    lake = f"lakes/{task.get()['lake']}"
    assert "cannot move" in root.refusal("PUT", lake, 409, name="moved", url=f"{task.lake}-new")["message"]
    draft = {"sources": task.get()["sources"], "lake": bob.post("lakes", name="mine")["id"], "owner": first}
    assert "you are not allowed" in bob.refusal("POST", "tasks", 403, **draft)["message"]
    bob.refusal("POST", "previews", 403, draft=draft)
    bob.refusal("POST", "step-trials", 403, draft=draft, table="public.t")

    root.call("PUT", path, root.get(path) | {"users": [second]})
    served = ServedTask(root, task.id, task.lake)
    assert "owner is not allowed" in served.wait_for("failed")["reason"]
    root.call("PATCH", task.path, {"owner": second})
    root.post(f"{task.path}/resume")
    served.wait_for("running")
    root.post("members", name="second", role="viewer")
    assert "owner is not allowed" in served.wait_for("failed")["reason"]
    assert "owns tasks" in root.refusal("DELETE", f"/users/{second}", 409)["message"]


@pytest.mark.slow
def test_only_those_who_may_see_rows_are_told_their_values(api, root, source):
    secret = "4111-1111"
    source.execute(f"create table t (id text primary key, n numeric(5)); insert into t values ('{secret}', 'NaN')")
    viewer, outsider, insider = (root.add_user(*who) for who in [("v", "viewer"), ("o", "editor"), ("i", "editor")])
    stream = api.connect()
    stream.request("GET", "/api/v1/workspaces/1/events", headers=viewer.headers)
    events = stream.getresponse()
    rules = [{"when": when, "notify": []} for when in ("failed", "blocked")]
    blocked = root.add_task(source.url, alerts=rules, publish=True)
    failed = root.add_task(source.url, "once", alerts=rules, definition={"source": {"read": "full"}}, publish=True)
    for task in (blocked, failed):
        path = f"connections/{task.get()['sources']['default']}"
        root.call("PUT", path, root.get(path) | {"users": [insider.get("/me")["id"]]})
        task.do("start")
    reason = failed.wait_for("failed")["reason"]  # which could as well be a database's error about a value
    wait_until(lambda: {blocked.id, failed.id} <= {alert["task"] for alert in root.items("alerts")}, "both alerts")
    verification = blocked.verify()["id"]
    root.post("lakes", name="last")
    live = b""
    while live.count(b"createLake") < 3:
        live += events.readline()
    stream.close()
    assert b"event: log" in live and b"event: alert" in live and secret.encode() not in live

    quoting = {f"{failed.path}/log", f"{blocked.path}/log", f"{blocked.path}/links"}
    quoting.add(f"{blocked.path}/verifications/{verification}/tables")
    parts = ("", "/log", "/events", "/links", "/verifications", "/samples")
    paths = quoting | {"tasks", "alerts", "deliveries"}
    paths |= {task.path + part for task in (blocked, failed) for part in parts}

    def telling(user, text):
        return {path for path in paths if json.dumps(text)[1:-1] in json.dumps(user.get(path))}

    assert telling(insider, secret) >= quoting
    assert telling(insider, reason) >= {"tasks", failed.path, f"{failed.path}/events"}
    assert insider.items(f"{blocked.path}/log", search=secret)
    for user in (viewer, outsider):
        assert telling(user, secret) == telling(user, reason) == set()
        assert user.items(f"{blocked.path}/log", search=secret) == []
        assert user.items(f"{failed.path}/events", search=reason[:20]) == []


@pytest.mark.slow
def test_a_connection_guards_what_a_task_read_from_it_after_it_is_replaced(root, source):
    secret = "4111-1111"
    source.execute(f"create table t (id text primary key, n numeric(5)); insert into t values ('{secret}', 'NaN')")
    outsider = root.add_user("o", "editor")
    task = root.add_task(source.url, publish=True)
    path = f"connections/{task.get()['sources']['default']}"
    root.call("PUT", path, root.get(path) | {"users": []})
    task.do("start")
    wait_until(lambda: root.items(f"{task.path}/log", search=secret), "the bad row")
    task.do("pause")
    task.save(sources={"default": root.post("connections", name="open", url=source.url)["id"]})
    task.do("publish")

    for shown in ("tasks", task.path, f"{task.path}/log", f"{task.path}/links"):
        assert secret not in json.dumps(outsider.get(shown))
    assert outsider.items("tasks")[0]["actions"] == []
    assert "guards what the task" in json.dumps(root.call("DELETE", path, expect=409))
    root.call("PUT", path, {key: value for key, value in root.get(path).items() if key != "users"})
    assert outsider.items(f"{task.path}/log", search=secret)
    root.call("DELETE", path)


def test_a_task_reaches_nothing_of_the_machine(calve, source, tmp_path):
    source.execute("create table t (id int primary key)")
    (tmp_path / "certificates").mkdir()
    (tmp_path / "certificates" / "link").symlink_to(tmp_path / "data")
    api = Api(calve, "--certificates", tmp_path / "certificates").start(env={"PGPASSWORD": PASSWORD, "LEAK": "leak"})
    root = api.set_up()
    editor = root.add_user("editor", "editor")
    task = editor.add_task(source.url)
    bare = source.url.replace(f":{PASSWORD}", "")
    key = str(api.data / "server.key")

    for definition in [
        {"source": {"include": ["${LEAK}"]}},
        {"tables": [{"match": "t", "steps": [{"assign": {"x": f"'${{file:{key}}}'"}}]}]},
        {"tables": [{"match": "t", "steps": [{"assign": {"secret": "'${LEAK}'"}}]}]},
        {"tables": [{"match": "t", "steps": [{"mask": {"column": "id", "method": "hash", "secret": "${LEAK}"}}]}]},
        {"tables": [{"match": "t", "steps": [{"assign": {"a" * 95 + ".maskx": {"secret": "${LEAK}"}}}]}]},
        {"source": {"options": {"passfile": key}}},
        {"source.options": {"passfile": key}},
        {"target": {"url": str(tmp_path)}},
        {"runtime": {"memory": "1TiB"}},
    ]:
        assert editor.refusal("PUT", task.path, version=1, definition=definition)["field"].startswith(
            ("definition", "secrets")
        )
    for url in [
        f"{bare}?passfile={key}",
        f"{bare}?host=/tmp",
        f"{bare}?%68ost=/tmp",
        "postgres:///db",
        "postgres://%2Ftmp/db",
        "postgres://:5432/db",
        "host=/tmp",
        "mysql://root@localhost/db?socket=/tmp/mysql.sock",
        *(f"SQLServer://{user}127.0.0.1/db" for user in ("", "@", "%00@", "%20@")),
        *(f"oracle://{user}127.0.0.1/db" for user in ("", "%2F@", "[other]@")),
    ]:
        assert editor.refusal("POST", "connections", name="x", url=url)["field"] == "url", url
    for name, value in [
        ("options.service", "x"),
        ("options.plugin.library.paths", "x"),
        ("options.sasl.mechanism", "GSSAPI"),
        ("options.sslkey", key),
        ("options.sslkey", f"{tmp_path}/certificates/link/server.key"),
        ("options.sslkey", f"{tmp_path}/certificates/../data/server.key"),
        ("include", "x"),
        ("registry_ca", key),
    ]:
        assert (
            editor.refusal("POST", "connections", name="x", url=bare, settings={name: value})["field"]
            == f"settings.{name}"
        )
    editor.post(
        "connections", name="tls", url=bare, settings={"options.sslrootcert": f"{tmp_path}/certificates/ca.pem"}
    )
    for url in ("oracle://c%23%23calve@127.0.0.1/db", "sqlserver://%C3%A9mile@127.0.0.1/db"):
        editor.post("connections", name=url[:6], url=url)
    for password in (None, "${PGPASSWORD}"):
        saved = editor.post("connections", name=str(password), url=bare, password=password)
        assert not editor.post(f"connections/{saved['id']}/test")["passed"]

    path = f"connections/{task.get()['sources']['default']}"
    moved = editor.get(path) | {"url": bare.replace("127.0.0.1", "localhost")}
    assert editor.refusal("PUT", path, **moved)["field"] == "password"
    assert editor.call("PUT", path, editor.get(path) | {"name": "renamed"})["secrets"] == ["password"]
    assert editor.post(f"{path}/test")["passed"]

    allowed = tmp_path / "allowed"
    allowed.mkdir()
    (allowed / "out").symlink_to(tmp_path / "elsewhere")
    editor.refusal("POST", "lakes", name="x", url=str(allowed / "lake"))
    root.call("PUT", "/settings", {"lake_folders": [str(allowed)]})
    editor.post("lakes", name="allowed", url=str(allowed / "lake"))
    for url in [
        f"{allowed}/../x",
        f"{allowed}/out/x",
        f"{allowed}-not",
        f"file://{tmp_path}",
        "lake",
        "~/lake",
        str(api.data),
    ]:
        root.refusal("POST", "lakes", name="x", url=url)
    editor.refusal("POST", "lakes", 403, name="x", settings={"catalog.uri": f"sqlite:///{api.data}/server.db"})
    editor.refusal("POST", "lakes", 403, name="x", machine_credentials=True)
    api.stop()


def test_logins_are_guarded(api):
    link = api.link()
    anyone = Client(api)
    assert anyone.get("/health")["needs_setup"]
    anyone.refusal("POST", "/setup", 403, token="calve_guess", name="root", password=USER_PASSWORD)
    assert (
        anyone.refusal("POST", "/setup", token=link.partition("#")[2], name="root", password="short")["field"]
        == "password"
    )
    root = api.set_up()
    with sqlite3.connect(api.data / "server.db") as store:
        assert store.execute("select password from users").fetchone()[0].startswith("$argon2id$")
    store.close()
    assert {path.stat().st_mode & 0o077 for path in [api.data, *api.data.glob("server.*")]} == {0}

    browser = Client(api)
    browser.log_in(name="root", password=USER_PASSWORD)
    assert {"HttpOnly", "SameSite=Strict"} <= set(browser.response.headers["Set-Cookie"].split("; "))
    Client(api, {"Cookie": browser.headers["Cookie"]}).refusal("POST", "/workspaces", 403, name="forged")
    for header in ({"Origin": "http://example.com"}, {"Origin": "null"}, {"Host": "example.com"}):
        Client(api, browser.headers | header).refusal("POST", "/workspaces", 403, name="forged")
    Client(api, browser.headers | {"Origin": api.url}).post("/workspaces", name="ours")
    assert api.send("POST", "/login", b"{}", {"Content-Type": "text/plain"})[0].status == 415
    for body in (b"{", b'{"name": 1, "name": 2}', b'{"name": "\\u0000"}', b"[" * 100000, b"\xff"):
        assert api.send("POST", "/login", body, {"Content-Type": "application/json"})[0].status == 400
    with socket.create_connection(("127.0.0.1", int(api.url.rpartition(":")[2])), 30) as raw:
        raw.sendall(b"POST /api/v1/login HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n")
        assert raw.recv(100).startswith(b"HTTP/1.1 413")

    editor = root.add_user("editor", "editor")
    number = editor.get("/me")["id"]
    for _ in range(5):
        anyone.refusal("POST", "/login", 401, name="editor", password="a wrong password")
    anyone.refusal("POST", "/login", 429, name="EDITOR", password=USER_PASSWORD)
    root.call("PATCH", f"/users/{number}", {"disabled": True})
    editor.call("GET", "/me", expect=401)
    assert "last administrator" in root.refusal("PATCH", "/users/1", 409, administrator=False)["message"]

    root.call("PUT", "/me/password", {"current": USER_PASSWORD, "password": "another long password"})
    browser.call("GET", "/me", expect=401)
    root.call("DELETE", f"/me/tokens/{root.items('/me/tokens')[0]['id']}")
    root.call("GET", "/me", expect=401)


def test_tls_and_the_key_of_the_store(calve, tmp_path):
    certificate, key = tmp_path / "server.pem", tmp_path / "server-key.pem"
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-subj",
            "/CN=test",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-out",
            certificate,
            "-keyout",
            key,
        ],
        check=True,
        capture_output=True,
    )
    api = Api(calve, "--tls-cert", certificate, "--tls-key", key, "--host", "calve.test").start()
    api.tls = ssl.create_default_context(cafile=certificate)
    api.set_up()
    browser = Client(api, {"Host": "calve.test"}).log_in(name="root", password=USER_PASSWORD)
    assert "Secure" in browser.response.headers["Set-Cookie"]
    api.stop()

    serve = ["serve", "--listen", "0", "--data", api.data]
    (tmp_path / "other.key").write_text("ab" * 32)
    assert "is not the key" in calve.run(*serve, "--key-file", tmp_path / "other.key", expect=1).stderr
    (tmp_path / "other.key").write_text("ab" * 31)
    assert "64 hexadecimal digits" in calve.run(*serve, "--key-file", tmp_path / "other.key", expect=2).stderr
    with sqlite3.connect(api.data / "server.db") as store:
        store.execute("pragma user_version = 1000")
    store.close()
    assert "later version" in calve.run(*serve, expect=1).stderr


@pytest.mark.slow
def test_generated_requests_never_fail_the_server(api, root, source, hooks, tmp_path):
    """Operations that save an address run apart from those that connect, so only this test's servers are ever asked."""
    source.execute("create table t (id int primary key)")
    task = root.add_task(source.url, publish=True)
    root.post("channels", name="ops", type="webhook", url=hooks.url)
    root.post("rules", name="rule", rule={"when": "failed", "notify": ["ops"]})
    root.post("templates", name="usual", task=task.id)
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.workspace" = 1\n')
    saves_address = "(create|save)(Connection|Lake|Channel)"
    connects_to_any_address = "try(New)?(Connection|Lake)"
    ends_the_run = "logOut|deleteToken|changeUser|deleteUser|deleteWorkspace|followWorkspace"

    def run(client, *selection):
        command = [schemathesis_binary(), "run", f"{api.url}/api/v1/openapi.json", "--no-color", "--seed", "1"]
        command += ["--checks", "not_a_server_error,response_schema_conformance", "--phases", "coverage,fuzzing"]
        command += ["--max-examples", "15", "--header", f"Authorization: {client.headers['Authorization']}", *selection]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0 and "passed" in result.stdout, result.stdout[-8000:] + result.stderr

    run(root, "--exclude-operation-id-regex", f"^({saves_address}|{connects_to_any_address}|{ends_the_run})$")
    for left in root.items("tasks", limit=1000):
        root.call("DELETE", f"tasks/{left['id']}", force="true")
    run(root, "--include-operation-id-regex", f"^{saves_address}$")
