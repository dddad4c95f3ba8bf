"""`exec:COMMAND`: a program in any language, behind the same adapter interface as a Python class."""

import functools
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from adam_conformance.adapter import Ability, Trait
from adam_conformance.adapters.implementation import TORCH_ALONE, Implementation
from adam_conformance.adapters.programs import protocol
from adam_conformance.adapters.programs.adapter import ProgramAdapter
from adam_conformance.adapters.programs.child import Child, Timeout
from adam_conformance.adapters.programs.protocol import Offer
from adam_conformance.judge import Crash, Hang
from adam_conformance.runner.flags import PROGRAM_TIMEOUT
from adam_conformance.runner.options import Options
from adam_oracle.errors import InputError
from adam_oracle.numbers import Array

T = TypeVar("T")
# Each one costs the whole time limit, so after this many the program is not started again.
MOST_TIMEOUTS = 2
_BEYOND_THE_PROTOCOL = TORCH_ALONE | {
    Ability.SET_BETAS,
    Ability.MIXED_DTYPES,
    Ability.EMPTY_GROUPS,
    Ability.COMPLEX_PARAMS,
}
_OFFERS: dict[Ability | Trait, str] = {
    **dict.fromkeys((Ability.GET_STATE, Ability.SET_STATE), Offer.STATE),
    **dict.fromkeys((Ability.SAVE, Ability.LOAD), Offer.CHECKPOINTS),
    Ability.SET_LR: Offer.SET_LR,
    Ability.ADD_GROUP: Offer.GROUPS,
    Ability.ABSENT_GRADIENTS: Offer.ABSENT,
    Trait.IGNORES_SHAPES: Offer.SHAPES,
    Trait.COPIES_ARRAYS: Offer.STRIDES,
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
        own_names=_OFFERS,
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
        return self._exchange(protocol.GREETING, [], lambda reply: (protocol.parse_handshake(reply), 0))[0]

    def request(self, line: str, arrays: Sequence[Array] = (), reply_bytes: int | None = 0) -> bytearray:
        """`reply_bytes` is None where the program chooses."""
        return self._exchange(line, arrays, lambda reply: (None, protocol.parse_reply(reply, reply_bytes)))[1]

    def free_slot(self) -> int:
        """No check keeps more optimizers alive than there are slots."""
        if self.child is None:
            self.start()
        self.created += 1
        return (self.created - 1) % protocol.SLOTS

    def _exchange(
        self, line: str, arrays: Sequence[Array], parse: Callable[[bytes], tuple[T, int]]
    ) -> tuple[T, bytearray]:
        child = self.child
        if child is None:
            raise Crash("the program is no longer running")
        request = b"".join([f"{line}\n".encode(), *(array.ravel().view(np.uint8).data for array in arrays)])
        try:
            answer = child.exchange([memoryview(request)], parse)
        except protocol.Refusal as refusal:
            raise Crash(f"the program answered {str(refusal)!r}\n  request: {line[:200]}") from None
        except protocol.Violation as violation:
            self.close(grace=0)
            said = [*filter(str.strip, child.stderr.decode(errors="replace").splitlines())][-10:]
            # The summary shows only this first line.
            last_words = f", after it wrote {said[0].strip()[:200]!r}" if len(said) == 1 else ""
            lines = [f"the program {self.words[0]} failed: {violation}{last_words}"]
            lines += [f"  last answered: {self._last_answered[:200]}"] if self._last_answered else []
            lines += [f"  last request:  {line[:200]}"]
            lines += [f"  stderr: {text}" for text in said]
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
