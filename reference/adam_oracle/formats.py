"""Binary floating-point formats, and the one place where a number is rounded to them."""

import math
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Literal

import numpy as np

from adam_oracle.errors import InputError

Direction = Literal["nearest", "up", "down"]


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    digits: int  # significant bits, the implicit one included
    max_exponent: int
    may_flush: bool = True  # whether real hardware replaces its subnormals with zero

    @cached_property
    def unit(self) -> float:
        """The unit roundoff u."""
        return 2.0**-self.digits

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.max_exponent)

    @cached_property
    def largest(self) -> float:
        # Compensated float64 has more digits than a float, in which this would round to infinity.
        return math.ldexp(2 - 2 * max(self.unit, 2.0**-53), self.max_exponent)

    @cached_property
    def underflow(self) -> float:
        """The most that one operation can lose to underflow."""
        return self.smallest_normal * (1 if self.may_flush else self.unit)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            import_module("ml_dtypes")  # it teaches NumPy the name; most runs do without it
        return np.dtype(self.name)

    def holds(self, other: "Format") -> bool:
        """Whether every number of the other format is one of this."""
        return self.digits >= other.digits and self.max_exponent >= other.max_exponent

    def round(self, value: Any, direction: Direction = "nearest", offset: float = 0.0) -> float:
        """Round the exact sum `value + offset` once. `value` is a finite float, Fraction or mpmath number."""
        numerator, denominator = as_ratio(value)
        if offset:
            top, bottom = offset.as_integer_ratio()
            numerator, denominator = numerator * bottom + top * denominator, denominator * bottom
        if not numerator:
            return 0.0
        exponent = numerator.bit_length() - denominator.bit_length()
        if abs(numerator) << max(-exponent, 0) < denominator << max(exponent, 0):
            exponent -= 1
        quantum = max(exponent, 1 - self.max_exponent) - self.digits + 1
        denominator <<= max(quantum, 0)
        quanta, rest = divmod(numerator << max(-quantum, 0), denominator)
        if direction == "nearest":
            quanta += 2 * rest > denominator or (2 * rest == denominator and quanta % 2 == 1)
        elif direction == "up":
            quanta += rest > 0
        if quanta.bit_length() + quantum > self.max_exponent + 1:
            toward_zero = direction == ("down" if quanta > 0 else "up")
            return math.copysign(self.largest if toward_zero else math.inf, quanta)
        return math.ldexp(quanta, quantum)


def as_ratio(value: Any) -> tuple[int, int]:
    if not hasattr(value, "_mpf_"):
        return value.as_integer_ratio()  # type: ignore[no-any-return]
    negative, mantissa, exponent, _ = value._mpf_
    mantissa = int(-mantissa if negative else mantissa)
    return (mantissa << exponent, 1) if exponent >= 0 else (mantissa, 1 << -exponent)


FLOAT64 = Format("float64", 53, 1023)
FLOAT32 = Format("float32", 24, 127)
BFLOAT16 = Format("bfloat16", 8, 127)
FLOAT16 = Format("float16", 11, 15, may_flush=False)
FORMATS = {format.name: format for format in (FLOAT32, FLOAT64, BFLOAT16, FLOAT16)}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"unknown dtype {name!r}; the valid ones are {', '.join(FORMATS)}")
    return FORMATS[name]
