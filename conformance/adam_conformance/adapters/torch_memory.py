"""The suite's arrays as tensors on a device, with their strides and the memory around them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from adam_conformance.adapters.memory import whole_buffer
from adam_conformance.adapters.torch_arrays import as_array, as_tensor
from adam_oracle.numbers import Array


class SharedMemory:
    """On the CPU, tensors use the arrays' own memory."""

    as_numpy = staticmethod(as_array)

    def keep(self, array: Array) -> torch.Tensor:
        """A parameter, for as long as the optimizer lives."""
        return as_tensor(array)

    @contextmanager
    def lending(self, grads: Sequence[Array | None]) -> Iterator[list[torch.Tensor | None]]:
        """The gradients of one step."""
        yield [None if grad is None else as_tensor(grad) for grad in grads]


# By the address of a whole buffer: it, and its copy on the device.
_Mirrors = dict[int, tuple[torch.Tensor, torch.Tensor]]


class MirroredMemory(SharedMemory):
    """Each array's whole buffer is copied to the device and back, so that a stray write there shows here."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._kept: _Mirrors = {}
        self._lent: _Mirrors = {}

    def _view(self, array: Array, mirrors: _Mirrors) -> torch.Tensor:
        view = as_tensor(array)
        if not array.size:
            return view.to(self._device, copy=True)
        buffer, offset = whole_buffer(array)
        host = as_tensor(buffer)
        if host.data_ptr() not in mirrors:
            mirrors[host.data_ptr()] = host, host.to(self._device, copy=True)
        # detach: a tensor of its own over that memory, as a model's parameter is, and no view for autograd
        return mirrors[host.data_ptr()][1].as_strided(view.shape, view.stride(), offset).detach()

    def keep(self, array: Array) -> torch.Tensor:
        return self._view(array, self._kept)

    @contextmanager
    def lending(self, grads: Sequence[Array | None]) -> Iterator[list[torch.Tensor | None]]:
        # The last step's gradients stay mirrored, since the optimizer may have kept one.
        earlier, self._lent = self._lent, {}
        for host, mirror in earlier.values():
            mirror.copy_(host)
        yield [None if grad is None else self._view(grad, self._lent) for grad in grads]
        for host, mirror in (self._kept | earlier | self._lent).values():
            host.copy_(mirror)


def memory_on(device: torch.device) -> SharedMemory:
    return SharedMemory() if device.type == "cpu" else MirroredMemory(device)
