"""Sources whose rows bring their own columns, into the stand-in for MaxCompute."""

# ruff: noqa: F811
import pytest

import target_scenarios as scenarios
from harness.calve import KILLED, Task
from harness.kafka import Message, topics  # noqa: F401
from harness.maxcompute.project import PYODPS, Project
from harness.mongodb import mongodb_sets, source, version  # noqa: F401
from maxcompute_support import service  # noqa: F401

pytestmark = pytest.mark.slow


def test_mongodb(source, calve, service):
    project = Project(service, source.name)
    scenarios.documents_bring_their_columns_through_kills(source, Task(calve, source.url, project.url), project, PYODPS)


def test_kafka_with_partitions_by_the_time_of_its_records(topics, service):
    project = Project(service, "kafka")
    events, people = topics.create("events", partitions=2), topics.create("people")
    by_day = {"system_fields": ["event_time"], "partition_by": ["day(_calve_event_time)"]}
    rules = [
        {"match": f"kafka.{events.name}", "into": "warehouse.events", **by_day},
        {"match": f"kafka.{people.name}", "into": "warehouse.people", "key": ["id"]},
    ]
    task = topics.task().configure(tables=rules)
    task.target = project.url
    events.send_all({"n": n} for n in range(100))
    people.send({"id": 1, "name": "a"}, {"id": 2, "name": "b"})
    task.once()
    events.send_all({"n": n, "more": "x"} for n in range(100, 200))
    people.send({"id": 1, "name": "c"}, Message(None, 2))
    for fault in ["target.applied", "target.session_committed"]:
        task.once(fault=fault, expect=KILLED)
    task.once()
    rows = project.rows("events", partitions=True)
    assert sorted(rows.project(["n", "more"]).rows) == [(n, "x" if n >= 100 else None) for n in range(200)]
    assert rows.column("_calve_event_time_day") == [f"{time:%Y-%m-%d}" for time in rows.column("_calve_event_time")]
    assert project.rows("people").project(["id", "name"]).rows == [(1, "c")]
