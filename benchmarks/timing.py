"""Two things timed in turn, so that a busy moment hits both."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    baseline: str
    ours: float
    theirs: float
    goal: str = ""
    memory: str = ""

    def __str__(self) -> str:
        times = f"{_duration(self.ours)} | {self.baseline} | {_duration(self.theirs)}"
        return f"| {self.what} | {times} | {self.ours / self.theirs:.3g}× | {self.goal} | {self.memory} |"


HEADER = "| what | time | baseline | its time | ratio | goal | extra memory |\n|---|---|---|---|---|---|---|"


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def _in_turn(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> tuple[list[float], list[float]]:
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds):
        for function, taken in zip((ours, theirs), times, strict=True):
            start = time.perf_counter()
            function()
            taken.append(time.perf_counter() - start)
    return times


def medians(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> tuple[float, float]:
    first, second = _in_turn(ours, theirs, rounds)
    return statistics.median(first), statistics.median(second)


def best_times(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> tuple[float, float]:
    """For a baseline that page faults slow down in most runs."""
    first, second = _in_turn(ours, theirs, rounds)
    return min(first), min(second)


class Process:
    """A command that must end with `status`, and the most memory that it took."""

    def __init__(self, words: Sequence[object], folder: Path, status: int = 0) -> None:
        self.words, self.folder, self.status = list(map(str, words)), folder, status
        self.megabytes = 0.0

    def __call__(self) -> None:
        with subprocess.Popen(self.words, cwd=self.folder, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) != self.status:
            raise SystemExit(f"{self.words} did not exit with status {self.status}")
        self.megabytes = max(self.megabytes, usage.ru_maxrss / 1024)
