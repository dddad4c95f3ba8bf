"""What passes between the gate and its ranks."""

from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from adam_conformance.runner.options import Options
from adam_oracle.numbers import Array


class Job(NamedTuple):
    """The first message to the process that the ranks are forked from."""

    name: str
    target: bytes  # pickled
    options: Options
    device_type: str


class Start(NamedTuple):
    """A socket for each rank follows it. The answer is their process ids."""

    ranks: int
    rendezvous: Path


class Stop(NamedTuple):
    """The answer is each rank's `returncode`, or None where it had to be killed."""

    pids: list[int]
    gone: list[int]  # those that have closed their sockets, and so are waited for


class Call(NamedTuple):
    optimizer: int
    method: str  # or NEW
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    forgotten: list[int]  # optimizers that are no longer needed


NEW = "the constructor"


class Outcome(Enum):
    DONE = auto()
    RAISED = auto()  # with a Raised
    TROUBLE = auto()


class Raised(NamedTuple):
    kind: type[Exception]
    message: str
    evidence: Any


class Piece(NamedTuple):
    """One rank's part of a tensor."""

    values: Array
    axis: int | None  # along which the tensor is sharded; None where each rank has all of it
