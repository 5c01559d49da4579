"""Which messages of a topic are read: each committed one, once."""

import random
import signal
import threading
import time

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from harness.calve import KILLED, Task
from harness.kafka import USER, Broker, Message, Topic, Topics, topics  # noqa: F401
from harness.server import PASSWORD, free_port
from harness.wait import eventually, wait_until
from kafka_support import numbered, rows

# ruff: noqa: F811

RESYNC = ("--set", "source.on_log_lost=resync")


def assert_numbers(lake, topic, numbers):
    assert rows(lake, topic.table, "n") == sorted(numbers)


def test_only_committed_messages_arrive_and_an_open_transaction_holds_nothing_up(topics, lake):
    topic = topics.create()
    producer = topics.broker.producer(transactional_id=topics.prefix)
    producer.init_transactions()
    for n, end in (1, producer.commit_transaction), (2, producer.abort_transaction), (3, producer.commit_transaction):
        producer.begin_transaction()
        topic.send({"n": n}, producer=producer)
        end()
    producer.begin_transaction()
    topic.send({"n": 4}, producer=producer)
    topic.send({"n": 5})
    task = topics.task()
    task.once()
    assert rows(lake, topic.table, "n", "__offset__") == [(1, 0), (3, 4)]
    assert topic.committed(f"calve_{topics.prefix}") == 6
    sync = task.start()
    wait_until(lambda: task.status()["lag_seconds"] == 0, "the lag to be zero")
    sync.stop()

    producer.abort_transaction()
    wait_until(lambda: 7 in topic.offsets(), "the abort to reach the partition")
    task.once()
    assert_numbers(lake, topic, [1, 3, 5])

    for offset in 2, 3:  # inside the aborted transaction, and at its marker
        other = Task(task.calve, topic.url, lake.path).configure(
            name=f"at_{offset}",
            source={"start": f"{topic.name}:0={offset}"},
            tables=[{"match": "*.*", "into": f"at.o{offset}"}],
        )
        other.once()
        assert rows(lake, f"at.o{offset}", "n") == [3, 5]


def test_retention_that_passes_the_task_stops_it_until_it_is_told_to_go_on(topics, lake):
    topic = topics.create()
    topic.send(*numbered(100))
    task = topics.task()
    task.once()
    topic.delete_before(100)
    task.once()

    topic.send(*numbered(100, 300))
    topic.delete_before(250)
    failure = task.once(expect=1).stderr
    assert f"partition 0 of the topic {topic.name} no longer has the offsets from 100 to 249" in failure
    assert_numbers(lake, topic, range(100))
    task.once(*RESYNC)
    assert_numbers(lake, topic, [*range(100), *range(250, 300)])


@pytest.mark.parametrize("count", [3, pytest.param(5, marks=pytest.mark.slow), 8])
def test_a_topic_that_was_created_anew_is_noticed_however_long_it_is(topics, lake, count):
    topic = topics.create()
    topic.send(*numbered(5))
    task = topics.task()
    task.once()
    topic.delete()
    topic.create().send(*numbered(100, 100 + count))
    assert "the topic was created anew" in task.once(expect=1).stderr
    assert_numbers(lake, topic, range(5))
    task.once(*RESYNC)
    task.once()
    assert_numbers(lake, topic, [*range(5), *range(100, 100 + count)])


def test_a_topic_that_is_created_anew_under_a_running_task_is_noticed(topics, lake):
    topic = topics.create()
    topic.send(*numbered(5))
    sync = topics.task().start()
    sync.wait_for_log("is copied")
    eventually(lambda: assert_numbers(lake, topic, range(5)))
    sync.signal(signal.SIGSTOP)
    topic.delete()
    topic.create().send(*numbered(100, 120))
    sync.thaw()
    assert "the topic was created anew" in sync.wait(expect=1).stderr
    assert_numbers(lake, topic, range(5))


def test_new_partitions_and_topics_join_from_their_first_offset(topics, lake):
    first = topics.create("first")
    first.send({"n": 0})
    internal = Topic(topics.broker, f"__{topics.prefix}").create()
    internal.send({"n": 0})
    task = topics.task(start="now", include=[f"kafka.*{topics.prefix}*"], exclude=["kafka.*_unwanted"])
    sync = task.start()
    task.wait_for_state(f"kafka.{first.name}", "streaming")
    first.grow(3)
    first.send(*(Message({"n": n}, partition=n % 3) for n in range(1, 7)))
    second, unwanted = topics.create("second", 2), topics.create("unwanted")
    second.send({"n": 1}, Message({"n": 2}, partition=1))
    unwanted.send({"n": 1})
    eventually(lambda: assert_numbers(lake, first, range(1, 7)))
    eventually(lambda: assert_numbers(lake, second, [1, 2]))
    sync.stop()

    first.grow(4)
    first.send(Message({"n": 7}, partition=3))
    second.delete()
    task.once()
    assert_numbers(lake, first, range(1, 8))
    assert lake.tables() == [first.table, second.table]


def test_a_topic_that_leaves_the_task_and_returns_has_nothing_twice(topics, calve, lake):
    stays, leaves = topics.create("stays"), topics.create("leaves")
    both = Task(calve, f"{stays.url},{leaves.name}", lake.path)
    leaves.send({"n": 0})
    both.once()
    leaves.send({"n": 1})
    Task(calve, stays.url, lake.path).once()
    both.once()
    leaves.send({"n": 2})
    both.once("--exclude", f"kafka.{leaves.name}")
    assert_numbers(lake, leaves, range(2))
    both.once()
    leaves.send({"n": 3})
    both.run("resync", "--table", f"kafka.{leaves.name}")
    both.once()
    assert_numbers(lake, leaves, range(4))


def test_gaps_from_compaction_are_no_loss_and_hide_no_new_topic(topics, lake):
    compacted = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    topic = topics.create(config=compacted)
    task = topics.task().configure(tables=[{"match": "*.*", "key": ["__key__"]}])
    long_ago = int(time.time() * 1000) - 60_000
    topic.send(*(Message({"n": n}, str(n % 3), timestamp=long_ago) for n in range(5)))
    task.once()
    topic.send(*(Message({"n": n}, str(n % 3), timestamp=long_ago + 1000) for n in range(5, 30)))
    topic.send(Message({"n": 30}, "last", timestamp=long_ago + 2000))
    wait_until(lambda: topic.offsets() == [27, 28, 29, 30], "the topic to be compacted")
    task.once()
    assert_numbers(lake, topic, [27, 28, 29, 30])

    # In a new topic, the last message that was read is missing just as well.
    topic.delete()
    topic.create(config=compacted).send(*(Message({"n": n}, "new", timestamp=long_ago) for n in range(100, 140)))
    topic.send(Message({"n": 140}, "last", timestamp=long_ago + 2000))
    wait_until(lambda: topic.offsets() == [39, 40], "the new topic to be compacted")
    for _ in range(2):
        assert "the topic was created anew" in task.once(expect=1).stderr
    task.once(*RESYNC)
    assert_numbers(lake, topic, [27, 28, 29, 139, 140])


@pytest.mark.slow
@pytest.mark.parametrize(("is_new", "runs"), [(True, True), (True, False), (False, False)])
def test_a_log_that_only_a_denied_group_could_vouch_for_stops_the_task(topics, calve, lake, is_new, runs):
    broker = topics.broker
    compacted = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    topic = topics.create(config=compacted)
    group = f"calve_{topics.prefix}"
    broker.allow("GROUP", group, "DESCRIBE_CONFIGS")
    task = Task(calve, f"kafka://{USER}:{PASSWORD}@localhost:{broker.secure_port}/{topic.name}", lake.path)
    task.configure(name=topics.prefix, tables=[{"match": "*.*", "key": ["__key__"]}])
    task.set(f"source.options.ssl.ca.location={broker.certificate}")
    long_ago = int(time.time() * 1000) - 60_000
    topic.send(*(Message({"n": n}, "a", timestamp=long_ago) for n in range(2)))
    task.once()
    if runs:
        sync = task.start()
        topic.send(Message({"n": 2}, "a", timestamp=long_ago))
        eventually(lambda: assert_numbers(lake, topic, [2]))
        sync.signal(signal.SIGSTOP)

    if is_new:
        topic.delete()
        topic.create(config=compacted).send(Message({"n": 10}, "early", timestamp=long_ago))
    topic.send(*(Message({"n": n}, "a", timestamp=long_ago) for n in (11, 12, 13)))
    topic.send(Message({"n": 14}, "last", timestamp=long_ago + 2000))
    wait_until(lambda: topic.offsets() == ([0, 3, 4] if is_new else [4, 5]), "the topic to be compacted")
    if runs:
        sync.thaw()
        assert "Allow Read on the group" in sync.wait(expect=1).stderr
    assert "Allow Read on the group" in task.once(expect=1).stderr
    task.once(*RESYNC)
    assert_numbers(lake, topic, [10] * is_new + [13, 14])


def test_a_task_starts_at_a_time_or_at_offsets(topics, calve, lake):
    topic = topics.create(partitions=2)
    noon_ms = 1_772_366_400_000
    topic.send(*(Message({"n": n}, partition=n % 2, timestamp=noon_ms + 1000 * (n - 5)) for n in range(10)))

    def task_from(start, name="refused"):
        rule = {"match": "*.*", "into": f"at.{name}"}
        return Task(calve, topic.url, lake.path).configure(name=name, source={"start": start}, tables=[rule])

    for name, start, numbers in [
        ("noon", "2026-03-01T13:00:00+01:00", [5, 6, 7, 8, 9]),
        ("end", "2026-03-01T12:00:03.5Z", [9]),
        ("offsets", f"{topic.name}:1=4", [0, 2, 4, 6, 8, 9]),
    ]:
        task_from(start, name).once()
        assert rows(lake, f"at.{name}", "n") == numbers
    assert "whose log reaches from 0 to 5" in task_from(f"{topic.name}:0=6").once(expect=1).stderr
    assert "names partition 2" in task_from(f"{topic.name}:2=1").once(expect=2).stderr
    assert "Give earliest, now, a time" in task_from("yesterday").once(expect=2).stderr


def test_sasl_over_tls_and_what_it_denies(topics, calve, lake):
    broker, topic = topics.broker, topics.create()
    topic.send({"n": 1})
    trust = ("--set", f"source.options.ssl.ca.location={broker.certificate}")

    def run(password, *flags, expect, name=topic.name):
        url = f"kafka://{USER}:{password}@localhost:{broker.secure_port}/{name}"
        return Task(calve, url, lake.path, "--name", "secure").once(*flags, expect=expect).stderr

    assert "certificate" in run(PASSWORD, expect=1)
    assert "Invalid username or password" in run(PASSWORD + "x", *trust, expect=1)
    assert "topic nowhere" in run(PASSWORD, *trust, name="nowhere", expect=1)
    run("", *trust, "--set", f"source.password={PASSWORD}", expect=0)
    assert_numbers(lake, topic, [1])

    only_describe = AclBinding(
        ResourceType.TOPIC,
        topic.name,
        ResourcePatternType.LITERAL,
        f"User:{USER}",
        "*",
        AclOperation.DESCRIBE,
        AclPermissionType.ALLOW,
    )
    broker.admin.create_acls([only_describe])[only_describe].result()
    assert f"denies access to the topic {topic.name}" in run(PASSWORD, *trust, expect=1)


def test_settings_that_would_do_harm_are_refused_before_any_connection(calve, lake):
    url = f"kafka://127.0.0.1:{free_port()}/events"
    for setting, complaint in [
        ("source.options.auto.offset.reset=latest", "auto.offset.reset is not for a task to set"),
        ("source.options.isolation.level=read_uncommitted", "isolation.level is not for a task to set"),
        ("source.options.plugin.library.paths=none", "loads or runs other code"),
        ("source.options.sasl.kerberos.kinit.cmd=true", "loads or runs other code"),
        (f"source.options.security.protocol={PASSWORD}", "security.protocol cannot have that value"),
        ("source.options.ssl.nothing=1", "ssl.nothing does not exist"),
        ("source.format=avro", "needs a schema registry"),
        (f"source.registry=reader:{PASSWORD}@127.0.0.1", "must be an http:// or https:// URL"),
        ("source.read=full", "use --once"),
    ]:
        assert complaint in calve.run("sync", url, lake.path, "--set", setting, expect=2).stderr
    assert "source.include" in calve.run("sync", f"{url}*", lake.path, expect=2).stderr
    refused = calve.run("check", f"{url}?sasl.password={PASSWORD}", lake.path, expect=1)
    assert "Connection refused" in refused.stdout + refused.stderr


FAULTS = ["checkpoint.flushed", "commit.files_durable", "checkpoint.committed", "checkpoint.confirmed"]


@pytest.mark.parametrize("rounds", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_every_message_arrives_once_through_crashes(topics, lake, rounds):
    chance = random.Random(rounds)
    plain, transactional = topics.create("plain", 3), topics.create("transactional", 2)
    sent = {plain: [], transactional: []}
    stop = threading.Event()

    def produce():
        producer = topics.broker.producer(transactional_id=topics.prefix)
        producer.init_transactions()
        for first in range(0, 10**9, 50):
            numbers = range(first, first + 50)
            plain.send_all(Message({"n": n}, partition=n % 3) for n in numbers)
            sent[plain] += numbers
            producer.begin_transaction()
            transactional.send_all((Message({"n": n}, partition=n % 2) for n in numbers), producer)
            commits = first % 150 != 50
            (producer.commit_transaction if commits else producer.abort_transaction)()
            sent[transactional] += numbers if commits else []
            if stop.wait(0.02):
                return

    producing = threading.Thread(target=produce)
    producing.start()
    task = topics.task()
    try:
        wait_until(lambda: sent[transactional], "the first messages")
        for fault in [
            "start.enlisted",
            "copy.replayed",
            *(f"{name}:{chance.randint(2, 3)}" for name in FAULTS * rounds),
        ]:
            task.start(interval="200ms", fault=fault).wait(expect=KILLED)
        for _ in range(2 * rounds):
            sync = task.start(interval="20ms")
            time.sleep(chance.uniform(0.2, 1))
            sync.kill()
    finally:
        stop.set()
        producing.join()

    def assert_all_arrive():  # a commit returns before its markers are in the partitions
        task.once()
        for topic, numbers in sent.items():
            assert_numbers(lake, topic, numbers)

    assert rows(lake, plain.table, "n"), "the runs that crashed must have made progress"
    eventually(assert_all_arrive, 20)


@pytest.mark.slow
def test_a_task_outlasts_its_broker_but_not_a_log_that_was_cut_back(calve, lake):
    with Broker() as broker:
        topics = Topics(broker, calve, lake)
        topic = topics.create()
        topic.send(*numbered(5))
        segment = broker.data / f"{topic.name}-0" / f"{0:020}.log"
        size = segment.stat().st_size
        sync = topics.task().set("runtime.max_restarts=100").start()
        sync.wait_for_log("is copied")
        eventually(lambda: assert_numbers(lake, topic, range(5)))
        broker.restart(crash=True)
        topic.send(*numbered(5, 10))
        eventually(lambda: assert_numbers(lake, topic, range(10)))

        sync.signal(signal.SIGSTOP)
        broker.stop(crash=True)
        with segment.open("r+b") as log:
            log.truncate(size)
        broker.start()
        topic.send(*numbered(100, 120), producer=broker.producer())
        sync.thaw()
        assert "its log was cut back" in sync.wait(expect=1).stderr
        assert_numbers(lake, topic, range(10))
