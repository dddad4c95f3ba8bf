"""Kernels that take a data pointer and trust it. None reaches outside the bytes that its array spans."""

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from ..base import Adam
from ..registry import broken


def dense_strides(array):
    return np.empty(array.shape, array.dtype).strides


def as_if_dense(array):
    """The memory from the array's first element on, or the array itself where that would overrun it."""
    fits = array.size > 1 and array.ctypes.data + array.nbytes <= byte_bounds(array)[1]
    return as_strided(array, strides=dense_strides(array)) if fits else array


def in_memory_order(array):
    """Misreads a transposed array, but follows the steps of a sliced one."""
    return array.ravel(order="K").reshape(array.shape)


def forwards(array):
    return np.flip(array, [axis for axis, stride in enumerate(array.strides) if stride < 0])


class MisreadsGradient(Adam):
    def step_tensor(self, s, grad, param):
        return super().step_tensor(s, self.misread(grad), param)


@broken("gradient is (transposed|channels-last)")
class GradientTransposeIgnored(MisreadsGradient):
    """Reads the gradient in memory order."""

    misread = staticmethod(in_memory_order)


@broken("gradient is sliced")
class GradientStepIgnored(MisreadsGradient):
    """Reads a gradient with gaps between its elements as if it had none."""

    def misread(self, grad):
        return grad if grad.flags.f_contiguous else as_if_dense(grad)


@broken("gradient is sliced in reverse")
class GradientReversalIgnored(MisreadsGradient):
    """Takes the absolute value of the gradient's strides."""

    misread = staticmethod(forwards)


@broken("gradient is (sliced from|transposed in its first)")
class GradientRowPaddingIgnored(MisreadsGradient):
    """Calls a gradient contiguous as soon as its last axis is."""

    def misread(self, grad):
        return as_if_dense(grad) if grad.strides[-1:] == (grad.itemsize,) else grad


@broken("parameter is (transposed|channels-last)")
class ParameterTransposeIgnored(Adam):
    """Reads the parameter in memory order."""

    def step_tensor(self, s, grad, param):
        return super().step_tensor(s, grad, in_memory_order(param))


@broken("parameter is (transposed|sliced|channels-last)|outside the parameter's view")
class ParameterAssumedDense(Adam):
    """Updates the memory at the parameter's pointer, whatever its strides."""

    def step_tensor(self, s, grad, param):
        memory = as_if_dense(param)
        memory[...] = super().step_tensor(s, grad, memory)
        return param


@broken("parameter is (transposed|sliced|channels-last)", "θ does not move")
class UpdateLostInContiguousCopy(Adam):
    """Updates a contiguous copy of a strided parameter and never copies it back."""

    def step_tensor(self, s, grad, param):
        result = super().step_tensor(s, grad, param)
        return result if param.flags.c_contiguous else param


@broken("(gradient|parameter) is transposed")
class GradientAssumedToMatchParameter(Adam):
    """Pairs dense tensors by memory position, which is right only if both have the same layout."""

    def step_tensor(self, s, grad, param):
        if param.flags.forc and grad.flags.forc:
            grad = grad.ravel(order="K").reshape(grad.shape, order="F" if param.flags.fnc else "C")
        return super().step_tensor(s, grad, param)


@broken("parameter is given odd strides", "θ does not move")
class UnitAxisStrideTrusted(Adam):
    """A contiguous parameter with an odd stride on a size-1 axis suits neither code path and is skipped."""

    def step_tensor(self, s, grad, param):
        if param.flags.c_contiguous and param.strides != dense_strides(param):
            return param
        return super().step_tensor(s, grad, param)


@broken("memory outside the parameter's view is written")
class WritesBetweenElements(Adam):
    """The result is right, but a full-width store zeroes the gaps in a sliced parameter."""

    def step_tensor(self, s, grad, param):
        result = super().step_tensor(s, grad, param).copy()
        as_if_dense(param)[...] = 0
        param[...] = result
        return param


@broken("gradient is (contiguous at an odd offset|next to another)", also=["gradient is given odd strides"])
class StorageOffsetIgnored(MisreadsGradient):
    """Reads a contiguous gradient from the start of the buffer that it is a slice of."""

    def misread(self, grad):
        base = grad.base
        if isinstance(base, np.ndarray) and base.dtype == grad.dtype and grad.flags.c_contiguous:
            return base.ravel(order="K")[: grad.size].reshape(grad.shape)
        return grad


@broken("gradient is channels-last")
class ChannelsLastTakenForContiguous(MisreadsGradient):
    """Copies every strided gradient but a 4-d channels-last one, which passes its contiguity test."""

    def misread(self, grad):
        channels_last = grad.ndim == 4 and grad.transpose(0, 2, 3, 1).flags.c_contiguous
        return in_memory_order(grad) if channels_last else grad


@broken("gradient is broadcast")
class BroadcastGradientTakenForScalar(MisreadsGradient):
    """Takes a gradient that is broadcast along one axis to be broadcast along all of them."""

    def misread(self, grad):
        broadcast = any(n > 1 and stride == 0 for n, stride in zip(grad.shape, grad.strides, strict=True))
        return np.full(grad.shape, grad.flat[0]) if broadcast and grad.size else grad


@broken("gradient is transposed", "elements")
class TiledTransposeMissesCorner(MisreadsGradient):
    """Copies a large transposed gradient in 32 x 32 tiles and two edge strips, leaving the corner zero."""

    def misread(self, grad):
        if grad.ndim != 2 or not grad.flags.fnc or min(grad.shape) < 32:
            return grad
        rows, columns = (n - n % 32 for n in grad.shape)
        copy = grad.copy()
        copy[rows:, columns:] = 0
        return copy


@broken("gradient is (transposed|channels-last)", "layout changes between steps")
class GradientLayoutCheckedOnce(Adam):
    """A gradient that was contiguous at the first step is read in memory order from then on."""

    def step_tensor(self, s, grad, param):
        if s.t == 0:
            s.contiguous = grad.flags.c_contiguous
        return super().step_tensor(s, in_memory_order(grad) if s.contiguous else grad, param)


@broken("parameter is (contiguous at an odd offset|next to another)", "λ > 0")
class AlignmentPrologueNotDecayed(Adam):
    """From 64 elements up, the loop that brings a parameter to a 16-byte boundary forgets the decay."""

    def step_tensor(self, s, grad, param):
        vectorised = param.flags.c_contiguous and param.size >= 64
        s.peeled = -param.ctypes.data % 16 // param.itemsize if vectorised else 0
        return super().step_tensor(s, grad, param)

    def decay(self, s, p):
        decay = np.array(super().decay(s, p))
        decay.flat[: s.peeled] = 0
        return decay


@broken("parameter is transposed", "layout changes between steps")
class StateOrderFollowsCurrentParam(Adam):
    """State is flat, in the parameter's current memory order, and is scrambled when that order changes."""

    def step_tensor(self, s, grad, param):
        order = "F" if np.isfortran(np.asarray(param)) else "C"
        before = getattr(s, "order", order)
        s.m, s.v = (x.ravel(before).reshape(x.shape, order=order) for x in (s.m, s.v))
        s.order = order
        return super().step_tensor(s, grad, param)


@broken("gradient is channels-last", "5 dimensions")
class ChannelsLast3dGradient(Adam):
    """A channels-last-3d gradient passes the density test and is read in memory order."""

    def step_tensor(self, s, grad, param):
        if grad.ndim == 5 and np.moveaxis(grad, 1, -1).flags.c_contiguous:
            grad = np.moveaxis(grad, 1, -1).reshape(grad.shape)
        return super().step_tensor(s, grad, param)


@broken("gradient is broadcast from a column")
class PartlyBroadcastGradientTakenForScalar(Adam):
    """A gradient whose innermost stride is zero is read as one scalar, although its rows differ."""

    def step_tensor(self, s, grad, param):
        if grad.ndim > 1 and grad.size and grad.shape[-1] > 1 and grad.strides[-1] == 0:
            grad = np.full(grad.shape, grad.flat[0])
        return super().step_tensor(s, grad, param)


@broken("parameter is sliced from wider rows", "gradient is sliced from much wider rows")
class GradientReadWithParameterPitch(Adam):
    """Where both matrices have padded rows, the gradient's are taken to be as far apart as the parameter's."""

    def step_tensor(self, s, grad, param):
        padded = all(
            a.ndim == 2 and a.strides[1] == a.itemsize < a.strides[0] / a.shape[1] for a in (grad, param) if a.size
        )
        if grad.size and padded and grad.strides[0] > param.strides[0]:
            grad = as_strided(grad, strides=param.strides)
        return super().step_tensor(s, grad, param)


@broken("gradient is sliced in reverse along its last axis")
class ReversedLastAxisNotUndone(MisreadsGradient):
    """Makes every stride of a gradient positive, and flips back only its first axis."""

    def misread(self, grad):
        return grad[..., ::-1] if grad.ndim > 1 and grad.strides[-1] < 0 else grad
