"""NumPy, torch, JAX and MLX arrays of any size, layout and device, read a bounded piece at a time."""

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
    if not hasattr(tensor, "dtype"):
        tensor = np.asarray(tensor)
    dtype = getattr(tensor.dtype, "name", None) or str(tensor.dtype).rpartition(".")[2]
    if dtype not in FORMATS:
        raise InputError(f"{name} has dtype {dtype}; it must be a float array: {', '.join(FORMATS)}")
    if hasattr(tensor, "is_cpu"):
        on_host = tensor.is_cpu
    elif hasattr(tensor, "devices"):
        on_host = all(device.platform == "cpu" for device in tensor.devices())
    else:
        on_host = not _is_mlx(tensor)
    return _as_numpy(tensor) if on_host else tensor, FORMATS[dtype]


def _is_mlx(tensor: object) -> bool:
    return any(base.__module__.partition(".")[0] == "mlx" for base in type(tensor).__mro__)


def _as_numpy(tensor: Any) -> Array:
    if hasattr(tensor, "is_cpu"):
        from adam_conformance.adapters.torch_arrays import as_array

        return as_array(tensor)
    if _is_mlx(tensor):
        from adam_conformance.adapters.mlx_optimizer import as_array as from_mlx

        return from_mlx(tensor)
    return np.asarray(tensor)


def read(tensor: Any, index: Index) -> Array:
    return _as_numpy(tensor[index] if index else tensor).reshape(-1)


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
