"""The wrong equations."""

import numpy as np

from ..base import Adam
from ..registry import broken


@broken("it does nothing")
class DoesNothing(Adam):
    """Returns the parameters as they came."""

    def apply(self, s, p, update):
        return p


@broken("every result is NaN")
class AllNaN(Adam):
    """Returns NaN, which passes any test that only asks whether diff > limit."""

    def apply(self, s, p, update):
        return np.full_like(p, np.nan)


@broken("no-bias-correction")
class NoBiasCorrection(Adam):
    """The no-bias-correction dialect, undeclared."""

    def correction(self, s, beta):
        return 1.0


@broken("correction of m is missing")
class FirstMomentUncorrected(Adam):
    """Only v is bias-corrected."""

    def m_hat(self, s, m):
        return m


@broken("correction of v is missing")
class SecondMomentUncorrected(Adam):
    """Only m is bias-corrected."""

    def v_hat(self, s, v):
        return v


@broken("correction multiplies m and v")
class CorrectionMultiplied(Adam):
    """Multiplies by 1 - beta^t where it should divide."""

    def correction(self, s, beta):
        return 1 / super().correction(s, beta)


@broken(r"off by one \(t\+1\) in the correction of m and v")
class CorrectionOneStepAhead(Adam):
    """Corrects with beta^(t+1)."""

    def correction(self, s, beta):
        return 1 - beta ** (s.t + 1)


@broken("outside the square root")
class CorrectionOutsideRoot(Adam):
    """Divides the root of v by 1 - beta2^t, not by its root."""

    def v_hat(self, s, v):
        return super().v_hat(s, super().v_hat(s, v))


@broken("m and v are never stored")
class MomentsNeverStored(Adam):
    """The new moments stay in local variables."""

    def store(self, s, m, v):
        pass


@broken("m and v are stored after the bias correction")
class CorrectedMomentsStored(Adam):
    """Corrects the moments in place, so the corrections compound."""

    def store(self, s, m, v):
        super().store(s, self.m_hat(s, m), self.v_hat(s, v))


@broken(
    "v from the step before|step 2", misdiagnosed="it blames λ = 0, which plays no part", misdiagnosed_in=["bfloat16"]
)
class StaleSecondMoment(Adam):
    """From step 2 on, divides by the previous step's v-hat."""

    def v_hat(self, s, v):
        current = super().v_hat(s, v)
        stale, s.last_v_hat = getattr(s, "last_v_hat", current), current
        return stale


@broken(
    "step 2",
    bfloat16=["gradient (changes sign|falls|is zero after others)"],
    misdiagnosed="further findings blame β₁ = β₂ and extreme gradients, which play no part",
    misdiagnosed_in=["bfloat16"],
)
class SquaresMomentum(Adam):
    """v averages m-hat squared, not g squared, which agrees under a constant gradient."""

    def second_moment(self, s, v, g):
        return super().second_moment(s, v, self.m_hat(s, self.first_moment(s, s.m, g)))


@broken("maximize")
class Maximize(Adam):
    """The maximize dialect, undeclared."""

    def gradient(self, s, g, p):
        return -g


@broken("nesterov")
class Nesterov(Adam):
    """The nesterov dialect, undeclared."""

    def gradient(self, s, g, p):
        s.g = g
        return g

    def m_hat(self, s, m):
        return self.first_moment(s, m / (1 - s.beta1 ** (s.t + 1)), super().m_hat(s, s.g))


def running_maximum(s, x):
    s.maximum = np.maximum(getattr(s, "maximum", x), x)
    return s.maximum


@broken("running maximum of v is used")
class AMSGrad(Adam):
    """The amsgrad dialect, undeclared."""

    def v_hat(self, s, v):
        return super().v_hat(s, running_maximum(s, v))


@broken("amsgrad-corrected")
class AMSGradCorrected(Adam):
    """The amsgrad-corrected dialect, undeclared."""

    def v_hat(self, s, v):
        return running_maximum(s, super().v_hat(s, v))


@broken("gradient falls|zero after others|running maximum")
class AMSGradMaximumNotStored(Adam):
    """Takes the maximum with the previous v only, which is neither Adam nor AMSGrad."""

    def store(self, s, m, v):
        s.last_v = s.v
        super().store(s, m, v)

    def v_hat(self, s, v):
        return super().v_hat(s, np.maximum(s.last_v, v))


@broken("gradient falls|zero after others|running maximum")
class AMSGradMaximumOverwritesV(Adam):
    """Keeps the running maximum in v itself, so v never falls."""

    def second_moment(self, s, v, g):
        return np.maximum(v, super().second_moment(s, v, g))


@broken("[2-5] dimensions")
class UpdateRmsClippedAtOne(Adam):
    """StableAdamW's clipping is left on: a matrix's update is divided by its RMS when that exceeds 1."""

    def update(self, s, m, v):
        u = self.m_hat(s, m) / self.denominator(s, v)
        if u.ndim >= 2 and u.size:
            u = u / max(1.0, float(np.sqrt(np.mean(u * u))))
        return s.lr * u
