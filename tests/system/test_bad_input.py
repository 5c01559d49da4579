"""Disks and values that fail: one clear message, and nothing lost or half published."""

import os

import pytest

from harness.calve import Task
from harness.compare import assert_all_equal, assert_equal
from harness.readers import PYICEBERG
from harness.wait import eventually

# Past this size a write fails as it does on a full disk, and unlike one it needs no privilege to set up.
SMALL_DISK = ["prlimit", "--fsize=100000"]
NOISE = "select n, md5(n::text) from generate_series({}, {}) n"


@pytest.fixture
def prices(source):
    source.execute("""
        create table prices (id int primary key, price numeric(8, 2)); insert into prices values (1, 1);
        create table other (id int primary key, noise text)
    """)
    return source


def errors(process):
    return [line for line in process.stderr.splitlines() if line.startswith("calve: ")]


def test_a_target_that_cannot_be_written_leaves_the_source_untouched(prices, calve, tmp_path):
    (tmp_path / "file").write_text("")
    (tmp_path / "closed").mkdir(0o555)
    ordinary = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    for target, fix in [("file/lake", "A file is in the way"), ("closed/lake", "Give this user access")]:
        task = Task(calve, prices.url, tmp_path / target)
        (message,) = errors(task.once(expect=1, wrapper=ordinary))
        assert fix in message
        assert fix in task.run("check", expect=1, wrapper=ordinary).stdout
    assert prices.slots() == prices.publications() == []


@pytest.mark.slow
def test_a_full_disk_during_the_copy(prices, task, lake):
    prices.execute(f"insert into other {NOISE.format(1, 20000)}")
    (message,) = errors(task.once(expect=1, wrapper=SMALL_DISK))
    assert "public.other" in message and "run the same command again" in message
    assert ("public", "other") not in lake.tables()
    task.once()
    assert_all_equal(prices, lake)


def test_a_full_disk_during_a_checkpoint(prices, task, lake):
    task.once()
    prices.execute(f"update prices set price = 2; insert into other {NOISE.format(1, 20000)}")
    (message,) = errors(task.once(expect=1, wrapper=SMALL_DISK))
    assert "run the same command again" in message
    assert [len(lake.snapshots(table)) for table in lake.tables()] == [1, 1]
    task.once()
    assert_all_equal(prices, lake)


def test_an_unusable_cache_is_named(prices, task, lake, tmp_path):
    prices.execute(f"insert into other {NOISE.format(1, 2000)}")
    (tmp_path / "file").write_text("")
    (message,) = errors(task.once(expect=1, env={"XDG_CACHE_HOME": str(tmp_path / "file")}))
    assert "XDG_CACHE_HOME" in message
    task.once()
    assert_all_equal(prices, lake)


def test_a_bad_value_blocks_its_table_alone_until_a_resync(prices, task, lake):
    sync = task.start()
    task.wait_for_state("public.prices", "streaming")
    prices.execute("update prices set price = 5; insert into prices values (7, 'NaN'); insert into other values (1)")
    reason = task.wait_for_state("public.prices", "blocked")["reason"]
    assert all(part in reason for part in ("price", "id=7", "NaN", "calve resync --table public.prices"))
    eventually(lambda: assert_equal(prices, lake, "public.other"))
    assert PYICEBERG.read(lake, "public.prices").rows == [(1, 1)]
    assert reason in task.run("status", expect=1).stdout

    prices.execute("update prices set price = 7 where id = 7")
    task.run("resync", "--table", "public.prices")
    eventually(lambda: assert_all_equal(prices, lake))
    sync.stop()


def test_a_bad_value_in_the_copy_is_tried_again_at_the_next_start(prices, task, lake):
    prices.execute("insert into prices values (7, 'NaN')")
    assert errors(task.once(expect=1))[0].startswith("calve: public.prices is blocked")
    assert lake.tables() == [("public", "other")]
    prices.execute("delete from prices where id = 7")
    task.once()
    assert_all_equal(prices, lake)


def test_a_bad_value_can_stop_the_task(prices, task, lake):
    task.set("runtime.on_bad_row=stop").once()
    prices.execute("insert into other values (1); insert into prices values (7, 'NaN')")
    (message,) = errors(task.once(expect=1))
    assert "public.prices" in message and "id=7" in message
    assert len(lake.snapshots("public.other")) == 1
    prices.execute("delete from prices where id = 7")
    task.run("resync", "--table", "public.prices")
    task.once()
    assert_all_equal(prices, lake)
