"""Rearrangements of AdamW that differ only in rounding, so the bounds must admit every one."""

import math

import numpy as np

from .arithmetic import Arithmetic, CoarseHypot, ExactScalars, Flushing, Fused, FusedFlushing, stepped
from .base import Adam, FullAdam, through
from .registry import correct

WIDE = ("float32", "float64")


def narrow(s, x):
    """A scalar as a kernel holds it: in the tensor's type, but in float32 at least."""
    return through(s.work_dtype.type, x)


@correct
class Textbook(Adam):
    """The equations as written, with scalars formed in float64 and tensor operations in their own type."""

    arithmetic = Arithmetic

    def prepare(self, s, param):
        s.op = self.arithmetic(s.dtype)

    def step_tensor(self, s, grad, param):
        s.t += 1
        s.m, s.v, result = self.kernel(s, s.m, s.v, grad, param)
        return result

    def kernel(self, s, m, v, g, p):
        m, v = self.first_moment(s, m, g), self.second_moment(s, v, g)
        return m, v, self.descend(s, p, m, v)

    def weight(self, s, beta):
        return 1 - beta

    def average(self, s, beta, old, x):
        return s.op.mul_add(beta, old, s.op.mul(self.weight(s, beta), x))

    def first_moment(self, s, m, g):
        return self.average(s, s.beta1, m, g)

    def second_moment(self, s, v, g):
        return self.average(s, s.beta2, v, s.op.mul(g, g))

    def unbias(self, s, beta, moment):
        return s.op.div(moment, self.correction(s, beta))

    def denominator(self, s, v):
        return s.op.add(s.op.sqrt(self.unbias(s, s.beta2, v)), s.eps)

    def direction(self, s, m, v):
        return s.op.div(self.unbias(s, s.beta1, m), self.denominator(s, v))

    def update(self, s, m, v):
        return s.op.mul(s.lr, self.direction(s, m, v))

    def decayed(self, s, p):
        return s.op.mul_add(-s.lr * s.weight_decay, p, p)

    def descend(self, s, p, m, v):
        return s.op.sub(self.decayed(s, p), self.update(s, m, v))


@correct
class Lerp(Textbook):
    """Moments as s + (1 - beta) * (x - s)."""

    def average(self, s, beta, old, x):
        return s.op.mul_add(self.weight(s, beta), s.op.sub(x, old), old)


@correct
class WeightBeforeSquare(Textbook):
    """((1 - beta2) * g) * g, which underflows elsewhere than g * g."""

    def second_moment(self, s, v, g):
        return s.op.mul_add(s.op.mul(self.weight(s, s.beta2), g), g, s.op.mul(s.beta2, v))


@correct
class FusedMultiplyAdd(Textbook):
    """Fused multiply-add in the moments and the decay."""

    arithmetic = Fused


@correct
class FusedLerp(Lerp):
    """The other moment form, fused."""

    arithmetic = Fused


@correct
class Mix(Textbook):
    """Moments as x + beta * (s - x), as in shaders. In bfloat16 that would make v zero."""

    dtypes = WIDE

    def average(self, s, beta, old, x):
        return s.op.mul_add(beta, s.op.sub(old, x), x)


@correct
class NestedFma(Textbook):
    """Moments as fma(beta, s, fma(-beta, x, x)), as in fused CUDA torch. It takes 1 - beta from the rounded beta."""

    dtypes = WIDE

    def average(self, s, beta, old, x):
        return s.op.fma(beta, old, s.op.fma(-beta, x, x))


@correct
class StoredHats(Lerp):
    """Keeps m-hat and v-hat, averaged with weight (1 - beta) / (1 - beta^t)."""

    def weight(self, s, beta):
        return (1 - beta) / self.correction(s, beta)

    def unbias(self, s, beta, moment):
        return moment


@correct
class UnroundedHyperparameters(Textbook):
    """Scalars enter each operation as float64."""

    arithmetic = ExactScalars


@correct
class RoundedWeights(Textbook):
    """1 - beta from the rounded beta, 1 - beta^t from the exact one."""

    def weight(self, s, beta):
        return narrow(s, 1 - narrow(s, beta))


@correct
class RoundedCorrections(Textbook):
    """1 - beta from the exact beta, 1 - beta^t from the rounded one."""

    def power(self, s, beta):
        return narrow(s, beta**s.t)

    def correction(self, s, beta):
        return narrow(s, 1 - self.power(s, narrow(s, beta)))


@correct
class RoundedBetas(RoundedWeights, RoundedCorrections):
    """The rounded beta everywhere, as in most C kernels."""


@correct
class PowerByExpLog(RoundedBetas):
    """beta^t as exp(t * log(beta)), each function correctly rounded."""

    def power(self, s, beta):
        return narrow(s, math.exp(narrow(s, s.t * narrow(s, math.log(beta))))) if beta else 0.0


@correct
class PowerTooHigh(RoundedBetas):
    """beta^t as far above the correctly rounded power as CUDA documents its powf."""

    ulps = 4

    def power(self, s, beta):
        return float(stepped(s.work_dtype.type(beta**s.t), self.ulps))


@correct
class PowerTooLow(PowerTooHigh):
    """And as far below it."""

    ulps = -4


@correct
class RunningProduct(RoundedCorrections):
    """beta^t by one rounded multiplication a step."""

    def prepare(self, s, param):
        super().prepare(s, param)
        s.powers = {narrow(s, beta): 1.0 for beta in (s.beta1, s.beta2)}

    def step_tensor(self, s, grad, param):
        s.powers = {beta: narrow(s, power * beta) for beta, power in s.powers.items()}
        return super().step_tensor(s, grad, param)

    def power(self, s, beta):
        return s.powers[beta]


@correct
class FoldedStepSize(Textbook):
    """Both corrections in the step size, with epsilon rescaled to match."""

    def update(self, s, m, v):
        root = math.sqrt(self.correction(s, s.beta2))
        step_size = s.lr * root / self.correction(s, s.beta1)
        return s.op.div(s.op.mul(step_size, m), s.op.add(s.op.sqrt(v), s.eps * root))


@correct
class RootBeforeCorrection(Textbook):
    """lr / (1 - beta1^t) times m, over sqrt(v) / sqrt(1 - beta2^t) + eps."""

    def denominator(self, s, v):
        return s.op.add(s.op.div(s.op.sqrt(v), math.sqrt(self.correction(s, s.beta2))), s.eps)

    def update(self, s, m, v):
        return s.op.mul(s.lr / self.correction(s, s.beta1), s.op.div(m, self.denominator(s, v)))


@correct
class StepSizeOverDenominator(Textbook):
    """(lr / (1 - beta1^t)) / denominator, then times m: that quotient can overflow where the update does not."""

    def update(self, s, m, v):
        return s.op.mul(s.op.div(s.lr / self.correction(s, s.beta1), self.denominator(s, v)), m)


@correct
class StoredRoot(Textbook):
    """Keeps sqrt(v), and squares it to average it."""

    def second_moment(self, s, root, g):
        return s.op.sqrt(super().second_moment(s, s.op.mul(root, root), g))

    def denominator(self, s, root):
        return s.op.add(s.op.div(root, np.sqrt(self.correction(s, s.beta2))), s.eps)


@correct
class StoredRootByHypot(StoredRoot):
    """Keeps sqrt(v), and never forms a square."""

    def second_moment(self, s, root, g):
        keep, weight = (narrow(s, math.sqrt(narrow(s, x))) for x in (s.beta2, self.weight(s, s.beta2)))
        return s.op.hypot(s.op.mul(keep, root), s.op.mul(weight, g))


@correct
class Reciprocals(Textbook):
    """Every division as a multiplication by the reciprocal."""

    def unbias(self, s, beta, moment):
        return s.op.mul(moment, s.op.div(1.0, self.correction(s, beta)))

    def direction(self, s, m, v):
        return s.op.mul(self.unbias(s, s.beta1, m), s.op.div(1.0, self.denominator(s, v)))


@correct
class DecayAsFactor(Textbook):
    """p * (1 - lr * decay)."""

    def decayed(self, s, p):
        return s.op.mul(p, 1 - s.lr * s.weight_decay)


@correct
class DecayTermLast(Textbook):
    """(p - update) - (lr * decay) * p, with both factors rounded before they are multiplied."""

    def descend(self, s, p, m, v):
        return s.op.sub(s.op.sub(p, self.update(s, m, v)), s.op.mul(s.op.mul(s.lr, s.weight_decay), p))


@correct
class DecayInBracket(Textbook):
    """p - lr * (direction + decay * p)."""

    def descend(self, s, p, m, v):
        return s.op.mul_add(-s.lr, s.op.mul_add(s.weight_decay, p, self.direction(s, m, v)), p)


@correct
class FlushedSubnormals(Textbook):
    """Every subnormal operand and result is zero."""

    arithmetic = Flushing


@correct
class InPlace(Textbook):
    """Writes into its own moments and the caller's parameters, and returns those."""

    def kernel(self, s, m, v, g, p):
        m[...], v[...], p[...] = super().kernel(s, m, v, g, p)
        return m, v, p


@correct
class Chunked(Textbook):
    """Works through each tensor in pieces."""

    chunk = 30_011

    def kernel(self, s, m, v, g, p):
        inputs = [x.reshape(-1) for x in (m, v, g, p)]
        outputs = [np.empty(p.size, p.dtype) for _ in range(3)]
        for start in range(0, p.size, self.chunk):
            part = slice(start, start + self.chunk)
            for output, piece in zip(outputs, super().kernel(s, *(x[part] for x in inputs)), strict=True):
                output[part] = piece
        return [output.reshape(p.shape) for output in outputs]


def flatten(arrays):
    return np.concatenate([array.reshape(-1) for array in arrays])


@correct
class Flattened(Textbook):
    """Gathers all tensors into one buffer, and returns views of the result."""

    def add_slots(self, params, **settings):
        super().add_slots([flatten(params)], **settings)

    def step(self, grads, params):
        (flat,) = super().step([flatten(grads)], [flatten(params)])
        pieces = np.split(flat, np.cumsum([p.size for p in params])[:-1])
        return [piece.reshape(p.shape) for piece, p in zip(pieces, params, strict=True)]


@correct
class AcceleratorKernel(InPlace, FoldedStepSize, PowerByExpLog, DecayAsFactor, Lerp):
    """Many of the freedoms at once, fused and flushed."""

    arithmetic = FusedFlushing


@correct
class GraphCompiled(DecayInBracket, Reciprocals, RunningProduct, WeightBeforeSquare):
    """The remaining freedoms at once, flushed but not fused."""

    arithmetic = Flushing


class ShowsRoot(FullAdam):
    """get_state and set_state for a form that keeps sqrt(v)."""

    def get_state(self):
        return super().get_state() | {"v": [s.op.mul(s.v, s.v) for s in self.slots]}

    def set_state(self, state):
        super().set_state(state | {"v": [s.op.sqrt(v) for s, v in zip(self.slots, state["v"], strict=True)]})


@correct
class MixShown(FullAdam, Mix):
    """The shader's form, with access to its state."""


@correct
class NestedFmaShown(FullAdam, NestedFma):
    """Fused torch's form, with access to its state."""


@correct
class StoredRootShown(ShowsRoot, StoredRoot):
    """Shows the square of its root."""


@correct
class StoredRootByHypotShown(ShowsRoot, StoredRootByHypot):
    """The same, with hypot."""


@correct
class StoredRootOfMixShown(ShowsRoot, StoredRoot, Mix):
    """Both freedoms of the moments at once."""


@correct
class OrdinaryCudaKernel(StoredRootByHypotShown, PowerTooHigh, NestedFma):
    """powf and hypotf at the ends of their documented errors."""

    arithmetic = CoarseHypot
