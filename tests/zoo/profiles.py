"""Optimizers that declare a precision profile: right ones, and ones that break their own declaration."""

import numpy as np

from .arithmetic import stepped
from .base import FullAdam

F32 = np.float32


class WideState(FullAdam):
    precision_profile = "state=float32,arithmetic=float32"

    def store(self, s, m, v):
        s.m, s.v = m, v

    def set_state(self, state):
        for s, m, v in zip(self.slots, state["m"], state["v"], strict=True):
            s.t, s.m, s.v = state["t"], m.astype(F32), v.astype(F32)


class MasterWeights(WideState):
    precision_profile = "state=float32,arithmetic=float32,master=float32"
    saved_fields = (*FullAdam.saved_fields, "master")

    def prepare(self, s, param):
        s.master = param.astype(F32)

    def apply(self, s, p, update):
        s.master = super().apply(s, s.master, update)
        return s.master


class MasterRebuiltFromResult(MasterWeights):
    def apply(self, s, p, update):
        s.master = p
        return super().apply(s, p, update)


class Kahan(FullAdam):
    precision_profile = "compensated"
    saved_fields = (*FullAdam.saved_fields, "carry")

    def prepare(self, s, param):
        s.carry = np.zeros(param.shape, s.dtype)

    def add(self, s, p, increment):
        p = np.asarray(p, s.dtype)
        pending = s.carry + np.asarray(increment, s.dtype)
        result = p + pending
        s.carry = pending + (p - result)
        return result

    def apply(self, s, p, update):
        return self.add(s, p, -update - self.decay(s, p))


class KahanWithoutDecay(Kahan):
    def apply(self, s, p, update):
        return self.add(s, p - self.decay(s, p), -update)


class Stochastic(FullAdam):
    """For bfloat16: random bits are added below the sixteen that are kept."""

    precision_profile = "stochastic"

    def __init__(self, params, **settings):
        self.random = np.random.default_rng(7)
        super().__init__(params, **settings)

    def noise(self, s, shape):
        return self.random.integers(2**16, size=shape, dtype=np.uint32)

    def rounded(self, s, values):
        values = np.asarray(values, F32)
        bits = (values.view(np.uint32) + self.noise(s, values.shape)) & np.uint32(0xFFFF0000)
        return np.where(np.isfinite(values), np.asarray(bits).view(F32), values)

    def apply(self, s, p, update):
        return self.rounded(s, super().apply(s, p, update))


class Truncating(Stochastic):
    def noise(self, s, shape):
        return np.zeros(shape, np.uint32)


class SeedReusedEachStep(Stochastic):
    def noise(self, s, shape):
        return np.random.default_rng(s.index).integers(2**16, size=shape, dtype=np.uint32)


class SeedReusedEachTensor(Stochastic):
    def noise(self, s, shape):
        return np.random.default_rng(s.t).integers(2**16, size=shape, dtype=np.uint32)


class NoiseRepeatsEachBlock(Stochastic):
    def noise(self, s, shape):
        return np.resize(super().noise(s, 256), shape)


class DecayRoundedToNearest(Stochastic):
    def apply(self, s, p, update):
        return self.rounded(s, np.asarray(p - self.decay(s, p), s.dtype).astype(F32) - update)


def _off_by(ulps, values):
    """Each value moved by up to that many units in its last place, by its own bits: repeatable, like hardware."""
    values = np.asarray(values, F32)
    shift = (values.view(np.uint32) // 8 % (2 * ulps + 1)).astype(np.int32) - ulps
    return np.copysign(stepped(np.abs(values), shift), values)


class FastMath(FullAdam):
    """The accuracies of CUDA's fast division and square root, and a power through a fast logarithm."""

    dtypes = ("float32",)

    def correction(self, s, beta):
        return 1 - float(np.exp2(F32(s.t) * F32(np.log2(beta) + 2.0**-22.5))) if beta else 1.0

    def root(self, v_hat):
        return _off_by(1, np.sqrt(v_hat))

    def update(self, s, m, v):
        m_hat, v_hat = _off_by(2, self.m_hat(s, m)), _off_by(2, self.v_hat(s, v))
        return s.lr * _off_by(2, m_hat / (self.root(v_hat) + s.eps))


class TwelveBitRoot(FastMath):
    def root(self, v_hat):
        mantissa, exponent = np.frexp(1 / np.sqrt(v_hat))
        return 1 / np.ldexp(np.round(mantissa * 4096) / 4096, exponent)


class EightBitState(FullAdam):
    """From 4,096 elements up, m is kept as 255 levels of its block's largest value."""

    def store(self, s, m, v):
        if m.size >= 4096 and m.size % 256 == 0:
            blocks = m.reshape(-1, 256)
            scale = np.abs(blocks).max(axis=1, keepdims=True) / 127 + F32(1e-37)
            m = (np.round(blocks / scale) * scale).reshape(m.shape)
        super().store(s, m, v)
