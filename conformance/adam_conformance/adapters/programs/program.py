"""`exec:COMMAND`: a program in any language, behind the same adapter interface as a Python class."""

import functools
import math
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from adam_conformance.adapter import Ability, State
from adam_conformance.adapters.implementation import TORCH_ALONE, Implementation
from adam_conformance.adapters.programs import protocol
from adam_conformance.adapters.programs.child import Child, Timeout
from adam_conformance.judge import Crash, Hang
from adam_conformance.runner.flags import PROGRAM_TIMEOUT
from adam_conformance.runner.options import Options
from adam_oracle.errors import InputError
from adam_oracle.formats import format_named
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

T = TypeVar("T")
# Each one costs the whole time limit, so after this many the program is not started again.
MOST_TIMEOUTS = 2
_BEYOND_THE_PROTOCOL = TORCH_ALONE | {
    Ability.SET_BETAS,
    Ability.MIXED_DTYPES,
    Ability.EMPTY_GROUPS,
    Ability.COMPLEX_PARAMS,
}


def load_program(name: str, options: Options) -> Implementation:
    if os.name != "posix":
        raise InputError("exec: needs Linux or macOS")
    if options.options:
        raise InputError("--adam-opt does not reach an exec: program; put its arguments in the command")
    try:
        words = shlex.split(name.removeprefix("exec:"))
    except ValueError as error:
        raise InputError(f"cannot split {name!r} into words: {error}") from None
    if not words:
        raise InputError("exec: needs a command, as in --impl='exec:./adam'")
    words = [os.path.expanduser(words[0]), *words[1:]]
    program = Program(words, options.timeout or PROGRAM_TIMEOUT, options.folder.resolve())
    try:
        handshake = program.start()
    except Crash as error:
        raise InputError(str(error)) from None
    build = functools.partial(ProgramAdapter, program, handshake)
    return Implementation(
        name,
        build,
        dtypes=handshake.dtypes,
        precision=handshake.precision,
        keeps_time=True,
        inapplicable=_BEYOND_THE_PROTOCOL,
        close=program.close,
    )


class Program:
    """The child behind all of one command's optimizers. After a crash the next optimizer starts it anew."""

    def __init__(self, words: list[str], timeout: float, folder: Path) -> None:
        self.words, self.timeout, self.folder = words, timeout, folder
        self.child: Child | None = None
        self.created = 0
        self.timeouts: list[str] = []
        self._last_answered = ""

    def start(self) -> protocol.Handshake:
        if len(self.timeouts) >= MOST_TIMEOUTS:
            hang = Hang(f"{self.timeouts[-1]}\n  After {MOST_TIMEOUTS} time-outs it was not started again.")
            hang.evidence.broken = True
            raise hang
        try:
            self.child = Child(self.words, self.timeout, self.folder)
        except (OSError, ValueError) as error:
            cause = "not found" if isinstance(error, FileNotFoundError) else str(error)
            raise Crash(f"cannot start {self.words[0]!r}: {cause}") from None
        self._last_answered = ""
        return self._exchange(protocol.GREETING, [], protocol.parse_handshake, 0)[0]

    def request(self, line: str, arrays: Sequence[Array] = (), reply_bytes: int = 0) -> bytearray:
        return self._exchange(line, arrays, lambda reply: protocol.parse_reply(reply, reply_bytes), reply_bytes)[1]

    def _exchange(
        self, line: str, arrays: Sequence[Array], parse: Callable[[bytes], T], size: int
    ) -> tuple[T, bytearray]:
        child = self.child
        if child is None:
            raise Crash("the program is no longer running")
        request = b"".join([f"{line}\n".encode(), *(array.ravel().view(np.uint8).data for array in arrays)])
        try:
            answer = child.exchange([memoryview(request)], parse, size)
        except protocol.Refusal as refusal:
            raise Crash(f"the program answered {str(refusal)!r}\n  request: {line[:200]}") from None
        except protocol.Violation as violation:
            self.close(grace=0)
            lines = [f"the program {self.words[0]} failed: {violation}"]
            lines += [f"  last answered: {self._last_answered[:200]}"] if self._last_answered else []
            lines += [f"  last request:  {line[:200]}"]
            lines += [
                f"  stderr: {text}"
                for text in [*filter(str.strip, child.stderr.decode(errors="replace").splitlines())][-10:]
            ]
            if isinstance(violation, Timeout):
                self.timeouts.append("\n".join(lines))
                raise Hang(self.timeouts[-1]) from None
            raise Crash("\n".join(lines)) from None
        except BaseException:
            self.close(grace=0)
            raise
        self._last_answered = line
        return answer

    def close(self, grace: float = 0.5) -> None:
        child, self.child = self.child, None
        if child:
            child.close(grace)


class ProgramAdapter:
    copies_arrays = ignores_shapes = pairs_arguments = True

    def __init__(
        self,
        program: Program,
        handshake: protocol.Handshake,
        params: list[Array],
        *,
        lr: float,
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
    ) -> None:
        if program.child is None:
            program.start()
        self.program, self.lr = program, lr
        self.precision = Precision.uniform(format_named(params[0].dtype.name)).declared(handshake.precision)
        self.shapes = [array.shape for array in params]
        self.slot = program.created % protocol.SLOTS  # no check keeps more optimizers alive than there are slots
        program.created += 1
        self.owns_params = "owns_params" in handshake.abilities
        if "set_lr" in handshake.abilities:
            self.set_lr = functools.partial(setattr, self, "lr")
        if "state" in handshake.abilities:
            self.get_state = self.save = self._get_state
            self.set_state = self.load = self._set_state
        numbers = " ".join(repr(float(number)) for number in (lr, *betas, eps, weight_decay))
        sizes = " ".join(str(array.size) for array in params)
        program.request(f"new {self.slot} {self.precision.params.name} {numbers} {len(params)} {sizes}")

    def step(self, grads: list[Array], params: list[Array]) -> list[Array]:
        return self.repeat_step(grads, params, 1)

    def repeat_step(self, grads: list[Array], params: list[Array], count: int) -> list[Array]:
        dtypes = (self.precision.grads.dtype, self.precision.params.dtype)
        sent = [*(np.asarray(grad, dtypes[0]) for grad in grads), *params]
        line = f"step {self.slot} {float(self.lr)!r} {count}"
        returned_grads, results = self._split(self.program.request(line, sent, self._bytes(dtypes)), dtypes)
        for grad, returned in zip(grads, returned_grads, strict=True):
            grad[...] = returned  # so that a gradient overwritten in the child shows here
        return results

    def _get_state(self) -> State:
        dtypes = (self.precision.m.dtype, self.precision.v.dtype)
        reply = self.program.request(f"get {self.slot}", (), 8 + self._bytes(dtypes))
        m, v = self._split(reply[8:], dtypes)
        return {"t": int.from_bytes(reply[:8], "little", signed=True), "m": m, "v": v}

    def _set_state(self, state: State) -> None:
        moments = ((state["m"], self.precision.m), (state["v"], self.precision.v))
        arrays = [np.asarray(array, format.dtype) for tensors, format in moments for array in tensors]
        self.program.request(f"set {self.slot} {state['t']}", arrays)

    def _bytes(self, dtypes: Sequence[np.dtype[Any]]) -> int:
        return sum(map(math.prod, self.shapes)) * sum(dtype.itemsize for dtype in dtypes)

    def _split(self, payload: bytearray, dtypes: Sequence[np.dtype[Any]]) -> list[list[Array]]:
        """One list of tensors for each dtype."""
        lists: list[list[Array]] = []
        offset = 0
        for dtype in dtypes:
            lists.append([])
            for shape in self.shapes:
                lists[-1].append(np.frombuffer(payload, dtype, math.prod(shape), offset).reshape(shape))
                offset += lists[-1][-1].nbytes
        return lists
