"""Which elements of a tensor share a scale."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adam_oracle.numbers import Array

ALL = 2**62


class Blocks(NamedTuple):
    """Tiles of the tensor as a matrix. The last tile of each row and column may be partial."""

    height: int
    width: int
    split: int | None = None  # the axes before it make the matrix's rows. None: the tensor is one row

    def __str__(self) -> str:
        if self.split is None:
            return "one scale for the whole tensor" if self.width == ALL else f"blocks of {self.width:,}"
        if ALL in (self.height, self.width):
            count, line = (self.height, "row") if self.width == ALL else (self.width, "column")
            return f"one scale for each {line}" if count == 1 else f"one scale for {count} {line}s"
        return f"blocks of {self.height} × {self.width}"

    def _matrix(self, shape: tuple[int, ...]) -> tuple[int, int]:
        rows = 1 if self.split is None or len(shape) < 2 else math.prod(shape[: self.split])
        return rows, math.prod(shape) // rows

    def reduced(self, function: np.ufunc, values: Array) -> Array:
        """For each element, `function` over its block."""
        result = values.reshape(matrix := self._matrix(values.shape))
        sizes = [(axis, min(size, matrix[axis])) for axis, size in ((1, self.width), (0, self.height)) if size > 1]
        for axis, size in sizes:
            result = function.reduceat(result, np.arange(0, matrix[axis], size), axis)
        for axis, size in reversed(sizes):
            result = result.repeat(size, axis)[: matrix[0], : matrix[1]]
        return result.reshape(values.shape)

    def is_partial(self, shape: tuple[int, ...]) -> Array:
        """For each element, whether its block is smaller than the first."""
        sizes = self.reduced(np.add, np.ones(shape, np.int64))
        return np.asarray(sizes < sizes.flat[0])


def blocks_like(changed: Array) -> Iterator[Blocks]:
    """Each way to divide tensors in which these elements could be one block. None, where they form no run or tile."""
    places = np.flatnonzero(changed)
    # A block that begins with the tensor has the elements that were raised, which do not count as changed.
    first = 0 if places[0] < 8 else int(places[0])
    if (length := int(places[-1]) + 1 - first) == changed.size:
        yield Blocks(1, ALL)
        return
    if length < 2 * places.size + 8:
        yield Blocks(1, length)
    if changed.ndim < 2:
        return
    for split in (-1, 1):
        matrix = changed.reshape(math.prod(changed.shape[:split]), -1)
        height, width = (int(along.max()) + 1 for along in np.nonzero(matrix))
        if height * width < 2 * places.size + 8 and not first:
            yield Blocks(ALL if height == len(matrix) else height, ALL if width == matrix.shape[1] else width, split)
