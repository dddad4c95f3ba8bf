"""Reading a few elements of many torch tensors, on any device and without changing them."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from adam_conformance.adapters.torch_quantised import Codes
from adam_oracle.formats import FORMATS
from adam_oracle.numbers import Array

FORMAT_OF = {getattr(torch, name): format for name, format in FORMATS.items()}
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_MOST_ROWS = 32


class Unwatchable(Exception):
    """Why a parameter's step cannot be checked."""


def local(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, or this process's shard of it. Call it without gradient tracking."""
    if type(tensor) not in _PLAIN:
        if isinstance(tensor, torch.nn.parameter.UninitializedParameter):
            raise Unwatchable("its lazy module has not been initialised")
        if any(placement.is_partial() for placement in getattr(tensor, "placements", ())):
            raise Unwatchable("it or its gradient is a partial sum")
        tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
        if type(tensor) not in _PLAIN and not isinstance(tensor, torch.nn.Parameter):
            raise Unwatchable(f"it, its gradient or its state is a {type(tensor).__name__}")
    if tensor.layout is not torch.strided or tensor.is_meta:
        raise Unwatchable("it, its gradient or its state is not a plain dense tensor")
    if tensor.dtype not in FORMAT_OF:
        raise Unwatchable(f"it, its gradient or its state has dtype {tensor.dtype}")
    return tensor


def pick(tensor: torch.Tensor | Codes, positions: torch.Tensor) -> torch.Tensor:
    """By flat position. Not with `take`, which MPS lacks, nor through NumPy, which pins the storage's size."""
    if isinstance(tensor, Codes):
        return tensor.at(positions)
    if tensor.ndim == 1:
        return tensor.index_select(0, positions)
    if tensor.is_contiguous():
        return tensor.view(-1).index_select(0, positions)
    return tensor[
        tuple(torch.from_numpy(i).to(tensor.device) for i in np.unravel_index(positions.cpu().numpy(), tensor.shape))
    ]


def to_host(vectors: Sequence[torch.Tensor]) -> list[Array]:
    """In float64, with one transfer for each device and dtype."""
    batches: dict[tuple[torch.device, torch.dtype], list[int]] = {}
    for number, vector in enumerate(vectors):
        batches.setdefault((vector.device, vector.dtype), []).append(number)
    arrays: list[Array] = [np.empty(0)] * len(vectors)
    for numbers in batches.values():
        flat, start = torch.cat([vectors[number] for number in numbers]).cpu().double().numpy(), 0
        for number in numbers:
            arrays[number] = flat[start : (start := start + vectors[number].shape[0])]
    return arrays


def values_at(tensor: torch.Tensor | Codes, positions: Array) -> Array:
    return to_host([pick(tensor, torch.from_numpy(positions).to(tensor.device))])[0]


def hit_positions(gradient: torch.Tensor, count: int, random: np.random.Generator) -> Array:
    """Some of the places where a mostly zero gradient is not, as in the rows of an embedding that were looked up."""
    rows, width = gradient.shape[0], math.prod(gradient.shape[1:])
    matrix = gradient if gradient.ndim == 2 else gradient.reshape(rows, width)
    hit = matrix[:, int(random.integers(width))].nonzero()  # one column mostly shows the rows, for far less reading
    hit_rows = (hit if len(hit) or width == 1 else matrix.any(dim=1).nonzero()).view(-1).cpu().numpy()
    chosen = random.choice(hit_rows, min(len(hit_rows), count if width == 1 else _MOST_ROWS), replace=False)
    within, columns = matrix[torch.from_numpy(chosen).to(matrix.device)].nonzero().cpu().numpy().T
    places = chosen[within] * width + columns
    return np.asarray(random.choice(places, min(len(places), count), replace=False))


def not_finite(held: Sequence[torch.Tensor | Codes]) -> list[bool]:
    """A sum is the cheapest pass that a NaN survives. One that overflows by itself is looked at again."""
    tensors = [each.scales if isinstance(each, Codes) else each for each in held]
    sums = to_host([tensor.sum().view(1) for tensor in tensors])
    return [
        not (math.isfinite(total[0]) or bool(tensor.isfinite().all()))
        for tensor, total in zip(tensors, sums, strict=True)
    ]
