"""A change of schema is followed where one history explains it, and otherwise leads to a new copy."""

import pytest

from harness.compare import assert_equal
from harness.readers import PYICEBERG
from harness.wait import eventually, wait_until
from postgres_support import assert_synced, copies, published, unacknowledged_commit

pytestmark = pytest.mark.every_major

PLAIN = """
    create type mood as enum ('a', 'b'); create type inner_mood as enum ('a', 'b');
    create type pair as (x int, m inner_mood);
    create table t (id int primary key, cents int, c text, d text, price int default 5, m mood[], p pair);
    insert into t values (1, 10, 'c', 'd', 7, '{a}', (1, 'b')), (2, 20, 'cc', 'dd', 8, '{b}', null)
"""
PARTITIONED = """
    create table t (id int, part int, primary key (id, part)) partition by list (part);
    create table one partition of t for values in (1); create table two partition of t for values in (2);
    insert into t values (1, 1), (2, 2)
"""
KEYLESS = """
    create table t (id int, part int) partition by list (part); create table one partition of t for values in (1);
    alter table one replica identity full; insert into t values (1, 1), (1, 1)
"""
SHUFFLED = f"""{PARTITIONED}; alter table t add c text, add d text;
    create table odd (d text, c text, part int not null, id int not null); insert into odd values ('d', 'c', 9, 9);
    alter table t attach partition odd for values in (9)
"""
FILLED = "create table seven (like t including all); insert into seven values (7, 7)"
SWAP = "alter table t rename c to x; alter table t rename d to c; alter table t rename x to d"
THREE = "create table three partition of t for values in (3)"
WRITE = "update t set cents = cents + 1 where id = 1"

# The set-up, then statements that each commit while the task is stopped.
FOLLOWED = {
    "a column added to an idle table": [PLAIN, "alter table t add x text"],
    "constant defaults of many types": [
        PLAIN,
        """alter table t add a int default 3, add b text not null default 'é''\\', add e numeric(9,2) default 1.5,
           add f timestamptz default now(), add g int[] default '{1,NULL}', add h inet default '::1',
           add i mood default 'b', add j jsonb default '{"a": 1}', add k bytea default '',
           add l pair default (1, 'a')""",
    ],
    "a default that has changed since": [
        PLAIN,
        "alter table t add a int default 3, add h inet default '::1', add i mood default 'b'",
        "alter table t alter a set default 4, alter h drop default; insert into t values (3)",
    ],
    "a default that came after the column": [
        PLAIN,
        "alter table t add a int; alter table t alter a set default 4; insert into t values (3)",
    ],
    "a default after a truncate": [
        PLAIN,
        "truncate t; insert into t values (1), (2)",
        "alter table t add a int default 3",
        "insert into t values (3)",
    ],
    "a backlog of changes with rows between them": [
        PLAIN,
        WRITE,
        "alter table t add x text default 'x'",
        "insert into t (id, c, x) values (3, 'c3', 'x3')",
        "alter table t rename x to y; alter table t rename c to x",
        "update t set y = 'y1', x = 'x1' where id = 1",
        "alter table t drop p",
        "insert into t (id, d) values (4, 'd4')",
        "alter table t drop d, add z bigint default 7",
        "delete from t where id = 2; insert into t (id, z) values (5, 5)",
        "alter table t rename z to d",
    ],
    "changes within one transaction": [
        PLAIN,
        f"""{WRITE}; alter table t add x int default 1; insert into t (id, x) values (3, 3);
            alter table t rename x to y; update t set y = 9 where id = 2; alter table t drop c; {WRITE}""",
    ],
    "a column dropped and added while no row changed": [PLAIN, "alter table t drop p", "alter table t add p pair"],
    "a write between the drop and the add": [
        PLAIN + "; alter table t add z text default 'old'",
        "alter table t drop z",
        WRITE,
        "alter table t add z text",
        "insert into t (id, z) values (3, 'new')",
    ],
    "a column renamed, another dropped, and one added": [
        PLAIN,
        "alter table t rename c to e",
        "update t set e = 'e' where id = 1",
        "alter table t drop d",
        "alter table t add c text",
    ],
    "columns that swap names and swap back": [PLAIN, SWAP, "update t set c = 'changed'", SWAP],
    "a renamed key": [PLAIN, "alter table t rename id to k", "update t set k = 5 where k = 1"],
    "wider types": [
        """create table t (id varchar(3) primary key, n numeric(5,2), v varchar(5));
           insert into t values ('a', 1.5, 'v')""",
        "alter table t alter id type varchar(9), alter n type numeric(12,2)",
        "insert into t values ('longer', 1234567890.12, 'w')",
        "alter table t alter v type text, alter n type numeric(30,2)",
        "insert into t values ('b', 1e25, 'much longer')",
    ],
    "new enum labels that no row has": [PLAIN, "alter type mood add value 'x'; alter type mood add value 'y'", WRITE],
    "a new enum label in use": [PLAIN, "alter type mood add value 'x' before 'a'", "update t set m = '{x,a}'"],
    "a column of a new enum": [
        PLAIN,
        "create type size as enum ('s', 'm', 'l'); alter table t add s size",
        "update t set s = case id when 1 then 's'::size else 'l' end",
    ],
    "new partitions, with rows and without": [
        PARTITIONED,
        f"{THREE}; insert into t values (3, 3)",
        "create table four partition of t for values in (4) partition by hash (id)",
        "create table deep partition of four for values with (modulus 1, remainder 0)",
        "create table five partition of t for values in (5)",
        "update t set part = 4 where id = 1",
    ],
    "an empty table attached": [
        PARTITIONED,
        "create table seven (like t including all)",
        "alter table t attach partition seven for values in (7)",
    ],
    "an empty partition of a table without a key": [KEYLESS, f"{THREE}; alter table three replica identity full"],
    "columns of a partitioned table": [
        PARTITIONED,
        "alter table t add c text default 'c', add d text",
        f"{THREE}; insert into t values (3, 3, 'c3', 'd3'), (4, 1, 'c4', 'd4')",
        SWAP,
        "update t set c = 'changed' where id > 1",
    ],
    "rows of a partition whose columns are in another order": [SHUFFLED, "update t set c = 'changed'"],
}
COPIED = {
    "a column with a volatile default": [PLAIN, "alter table t add r float8 default random()"],
    "a default that a rewrite has erased": [PLAIN, "alter table t add a int default 3", "vacuum full t", WRITE],
    "a wider type with new values": [PLAIN, "alter table t alter cents type bigint using cents * 100", WRITE],
    "the same type with new values": [PLAIN, "alter table t alter cents type int using cents * 100"],
    "new values in a column with a default": [PLAIN, "alter table t alter price type int using price * 100"],
    "a type that prints differently": [
        "create table t (id int primary key, a cidr); insert into t values (1, '10.0.0.1/32')",
        "alter table t alter a type inet",
    ],
    "a column dropped and added among writes": [
        PLAIN + "; alter table t add z text default 'old'",
        WRITE,
        "alter table t drop z, add z text",
        "insert into t (id, z) values (3, 'new')",
    ],
    "a renamed enum label": [PLAIN, "alter type mood rename value 'a' to 'z'"],
    "an enum label added, used and renamed": [
        PLAIN,
        "alter type mood add value 'new'",
        "update t set m = '{new}'",
        "alter type mood rename value 'new' to 'newer'",
    ],
    "an enum label used, and its name given to another": [
        PLAIN,
        "alter type mood add value 'x'; alter type mood add value 'y'",
        "update t set m = '{x}'",
        "alter type mood rename value 'x' to 'old'; alter type mood rename value 'y' to 'x'",
    ],
    "labels of a new enum that swap in its first transaction": [
        PLAIN,
        """create type size as enum ('s', 'l'); alter table t add s size; update t set s = 's';
           alter type size rename value 's' to 'x'; alter type size rename value 'l' to 's';
           alter type size rename value 'x' to 'l'""",
    ],
    "a composite type with another attribute": [
        PLAIN,
        "update t set p = (2, 'a')",
        "alter type pair add attribute y int",
    ],
    "another identity index": [
        PLAIN,
        "alter table t alter c set not null, add unique (c); alter table t replica identity using index t_c_key",
        "update t set id = 9 where id = 1; delete from t where id = 2",
    ],
    "an identity index that came and went": [
        PLAIN + "; alter table t alter c set not null, add unique (c)",
        "alter table t replica identity using index t_c_key",
        "update t set id = 9 where id = 1",
        "alter table t replica identity default",
    ],
    "a key that lapsed for a while": [
        PLAIN + "; alter table t replica identity full",
        "alter table t drop constraint t_pkey; insert into t values (1, 0); delete from t where cents = 0",
        "alter table t add primary key (id)",
    ],
    "a table dropped and made again": [
        PLAIN,
        "drop table t; create table t (id int primary key); insert into t values (5)",
    ],
    "a table that left the publication and returned": [
        PLAIN,
        "alter publication calve_task drop table t",
        "delete from t where id = 1",
        "alter publication calve_task add table t",
    ],
    "a table removed from the publication": [PLAIN, "alter publication calve_task drop table t", "delete from t"],
    "swapped names, and a partition with another order": [SHUFFLED, SWAP, "update t set c = 'changed'", SWAP],
    "rows in an unpublished partition": [
        KEYLESS,
        f"{THREE}; alter table three replica identity full; insert into t values (3, 3)",
    ],
    "a new partition that was unlogged": [
        PARTITIONED,
        "create unlogged table three partition of t for values in (3); insert into t values (3, 3)",
        "alter table three set logged",
    ],
    "a filled partition attached": [PARTITIONED, FILLED, "alter table t attach partition seven for values in (7)"],
    "a partition made, filled and attached at once": [
        PARTITIONED,
        f"{FILLED}; alter table t attach partition seven for values in (7); insert into t values (8, 7)",
    ],
    "a new partition that was filled while detached": [
        PARTITIONED,
        f"""{THREE}; alter table t detach partition three; insert into three values (3, 3);
            alter table t attach partition three for values in (3)""",
    ],
    "a filled tree attached": [
        PARTITIONED,
        """create table seven (like t including all) partition by hash (id);
           create table deep partition of seven for values with (modulus 1, remainder 0);
           insert into seven values (7, 7)""",
        "alter table t attach partition seven for values in (7)",
    ],
    "a partition detached": [PARTITIONED, "alter table t detach partition two"],
    "a partition dropped": [PARTITIONED, "drop table two"],
    "a partition truncated": [PARTITIONED, "truncate two"],
    "every partition dropped": [PARTITIONED, "drop table one, two"],
}


@pytest.fixture
def task(task):
    task.flags += ["--name", "task"]
    return task


def space_of(case):
    return case.replace(" ", "_").replace(",", "")


def play(source, case, statements):
    """Each case has a schema of its own, so that one run of the task serves them all."""
    source.execute(f"create schema if not exists {space_of(case)}; set search_path = {space_of(case)}")
    for statement in statements:
        source.execute(statement)
    source.execute("reset search_path")


@pytest.mark.parametrize(("cases", "expected"), [(FOLLOWED, 1), (COPIED, 2)], ids=["followed", "copied"])
def test_changes_while_the_task_is_stopped(source, task, lake, cases, expected):
    for case, statements in cases.items():
        play(source, case, statements[:1])
    task.once()
    for case, statements in cases.items():
        play(source, case, statements[1:])
    task.once()
    for case in cases:
        assert_equal(source, lake, f"{space_of(case)}.t", [PYICEBERG])
    tables = task.tables()
    assert {case: tables[f"{space_of(case)}.t"]["copies"] for case in cases} == dict.fromkeys(cases, expected)


def test_a_generated_column_that_becomes_plain_has_its_old_values(source, task, lake):
    source.execute("create table t (id int primary key, g int generated always as (id * 2) stored, n int)")
    source.execute("insert into t (id) values (1)")
    task.once()
    source.execute("alter table t alter g drop expression; insert into t values (2, 7, 8)")
    task.once()
    assert_synced(source, lake)


def test_a_publication_that_lacked_deletes_for_a_while_causes_a_new_copy(source, task, lake):
    source.execute(PLAIN)
    task.once()
    source.execute("alter publication calve_task set (publish = 'insert')")
    source.execute("delete from t where id = 1")
    source.execute("alter publication calve_task set (publish = 'insert, update, delete, truncate')")
    task.once()
    assert_synced(source, lake)


def test_a_running_task_follows_idle_tables_and_their_new_partitions(source, task, lake):
    play(source, "public", [PLAIN])
    play(source, "keyless", [KEYLESS])
    running = task.start()
    for statement, expected in (
        ("select", 1),
        ("alter table t add tier int default 3", 1),
        ("alter table t drop tier, add tier int default 4", 1),
        ("update t set tier = 5 where id = 1; alter table t rename tier to level", 1),
        ("alter table t alter cents type int using cents * 100", 2),
        ("alter type mood rename value 'b' to 'y'", 3),
    ):
        source.execute(statement)
        eventually(lambda: assert_synced(source, lake))
        assert copies(task) == expected, statement

    play(
        source,
        "keyless",
        [f"{THREE}; alter table three replica identity full", "create table later (id int primary key)"],
    )
    task.wait_for_state("keyless.later", "streaming")
    wait_until(lambda: "three" in published(source), "the partition to be published")
    source.execute("insert into public.t values (3)")
    eventually(lambda: assert_synced(source, lake))
    source.execute("insert into keyless.t values (3, 3), (3, 3); update keyless.t set id = id + 1")
    eventually(lambda: assert_equal(source, lake, "keyless.t", [PYICEBERG]))
    assert task.table("keyless.t")["copies"] == 1
    running.stop()


@pytest.mark.parametrize("via_root", ["false", "true"])
def test_a_publication_of_all_tables_serves_as_well(source, task, lake, via_root):
    source.execute(f"{PARTITIONED}; create table other (id int primary key)")
    source.execute(f"create publication calve_task for all tables with (publish_via_partition_root = {via_root})")
    task.once("--exclude", "public.other")
    source.execute("alter table t add c text default 'c'; insert into other values (1)")
    source.execute(f"{THREE}; insert into t values (3, 3, 'c3'), (4, 1, 'c4'); alter table t rename c to d")
    source.execute("update t set part = 3 where id = 2")
    task.once("--exclude", "public.other")
    assert_synced(source, lake)
    assert copies(task) == 1


def test_changes_of_an_attached_partition_arrive_through_a_listed_root(source, task, lake):
    source.execute(f"{PARTITIONED}; create publication calve_task for table t")
    running = task.start()
    task.wait_for_state("public.t", "streaming")
    source.execute(FILLED)
    source.execute("alter table t attach partition seven for values in (7)")
    if source.server.major < 15:
        source.execute(task.wait_for_state("public.t", "blocked")["reason"].partition("Run: ")[2])
    eventually(lambda: assert_synced(source, lake))
    source.execute("insert into t values (8, 7)")
    eventually(lambda: assert_synced(source, lake))
    running.stop()


@pytest.mark.own_server(settings={"synchronous_standby_names": "absent", "synchronous_commit": "local"})
def test_a_change_that_queries_do_not_see_yet_is_waited_for(source, task, lake):
    source.execute(PLAIN)
    running = task.start()
    task.wait_for_state("public.t", "streaming")
    with unacknowledged_commit(source, "alter table t add x int default 3; insert into t (id, x) values (3, 4)"):
        running.wait_for_log("waiting for a commit to become visible")
    eventually(lambda: assert_synced(source, lake))
    assert copies(task) == 1
    running.stop()


def test_a_changelog_keeps_every_change_through_new_types_keys_and_partitions(source, task, lake):
    source.execute(f"{PARTITIONED}; alter table t add n int")
    task.configure(tables=[{"match": "public.t", "write": "changelog"}]).once()
    for statement in (
        "update t set n = 1 where id = 1",
        "create type gone as enum ('x'); alter table t add g gone; insert into t values (5, 1, 2, 'x')",
        "drop type gone cascade; alter table t alter n type bigint using n * 100",
        "insert into t values (6, 2, 3); truncate two",
        f"{FILLED}; alter table t attach partition seven for values in (7)"
        if source.server.major >= 15
        else "create table seven partition of t for values in (7)",
        "insert into t values (8, 7, 4)",
        "alter table one replica identity full; alter table two replica identity full",
        "alter table seven replica identity full; alter table t drop constraint t_pkey, alter id drop not null",
        "insert into t values (null, 1, 5); update t set n = 6 where id is null",
        "insert into t values (9, 2, 7); drop table two",
    ):
        source.execute(statement)
    task.once()
    rows = PYICEBERG.read(lake, "public.t").project(["_calve_sequence", "_calve_op", "_calve_before", "n"]).rows
    assert [(op, before, n) for _, op, before, n in sorted(rows) if n] == [
        ("update", "N", 1),
        *(("insert", "N", n) for n in (2, 3, 4, 5)),
        ("update", "Y", 5),
        ("update", "N", 6),
        ("insert", "N", 7),
    ]


def test_upkeep_causes_no_new_copy(source, task, lake):
    source.execute(f"{PLAIN}; alter table t add tier int default 3")
    task.once()
    for statement in (
        "vacuum full t",
        "cluster t using t_pkey",
        "analyze t",
        "grant select, update (c) on t to public",
        "create unique index concurrently on t (cents)",
        "reindex table concurrently t",
        "update t set m = '{b}'",
        "alter table t alter c set default 'x', alter d set statistics 5, set (fillfactor = 50)",
        "alter table t replica identity full",
        "truncate t; insert into t values (1)",
    ):
        source.execute(statement)
        source.execute("update t set cents = cents + 100")
        task.once()
        assert copies(task) == 1, statement
    assert_synced(source, lake)


def test_a_table_that_loses_its_key_is_released_so_that_its_application_works(source, task, lake):
    source.execute(PLAIN)
    running = task.start()
    task.wait_for_state("public.t", "streaming")
    source.execute("alter table t drop constraint t_pkey")
    assert "REPLICA IDENTITY FULL" in task.wait_for_state("public.t", "blocked")["reason"]
    wait_until(lambda: not published(source), "the table to leave the publication")
    source.execute("delete from t where id = 1")

    source.execute("alter table t replica identity full")
    eventually(lambda: assert_synced(source, lake))
    running.stop()


def test_a_new_partition_without_an_identity_is_never_published(source, task, lake):
    source.execute("""
        create table t (n int) partition by list (n); create table one partition of t for values in (1);
        alter table t replica identity full; alter table one replica identity full
    """)
    task.once()
    source.execute(
        "create table two partition of t for values in (2); insert into t values (2), (2); update t set n = n"
    )
    assert "ALTER TABLE public.two REPLICA IDENTITY FULL;" in task.once(expect=1).stderr
    source.execute("update t set n = n")
    task.run("check", "--fix")
    task.once()
    assert_synced(source, lake)


def test_a_table_that_a_vacuum_holds_joins_later_and_stops_no_other(source, task, lake):
    source.execute(f"{PLAIN}; create table busy (id int primary key); insert into busy values (1)")
    task.once("--exclude", "public.busy")
    vacuum = source.connect()
    vacuum.execute("lock busy in share update exclusive mode")
    running = task.start()
    source.execute("delete from t where id = 1")
    eventually(lambda: assert_synced(source, lake))
    running.wait_for_log("VACUUM or a schema change")
    vacuum.commit()
    eventually(lambda: assert_synced(source, lake, "busy"))
    assert "Starting again" not in running.stop().stderr
