"""The shapes that scenarios use, and the traits by which kernels tell them apart."""

import math
from collections.abc import Callable
from functools import lru_cache

Shape = tuple[int, ...]
PLAIN_SHAPE: Shape = (64,)
SIZE_BORDERS = (200, 2**12, 2**16, 10**6)


def has_tail(shape: Shape) -> bool:
    return len(shape) > 0 and math.prod(shape) % 64 > 0


def has_wide_rows(shape: Shape) -> bool:
    return len(shape) > 1 and shape[-1] % 64 == 0 < math.prod(shape)


def has_unit_axis(shape: Shape) -> bool:
    return len(shape) > 1 and 1 in shape


def larger_than(border: int) -> Callable[[Shape], bool]:
    return lambda shape: math.prod(shape) > border


_TRAITS = (has_tail, has_wide_rows, has_unit_axis, *map(larger_than, SIZE_BORDERS))
# All axes but the first. The odd ones are for tensors with a tail.
_ODD = ((), (3,), (3, 3), (3, 3, 3), (3, 3, 3, 3), (1,), (1, 5), (3, 1, 3), (3, 1, 3, 1))
_EVEN = ((), (4,), (2, 4), (4, 2, 2), (2, 2, 2, 2), (1,), (1, 4), (4, 1, 1), (2, 1, 2, 2))
_WIDE = ((64,), (2, 64), (2, 2, 64), (2, 2, 2, 64), (1, 64), (2, 1, 64), (1, 2, 1, 64))


def _grown(rest: Shape, beyond: int, odd: bool) -> Shape:
    """The smallest shape past that size with these later axes, and with a tail for any vector width or for none."""
    if beyond >= SIZE_BORDERS[1] and rest and 1 < rest[-1] < 64:  # short rows make strided arithmetic slow
        rest = (*rest[:-1], rest[-1] * 11 if odd else 48)
    rows = max(beyond // math.prod(rest) + 1, 2)
    while rows * math.prod(rest) % 16 != 15 if odd else rows * math.prod(rest) % 64:
        rows += 1
    return (rows, *rest)


@lru_cache(maxsize=256)
def _all_past(size: int) -> list[Shape]:
    return [*(_grown(rest, size, False) for rest in _EVEN + _WIDE), *(_grown(rest, size, True) for rest in _ODD)]


def catalogue() -> list[Shape]:
    """A shape for each way in which rank, size, tail, rows and unit axes can meet."""
    return [(), *(shape for size in (16, *SIZE_BORDERS[:3]) for shape in _all_past(size))]


@lru_cache(maxsize=4096)
def nearest(shape: Shape, without: Callable[[Shape], bool]) -> Shape:
    """The most similar shape that lacks one trait, and has none that `shape` has not."""

    def distance(other: Shape) -> tuple[int, bool]:
        changed = sum(has(shape) != has(other) for has in _TRAITS)
        return 3 * abs(len(shape) - len(other)) + 2 * changed, math.prod(other) < math.prod(shape)

    others = (other for size in (math.prod(shape) - 1, *SIZE_BORDERS[2::-1], 16) for other in _all_past(size))
    lower = (other for other in others if not without(other) and len(other) <= max(len(shape), 1))
    simpler = (other for other in lower if all(has(shape) or not has(other) for has in _TRAITS))
    return min(simpler, key=distance, default=PLAIN_SHAPE)
