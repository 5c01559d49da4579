"""What one run costs."""

import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

SAMPLE_INTERVAL_S = 0.02


@dataclass(frozen=True)
class Cost:
    """A figure of 0 was not measured."""

    wall_s: float = 0
    cpu_s: float = 0
    memory_bytes: float = 0  # the peak of anonymous RSS
    file_bytes: float = 0


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*(statistics.median(getattr(cost, field.name) for cost in costs) for field in fields(Cost)))


def _anonymous_rss(pid: int) -> int:
    try:
        match = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(match[1]) * 1024 if match else 0


def measure(command: Sequence[str | Path], env: Mapping[str, str]) -> Cost:
    """Runs the command, discarding its output. The kernel keeps no peak of anonymous memory, so that is sampled."""
    samples = [0]
    ended = threading.Event()

    def sample(pid: int) -> None:
        while not ended.wait(SAMPLE_INTERVAL_S):
            samples.append(_anonymous_rss(pid))

    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log)
        threading.Thread(target=sample, args=(child.pid,)).start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
        except BaseException:
            child.kill()
            raise
        finally:
            ended.set()
        wall_s = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            raise RuntimeError(f"{command[0]} ended with {child.returncode}:\n{log.read()}")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, max(samples))
