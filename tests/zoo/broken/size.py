"""Faults that depend on a tensor's size or rank, or on the length of the list."""

import ml_dtypes
import numpy as np

from ..base import Adam, FullAdam, through
from ..registry import broken


def positions(array):
    return np.arange(array.size).reshape(array.shape)


def in_tail(array, width):
    """Marks the elements left over after the last whole vector."""
    return positions(array) >= array.size - array.size % width


class MissesElements(Adam):
    def apply(self, s, p, update):
        return np.where(self.missed(s, p), p, super().apply(s, p, update))


@broken("last n mod 8 elements")
class VectorTailSkipped(MissesElements):
    """The 8-wide loop, used from 8 elements up, has no remainder loop."""

    def missed(self, s, p):
        return in_tail(p, 8) & (p.size >= 8)


@broken("last 16 elements, where the size is a multiple of 16")
class LastWholeVectorSkipped(MissesElements):
    """The loop tests i + 16 < n and the tail takes n % 16, so a multiple of 16 loses one vector."""

    def missed(self, s, p):
        return (positions(p) >= p.size - 16) & (p.size % 16 == 0)


@broken("last elements of blocks of 65536")
class ChunkEndSkipped(MissesElements):
    """The last element of each 65,536-element chunk is left out."""

    def missed(self, s, p):
        return positions(p) % 2**16 == 2**16 - 1


@broken("last n mod 1024 elements")
class PartialBlockNotLaunched(MissesElements):
    """The number of 1,024-element blocks is max(1, n // 1024), not rounded up."""

    def missed(self, s, p):
        return in_tail(p, 1024) & (p.size > 1024)


@broken("from index 1048576 on")
class GridCappedAtAMillion(MissesElements):
    """The launch covers 2^20 elements and has no stride loop for more."""

    def missed(self, s, p):
        return positions(p) >= 2**20


@broken("last n mod 4 elements", "32,76[89] elements|more than")
class ThreadRemainderSkipped(MissesElements):
    """From 32,768 elements up, four threads take n // 4 each."""

    def missed(self, s, p):
        return in_tail(p, 4) & (p.size >= 2**15)


@broken("0 dimensions", "θ does not move")
class ScalarTensorSkipped(MissesElements):
    """A 0-d tensor is taken to have no elements."""

    def missed(self, s, p):
        return p.ndim == 0


@broken("5 dimensions", "θ does not move")
class FifthAxisIgnored(MissesElements):
    """The kernel knows four axes, so only the first slice of a 5-d tensor moves."""

    def missed(self, s, p):
        return p.ndim > 4 and positions(p) >= np.prod(p.shape[-4:])


@broken("tensor 64 of a list", "θ does not move")
class TensorListTruncated(MissesElements):
    """Only the 64 tensors that fit in one launch are updated."""

    def missed(self, s, p):
        return s.index >= 64


@broken("tensor 36 of a list", "θ does not move")
class TensorLostBetweenLaunches(MissesElements):
    """The tensor that finds the 36-entry launch table full is dropped."""

    def missed(self, s, p):
        return s.index % 37 == 36


@broken("a tensor is empty", "θ does not move")
class EmptyTensorEndsList(MissesElements):
    """An empty tensor breaks out of the loop, where it should continue."""

    def missed(self, s, p):
        return any(earlier.m.size == 0 for earlier in self.slots[: s.index])


@broken("a tensor is empty", "ValueError")
class EmptyTensorCrashes(Adam):
    """Takes the largest gradient for a log, which an empty tensor does not have."""

    def gradient(self, s, g, p):
        s.largest_gradient = np.abs(g).max()
        return g


@broken("0 dimensions", "shape")
class ScalarTensorGainsAxis(Adam):
    """A 0-d tensor comes back with shape (1,)."""

    def apply(self, s, p, update):
        return np.atleast_1d(super().apply(s, p, update))


@broken("last n mod 16 elements", "decay is missing")
class VectorTailNotDecayed(Adam):
    """The remainder loop after the 16-wide body forgets the decay."""

    def decay(self, s, p):
        return np.where(in_tail(p, 16) & (p.size >= 16), 0, super().decay(s, p))


@broken("256 elements or more", "ε is (ignored|far smaller)")
class VectorKernelIgnoresEps(Adam):
    """From 256 elements up, the vector kernel ignores the given epsilon for 1e-8."""

    def prepare(self, s, param):
        if param.size >= 256:
            s.eps = 1e-8


@broken("first elements of later blocks of 262144", "multiplied by 2")
class ChunksOverlap(Adam):
    """Chunks of 2^18 include their end, so each border element is updated twice."""

    def update(self, s, m, v):
        update, at = super().update(s, m, v), positions(m)
        return np.where((at > 0) & (at % 2**18 == 0), 2 * update, update)


@broken("from index 65536 on")
class StateIndexWraps(Adam):
    """m is read through a 16-bit index: a 32-bit overflow, at a size that can be tested."""

    def first_moment(self, s, m, g):
        return super().first_moment(s, m.ravel()[positions(m) % 2**16], g)


@broken("4,096 elements or more")
class LargeStateCompressed(Adam):
    """From 4,096 elements up, v is kept in bfloat16."""

    def store(self, s, m, v):
        super().store(s, m, through(ml_dtypes.bfloat16, v) if v.size >= 4096 else v)


@broken("2 dimensions", "elements", "θ does not move")
class RowsCappedByGridHeight(MissesElements):
    """A matrix gets one block a row, on a grid axis that ends at 65,535."""

    def missed(self, s, p):
        return p.ndim == 2 and np.arange(len(p))[:, None] >= 65535


@broken("α is changed", "tensor 48 of a list")
class SetLrMissesLaterLaunches(Adam):
    """Each launch of 48 tensors holds its own learning rate, and only the first is refreshed."""

    def set_lr(self, lr):
        for s in self.slots[:48]:
            s.lr = float(lr)


@broken("tensor 35 of a list", "from index 65536 on")
class LastSlotOfLaunchLosesChunks(Adam):
    """A launch is flushed when its 36th tensor is entered, losing that tensor's chunks after the first 65,536."""

    def step_tensor(self, s, grad, param):
        new = super().step_tensor(s, grad, param)
        if s.index % 36 == 35 and param.size > 65536:
            new = np.concatenate([new.ravel()[:65536], param.ravel()[65536:]]).reshape(param.shape)
        return new


@broken("a last vector of 16 overlaps")
class TailOverlapsBody(Adam):
    """Big tensors finish with an overlapping full vector of 16, so v is advanced twice in the overlap."""

    def second_moment(self, s, v, g):
        new = super().second_moment(s, v, g)
        tail = g.size % 16
        if g.size > 1024 and tail:
            new = new.flatten()
            lap = slice(g.size - 16, g.size - tail)
            new[lap] = super().second_moment(s, new[lap], g.ravel()[lap])
        return new.reshape(g.shape)


@broken("262,14[45] elements", "gradient falls|zero after others|running maximum")
class MaximumAliasesVarianceInBigKernel(Adam):
    """The kernel for over 2^18 elements is handed v as its unused v_max, so v never falls."""

    def second_moment(self, s, v, g):
        new = super().second_moment(s, v, g)
        return np.maximum(new, v) if v.size > 2**18 else new


@broken("a tensor is empty", "groups differ in λ")
class EmptyTensorShiftsGroupTable(FullAdam):
    """Empty tensors are filtered out of the launch but not out of its table of weight decays."""

    def decay(self, s, p):
        position = sum(x.m.size > 0 for x in self.slots[: s.index])
        return (s.lr * self.slots[position].weight_decay) * p


@broken("0 dimensions", "gradient falls|zero after others|running maximum")
class ScalarKernelKeepsMaximum(Adam):
    """The path for 0-d parameters takes the larger of the old and new v even with AMSGrad off."""

    def update(self, s, m, v):
        if np.ndim(v) == 0:
            v, s.last_v = np.maximum(getattr(s, "last_v", v), v), v
        return super().update(s, m, v)


@broken("empty", "tensor 36 of a list", "θ does not move")
class EmptyTensorLosesPendingLaunch(Adam):
    """Tensors launch 36 at a time; in a longer list, an empty last tensor skips the final flush."""

    def step(self, grads, params):
        n = len(params)
        done = (n - 1) // 36 * 36 if n > 36 and params[-1].size == 0 else n
        return [
            self.step_tensor(s, g, p) if s.index < done else p
            for s, g, p in zip(self.slots, grads, params, strict=True)
        ]


@broken("of a list", "θ does not move")
class SmallTensorBucketOverflows(MissesElements):
    """Tensors of under 1,024 elements share a bucket of 16,384, and what does not fit in it is left out."""

    def missed(self, s, p):
        start = sum(x.m.size for x in self.slots[: s.index] if x.m.size < 1024)
        return (p.size < 1024) & (start + positions(p) >= 2**14)


@broken("2 dimensions", "same shape", "list of 4", "decay is missing")
class FourEqualMatricesAreStackedWithoutDecay(Adam):
    """Four or more matrices of one shape go through a stacked kernel, which has no decay."""

    def decay(self, s, p):
        stacked = p.ndim == 2 and sum(x.m.shape == p.shape for x in self.slots) >= 4
        return 0 * p if stacked else super().decay(s, p)
