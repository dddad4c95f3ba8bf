"""Weight decay at the wrong time, by the wrong amount, or on the wrong tensors."""

import numpy as np

from ..base import Adam, FullAdam, through
from ..registry import INVISIBLE, broken


@broken("weight decay has no effect")
class NoDecay(Adam):
    """The no-decay dialect, undeclared."""

    def decay(self, s, p):
        return 0


@broken("decay-after")
class DecayAfter(Adam):
    """The decay-after dialect, undeclared."""

    def apply(self, s, p, update):
        return super().apply(s, p - update, 0)


@broken("decay-without-lr")
class DecayWithoutLr(Adam):
    """The decay-without-lr dialect, undeclared."""

    def decay(self, s, p):
        return s.weight_decay * p


@broken("added to the gradient, and decay is applied as well")
class DecayCoupledAndDecoupled(Adam):
    """Decays the parameter, but leaves the L2 term in the gradient too."""

    def gradient(self, s, g, p):
        return g + s.weight_decay * p


@broken("added to the gradient", "l2")
class L2(DecayCoupledAndDecoupled, NoDecay):
    """The l2 dialect, undeclared."""


@broken("decay has the wrong sign")
class DecayWrongSign(Adam):
    """Grows the parameter."""

    def decay(self, s, p):
        return -super().decay(s, p)


@broken("decay uses the step size α/")
class DecayUsesCorrectedLr(Adam):
    """Decays by the step size that has 1 - beta1^t folded in."""

    def decay(self, s, p):
        return super().decay(s, p) / self.correction(s, s.beta1)


@broken("decay divides θ")
class DecayByDivision(Adam):
    """Divides by 1 + lr * decay, which is right only to first order."""

    def apply(self, s, p, update):
        return p / (1 + s.lr * s.weight_decay) - update


class DecaysSome(Adam):
    def decay(self, s, p):
        return np.where(self.decays(s, p), super().decay(s, p), 0)


@broken("λ > 0", "[01] dimension", "decay is missing", bfloat16=["λ > 0", "[01] dimension"])
class DecaySkipsVectors(DecaysSome):
    """Takes tensors of rank below 2 for biases and exempts them."""

    def decays(self, s, p):
        return p.ndim >= 2


@broken("λ > 0", "tensor 1 of a list|several", "decay is missing", bfloat16=["λ > 0", "tensor 1 of a list|several"])
class DecayOnlyFirstTensor(DecaysSome):
    """Decays the first tensor of the list and no other."""

    def decays(self, s, p):
        return s.index == 0


@broken("λ > 0", "first step|step 1", misdiagnosed="it blames λ > 0 alone, as if every step were wrong")
class DecaySkipsFirstStep(DecaysSome):
    """The branch that creates the state forgets to decay."""

    def decays(self, s, p):
        return s.t > 1


@broken("λ > 0", r"gradient is zero|\|g\| is about \de-2[3-9]")
class DecaySkipsIdleElements(DecaysSome):
    """Elements that have only had zero gradients are not decayed."""

    def decays(self, s, p):
        return s.v != 0


@broken("λ = 1e-0[6-9]")
class SmallDecayTakenForZero(DecaysSome):
    """Tests the decay against 1e-6 where it should test against 0."""

    def decays(self, s, p):
        return s.weight_decay > 1e-6


@broken("λ > 0", "the caller changes", also=["λ changes the result even at θ = 0"])
class DecayOfLastResult(Adam):
    """Decays the value it returned last, missing what the caller has changed since."""

    def apply(self, s, p, update):
        result = p - self.decay(s, getattr(s, "last_result", p)) - update
        s.last_result = result.copy()
        return result


@broken("λ > 0", "α = 0|α starts at 0", "α is changed")
class DecayDisabledByZeroInitialLr(DecaysSome):
    """Picks the decay-free kernel if lr * decay starts at 0, as it does in a warm-up."""

    def prepare(self, s, param):
        s.has_decay = s.lr * s.weight_decay != 0

    def decays(self, s, p):
        return s.has_decay


@broken("α·λ = 1e-0[89]", dtypes=("float64",), bfloat16=INVISIBLE)
class DecaySkippedWhereFloatFactorIsOne(DecaysSome):
    """Saves a pass over the tensor when 1 - lr * decay is 1 as a C float."""

    def decays(self, s, p):
        return through(np.float32, 1 - s.lr * s.weight_decay) != 1


@broken("β₁ = 0", "λ > 0", "added to the gradient", bfloat16=["β₁ = 0", "λ > 0"])
class DecayCoupledWithoutMomentum(Adam):
    """Hands beta1 = 0 to the RMSprop kernel, whose weight decay is L2."""

    def gradient(self, s, g, p):
        return g + s.weight_decay * p if s.beta1 == 0 else g

    def decay(self, s, p):
        return 0 if s.beta1 == 0 else super().decay(s, p)


@broken("λ > 0", "zero after others", bfloat16=["λ > 0|λ = 1", "zero after others"])
class CoastingTensorDecaysAfter(Adam):
    """The shortcut for an all-zero gradient applies the momentum first and the decay second."""

    def gradient(self, s, g, p):
        s.coasting = not g.any()
        return g

    def apply(self, s, p, update):
        return super().apply(s, p - update, 0) if s.coasting else super().apply(s, p, update)


@broken("tensor 36 of a list", "groups differ in λ")
class LaterLaunchReusesDecayTable(FullAdam):
    """Tensors are launched 36 at a time, and later launches keep the first one's table of decay rates."""

    def decay(self, s, p):
        return (s.lr * self.slots[s.index % 36].weight_decay) * p


@broken("λ > 0", "axis of size 1", "decay is missing", bfloat16=["λ > 0", "axis of size 1"])
class DecaySkipsUnitAxisTensors(Adam):
    """Shapes such as (1, n) and (1, C, 1, 1) are taken for broadcast biases and not decayed."""

    def decay(self, s, p):
        return 0 * p if p.ndim > 1 and np.squeeze(p).ndim == 1 else super().decay(s, p)


@broken("α·λ = 2.5")
class DecayFactorClampedAtZero(Adam):
    """The shrink factor is max(0, 1 - lr * wd)."""

    def decay(self, s, p):
        return min(1.0, s.lr * s.weight_decay) * p


@broken(
    "λ > 0", "4 dimensions", "axis of size 1", "decay is missing", bfloat16=["λ > 0", "4 dimensions", "axis of size 1"]
)
class DecaySkipsPointwiseKernels(Adam):
    """The 'not a bias or norm' heuristic takes weights of shape (n, m, 1, 1) for vectors and skips their decay."""

    def decay(self, s, p):
        return 0 * p if p.ndim == 4 and p.shape[2:] == (1, 1) else super().decay(s, p)


@broken("λ > 0", "2 dimensions", "zero")
class DecaySkipsUntouchedRows(Adam):
    """Rows of a matrix whose gradient is entirely zero still move by momentum, but are not decayed."""

    def gradient(self, s, g, p):
        s.touched = g.any(axis=1, keepdims=True) if g.ndim == 2 else True
        return g

    def decay(self, s, p):
        return super().decay(s, p) * s.touched


@broken("λ > 0", "elements", "of a list", "decay is applied twice", bfloat16=["λ > 0", "elements", "of a list"])
class TensorStraddlingBucketsDecaysTwice(Adam):
    """Decay runs on whole tensors per bucket of 2^20 elements, so twice on one that starts mid-bucket and crosses."""

    def decay(self, s, p):
        start = sum(x.m.size for x in self.slots[: s.index]) % 2**20
        once = super().decay(s, p)
        return once + super().decay(s, p - once) if start and start + p.size > 2**20 else once


@broken("θ is all ones", "λ > 0")
class DecaySkippedForUnitInitialisedVectors(Adam):
    """A vector that is all ones at construction is taken for a norm layer's gain and never decays."""

    def prepare(self, s, param):
        if param.ndim == 1 and param.size > 1 and (param == 1).all():
            s.weight_decay = 0.0


@broken("λ > 0", "one sign, but for a zero in θ")
class NonPositiveParametersTakenForZero(DecaysSome):
    """Tests for an all-zero tensor by its maximum."""

    def decays(self, s, p):
        return not p.size or p.max() != 0


@broken("λ > 0", "gradient is zero", "step 17")
class IdleTensorsStopDecaying(DecaysSome):
    """A tensor that has had only zero gradients for 16 steps is put to sleep."""

    def decays(self, s, p):
        return s.t <= 16 or bool(s.v.any())
