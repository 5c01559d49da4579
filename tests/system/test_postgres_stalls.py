"""One table that is locked or restless must not hold up the others, and a source may lose what it has shown."""

import os
import signal

import pytest

from harness.compare import assert_all_equal, assert_equal
from harness.readers import PYICEBERG
from harness.wait import eventually, meanwhile, wait_until

LARGE = "(select string_agg(md5(n::text), '') from generate_series(1, 500) n)"


@pytest.fixture
def docs(source):
    source.execute(f"""
        create table docs (id bigint primary key, n int, body text); insert into docs values (1, 0, {LARGE});
        create table other (id int primary key)
    """)
    return source


def assert_others_go_on(source, lake):
    source.execute("insert into other values (1)")
    eventually(lambda: assert_equal(source, lake, "public.other", [PYICEBERG]), timeout=30)


def test_a_locked_table_leaves_the_publication_later(docs, task, lake):
    task.once()
    vacuum = docs.connect()
    vacuum.execute("lock table docs in share update exclusive mode")
    task.once("--exclude", "docs")
    sync = task.start("--exclude", "docs")
    assert_others_go_on(docs, lake)
    assert task.table("public.docs")["reason"] == "the source still logs it"
    vacuum.rollback()
    wait_until(lambda: task.table("public.docs")["reason"] is None, "the table to be released")
    assert docs.query("select tablename from pg_publication_tables") == [("other",)]
    assert "Starting again" not in sync.stop().stderr


def test_a_row_that_cannot_be_fetched_for_a_lock(docs, task, lake):
    task.set("source.read=incremental").once()
    docs.execute("update docs set n = 1")
    holder = docs.connect()
    holder.execute("lock table docs")
    sync = task.start()
    assert_others_go_on(docs, lake)
    holder.rollback()
    eventually(lambda: assert_all_equal(docs, lake, [PYICEBERG]))
    sync.stop()


def test_many_rows_are_fetched_in_parts(docs, task, lake):
    docs.execute("""
        alter table docs alter body set storage external;
        insert into docs select n, 0, repeat(md5(n::text), 70) from generate_series(2, 9000) n
    """)
    task.set("source.read=incremental").once()
    docs.execute("update docs set n = 1")
    task.once()
    assert_all_equal(docs, lake, [PYICEBERG])


def test_a_large_row_that_never_stops_changing_its_key(docs, task, lake):
    task.once()
    mover = docs.connect(autocommit=True)
    with meanwhile(lambda: mover.execute("update docs set id = id + 1"), pause=0.0005):
        task.run("resync", "--table", "docs")
        sync = task.start()
        sync.wait_for_log("will be copied again")
        assert_others_go_on(docs, lake)
    eventually(lambda: assert_all_equal(docs, lake, [PYICEBERG]))
    sync.stop()


@pytest.mark.own_server(settings={"wal_writer_delay": "10s", "autovacuum": "off"})
def test_a_copy_keeps_no_commit_that_the_source_lost(source, task, lake):
    def chunks_done():
        return task.table("public.t").get("chunks", {}).get("done", 0)

    source.execute("create table t as select generate_series(1, 6000) id; alter table t add primary key (id)")
    sync = task.set("source.copy.chunk_size=8KiB", "source.copy.rate=1000").start()
    before = wait_until(chunks_done, "a recorded chunk")
    log_writer = source.value("select pid from pg_stat_activity where backend_type = 'walwriter'")
    os.kill(log_writer, signal.SIGSTOP)
    try:
        source.execute("set synchronous_commit = off; delete from t where id % 200 = 0")
        wait_until(lambda: chunks_done() >= before + 6 or lake.tables(), "more chunks")
    finally:
        os.kill(log_writer, signal.SIGKILL)  # the server restarts, from the log that was written
    sync.wait_for_log("Starting again")
    task.wait_for_state("public.t", "streaming")
    assert_equal(source, lake, "public.t", [PYICEBERG])
    sync.stop()
