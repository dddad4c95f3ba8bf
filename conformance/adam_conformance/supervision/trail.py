"""A small file in which a process leaves word of where it is, for whoever outlives it."""

import faulthandler
import json
import os
import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import NamedTuple, NoReturn

from adam_conformance.supervision.progress import Progress

# The file's parts: the place, the exit status that is due, and then faulthandler's dump.
_PLACE, _STATUS, _DUMP = 0, 256, 512
_LONGEST_DUMP = 1 << 20
_RELAYED = "relayed "
# The timer is a thread, so it is not set anew for every call, but runs this much longer.
_SLACK = 0.5
# Places that are no check.
LOADING, DIAGNOSIS, PACK = "loading", "diagnosis", "several-scenarios"
PENDING = -1
# Each one costs a new start, and perhaps the whole time limit. After this many the implementation is not run again.
MOST_DEATHS = 2


class Place(NamedTuple):
    target: int
    check: str
    scenario: int = -1  # its number in the survey


class Death(NamedTuple):
    place: Place
    how: str
    frames: Sequence[tuple[str, str, str]]  # file, line and function, the innermost first
    killed: bool = False  # from outside, so that it says nothing of the implementation


def encoded(deaths: Sequence[Death]) -> str:
    return json.dumps(deaths)


def decoded(text: str) -> list[Death]:
    return [Death(Place(*place), *rest) for place, *rest in json.loads(text)]


def ending(status: int) -> str:
    """What became of a process, from its `returncode`."""
    if status < 0:
        return f"crashed with signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


class Trail:
    """Without a file it records nothing, and sets no time limit."""

    def __init__(self, file: int | None = None, deaths: Sequence[Death] = ()) -> None:
        self.file, self.deaths = file, list(deaths)  # those of the earlier tries
        self._place: Place | None = None
        self._timeout: float | None = None
        self._timer_due = 0.0
        self._stderr: int | None = None
        self.progress: Progress | None = None

    def _write(self, offset: int, text: str) -> None:
        if self.file is not None:
            os.pwrite(self.file, f"{text}\n".encode(), offset)

    def _read(self, offset: int) -> str:
        assert self.file is not None
        return os.pread(self.file, _STATUS, offset).partition(b"\n")[0].decode()

    def clear(self) -> None:
        if self.file is not None:
            os.ftruncate(self.file, 0)
            os.pwrite(self.file, b"\n" * _DUMP, 0)
            os.lseek(self.file, _DUMP, os.SEEK_SET)

    def keep_stderr(self) -> None:
        """Crashes outside the gate are dumped where standard error leads now, before any test captures it."""
        if self.file is not None:
            self._stderr = os.dup(2)

    def mark(self, place: Place | None) -> None:
        self._place = place
        self._write(_PLACE, " ".join(map(str, place or ())))

    @contextmanager
    def at(self, place: Place, timeout: float | None) -> Iterator[None]:
        """A death in here is the implementation's. So is a call that takes longer than `timeout`."""
        global _timed
        was_enabled = faulthandler.is_enabled()
        if self.file is not None:
            faulthandler.enable(self.file)
        self.mark(place)
        self._timeout, _timed = timeout, self
        try:
            yield
        finally:
            _timed = None
            if self._timer_due:
                faulthandler.cancel_dump_traceback_later()
                self._timer_due = 0.0
            self.mark(None)
            if self.file is not None and was_enabled:
                faulthandler.enable(self._stderr or 2)
            elif self.file is not None:
                faulthandler.disable()

    @contextmanager
    def within(self, check: str, scenario: int = -1) -> Iterator[None]:
        """Work that is done for another check than the one that is running."""
        outer = self._place
        self.mark(outer and Place(outer.target, check, scenario))
        try:
            yield
        finally:
            self.mark(outer)

    def beat(self) -> None:
        now = monotonic()
        if self.progress and self._place:
            self.progress.beat(now, self._place.check)
        if now > self._timer_due and self._timeout and self.file is not None:
            self._timer_due = now + _SLACK
            # It needs neither the interpreter's lock nor a signal, so it also ends a loop in native code.
            faulthandler.dump_traceback_later(self._timeout + _SLACK, file=self.file, exit=True)

    def promise(self, status: int) -> None:
        """The exit status that the verdict calls for, or PENDING until there is one."""
        self._write(_STATUS, str(status))

    def promised(self) -> int:
        return int(self._read(_STATUS) or 0)

    def die_of(self, death: Death) -> NoReturn:
        """Take a helper process's death for our own, so that the whole run starts again."""
        self.mark(death.place)
        self._write(_DUMP, f"{_RELAYED}{encoded([death])}")
        os._exit(1)

    def death(self, status: int | None) -> Death | None:
        """How the writer ended, if that was inside the gate. `status` is its `returncode`, where that is known."""
        if not (words := self._read(_PLACE).split()):
            return None
        assert self.file is not None
        dump = os.pread(self.file, _LONGEST_DUMP, _DUMP).decode(errors="replace")
        if dump.startswith(_RELAYED):
            return decoded(dump.removeprefix(_RELAYED).partition("\n")[0])[0]
        how = "the process ended" if status is None else f"the process {ending(status)}"
        if dump.startswith("Timeout"):
            how = "a call timed out, as if it hangs; --adam-timeout sets the limit"
        elif status is None and (fatal := re.match(r"Fatal Python error: (.*)", dump)):
            how = f"the process crashed ({fatal[1]})"
        # The thread that crashed, or else the main one, which comes last.
        threads = re.split(r"\n\n(?=Thread|Current thread)", dump)
        stack = next((text for text in threads if text.startswith("Current")), threads[-1])
        frames = re.findall(r'File "(.*)", line (\d+) in (.*)', stack)
        return Death(Place(int(words[0]), words[1], int(words[2])), how, frames, status == -signal.SIGKILL)


_timed: Trail | None = None


def heartbeat() -> None:
    """Before each call into the implementation."""
    if _timed:
        _timed.beat()
