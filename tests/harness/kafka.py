"""A real Apache Kafka broker in KRaft mode, its topics, and the fixtures that give them to tests."""

import atexit
import json
import re
import signal
import socket
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AclBinding, AclPermissionType, AdminClient, ConfigResource, ResourcePatternType
from confluent_kafka.cimpl import NewPartitions, NewTopic

from harness.calve import Calve, Task
from harness.checkout import BUILD, Missing
from harness.lake import Lake
from harness.server import PASSWORD, Server, free_port, make_certificate, run_program
from harness.wait import wait_until

USER = "reader"
TIMEOUT = 60


def java_with(jars: str, *options: str) -> list[str]:
    """The start of a command that runs a class from the jars in build/JARS."""
    if not (BUILD / jars).is_dir():
        raise Missing(f"build/{jars} is not installed; scripts/test installs it")
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", "-XX:+UseSerialGC", *options, quiet, "-cp", f"{BUILD / jars}/*"]


class Broker(Server):
    """One node. Anyone may do anything on `port`; `secure_port` has TLS, and takes USER by SASL PLAIN."""

    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(self, java_options: Sequence[str] = ("-XX:TieredStopAtLevel=1", "-Xmx1g")) -> None:
        self._java = java_with("broker", *java_options)
        super().__init__("Kafka", "kafka")
        self.secure_port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.cluster = uuid.uuid4().hex[:21] + "A"
        self._properties = self.folder / "server.properties"
        controller = f"127.0.0.1:{free_port()}"
        login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        self.settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},SASL_SSL://127.0.0.1:{self.secure_port},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.address},SASL_SSL://localhost:{self.secure_port}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "log.dirs": self.data,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} user_{USER}="{PASSWORD}";',
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "server.pem",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "message.max.bytes": 100 << 20,
            "log.retention.ms": -1,
            "log.cleaner.backoff.ms": 200,
            "log.cleaner.dedupe.buffer.size": 2 << 20,
        }

    def _create(self) -> None:
        key = self.folder / "server.key"
        make_certificate(key, self.certificate)
        (self.folder / "server.pem").write_text(key.read_text() + self.certificate.read_text())
        self._write_properties()
        run_program(*self._java, "kafka.tools.StorageTool", "format", "-t", self.cluster, "-c", self._properties)
        self.start()

    def _write_properties(self) -> None:
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in self.settings.items()))

    def start(self) -> None:
        self._write_properties()
        self._launch([*self._java, "kafka.Kafka", self._properties])

    def _accepts_connections(self) -> bool:
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()
            return bool(self.admin.list_topics(timeout=1).brokers)
        except (OSError, KafkaException):
            return False

    def client_settings(self, **more: Any) -> dict[str, Any]:
        """Names in `more` have _ for each dot."""
        own = {"bootstrap.servers": self.address, "enable.metrics.push": False, "log_level": 0}
        return own | {"reconnect.backoff.max.ms": 200} | {name.replace("_", "."): value for name, value in more.items()}

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self.client_settings())

    def allow(self, kind: str, prefix: str, *operations: str) -> None:
        """From then on, USER may do only what it has been allowed with the resources whose names start so."""
        pattern, allowed = ResourcePatternType.PREFIXED, AclPermissionType.ALLOW
        rules = [AclBinding(kind, prefix, pattern, f"User:{USER}", "*", operation, allowed) for operation in operations]
        for done in self.admin.create_acls(rules).values():
            done.result(TIMEOUT)

    def throttle(self, client: str, bytes_per_second: int) -> None:
        """Limits the reading of those with that client.id."""
        quota = (
            f"--alter --entity-type clients --entity-name {client} --add-config consumer_byte_rate={bytes_per_second}"
        )
        run_program(*self._java, "kafka.admin.ConfigCommand", "--bootstrap-server", self.address, *quota.split())

    def producer(self, **more: Any) -> Producer:
        return Producer(self.client_settings(**{"linger_ms": 1, "message_max_bytes": 100 << 20} | more))


@contextmanager
def three_brokers() -> Iterator[list[Broker]]:
    """Each has every partition, and two must take a write. The first is the controller too, and must stay up."""
    brokers = [Broker(("-XX:TieredStopAtLevel=1", "-Xmx400m")) for _ in range(3)]
    first = brokers[0]
    with ExitStack() as running:
        for number, broker in enumerate(brokers, 1):
            broker.cluster = first.cluster
            broker.settings |= {
                "node.id": number,
                "controller.quorum.voters": first.settings["controller.quorum.voters"],
                "default.replication.factor": 3,
                "min.insync.replicas": 2,
                "transaction.state.log.replication.factor": 3,
                "transaction.state.log.min.isr": 2,
            }
            if broker is not first:
                listeners = str(broker.settings["listeners"]).rpartition(",")[0]
                broker.settings |= {"process.roles": "broker", "listeners": listeners}
            running.enter_context(broker)
        yield brokers


@dataclass
class Message:
    """A key or value that is no bytes, text or None is written as JSON."""

    value: Any
    key: Any = None
    partition: int = 0
    timestamp: int = 0  # 0 for now
    headers: Sequence[tuple[str, bytes | None]] = ()


def _encoded(part: Any) -> bytes | str | None:
    return part if part is None or isinstance(part, bytes | str) else json.dumps(part)


class Topic:
    def __init__(self, broker: Broker, name: str) -> None:
        self.broker = broker
        self.name = name
        self.table = ("kafka", name)
        self.url = f"kafka://{broker.address}/{name}"
        self._producer: Producer | None = None

    def _partitions(self) -> int:
        topic = self.broker.admin.list_topics(timeout=TIMEOUT).topics.get(self.name)
        return sum(partition.leader >= 0 for partition in topic.partitions.values()) if topic else 0

    def _await_partitions(self, count: int) -> None:
        wait_until(lambda: self._partitions() == count, f"{self.name} to have {count} partitions")
        self._producer = None

    def create(self, partitions: int = 1, config: Mapping[str, str] | None = None) -> "Topic":
        topic = NewTopic(self.name, partitions, config=dict(config or {}))
        self.broker.admin.create_topics([topic])[self.name].result(TIMEOUT)
        self._await_partitions(partitions)
        return self

    def grow(self, partitions: int) -> None:
        self.broker.admin.create_partitions([NewPartitions(self.name, partitions)])[self.name].result(TIMEOUT)
        self._await_partitions(partitions)

    def delete(self) -> None:
        self.broker.admin.delete_topics([self.name])[self.name].result(TIMEOUT)
        self._await_partitions(0)

    def is_replicated(self) -> bool:
        partitions = self.broker.admin.list_topics(timeout=TIMEOUT).topics[self.name].partitions.values()
        return all(len(partition.isrs) == len(partition.replicas) for partition in partitions)

    def settings(self, *names: str) -> list[str]:
        (found,) = self.broker.admin.describe_configs([ConfigResource("TOPIC", self.name)]).values()
        return [found.result(TIMEOUT)[name].value for name in names]

    def delete_before(self, offset: int, partition: int = 0) -> None:
        """As retention does."""
        for done in self.broker.admin.delete_records([TopicPartition(self.name, partition, offset)]).values():
            done.result(TIMEOUT)

    def send(self, *messages: Any, producer: Producer | None = None) -> None:
        """Each is a Message, or just its value."""
        self.send_all(messages, producer)

    def send_all(self, messages: Iterable[Any], producer: Producer | None = None) -> None:
        if producer is None:
            if self._producer is None:
                self._producer = self.broker.producer(enable_idempotence=True, queue_buffering_max_messages=0)
            producer = self._producer
        failures = []
        for item in messages:
            message = item if isinstance(item, Message) else Message(item)
            producer.produce(
                self.name,
                _encoded(message.value),
                _encoded(message.key),
                message.partition,
                on_delivery=lambda error, _: failures.append(error) if error else None,
                timestamp=message.timestamp,
                headers=list(message.headers),
            )
        if producer.flush(TIMEOUT) or failures:
            raise RuntimeError(f"{self.name} did not take its messages: {failures[:3]}")

    def offsets(self) -> list[int]:
        """Of the messages that partition 0 still has."""
        consumer = Consumer(self.broker.client_settings(group_id="look", enable_partition_eof=True))
        consumer.assign([TopicPartition(self.name, 0, -2)])
        offsets = []
        while (message := consumer.poll(TIMEOUT)) is not None and not message.error():
            offsets.append(message.offset() or 0)
        consumer.close()
        return offsets

    def committed(self, group: str, partition: int = 0) -> int:
        def ask() -> list[TopicPartition]:
            consumer = Consumer(self.broker.client_settings(group_id=group))
            try:
                return consumer.committed([TopicPartition(self.name, partition)], TIMEOUT)
            except KafkaException as failure:
                if failure.args[0].code() not in (KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_LOAD_IN_PROGRESS):
                    raise
                return []  # a new broker is still making its topic of offsets
            finally:
                consumer.close()

        (found,) = wait_until(ask, "the group's coordinator")
        return int(found.offset)


class Topics:
    """One test's topics, whose names start alike, and its task."""

    def __init__(self, broker: Broker, calve: Calve, lake: Lake) -> None:
        self.broker = broker
        self.prefix = f"t{uuid.uuid4().hex[:8]}"
        self._calve = calve
        self._lake = lake

    def create(self, name: str = "events", partitions: int = 1, config: Mapping[str, str] | None = None) -> Topic:
        return Topic(self.broker, f"{self.prefix}_{name}").create(partitions, config)

    def task(self, **source: Any) -> Task:
        """Of all these topics, future ones too. `source` has more of its keys."""
        keys = {"include": [f"kafka.{self.prefix}_*"]} | source
        return Task(self._calve, f"kafka://{self.broker.address}", self._lake.path).configure(
            name=self.prefix, source=keys
        )

    def delete(self) -> None:
        names = [
            name for name in self.broker.admin.list_topics(timeout=TIMEOUT).topics if re.match(f"_*{self.prefix}", name)
        ]
        for done in self.broker.admin.delete_topics(names).values() if names else ():
            done.result(TIMEOUT)


@cache
def shared_broker() -> Broker:
    """It starts on first use, and ends with this process."""
    broker = Broker().__enter__()
    atexit.register(broker.__exit__)
    return broker


@pytest.fixture
def topics(calve: Calve, lake: Lake) -> Iterator[Topics]:
    topics = Topics(shared_broker(), calve, lake)
    yield topics
    topics.delete()
