"""Strided views, with guard values around them."""

import math
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from adam_conformance.scenarios.shapes import Shape
from adam_oracle.numbers import Array

_GUARD = -7.5
_MARGIN = 64  # elements on both sides, for a kernel that rounds its length up


class Layout(StrEnum):
    """Each is worded to follow "the gradient is"."""

    CONTIGUOUS = "contiguous"
    TRANSPOSED = "transposed"
    SLICED = "sliced with a step"
    CHANNELS_LAST = "channels-last"
    UNIT_STRIDES = "given odd strides in axes of size 1"
    PADDED = "sliced from wider rows"
    PADDED_FURTHER = "sliced from much wider rows"
    FIRST_AXES_SWAPPED = "transposed in its first two axes"
    LAST_AXES_SWAPPED = "transposed in its last two axes"
    OFFSET = "contiguous at an odd offset"
    ONE_BUFFER = "next to another in one buffer"
    REVERSED = "sliced in reverse"
    REVERSED_ROWS = "sliced in reverse along its last axis"
    BROADCAST_ROW = "broadcast from a row"
    BROADCAST_COLUMN = "broadcast from a column"


_PADDING = {Layout.PADDED: 3, Layout.PADDED_FURTHER: 8}
BROADCAST_AXIS = {Layout.BROADCAST_ROW: 0, Layout.BROADCAST_COLUMN: -1}
BACKWARDS = (Layout.REVERSED, Layout.REVERSED_ROWS)
# Not every framework has such arrays, so refusing them is no fault. Misreading them is.
MAY_BE_REFUSED = frozenset({*BACKWARDS, *BROADCAST_AXIS})


class Placement(NamedTuple):
    """All in elements."""

    strides: tuple[int, ...]
    offset: int
    room: int


def _dense(shape: Shape, order: list[int]) -> list[int]:
    """The strides with the axes in that order in memory, the outermost first."""
    return [math.prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape))]


@lru_cache(maxsize=4096)
def placement(layout: Layout, shape: Shape) -> Placement | None:
    """None where this layout makes no difference to a tensor of this shape."""
    axes, size = list(range(len(shape))), math.prod(shape)
    if size < 2:
        return None
    strides = dense = _dense(shape, axes)
    orders = {Layout.TRANSPOSED: axes[::-1]}
    if len(shape) > 2:
        orders |= {Layout.FIRST_AXES_SWAPPED: [1, 0, *axes[2:]], Layout.LAST_AXES_SWAPPED: [*axes[:-2], *axes[:-3:-1]]}
    if len(shape) > 3:
        orders[Layout.CHANNELS_LAST] = [0, *axes[2:], 1]
    if layout in orders:
        strides = _dense(shape, orders[layout])
    elif layout is Layout.SLICED:
        strides = [2 * stride for stride in dense]
    elif layout in _PADDING:
        strides = _dense((*shape[:-1], shape[-1] + _PADDING[layout]), axes)
    elif layout is Layout.UNIT_STRIDES:
        strides = [stride + 36 * (length == 1) for stride, length in zip(dense, shape, strict=True)]
    elif layout is Layout.REVERSED:
        strides = [-dense[0], *dense[1:]]
    elif layout is Layout.REVERSED_ROWS:
        strides = [*dense[:-1], -1]
    elif layout in BROADCAST_AXIS:
        strides = [0 if axis == axes[BROADCAST_AXIS[layout]] else stride for axis, stride in enumerate(dense)]
    differing = [length for length, *pair in zip(shape, strides, dense, strict=True) if pair[0] != pair[1]]
    if layout is not Layout.OFFSET and max(differing, default=0) < (1 if layout is Layout.UNIT_STRIDES else 2):
        return None
    reaches = [stride * (length - 1) for stride, length in zip(strides, shape, strict=True)]
    offset = _MARGIN + 3 * (layout is Layout.OFFSET) - sum(reach for reach in reaches if reach < 0)
    # Also room for a kernel that takes the view for contiguous.
    return Placement(tuple(strides), offset, offset + max(size, sum(reaches) + 1) + _MARGIN)


class GuardedView:
    def __init__(self, values: Array, where: Placement) -> None:
        self.base = np.empty(where.room, values.dtype)
        self.base.fill(_GUARD)
        strides = [stride * values.itemsize for stride in where.strides]
        self.view: Array = np.ndarray(values.shape, values.dtype, self.base, where.offset * values.itemsize, strides)
        self.view[...] = values

    def overwritten_guards(self) -> int:
        once = self.view[tuple(slice(None if stride else 1) for stride in self.view.strides)]
        return int(np.count_nonzero(self.base != _GUARD) - np.count_nonzero(once != _GUARD))
