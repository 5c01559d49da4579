"""A task from its first start to its retirement: owners, edits, read modes, and tables that come and go."""

import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness.calve import KILLED, Task
from harness.checkout import calve_binary
from harness.compare import assert_all_equal, assert_equal
from harness.lake import Lake
from harness.postgres import PostgresDatabase
from harness.readers import PYICEBERG
from harness.wait import eventually, wait_until

LARGE = "(select string_agg(md5(n::text), '') from generate_series(1, 500) n)"


@pytest.fixture
def shop(source):
    source.execute("""
        create table orders (id int primary key, total numeric(8, 2));
        create table users (id int primary key, name text);
        insert into orders select n, n from generate_series(1, 100) n;
        insert into users values (1, 'a'), (2, 'b')
    """)
    return source


def ids(lake, table):
    return sorted(PYICEBERG.read(lake, table).column("id"))


def anonymous_kib(process):
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) if found else 0


def test_idle_tables_commit_nothing(shop, task, lake):
    task.once()
    shop.execute("insert into users values (3, 'c')")
    task.once()
    task.once()
    assert [len(lake.snapshots(table)) for table in ("public.orders", "public.users")] == [1, 2]


@pytest.mark.threaded
def test_tables_are_usable_while_another_is_still_copied(shop, task, lake):
    shop.execute("create table big as select generate_series(1, 400000) id; alter table big add primary key (id)")
    sync = task.set("source.copy.rate=20000", "source.copy.chunk_size=100KiB", "source.copy.connections=2").start(
        "--exclude", "public.big"
    )
    task.wait_for_state("public.users", "streaming")
    sync.stop()

    task.start()
    wait_until(lambda: task.table("public.big").get("chunks", {}).get("done"), "a recorded chunk")
    shop.execute("insert into users values (3, 'c')")
    eventually(lambda: assert_equal(shop, lake, "public.users", [PYICEBERG]))
    status = task.status()
    assert ("public", "big") not in lake.tables()
    assert status["waiting_on"] == "a copy"
    assert status["lag_seconds"] > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.threaded
def test_a_signal_commits_and_exits_0(shop, task, lake, number):
    sync = task.start(interval="1h")
    task.wait_for_state("public.users", "streaming")
    time.sleep(1.2)
    shop.execute("update orders set total = 0")
    sent = "select bool_and(sent_lsn >= %s) from pg_stat_replication"
    written = shop.value("select pg_current_wal_flush_lsn()")
    wait_until(lambda: shop.value(sent, (written,)), "the change to be sent")
    time.sleep(0.2)
    sync.signal(number)
    assert "calve retire" in sync.wait().stderr
    assert_all_equal(shop, lake, [PYICEBERG])
    assert task.status()["state"] == "stopped"


def test_a_signal_ends_a_wait_for_an_open_transaction(shop, task, lake):
    writer = shop.connect()
    writer.execute("insert into users values (3, 'c')")
    sync = task.start()
    wait_until(lambda: task.status().get("waiting_on") == "an open transaction", "the slot to be under way")
    assert "is running as process" in task.once(expect=1).stderr
    sync.stop()
    writer.commit()
    task.once()
    assert_all_equal(shop, lake, [PYICEBERG])


def test_a_second_sync_is_refused_while_the_owner_lives(shop, task):
    owner = task.start()
    task.wait_for_state("public.users", "streaming")
    second = task.start()
    second.wait_for_log("waiting to see")
    shop.execute("insert into users values (3, 'c')")
    assert f"process {owner.pid} on" in second.wait(expect=1).stderr
    assert "--take-over" in second.stderr
    assert f"process {owner.pid}" in task.run("retire", expect=1).stderr
    owner.stop()


@pytest.mark.slow
def test_a_second_sync_takes_over_once_the_heartbeat_has_lapsed(shop, task, lake):
    owner = task.start()
    task.wait_for_state("public.users", "streaming")
    time.sleep(2)
    owner.signal(signal.SIGSTOP)
    shop.execute("insert into users values (3, 'c')")
    task.once()
    assert_all_equal(shop, lake, [PYICEBERG])


def test_a_mistyped_target_costs_nothing(shop, task, calve, lake, tmp_path):
    task.once()
    shop.execute("insert into users values (3, 'c')")
    assert f"calve_postgres_{shop.name}" in Task(calve, shop.url, tmp_path / "lkae").once(expect=1).stderr
    assert not (tmp_path / "lkae").exists()
    task.once()
    assert_all_equal(shop, lake, [PYICEBERG])
    assert task.table("public.users")["copies"] == 1


def test_a_task_refuses_another_source(server, shop, task, calve, lake):
    task.once("--name", "shop")
    with PostgresDatabase(server) as other:
        assert "another database" in Task(calve, other.url, lake.path).once("--name", "shop", expect=1).stderr
        assert other.publications() == []


def test_a_table_has_one_owning_task(shop, task, lake):
    task.once("--name", "first", "--include", "public.users")
    assert "belongs to the task first" in task.run("check", "--name", "second", expect=1).stdout
    assert "belongs to the task first" in task.once("--name", "second", expect=1).stderr
    assert len(lake.snapshots("public.users")) == 1
    assert_equal(shop, lake, "public.orders", [PYICEBERG])


def test_a_table_that_calve_did_not_create_is_left_alone(shop, task, lake):
    task.once("--include", "public.users")
    with lake.catalog() as catalog:
        catalog.create_table("public.orders", lake.table("public.users").schema(), f"file://{lake.path}/theirs")
    assert "did not create" in task.once(expect=1).stderr
    assert lake.snapshots("public.orders") == []


def test_a_copied_lake_is_not_written_to(shop, task, calve, lake, tmp_path):
    task.once()
    shutil.copytree(lake.path, tmp_path / "copy")
    before = sorted(lake.path.rglob("*"))
    assert "moved or copied" in Task(calve, shop.url, tmp_path / "copy").once(expect=1).stderr
    assert sorted(lake.path.rglob("*")) == before


def test_deselected_tables_stop_and_stay_and_come_back_whole(shop, task, lake):
    task.once()
    task.once("--exclude", "public.users")
    assert shop.query("select tablename from pg_publication_tables") == [("orders",)]
    shop.execute("delete from users where id = 1")
    task.once("--exclude", "public.users")
    assert task.table("public.users")["state"] == "removed"
    assert ids(lake, "public.users") == [1, 2]
    task.once()
    assert_all_equal(shop, lake, [PYICEBERG])


def test_tables_that_are_renamed_swapped_and_dropped(shop, task, lake):
    task.once()
    shop.execute("""
        alter table users rename to spare; alter table orders rename to users; alter table spare rename to orders;
        update users set total = 1 where id < 5; delete from orders where id = 1
    """)
    task.once()
    assert_all_equal(shop, lake)
    shop.execute("alter table orders rename to people; insert into people values (7, 'g'); drop table users")
    task.once()
    assert_equal(shop, lake, "public.people")
    states = {table["name"]: (table["state"], table["rows"]) for table in task.status()["tables"]}
    assert states == {"public.users": ("removed", 100), "public.people": ("streaming", 2)}
    assert lake.tables() == [("public", "people"), ("public", "users")]


def test_a_renamed_column_keeps_its_field_id_when_another_takes_its_name(shop, task, lake):
    task.once()
    before = {field.name: field.field_id for field in lake.table("public.users").schema().fields}
    shop.execute("alter table users rename name to nick; alter table users add name text default 'x'")
    task.once()
    after = {field.name: field.field_id for field in lake.table("public.users").schema().fields}
    assert (after["id"], after["nick"]) == (before["id"], before["name"])
    assert after["name"] not in before.values()
    assert_equal(shop, lake, "public.users")


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.threaded
def test_resync_copies_one_table_again(shop, task, lake, running):
    task.once()
    lake.table("public.users").delete("id = 1")
    sync = task.start() if running else None
    task.run("resync", "--table", "users")
    if not sync:
        task.once()
    eventually(lambda: assert_all_equal(shop, lake, [PYICEBERG]))
    assert [table["copies"] for table in task.status()["tables"]] == [1, 2]
    assert "no table nosuch" in task.run("resync", "--table", "nosuch", expect=2).stderr
    if sync:
        sync.stop()


def test_a_table_that_was_rolled_back_or_dropped_in_the_lake_is_copied_again(shop, task, lake):
    task.once()
    shop.execute("insert into users values (3, 'c')")
    task.once()
    lake.table("public.users").manage_snapshots().rollback_to_snapshot(lake.snapshots("public.users")[0]).commit()
    with lake.catalog() as catalog:
        catalog.drop_table("public.orders")
    task.once()
    assert_all_equal(shop, lake)


def test_a_table_that_was_renamed_in_the_lake_keeps_its_files(shop, task, lake):
    task.once()
    with lake.catalog() as catalog:
        catalog.rename_table("public.users", "public.backup")
    for _ in range(2):
        task.once(fault="start.claimed", expect=KILLED)
        task.once()
    assert ids(lake, "public.backup") == ids(lake, "public.users") == [1, 2]


def test_tables_whose_files_were_deleted(shop, task, lake):
    task.once()
    shutil.rmtree(lake.folder("public.orders") / "data")
    shutil.rmtree(lake.folder("public.users"))
    shop.execute("update orders set total = 0 where id = 1")
    assert "drop it from the lake's catalog" in task.once(expect=1).stderr
    assert_equal(shop, lake, "public.orders")
    assert task.table("public.users")["state"] == "blocked"
    with lake.catalog() as catalog:
        catalog.drop_table("public.users")
    task.once()
    assert_all_equal(shop, lake)


def test_rows_stay_right_when_another_engine_rewrites_the_files(shop, task, lake):
    sync = task.start()
    shop.execute("update orders set total = 1 where id = 1")
    eventually(lambda: assert_equal(shop, lake, "public.orders", [PYICEBERG]))
    table = lake.table("public.orders")
    table.overwrite(table.scan().to_arrow())
    table.maintenance.expire_snapshots().by_ids(lake.snapshots("public.orders")[:-1]).commit()
    shop.execute("update orders set total = 2 where id = 1; delete from orders where id = 2")
    eventually(lambda: assert_equal(shop, lake, "public.orders"))
    sync.stop()
    assert task.table("public.orders")["copies"] == 1


def test_read_full_leaves_nothing_in_the_source_and_refreshes(shop, task, lake):
    shop.execute("create table log (line text); insert into log values ('x'), ('x')")
    task.set("source.read=full").run("sync")
    assert_all_equal(shop, lake)
    shop.execute("delete from orders where id > 5; alter table users add age int")
    task.run("sync")
    assert_all_equal(shop, lake)
    assert shop.slots() == shop.publications() == []
    assert {table["state"] for table in task.status()["tables"]} == {"copied"}


@pytest.mark.threaded
def test_read_full_shows_all_tables_at_one_moment(shop, task, lake):
    sync = task.set("source.read=full", "source.copy.connections=1").start(fault="copy.read:1:stop")
    sync.wait_until_frozen()
    shop.execute("delete from orders; delete from users")
    sync.thaw()
    sync.wait()
    assert (len(ids(lake, "public.orders")), ids(lake, "public.users")) == (100, [1, 2])


def test_read_incremental_has_the_rows_that_changed_whole(shop, task, lake):
    shop.execute(f"create table docs (id int primary key, n int, body text); insert into docs values (1, 0, {LARGE})")
    task.once("--set", "source.read=incremental")
    assert ids(lake, "public.orders") == []
    shop.execute("update orders set total = 0 where id = 5; delete from orders where id = 6; update docs set n = 1")
    task.once("--set", "source.read=incremental")
    assert ids(lake, "public.orders") == [5]
    assert_equal(shop, lake, "public.docs")
    task.once()
    assert_all_equal(shop, lake, [PYICEBERG])


def test_retire_releases_the_source_and_a_later_sync_starts_over(shop, task, lake):
    task.once()
    assert f"calve_postgres_{shop.name}" in task.run("retire").stdout
    assert shop.slots() == shop.publications() == []
    assert task.status()["state"] == "retired"
    assert_all_equal(shop, lake, [PYICEBERG])
    shop.execute("delete from users where id = 1")
    assert "on_log_lost=resync" in task.once("--set", "source.on_log_lost=stop", expect=1).stderr
    assert shop.slots() == []
    task.once()
    assert_all_equal(shop, lake, [PYICEBERG])


def test_the_cache_holds_only_what_is_needed(source, task, calve):
    def cached():
        return len(list(calve.cache.rglob("*.keys")))

    source.execute("create table t as select generate_series(1, 5000) id; alter table t add primary key (id)")
    task.once("--set", "source.read=full")
    assert cached() == 0
    for _ in range(2):
        task.once()
        assert cached() == 1
        task.run("resync", "--table", "t")
    task.run("retire")
    assert cached() == 0


def test_retire_works_when_the_target_is_lost(shop, task, lake):
    task.once()
    shutil.rmtree(lake.path)
    task.run("retire")
    assert shop.slots() == shop.publications() == []
    assert not lake.path.exists()


@pytest.mark.own_server
def test_restarts_end_after_the_limit(server, shop, task):
    sync = task.set("runtime.max_restarts=2").start()
    task.wait_for_state("public.users", "streaming")
    server.stop()
    assert "giving up after 2 restarts" in sync.wait(expect=1).stderr
    assert "calve retire" in sync.stderr
    status = task.status()
    assert (status["state"], status["lag_seconds"]) == ("stopped", None)
    assert str(server.port) in status["failure"]


@pytest.mark.slow
def test_a_transaction_larger_than_memory_is_published_whole(shop, task, lake):
    shop.execute("create table big (id int primary key, pad text)")
    task.set("runtime.memory=64MiB").once()
    shop.execute("""
        insert into big select n, repeat(md5(n::text), 10) from generate_series(1, 400000) n;
        update big set pad = 'x' where id % 3 = 0; delete from big where id % 7 = 0
    """)
    sync = task.start("--once", interval="50ms")
    peak_kib = 0
    while sync.code is None:
        peak_kib = max(peak_kib, anonymous_kib(sync))
        time.sleep(0.01)
    sync.wait()
    assert sum(snapshot.summary.operation.value != "replace" for snapshot in lake.table("public.big").snapshots()) == 2
    assert_equal(shop, lake, "public.big", [PYICEBERG])
    assert b"__asan_init" in calve_binary().read_bytes() or 0 < peak_kib < 64 * 1024


def test_a_lake_in_a_folder_with_an_odd_name(shop, calve, tmp_path):
    odd = Lake(tmp_path / "my lake é")
    Task(calve, shop.url, odd.path).once()
    shop.execute("delete from users where id = 1")
    Task(calve, shop.url, odd.path).once()
    assert_all_equal(shop, odd)
