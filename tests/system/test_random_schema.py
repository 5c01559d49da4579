"""Whatever happens to rows, columns and tables, and whenever the task stops or dies, the lake ends up right."""

import random
import time

import pytest

from harness.calve import KILLED
from harness.churn import Churn
from harness.compare import assert_equal, assert_same_rows
from harness.history import DELETED, assert_live_rows_equal, assert_replays_to_source
from harness.readers import PYICEBERG, all_readers

pytestmark = pytest.mark.every_source(slow="gtid")

RULES = [
    {"match": "soft_*", "write": "soft_delete"},
    {"match": "log_*", "write": "changelog"},
    {"match": "parted_*", "partition_by": ["bucket(3, id)"]},
    {"match": "fixed_*", "ddl": dict.fromkeys(["add_column", "drop_column", "rename_column"], "ignore")},
]
FAULTS = ["checkpoint.flushed:2", "commit.files_durable:2", "commit.swapped:2", "copy.planned", "copy.published"]
FAULTS += ["schema.filled"]


def assert_first_columns_equal(source, lake, table):
    name = (source.schema, table.name)
    wanted = source.expected(name).project(["id", *table.first_names]).renamed(**table.first_names)
    rows = PYICEBERG.read(lake, name)
    assert sorted(rows.columns) == ["a", "b", "c", "id"]
    assert_same_rows(wanted, rows.project(wanted.columns), table.name)


def assert_right(churn, lake, readers):
    source = churn.source
    for table in churn.tables:
        name = (source.schema, table.name)
        if table.family == "soft":
            assert_live_rows_equal(source, lake, name)
        elif table.family == "log":
            assert_replays_to_source(source, lake, name, ["id"] if table.keyed else [])
        elif table.family == "fixed":
            assert_first_columns_equal(source, lake, table)
        else:
            assert_equal(source, lake, name, readers)
    # A table that is renamed to a name that the lake has stays under its old one.
    for name in set(lake.tables()) - set(source.tables()):
        if name[1] not in churn.renamed_from:
            assert name[1].startswith("soft_") and all(PYICEBERG.read(lake, name).column(DELETED)), (
                f"{name} was dropped"
            )


def play_a_round(churn, task, chance, ending):
    print(f"-- a round that ends with: {ending}")
    fault = chance.choice(FAULTS) if ending == "fault" else "none"
    sync = None if ending == "backlog" else task.start(interval=chance.choice(["50ms", "200ms"]), fault=fault)
    if ending == "stop":
        task.wait_for_state(f"{churn.source.schema}.log_1", "streaming")
    for _ in range(chance.randint(5, 20)):
        churn.step()
        time.sleep(chance.choice([0, 0, 0.02, 0.15]) if sync else 0)
    if ending == "stop":
        sync.stop()
    elif sync:
        assert sync.kill().code == KILLED, sync


@pytest.mark.parametrize(
    ("seed", "rounds"), [(1, 8), *(pytest.param(seed, 24, marks=pytest.mark.slow) for seed in range(2, 8))]
)
def test_a_random_mix_of_schema_changes_and_rows(source, task, calve, lake, seed, rounds):
    churn, chance = Churn(source, seed), random.Random(seed)
    task.configure(tables=RULES, ddl={"drop_table": "apply"}).once()
    for ending in chance.sample(["backlog", "stop", "kill", "fault"], counts=[rounds // 4] * 4, k=rounds):
        play_a_round(churn, task, chance, ending)
        if chance.random() < 0.2:
            calve.delete_cache()
        if chance.random() < 0.6:
            task.once()
            assert_right(churn, lake, [PYICEBERG])
    task.once()
    assert_right(churn, lake, all_readers())
