"""A child process that may misbehave in any way, held to a deadline and to bounded memory."""

import os
import selectors
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeVar

from adam_conformance.adapters.programs.protocol import LONGEST_LINE, Violation
from adam_conformance.supervision.process_group import ProcessGroup
from adam_conformance.supervision.trail import ending

T = TypeVar("T")
_STDERR_TAIL = 2000
_CHUNK = 1 << 20


class Timeout(Violation):
    pass


class Child:
    def __init__(self, words: Sequence[str], timeout: float, folder: Path) -> None:
        self.timeout = timeout
        self.stderr = b""
        self._received = bytearray()
        self._unsent: list[memoryview] = []
        pipe, self._group = subprocess.PIPE, ProcessGroup()
        try:
            self._process = subprocess.Popen(
                words, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, cwd=folder, process_group=self._group.id
            )
        except (OSError, ValueError):
            self._group.kill()
            raise
        self._in, self._out, self._err = map(_unblocked, self._pipes)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._out, selectors.EVENT_READ)
        self._selector.register(self._err, selectors.EVENT_READ)

    @property
    def _pipes(self) -> tuple[IO[bytes] | None, ...]:
        return self._process.stdin, self._process.stdout, self._process.stderr

    def exchange(self, request: Sequence[memoryview], parse: Callable[[bytes], tuple[T, int]]) -> tuple[T, bytearray]:
        """Send a request; return what `parse` makes of the reply's line, and as many bytes as it says follow."""
        deadline = time.monotonic() + self.timeout
        self._unsent = [part for part in request if len(part)]
        self._send()
        while (end := self._received.find(b"\n", 0, LONGEST_LINE)) < 0:
            if len(self._received) >= LONGEST_LINE:
                start = bytes(self._received[:60])
                raise Violation(f"it floods standard output: no line end in {LONGEST_LINE} bytes from {start!r}")
            self._wait(deadline, f" after writing {bytes(self._received[:120])!r}" if self._received else "")
        line = bytes(self._received[:end])
        del self._received[: end + 1]
        parsed, size = parse(line)
        while len(self._received) < size:
            self._wait(deadline, f" after {len(self._received)} of the {size} bytes of its reply")
        if len(self._received) > size:
            extra = bytes(self._received[size : size + 60])
            raise Violation(f"its reply has the wrong length, or debug text in it: {extra!r} is left over")
        if self._unsent:
            raise Violation("it replied before it had read the whole request")
        payload, self._received = self._received, bytearray()
        return parsed, payload

    def _send(self) -> None:
        try:
            while self._unsent:
                written = os.write(self._in, self._unsent[0])
                self._unsent[0] = self._unsent[0][written:]
                if not self._unsent[0]:
                    del self._unsent[0]
        except BrokenPipeError:  # what it wrote before it went, and how it ended, tell more
            self._unsent.clear()
        except BlockingIOError:
            pass
        waiting = self._in in self._selector.get_map()
        if self._unsent and not waiting:
            self._selector.register(self._in, selectors.EVENT_WRITE)
        elif waiting and not self._unsent:
            self._selector.unregister(self._in)

    def _wait(self, deadline: float, progress: str) -> None:
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            if self._process.poll() is not None:
                raise Timeout(self._ending() + progress)
            cause = "stopped reading its input" if self._unsent else "did not answer"
            raise Timeout(
                f"it {cause}{progress}: timed out after {self.timeout:g} s. "
                "Does it write the whole reply, and then flush standard output? --adam-timeout sets the limit"
            )
        for key, _ in self._selector.select(remaining):
            if key.fd == self._in:
                self._send()
            elif key.fd == self._err:
                self._read_stderr()
            elif chunk := os.read(self._out, _CHUNK):
                self._received += chunk
            else:
                raise Violation(self._ending() + progress)

    def _read_stderr(self) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(self._err, _CHUNK):
                self.stderr = (self.stderr + chunk[-_STDERR_TAIL:])[-_STDERR_TAIL:]
            elif self._err in self._selector.get_map():
                self._selector.unregister(self._err)

    def _ending(self) -> str:
        try:
            status = self._process.wait(timeout=1)
        except subprocess.TimeoutExpired:
            return "it closed its standard output"
        return f"it {ending(status)}"

    def close(self, grace: float = 0.0) -> None:
        """End its input, give it `grace` seconds to exit, then kill it and all that it started."""
        try:
            assert self._process.stdin is not None
            self._process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        finally:
            self._group.kill()
            self._process.kill()  # in case it left the group
            self._process.wait()
            self._read_stderr()
            self._selector.close()
            for pipe in filter(None, self._pipes):
                pipe.close()


def _unblocked(pipe: IO[bytes] | None) -> int:
    assert pipe is not None
    os.set_blocking(pipe.fileno(), False)
    return pipe.fileno()
