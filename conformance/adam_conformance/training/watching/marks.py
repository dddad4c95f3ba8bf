"""A few elements at fixed places, by which a tensor's weights and state are known again."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from adam_conformance.training.watching.records import ParameterRecord
from adam_oracle.formats import Format
from adam_oracle.numbers import Array

# Journals hold digests of these elements, so their number and places are part of that format.
MARKED = 16
_GOLDEN = 0x9E3779B97F4A7C15


@lru_cache(maxsize=1024)
def marked_positions(size: int) -> Array:
    """Spread with no regular stride, and with the last element, since faults gather in the tail."""
    if size <= MARKED:
        return np.arange(size)
    return np.array([*((i * _GOLDEN % 2**64) * size >> 64 for i in range(MARKED - 1)), size - 1])


class Marks(NamedTuple):
    """One tensor at one moment. Before its first step t is 0 and there are no moments."""

    record: ParameterRecord
    t: int
    weights: Array
    moments: dict[str, Array]
    formats: dict[str, Format]
    hit: bytes = b""  # its moments where a sparse gradient was last, since most marked ones are then zero

    @property
    def state(self) -> bytes:
        return b"".join([str(self.t).encode(), *(values.tobytes() for values in self.moments.values())])

    @property
    def content(self) -> bytes:
        return str(self.record.shape).encode() + self.weights.tobytes()


def digest(parts: Iterable[bytes]) -> int:
    return int.from_bytes(hashlib.blake2b(b"|".join(parts), digest_size=8).digest())


def weights_digest(marks: Iterable[Marks]) -> int:
    """It does not depend on the order of the tensors, so that a resume which reorders them is still known."""
    return digest(sorted(each.content for each in marks))


def paired_digest(marks: Iterable[Marks]) -> int:
    """Of each tensor's state together with its weights."""
    return digest(sorted(each.content + each.state for each in marks))
