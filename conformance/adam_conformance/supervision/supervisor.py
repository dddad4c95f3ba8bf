"""Run the rest of the program in a forked child, and start it again after each death inside the gate.

The fork comes before any framework is loaded, since threads and devices do not survive one. The child is the whole
run, so fixtures, coverage and debuggers see one process. The parent only waits, and never returns.
"""

import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from adam_conformance.supervision.trail import PENDING, Death, Trail, ending
from adam_oracle.errors import InputError


def supervise() -> Trail:
    """Returns in the child, with the deaths of the children before it."""
    if not hasattr(os, "fork"):
        return Trail()
    try:
        with tempfile.TemporaryFile() as file:
            trail = Trail(os.dup(file.fileno()))
        while True:
            trail.clear()
            sys.stdout.flush()
            sys.stderr.flush()
            if not (child := os.fork()):
                return trail
            status, signalled = _wait(child)
            if signalled or not (death := trail.death(status)):
                _end(status, trail.promised())
            trail.deaths.append(death)
            _announce(death)
    except OSError as error:
        raise InputError(f"the gate needs a temporary folder and a child process: {error}") from None


def _announce(death: Death) -> None:
    print(f"\nadam-conformance: in {death.place.check}, {death.how}. Starting again without it.", flush=True)


def _has_the_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _wait(child: int) -> tuple[int, bool]:
    """The child's `returncode`, and whether we were told to stop meanwhile."""
    received: list[int] = []

    def forward(number: int, frame: object) -> None:
        received.append(number)
        if number != signal.SIGINT or not _has_the_terminal():  # which sends Ctrl-C to the child too
            with suppress(ProcessLookupError):
                os.kill(child, number)

    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    handlers = {n: signal.signal(n, forward) for n in stops if signal.getsignal(n) is not signal.SIG_IGN}
    dismiss_reaper = _start_reaper(child)
    _, status = os.waitpid(child, 0)
    dismiss_reaper()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return os.waitstatus_to_exitcode(status), bool(received)


def _start_reaper(child: int) -> Callable[[], None]:
    """It kills the child when our end of its pipe closes, so that the child cannot outlive us, however we die."""
    read, write = os.pipe()
    if not (reaper := os.fork()):
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            os.close(write)
            os.read(read, 1)
            os.kill(child, signal.SIGKILL)
        finally:
            os._exit(0)
    os.close(read)

    def dismiss() -> None:
        os.kill(reaper, signal.SIGKILL)
        os.waitpid(reaper, 0)
        os.close(write)

    return dismiss


def _end(status: int, promised: int) -> NoReturn:
    """As the child did, but never green against the gate's verdict, or without one."""
    if promised == PENDING:
        print(f"\nadam-conformance has no verdict: outside the gate, the process {ending(status)}.", flush=True)
    if status < 0:
        with suppress(OSError, ValueError):  # SIGKILL has no handler to set
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status or abs(promised))  # the child has run the exit handlers
