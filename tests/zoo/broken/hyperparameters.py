"""Settings that are ignored, cached, mixed up, or mishandled at their limits."""

import math

import numpy as np

from ..base import Adam, FullAdam
from ..registry import broken


@broken("β₁ is ignored, and 0.9 is used")
class Beta1HardCoded(Adam):
    """Always uses beta1 = 0.9."""

    def prepare(self, s, param):
        s.beta1 = 0.9


@broken("β₁ and β₂ are swapped")
class BetasSwapped(Adam):
    """Unpacks the betas in the wrong order."""

    def prepare(self, s, param):
        s.beta1, s.beta2 = s.beta2, s.beta1


@broken("β₂ = 0.9999", misdiagnosed="it blames the step count, not β₂", misdiagnosed_in=["float32"])
class Beta2Capped(Adam):
    """Lowers a beta2 above 0.999 to that value."""

    def prepare(self, s, param):
        s.beta2 = min(s.beta2, 0.999)


@broken("β₁ = 0")
class ZeroBeta1TakenForUnset(Adam):
    """Writes `beta1 or 0.9`."""

    def prepare(self, s, param):
        s.beta1 = s.beta1 or 0.9


@broken("β₂ = 0", "refus|invalid beta2")
class ZeroBeta2Rejected(Adam):
    """Demands 0 < beta2, where 0 is valid."""

    def prepare(self, s, param):
        if not 0 < s.beta2 < 1:
            raise ValueError(f"invalid beta2: {s.beta2}")


@broken("α = 0")
class ZeroLrTakenForUnset(Adam):
    """The constructor writes `lr or 1e-3`."""

    def prepare(self, s, param):
        s.lr = s.lr or 1e-3


@broken("ε = 0")
class ZeroEpsTakenForUnset(Adam):
    """Writes `eps or 1e-8`."""

    def prepare(self, s, param):
        s.eps = s.eps or 1e-8


@broken("λ = 0")
class ZeroDecayTakenForUnset(Adam):
    """Writes `weight_decay or 0.01`."""

    def prepare(self, s, param):
        s.weight_decay = s.weight_decay or 0.01


@broken("α = 0|α is changed to 0", "gradient is zero|first gradients are zero|ε = 0")
class ZeroLrGivesNaN(Adam):
    """Folds the learning rate into the denominator, which is 0/0 where lr = 0 and v = 0."""

    def update(self, s, m, v):
        lr = s.work_dtype.type(s.lr)
        return self.m_hat(s, m) / (np.sqrt(self.v_hat(s, v)) / lr + s.eps / lr)


@broken("α = 0|α is changed to 0", "α is changed")
class ZeroLrSkipsMoments(Adam):
    """Returns early at lr = 0, so a warm-up's first gradient never reaches the moments."""

    def step_tensor(self, s, grad, param):
        return super().step_tensor(s, grad, param) if s.lr else param


@broken("α is changed", "the first α is still used")
class SetLrIgnored(Adam):
    """The first learning rate is compiled in."""

    def set_lr(self, lr):
        pass


@broken("α is changed")
class SetLrOneStepLate(Adam):
    """A new learning rate takes effect after the next step."""

    pending_lr = None

    def set_lr(self, lr):
        self.pending_lr = lr

    def step(self, grads, params):
        result = super().step(grads, params)
        if self.pending_lr is not None:
            super().set_lr(self.pending_lr)
        return result


@broken("α is changed", "the decay still uses the first α")
class SetLrMissesDecay(Adam):
    """lr * weight_decay is computed once, in the constructor."""

    def prepare(self, s, param):
        s.decay_rate = s.lr * s.weight_decay

    def decay(self, s, p):
        return s.decay_rate * p


@broken("α is changed", "tensor 1 of a list", "the first α is still used")
class SetLrOnlyFirstTensor(Adam):
    """A new learning rate reaches the first tensor and no other."""

    def set_lr(self, lr):
        self.slots[0].lr = float(lr)


class GroupInherits(FullAdam):
    def prepare(self, s, param):
        for name in self.inherited:
            setattr(s, name, getattr(self.slots[0], name))


@broken("groups differ in α", "group 0's α is used")
class GroupLrIgnored(GroupInherits):
    """Every group uses the first group's learning rate."""

    inherited = ("lr",)


@broken("groups differ in β", "group 0's (β₁|β₂|betas)")
class GroupBetasIgnored(GroupInherits):
    """Every group uses the first group's betas."""

    inherited = ("beta1", "beta2")


@broken("groups differ in ε", "group 0's ε is used")
class GroupEpsIgnored(GroupInherits):
    """Every group uses the first group's epsilon."""

    inherited = ("eps",)


@broken("groups differ in λ", "group 0's λ is used")
class GroupZeroDecayInherits(FullAdam):
    """A group that asks for no decay gets the first group's."""

    def prepare(self, s, param):
        s.weight_decay = s.weight_decay or self.slots[0].weight_decay


@broken("groups differ in β₂")
class GroupCorrectionShared(FullAdam):
    """v's bias correction is computed once a step, from the first group's beta2."""

    def v_hat(self, s, v):
        return v / self.correction(s, self.slots[0].beta2)


@broken("α is changed a little")
class SetLrIgnoresSmallChange(Adam):
    """Avoids recompiling for a learning rate within 1e-5 of the current one, as atop a cosine schedule."""

    def set_lr(self, lr):
        for s in self.slots:
            if not math.isclose(lr, s.lr, rel_tol=1e-5):
                s.lr = float(lr)


@broken("α is changed")
class SetLrCappedAtInitial(Adam):
    """A schedule is held as a factor in [0, 1] on the constructor's learning rate, if that is not 0."""

    def prepare(self, s, param):
        s.peak_lr = s.lr or math.inf

    def set_lr(self, lr):
        for s in self.slots:
            s.lr = min(float(lr), s.peak_lr)


@broken("β₂ = 0.[0-4][0-9]*")
class LerpFarBranchSwapsWeight(Adam):
    """For 0 < beta2 < 0.5, lerp works back from its far end, but with the near end's weight."""

    def second_moment(self, s, v, g):
        if 0 < s.beta2 < 0.5:
            return g * g - (1 - s.beta2) * (g * g - v)
        return super().second_moment(s, v, g)


@broken("groups differ in ε", "group 0's ε is used")
class GroupsBatchedWithoutEps(FullAdam):
    """Groups that agree in everything but epsilon share one launch, and so the first one's epsilon."""

    def prepare(self, s, param):
        def key(slot):
            return slot.lr, slot.beta1, slot.beta2, slot.weight_decay

        s.eps = next(other.eps for other in self.slots if key(other) == key(s))


@broken("α is changed", "a group is added in mid-run", "the first α is still used")
class AddGroupUndoesSchedule(FullAdam):
    """Adding a group rebuilds the table of rates from each older group's initial rate."""

    def prepare(self, s, param):
        s.initial_lr = s.lr

    def add_group(self, params, **settings):
        for s in self.slots:
            s.lr = s.initial_lr
        super().add_group(params, **settings)


@broken("α is changed to a tiny value")
class ScheduledLrRoundedToTwelvePlaces(Adam):
    """set_lr rounds to twelve decimal places, which spoils the tiny rates at a schedule's end."""

    def set_lr(self, lr):
        super().set_lr(round(float(lr), 12))


@broken("α is changed", "groups")
class SetLrReturnsEarlyOnFirstGroup(FullAdam):
    """set_lr does nothing if the first group has that rate already."""

    def set_lr(self, lr):
        if lr != self.slots[0].lr:
            super().set_lr(lr)


@broken("β₁ = β₂", "ε = 0")
class EqualBetasCancelCorrections(Adam):
    """With equal betas and no epsilon the corrections are taken to cancel, though one is under a root."""

    def correction(self, s, beta):
        return 1 if s.beta1 == s.beta2 and not s.eps else super().correction(s, beta)
