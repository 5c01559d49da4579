import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Polls until `condition` gives a true value, and returns that. `what` completes "waited for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.25)
    return value


def eventually(check: Callable[[], object], timeout: float = 60) -> None:
    """Repeats `check` until it raises no AssertionError. If time runs out, the last one is raised."""
    deadline = time.monotonic() + timeout
    pause = 0.03
    while True:
        try:
            check()
            return
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(pause * 1.3, 0.25)


@contextmanager
def meanwhile(*steps: Callable[[], object], pause: float) -> Iterator[None]:
    """Keeps calling each step on a thread of its own, at least once. Leaving the `with` raises what one has raised."""
    done = threading.Event()

    def repeat(step: Callable[[], object]) -> None:
        step()
        while not done.wait(pause):
            step()

    with ThreadPoolExecutor(len(steps)) as pool:
        outcomes = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            done.set()
    for outcome in outcomes:
        outcome.result()
