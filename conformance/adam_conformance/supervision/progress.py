"""A line now and then, for a run that lasts. It runs on the calls into the implementation, so it needs no thread."""

from collections.abc import Callable

_FIRST_AFTER, _EVERY = 10.0, 15.0


class Progress:
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show, self._calls = show, 0
        self._start = self._due = 0.0

    def beat(self, now: float, place: str) -> None:
        if not self._calls:
            self._start, self._due = now, now + _FIRST_AFTER
        self._calls += 1
        if now > self._due:
            self._due = now + _EVERY
            self._show(f"adam-conformance: after {now - self._start:.0f} s, call {self._calls:,} is in {place}")
