"""Gradients that are changed, or that are zero or absent."""

import numpy as np

from ..base import Adam, FullAdam
from ..registry import broken, onset


@broken("gradients are overwritten")
class GradientUsedAsScratch(Adam):
    """Squares the caller's gradient in place."""

    def second_moment(self, s, v, g):
        v = super().second_moment(s, v, g)
        g *= g
        return v


@broken("gradients are overwritten")
class GradientZeroedAfterStep(Adam):
    """Clears the caller's gradient."""

    def step_tensor(self, s, grad, param):
        result = super().step_tensor(s, grad, param)
        grad[...] = 0
        return result


@broken("gradients are overwritten", "λ > 0")
class GradientOverwrittenUnderDecay(Adam):
    """With weight decay on, builds the decay term in the caller's gradient."""

    def step_tensor(self, s, grad, param):
        result = super().step_tensor(s, grad, param)
        if s.weight_decay:
            grad[...] = self.decay(s, param)
        return result


@broken(r"gradient is huge|\|g\| is about \de\+1[0-9]")
class GradientClippedByValue(Adam):
    """Clips each element to 1e10."""

    def gradient(self, s, g, p):
        return np.clip(g, -1e10, 1e10)


@broken(r"clipped to a norm of 1000|\|g\| is about 1e\+02", also=["a gradient is (NaN|infinite)"])
class GradientClippedByGlobalNorm(Adam):
    """Clips the norm of all the gradients together to 1,000."""

    def step(self, grads, params):
        norm = sum(float(np.square(g, dtype=np.float64).sum()) for g in grads) ** 0.5
        self.scale = 1000 / max(norm, 1000)
        return super().step(grads, params)

    def gradient(self, s, g, p):
        return self.scale * g


@broken("multiplied by 2, or the gradients are divided")
class GradientScaledTwice(Adam):
    """Averages over two workers a second time, which shows only through epsilon."""

    def gradient(self, s, g, p):
        return g / 2


@broken(r"huge|\|g\| is about 1e\+05", also=["a gradient is infinite"])
class LargeGradientTakenForOverflow(Adam):
    """Skips a tensor whose gradient would not fit in float16."""

    def step_tensor(self, s, grad, param):
        return param if (np.abs(grad) > 65504).any() else super().step_tensor(s, grad, param)


@broken("gradient is zero|first gradients are zero")
class ZeroGradientTakenForAbsent(Adam):
    """Skips a tensor whose gradient is all zero."""

    def step_tensor(self, s, grad, param):
        return super().step_tensor(s, grad, param) if grad.any() else param


@broken("zero after others")
class LazyMoments(Adam):
    """An element's moments do not decay while its gradient is zero, as in sparse Adam."""

    def first_moment(self, s, m, g):
        return np.where(g == 0, m, super().first_moment(s, m, g))

    def second_moment(self, s, v, g):
        return np.where(g == 0, v, super().second_moment(s, v, g))


@broken("no gradient at some step", "of a list|several tensors")
class AbsentGradientShiftsState(FullAdam):
    """Drops tensors without a gradient, then looks the state up by position in what is left."""

    def step(self, grads, params):
        slots = iter(self.slots)
        return [p if g is None else self.step_tensor(next(slots), g, p) for g, p in zip(grads, params, strict=True)]


@broken("no gradient at some step", "tensor 1 of a list")
class AbsentGradientEndsStep(FullAdam):
    """A tensor without a gradient breaks out of the loop, where it should continue."""

    def step(self, grads, params):
        end = next((index for index, g in enumerate(grads) if g is None), len(grads))
        return super().step([g if index < end else None for index, g in enumerate(grads)], params)


@broken("no gradient at some step|a group is added in mid-run", "t is off by|t starts again")
class AbsentGradientStallsCount(FullAdam):
    """Every tensor takes its count from the first, which stands still when it has no gradient."""

    def next_count(self, s):
        return s.t + 1 if s.index == 0 else max(self.slots[0].t, 1)


@broken("sums to zero")
class CancellingGradientTakenForZero(Adam):
    """Takes the decay-only path for the moments when the gradient sums to zero, not when it is zero."""

    def gradient(self, s, g, p):
        return np.zeros_like(g) if g.sum() == 0 else g


@broken("zero after others", "1,024 elements or more")
class SparsePathForgetsToDecayV(Adam):
    """A gradient of 1,024 elements or more, under a tenth nonzero, is scattered into an undecayed v."""

    def second_moment(self, s, v, g):
        dense = super().second_moment(s, v, g)
        sparse = g.size >= 1024 and 10 * np.count_nonzero(g) < g.size
        return np.where(g == 0, v, dense) if sparse else dense


@broken(onset(501), misdiagnosed="it gives step 512 as the exact onset, and points to the counter")
class SpikeClippedAfterWarmUp(Adam):
    """After step 500, a gradient whose square exceeds 5,000 times a nonzero v is cut down to that."""

    def gradient(self, s, g, p):
        if s.t < 500:
            return g
        limit = np.where(s.v > 0, np.sqrt(5000 * np.asarray(s.v, g.dtype)), np.inf)
        return np.clip(g, -limit, limit)


@broken("no gradient at some step", "groups differ in λ")
class AbsentGradientShiftsDecay(FullAdam):
    """Filters the tensors that have no gradient out of every list but that of the weight decays."""

    def step(self, grads, params):
        present = [index for index, g in enumerate(grads) if g is not None]
        self.decay_of = {index: s.weight_decay for index, s in zip(present, self.slots, strict=False)}
        return super().step(grads, params)

    def decay(self, s, p):
        return (s.lr * self.decay_of[s.index]) * p


@broken("share one gradient array", "θ does not move")
class SharedGradientVisitedOnce(Adam):
    """Tensors are deduplicated by their gradient's identity, so the second to share a gradient array stays put."""

    def step(self, grads, params):
        seen, new = set(), []
        for s, g, p in zip(self.slots, grads, params, strict=True):
            new.append(p if id(g) in seen else self.step_tensor(s, g, p))
            seen.add(id(g))
        return new


@broken("2 dimensions", "zero after others")
class LazyRows(Adam):
    """Rows of a matrix whose gradient is all zero keep their old moments, as in a sparse embedding path."""

    def step_tensor(self, s, grad, param):
        m, v = s.m, s.v
        new = super().step_tensor(s, grad, param)
        if grad.ndim == 2 and grad.shape[1] > 1:
            touched = grad.any(axis=1, keepdims=True)
            s.m, s.v = np.where(touched, s.m, m), np.where(touched, s.v, v)
        return new


@broken("2 dimensions", "zero after others", "elements")
class TallMatrixIdleRowsFrozen(Adam):
    """Matrices of 1,024 rows or more are taken for embeddings: rows with an all-zero gradient keep their old v."""

    def second_moment(self, s, v, g):
        new = super().second_moment(s, v, g)
        if g.ndim == 2 and len(g) >= 1024:
            return np.where(g.any(axis=1, keepdims=True), new, v)
        return new
