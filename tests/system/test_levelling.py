"""Nothing that a task keeps grows with the columns and tables that have come and gone, and neither does its lag."""

# ruff: noqa: F811 (fixtures are imported)

import json
import re
import urllib.request

import pytest
from pyiceberg.table.update import RemoveSchemasUpdate

from harness.calve import KILLED
from harness.catalogs import is_commit, rest, rest_error, rest_lake, rest_server  # noqa: F401
from harness.compare import assert_all_equal, assert_same_rows
from harness.mirror import Mirror
from harness.readers import PYICEBERG, all_readers
from harness.s3 import bucket, s3_server  # noqa: F401
from harness.wait import eventually, wait_until
from levelling_support import DAYS, GONE_KEPT, assert_forgets_dropped_tables, create, drop, in_state


def record_of(task):
    return ("calve_meta", task.status()["name"])


# ---- Schemas ----


def change_columns(mirror, turns):
    """Each turn ends with the table's first columns. Returns the rows that each snapshot had."""
    rows = {}
    for turn in turns:
        for change in (f"add c{turn} int default {turn}", f"rename c{turn} to d{turn}", f"drop d{turn}"):
            mirror.source.execute(f"alter table t {change}; insert into t (id, n) select max(id) + 1, 0 from t")
            eventually(lambda: mirror.assert_equal("t"))
            rows[mirror.lake.table("public.t").current_snapshot().snapshot_id] = mirror.read("t")
    return rows


def idle_schemas(table):
    assert {snapshot.schema_id for snapshot in table.snapshots()} <= set(table.schemas())
    return set(table.schemas()) - {snapshot.schema_id for snapshot in table.snapshots()}


def assert_time_travel(mirror, rows):
    kept = rows.keys() & mirror.lake.snapshots("public.t")
    assert len(kept) >= 3
    for reader in all_readers():
        for snapshot in kept:
            assert_same_rows(rows[snapshot], reader.read(mirror.lake, "public.t", snapshot=snapshot), str(reader))


@pytest.mark.slow
@pytest.mark.parametrize("version", [2, 3])
def test_schemas_expire_with_their_snapshots(source, task, lake, mirror, version):
    create(source, "t")
    task.set("target.keep_snapshots=0s", f"target.format_version={version}").once()
    sync = task.start(interval="50ms")
    rows = change_columns(mirror, range(7))
    sync.stop()
    table = lake.table("public.t")
    assert idle_schemas(table) == set()
    assert (max(table.schemas()), table.metadata.last_column_id) == (21, 9), "no id is given twice"
    assert_time_travel(mirror, rows)
    mirror.assert_follows()


@pytest.mark.slow
def test_a_tag_keeps_its_schema(source, task, lake, mirror):
    create(source, "t")
    task.set("target.keep_snapshots=0s").once()
    tagged = mirror.read("t")
    with lake.catalog() as catalog:
        table = catalog.load_table("public.t")
        snapshot = table.current_snapshot().snapshot_id
        table.manage_snapshots().create_tag(snapshot, "first").commit()
    source.execute("alter table t rename n to m")
    task.once()
    source.execute("alter table t rename m to n")
    sync = task.start(interval="50ms")
    rows = change_columns(mirror, range(4))
    sync.stop()
    assert_time_travel(mirror, rows | {snapshot: tagged})
    assert 0 in lake.table("public.t").schemas()
    assert 1 not in lake.table("public.t").schemas()


@pytest.mark.slow
@pytest.mark.parametrize("server_does", ["remove", "refuse", "fail", "ignore", "lose the answer"])
def test_a_rest_catalog_is_asked_to_remove_schemas(source, calve, bucket, rest_server, rest, server_does):
    asked = []

    def respond(request):
        if b'"remove-schemas"' not in request.body:
            return rest.forward(request)
        asked.append(json.loads(request.body)["updates"])
        if server_does in ("refuse", "fail"):
            return rest_error(400 if server_does == "refuse" else 500, "Unknown update")
        if server_does == "ignore":
            request.body = json.dumps(json.loads(request.body) | {"updates": []}).encode()
        answer = rest.forward(request)
        return None if server_does == "lose the answer" else answer

    rest.responder = respond
    lake = rest_lake(bucket, rest_server, rest)
    mirror = Mirror(source, lake.task(calve, source.url), lake)
    create(source, "t")
    mirror.task.set("target.keep_snapshots=0s").once()
    sync = mirror.task.start(interval="50ms")
    rows = change_columns(mirror, range(9))
    source.execute("alter table t add last int")
    rows |= change_columns(mirror, [9])
    assert "warning" not in sync.stop().stderr.replace("warning: the replication slot", "")
    assert [[update["action"] for update in updates] for updates in asked] == [["remove-schemas"]]
    assert (len(idle_schemas(lake.table("public.t"))) < 8) == (server_does in ("remove", "lose the answer"))
    assert_time_travel(mirror, rows)
    mirror.assert_follows()


@pytest.mark.slow
def test_a_table_returns_to_a_schema_that_another_engine_has_removed(source, calve, bucket, rest_server):
    lake = rest_lake(bucket, rest_server)
    mirror = Mirror(source, lake.task(calve, source.url), lake)
    create(source, "t")
    mirror.task.set("target.keep_snapshots=0s").once()
    sync = mirror.task.start(interval="50ms")
    source.execute("alter table t add extra int")
    for n in range(11):
        source.execute(f"insert into t values ({n + 2}, 0, 0)")
        eventually(mirror.assert_equal)
    assert idle_schemas(lake.table("public.t")) == {0}
    with lake.catalog() as catalog:
        table = catalog.load_table("public.t")
        catalog.commit_table(table, (), (RemoveSchemasUpdate(**{"schema-ids": [0]}),))
    source.execute("alter table t drop extra; update t set n = 5")
    eventually(lambda: sync.assert_running() or mirror.assert_equal())
    sync.stop()
    assert idle_schemas(lake.table("public.t")) == set()


# ---- Tables ----


@pytest.mark.every_source(slow=True)
def test_all_but_the_latest_dropped_tables_are_forgotten(source, task, lake, mirror):
    assert_forgets_dropped_tables(source, task)
    mirror.assert_equal()
    keys = [key for key, _ in PYICEBERG.read(lake, record_of(task)).rows if key.startswith("table/")]
    assert len(keys) == 2 * (GONE_KEPT + 2)


@pytest.mark.slow
def test_a_dropped_table_is_remembered_while_anything_depends_on_it(source, task, lake, mirror):
    special = ["has_rows", "is_named", "had_name", "has_rejects"]
    create(source, *special, *DAYS, "stays")
    source.execute("insert into has_rejects values (2, null)")
    source.execute("alter table has_rejects alter n type bigint; update has_rejects set n = 1e12 where id = 2")
    rules = [
        {"match": "has_row*", "ddl": {"drop_table": "ignore"}},
        {"match": "has_reject*", "types": {"n": "int"}},
        {"match": ["is_named", "public.had_name"], "ddl": {"truncate": "apply"}},
    ]
    task.configure(tables=rules, ddl={"drop_table": "apply"}, runtime={"on_bad_row": "divert"}).once()
    source.execute("alter table had_name rename to renamed")
    task.once()
    for batch in (["has_rows", "is_named", "renamed", "has_rejects"], DAYS[:5], DAYS[5:]):
        drop(source, *batch)
        task.once()
    task.once()
    task.once()
    assert in_state(task, "removed") == sorted(["has_rows", "is_named", "renamed", "has_rejects", *DAYS[5:]])
    assert mirror.rows("has_rows") == [(1, 1)]


@pytest.mark.slow
def test_ignored_tables_are_forgotten_only_once_they_are_gone(source, task, lake):
    create(source, "stays")
    task.configure(ddl={"create_table": "ignore"}).once()
    create(source, "unwanted")
    task.once()
    create(source, *DAYS)
    task.once()
    assert len(in_state(task, "ignored")) == len(DAYS) + 1
    drop(source, *DAYS)
    task.once()
    assert len(in_state(task, "ignored")) == GONE_KEPT + 1
    assert "unwanted" in in_state(task, "ignored")
    create(source, *DAYS)
    task.once()
    assert lake.tables() == [("public", "stays")]


@pytest.mark.slow
@pytest.mark.parametrize("one_by_one", [False, True])
def test_crashes_while_tables_are_forgotten_and_their_names_taken_again(request, source, task, calve, lake, one_by_one):
    faults = ["commit.files_durable:2", "commit.swapped:2", "checkpoint.flushed", "checkpoint.committed"]
    if one_by_one:
        fixture = request.getfixturevalue
        fixture("rest").transactions = False
        lake = rest_lake(fixture("bucket"), fixture("rest_server"), fixture("rest"))
        task = lake.task(calve, source.url)
        faults = ["intent.recorded", "commit.table_landed", "intent.fulfilled"]
    create(source, "log", "other")
    task.configure(tables=[{"match": "log", "write": "append"}], ddl={"drop_table": "apply"}).once()
    for turn, fault in enumerate(faults):
        create(source, *DAYS)
        task.once()
        drop(source, *DAYS)
        for _ in range(10):  # up to the checkpoint before the one that forgets them
            if len(in_state(task, "removed")) < len(DAYS):
                task.once(fault="checkpoint.committed", expect=KILLED)
        assert len(in_state(task, "removed")) == len(DAYS)
        source.execute(f"insert into log values ({turn + 2}, 0); insert into other values ({turn + 2}, 0)")
        task.once(fault=fault, expect=KILLED)
    create(source, *DAYS[:3])
    task.once()
    assert len(in_state(task, "removed")) <= GONE_KEPT
    assert sorted(PYICEBERG.read(lake, "public.log").project(["id"]).rows) == [(n + 1,) for n in range(len(faults) + 1)]
    assert lake.tables() == source.tables()
    Mirror(source, task, lake).assert_equal("other", *DAYS[:3])


@pytest.mark.slow
def test_a_running_task_lets_go_of_names_and_files(source, task, lake):
    create(source, "stays")
    task.configure(ddl={"drop_table": "apply"})
    sync = task.start("--metrics", "127.0.0.1:0", interval="50ms")
    sync.wait_for_log("metrics are at")
    url = re.search(r"http://127\.0\.0\.1:\d+/metrics", sync.stderr)[0]
    for turn in range(8):
        names = [f"{day}_{turn}" for day in DAYS]
        create(source, *names)
        eventually(lambda: assert_all_equal(source, lake, [PYICEBERG]))
        source.each(*(f"update {name} set n = 2; alter table {name} rename to old_{name}" for name in names))
        source.execute(f"insert into stays values ({turn + 2}, 0)")
        eventually(lambda: assert_all_equal(source, lake, [PYICEBERG]))
        drop(source, *(f"old_{name}" for name in names))

    def assert_level():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as response:
            text = response.read().decode()
        assert f'calve_tables{{state="removed"}} {GONE_KEPT}\n' in text
        assert 'table="stays"' in text
        assert 'table="day0_7"' in text
        assert 'table="day0_0"' not in text

    eventually(assert_level)
    source.execute("update stays set n = 7")
    eventually(lambda: assert_all_equal(source, lake, [PYICEBERG]))
    assert "trying again" not in sync.stop().stderr
    assert task.table("public.stays")["copies"] == 1
    assert [folder.name for folder in (lake.path / "public").iterdir()] == ["stays"]


@pytest.mark.slow
def test_a_table_that_is_dropped_during_its_first_copy_leaves_no_folder(source, task, lake):
    create(source, "stays")
    task.set("source.copy.chunk_size=8KiB").once()
    source.execute("create table brief (id int primary key); insert into brief select generate_series(1, 3000)")
    sync = task.start(interval="50ms", fault="copy.read:1:stop")
    sync.wait_until_frozen()
    assert list((lake.path / "public/brief/data").iterdir())
    drop(source, "brief")
    sync.thaw()
    task.wait_for_state("public.brief", "removed")
    sync.stop()
    assert [folder.name for folder in (lake.path / "public").iterdir()] == ["stays"]


@pytest.mark.slow
def test_tables_that_come_one_by_one_add_no_file_each_to_the_record(source, task, lake):
    columns = ", ".join(f"a_column_with_a_long_name_{n} int" for n in range(20))
    sync = task.start(interval="50ms")
    for n in range(40):
        source.execute(f"create table t{n} (id int primary key, {columns})")
        sync.wait_for_log(f"public.t{n} is copied")
    sync.stop()
    record = record_of(task)
    size = sum(len(key) + len(value) for key, value in PYICEBERG.read(lake, record).rows)
    assert len(lake.data_files(record)) <= size // (48 * 1024) + 2


# ---- Lag ----


@pytest.mark.slow
def test_checkpoints_that_outlast_the_interval_do_not_queue_up(source, calve, bucket, rest_server, rest):
    """Each commit to the lake makes the source add a row, and change a table that only a survey hears of."""
    lake = rest_lake(bucket, rest_server, rest)
    create(source, "t", "idle")
    task = lake.task(calve, source.url)
    task.once()
    behind = []

    def respond(request):
        if is_commit(request):
            rows = len(behind) + 1
            behind.append(rows - int(lake.table("public.t").current_snapshot().summary["total-records"]))
            source.execute(f"insert into t values ({rows + 1}, 0); alter table idle add c{rows} int")
        return rest.forward(request)

    rest.responder = respond
    sync = task.start(interval="10ms")
    wait_until(lambda: len(behind) >= 60, "60 commits", timeout=300)
    sync.stop()
    assert max(behind) <= 5, behind
