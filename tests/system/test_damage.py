"""Files and bookkeeping that are lost, damaged or of a later version. Nothing is built on them."""

# ruff: noqa: F811
import json
import shutil
from pathlib import Path

import pytest

from harness.calve import Task
from harness.compare import assert_equal
from harness.readers import PYICEBERG
from harness.wait import wait_until
from parts_support import create_tables, run_parts
from replica_support import into, mongodb_sets, replica, space  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def two_tables(source):
    source.each("create table t (id int primary key, n int)", "create table other (id int primary key)")
    source.execute("insert into t values " + ", ".join(f"({i}, {i})" for i in range(1, 101)))


def change(source):
    source.execute("update t set n = -1 where id <= 2; delete from t where id = 3; insert into other values (1)")


# ---- A table's files ----


def files_of(lake):
    table = lake.table("public.t")
    snapshot = table.current_snapshot()
    small, large = sorted(table.scan().plan_files(), key=lambda task: task.file.record_count)
    uris = {
        "list": snapshot.manifest_list,
        "manifest": snapshot.manifests(table.io)[0].manifest_path,
        "data": large.file.file_path,
        "other data": small.file.file_path,
        "deletes": next(iter(large.delete_files)).file_path,
    }
    return {kind: Path(uri.removeprefix("file://")) for kind, uri in uris.items()}


@pytest.fixture
def files(source, task, lake):
    """Those of a table whose next changes wait in the log, and need its files read."""
    task.once()
    source.execute("update t set n = 0 where id = 1")
    task.once()
    change(source)
    task.calve.delete_cache()
    return files_of(lake)


def assert_replaced(source, task, lake):
    assert_equal(source, lake, "public.t")
    summary = lake.table("public.t").current_snapshot().summary
    assert (summary.operation.value, summary["total-records"]) == ("overwrite", "99")
    task.set("target.keep_snapshots=0s")
    for n in range(3):
        source.execute(f"update t set n = {n} where id = 9")
        task.once()
    task.run("compact")
    assert_equal(source, lake, "public.t")


@pytest.mark.parametrize("kind", ["list", "manifest", "data", "deletes"])
def test_a_table_that_has_lost_a_file_is_copied_again(source, task, lake, files, kind):
    files[kind].unlink()
    task.once()
    assert_equal(source, lake, "public.other")
    assert_replaced(source, task, lake)


@pytest.mark.parametrize("kind", ["list", "manifest", "data", "deletes", "other data"])
def test_a_damaged_file_blocks_just_its_table_until_a_resync(source, task, lake, files, kind):
    if kind == "other data":
        shutil.copy(files["data"], files[kind])
    else:
        files[kind].write_bytes(files[kind].read_bytes()[:-20])
    snapshots = lake.snapshots("public.t")
    task.once(expect=1)
    reason = task.table("public.t")["reason"]
    assert files[kind].name in reason and "copy the table again" in reason
    assert lake.snapshots("public.t") == snapshots
    assert_equal(source, lake, "public.other")
    task.run("resync", "--table", "public.t")
    task.once()
    assert_replaced(source, task, lake)


@pytest.mark.parametrize("kind", ["list", "manifest"])
def test_files_that_only_a_lost_manifest_named_go_once_its_snapshots_have(source, task, lake, files, kind):
    old = set(lake.folder("public.t").glob("*/*.parquet")) | set(lake.folder("public.t").glob("*/*.avro"))
    foreign = files["data"].with_name("spark.parquet")
    shutil.copy(files["data"], foreign)
    files[kind].unlink()
    task.once()
    assert "warning" not in task.once().stderr
    assert files["data"].exists(), "an earlier snapshot still has it"

    task.run("compact", "--purge")
    source.execute("update t set n = 5 where id = 9")
    assert "warning" not in task.set("target.keep_snapshots=0s").once().stderr
    assert not [path for path in old if path.exists()]
    assert foreign.exists()
    assert "calve.lost-before" not in lake.table("public.t").properties
    assert_equal(source, lake, "public.t")


# ---- A table that several shares write ----


@pytest.fixture
def shared(source, task):
    create_tables(source, ["orders_1", "orders_2"])
    task.configure(tables=[{"match": "orders_*", "merge_into": "shop.orders"}]).set("runtime.shares=4")
    run_parts(task, 2)
    source.execute("update orders_1 set n = 1; update orders_2 set n = 1")
    return task


def total(lake):
    return sum(PYICEBERG.read(lake, "shop.orders").column("n"))


@pytest.mark.parametrize(
    ("spoilt", "message"),
    [('{"version": 99}', "a newer Calve has written to the table"), ("{", "calve.roster of its target is damaged")],
)
def test_a_shared_table_whose_roster_cannot_be_read_is_not_written_to(shared, lake, spoilt, message):
    with lake.table("shop.orders").transaction() as edit:
        edit.set_properties({"calve.roster": spoilt})
    assert message in shared.once(expect=1).stderr
    assert total(lake) == 0


def test_a_shared_table_that_has_lost_its_manifest_list_is_not_tried_for_ever(shared, lake):
    path = Path(lake.table("shop.orders").current_snapshot().manifest_list.removeprefix("file://"))
    path.unlink()
    refused = shared.start("--once").wait(expect=1, timeout=25)
    assert path.name in refused.stderr and "drop" in refused.stderr
    with lake.catalog() as catalog:
        catalog.drop_table("shop.orders")
    shared.once()
    assert total(lake) == 40


# ---- The task's record ----


@pytest.mark.parametrize(
    ("name", "spoilt", "message"),
    [
        ("calve.record-format", "2", "it has format 2, from a newer Calve"),
        ("calve.record-id", None, "Calve did not write it"),
    ],
)
def test_a_lakes_record_of_another_kind_is_not_written_to(source, task, lake, mirror, name, spoilt, message):
    task.set("name=shop").once()
    change(source)
    good = lake.table("calve_meta.shop").properties[name]
    with lake.table("calve_meta.shop").transaction() as edit:
        edit.set_properties({name: spoilt}) if spoilt else edit.remove_properties(name)
    before = sorted(lake.path.rglob("*.json"))
    assert message in task.once(expect=1).stderr
    assert sorted(lake.path.rglob("*.json")) == before
    with lake.table("calve_meta.shop").transaction() as edit:
        edit.set_properties({name: good})
    mirror.assert_follows()


@pytest.fixture
def copier(source, calve, replica):
    """A task into a database, with changes that wait in the log."""
    task = Task(calve, source.url, replica.url)
    task.once()
    change(source)
    return task


def assert_refused(task, replica, message):
    assert message in task.once(expect=1).stderr
    assert len(replica.rows("t").rows) == 100


@into("postgres", "mysql")
def test_a_databases_record_of_a_later_version_is_not_written_to(source, copier, replica):
    tasks = "calve_meta._calve_tasks" if replica.is_postgres else "_calve_tasks"
    replica.database.execute(f"update {tasks} set format = format + 1")
    assert_refused(copier, replica, "was written by a later version of Calve")
    replica.database.execute(f"update {tasks} set format = format - 1")
    copier.once()
    replica.assert_equal(source)


@into("postgres")
def test_damaged_entries_of_the_record_are_refused(source, copier, replica):
    entries = "calve_meta._calve_entries"
    for name, spoil, message in [
        (b"task", lambda entry: entry.update(version=entry["version"] + 1), "is from a newer Calve"),
        (b"task", lambda entry: entry.pop("id"), "its header is incomplete"),
        (b"connection/default", lambda entry: entry.pop("identity"), "a connection is incomplete"),
        (b"table/default/0", lambda entry: entry.update(state="other"), "a table is incomplete"),
        (b"table/default/0", lambda entry: entry["target"].pop("name"), "a table is incomplete"),
        (b"table/default/0", lambda entry: entry["target"].pop("shape"), "a table is incomplete"),
        (b"table/default/0", lambda entry: entry.pop("target"), "a table is incomplete"),
        (b"table/default/0", lambda entry: entry["target"]["shape"].pop("write"), "columns cannot be read"),
        (b"table/default/0", lambda entry: entry["schema"].update(key=[9]), "a stored schema is damaged"),
        (b"table/default/0", lambda entry: entry["schema"]["fields"][0].pop("required"), "a stored schema is damaged"),
    ]:
        ((good,),) = replica.database.query(f"select content from {entries} where name = %s", (name,))
        entry = json.loads(good)
        spoil(entry)
        store = f"update {entries} set content = %s where name = %s"
        replica.database.execute(store, (json.dumps(entry).encode(), name))
        assert_refused(copier, replica, message)
        replica.database.execute(store, (good, name))
    copier.once()
    replica.assert_equal(source)


@into("postgres")
def test_a_task_with_a_damaged_record_can_be_retired(source, copier, replica):
    replica.database.execute("update calve_meta._calve_entries set content = '{' where name = 'table/default/0'")
    assert "run `calve retire`" in copier.once(expect=1).stderr
    copier.run("retire")
    assert source.slots() == []


@pytest.mark.parametrize("member", ["id", "name", "type", "required"])
def test_nothing_is_committed_on_a_damaged_schema(source, task, lake, member):
    task.once()
    path = Path(lake.table("public.t").metadata_location.removeprefix("file://"))
    metadata = json.loads(good := path.read_text())
    del metadata["schemas"][-1]["fields"][0][member]
    path.write_text(json.dumps(metadata))
    change(source)
    assert '"schemas" is missing or wrong. Restore its file' in task.once(expect=1).stderr
    path.write_text(good)
    task.once()
    assert_equal(source, lake, "public.t", [PYICEBERG])


def test_a_lakes_record_with_a_damaged_file_stops_the_task(source, task, lake, mirror):
    task.set("name=shop").once()
    change(source)
    path = Path(min(lake.data_files("calve_meta.shop")).removeprefix("file://"))
    good = path.read_bytes()
    path.write_bytes(good[:-20])
    refused = task.once(expect=1).stderr
    assert "reading the task's record" in refused and path.name in refused
    path.write_bytes(good)
    mirror.assert_follows()


@into("postgres")
@pytest.mark.every_source(without="gtid", since=8.4)
@pytest.mark.parametrize("part", ["plan", "held changes"])
def test_a_copy_that_cannot_be_resumed_starts_again(source, calve, replica, part):
    source.execute("insert into t values " + ", ".join(f"({i}, 0)" for i in range(101, 6000)))
    task = Task(calve, source.url, replica.url).set("source.copy.chunk_size=8KiB")
    sync = task.start("--include", "t", "--set", "source.copy.rate=300", interval="50ms")

    def holds_changes():
        source.execute("update t set n = n + 1 where id = 1")
        done = task.table(f"{source.schema}.t").get("chunks", {}).get("done")
        return done and replica.database.query("select 1 from calve_meta._calve_entries where name like '%/held/%'")

    wait_until(holds_changes, "a chunk and held changes in the record")
    sync.kill()
    if part == "plan":
        where = "where name = 'table/default/0'"
        entry = json.loads(replica.database.value(f"select content from calve_meta._calve_entries {where}"))
        entry["copy"]["chunks"][-1] = "?"
        replica.database.execute(
            f"update calve_meta._calve_entries set content = %s {where}", (json.dumps(entry).encode(),)
        )
    else:
        replica.database.execute("update calve_meta._calve_parcels set content = 'x' where name like '%held%'")
    again = task.once("--include", "t").stderr
    assert ("plan of the copy cannot be read" if part == "plan" else "are missing or damaged") in again
    replica.assert_equal(source, "t")
