"""What must hold in every target but the lake. `target` reads it back, and `reader` judges it."""

import random
import time

from harness.calve import KILLED, Task
from harness.churn import Churn
from harness.churn_judge import assert_churned_right
from harness.compare import assert_same_rows
from harness.history import assert_live_rows_equal, assert_replays_to_source
from harness.shards import Shard, merged
from harness.wait import eventually
from replica_support import copies

LARGE = "(select string_agg(md5(n::text), '') from generate_series(1, 300) n)"


def create_first_tables(source):
    source.each(
        "create table t (id int primary key, name varchar(10), n int)",
        "insert into t values (1, 'a', 1), (2, 'it''s', null), (3, '名', 3)",
        "create table pairs (a varchar(5), b int, v text, primary key (a, b))",
        "insert into pairs values ('x', 1, 'one'), ('é', 1, 'two')",
        source.keyless("bag", "n int, s text"),
        "insert into bag values (1, 'a'), (1, 'a'), (1, 'A'), (null, null), (2, 'b')",
    )


def change_first_tables(source):
    source.each(
        "update t set id = 9 where id = 1; delete from t where id = 2; insert into t values (1, 'new', 5)",
        "update pairs set v = 'changed' where a = 'x'; delete from pairs where a = 'é'",
        "delete from bag where n is null; update bag set s = 'c' where n = 2; insert into bag values (1, 'a')",
        "alter table t add column extra int default 7",
        "alter table t rename column name to title",
        source.retype("t", "title", "varchar(30)"),
        "insert into t values (4, 'longer than it was', 0, 8)",
        "alter table pairs rename to couples",
    )


def create_large_values(source, tables):
    for table in tables:
        source.execute(f"create table {table} (id int primary key, n int, big text)")
        source.execute(f"insert into {table} select n, 0, n || {LARGE} from generate_series(1, 4) n")


def assert_large_values_stayed(source, task, target, reader):
    """In the mirror `t`, the changelog `log` and the table `soft`, also in a row that is deleted there."""
    source.execute("delete from soft where id = 3")
    task.once()
    target.assert_equal(source, "t")
    assert_replays_to_source(source, target, "public.log", ["id"], reader)
    assert_live_rows_equal(source, target, "public.soft", reader)
    (gone,) = target.rows("soft").filter("id", lambda id_: id_ == 3).records()
    assert gone["_calve_deleted"] and gone["big"].startswith("3c4ca")


def large_values_that_the_log_leaves_out_stay(source, task, target, reader):
    tables = ["t", "log", "soft"]
    create_large_values(source, tables)
    task.configure(tables=[{"match": "log", "write": "changelog"}, {"match": "soft", "write": "soft_delete"}]).once()
    for changes in ["update {t} set n = 1", "update {t} set id = 9 where id = 1; update {t} set id = 1 where id = 2"]:
        source.each(*(changes.format(t=table) for table in tables))
        task.once()
    assert_large_values_stayed(source, task, target, reader)


_WRITE_MODES = {"plain": "mirror", "added": "append", "soft": "soft_delete"}


def copy_in_each_write_mode(source, task):
    for table in _WRITE_MODES:
        source.execute(f"create table {table} (id int primary key); insert into {table} values (1), (2)")
        source.execute(source.keyless(f"{table}_bag", "id int") + f"; insert into {table}_bag values (1), (1), (2)")
    task.configure(tables=[{"match": f"{table}*", "write": mode} for table, mode in _WRITE_MODES.items()])
    task.set("source.on_log_lost=resync").once()


def a_new_copy_keeps_what_each_write_mode_should(source, task, target):
    """Follows `copy_in_each_write_mode`."""
    source.execute("select pg_drop_replication_slot(%s)", source.slots())
    for table in [*_WRITE_MODES, *(f"{table}_bag" for table in _WRITE_MODES)]:
        source.execute(f"delete from {table} where id = 2; insert into {table} values (3)")
    source.execute("insert into added_bag values (1)")
    task.once()
    target.assert_equal(source, "plain", "plain_bag")
    target.assert_holds("added", "id", (1,), (2,), (3,))
    target.assert_holds("added_bag", "id", (1,), (1,), (1,), (2,), (3,))
    assert sorted(target.rows("soft").rows) == [(1, False), (2, True), (3, False)]
    assert sorted(target.rows("soft_bag").rows) == [(1, False), (1, False), (2, True), (3, False)]


def shards_of_two_connections_merge(source, server, calve, target, into, late="int"):
    """`into` ends in ".all". `late` defines a column that the shards get one by one."""
    with type(source)(server) as other:
        shards = [Shard(label, database, f"t{n}") for label, database in (("a", source), ("b", other)) for n in (1, 2)]
        for shard in shards:
            shard.each("create table {t} (id int primary key, n int)", "insert into {t} values (1, 1), (2, 2)")
        task = Task(calve, {"a": source.url, "b": other.url}, target.url)
        sync = task.configure(tables=[{"match": "t*", "merge_into": into}]).start(interval="50ms")
        for shard in shards:
            eventually(lambda: assert_same_rows(merged(shards), target.rows("all")))
            shard.each(f"alter table {{t}} add column late {late}", "update {t} set late = 5 where id = 1")
        shards[0].each("truncate table {t}")
        shards[3].each("delete from {t} where id = 2")
        eventually(lambda: assert_same_rows(merged(shards), target.rows("all")))
        task.run("verify")
        sync.stop()


def cascades_that_the_log_does_not_show(source, task, target):
    source.run("""
        create table parent (id int primary key); insert into parent values (1), (2);
        create table child (
            id int primary key, parent int, foreign key (parent) references parent (id) on delete cascade);
        insert into child values (1, 1), (2, 2)
    """)
    task.once()
    source.run("insert into child values (3, 1); delete from parent where id = 1")
    task.once()
    target.assert_equal(source)
    assert copies(task) == {1}


def an_online_schema_change_costs_a_copy_only_if_rows_differ(source, task, target):
    source.execute("create table t (id int primary key, s text); insert into t values (1, 'a'), (2, null)")
    task.once()
    for column, condition, count in (("m", "true", 1), ("n", "id > 1", 2)):
        source.run(f"""
            create table _t_new like t; alter table _t_new add {column} int default 5;
            insert into _t_new (id, s) select id, s from t where {condition};
            rename table t to _t_old, _t_new to t; drop table _t_old
        """)
        task.once()
        target.assert_equal(source)
        assert copies(task) == {count}


def documents_bring_their_columns_through_kills(source, task, target, reader):
    source["c"].insert_many([{"_id": n, "n": n} | ({"late": f"{n}"} if n > 2500 else {}) for n in range(3000)])
    task.set("source.copy.chunk_size=16KiB").once(fault="copy.chunk_sealed:3", expect=KILLED)
    task.once()
    source["c"].update_one({"_id": 1}, {"$set": {"unseen": 1.5, "n": "a text now"}})
    source["c"].delete_one({"_id": 2})
    task.once(fault="target.applied", expect=KILLED)
    task.once()
    source.assert_copied(target, "c", readers=[reader])
    task.run("verify")
    assert target.work_tables() == []


def a_random_mix_of_schema_changes_and_kills(source, task, target, reader, *, rules, faults, seed, rounds):
    churn, chance = Churn(source, seed), random.Random(seed)
    task.configure(tables=rules, ddl={"drop_table": "apply"}).once()
    for _ in range(rounds):
        sync = task.start(interval="100ms", fault=chance.choice([*faults, "none", "none"]))
        for _ in range(chance.randint(5, 20)):
            churn.step()
            time.sleep(chance.choice([0, 0, 0.02, 0.15]))
        assert sync.kill().code == KILLED, sync
        if chance.random() < 0.6:
            task.once()
            assert_churned_right(churn, target, [reader])
    task.once()
    assert_churned_right(churn, target, [reader])


def equal_rows_without_a_key_all_get_a_new_columns_default(source, task, replica):
    source.execute(source.keyless("t", "id int"))
    source.execute("insert into t select n % 20 from generate_series(1, 60) n")
    task.once()
    source.execute("alter table t add n int default 7")
    task.once()
    replica.assert_equal(source)
    assert task.table("public.t")["copies"] == 1
