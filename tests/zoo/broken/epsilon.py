"""Epsilon in the wrong place, or of the wrong size."""

import math

import numpy as np

from ..base import Adam
from ..registry import INVISIBLE, broken, onset


@broken("eps-hat")
class EpsHat(Adam):
    """The eps-hat dialect, undeclared."""

    def denominator(self, s, v):
        return (np.sqrt(v) + s.eps) / self.correction(s, s.beta2) ** 0.5


@broken("eps-in-root")
class EpsInRoot(Adam):
    """The eps-in-root dialect, undeclared."""

    def denominator(self, s, v):
        return np.sqrt(self.v_hat(s, v) + s.eps)


@broken("ε² is added under the root")
class EpsSquaredInRoot(Adam):
    """Uses sqrt(v + eps^2), which is off only where |g| is near eps."""

    def denominator(self, s, v):
        return np.sqrt(self.v_hat(s, v) + s.eps**2)


@broken("the denominator is max")
class EpsAsFloor(Adam):
    """Uses max(sqrt(v), eps) for their sum."""

    def denominator(self, s, v):
        return np.maximum(np.sqrt(self.v_hat(s, v)), s.eps)


@broken("ε is ignored, and 0 is used|ε is far smaller")
class EpsIgnored(Adam):
    """Never adds epsilon, and only guards against dividing by zero."""

    def denominator(self, s, v):
        return np.where(v > 0, np.sqrt(self.v_hat(s, v)), 1)


@broken("ε is ignored, and 1e-08 is used")
class EpsHardCoded(Adam):
    """Always uses 1e-8."""

    def prepare(self, s, param):
        s.eps = 1e-8


@broken(r"ε = 0|ε are both about \de-1[3-9]")
class EpsClamped(Adam):
    """Raises an epsilon below 1e-12 to that value."""

    def prepare(self, s, param):
        s.eps = max(s.eps, 1e-12)


@broken("ε is multiplied by √")
class EpsRescaledWithoutRoot(Adam):
    """Folds the corrections into the step size, but scales epsilon by 1 - beta2^t, not by its root."""

    def denominator(self, s, v):
        return np.sqrt(self.v_hat(s, v)) + s.eps * self.correction(s, s.beta2) ** 0.5


@broken("ε²", misdiagnosed="no cause is found")
class EpsAccumulatesInV(Adam):
    """Adds eps^2 to every squared gradient, on top of the usual epsilon."""

    def second_moment(self, s, v, g):
        return super().second_moment(s, v, g) + (1 - s.beta2) * s.eps**2


@broken(r"β₂ = 0, and the gradient is zero after others|\|g\| is about \de-2[3-9]")
class UpdateMaskedWhereVIsZero(Adam):
    """Guards against 0/0 by not moving where v = 0, though epsilon is there and m may not be 0."""

    def update(self, s, m, v):
        return np.where(v == 0, 0, super().update(s, m, v))


@broken("step 1001", bfloat16=[onset(1001)])
class RescaledEpsFrozenEarly(Adam):
    """Stops refreshing eps * sqrt(1 - beta2^t) after step 1,000, taking it to have settled."""

    def denominator(self, s, v):
        frozen = 1 - s.beta2 ** min(s.t, 1000)
        return np.sqrt(self.v_hat(s, v)) + s.eps * (frozen / self.correction(s, s.beta2)) ** 0.5


@broken("ε = 0", "tiny", misdiagnosed="no cause is found", misdiagnosed_in=["bfloat16"])
class ZeroEpsPathAddsOwnGuard(Adam):
    """At eps = 0 it multiplies by a reciprocal root, whose helper adds 1e-30 to its argument."""

    def denominator(self, s, v):
        return super().denominator(s, v) if s.eps else np.sqrt(self.v_hat(s, v) + 1e-30)


@broken(
    r"ε are both about \de-2[0-9]", bfloat16=INVISIBLE, misdiagnosed="no cause is found", misdiagnosed_in=["float32"]
)
class EpsFlooredAtRootOfTiny(Adam):
    """A positive eps is raised to the root of float32's smallest normal number, about 1e-19."""

    def prepare(self, s, param):
        if s.eps:
            s.eps = max(s.eps, math.sqrt(np.finfo(np.float32).tiny))


@broken(
    r"ε are both about \de-2[0-9]", bfloat16=INVISIBLE, misdiagnosed="no cause is found", misdiagnosed_in=["float32"]
)
class EpsSquaredInFloat32AndBack(Adam):
    """The kernel takes eps squared as a flushed float32 and roots it again, so eps below 1e-19 vanishes."""

    def denominator(self, s, v):
        eps = s.eps if s.eps**2 >= float(np.finfo(np.float32).tiny) else 0.0
        return np.sqrt(self.v_hat(s, v)) + eps
