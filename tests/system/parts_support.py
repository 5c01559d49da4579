"""What the tests of a task in parts share."""

import itertools
import random
import re

from harness.wait import meanwhile, wait_until


def start_parts(task, count, *flags, **launch):
    return [task.start("--part", f"{number}/{count}", *flags, **launch) for number in range(count)]


def run_parts(task, count, *flags):
    """All at once, each to its end."""
    return [process.wait() for process in start_parts(task, count, "--once", *flags)]


def stop_all(processes):
    for process in processes:
        process.assert_running()
    for process in processes:
        process.stop()


def part_states(task):
    return [part["state"] for part in task.status().get("parts", [])]


def wait_for_parts(task, *states):
    wait_until(lambda: part_states(task) == list(states), f"the parts to be {states}")


def wait_until_streaming(task, tables):
    def all_stream():
        return [table["state"] for table in task.tables().values()] == ["streaming"] * tables

    wait_until(all_stream, f"{tables} tables to stream")


def copies(task):
    return {table["copies"] for table in task.tables().values()}


def chunks_read_for_others(*processes):
    return sum(int(count) for process in processes for count in re.findall(r"read (\d+) chunks for", process.stderr))


def start_helper(task, *flags, **launch):
    """Part 2 has no table, and is ready before part 1 begins."""
    helper = task.start("--part", "2/2", *flags, **launch)
    wait_until(lambda: part_states(task) == ["missing", "running"], "part 2")
    return helper


def create_tables(source, names, rows=20):
    values = ", ".join(f"({number}, 0)" for number in range(rows))
    for name in names:
        source.each(f"create table {name} (id int primary key, n int)", f"insert into {name} values {values}")


def load_on(tables):
    """Keeps changing `tables`, pairs of a source and the name of a table that `create_tables` has made."""
    choose, numbers = random.Random(1), itertools.count(1000)

    def change():
        source, name = choose.choice(tables)
        source.execute(
            f"insert into {name} (id, n) values ({next(numbers)}, 0);"
            f"update {name} set n = n + 1 where id % 7 = {choose.randrange(7)};"
            f"delete from {name} where id % 23 = {choose.randrange(23)}"
        )

    return meanwhile(change, pause=0.01)
