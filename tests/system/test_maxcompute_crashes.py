"""MaxCompute as a target through kills, takeovers, lost answers and random schema changes, against the stand-in."""

# ruff: noqa: F811
import json
import random
import time

import pytest

import target_scenarios as scenarios
from harness.bank import Bank
from harness.calve import KILLED
from harness.churn_judge import RULES
from harness.history import assert_replays_to_source
from harness.maxcompute.exchange import Answer
from harness.maxcompute.project import PYODPS
from harness.maxcompute.tables import Column
from harness.maxcompute.tunnel import WORKERS
from harness.wait import wait_until
from maxcompute_support import project, service, task  # noqa: F401
from replica_support import copies, rejects

ROUTED = "odps-tunnel-routed-server"
COMMITTING = ["target.applied:2", "target.committed:2", "target.session_committed", "target.settled"]
COPYING = ["copy.chunk_sealed:2", "copy.replayed", "target.half_settled"]
LOGGED = [{"match": "log", "write": "changelog", "partition_by": ["odd"]}]


def audit(bank, project):
    """Each table shows whole transactions."""
    for table in set(bank.tables) & set(project.tables()):
        bank.audit_rows(table[1], project.rows(table), table[1])


def create_pair(source):
    for table in ("t", "log"):
        source.execute(f"create table {table} (id serial primary key, odd bool, n int)")


def change_pair(source):
    for table in ("t", "log"):
        source.execute(f"update {table} set n = n + 1; insert into {table} (odd, n) values (true, 0), (false, 0)")


def assert_pair_is_right(source, project):
    """The changelog would show a row that came twice."""
    project.assert_equal(source, "t")
    assert_replays_to_source(source, project, "public.log", ["id"], PYODPS)


def test_a_kill_at_each_step_of_a_commit(source, task, project):
    create_pair(source)
    task.configure(tables=LOGGED).once()
    for fault in COMMITTING:
        change_pair(source)
        task.once(fault=fault.removesuffix(":2"), expect=KILLED)
        task.once()
    assert_pair_is_right(source, project)
    assert (len(project.rows("log")), copies(task)) == (8 + 12, {1})


@pytest.mark.slow
@pytest.mark.threaded
@pytest.mark.every_source(without="gtid", slow=True)
def test_the_bank_balances_through_kills(source, task, project):
    bank = Bank(source, seed=1, accounts=600, tiring=True)
    task.set("source.copy.chunk_size=8KiB", "source.copy.rate=4000")
    with bank:
        for fault in [*COPYING, *COMMITTING]:
            task.start(interval="100ms", fault=fault).wait(expect=KILLED)
            audit(bank, project)
        task.run("resync", "--table", "accounts")
        task.start(interval="100ms", fault="copy.published").wait(expect=KILLED)
        audit(bank, project)
        sync = task.start(interval="100ms")
        task.wait_for_state(f"{source.schema}.accounts", "streaming")
        task.run("verify")
        sync.stop()
    task.once()
    project.assert_equal(source)
    assert project.work_tables() == []


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["target.applied", "target.committed", "target.session_committed"])
def test_an_owner_that_froze_in_a_commit_changes_nothing_later(source, task, project, fault):
    create_pair(source)
    task.configure(tables=LOGGED).once()
    change_pair(source)
    old = task.start(interval="100ms", fault=f"{fault}:1:stop")
    old.wait_until_frozen()
    for _ in range(2):
        change_pair(source)
        task.once("--take-over")
    old.thaw()
    assert "taken over" in old.wait(expect=1).stderr
    assert_pair_is_right(source, project)


def forget_sessions(service, table=None):
    """An upload says that it has expired, and an upsert is not found."""
    sessions = service.tunnel.sessions
    for session in [session for session in sessions.values() if table in {None, session.table.name}]:
        session.status = "expired"
        if session.table.key:
            del sessions[session.id]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "forgotten"), [("target.committed", None), ("target.committed", "log"), ("target.settled", None)]
)
def test_sessions_that_the_service_forgets_lose_and_double_no_history(source, task, project, service, fault, forgotten):
    names = ["t", "log", "added", "soft"]
    for name in names:
        source.execute(f"create table {name} (id int primary key, odd bool, n int)")
        source.execute(f"insert into {name} values (1, true, 0)")
    task.configure(tables=[*LOGGED, {"match": "added", "write": "append"}, {"match": "soft", "write": "soft_delete"}])
    task.once()
    for name in names:
        source.execute(f"insert into {name} values (2, false, 0), (3, true, 0)")
        source.execute(f"update {name} set n = 1; delete from {name} where id = 2")
    task.once(fault=fault, expect=KILLED)
    forget_sessions(service, forgotten)
    for name in names:
        source.execute(f"update {name} set n = 2 where id = 3")
    assert "goes back to the one before" in task.once().stderr
    assert_pair_is_right(source, project)
    assert len(project.rows("log")) == 8
    added = [(1, 0), (1, 1), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2)]
    assert sorted(project.rows("added", only="id, n").rows) == added
    marked = [(1, 1, False), (2, 1, True), (3, 2, False)]
    assert sorted(project.rows("soft", only="id, n, `_calve_deleted`").rows) == marked
    assert copies(task) == {1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "forgotten"),
    [
        ("target.committed", "calve_meta_shop__rejects"),
        ("target.committed", "t"),
        ("target.session_committed", "calve_meta_shop__rejects"),
        ("target.settled", None),
    ],
)
def test_diverted_rows_stand_once_whichever_session_is_forgotten(source, task, project, service, fault, forgotten):
    names = ["t", "log", "all_bad"]
    for name in names:
        source.execute(f"create table {name} (id int primary key, n numeric(3)); insert into {name} values (1, 'NaN')")
    rules = [{"match": name, "write": "append"} for name in names[1:]]
    task.configure(name="shop", tables=rules).set("runtime.on_bad_row=divert").once()
    source.each(*(f"insert into {name} values (2, 'NaN')" for name in names))
    source.each(*(f"insert into {name} values (3, 3)" for name in names[:2]))
    task.once(fault=fault, expect=KILLED)
    forget_sessions(service, forgotten)
    assert "goes back to the one before" in task.once().stderr
    diverted = sorted((row["table"], json.loads(row["key"])["id"]) for row in rejects(task, project))
    assert diverted == sorted((f"default.public.{name}", id_) for name in names for id_ in (1, 2))
    assert [project.rows(name).column("id") for name in names] == [[3], [3], []]
    assert {table["rejected"] for table in task.status()["tables"]} == {2}
    assert copies(task) == {1}


@pytest.mark.slow
def test_diverted_rows_that_are_tried_again_survive_a_forgotten_session(source, task, project, service):
    source.execute("create table t (id int primary key, s text); insert into t values (1, null), (2, 'b')")
    delta = "tblproperties ('transactional'='true')"
    project.execute(f"create table t (id int not null, s string not null, primary key (id)) {delta}")
    task.set("runtime.on_bad_row=divert", "target.existing=adopt").once()
    assert len(rejects(task, project)) == 1
    service.rest.tables["t"].columns[1] = Column("s", "string")
    task.run("resync", "--rejects")
    task.once(fault="target.committed", expect=KILLED)
    forget_sessions(service, "t")
    task.once()
    project.assert_equal(source)


@pytest.mark.slow
def test_a_forgotten_session_of_a_table_that_is_being_rebuilt_loses_nothing(source, task, project, service):
    create_pair(source)
    change_pair(source)
    task.configure(tables=LOGGED).once()
    source.execute("alter table t drop column odd; insert into t (n) values (7); alter table log add m int")
    source.execute("insert into log (odd, n, m) values (true, 1, 2)")
    task.once(fault="target.committed", expect=KILLED)
    forget_sessions(service)
    assert "goes back to the one before" in task.once().stderr
    assert_pair_is_right(source, project)
    assert (len(project.rows("log")), copies(task), project.work_tables()) == (3, {1}, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "change", "fault"),
    [
        ("changelog", "insert into t values (2, false)", "target.session_committed"),
        ("soft_delete", "truncate t", "target.committed"),
        ("mirror", "truncate t", "target.committed"),
    ],
)
def test_a_table_that_cannot_go_back_is_copied_or_stops_the_task(source, task, project, service, write, change, fault):
    source.execute("create table t (id int primary key, odd bool)")
    task.configure(tables=[{"match": "t", "write": write, "partition_by": ["odd"]}]).once()
    source.execute(f"insert into t values (1, true); {change}; insert into t values (3, true)")
    task.once(fault=fault, expect=KILLED)
    forget_sessions(service)
    if write != "mirror":
        for _ in range(2):
            assert "calve resync --table public.t" in task.once(expect=1).stderr
        task.run("resync", "--table", "public.t")
    task.once()
    assert copies(task) == {2}
    assert set(project.rows("t").column("id")) >= set(source.expected("public.t").column("id"))


@pytest.mark.slow
def test_a_takeover_does_not_repeat_what_the_owner_has_settled_meanwhile(source, task, project, service):
    """Vacating the table's name a second time would drop the new table."""
    source.execute("create table t (id int primary key, a int); insert into t values (1, 2)")
    task.once()
    source.execute("alter table t drop column a; insert into t values (2)")
    old = task.start(interval="100ms", fault="target.half_settled:1:stop")
    old.wait_until_frozen()
    plain = service.meddler
    held = []

    def meddle(request, answer):
        is_record = request.headers.get("x-odps-resource-name", "").startswith("calve_record_")
        if is_record and not held:
            held.append(request)
            old.thaw()
            wait_until(lambda: "t" in service.rest.tables and not project.work_tables(), "the swap")
            old.kill()
        return plain(request, answer)

    service.meddler = meddle
    task.once("--take-over")
    assert held
    project.assert_equal(source)
    assert copies(task) == {1}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_lost_requests_and_answers_lose_and_double_nothing(source, task, project, service, seed):
    chance = random.Random(seed)
    dealt = []

    def meddle(request, answer):
        if request.method == "GET" or chance.random() > 0.1:
            return answer()
        dealt.append(request)
        if chance.random() < 0.6:
            answer()
        return chance.choice([None, Answer(status=503)])

    create_pair(source)
    task.configure(tables=LOGGED).set("runtime.max_restarts=100").once()
    sync = task.start(interval="50ms")
    task.wait_for_state("public.t", "streaming")
    change_pair(source)
    wait_until(lambda: project.rows("t").rows, "it to flow")
    plain, service.meddler = service.meddler, meddle

    def has_dealt_enough():
        assert sync.code is None, sync
        change_pair(source)
        source.execute("delete from t where n > 3; delete from log where n > 3")
        time.sleep(0.1)
        return len(dealt) > 25

    wait_until(has_dealt_enough, "the faults", 240)
    service.meddler = plain
    assert "Starting again" in sync.kill().stderr
    task.once()
    assert_pair_is_right(source, project)
    assert copies(task) == {1}


@pytest.mark.slow
def test_a_bucket_that_moves_to_another_server_is_followed(source, task, project, service):
    moved = "elsewhere.invalid:1"

    def meddle(request, answer):
        server = request.headers.get(ROUTED)
        if request.method == "PUT" and server and server != moved:
            return Answer(status=308, headers={ROUTED: moved})
        if server == moved:
            request.headers.replace_header(ROUTED, WORKERS[int(request.query.get("slotid", 0))])
        return answer()

    source.execute("create table t (id int primary key)")
    task.once()
    source.execute("insert into t select generate_series(1, 50)")
    service.meddler = meddle
    assert "Starting again" not in task.once().stderr
    project.assert_equal(source)


@pytest.mark.slow
def test_swapped_names_survive_a_kill_at_each_step(source, task, project):
    source.execute("create table t0 (id int primary key, a int, b int); insert into t0 values (1, 2, 3)")
    task.once()
    for n, fault in enumerate(
        ["target.committed:2", *(f"target.half_settled:{n}" for n in range(1, 5)), "target.settled"]
    ):
        source.execute(f"""
            alter table t{n} rename a to c; insert into t{n} values ({n + 10}); alter table t{n} rename b to a;
            insert into t{n} values ({n + 20}); alter table t{n} rename c to b; alter table t{n} rename to t{n + 1};
            insert into t{n + 1} values ({n + 30}, 4, 5)
        """)
        task.once(fault=fault, expect=KILLED)
        task.once()
        project.assert_equal(source)
    assert copies(task) == {1}


@pytest.mark.slow
def test_a_huge_row_that_changes_during_a_copy_waits_in_the_project(source, task, project, service):
    """It is too large for one request, so its resource is sent in parts."""
    names = [f"pad{n}" for n in range(10)]
    source.execute(f"create table t (id int primary key, {' bytea, '.join(names)} bytea)")
    source.execute("insert into t select generate_series(1, 2000)")
    sync = task.set("source.copy.rate=1", "source.copy.chunk_size=8KiB").start()
    wait_until(project.work_tables, "the copy to begin")
    pads = [random.Random(name).randbytes(7 * 2**20) for name in names]
    source.execute(f"update t set {' = %s, '.join(names)} = %s where id = 1", pads)
    wait_until(lambda: max(map(len, list(service.rest.resources.values()))) > 64 * 2**20, "the held change")
    task.wait_for_state("public.t", "copying")
    sync.kill()
    task.set("source.copy.rate=unlimited").once()
    project.assert_equal(source)


@pytest.mark.slow
@pytest.mark.every_source(without="gtid", slow=True)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_random_mix_of_schema_changes_and_kills(source, task, project, seed):
    rules = [rule | {"partition_by": ["id"]} if "partition_by" in rule else rule for rule in RULES]
    scenarios.a_random_mix_of_schema_changes_and_kills(
        source, task, project, PYODPS, rules=rules, faults=[*COMMITTING, *COPYING], seed=seed, rounds=12
    )
