"""Kafka as a target, beside a producer that has the same messages ready."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from bench.measure import Cost, measure
from bench.reference import Reference
from bench.report import Report
from bench.scenarios import Bench
from bench.targets import compare
from bench.workloads import TRIPS
from harness.checkout import calve_binary
from harness.kafka import TIMEOUT, Broker, Topic
from harness.postgres import PostgresDatabase
from harness.server import run_program

PARTITIONS = 4
MOST = 1.25
PRODUCER = "a bare librdkafka producer"
CHECKED = "DuckDB found each topic's latest messages equal to the source"

Message = tuple[bytes, bytes]  # a tombstone's value is empty


def _read(topic: Topic, offsets: list[int]) -> Iterator[Message]:
    """The committed messages from each partition's offset on. It moves the offsets to the ends."""
    consumer = Consumer(topic.broker.client_settings(group_id="dump", enable_partition_eof=True))
    consumer.assign([TopicPartition(topic.name, partition, offset) for partition, offset in enumerate(offsets)])
    ended: set[int] = set()
    while len(ended) < PARTITIONS:
        message = consumer.poll(TIMEOUT)
        if message is None:
            raise TimeoutError(f"{topic.name} cannot be read")
        if message.error():
            ended.add(partition := message.partition() or 0)
            offsets[partition] = message.offset() or 0
        else:
            yield message.key() or b"", message.value() or b""
    consumer.close()


def _save(messages: Iterable[Message], path: Path) -> Path:
    with path.open("wb") as file:
        file.writelines(b"%b\t%b\n" % message for message in messages)
    return path


def _topic(broker: Broker, source: PostgresDatabase, run: int) -> Topic:
    return Topic(broker, f"run{run}.{source.schema}.{TRIPS.table}")


def _sync(bench: Bench, source: PostgresDatabase, broker: Broker, run: int) -> Cost:
    flags = ["--name", f"run{run}", "--once", "--set", f"target.partitions={PARTITIONS}"]
    return measure([calve_binary(), "sync", source.url, f"kafka://{broker.address}/run{run}", *flags], bench.calve.env)


def _produce(bench: Bench, broker: Broker, run: int, lines: Path) -> Cost:
    producer = bench.calve.folder / "producer"
    run_program("cc", "-O2", Path(__file__).with_name("kafka_producer.c"), "-lrdkafka", "-o", producer)
    topic = Topic(broker, f"bare{run}").create(PARTITIONS, {"cleanup.policy": "compact"})
    cost = measure([producer, broker.address, topic.name, lines], bench.calve.env)
    topic.delete()
    return cost


def time_copy(bench: Bench, broker: Broker) -> Report:
    lines = bench.calve.folder / "messages"
    syncs, sends, reads = [], [], []
    with bench.database(TRIPS, bench.rows) as source:
        reference = Reference(source, TRIPS.table, bench.calve.folder)
        for run in range(bench.runs):
            syncs.append(_sync(bench, source, broker, run))
            topic = _topic(broker, source, run)
            reference.check_json(_save(_read(topic, [OFFSET_BEGINNING] * PARTITIONS), lines))
            topic.delete()
            sends.append(_produce(bench, broker, run, lines))
            reads.append(bench.client("psql", source, "-c", f"copy {TRIPS.table} to stdout (format binary)"))
    title = f"to-kafka: copying {bench.rows:,} rows, as {lines.stat().st_size / 1e6:,.0f} MB of JSON"
    report = compare(title, PRODUCER, sends, syncs, MOST, CHECKED)
    report.add("psql: COPY, which the producer is spared", reads)
    return report


def time_backlog(bench: Bench, broker: Broker) -> Report:
    """The producer sends the messages that Calve added to the copy's."""
    lines = bench.calve.folder / "messages"
    syncs, sends = [], []
    with bench.database(TRIPS, bench.rows) as source:
        topics = [_topic(broker, source, run) for run in range(bench.runs)]
        offsets = [[OFFSET_BEGINNING] * PARTITIONS for _ in topics]
        for run, topic in enumerate(topics):
            _sync(bench, source, broker, run)
            if sum(1 for _ in _read(topic, offsets[run])) != bench.rows:
                raise AssertionError(f"{topic.name} lacks rows")
        count = int(bench.server.psql(TRIPS.backlog(bench.rows, bench.transactions), source.name))
        for run, topic in enumerate(topics):
            syncs.append(_sync(bench, source, broker, run))
            sends.append(_produce(bench, broker, run, _save(_read(topic, offsets[run]), lines)))
        reference = Reference(source, TRIPS.table, bench.calve.folder)
        for topic in topics:
            latest = dict(_read(topic, [OFFSET_BEGINNING] * PARTITIONS))
            reference.check_json(_save((message for message in latest.items() if message[1]), lines))
            topic.delete()
    return compare(f"to-kafka-backlog: sending {count:,} changes", PRODUCER, sends, syncs, MOST, CHECKED)


def _with_broker(time: Callable[[Bench, Broker], Report], bench: Bench) -> Report:
    with Broker(java_options=["-Xmx1g"]) as broker:
        return time(bench, broker)


SCENARIOS: dict[str, list[Callable[[Bench], Report]]] = {
    "to-kafka": [partial(_with_broker, time_copy)],
    "to-kafka-backlog": [partial(_with_broker, time_backlog)],
}
