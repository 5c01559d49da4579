"""Kafka as a target: rows, messages, schema changes, write modes and topics that are there already."""

# ruff: noqa: F811
import json
import subprocess
from collections import Counter
from decimal import Decimal

import pytest

import target_scenarios as scenarios
from harness.calve import Task
from harness.checkout import ROOT
from harness.compare import assert_equal, assert_same_rows
from harness.kafka import USER, Broker, Message, java_with
from harness.kafka_replica import CONSUMER, FORMS, KafkaReplica
from harness.readers import PYICEBERG
from harness.server import PASSWORD, free_port
from harness.wait import eventually
from kafka_target_support import parsed, replica, task  # noqa: F401
from levelling_support import assert_forgets_dropped_tables
from target_scenarios import LARGE
from test_postgres_types import create_every_type

slow = pytest.mark.slow


def shown(task, table):
    lines = task.calve.run("show", task.target, table, "--format", "jsonl").stdout.splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.every_source(without="gtid", slow=True)
def test_a_copy_then_changes_to_rows_and_columns(source, task, replica):
    scenarios.create_first_tables(source)
    assert "can be created" in task.run("check").stdout
    assert replica.topics() == []
    task.once()
    replica.assert_equal(source)

    scenarios.change_first_tables(source)
    source.execute("alter table t rename column id to code")
    task.once()
    replica.assert_equal(source)
    assert {table["copies"] for table in task.status()["tables"]} == {1}
    source.each("alter table t drop column n", "truncate table bag", "drop table couples")
    task.set("ddl.drop_table=apply").once()
    replica.assert_equal(source)
    assert replica.topics() == [f"{source.schema}.bag", f"{source.schema}.t"]
    task.run("verify")
    assert {"code": 3, "title": "名", "extra": 7} in shown(task, "t")


@slow
def test_a_few_rows_are_shown_from_the_end_of_a_topic(source, task, replica):
    def show(limit):
        lines = task.calve.run("show", task.target, "t", "--format", "jsonl", "--limit", str(limit)).stdout.splitlines()
        return sorted((row["id"], row["n"]) for row in map(json.loads, lines))

    source.execute("create table t (id int primary key, n int); insert into t select generate_series(1, 3000), 0")
    task.set("target.partitions=1").once()
    source.execute("update t set n = 1 where id > 2900")
    task.once()
    assert [n for _, n in show(3)] == [1, 1, 1]
    source.execute("delete from t where id > 5")
    task.once()
    assert len(show(3)) == 3 and set(show(3)) < set(show(100))
    assert show(100) == [(id_, 0) for id_ in range(1, 6)]


def test_each_change_is_a_message(source, task, replica):
    source.execute("create table t (id int primary key, n float8); insert into t values (1, 1)")
    task.set("target.partitions=1").once()
    source.each("update t set n = 2.5", "insert into t values (2, '-0')", "update t set id = 3 where id = 1")
    source.execute("delete from t where id = 2")
    task.once()
    assert [(message.key, message.value) for message in replica.messages("t")] == [
        (b'{"id":1}', b'{"id":1,"n":1.0}'),
        (b'{"id":1}', b'{"id":1,"n":2.5}'),
        (b'{"id":2}', b'{"id":2,"n":-0.0}'),
        (b'{"id":1}', None),
        (b'{"id":3}', b'{"id":3,"n":2.5}'),
        (b'{"id":2}', None),
    ]


@slow
def test_envelopes_tell_each_change_as_debezium_does(source, task, replica):
    source.execute("create table t (id int primary key, n int); alter table t replica identity full")
    source.execute("insert into t values (1, 1)")
    task.set("target.partitions=1", "target.format=debezium_schemaless").once()
    source.each("update t set n = 2", "update t set id = 3")
    task.once()
    first, second, moved = {"id": 1, "n": 1}, {"id": 1, "n": 2}, {"id": 3, "n": 2}
    messages = parsed(replica, "t")
    assert [(key["id"], value and (value["op"], value["before"], value["after"])) for key, value in messages] == [
        (1, ("r", None, first)),
        (1, ("u", first, second)),
        (1, ("d", second, None)),
        (1, None),
        (3, ("c", None, moved)),
    ]
    origins = [value["source"] for _, value in messages if value]
    assert {(origin["name"], origin["schema"], origin["table"]) for origin in origins} == {("shop", "public", "t")}
    places = [(origin["pos"], origin["row"]) for origin in origins]
    assert places == sorted(set(places))
    assert "target.format" in task.once("--set", "target.format=json", expect=1).stderr


@slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("identity", ["add primary key (id)", "replica identity full"], ids=["keyed", "keyless"])
def test_every_type_arrives(source, task, replica, lake, form, identity):
    columns = create_every_type(source, f"alter table t {identity}")
    task.set(f"target.format={form}").once()
    source.execute(f"insert into t select id + 10, {columns} from t")
    source.execute("update t set id = id + 100 where id % 2 = 1; delete from t where id in (0, 4, 103, 16)")
    task.once()
    replica.assert_equal(source)
    task.run("verify")
    if form == "debezium":
        topic = replica.topic("t")
        Task(task.calve, topic.url, lake.path).set("source.format=debezium").once()
        wanted = source.expected("public.t")
        assert_same_rows(wanted, PYICEBERG.read(lake, "public.t").project(wanted.columns))


@slow
def test_kafka_connect_and_debezium_unwrap_the_envelopes(source, task, replica, tmp_path):
    source.execute(r"""
        create table t (
            id bigint primary key, yes bool, r real, d float8, price numeric(30,2), day date, local timestamp,
            zoned timestamptz, text_ text, raw bytea, prices numeric(5,1)[]);
        insert into t values (1, true, 0.5, 2, -1.28, '1970-01-03', '1970-01-01 00:00:01', '2026-03-01 12:00:00.5+01',
            E'名"\t', '\x00ff', '{12.8,NULL}');
        insert into t select generate_series(2, 20)
    """)
    task.set("target.format=debezium").once()
    source.each("update t set price = 1e27 + 0.01 where id = 2", "delete from t where id = 3")
    task.once()
    messages = replica.messages("t")
    file = tmp_path / "messages"
    file.write_bytes(b"".join(b"%b\t%b\n" % (message.key, message.value or b"") for message in messages))
    command = [*java_with("debezium", "-XX:TieredStopAtLevel=1"), ROOT / "tests/harness/debezium/Unwrap.java", file]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    flat = [json.loads(line, parse_float=Decimal) for line in printed.splitlines()]
    assert [partition for partition, _, _ in flat] == [message.partition for message in messages]
    first, second, third = ([row for _, key, row in flat if key == {"id": id_}] for id_ in (1, 2, 3))
    assert first == [
        {"id": 1, "yes": True, "r": 0.5, "d": 2, "price": Decimal("-1.28"), "day": 2, "local": 1_000_000}
        | {"zoned": "2026-03-01T11:00:00.500000Z", "text_": '名"\t', "raw": "AP8=", "prices": [Decimal("12.8"), None]}
        | {"__deleted": "false", "__op": "r", "__table": "t"}
    ]
    assert [(row["__op"], row["price"]) for row in second] == [("r", None), ("u", Decimal(f"{10**27}.01"))]
    assert [row and row["__deleted"] for row in third] == ["false", "true", None]


@slow
def test_a_bad_value_in_an_old_row_does_not_stop_its_delete(source, task, replica):
    source.execute(
        "create table t (id int primary key, n numeric(5,1), secret text); alter table t replica identity full"
    )
    source.execute("insert into t values (1, 'NaN', 'hush'), (2, 'NaN', 'hush'), (3, 3, 'hush'), (4, 4, 'hush')")
    steps = [{"mask": {"column": "secret", "method": "redact"}}, {"filter": "id <> 4 or n < 5"}]
    task.configure(tables=[{"match": "t", "steps": steps}], target={"format": "debezium_schemaless"})
    task.once("--set", "runtime.on_bad_row=skip")
    source.execute("delete from t where id in (1, 3); update t set n = 2 where id = 2; update t set n = 9 where id = 4")
    task.once()
    assert replica.rows("t").project(["id", "n"]).rows == [(2, 2)]
    assert not any(b"hush" in (message.value or b"") for message in replica.messages("t"))


@slow
def test_another_task_follows_the_envelopes(source, task, replica, lake):
    source.execute("create table t (id bigint primary key, price numeric(9,2), big text)")
    source.execute(f"insert into t select n, n / 4.0, n || {LARGE} from generate_series(1, 30) n")
    task.set("target.format=debezium").once()
    follower = Task(task.calve, replica.topic("t").url, lake.path).set("source.format=debezium")
    for change in [
        "update t set id = id + 100 where id < 10; delete from t where id = 20",
        "alter table t add column late int default 4",
        "truncate t; insert into t values (1, 1, 'again')",
    ]:
        source.execute(change)
        task.once()
        follower.once()
        assert_equal(source, lake, "public.t", [PYICEBERG])


@slow
def test_large_values_that_the_log_leaves_out_stay(source, task, replica):
    tables = ["t", "log", "soft", "added"]
    scenarios.create_large_values(source, tables)
    modes = {"log": "changelog", "soft": "soft_delete", "added": "append"}
    task.configure(tables=[{"match": table, "write": mode} for table, mode in modes.items()]).once()
    for changes in ["update {t} set n = 1", "update {t} set id = 9 where id = 1; update {t} set id = 1 where id = 2"]:
        source.each(*(changes.format(t=table) for table in tables))
        source.each("update t set n = n + 1", "delete from t where id = 4")
        if "id = 9" not in changes:
            task.once()
            assert Counter(row[1] for row in replica.rows("added").rows if row[2].startswith(f"{row[0]}c4")) == {
                0: 4,
                1: 4,
            }
    scenarios.assert_large_values_stayed(source, task, replica, CONSUMER)
    assert all(value["big"] for _, value in parsed(replica, "t") if value)


@slow
def test_a_new_copy_keeps_what_each_write_mode_should(source, task, replica):
    scenarios.copy_in_each_write_mode(source, task)
    scenarios.a_new_copy_keeps_what_each_write_mode_should(source, task, replica)
    assert [key for key, value in parsed(replica, "plain") if value is None] == [{"id": 2}]


@slow
@pytest.mark.parametrize("form", ["json", "debezium"])
def test_a_new_copy_of_a_keyless_history_knows_the_defaults_of_its_old_messages(source, task, replica, form):
    source.execute(source.keyless("a", "id int") + "; insert into a values (1), (1)")
    task.configure(tables=[{"match": "*", "write": "append"}]).set(f"target.format={form}").once()
    name = "a"
    for change in [
        "insert into a values (2); alter table a add n int default 7; insert into a values (3, null), (4, 8)",
        "alter table a rename n to m; alter table a add s text default 'x'; insert into a values (5, 5, null)",
        "alter table a add late int default 9; alter table a rename to b",
    ]:
        source.execute(change)
        task.once()
        name = "b" if "to b" in change else name
        task.run("resync", "--table", name)
        task.once()
        wanted = source.expected(f"public.{name}")
        assert len(replica.messages(name)) == len(wanted.rows)
        assert sorted(shown(task, name), key=lambda row: row["id"]) == sorted(
            wanted.records(), key=lambda row: row["id"]
        )


def test_equal_rows_without_a_key_all_get_a_new_columns_default(source, task, replica):
    scenarios.equal_rows_without_a_key_all_get_a_new_columns_default(source, task, replica)


@slow
def test_an_adopted_history_knows_the_defaults_of_its_old_messages(source, task, replica):
    source.execute(source.keyless("a", "id int") + "; insert into a values (1)")
    replica.topic("a").create().send(Message('{"id":1}'))
    task.configure(tables=[{"match": "a", "write": "append"}]).set("target.existing=adopt").once()
    source.execute("alter table a add n int default 7")
    task.once()
    task.run("resync", "--table", "a")
    task.once()
    assert shown(task, "a") == [{"id": 1, "n": 7}]


@slow
def test_a_name_that_returns_shows_no_old_values(source, task, replica):
    for table in ("t", "log"):
        source.execute(f"create table {table} (id int primary key, a int, b int); insert into {table} values (1, 2, 3)")
    task.configure(tables=[{"match": "log", "write": "append"}]).once()
    source.each("alter table t drop a", "alter table log rename a to c", "alter table log rename b to a")
    source.execute("insert into t values (2, 4); insert into log values (2, 4, 5)")
    task.once()
    assert len(replica.messages("t")) == 2
    source.execute("alter table t add a int; insert into t values (3, 5, 6)")
    task.once()
    replica.assert_equal(source, "t")
    assert sorted(shown(task, "log"), key=lambda row: row["id"]) == [
        {"id": 1, "c": 2, "a": 3},
        {"id": 2, "c": 4, "a": 5},
    ]


@slow
def test_edited_steps_and_a_new_key_replace_the_messages(source, task, replica):
    source.execute("create table t (id int primary key, n int not null); insert into t values (1, 2), (2, 1), (3, 3)")
    source.execute("create table log (id int primary key); insert into log values (1), (2)")
    task.configure(tables=[{"match": "log", "write": "append"}]).once()
    source.execute("alter table t drop constraint t_pkey, add primary key (n)")
    task.once()
    replica.assert_equal(source, "t")
    rules = [{"match": "log", "write": "append"}, {"match": "*", "steps": [{"filter": "id > 1"}]}]
    task.configure(tables=rules).once("--resync")
    replica.assert_holds("t", "id n", (2, 1), (3, 3))
    replica.assert_holds("log", "id", (2,))
    task.run("verify")


@slow
def test_shards_of_two_connections_merge(source, server, calve, replica):
    scenarios.shards_of_two_connections_merge(source, server, calve, replica, "public.all", late="int default 3")


@slow
@pytest.mark.mysql("mysql8.4", without="gtid")
def test_cascades_that_the_log_does_not_show(source, task, replica):
    scenarios.cascades_that_the_log_does_not_show(source, task, replica)


@slow
@pytest.mark.mysql("mysql8.4", without="gtid")
def test_an_online_schema_change_costs_a_copy_only_if_rows_differ(source, task, replica):
    scenarios.an_online_schema_change_costs_a_copy_only_if_rows_differ(source, task, replica)


@slow
def test_a_row_too_large_for_its_topic_follows_on_bad_row(source, task, replica):
    def noise(size):
        return f"(select left(string_agg(md5(n::text), ''), {size}) from generate_series(1, 70000) n)"

    source.execute("create table t (id int primary key, big text); alter table t replica identity full")
    source.execute(f"insert into t values (1, 'small'), (2, {noise(2_100_000)}), (3, {noise(1_900_000)})")
    task.configure(target={"topic_options": {"max.message.bytes": "2000000"}, "format": "debezium"}).once(expect=1)
    assert "max.message.bytes" in task.table("public.t")["reason"]
    task.set("runtime.on_bad_row=divert").once()
    assert sorted(replica.rows("t").column("id")) == [1, 3]
    source.execute(f"update t set big = {noise(2_100_000)} where id = 1; update t set big = big || '!' where id = 3")
    task.once()
    assert replica.rows("t").rows == source.query("select * from t where id = 3")
    rejects = shown(task, "calve_meta.shop__rejects")
    assert sorted((row["key"], row["column"]) for row in rejects) == [('{"id":1}', "big"), ('{"id":2}', "big")]

    source.execute("update t set big = 'mended' where id < 3")
    task.run("resync", "--rejects")
    task.once()
    replica.assert_equal(source)
    assert shown(task, "calve_meta.shop__rejects") == []


@slow
def test_verify_finds_and_mends_what_others_wrote(source, task, replica):
    source.execute("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)")
    task.set("target.partitions=1").once()
    replica.topic("t").send(
        Message('{"id":1,"n":5}', '{"id":1}'), Message(None, '{"id":2}'), Message('{"id":3,"n":3}', '{"id":3}')
    )
    task.run("verify", expect=1)
    task.run("verify", "--repair")
    replica.assert_equal(source)


@slow
def test_a_deleted_topic_is_copied_again_and_a_grown_one_keeps_its_keys_in_place(source, task, replica):
    source.execute("create table t (id int primary key, n int); insert into t select generate_series(1, 20)")
    task.once()
    replica.topic("t").delete()
    task.once()
    replica.assert_equal(source)
    replica.topic("t").grow(7)
    source.execute("update t set n = 1")
    task.once()
    replica.assert_equal(source)
    assert {message.partition for message in replica.messages("t")} == {0, 1, 2}


@slow
def test_a_topic_that_is_made_anew_under_a_running_task_is_copied_again(source, task, replica):
    source.execute("create table t (id int primary key, n int); insert into t select generate_series(1, 20)")
    sync = task.start()
    eventually(lambda: replica.assert_equal(source))
    replica.topic("t").delete()
    replica.topic("t").create(3, {"cleanup.policy": "compact"})
    source.execute("update t set n = 1 where id = 1")
    eventually(lambda: replica.assert_equal(source), timeout=120)
    sync.stop()


@slow
@pytest.mark.parametrize("fault", ["target.committed", "target.begun"])
def test_a_topic_that_is_made_anew_before_many_changes_is_copied_again(source, task, replica, fault):
    """They take it past the offsets at which the old one ended."""
    source.execute("create table t (id int primary key); insert into t select generate_series(1, 20)")
    task.once()
    source.execute(
        "insert into t select generate_series(21, 100)" if fault == "target.begun" else "delete from t where id = 1"
    )
    sync = task.start(fault=f"{fault}:1:stop")
    sync.wait_until_frozen()
    replica.topic("t").delete()
    replica.topic("t").create(3, {"cleanup.policy": "compact"})
    source.execute("insert into t select generate_series(101, 200)")
    sync.thaw()
    eventually(lambda: replica.assert_equal(source), timeout=120)
    sync.stop()


@slow
def test_a_transaction_that_another_producer_leaves_open_causes_no_new_copy(source, task, replica):
    source.execute("create table t (id int primary key); insert into t values (1)")
    task.set("target.partitions=1").once()
    other = replica.broker.producer(transactional_id=replica.prefix, transaction_timeout_ms=300_000)
    other.init_transactions()
    other.begin_transaction()
    replica.topic("t").send(Message(None, '{"id":0}'), producer=other)
    source.execute("insert into t values (2)")
    task.once()
    source.execute("insert into t values (3)")
    task.once()
    other.abort_transaction()
    eventually(lambda: replica.assert_equal(source))
    assert (len(replica.messages("t")), task.table("public.t")["copies"]) == (3, 1)


# ---- Topics that are there already ----


@slow
def test_a_topic_with_messages_is_refused_adopted_or_replaced(source, task, replica):
    for table in ("empty", "alike", "other"):
        source.execute(f"create table {table} (id int primary key, n int); insert into {table} values (1, 1)")
        replica.topic(table).create(1, {"cleanup.policy": "compact"})
    replica.topic("alike").send(Message('{"id":1,"n":0}', '{"id":1}'), Message('{"id":5,"n":5}', '{"id":5}'))
    replica.topic("other").send(Message('{"id":1,"n":0}', "1"))
    task.once(expect=1)
    assert "target.existing" in task.table("public.alike")["reason"]
    replica.assert_equal(source, "empty")
    task.once("--set", "target.existing=adopt", expect=1)
    replica.assert_holds("alike", "id n", (1, 1), (5, 5))
    assert "another format, key or partition" in task.table("public.other")["reason"]
    assert len(replica.messages("other")) == 1
    task.once("--set", "target.existing=replace")
    assert parsed(replica, "other") == [({"id": 1}, {"id": 1, "n": 1})]

    rival = Task(task.calve, source.url, replica.url, "--name", "rival").set("target.existing=replace")
    rival.once(expect=1)
    assert "belongs to the task shop" in rival.table("public.empty")["reason"]


@slow
def test_a_topic_that_would_lose_rows_is_refused(source, task, replica):
    source.each("create table log (id int primary key)", "create table tight (id int primary key)")
    replica.topic("log").create(1, {"cleanup.policy": "compact"})
    replica.topic("tight").create(1, {"max.message.bytes": "50000"})
    task.configure(tables=[{"match": "log", "write": "changelog"}]).once(expect=1)
    assert "compacted" in task.table("public.log")["reason"]
    assert "batch.size" in task.table("public.tight")["reason"]


@slow
def test_a_topic_that_only_has_the_clusters_retention_keeps_its_messages(source, calve):
    """That is what a consumer leaves behind which asks for a topic before it exists."""
    own = {"t": {"segment.ms": "7200000"}, "log": {"cleanup.policy": "delete"}, "brief": {"retention.ms": "3600000"}}
    broker = Broker()
    del broker.settings["log.retention.ms"]
    with broker:
        replica = KafkaReplica(broker, source.schema)
        for table, settings in own.items():
            source.execute(f"create table {table} (id int primary key); insert into {table} values (1)")
            replica.topic(table).create(1, settings)
        url = f"kafka://{USER}:{PASSWORD}@localhost:{broker.secure_port}/{replica.prefix}"
        target = {"options": {"ssl.ca.location": str(broker.certificate)}}
        task = Task(calve, source.url, url).configure(target=target, tables=[{"match": "log", "write": "append"}])
        broker.allow("TOPIC", f"{replica.prefix}.", "CREATE", "DELETE", "DESCRIBE_CONFIGS", "READ", "WRITE")
        task.once(expect=1)
        assert "Allow AlterConfigs" in task.table("public.log")["reason"]
        broker.allow("TOPIC", f"{replica.prefix}.", "ALTER_CONFIGS")
        task.once()
        replica.assert_equal(source)
        found = {table: replica.topic(table).settings("cleanup.policy", "retention.ms") for table in own}
        assert found == {"t": ["compact", "-1"], "log": ["delete", "-1"], "brief": ["delete", "3600000"]}
        assert replica.topic("t").settings("segment.ms") == ["7200000"]


@slow
def test_any_name_has_a_topic_of_its_own(source, task, replica):
    for name in ["a b", "a-20b", "订单", "x.y"]:
        source.execute(
            f'create table "{name}" (id int primary key, "a""b" text); insert into "{name}" values (1, \'{name}\')'
        )
    task.once()
    replica.assert_equal(source)
    assert replica.topics() == ["public.-E8-AE-A2-E5-8D-95", "public.a-20b", "public.a-2D20b", "public.x.y"]


@slow
def test_a_task_that_would_read_its_own_topics_is_refused(calve, replica):
    topic = replica.topic("events").create()
    topic.send({"n": 1})
    looping = Task(calve, f"kafka://{replica.broker.address}", replica.url, "--include", f"kafka.{replica.prefix}.*")
    assert "own cluster" in looping.once(expect=2).stderr
    Task(calve, topic.url, replica.url).once()
    assert replica.rows(("kafka", topic.name)).column("n") == [1]


@slow
def test_a_login_over_tls_with_just_the_documented_rights(source, calve, replica):
    source.execute("create table t (id int primary key); insert into t values (1)")
    broker, home = replica.broker, f"_calve_task.{replica.prefix}"
    url = f"kafka://{USER}:{PASSWORD}@localhost:{broker.secure_port}/{replica.prefix}"
    task = Task(calve, source.url, url, "--name", replica.prefix)
    task.configure(target={"options": {"ssl.ca.location": str(broker.certificate)}})
    assert "target.options" in task.once("--set", f"target.password={PASSWORD}-not", expect=1).stderr

    broker.allow("TRANSACTIONAL_ID", home, "DESCRIBE")
    broker.allow("TOPIC", home, "CREATE", "DELETE", "DESCRIBE_CONFIGS", "READ", "WRITE")
    broker.allow("TOPIC", f"{replica.prefix}.", "CREATE", "DELETE", "DESCRIBE_CONFIGS", "READ")
    for kind, prefix, right, words in [
        ("TRANSACTIONAL_ID", home, "WRITE", "denies the transactional id"),
        ("TOPIC", f"{replica.prefix}.", "WRITE", "denies writing to a topic"),
    ]:
        assert words in task.once(expect=1).stderr
        broker.allow(kind, prefix, right)
    task.run("check")
    task.once()
    source.execute("alter table t rename to u; insert into u values (2)")
    task.once()
    task.run("verify")
    replica.assert_equal(source)
    assert replica.topics() == ["public.u"]


@pytest.mark.parametrize(
    ("tail", "words"),
    [("/a,b", "one prefix"), ("/_a", "does not start with _"), ("?acks=0", "not for a task to set")],
)
def test_a_wrong_url_is_explained(calve, tail, words):
    assert words in calve.run("show", f"kafka://127.0.0.1:{free_port()}{tail}", expect=2).stderr


@slow
def test_the_record_forgets_dropped_tables(source, task, replica):
    assert_forgets_dropped_tables(source, task)
    replica.assert_equal(source)
