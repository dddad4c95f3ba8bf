"""NumPy, torch and JAX arrays of any size, layout and device, read a bounded piece at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adam_oracle.errors import InputError
from adam_oracle.formats import FORMATS, Format
from adam_oracle.numbers import Array

Index = tuple[int | slice, ...]


def readable(name: str, tensor: Any) -> tuple[Any, Format]:
    """The tensor as something that `read` can index, which is a NumPy view where that costs no copy."""
    if isinstance(tensor, list | tuple) and any(getattr(item, "ndim", 0) for item in tensor):
        raise InputError(f"{name} is a list of arrays; call assert_step once for each tensor")
    if not hasattr(tensor, "dtype"):
        tensor = np.asarray(tensor)
    dtype = getattr(tensor.dtype, "name", None) or str(tensor.dtype).removeprefix("torch.")
    if dtype not in FORMATS:
        raise InputError(f"{name} has dtype {dtype}; it must be a float array: {', '.join(FORMATS)}")
    if hasattr(tensor, "is_cpu"):
        on_host = tensor.is_cpu
    else:
        on_host = not hasattr(tensor, "devices") or all(device.platform == "cpu" for device in tensor.devices())
    return _as_numpy(tensor) if on_host else tensor, FORMATS[dtype]


def _as_numpy(tensor: Any) -> Array:
    if hasattr(tensor, "is_cpu"):
        from adam_conformance.adapters.torch_arrays import as_array

        return as_array(tensor)
    return np.asarray(tensor)


def read(tensor: Any, index: Index) -> Array:
    return _as_numpy(tensor[index]).reshape(-1)


def pieces(shape: tuple[int, ...], most: int, start: int = 0, prefix: Index = ()) -> Iterator[tuple[int, Index]]:
    """Indices that cover a tensor in row-major order, `most` elements at a time, each with its flat offset."""
    if math.prod(shape) <= most:
        yield start, prefix
        return
    row = math.prod(shape[1:])
    if row > most:
        for i in range(shape[0]):
            yield from pieces(shape[1:], most, start + i * row, (*prefix, i))
    else:
        rows = most // row
        yield from ((start + i * row, (*prefix, slice(i, i + rows))) for i in range(0, shape[0], rows))
