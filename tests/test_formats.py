import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adam_oracle.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from adam_oracle.numbers import EXACT

FINITE = st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.parametrize("format", [FLOAT32, FLOAT16, BFLOAT16], ids=lambda format: format.name)
@given(data=st.data())
def test_nearest_agrees_with_numpy(format, data):
    # ml_dtypes goes through float32, so bfloat16 is compared where that first rounding is exact.
    value = data.draw(st.floats(width=32, allow_nan=False, allow_infinity=False) if format is BFLOAT16 else FINITE)
    with np.errstate(over="ignore"):
        assert format.round(value) == float(np.array(value).astype(format.dtype))


@given(st.fractions(), st.integers(-1100, 900))
def test_nearest_float64_agrees_with_python(fraction, power):
    value = min(max(fraction, -(2**100)), 2**100) * Fraction(2) ** power
    assert FLOAT64.round(value) == float(value)


@given(st.floats(-1e38, 1e38), st.floats(-1e-3, 1e-3))
def test_directed_roundings_are_the_two_neighbours(value, offset):
    down, up = (FLOAT32.round(value, direction, offset) for direction in ("down", "up"))
    assert down <= Fraction(value) + Fraction(offset) <= up
    assert up in (down, np.nextafter(np.float32(down), np.float32(np.inf)))


def test_an_mpmath_number_is_rounded_once():
    just_above_a_tie = EXACT.scalar(1) + EXACT.scalar(2.0**-24) + EXACT.scalar(2.0**-100)
    assert np.float32(float(just_above_a_tie)) == 1
    assert FLOAT32.round(just_above_a_tie) == 1 + 2.0**-23


def test_subnormals_and_overflow():
    assert [FLOAT32.round(x * 2.0**-149) for x in (0.5, 0.51, 1.5)] == [0, 2.0**-149, 2.0**-148]
    assert [FLOAT16.round(65520.0), FLOAT16.round(65519.0), FLOAT16.round(1e9, "down")] == [math.inf, 65504, 65504]
