"""The ranks' processes, held to a deadline. None outlives the gate."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn

from adam_conformance.adapters.ranks.messages import Call, Job, Outcome, Start, Stop
from adam_conformance.adapters.trouble import Trouble
from adam_conformance.judge import Crash, Failure, Hang
from adam_conformance.supervision.process_group import ProcessGroup
from adam_conformance.supervision.trail import MOST_DEATHS, ending

_MAIN = (
    "import sys; from multiprocessing.connection import Connection; control = Connection(int(sys.argv[1])); "
    "sys.path[:] = control.recv(); from adam_conformance.adapters.ranks.worker import main; main(control)"
)
_STARTING_ALLOWANCE = 120.0
# Once a rank has raised, the others may be waiting for it in a collective. The verdict is the same either way.
_AFTER_AN_ERROR = 0.5


def _pair() -> tuple[Connection, socket.socket]:
    ours, theirs = socket.socketpair()
    return Connection(ours.detach()), theirs


class Launcher:
    """Starts sets of ranks as they are needed, and again after a failure has left them out of step."""

    def __init__(self, job: Job, timeout: float) -> None:
        self.job, self.timeout = job, timeout
        self.deaths: list[str] = []
        self._worlds: dict[int, World] = {}
        self._control: Connection | None = None
        self._resources, self._starts = ExitStack(), count()

    def _launch(self) -> Connection:
        self._folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="adam-conformance-")))
        self._log = self._folder / "stderr"
        control, theirs = _pair()
        self._resources.enter_context(control)
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        env = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
        group = ProcessGroup()
        with theirs, self._log.open("ab") as log, ExitStack() as on_failure:
            on_failure.callback(group.kill)
            command = [sys.executable, "-P", "-X", "faulthandler", "-c", _MAIN, str(theirs.fileno())]
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                pass_fds=[theirs.fileno()],
                process_group=group.id,
            )
            on_failure.pop_all()
        self._resources.callback(process.wait)
        self._resources.callback(group.kill)
        self._control = control
        control.send(sys.path)
        self.ask(self.job)
        return control

    def ask(self, request: Job | Start | Stop, sockets: tuple[socket.socket, ...] = ()) -> Any:
        control = self._control or self._launch()
        with self.starting():
            control.send(request)
            if sockets:
                with socket.fromfd(control.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as channel:
                    socket.send_fds(channel, [b"."], [each.fileno() for each in sockets])
            return self.received(control)

    def received(self, connection: Connection) -> Any:
        if not connection.poll(self.timeout + _STARTING_ALLOWANCE):
            raise TimeoutError
        return connection.recv()

    @contextmanager
    def starting(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            raise Trouble("\n".join(["the ranks could not be started", *self.last_output()])) from None

    def last_output(self) -> list[str]:
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - 4000, 0))
            lines = log.read().decode(errors="replace").splitlines()
        return [f"  stderr: {line}" for line in lines if line.strip()][-6:]

    def world(self, ranks: int) -> "World":
        if len(self.deaths) >= MOST_DEATHS:
            hang = Hang(f"{self.deaths[-1]}\n  After {MOST_DEATHS} such failures the ranks were not started again.")
            hang.evidence.broken = True
            raise hang
        if ranks not in self._worlds or not self._worlds[ranks].connections:
            self._control = self._control or self._launch()
            self._worlds[ranks] = World(self, Start(ranks, self._folder / f"rendezvous-{next(self._starts)}"))
        return self._worlds[ranks]

    def close(self) -> None:
        for world in self._worlds.values():
            world.disconnect()
        self._resources.close()
        self._control = None


class World:
    """One set of ranks."""

    def __init__(self, launcher: Launcher, start: Start) -> None:
        self._launcher = launcher
        self.forgotten: list[int] = []
        pairs = [_pair() for _ in range(start.ranks)]
        self.connections = [ours for ours, _ in pairs]
        self._pids: list[int] = launcher.ask(start, tuple(theirs for _, theirs in pairs))
        for _, theirs in pairs:
            theirs.close()
        with launcher.starting():
            for connection in self.connections:
                launcher.received(connection)

    def disconnect(self) -> None:
        for connection in self.connections:
            connection.close()
        self.connections = []

    def _stop(self, gone: int | None = None) -> list[int | None]:
        statuses: list[int | None] = self._launcher.ask(Stop(self._pids, [] if gone is None else [self._pids[gone]]))
        self.disconnect()
        return statuses

    def _die(self, message: str) -> NoReturn:
        self._launcher.deaths.append(message)
        raise Hang(message)  # which is not shrunk

    def call(self, optimizer: int, method: str, *args: Any, **keywords: Any) -> list[Any]:
        """Each rank's answer."""
        if not self.connections:
            raise Crash("the ranks are no longer running")
        forgotten, self.forgotten = self.forgotten, []
        try:
            answers = self._exchange(Call(optimizer, method, args, keywords, forgotten))
        except BaseException as error:
            if self.connections and not isinstance(error, Failure | Trouble):
                self._launcher.close()  # the ranks are in mid-call
            raise
        if len(answers) < len(self.connections):
            self._stop()
        for rank, (outcome, answer) in sorted(answers.items()):
            if outcome is Outcome.TROUBLE:
                raise Trouble(answer)
            if outcome is Outcome.RAISED:
                failure = answer.kind(f"on rank {rank}, {answer.message}")
                failure.evidence = answer.evidence
                raise failure
        return [answer for _, (_, answer) in sorted(answers.items())]

    def _exchange(self, call: Call) -> dict[int, tuple[Outcome, Any]]:
        answers: dict[int, tuple[Outcome, Any]] = {}
        waiting = {connection: rank for rank, connection in enumerate(self.connections)}
        deadline, rank = time.monotonic() + self._launcher.timeout, 0
        try:
            for rank, connection in enumerate(self.connections):  # noqa: B007 (the handler names it)
                connection.send(call)
            while waiting and (ready := wait(list(waiting), max(deadline - time.monotonic(), 0))):
                for connection in (each for each in self.connections if each in ready):
                    rank = waiting.pop(connection)
                    answers[rank] = connection.recv()
                    if answers[rank][0] is not Outcome.DONE:
                        deadline = min(deadline, time.monotonic() + _AFTER_AN_ERROR)
        except (EOFError, OSError):
            status = self._stop(rank)[rank]
            self._die(
                "\n".join([f"in {call.method}, rank {rank} {ending(status or 0)}", *self._launcher.last_output()])
            )
        if waiting and all(outcome is Outcome.DONE for outcome, _ in answers.values()):
            self._stop()
            late = " and ".join(map(str, sorted(waiting.values())))
            self._die(
                f"in {call.method}, rank {late} timed out after {self._launcher.timeout:g} s. "
                "Does it wait in a collective that another rank skips? --adam-timeout sets the limit"
            )
        return answers
