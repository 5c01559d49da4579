"""Whatever happens to rows, columns and tables, and whenever the task stops or dies, the lake ends up right."""

import random
import time

import pytest

from harness.calve import KILLED
from harness.churn import Churn
from harness.compare import assert_equal
from harness.history import assert_live_rows_equal, assert_replays_to_source
from harness.readers import PYICEBERG, all_readers

pytestmark = pytest.mark.every_source(slow="gtid")

RULES = [{"match": "soft_*", "write": "soft_delete"}, {"match": "log_*", "write": "changelog"}]
FAULTS = ["checkpoint.flushed:2", "commit.files_durable:2", "commit.swapped:2", "copy.planned", "copy.published"]


def assert_right(churn, lake, readers):
    source = churn.source
    for table in churn.tables:
        name = (source.schema, table.name)
        if table.family == "plain":
            assert_equal(source, lake, name, readers)
        elif table.family == "soft":
            assert_live_rows_equal(source, lake, name)
        else:
            assert_replays_to_source(source, lake, name, ["id"] if table.keyed else [])
    # A table that is renamed to a name that the lake has stays under its old one.
    assert {name for _, name in set(lake.tables()) - set(source.tables())} <= churn.renamed_from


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
