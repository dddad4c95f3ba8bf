"""The number types that the equations run over: arrays of mpmath numbers, or of float64."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath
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
    context = mpmath.MPContext()  # private, so that nobody else's `mp.prec` matters
    context.prec = bits

    def convert(value: Any) -> Any:
        return context.mpf(float(value) if isinstance(value, np.generic) else value)

    def divide(numerator: Any, denominator: Any) -> Any:
        # mpmath raises on x/0, where IEEE arithmetic gives NaN or an infinity.
        return numerator / denominator if denominator else numerator * context.inf

    convert_each = np.frompyfunc(convert, 1, 1)
    return Numbers(
        scalar=convert,
        array=lambda values: convert_each(np.asarray(values, object)),
        sqrt=np.frompyfunc(context.sqrt, 1, 1),
        divide=np.frompyfunc(divide, 2, 1),
    )


EXACT = exact_numbers(EXACT_BITS)
FAST = Numbers(float, lambda values: np.asarray(values, np.float64), np.sqrt, np.divide)
