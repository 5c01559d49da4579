"""A database target through kills, takeovers and random schema changes, from each kind of source."""

# ruff: noqa: F811
import time
from contextlib import suppress

import pymysql
import pytest

import target_scenarios as scenarios
from harness.bank import Bank
from harness.calve import KILLED
from harness.churn_judge import RULES
from harness.replica import CLIENT
from harness.wait import wait_until
from replica_support import into, into_each, mongodb_sets, replica, space, task  # noqa: F401

SETTLING = ["target.committed:2", "target.half_settled", "target.settled"]
FAULTS = ["target.applied:3", "target.committed:3", "checkpoint.flushed:2", "copy.chunk_sealed:2", "copy.replayed"]


def audit(bank, replica):
    """Each table shows whole transactions, and both show the same ones."""
    if replica.tables() != bank.tables:
        return
    for _, table in bank.tables:
        bank.audit_rows(table, replica.rows(table), table)
    accounts, ledger = replica.sums("moves", *bank.tables)
    assert accounts == ledger


@pytest.mark.threaded
@into("postgres", "mongodb", slow=["mysql", "mariadb"])
@pytest.mark.every_source(without="gtid", slow=True)
def test_the_bank_balances_through_kills(source, task, replica):
    bank = Bank(source, seed=1, accounts=600, tiring=True)
    task.set("source.copy.chunk_size=8KiB", "source.copy.rate=4000")
    with bank:
        for fault in [*FAULTS[-2:], *SETTLING[1:]]:
            task.start(interval="100ms", fault=fault).wait(expect=KILLED)
            audit(bank, replica)
        task.once()
        assert replica.tables() == bank.tables
        for fault in FAULTS[:3]:
            task.start(interval="100ms", fault=fault).wait(expect=KILLED)
            audit(bank, replica)
        task.run("resync", "--table", "accounts")
        task.start(interval="100ms", fault="copy.published").wait(expect=KILLED)
        audit(bank, replica)
    task.once()
    replica.assert_equal(source)
    assert replica.work_tables() == []


@into_each
def test_an_owner_that_froze_in_its_transaction_is_taken_over(source, task, replica):
    bank = Bank(source, seed=2, accounts=100, tiring=True)
    task.once()
    with bank:
        old = task.start(interval="100ms", fault="target.applied:3:stop")
        old.wait_until_frozen()
        task.once("--take-over")
        before = replica.rows("accounts").rows
        old.thaw()
        assert "taken over" in old.wait(expect=1).stderr
        assert sorted(replica.rows("accounts").rows) == sorted(before)
    task.once()
    replica.assert_equal(source)


def flows(bank, replica):
    if replica.tables() != bank.tables:
        return False
    before = replica.sums("moves", "accounts")
    time.sleep(0.3)
    return replica.sums("moves", "accounts") != before


@into("postgres", slow=["mysql"])
def test_lost_connections_lose_nothing(source, task, replica):
    bank = Bank(source, seed=3, accounts=300, tiring=True)
    sync = task.start(interval="50ms")
    sessions = (
        "pid from pg_stat_activity where usename"
        if replica.is_postgres
        else "id from information_schema.processlist where user"
    )
    with bank:
        for _ in range(3):
            wait_until(lambda: flows(bank, replica), "it to flow")
            seen = sync.stderr.count("Starting again")
            for (session,) in replica.database.query(f"select {sessions} = '{replica.user}'"):
                with suppress(pymysql.OperationalError):  # it has ended by itself
                    replica.database.execute(
                        f"select pg_terminate_backend({session})" if replica.is_postgres else f"kill {session}"
                    )
            wait_until(lambda: sync.stderr.count("Starting again") > seen, "a restart")  # noqa: B023
            audit(bank, replica)
    sync.stop()
    task.once()
    replica.assert_equal(source)


@pytest.mark.slow
@into_each
@pytest.mark.parametrize("change", ["alter table t rename to u", "drop table t"])
def test_no_work_table_stays_of_a_table_that_left_its_name_during_a_copy(source, task, replica, change):
    source.execute("create table t (id int primary key); insert into t select generate_series(1, 3000); analyze t")
    task.once(fault="copy.rows_staged", expect=KILLED)
    assert replica.work_tables()
    source.execute(f"{change}; create table other (id int primary key)")
    task.once()
    replica.assert_equal(source)
    assert replica.work_tables() == []


@into_each
def test_swapped_names_survive_a_kill_at_each_step(source, task, replica):
    source.execute("create table t0 (id int primary key, a int, b int); insert into t0 values (1, 2, 3)")
    task.once()
    for n, fault in enumerate(SETTLING):
        source.execute(f"""
            alter table t{n} rename a to c; insert into t{n} values ({n + 10}); alter table t{n} rename b to a;
            insert into t{n} values ({n + 20}); alter table t{n} rename c to b; alter table t{n} rename to t{n + 1};
            insert into t{n + 1} values ({n + 30}, 4, 5)
        """)
        task.once(fault=fault, expect=KILLED)
        task.once()
        replica.assert_equal(source)


@into_each
@pytest.mark.every_source(without="gtid", slow=True)
@pytest.mark.parametrize(("seed", "rounds"), [(1, 5), pytest.param(2, 16, marks=pytest.mark.slow)])
def test_a_random_mix_of_schema_changes_and_kills(source, task, replica, seed, rounds):
    rules = [rule for rule in RULES if "partition_by" not in rule]
    scenarios.a_random_mix_of_schema_changes_and_kills(
        source, task, replica, CLIENT, rules=rules, faults=[*SETTLING, *FAULTS], seed=seed, rounds=rounds
    )
