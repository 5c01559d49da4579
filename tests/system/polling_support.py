"""What the tests of polling share."""

import random
from functools import partial

from harness.calve import KILLED
from harness.wait import eventually, meanwhile, wait_until
from verify_support import results, verify

# So that a test sees what the polls alone bring.
NO_COMPARISONS = "source.poll.compare_interval=never"
KILLS = ["copy.rows_staged", "poll.page_read:3", "checkpoint.flushed:2", "poll.compared", "checkpoint.committed:3"]


def polling(task, column):
    return task.set("source.method=poll", f"source.poll.column={column}", "source.poll.interval=50ms")


def floors(task):
    """The values up to which the stored position no longer reads, for each polled table."""
    return [int(mark.split(":")[2]) for mark in (task.status().get("position") or "").split()[1:]]


def writing(change, writers=3):
    """Each writer keeps calling `change(its random numbers, its number)`."""
    return meanwhile(*(partial(change, random.Random(number), number) for number in range(writers)), pause=0.005)


def assert_survives_kills(task, change, assert_equal):
    """Under writers, the task is killed at each step, and then verified while it runs and after it has stopped."""
    task.set("source.poll.rows=7", "source.poll.overlap=500ms", "source.poll.compare_interval=1s")
    with writing(change):
        for fault in KILLS:
            task.start(fault=fault).wait(expect=KILLED)
        sync = task.start()
        wait_until(lambda: task.status().get("state") == "running", "the task to run")
        busy = verify(task, expect=None)
        assert set(results(busy).values()) <= {"equal", "unsettled"}, busy
    eventually(assert_equal)
    assert set(results(verify(task)).values()) == {"equal"}
    sync.stop()
    assert set(results(verify(task)).values()) == {"equal"}
    assert {table["copies"] for table in task.tables().values()} == {1}
