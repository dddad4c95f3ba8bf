"""The number types that the equations run over: arrays of mpmath numbers, or of float64."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
EXACT_BITS = 256


class Numbers(NamedTuple):
    scalar: Callable[[float], Any]
    array: Callable[[Any], Any]
    sqrt: Callable[[Any], Any]
    divide: Callable[[Any, Any], Any]


def exact_numbers(bits: int) -> Numbers:
    @cache
    def context() -> Any:
        import mpmath  # only now, since a gate on the shipped vectors needs none of it

        private = mpmath.MPContext()  # so that nobody else's `mp.prec` matters
        private.prec = bits
        return private

    def convert(value: Any) -> Any:
        return context().mpf(float(value) if isinstance(value, np.generic) else value)

    def divide(numerator: Any, denominator: Any) -> Any:
        # mpmath raises on x/0, where IEEE arithmetic gives NaN or an infinity.
        return numerator / denominator if denominator else numerator * context().inf

    convert_each = np.frompyfunc(convert, 1, 1)

    def array(values: Any) -> Any:
        context()  # importing mpmath sets a floating-point flag, of which NumPy would warn inside a ufunc
        return convert_each(np.asarray(values, object))

    return Numbers(
        scalar=convert,
        array=array,
        sqrt=np.frompyfunc(lambda value: context().sqrt(value), 1, 1),
        divide=np.frompyfunc(divide, 2, 1),
    )


EXACT = exact_numbers(EXACT_BITS)
FAST = Numbers(float, lambda values: np.asarray(values, np.float64), np.sqrt, np.divide)
