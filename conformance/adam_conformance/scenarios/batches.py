"""Tensors that take the same steps are gathered, and judged, in one pass."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from adam_conformance.scenarios.lanes import SET_BY_CALLER, Track, lanes_of
from adam_conformance.scenarios.model import Gradient, Memory, Tensor, Theta
from adam_conformance.scenarios.tiling import Tiling
from adam_oracle.numbers import Array

_LARGE = 3000  # from here on a tensor is judged alone, by its period


class Batch(NamedTuple):
    """Tensors of one group and dtype that take the same steps."""

    group: int
    absent: tuple[int, ...]
    dtype: str
    positions: list[int]
    tiling: Tiling
    set_by_caller: Array | None  # by element; None for none
    has_nan: bool


@lru_cache(maxsize=256)
def batches_of(groups: tuple[tuple[Tensor, ...], ...]) -> list[Batch]:
    tensors = [tensor for group in groups for tensor in group]
    members: dict[tuple[int, tuple[int, ...], str, int], list[int]] = {}
    for position, number in enumerate(number for number, group in enumerate(groups) for _ in group):
        tensor = tensors[position]
        members.setdefault((number, tensor.absent, tensor.dtype, position if tensor.size > _LARGE else -1), []).append(
            position
        )
    batches = []
    for (number, absent, dtype, alone), positions in members.items():
        periods = [lanes_of(tensors[i], i - (tensors[i].memory is Memory.SHARED_GRADIENT)) for i in positions]
        if alone < 0:
            sizes = (tensors[i].size for i in positions)
            periods = [p if p.size == n else np.resize(p, n) for p, n in zip(periods, sizes, strict=True)]
        tiling = Tiling([tensors[i].shape for i in positions], np.concatenate(periods))
        given = tiling.gather(SET_BY_CALLER) if SET_BY_CALLER[tiling.lanes].any() else None
        has_nan = any(tensors[i].gradient is Gradient.NAN or tensors[i].theta is Theta.NAN_IN_PART for i in positions)
        batches.append(Batch(number, absent, dtype, positions, tiling, given, has_nan))
    return batches


class Progress(NamedTuple):
    """A batch after some steps."""

    track: Track
    theta: Array  # flat, as the implementation returned it
    before: "Progress | None" = None

    @property
    def history(self) -> list["Progress"]:
        return [*self.before.history, self] if self.before else [self]
