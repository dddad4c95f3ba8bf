"""The quantised moments of bitsandbytes and torchao, read from their codes and scales."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch


class Codes(NamedTuple):
    """Element i is book[code i] · scales[i // block]."""

    codes: torch.Tensor
    scales: torch.Tensor
    book: torch.Tensor | None  # None where a code is its own value, as in FP8
    block: int
    shape: torch.Size

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32

    @property
    def device(self) -> torch.device:
        return self.codes.device

    def _values(self, codes: torch.Tensor) -> torch.Tensor:
        return codes.float() if self.book is None else self.book.index_select(0, codes.int())

    def at(self, positions: torch.Tensor) -> torch.Tensor:
        """By flat position."""
        flat = self.codes.reshape(-1)
        if flat.numel() < self.shape.numel():  # two codes in a byte, the first in its high half
            codes = flat[positions // 2] >> (4 - positions % 2 * 4) & 15
        else:
            codes = flat.view(torch.uint8)[positions].view(flat.dtype)
        return self._values(codes) * self.scales[positions // self.block]

    def whole(self) -> torch.Tensor:
        flat, size = self.codes.reshape(-1), self.shape.numel()
        codes = torch.stack([flat >> 4, flat & 15], dim=1).view(-1) if flat.numel() < size else flat
        return (self._values(codes) * self.scales.repeat_interleave(self.block)[:size]).view(self.shape)


def codes_in(state: Mapping[str, Any], key: str) -> Codes | None:
    """One parameter's moment, if it is quantised by one of the two libraries."""
    value = state[key]
    if type(value).__module__.startswith("torchao.") and hasattr(value, "codes"):
        return Codes(value.codes, value.scale, getattr(value, "qmap", None), value.block_size, value.shape)
    scales, book = (state.get(key.replace("state", name)) for name in ("absmax", "qmap"))
    if key.startswith("state") and scales is not None and book is not None and value.dtype == torch.uint8:
        # Its blocks are a power of two, of which the last may be partial.
        return Codes(value, scales, book, 1 << (-(-value.numel() // scales.numel()) - 1).bit_length(), value.shape)
    return None


def dequantised(state: Mapping[str, Any], key: str) -> Any:
    return codes.whole() if (codes := codes_in(state, key)) else state[key]


def assign(state: Mapping[str, Any], key: str, values: torch.Tensor) -> None:
    """The library quantises them, where it keeps codes."""
    if (codes := codes_in(state, key)) is None or type(state[key]) is not torch.Tensor:
        state[key].copy_(values)
        return
    from bitsandbytes.functional import quantize_blockwise

    new, details = quantize_blockwise(values.to(codes.device, torch.float32), codes.book, blocksize=codes.block)
    codes.codes.copy_(new.view(codes.shape))
    codes.scales.copy_(details.absmax)
