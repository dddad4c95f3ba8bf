"""Tensor operations that round once each, to the tensor's own type. NumPy alone would promote bfloat16."""

import ml_dtypes
import numpy as np


def stepped(x, ulps):
    """The number that many places above a positive `x`, or below it. Zero, infinity and NaN stay as they are."""
    x = np.asarray(x)
    bits = x.view(f"i{x.itemsize}")
    moved = np.asarray(np.maximum(bits + np.asarray(ulps, bits.dtype), 0)).view(x.dtype)
    return np.where((x > 0) & np.isfinite(x), moved, x)


class Arithmetic:
    """Rounds scalar operands to the tensor's type before it uses them."""

    def __init__(self, dtype):
        self.dtype = dtype
        # Holds a product exactly, except one of float64s: that gets what extra bits the platform has.
        self.wide = np.longdouble if dtype == np.float64 else np.float64

    def round(self, x):
        return np.asarray(x).astype(self.dtype, copy=False)

    def compute(self, ufunc, *operands):
        return self.round(ufunc(*map(self.round, operands)))

    def add(self, a, b):
        return self.compute(np.add, a, b)

    def sub(self, a, b):
        return self.compute(np.subtract, a, b)

    def mul(self, a, b):
        return self.compute(np.multiply, a, b)

    def div(self, a, b):
        return self.compute(np.divide, a, b)

    def sqrt(self, a):
        return self.compute(np.sqrt, a)

    def hypot(self, a, b):
        return self.compute(np.hypot, a, b)

    def fma(self, a, b, c):
        a, b, c = (self.round(x).astype(self.wide) for x in (a, b, c))
        return self.round(a * b + c)

    def mul_add(self, a, b, c):
        return self.add(self.mul(a, b), c)


class Fused(Arithmetic):
    """Does not round the product of a multiply-add."""

    def mul_add(self, a, b, c):
        return self.fma(a, b, c)


class CoarseHypot(Arithmetic):
    """As far off as CUDA documents its hypotf, up or down by the result's own last bit."""

    def hypot(self, a, b):
        result = super().hypot(a, b)
        return stepped(result, np.where(result.view(f"i{result.itemsize}") % 2, 3, -3))


class ExactScalars(Arithmetic):
    """Uses scalar operands as they are, and rounds only the result."""

    def compute(self, ufunc, *operands):
        return self.round(ufunc(*(np.asarray(x, np.float64) for x in operands)))


class Flushing(Arithmetic):
    """Takes subnormal operands and results for zero."""

    def round(self, x):
        x = super().round(x)
        return np.where(np.abs(x) < ml_dtypes.finfo(self.dtype).smallest_normal, np.zeros_like(x), x)


class FusedFlushing(Fused, Flushing):
    """As on most accelerators."""
