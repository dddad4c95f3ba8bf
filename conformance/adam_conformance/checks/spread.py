"""Adam is elementwise, so tensors of any size can be gathered from a few verified lanes at no oracle cost."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from adam_conformance.bench import WIDTH
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision
from adam_oracle.solve import Vector

Shape = tuple[int, ...]
# The second is large and tall enough for libraries to change kernels, take it for an embedding, or quantise its state.
LARGER_LIST: list[Shape] = [(WIDTH,), (1024, 8)]
# Prime, and longer than any tensor of the default gate but the largest: no block size lines up with it.
_PERIOD = 131_071


@lru_cache(maxsize=64)
def scrambled(lanes: int, size: int) -> Array:
    """Lane numbers with no short period, so that reading the wrong element gives the wrong value."""
    mixed = np.arange(1, size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return np.asarray((mixed >> np.uint64(32)) * np.uint64(lanes) >> np.uint64(32), np.intp)


def in_turn(lanes: int) -> Array:
    """The lane of each element of the usual tensor."""
    return np.arange(WIDTH) % lanes


class Spread:
    """A vector's lanes over tensors of the given shapes; by default, in turn over the usual tensor."""

    def __init__(
        self,
        vector: Vector,
        precision: Precision,
        shapes: Sequence[Shape] | None = None,
        lanes: Array | None = None,
    ) -> None:
        self.vector, self.case, self.precision = vector, vector.case, precision
        self.shapes = list(shapes or [(WIDTH,)])
        self.spans = list(pairwise(accumulate(map(math.prod, self.shapes), initial=0)))
        self.size = self.spans[-1][1]
        if lanes is None:
            lanes = scrambled(self.case.lanes, min(self.size, _PERIOD)) if shapes else in_turn(self.case.lanes)
        self._lanes = lanes

    def lane(self, element: int) -> int:
        return int(self._lanes[element % _PERIOD])

    @cached_property
    def lane_counts(self) -> Array:
        whole, rest = divmod(self.size, _PERIOD)
        counts = [np.bincount(lanes, minlength=self.case.lanes) for lanes in (self._lanes, self._lanes[:rest])]
        return counts[0] * whole + counts[1]

    def tensors(self, values: Array, dtype: np.dtype[Any]) -> list[Array]:
        """New arrays, each with its own memory."""
        period = values.astype(dtype)[self._lanes]
        if self.size <= _PERIOD:
            return [period[a:b].reshape(shape).copy() for shape, (a, b) in zip(self.shapes, self.spans, strict=True)]
        tensors = [np.empty(shape, dtype) for shape in self.shapes]
        for tensor, (start, _) in zip(tensors, self.spans, strict=True):
            for piece, part in _periods(tensor.reshape(-1), start):
                piece[:] = period[part]
        return tensors

    def grads(self, step: int) -> list[Array]:
        return self.tensors(self.case.steps[step].grads, self.precision.grads.dtype)

    def params(self, step: int, previous: Sequence[Array] = ()) -> list[Array]:
        values = self.case.steps[step].params
        if values is None:
            return [array.copy() for array in previous]
        return self.tensors(values, self.precision.params.dtype)

    def within(self, tensors: Sequence[Array], lo: Array, hi: Array) -> Array:
        """For each element, in one flat array, whether it lies in its lane's interval. NaN does not."""
        # Interval ends are numbers of the tensors' format, and float32 holds both 16-bit formats.
        dtype = np.float32 if self.precision.params.digits <= 24 and tensors[0].itemsize <= 4 else np.float64
        low, high = lo.astype(dtype)[self._lanes], hi.astype(dtype)[self._lanes]
        if self.size <= _PERIOD:
            values = flatten(tensors)
            return (low <= values) & (values <= high)
        pieces = (_periods(t.reshape(-1), start) for t, (start, _) in zip(tensors, self.spans, strict=True))
        return np.concatenate([(low[part] <= x) & (x <= high[part]) for each in pieces for x, part in each])

    def locate(self, element: int) -> tuple[int, Shape]:
        tensor = next(i for i, (_, stop) in enumerate(self.spans) if element < stop)
        return tensor, tuple(map(int, np.unravel_index(element - self.spans[tensor][0], self.shapes[tensor])))


def _periods(flat: Array, start: int) -> list[tuple[Array, slice]]:
    """A tensor that begins at element `start`, cut where the lane map repeats, with each piece's part of it."""
    cuts = [0, *range(-start % _PERIOD or _PERIOD, flat.size, _PERIOD), flat.size]
    offsets = [((start + a) % _PERIOD, a, b) for a, b in pairwise(cuts)]
    return [(flat[a:b], slice(offset, offset + b - a)) for offset, a, b in offsets]


def flatten(tensors: Sequence[Array]) -> Array:
    """A flat copy, in a dtype that NumPy can compare."""
    flat = np.concatenate([tensor.reshape(-1) for tensor in tensors])
    return flat.astype(np.float32) if flat.itemsize == 2 else flat
