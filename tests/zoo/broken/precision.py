"""Narrower types, approximations, and hidden floors and clamps."""

import ml_dtypes
import numpy as np

from ..base import Adam, through
from ..registry import broken

FLOAT64 = ("float64",)


@broken(r"relative error of \+(1e-06|9.9e-07)")
class UpdateOffBy1e6(Adam):
    """The update has a relative error of 1e-6."""

    error = 1e-6

    def update(self, s, m, v):
        update = super().update(s, m, v)
        return update + self.error * update


@broken(r"relative error of \+2e-15", dtypes=FLOAT64)
class UpdateOffBy2e15(UpdateOffBy1e6):
    """The update has a relative error of 2e-15."""

    error = 2e-15


@broken("β is rounded to float32", dtypes=FLOAT64)
class BetasInFloat32(Adam):
    """The betas are passed as C floats."""

    def prepare(self, s, param):
        s.beta1, s.beta2 = through(np.float32, s.beta1), through(np.float32, s.beta2)


@broken("β is rounded to float16")
class Beta2InFloat16(Adam):
    """beta2 is rounded to float16."""

    def prepare(self, s, param):
        s.beta2 = through(np.float16, s.beta2)


@broken("α is rounded to float32", dtypes=FLOAT64)
class LrInFloat32(Adam):
    """The learning rate is passed as a C float."""

    def gradient(self, s, g, p):
        s.lr = through(np.float32, s.lr)
        return g


@broken("ε is rounded to float32", dtypes=FLOAT64)
class EpsInFloat32(Adam):
    """Epsilon is passed as a C float."""

    def prepare(self, s, param):
        s.eps = through(np.float32, s.eps)


@broken("λ is rounded to float32", dtypes=FLOAT64)
class DecayInFloat32(Adam):
    """The weight decay is passed as a C float."""

    def prepare(self, s, param):
        s.weight_decay = through(np.float32, s.weight_decay)


@broken("only float32 accuracy", dtypes=FLOAT64)
class CorrectionInFloat32(Adam):
    """The bias corrections are rounded to float32."""

    def correction(self, s, beta):
        return through(np.float32, super().correction(s, beta))


@broken("only float32 accuracy", dtypes=FLOAT64)
class RootInFloat32(Adam):
    """Calls sqrtf on a double."""

    def denominator(self, s, v):
        return np.sqrt(self.v_hat(s, v).astype(np.float32)).astype(v.dtype) + s.eps


@broken("only float32 accuracy", dtypes=FLOAT64)
class ParameterReadAsFloat32(Adam):
    """The parameter passes through a float32 register."""

    def apply(self, s, p, update):
        return super().apply(s, through(np.float32, p), update)


@broken("v is stored in float32", dtypes=FLOAT64)
class SecondMomentStoredInFloat32(Adam):
    """v is allocated as float32 whatever the parameter's type."""

    def store(self, s, m, v):
        super().store(s, m, through(np.float32, v))


@broken("m is stored in bfloat16")
class FirstMomentStoredInBfloat16(Adam):
    """m is kept in bfloat16 between steps."""

    def store(self, s, m, v):
        super().store(s, through(ml_dtypes.bfloat16, m), v)


@broken("gradients are rounded to bfloat16")
class GradientInBfloat16(Adam):
    """The gradient is compressed to bfloat16."""

    def gradient(self, s, g, p):
        return through(ml_dtypes.bfloat16, g)


@broken("only about 1[345] bits")
class ApproximateReciprocal(Adam):
    """Divides by way of a 14-bit hardware reciprocal, with no Newton step."""

    def update(self, s, m, v):
        fraction, exponent = np.frexp(1 / self.denominator(s, v))
        return s.lr * self.m_hat(s, m) * np.ldexp(np.rint(fraction * 2**14), exponent - 14)


@broken(r"gradient is tiny|(\|g\| is|ε are both) about \de-(1[4-9]|2[0-9])")
class SecondMomentFloor(Adam):
    """v is kept at 1e-30 or above."""

    def second_moment(self, s, v, g):
        return np.maximum(super().second_moment(s, v, g), 1e-30)


@broken(r"gradient is huge|\|g\| is about \de\+1[0-9]")
class SecondMomentCeiling(Adam):
    """v is kept at 1e20 or below."""

    def second_moment(self, s, v, g):
        return np.minimum(super().second_moment(s, v, g), 1e20)


@broken("β[₁₂] = 0.9999")
class CorrectionFloor(Adam):
    """Guards the division by raising 1 - beta^t to at least 5e-4."""

    def correction(self, s, beta):
        return max(super().correction(s, beta), 5e-4)


@broken(r"gradient is tiny|(\|g\| is|ε are both) about \de-2[0-9]")
class SmallMomentumFlushed(Adam):
    """Avoids subnormals by zeroing m below 1e-20, far above where they start."""

    def first_moment(self, s, m, g):
        m = super().first_moment(s, m, g)
        return np.where(np.abs(m) < 1e-20, 0, m)


@broken("m far exceeds √v")
class UpdateClamped(Adam):
    """No element moves by more than 10 learning rates."""

    def update(self, s, m, v):
        return np.clip(super().update(s, m, v), -10 * s.lr, 10 * s.lr)


@broken(r"\|θ\| is about \de\+0[5-9]")
class ParameterClampedToHalfRange(Adam):
    """A mixed-precision guard keeps parameters of every type within float16's range."""

    def apply(self, s, p, update):
        return np.clip(super().apply(s, p, update), -65504, 65504)


@broken(
    "α has more than six digits",
    misdiagnosed="a further finding blames a leak between optimizers, and there is none",
    misdiagnosed_in=["float64"],
)
class LrPrintedIntoKernel(Adam):
    """The learning rate is written into generated source with %g, which keeps six digits."""

    def gradient(self, s, g, p):
        s.lr = float(f"{s.lr:g}")
        return g


@broken("α is changed", "α is rounded to float32|relative error of [-+][0-9.]+e-0[89]", dtypes=FLOAT64)
class ScheduledLrInFloat32(Adam):
    """The constructor's learning rate is a double, but set_lr writes to a float32 tensor."""

    def set_lr(self, lr):
        super().set_lr(through(np.float32, lr))


@broken("m falls far below √v")
class MomentumSnappedAgainstVariance(Adam):
    """To keep clear of subnormals, stored m is zeroed once it is under 1e-7 of sqrt(v)."""

    def store(self, s, m, v):
        super().store(s, np.where(np.abs(m) < 1e-7 * np.sqrt(v), 0, m), v)


@broken("β[₁₂] = 0.99999", dtypes=("float64",))
class SeriesCorrectionNearOne(Adam):
    """To avoid cancellation 1-β^t becomes t(1-β) whenever that is under 1e-4: right only to first order."""

    def correction(self, s, beta):
        x = s.t * (1 - beta)
        return x if x < 1e-4 else super().correction(s, beta)


@broken("α is changed", "0 dimensions", dtypes=("float64",))
class ScalarPathRoundsScheduledRate(Adam):
    """Zero-dimensional parameters take a scalar path where a scheduled lr is kept as a float32."""

    def set_lr(self, lr):
        for s in self.slots:
            s.lr = through(np.float32, lr) if s.m.ndim == 0 else float(lr)
