"""Files and bookkeeping that are lost, damaged or of a later version. Nothing is built on them."""

# ruff: noqa: F811
import json
import shutil
from pathlib import Path

import pytest

from harness.calve import Task
from harness.compare import assert_equal
from replica_support import into, mongodb_sets, replica, space  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def two_tables(source):
    source.execute("""
        create table t (id int primary key, n int); insert into t select i, i from generate_series(1, 100) i;
        create table other (id int primary key)
    """)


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
