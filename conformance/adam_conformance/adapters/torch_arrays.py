"""Tensors and NumPy arrays over the same memory, with the same strides. NumPy has no bfloat16 of its own."""

import torch

from adam_oracle.formats import BFLOAT16
from adam_oracle.numbers import Array


def as_tensor(array: Array) -> torch.Tensor:
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_array(tensor: torch.Tensor) -> Array:
    """A copy only where the tensor is on a device."""
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(BFLOAT16.dtype)
    return tensor.numpy(force=True)
