"""Fixtures for tasks whose target is a database. Import them by name."""

import pytest

from harness.calve import Task
from harness.mysql import MySqlDatabase
from harness.postgres import PostgresDatabase
from harness.replica import Replica

TARGETS = {"postgres": 15, "postgres18": 18, "mysql": "mysql8.4", "mariadb": "mariadb"}


def into(*usual, slow=()):
    """Runs a test for these kinds of target."""
    kinds = [*usual, *(pytest.param(kind, marks=pytest.mark.slow) for kind in slow)]
    return pytest.mark.parametrize("target_kind", kinds, ids=lambda kind: f"to-{kind}")


into_each = into("postgres", "mysql", slow=["mariadb"])


@pytest.fixture
def space(source):
    return source.schema


@pytest.fixture
def replica(target_kind, shared_server, space):
    kind = PostgresDatabase if target_kind.startswith("postgres") else MySqlDatabase
    with kind(shared_server(TARGETS[target_kind]), f"copy_of_{space}") as database:
        yield Replica(database, space)


@pytest.fixture
def task(calve, source, replica):
    return Task(calve, source.url, replica.url)
