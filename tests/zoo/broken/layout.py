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


@broken()
class GradientTransposeIgnored(MisreadsGradient):
    """Reads the gradient in memory order."""

    misread = staticmethod(in_memory_order)


@broken()
class GradientStepIgnored(MisreadsGradient):
    """Reads a gradient with gaps between its elements as if it had none."""

    def misread(self, grad):
        return grad if grad.flags.f_contiguous else as_if_dense(grad)


@broken()
class GradientReversalIgnored(MisreadsGradient):
    """Takes the absolute value of the gradient's strides."""

    misread = staticmethod(forwards)


@broken()
class GradientRowPaddingIgnored(MisreadsGradient):
    """Calls a gradient contiguous as soon as its last axis is."""

    def misread(self, grad):
        return as_if_dense(grad) if grad.strides[-1:] == (grad.itemsize,) else grad


@broken()
class ParameterTransposeIgnored(Adam):
    """Reads the parameter in memory order."""

    def step_tensor(self, s, grad, param):
        return super().step_tensor(s, grad, in_memory_order(param))


@broken()
class ParameterAssumedDense(Adam):
    """Updates the memory at the parameter's pointer, whatever its strides."""

    def step_tensor(self, s, grad, param):
        memory = as_if_dense(param)
        memory[...] = super().step_tensor(s, grad, memory)
        return param


@broken()
class UpdateLostInContiguousCopy(Adam):
    """Updates a contiguous copy of a strided parameter and never copies it back."""

    def step_tensor(self, s, grad, param):
        result = super().step_tensor(s, grad, param)
        return result if param.flags.c_contiguous else param


@broken()
class GradientAssumedToMatchParameter(Adam):
    """Pairs dense tensors by memory position, which is right only if both have the same layout."""

    def step_tensor(self, s, grad, param):
        if param.flags.forc and grad.flags.forc:
            grad = grad.ravel(order="K").reshape(grad.shape, order="F" if param.flags.fnc else "C")
        return super().step_tensor(s, grad, param)


@broken()
class UnitAxisStrideTrusted(Adam):
    """A contiguous parameter with an odd stride on a size-1 axis suits neither code path and is skipped."""

    def step_tensor(self, s, grad, param):
        if param.flags.c_contiguous and param.strides != dense_strides(param):
            return param
        return super().step_tensor(s, grad, param)


@broken()
class WritesBetweenElements(Adam):
    """The result is right, but a full-width store zeroes the gaps in a sliced parameter."""

    def step_tensor(self, s, grad, param):
        result = super().step_tensor(s, grad, param).copy()
        as_if_dense(param)[...] = 0
        param[...] = result
        return param


@broken()
class StorageOffsetIgnored(MisreadsGradient):
    """Reads a contiguous gradient from the start of the buffer that it is a slice of."""

    def misread(self, grad):
        base = grad.base
        if isinstance(base, np.ndarray) and base.dtype == grad.dtype and grad.flags.c_contiguous:
            return base.ravel(order="K")[: grad.size].reshape(grad.shape)
        return grad
