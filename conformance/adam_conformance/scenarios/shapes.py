"""The shapes that scenarios use, and the traits by which kernels tell them apart."""

import math
from collections.abc import Callable
from functools import cache

Shape = tuple[int, ...]
PLAIN_SHAPE: Shape = (64,)
SIZE_BORDERS = (200, 2**12, 2**16, 10**6)


def has_tail(shape: Shape) -> bool:
    return len(shape) > 0 and math.prod(shape) % 64 > 0


def has_wide_rows(shape: Shape) -> bool:
    return len(shape) > 1 and shape[-1] % 64 == 0 < math.prod(shape)


def has_unit_axis(shape: Shape) -> bool:
    return len(shape) > 1 and 1 in shape


def _grown(rest: Shape, beyond: int, odd: bool) -> Shape:
    """The smallest shape past that size with these later axes, and with a tail for any vector width or for none."""
    rows = max(beyond // math.prod(rest) + 1, 2)
    while rows * math.prod(rest) % 16 != 15 if odd else rows * math.prod(rest) % 64:
        rows += 1
    return (rows, *rest)


@cache
def catalogue() -> tuple[Shape, ...]:
    """A shape for each way in which rank, size, tail, rows and unit axes can meet."""
    odd = [(), (3,), (3, 3), (3, 3, 3), (3, 3, 3, 3), (1,), (1, 5), (3, 1, 3), (3, 1, 3, 1)]
    even = [(), (4,), (2, 4), (4, 2, 2), (2, 2, 2, 2), (1,), (1, 4), (4, 1, 1), (2, 1, 2, 2)]
    wide = [(64,), (2, 64), (2, 2, 64), (2, 2, 2, 64), (1, 64), (2, 1, 64), (1, 2, 1, 64)]
    rests = [*((rest, False) for rest in even + wide), *((rest, True) for rest in odd)]
    return ((), *(_grown(rest, beyond, is_odd) for beyond in (16, *SIZE_BORDERS[:3]) for rest, is_odd in rests))


def _distance(first: Shape, second: Shape) -> int:
    sizes = (sum(math.prod(shape) > border for border in SIZE_BORDERS) for shape in (first, second))
    traits = sum(has(first) != has(second) for has in (has_tail, has_wide_rows, has_unit_axis))
    return 3 * abs(len(first) - len(second)) + abs(next(sizes) - next(sizes)) + 2 * traits


@cache
def nearest(shape: Shape, without: Callable[[Shape], bool]) -> Shape:
    """The most similar shape that lacks one trait, and has none that `shape` has not."""
    others = (other for other in catalogue() if other and not without(other) and len(other) <= max(len(shape), 1))
    traits = (has_tail, has_wide_rows, has_unit_axis, *(larger_than(border) for border in SIZE_BORDERS))
    simpler = (other for other in others if all(has(shape) or not has(other) for has in traits))
    return min(simpler, key=lambda other: _distance(shape, other), default=PLAIN_SHAPE)


def larger_than(border: int) -> Callable[[Shape], bool]:
    return lambda shape: math.prod(shape) > border
