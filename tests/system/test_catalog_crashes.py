"""Exactly once behind catalogs over HTTP: through crashes, lost answers, late requests and takeovers."""

# ruff: noqa: F811 (fixtures are imported)

import json
import random
import time

import pytest

from harness.bank import Bank
from harness.calve import KILLED
from harness.catalogs import (  # noqa: F401
    CATALOG_FAULTS,
    ONE_BY_ONE,
    glue,
    is_commit,
    lake,
    rest,
    rest_server,
)
from harness.churn import Churn
from harness.churn_judge import RULES, assert_churned_right
from harness.compare import assert_all_equal
from harness.proxy import Answer, Proxy
from harness.readers import PYICEBERG, all_readers
from harness.s3 import bucket, s3_server  # noqa: F401
from harness.wait import eventually, wait_until

COMMIT_FAULTS = ["checkpoint.flushed:2", "commit.files_durable:3", "commit.swapped:3", "checkpoint.committed:2"]
COPY_FAULTS = ["copy.chunk_sealed:6", "copy.replayed", "copy.published"]


@pytest.fixture
def task(source, calve, lake):
    return lake.task(calve, source.url)


def behind(*kinds, slow=()):
    return pytest.mark.parametrize(
        "lake", [*kinds, *(pytest.param(kind, marks=pytest.mark.slow) for kind in slow)], indirect=True
    )


def commits_to(table):
    return lambda request: is_commit(request) and f'"name":"{table}"}}'.encode() in request.body


def create_logs(source, task):
    """Tables that show a change twice if it is applied twice."""
    for table in "ab":
        source.execute(f"create table {table} (id int primary key); insert into {table} values (0)")
    task.configure(tables=[{"match": "*.*", "write": "append"}])


def add_rows(source, number):
    source.execute(f"insert into a values ({number}); insert into b values ({number})")


def converge(bank, task, lake):
    task.once()
    assert_all_equal(bank.source, lake, [PYICEBERG])
    assert bank.audit(lake) >= len(bank.tables)


# ---- Answers that do not come ----


@behind("rest", ONE_BY_ONE)
def test_a_commit_that_landed_unheard_is_recognised(mirror, source, task, rest):
    """Its second copy is refused, because of the first."""
    create_logs(source, task)
    rest.inject("fail_after", lambda request: request.path.endswith("/tables"), times=2)
    task.once()
    rest.inject("fail_after", commits_to("a"))
    rest.inject("drop_after", commits_to("b"))
    rest.inject("cut_answer", is_commit)
    add_rows(source, 1)
    assert "Starting again" not in task.once().stderr
    assert [request for request in rest.requests if is_commit(request) and request.status == 409]
    assert mirror.rows("a") == mirror.rows("b") == [(0,), (1,)]


@pytest.mark.slow
@behind("rest", ONE_BY_ONE)
@pytest.mark.parametrize("first", [False, True], ids=["a later commit", "the first commit"])
def test_a_commit_that_is_still_on_its_way_cannot_land_after_the_next_claim(mirror, source, task, rest, first):
    create_logs(source, task)
    if not first:
        task.once()
        add_rows(source, 1)
    held = []

    def hold(request):
        if not commits_to("b")(request):
            return rest.forward(request)
        held.append(request)
        return Answer(504)

    rest.responder = hold
    sync = task.start()
    wait_until(lambda: held, "a commit to be held up")
    sync.kill()
    rest.responder = rest.forward
    successor = task.start(fault="start.claimed:1:stop")
    successor.wait_until_frozen()
    assert rest.forward(held[0]).status == 409
    successor.kill()
    task.once()
    assert mirror.rows("a") == mirror.rows("b") == ([(0,)] if first else [(0,), (1,)])


def test_a_commit_that_lands_between_a_load_and_the_claim_counts(mirror, source, task, rest):
    create_logs(source, task)
    task.once()
    add_rows(source, 1)
    held = []
    rest.responder = lambda request: (
        (held.append(request) or Answer(504)) if commits_to("b")(request) else rest.forward(request)
    )
    sync = task.start()
    wait_until(lambda: held, "a commit to be held up")
    sync.kill()

    def land_just_before_the_fence(request):
        if commits_to("b")(request) and held:
            assert rest.forward(held[0]).status == 200
            held.clear()
        return rest.forward(request)

    rest.responder = land_just_before_the_fence
    task.once()
    assert not held
    assert mirror.rows("a") == mirror.rows("b") == [(0,), (1,)]
    assert mirror.copies() == {"a": 1, "b": 1}


@pytest.mark.slow
def test_a_reader_of_a_commit_that_was_cut_short_sees_each_table_as_it_is_and_writes_nothing(
    mirror, source, task, lake, rest
):
    create_logs(source, task)
    task.once()
    before = task.tables()
    add_rows(source, 1)
    rest.responder = lambda request: Answer(504) if commits_to("b")(request) else rest.forward(request)
    sync = task.start()
    eventually(lambda: mirror.assert_equal("a"))
    sync.kill()
    rest.responder = rest.forward
    rest.requests.clear()
    files = lake.bucket.sizes()
    after = task.tables()
    assert after["public.a"]["position"] != before["public.a"]["position"]
    assert after["public.b"]["position"] == before["public.b"]["position"]
    assert {request.method for request in rest.requests} == {"GET"}
    assert lake.bucket.sizes() == files
    task.run("compact")
    add_rows(source, 2)
    task.once()
    assert mirror.rows("a") == mirror.rows("b") == [(0,), (1,), (2,)]


# ---- Crashes ----


@behind(ONE_BY_ONE, slow=["glue"])
def test_a_crash_at_each_step_of_a_commit_that_creates_renames_and_drops(mirror, source, task):
    source.execute("create table t0 (id int primary key); create table gone0 (id int primary key)")
    task.configure(tables=[{"match": "*.t*", "write": "append"}], ddl={"drop_table": "apply"}).once()
    for n, fault in enumerate(CATALOG_FAULTS):
        source.execute(f"""
            insert into t{n} values ({n}); alter table t{n} rename to t{n + 1};
            drop table gone{n}; create table gone{n + 1} (id int primary key); insert into gone{n + 1} values ({n})
        """)
        if fault == "intent.settled":
            task.once(fault="commit.table_landed", expect=KILLED)
        task.once(fault=fault, expect=KILLED)
        mirror.assert_follows()


@pytest.mark.slow
@pytest.mark.parametrize(("held", "landed"), ["ab", "ba"])
def test_of_two_new_tables_either_may_land_alone(mirror, source, task, rest, held, landed):
    """The record then has a gap in the numbers of its tables."""
    source.execute("create table first (id int primary key)")
    task.configure(tables=[{"match": "*.*", "write": "append"}]).once()
    create_logs(source, task)
    add_rows(source, 1)
    rest.responder = lambda request: Answer(504) if commits_to(held)(request) else rest.forward(request)
    sync = task.start()
    eventually(lambda: mirror.assert_equal(landed))
    sync.kill()
    rest.responder = rest.forward
    assert task.table(f"public.{landed}")["state"] == "streaming"
    add_rows(source, 2)
    mirror.assert_follows()
    assert mirror.rows("a") == mirror.rows("b") == [(0,), (1,), (2,)]


@pytest.mark.slow
@pytest.mark.parametrize("key", ["primary key", ""], ids=["keyed", "keyless"])
def test_a_new_table_that_did_not_land_has_its_rejected_row_once(mirror, source, task, lake, rest, key):
    def rejects():
        with lake.catalog() as catalog:
            names = [name for name in catalog.list_tables("calve_meta") if name[1].endswith("rejects")]
        return sum(len(PYICEBERG.read(lake, name)) for name in names)

    source.execute("create table first (id int primary key)")
    rules = [{"match": "public.t*", "types": {"n": "int"}}, {"match": "*.*"}]
    sync = task.configure(tables=rules, runtime={"on_bad_row": "divert"}).start()
    task.wait_for_state("public.first", "streaming")
    rest.responder = lambda request: Answer(504) if commits_to("t")(request) else rest.forward(request)
    source.execute(f"""
        create table t (id int {key}, n text); alter table t replica identity full;
        insert into t values (1, 'one'), (2, '2')
    """)
    wait_until(rejects, "the rejected row")
    sync.kill()
    rest.responder = rest.forward
    task.once()
    assert (mirror.rows("t"), rejects(), mirror.status("t")["rejected"]) == ([(2, 2)], 1, 1)


def test_a_rejected_row_is_stored_before_its_table_moves_past_it(mirror, source, task, lake):
    source.execute("create table t (id int primary key, n text)")
    task.configure(tables=[{"match": "public.t", "types": {"n": "int"}}], runtime={"on_bad_row": "divert"}).once()
    source.execute("insert into t values (1, 'one'), (2, '2')")
    task.once(fault="commit.swapped:3", expect=KILLED)  # the claim, the intent, and one table
    with lake.catalog() as catalog:
        (rejects,) = [name for name in catalog.list_tables("calve_meta") if name[1].endswith("rejects")]
    assert (len(PYICEBERG.read(lake, rejects)), mirror.rows("t")) == (1, [])
    task.once()
    assert [json.loads(key) for key in PYICEBERG.read(lake, rejects).column("key")] == [{"id": 1}]
    assert (mirror.rows("t"), mirror.status("t")["rejected"]) == ([(2, 2)], 1)


@pytest.mark.parametrize(
    ("lake", "seed", "kills"),
    [
        ("rest", 1, 3),
        pytest.param(ONE_BY_ONE, 2, 3, marks=pytest.mark.slow),
        *(pytest.param(kind, 3, 12, marks=pytest.mark.slow) for kind in ("rest", ONE_BY_ONE, "glue")),
    ],
    indirect=["lake"],
)
def test_the_bank_balances_through_kills_and_a_faulty_network(request, source, calve, lake, s3_server, seed, kills):
    catalog = request.getfixturevalue(lake.keys["type"])
    chance = random.Random(seed)
    bank = Bank(source, seed, accounts=600)
    with Proxy(s3_server.endpoint, seed) as store:
        lake.storage = s3_server.storage(store.url)
        task = lake.task(calve, source.url).set("source.copy.chunk_size=8KiB", "source.copy.rate=4000")
        store.storm(0.05)
        catalog.storm(0.15)
        catalog.inject("fail_after", lambda sent: b"add-snapshot" in sent.body or b"SkipArchive" in sent.body, times=2)
        with bank:
            for _ in range(kills):
                fault = chance.choice(COMMIT_FAULTS + COPY_FAULTS + 2 * CATALOG_FAULTS)
                sync = task.start(interval="100ms", fault=fault)
                last = len(catalog.requests) + chance.randrange(10, 80)
                wait_until(lambda: sync.code is not None or len(catalog.requests) > last, "some commits")  # noqa: B023
                assert sync.kill().code == KILLED, sync
                bank.audit(lake)
                if chance.random() < 0.3:
                    calve.delete_cache()
        converge(bank, task, lake)
        assert store.faults()
        assert "fail_after" in catalog.faults()


@pytest.mark.slow
@behind("rest", ONE_BY_ONE, "glue")
def test_an_old_owner_that_wakes_up_changes_nothing(source, task, lake):
    bank = Bank(source, seed=4, accounts=600)
    task.once()
    faults = ["commit.files_durable:4", "commit.swapped:3"]
    if "one by one" in task.run("check").stdout:
        faults = ["intent.tables_reserved", "intent.recorded", "commit.table_landed", "intent.fulfilled"]
    with bank:
        for fault in faults:
            old = task.start(interval="100ms", fault=f"{fault}:1:stop" if ":" not in fault else f"{fault}:stop")
            old.wait_until_frozen()
            task.once("--take-over")
            published = [lake.snapshots(table) for table in bank.tables]
            old.thaw()
            assert "taken over" in old.wait(expect=1).stderr
            assert [lake.snapshots(table) for table in bank.tables] == published
            bank.audit(lake)
    converge(bank, task, lake)


@pytest.mark.slow
@pytest.mark.parametrize(("lake", "seed"), [("rest", 1), (ONE_BY_ONE, 2), ("glue", 3)], indirect=["lake"])
def test_a_random_mix_of_schema_changes_and_crashes(source, task, lake, seed):
    churn, chance = Churn(source, seed), random.Random(seed)
    task.configure(tables=RULES, ddl={"drop_table": "apply"}).once()
    for _ in range(10):
        fault = chance.choice([*CATALOG_FAULTS, *(f"commit.table_landed:{count}" for count in (2, 3, 5))])
        sync = task.start(interval="100ms", fault=fault)
        for _ in range(chance.randint(5, 20)):
            churn.step()
            time.sleep(chance.choice([0, 0, 0.02, 0.15]))
        sync.kill()
        task.once(fault=fault, expect=None)
        if chance.random() < 0.4:
            task.once()
            assert_churned_right(churn, lake, [PYICEBERG])
    task.once()
    assert_churned_right(churn, lake, all_readers())
