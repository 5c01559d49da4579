"""Sources whose rows bring their own columns, into a database."""

# ruff: noqa: F811
import pytest

import target_scenarios as scenarios
from harness.calve import KILLED
from harness.kafka import Message, topics  # noqa: F401
from harness.mongodb import mongodb_sets, source, version  # noqa: F401
from harness.replica import CLIENT
from replica_support import into, replica, task  # noqa: F401

pytestmark = into(slow=["postgres", "mysql", "mariadb"])


@pytest.fixture
def space(request):
    return "kafka" if "topics" in request.fixturenames else request.getfixturevalue("source").name


def test_mongodb(source, task, replica):
    scenarios.documents_bring_their_columns_through_kills(source, task, replica, CLIENT)


def test_kafka(topics, replica):
    events, people = topics.create("events", partitions=2), topics.create("people")
    task = topics.task().configure(tables=[{"match": f"kafka.{people.name}", "key": ["id"]}])
    task.target = replica.url
    events.send_all({"n": n} for n in range(100))
    people.send({"id": 1, "name": "a"}, {"id": 2, "name": "b"})
    task.once()
    events.send_all({"n": n, "more": "x"} for n in range(100, 200))
    people.send({"id": 1, "name": "c"}, Message(None, 2))
    for fault in ["target.applied", "target.settled"]:
        task.once(fault=fault, expect=KILLED)
    task.once()
    assert sorted(replica.rows(events.table).project(["n", "more"]).rows) == [
        (n, "x" if n >= 100 else None) for n in range(200)
    ]
    assert replica.rows(people.table).project(["id", "name"]).rows == [(1, "c")]
