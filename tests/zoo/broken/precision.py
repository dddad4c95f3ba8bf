"""Narrower types, approximations, and hidden floors and clamps."""

import ml_dtypes
import numpy as np

from ..base import Adam, through
from ..registry import broken

FLOAT64 = ("float64",)


@broken()
class UpdateOffBy1e6(Adam):
    """The update has a relative error of 1e-6."""

    error = 1e-6

    def update(self, s, m, v):
        update = super().update(s, m, v)
        return update + self.error * update


@broken(dtypes=FLOAT64)
class UpdateOffBy2e15(UpdateOffBy1e6):
    """The update has a relative error of 2e-15."""

    error = 2e-15


@broken(dtypes=FLOAT64)
class BetasInFloat32(Adam):
    """The betas are passed as C floats."""

    def prepare(self, s, param):
        s.beta1, s.beta2 = through(np.float32, s.beta1), through(np.float32, s.beta2)


@broken()
class Beta2InFloat16(Adam):
    """beta2 is rounded to float16."""

    def prepare(self, s, param):
        s.beta2 = through(np.float16, s.beta2)


@broken(dtypes=FLOAT64)
class LrInFloat32(Adam):
    """The learning rate is passed as a C float."""

    def gradient(self, s, g, p):
        s.lr = through(np.float32, s.lr)
        return g


@broken(dtypes=FLOAT64)
class EpsInFloat32(Adam):
    """Epsilon is passed as a C float."""

    def prepare(self, s, param):
        s.eps = through(np.float32, s.eps)


@broken(dtypes=FLOAT64)
class DecayInFloat32(Adam):
    """The weight decay is passed as a C float."""

    def prepare(self, s, param):
        s.weight_decay = through(np.float32, s.weight_decay)


@broken(dtypes=FLOAT64)
class CorrectionInFloat32(Adam):
    """The bias corrections are rounded to float32."""

    def correction(self, s, beta):
        return through(np.float32, super().correction(s, beta))


@broken(dtypes=FLOAT64)
class RootInFloat32(Adam):
    """Calls sqrtf on a double."""

    def denominator(self, s, v):
        return np.sqrt(self.v_hat(s, v).astype(np.float32)).astype(v.dtype) + s.eps


@broken(dtypes=FLOAT64)
class ParameterReadAsFloat32(Adam):
    """The parameter passes through a float32 register."""

    def apply(self, s, p, update):
        return super().apply(s, through(np.float32, p), update)


@broken(dtypes=FLOAT64)
class SecondMomentStoredInFloat32(Adam):
    """v is allocated as float32 whatever the parameter's type."""

    def store(self, s, m, v):
        super().store(s, m, through(np.float32, v))


@broken()
class FirstMomentStoredInBfloat16(Adam):
    """m is kept in bfloat16 between steps."""

    def store(self, s, m, v):
        super().store(s, through(ml_dtypes.bfloat16, m), v)


@broken()
class GradientInBfloat16(Adam):
    """The gradient is compressed to bfloat16."""

    def gradient(self, s, g, p):
        return through(ml_dtypes.bfloat16, g)


@broken()
class ApproximateReciprocal(Adam):
    """Divides by way of a 14-bit hardware reciprocal, with no Newton step."""

    def update(self, s, m, v):
        fraction, exponent = np.frexp(1 / self.denominator(s, v))
        return s.lr * self.m_hat(s, m) * np.ldexp(np.rint(fraction * 2**14), exponent - 14)


@broken()
class SecondMomentFloor(Adam):
    """v is kept at 1e-30 or above."""

    def second_moment(self, s, v, g):
        return np.maximum(super().second_moment(s, v, g), 1e-30)


@broken()
class SecondMomentCeiling(Adam):
    """v is kept at 1e20 or below."""

    def second_moment(self, s, v, g):
        return np.minimum(super().second_moment(s, v, g), 1e20)


@broken()
class CorrectionFloor(Adam):
    """Guards the division by raising 1 - beta^t to at least 5e-4."""

    def correction(self, s, beta):
        return max(super().correction(s, beta), 5e-4)


@broken()
class SmallMomentumFlushed(Adam):
    """Avoids subnormals by zeroing m below 1e-20, far above where they start."""

    def first_moment(self, s, m, g):
        m = super().first_moment(s, m, g)
        return np.where(np.abs(m) < 1e-20, 0, m)


@broken()
class UpdateClamped(Adam):
    """No element moves by more than 10 learning rates."""

    def update(self, s, m, v):
        return np.clip(super().update(s, m, v), -10 * s.lr, 10 * s.lr)


@broken()
class ParameterClampedToHalfRange(Adam):
    """A mixed-precision guard keeps parameters of every type within float16's range."""

    def apply(self, s, p, update):
        return np.clip(super().apply(s, p, update), -65504, 65504)


@broken()
class LrPrintedIntoKernel(Adam):
    """The learning rate is written into generated source with %g, which keeps six digits."""

    def gradient(self, s, g, p):
        s.lr = float(f"{s.lr:g}")
        return g


@broken(dtypes=FLOAT64)
class ScheduledLrInFloat32(Adam):
    """The constructor's learning rate is a double, but set_lr writes to a float32 tensor."""

    def set_lr(self, lr):
        super().set_lr(through(np.float32, lr))


@broken()
class MomentumSnappedAgainstVariance(Adam):
    """To keep clear of subnormals, stored m is zeroed once it is under 1e-7 of sqrt(v)."""

    def store(self, s, m, v):
        super().store(s, np.where(np.abs(m) < 1e-7 * np.sqrt(v), 0, m), v)


@broken(("float64",))
class SeriesCorrectionNearOne(Adam):
    """To avoid cancellation 1-β^t becomes t(1-β) whenever that is under 1e-4: right only to first order."""

    def correction(self, s, beta):
        x = s.t * (1 - beta)
        return x if x < 1e-4 else super().correction(s, beta)


@broken(("float64",))
class ScalarPathRoundsScheduledRate(Adam):
    """Zero-dimensional parameters take a scalar path where a scheduled lr is kept as a float32."""

    def set_lr(self, lr):
        for s in self.slots:
            s.lr = through(np.float32, lr) if s.m.ndim == 0 else float(lr)
