"""Leaks between elements, tensors and optimizers, and references kept to the caller's arrays."""

import numpy as np

from ..base import Adam
from ..registry import broken


@broken("some of a tensor's gradients are huge|some elements")
class DenominatorFloorFromLargest(Adam):
    """No denominator may be below a millionth of the largest in its tensor."""

    def denominator(self, s, v):
        denominator = super().denominator(s, v)
        return np.maximum(denominator, 1e-6 * np.max(denominator, initial=0))


@broken("update is clipped to a root mean square")
class UpdateClippedByRms(Adam):
    """Scales the whole update down when its root mean square exceeds the learning rate."""

    def update(self, s, m, v):
        update = super().update(s, m, v)
        rms = float(np.linalg.norm(update)) / max(update.size, 1) ** 0.5
        return update * (s.lr / rms) if rms > s.lr else update


@broken("some of a tensor's gradients are huge|some elements")
class FirstMomentSharesExponent(Adam):
    """m is stored in fixed point, scaled to the tensor's largest element."""

    def store(self, s, m, v):
        largest = np.max(np.abs(m), initial=0)
        super().store(s, (m + largest) - largest, v)


@broken("[2-5] dimensions")
class MatrixGradientCentred(Adam):
    """Subtracts its mean from each row of a matrix's gradient."""

    def gradient(self, s, g, p):
        return g - g.mean(axis=-1, keepdims=True) if g.ndim > 1 and g.size else g


@broken("two tensors have the same shape")
class StateKeyedByShape(Adam):
    """Tensors of the same shape share their moments."""

    def store(self, s, m, v):
        for other in self.slots:
            if other.m.shape == s.m.shape:
                super().store(other, m, v)


@broken("another optimizer is built")
class SettingsSharedByOptimizers(Adam):
    """The learning rate is kept on the class, so the latest optimizer sets it for all."""

    def prepare(self, s, param):
        self.set_lr(s.lr)

    def set_lr(self, lr):
        type(self).shared_lr = float(lr)

    def gradient(self, s, g, p):
        s.lr = self.shared_lr
        return g


@broken("another optimizer is built")
class CounterSharedByOptimizers(Adam):
    """The count is kept on the class: each new optimizer resets it and all of them advance it."""

    def prepare(self, s, param):
        type(self).shared_count = 0

    def step(self, grads, params):
        type(self).shared_count += 1
        return super().step(grads, params)

    def next_count(self, s):
        return self.shared_count


@broken("two new optimizers give different results")
class RecycledStateNotCleared(Adam):
    """A new optimizer is handed the last m buffer that was used, if it fits, without zeroing."""

    recycled = None

    def prepare(self, s, param):
        last = self.recycled
        if last is not None and (last.shape, last.dtype) == (param.shape, param.dtype):
            s.m = last

    def store(self, s, m, v):
        super().store(s, m, v)
        type(self).recycled = s.m


@broken("its own copy of the parameters")
class ReadsConstructorArrays(Adam):
    """Works in place on the arrays given to the constructor, ignoring those given to step."""

    def prepare(self, s, param):
        s.param = param

    def step_tensor(self, s, grad, param):
        s.param[...] = super().step_tensor(s, grad, s.param)
        return s.param


@broken("its own copy of the parameters")
class MasterCopyIgnoresCaller(Adam):
    """Keeps its own copy from the first step on, so the caller's changes are lost."""

    def step_tensor(self, s, grad, param):
        s.master = super().step_tensor(s, grad, getattr(s, "master", param))
        return s.master.copy()


@broken("m and v are (lost|never stored)")
class StateKeyedByArrayIdentity(Adam):
    """A parameter that is not the very array it returned last gets fresh moments."""

    def step_tensor(self, s, grad, param):
        if param is not getattr(s, "returned", param):
            s.m, s.v = np.zeros_like(s.m), np.zeros_like(s.v)
        s.returned = super().step_tensor(s, grad, param)
        return s.returned


@broken("the caller reuses the gradient's memory")
class KeepsReferenceToGradient(Adam):
    """Folds each gradient into m one step late, by when the caller may have reused its array."""

    def first_moment(self, s, m, g):
        if s.t > 1:
            m = super().first_moment(s, *s.pending)
        s.pending = (m, g)
        return super().first_moment(s, m, g)


@broken("two new optimizers give different results")
class KernelCacheKeyOmitsDecay(Adam):
    """Reuses the last optimizer's compiled kernel when only the amount of weight decay differs."""

    compiled = (None, None)

    def add_slots(self, params, *, weight_decay, **settings):
        key = ([(p.shape, p.dtype) for p in params], settings, weight_decay != 0)
        if self.compiled[0] != key:
            type(self).compiled = (key, weight_decay)
        super().add_slots(params, weight_decay=self.compiled[1], **settings)


@broken("parameter is next to another in one buffer", "θ does not move")
class SharedStorageTakenForTiedWeights(Adam):
    """Steps only the first of the parameters that are views of one buffer, even if they are disjoint."""

    def step(self, grads, params):
        self.owners = [id(p if p.base is None else p.base) for p in params]
        return super().step(grads, params)

    def step_tensor(self, s, grad, param):
        tied = self.owners[s.index] in self.owners[: s.index]
        return param if tied else super().step_tensor(s, grad, param)


@broken("the caller changes θ only slightly")
class MasterCopySyncedByAllclose(Adam):
    """The master copy is refreshed only when the caller's parameters are not allclose to it."""

    def step_tensor(self, s, grad, param):
        master = getattr(s, "master", None)
        if master is not None and np.allclose(param, master, rtol=1e-4, atol=0):
            param = master
        s.master = super().step_tensor(s, grad, param)
        return s.master.copy()


@broken("the caller changes only a few elements", also=["a NaN is hidden"])
class MasterCopyCheckedBySample(Adam):
    """The master weights are reloaded only if about 64 sampled elements show that the caller changed the parameter."""

    def step_tensor(self, s, grad, param):
        master = getattr(s, "master", None)
        stride = max(1, param.size // 64)
        if master is not None and np.array_equal(master.ravel()[::stride], param.ravel()[::stride]):
            param = master
        s.master = super().step_tensor(s, grad, param)
        return s.master.copy()


@broken("the caller changes")
class MasterCopyGuardedByNorm(Adam):
    """The master copy is refreshed only if the norm of the parameter has changed, so a flipped sign is lost."""

    def step_tensor(self, s, grad, param):
        master = getattr(s, "master", param)
        s.master = super().step_tensor(s, grad, master if np.abs(master).sum() == np.abs(param).sum() else param)
        return s.master.copy()
