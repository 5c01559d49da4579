"""Alerts, from the condition to the message. Chats and the phone gateway are stood in for by a loopback server."""

import base64
import hashlib
import hmac
import json
import os
import signal
import sqlite3
import xml.etree.ElementTree
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from harness.wait import wait_until
from server_support import assert_arrives

SECRET = "a signing secret"
ODD_TABLE = "<!channel> @all & </Say>\r\nBcc: x@example.com\r\n.\r\n订单"


def mac(key, message):
    return hmac.new(key.encode(), message if isinstance(message, bytes) else message.encode(), hashlib.sha256)


def notices(hooks, path="/hook"):
    return [notice for request in hooks.at(path) for notice in json.loads(request.body)["notices"]]


def told(hooks, when):
    return [notice["state"] for notice in notices(hooks) if notice["when"] == when]


def await_notices(hooks, *kinds, states=("firing",), timeout=60):
    wait_until(lambda: all(told(hooks, when) == list(states) for when in kinds), f"{states} of {kinds}", timeout)


def await_recovery(hooks, *kinds):
    await_notices(hooks, *kinds, states=("firing", "recovered"))


def test_each_channel_gets_the_text_as_text(root, source, hooks, mailbox):
    gateway = {"user": "account", "password": "token", "from": "+15550100", "to": ["+15550101", "+15550102"]}
    channels = {
        "webhook": {"secret": SECRET},
        "slack": {},
        "dingtalk": {"secret": SECRET, "url": f"{hooks.url}/dingtalk?access_token=abc"},
        "lark": {"secret": SECRET},
        "sms": gateway,
        "phone": gateway,
        "email": {"url": mailbox.url, "from": "calve@example.com", "to": ["ops@example.com", "dba@example.com"]},
    }
    for kind, more in channels.items():
        saved = root.post("channels", **{"name": kind, "type": kind, "url": f"{hooks.url}/{kind}"} | more)
        assert "url" not in saved and SECRET not in json.dumps(saved) and saved["host"].startswith("127.0.0.1:")
    hooks.answers["/sms"] = [(400, b"")]
    source.execute("create table t (id int primary key)")
    rule = {"when": "ddl", "changes": ["create_table"], "level": "critical", "notify": list(channels)}
    task = root.add_task(source.url, "订单_task", alerts=[rule]).run()
    assert_arrives(source, task, "public.t")
    source.execute(f"alter table t add n int; create table {source.quote(ODD_TABLE)} (id int primary key)")
    wait_until(lambda: len(root.items("deliveries", state="sent")) == len(channels), "every delivery")

    (error,) = [delivery["error"] for delivery in root.items("deliveries") if delivery["error"]]
    assert error.startswith("+15550101: it answered with the status 400")
    (hook,) = hooks.at("/webhook")
    payload = json.loads(hook.body)
    (notice,) = payload["notices"]
    assert hook.headers["X-Calve-Signature"] == f"sha256={mac(SECRET, hook.body).hexdigest()}"
    assert (notice["state"], notice["level"], notice["task"]) == ("firing", "critical", "订单_task")
    assert ODD_TABLE in notice["message"] and "add_column" not in notice["message"] and "\n" not in payload["text"]
    assert "&lt;!channel&gt; @all &amp;" in json.loads(hooks.at("/slack")[0].body)["text"]

    query = {name: values[0] for name, values in parse_qs(urlsplit(hooks.at("/dingtalk")[0].path).query).items()}
    assert query["access_token"] == "abc"
    assert base64.b64decode(query["sign"]) == mac(SECRET, f"{query['timestamp']}\n{SECRET}").digest()
    lark = json.loads(hooks.at("/lark")[0].body)
    assert base64.b64decode(lark["sign"]) == mac(f"{lark['timestamp']}\n{SECRET}", "").digest()
    for text in (lark["content"]["text"], json.loads(hooks.at("/dingtalk")[0].body)["text"]["content"]):
        assert "订单" in text and not {"<", "@"} & set(text)

    texts = [parse_qs(request.body.decode()) for request in hooks.at("/sms")]
    assert [(text["To"], text["Body"]) for text in texts] == [([to], [payload["text"]]) for to in gateway["to"]]
    assert hooks.at("/sms")[0].headers["Authorization"] == f"Basic {base64.b64encode(b'account:token').decode()}"
    (say,) = xml.etree.ElementTree.fromstring(parse_qs(hooks.at("/phone")[0].body.decode())["Twiml"][0])
    assert say.text == payload["text"]
    ((recipients, mail),) = mailbox.mails
    assert recipients == channels["email"]["to"] and mail["Bcc"] is None
    assert (mail["Subject"], mail.get_content()) == ("Calve [critical] 订单_task: ddl", payload["text"])


def test_wrong_channels_and_rules_are_refused(root, hooks):
    root.refusal("POST", "channels", name="x", type="webhook", url="file:///etc/passwd")
    mail = {"name": "x", "type": "email", "url": "smtp://127.0.0.1:1", "from": "a@example.com"}
    assert root.refusal("POST", "channels", **mail, to=["b@example.com> NOTIFY=NEVER"])["field"] == "to[0]"

    channel = root.post("channels", name="ops", type="lark", url=f"{hooks.url}/lark", secret=SECRET)
    path = f"channels/{channel['id']}"
    assert root.refusal("PUT", path, **channel, url="http://localhost:1/lark")["field"] == "secret"
    assert root.refusal("PUT", path, **channel, user="bot")["field"] == "user"
    assert root.refusal("POST", "channels", **mail, to=[])["field"] == "to"

    for member, value in [("above", "0s"), ("above", 86401), ("for", "30s"), ("for", 61), ("within", "5m")]:
        rule = {"when": "lag", member: value, "notify": []}
        assert root.refusal("POST", "rules", name="x", rule=rule)["field"] == f"rule.{member}"
    for member, value in [("above", 0), ("above", 21), ("within", "4m"), ("changes", [])]:
        rule = {"when": "restarts", member: value, "notify": []}
        assert root.refusal("POST", "rules", name="x", rule=rule)["field"] == f"rule.{member}"
    rule = root.post("rules", name="x", rule={"when": "lag", "above": 86400, "for": "1h", "notify": ["ops"]})
    assert root.post(f"rules/{rule['id']}/test") == {"delivered": True, "error": None}
    assert "the rule x" in root.refusal("DELETE", path, 409)["message"]


def test_the_described_settings_are_those_that_are_taken(root, hooks):
    kinds = root.get("/alert-kinds")
    schemas = root.api.description["components"]["schemas"]
    assert [kind["when"] for kind in kinds["rules"]] == schemas["Condition"]["enum"]
    assert [kind["type"] for kind in kinds["channels"]] == schemas["ChannelType"]["enum"]
    lag = {"key": "above", "default": "2m", "minimum": "1s", "maximum": "1d", "units": ["s", "m", "h"], "bare": "s"}
    assert kinds["rules"][1]["settings"][0] == lag and kinds["defaults"] == {"level": "warning", "recovery": True}
    for kind in kinds["rules"]:
        for end in ("minimum", "default", "maximum"):
            rule = {"when": kind["when"], "notify": []} | {each["key"]: each[end] for each in kind["settings"]}
            assert root.post("rule-tests", rule=rule)["error"] == "the rule notifies no channel"

    for kind in kinds["channels"]:
        values = {"url": f"{kind['schemes'][0]}://127.0.0.1:{hooks.server_port}", "to": ["b@example.com"]}
        given = {field["key"]: values.get(field["key"], "a@example.com") for field in kind["fields"]}
        saved = root.post("channels", name=kind["type"], type=kind["type"], **given)
        assert saved["secrets"] == [field["key"] for field in kind["fields"] if field["secret"]]


def test_a_test_message_keeps_to_its_channels_pace(root, hooks):
    addressed = {"from": "+15550100", "to": ["+15550101"]}
    root.post("channels", name="lark", type="lark", url=f"{hooks.url}/lark")
    root.post("channels", name="moved", type="webhook", url=f"{hooks.url}/moved")
    sms = root.post("channels", name="sms", type="sms", url=f"{hooks.url}/sms", **addressed)
    hooks.answers = {"/lark": [(200, b'{"code": 19021, "msg": "sign match fail"}')], "/moved": [(302, b"")]}
    rule = {"when": "failed", "level": "critical", "notify": ["lark", "moved", "sms", "sms"]}
    refused, moved = sorted(root.post("rule-tests", rule=rule)["error"].splitlines())
    assert refused.startswith("lark: ") and "sign match fail" in refused and "302" in moved
    assert parse_qs(hooks.at("/sms")[0].body.decode())["Body"][0].endswith("root is trying this channel")

    assert "sms: it has just had a message. Try again in" in root.post(f"channels/{sms['id']}/test")["error"]
    assert sorted(request.path for request in hooks.received) == ["/lark", "/moved", "/sms"]
    assert sorted(delivery["state"] for delivery in root.items("deliveries")) == ["failed", "failed", "sent"]
    assert root.refusal("POST", "rule-tests", rule=rule | {"notify": ["gone"]})["field"] == "rule.notify[0]"


def test_a_shared_rule_tells_of_many_tasks_in_few_messages_and_is_retried(root, source, hooks):
    root.post("channels", name="ops", type="webhook", url=f"{hooks.url}/hook")
    rule = f"rules/{root.post('rules', name='all', rule={'when': 'failed', 'notify': ['ops']})['id']}/tasks"
    first = root.add_task(source.url.replace(source.name, "missing"), publish=True).get()
    tasks = [root.post("tasks", sources=first["sources"], lake=first["lake"], publish=True)["id"] for _ in range(12)]
    root.post(rule, action="attach", tasks=tasks)
    root.post(rule, action="pause", tasks=tasks[:2])
    root.post(rule, action="resume", tasks=tasks[1:2])
    root.post(rule, action="detach", tasks=tasks[-1:])
    assert sum(task["paused"] for task in root.items(rule)) == 1
    assert [(shared["tasks"], shared["paused"]) for shared in root.items("rules")] == [(11, 1)]
    assert {task["id"] for task in root.items(rule, unattached="true") if not task["attached"]} == {
        first["id"],
        tasks[-1],
    }
    hooks.answers["/hook"] = [(503, b"")]
    root.post("bulk", action="start", tasks=tasks)
    wait_until(lambda: [found for found in root.items("deliveries") if "503" in (found["error"] or "")], "a failure")
    wait_until(lambda: len(root.items("deliveries", state="sent")) == 10, "the retry")
    del hooks.received[0]
    assert sorted(notice["task_id"] for notice in notices(hooks)) == tasks[1:-1]
    assert len(hooks.received) <= 4 and len(root.items("alerts", open="true")) == 10


@pytest.mark.slow
def test_a_paused_rule_does_not_fire(root, source, hooks):
    root.post("channels", name="hook", type="webhook", url=f"{hooks.url}/hook")
    loud, quiet = ({"when": "failed", "level": level, "notify": ["hook"]} for level in ("critical", "warning"))
    task = root.add_task(source.server.url("missing"), alerts=[loud | {"paused": True}, quiet], publish=True)
    task.do("start")
    await_notices(hooks, "failed")
    assert [alert["rule"]["level"] for alert in root.items("alerts")] == ["warning"]

    task.save(alerts=[loud, quiet | {"paused": True}])
    wait_until(
        lambda: [alert["rule"]["level"] for alert in root.items("alerts", open="true")] == ["critical"], "the swap"
    )


@pytest.mark.slow
def test_the_log_of_a_paused_task_is_still_watched(api, root, source, hooks):
    root.post("channels", name="hook", type="webhook", url=f"{hooks.url}/hook")
    source.execute("create table t (id int primary key, n int); insert into t values (1, 1)")
    task = root.add_task(source.url, alerts=[{"when": "retained_log", "above": "100MiB", "for": 0, "notify": ["hook"]}])
    assert_arrives(source, task.run(), "public.t")
    task.do("pause")
    with closing(sqlite3.connect(api.data / "server.db", timeout=30, isolation_level=None)) as store:
        wait_until(lambda: store.execute("select retained_log_bytes from tasks").fetchall() != [(None,)], "a measure")
        assert not root.items("alerts")
        for _ in range(8):
            source.execute("select pg_logical_emit_message(false, 'test', 'x'); select pg_switch_wal()")
        store.execute("update tasks set since = since - 60000, retained_at = retained_at - 60000")
    await_notices(hooks, "retained_log", timeout=30)
    assert task.get()["state"] == "paused" and not api.task_processes()

    def has_moved_on():
        source.each("checkpoint", "update t set n = n + 1")
        return told(hooks, "retained_log") == ["firing", "recovered"]

    task.do("resume")
    wait_until(has_moved_on, "the slot to move on")


@pytest.mark.slow
def test_every_kind_fires_and_recovers(api, root, source, hooks, mailbox):
    root.post("channels", name="hook", type="webhook", url=f"{hooks.url}/hook")
    root.post("channels", name="mail", type="email", url=mailbox.url, to=["b@example.com"], **{"from": "a@example.com"})
    source.execute("create table t (id int primary key, n bigint); insert into t values (1, 1)")
    rules = [
        {"when": "failed"},
        {"when": "lag", "above": 5, "for": 1},
        {"when": "restarts", "above": 1, "within": "5m"},
        {"when": "ddl", "changes": ["add_column"], "for": "5s"},
        {"when": "bad_rows", "for": "5s"},
        {"when": "blocked"},
        {"when": "retained_log", "above": "200MiB", "for": 0},
        {"when": "verify"},
    ]
    definition = {"tables": [{"match": "t", "types": {"n": "int"}}], "runtime": {"on_bad_row": "divert"}}
    definition["ddl"] = {"truncate": "stop"}
    task = root.add_task(
        source.url, definition=definition, alerts=[rule | {"notify": ["hook", "mail"]} for rule in rules]
    )
    task.run()
    wait_until(lambda: task.items("links", state="streaming"), "the copy")

    source.execute("alter table t add m int; insert into t values (2, 1e12); create table loose (n int)")
    await_notices(hooks, "blocked")
    source.execute("alter table loose replica identity full")
    await_recovery(hooks, "ddl", "bad_rows", "blocked")
    assert [json.loads(row["key"]) for row in root.get(f"{task.path}/bad-rows")["rows"]] == [{"id": 2}]

    task.do("pause")
    wait_until(lambda: not api.task_processes(), "the process to end")
    source.execute("update t set m = 7, n = id")
    assert task.verify()["state"] == "differs"
    await_notices(hooks, "verify")
    task.do("resume")
    task.wait_for("running")
    assert task.verify()["state"] == "passed"
    await_recovery(hooks, "verify")

    for _ in range(2):
        (process,) = api.task_processes()
        os.kill(process, signal.SIGKILL)
        wait_until(lambda gone=process: api.task_processes() not in ([], [gone]), "a new process")
        task.wait_for("running")
    await_notices(hooks, "restarts")
    with sqlite3.connect(api.data / "server.db", timeout=30) as store:
        store.execute("update samples set time = time - 600000 where step = 5")
    store.close()
    await_recovery(hooks, "restarts")

    # A copy waits for a transaction that has written, and the slot keeps its log for one.
    with source.connect() as holder, holder.cursor() as cursor:
        cursor.execute("begin; insert into t values (3, 3)")
        for _ in range(16):
            source.execute("select pg_logical_emit_message(false, 'test', 'x'); select pg_switch_wal()")
        task.do("resync", tables=["t"])
        await_notices(hooks, "retained_log", "lag", timeout=150)
        cursor.execute("commit")

    def has_moved_on():
        source.each("checkpoint", "update t set m = m + 1 where id = 1")
        return told(hooks, "retained_log") == ["firing", "recovered"]

    wait_until(has_moved_on, "the slot to move on")
    await_recovery(hooks, "lag")

    source.execute("truncate t")
    await_notices(hooks, "failed")
    task.save(definition=task.get()["definition"] | {"ddl": {}}, publish=True)
    task.do("resume")
    await_recovery(hooks, "failed")

    for when in ("cpu", "memory"):
        shared = root.post("rules", name=when, rule={"when": when, "above": "0%", "for": 0, "notify": ["hook", "mail"]})
        root.post(f"rules/{shared['id']}/tasks", action="attach", tasks=[task.id])
        await_notices(hooks, when)
        root.call("PUT", f"rules/{shared['id']}", shared | {"rule": shared["rule"] | {"above": 500}})
        await_recovery(hooks, when)

    wait_until(lambda: not root.items("deliveries", state="waiting"), "the mails")
    mailed = "".join(mail.get_content() for _, mail in mailbox.mails)
    for when in [rule["when"] for rule in rules] + ["cpu", "memory"]:
        assert [mailed.count(f"[{state}] shop: {when}.") for state in ("warning", "recovered")] == [1, 1]
    assert not root.items("alerts", open="true")
