"""Adam is elementwise, so tensors of any size can be gathered from a few elements that the oracle has solved.

Each of those is a lane.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate, pairwise

import numpy as np

from adam_conformance.scenarios.shapes import Shape
from adam_oracle.numbers import Array

PERIOD = 509  # prime, so that no block size lines up with it


@cache
def scrambled(lanes: int) -> Array:
    """Two periods of lane numbers with no shorter one, so that reading the wrong element gives the wrong value."""
    mixed = np.arange(1, PERIOD + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return np.tile(np.asarray((mixed >> np.uint64(32)) * np.uint64(lanes) >> np.uint64(32), np.intp), 2)


class Tiling:
    """Tensors of these shapes, end to end in one flat array, along which `lanes` repeats."""

    def __init__(self, shapes: Sequence[Shape], lanes: Array) -> None:
        self.shapes = list(shapes)
        self.spans = [slice(*ends) for ends in pairwise(accumulate(map(math.prod, shapes), initial=0))]
        self._places = list(zip(self.spans, self.shapes, strict=True))
        self.size = self.spans[-1].stop
        self.lanes = lanes[: self.size]

    def gather(self, by_lane: Array) -> Array:
        period = by_lane[self.lanes]
        if period.size == self.size:
            return period
        periods = np.empty((self.size // period.size + 1, period.size), period.dtype)
        periods[:] = period
        return periods.reshape(-1)[: self.size]

    def views(self, flat: Array) -> list[Array]:
        return [flat[span].reshape(shape) for span, shape in self._places]

    def copies(self, flat: Array) -> list[Array]:
        """New arrays, each with its own memory."""
        return [flat[span].reshape(shape).copy() for span, shape in self._places]

    def tensors(self, by_lane: Array) -> list[Array]:
        return self.copies(self.gather(by_lane))

    @cached_property
    def _uses(self) -> Array:
        """For each place in the period, how many elements it stands for."""
        whole, rest = divmod(self.size, max(self.lanes.size, 1))
        return whole + (np.arange(self.lanes.size) < rest)

    def count(self, by_lane: Array) -> int:
        """How many elements have a lane that is marked."""
        marked = by_lane[self.lanes]
        return int(np.count_nonzero(marked) if marked.size == self.size else self._uses @ marked)

    def locate(self, element: int) -> tuple[int, Shape]:
        tensor = next(i for i, span in enumerate(self.spans) if element < span.stop)
        return tensor, tuple(map(int, np.unravel_index(element - self.spans[tensor].start, self.shapes[tensor])))


def flatten(tensors: Sequence[Array]) -> Array:
    """A flat copy."""
    return np.concatenate(tensors, axis=None)
