"""The model of a quantiser: stored = low + span·code. docs/quantised.md gives the reason for each allowance."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from adam_conformance.quantised.blocks import Blocks
from adam_oracle.formats import FLOAT32
from adam_oracle.numbers import Array

# A value may be rounded to 16-bit fixed point before its code is looked up in a table.
_LOOKUP = 2.0**-15
# Forming the scale, dividing by it, multiplying by it, and the same in the probe that learnt the book.
_ROUNDINGS = 12 * FLOAT32.unit
# A scale in bfloat16 may be rounded upward, here and in that probe.
NARROW_SCALE = 2.0**-6
# How far results may depart from those at a scale of 1 before the scale counts as clamped.
UNCLAMPED = 2.0**-10


class Scaling(StrEnum):
    LARGEST = "scaled by the largest magnitude"
    SPAN = "spanning the minimum and maximum"
    NONZERO_SPAN = "spanning the minimum and maximum but for zeros"
    ZERO_POINT = "spanning the minimum and maximum, with a code at zero"
    NARROW = "scaled by the largest magnitude in 16 bits"


class Rounding(StrEnum):
    NEAREST = "the nearest code"
    COMPANDED = "the nearest code on a companded axis"
    UP = "the next code up"  # safe for v alone
    # These two only name a fault.
    TOWARD_ZERO = "the next code toward zero"
    DOWN = "the next code down"

    def borders(self, book: Array) -> tuple[Array, Array]:
        """Between each two codes, the least and the greatest value at which the choice may change."""
        below, above = book[:-1], book[1:]
        middle = (below + above) / 2
        if self is Rounding.COMPANDED:  # from the geometric mean to the arithmetic one, or beside 0 from a quarter
            inner = np.sign(middle) * np.where(below * above > 0, np.sqrt(np.abs(below * above)), np.abs(middle) / 2)
            return np.minimum(inner, middle), np.maximum(inner, middle)
        toward_zero = np.where(middle > 0, above, below)
        border = {Rounding.NEAREST: middle, Rounding.UP: below, Rounding.DOWN: above}.get(self, toward_zero)
        return border, border


class Design(NamedTuple):
    scaling: Scaling = Scaling.LARGEST
    of_root: bool = False  # √v is what is quantised
    rounding: Rounding = Rounding.NEAREST

    def axis(self, values: Array) -> Array:
        return np.sqrt(values) if self.of_root else values

    def frame(self, blocks: Blocks, values: Array, codes: int) -> tuple[Array | float, Array]:
        """For each element, the low and the span of its block."""
        if self.scaling in (Scaling.LARGEST, Scaling.NARROW):
            return 0.0, blocks.reduced(np.maximum, np.abs(values))
        counts = (values != 0) | (self.scaling is not Scaling.NONZERO_SPAN)
        low = np.nan_to_num(blocks.reduced(np.minimum, np.where(counts, values, np.inf)), nan=np.nan, posinf=0.0)
        high = np.nan_to_num(blocks.reduced(np.maximum, np.where(counts, values, -np.inf)), nan=np.nan, neginf=0.0)
        if self.scaling is not Scaling.ZERO_POINT:
            return low, high - low
        low, high = np.minimum(low, 0), np.maximum(high, 0)
        step = (high - low) / max(codes - 1, 1)
        return np.where(step > 0, np.round(low / step) * step, 0.0), high - low


class Departure(NamedTuple):
    """Where stored values are not those that the quantiser should have chosen."""

    wrong: Array
    nearest: Array
    span: Array
    blocks: Blocks


class Quantiser(NamedTuple):
    design: Design
    blocks: tuple[Blocks, ...]  # each that the probe could not tell from the others
    book: Array
    smallest_scale: float = 0.0  # below which scales are clamped

    def departure(self, exact: Array, error: Array, stored: Array) -> Departure | None:
        """`error` bounds the value before it was quantised. A block in which that is not finite is not judged."""
        found = []
        for blocks in self.blocks:
            if not (departure := self._departure(blocks, exact, error, stored)).wrong.any():
                return None
            found.append(departure)
        return min(found, key=lambda departure: int(np.count_nonzero(departure.wrong)))

    def _departure(self, blocks: Blocks, exact: Array, error: Array, stored: Array) -> Departure:
        design, book = self.design, self.book
        values, kept, smallest = design.axis(exact), design.axis(stored), design.axis(np.array(self.smallest_scale))
        if design.of_root:
            error = np.where(error > 0, error / np.maximum(values, np.sqrt(error)), error)
        low, span = design.frame(blocks, values, len(book))
        place, code = (values - low) / span, (kept - low) / span
        # How far the block's frame may be off, as a share of its span.
        loose = (blocks.reduced(np.maximum, error) + 2 * UNCLAMPED * smallest) / span + _ROUNDINGS
        if isinstance(low, float):
            blur = np.abs(place) * (loose + NARROW_SCALE * (design.scaling is Scaling.NARROW))
            code_blur = np.abs(code) * (loose + NARROW_SCALE * (design.scaling is Scaling.NARROW))
        else:
            blur = code_blur = 3 * loose + _ROUNDINGS * np.abs(low) / span
        blur = blur + error / span + _LOOKUP
        least, greatest = design.rounding.borders(book)
        lowest, highest = book[np.searchsorted(greatest, place - blur)], book[np.searchsorted(least, place + blur)]
        right = (lowest - code_blur <= code) & (code <= highest + code_blur)
        if design.scaling is Scaling.ZERO_POINT:  # a zero point that lies half way may be rounded either way
            right |= np.abs(code - place) <= 0.5 / (len(book) - 1) + blur
        if not right.all():
            right |= (exact == 0) & (stored == 0)
            right |= (span <= smallest + 4 * span * loose) & (np.abs(kept - values) <= 2 * (smallest + span) + error)
            right |= (span == 0) & (np.abs(kept - values) <= 2 * smallest + error + np.abs(values) * _ROUNDINGS)
            right |= ~np.isfinite(blocks.reduced(np.maximum, error + np.abs(values)))
        nearest = low + span * lowest
        return Departure(~right, nearest**2 if design.of_root else nearest, span**2 if design.of_root else span, blocks)

    def describe(self, departure: Departure, exact: Array, stored: Array) -> tuple[str, list[str]]:
        """In which elements, and one of them in full."""
        wrong, shape = departure.wrong, exact.shape
        at = int(np.argmax(np.where(wrong, np.nan_to_num(np.abs(stored - exact) / departure.span, nan=np.inf), -1)))
        where = " in the last, partial block alone" if departure.blocks.is_partial(shape)[wrong].all() else ""
        return where, [
            f"  {np.count_nonzero(wrong)} of {wrong.size} elements, with {departure.blocks}. "
            f"Element {list(map(int, np.unravel_index(at, shape)))}:",
            f"  exact {exact.flat[at]:.9g}, in a block whose scale should be {departure.span.flat[at]:.9g}",
            f"  expected {departure.nearest.flat[at]:.9g}",
            f"  got      {stored.flat[at]:.9g}",
        ]
