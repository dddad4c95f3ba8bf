"""One rank's side: it is given whole arrays, and answers with its own pieces."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard

from adam_conformance.adapter import Ability
from adam_conformance.adapters.ranks.messages import Piece
from adam_conformance.adapters.torch_adapter import Setup, TorchAdapter
from adam_conformance.adapters.torch_arrays import as_array, as_tensor
from adam_conformance.adapters.torch_checkpoints import put_together, taken_apart
from adam_oracle.numbers import Array


def _axis(tensor: DTensor) -> int | None:
    (placement,) = tensor.placements
    return placement.dim if isinstance(placement, Shard) else None


def _own_part(whole: torch.Tensor, axis: int | None, mesh: DeviceMesh) -> torch.Tensor:
    """As torch.chunk splits it, which is how DTensor defines a shard."""
    if axis is None:
        return whole
    length = whole.shape[axis]
    chunk = -(-length // mesh.size())
    start = min(chunk * mesh.get_local_rank(), length)
    return whole.narrow(axis, start, min(chunk, length - start))


def _distributed(whole: torch.Tensor, axis: int | None, mesh: DeviceMesh) -> DTensor:
    local = _own_part(whole, axis, mesh).to(mesh.device_type, copy=True).contiguous()
    placement = Replicate() if axis is None else Shard(axis)
    stride = torch.empty(whole.shape, device="meta").stride()
    return DTensor.from_local(local, mesh, [placement], shape=whole.shape, stride=stride)


def _local(tensor: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        return tensor.to_local() if isinstance(tensor, DTensor) else tensor


class ShardedAdapter(TorchAdapter):
    def __init__(
        self, setup: Setup, mesh: DeviceMesh, params: list[Array], *, axes: Sequence[int | None] = (), **settings: Any
    ) -> None:
        self._mesh, self._axes_given, self._axes = mesh, iter(axes), list[int | None]()
        super().__init__(setup, params, **settings)

    def abilities(self) -> set[Ability]:
        return {ability for ability in Ability if getattr(self, ability, None)}

    def _parameter(self, array: Array) -> torch.nn.Parameter:
        axis = next(self._axes_given, 0)
        self._axes.append(None if axis is None or not array.ndim else min(axis, array.ndim - 1))
        return torch.nn.Parameter(_distributed(as_tensor(array), self._axes[-1], self._mesh))

    def add_group(self, params: list[Array], *, axes: Sequence[int | None] = (), **settings: Any) -> None:
        self._axes_given = iter(axes)
        super().add_group(params, **settings)

    def sharded_step(
        self, grads: Sequence[Array | None], params: list[Array], count: int = 1
    ) -> tuple[list[Piece], list[int]]:
        """θ, and the positions of the gradients that were overwritten."""
        lent = {}
        for position, (param, values, grad, axis) in enumerate(
            zip(self.params, params, grads, self._axes, strict=True)
        ):
            _local(param).copy_(_own_part(as_tensor(values), axis, self._mesh))
            if grad is not None:
                lent[position] = _distributed(as_tensor(grad), axis, self._mesh)
                if grad.dtype != values.dtype:
                    param.grad_dtype = None
        before = {position: as_array(_local(grad)).tobytes() for position, grad in lent.items()}
        for _ in range(count):
            for position, param in enumerate(self.params):
                param.grad = lent.get(position)
            self._step()
        self._steps += count
        overwritten = [
            position for position, grad in lent.items() if as_array(_local(grad)).tobytes() != before[position]
        ]
        return [Piece(values, axis) for values, axis in zip(self._values(), self._axes, strict=True)], overwritten

    def _values(self) -> list[Array]:
        return [as_array(_local(param)).copy() for param in self.params]

    def _create_state(self) -> None:
        zeros = [as_array(torch.zeros(param.shape, dtype=param.dtype)) for param in self.params]
        self.sharded_step(zeros, zeros, self.setup.calls)

    def _is_plain(self, value: object) -> bool:
        return super()._is_plain(_local(value) if isinstance(value, DTensor) else value)

    def _axis_of(self, position: int, value: torch.Tensor) -> int | None:
        """State that is no DTensor, and no scalar, is taken to follow its parameter's shard."""
        return _axis(value) if isinstance(value, DTensor) else self._axes[position] if value.ndim else None

    def sharded_slots(self) -> dict[str, list[Piece]]:
        def piece(position: int, value: Any) -> Piece:
            if not isinstance(value, torch.Tensor):
                return Piece(np.asarray(value), None)
            return Piece(as_array(_local(value)), self._axis_of(position, value))

        return {name: [piece(*each) for each in enumerate(values)] for name, values in self.slot_values().items()}

    def _assign(self, position: int, holder: dict[str, Any], key: str, array: Array) -> None:
        _local(holder[key]).copy_(_own_part(as_tensor(array), self._axis_of(position, holder[key]), self._mesh))

    def save_to(self, path: Path) -> None:
        self.save(SimpleNamespace(path=path))  # type: ignore[arg-type]  # the gate owns the folder

    def load_from(self, path: Path) -> None:
        self.load(SimpleNamespace(path=path))  # type: ignore[arg-type]


class ShardedCheckpoint:
    """The optimizer's own state_dict, through torch.distributed.checkpoint but none of its state-dict helpers.

    As there, a tensor that is no DTensor is taken to be the same on every rank.
    """

    _OUTLINE = "outline.pickle"

    def save(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, folder: Path) -> None:
        pickled, tensors = taken_apart(optimizer.state_dict(), lambda value: type(value) in (torch.Tensor, DTensor))
        kinds = [
            (t.shape, t.dtype, t.device.type, isinstance(t, DTensor), isinstance(t, DTensor) and _axis(t))
            for t in tensors
        ]
        if dist.get_rank() == 0:
            (folder / self._OUTLINE).write_bytes(pickle.dumps((pickled, kinds)))
        if filled := self._filled(tensors):
            dcp.state_dict_saver.save(filled, checkpoint_id=folder)

    def load(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, folder: Path) -> None:
        pickled, kinds = pickle.loads((folder / self._OUTLINE).read_bytes())
        mesh = next(param.device_mesh for param in model.parameters() if isinstance(param, DTensor))
        tensors = [
            _distributed(torch.zeros(shape, dtype=dtype), axis, mesh)
            if is_distributed
            else torch.zeros(shape, dtype=dtype, device=device)
            for shape, dtype, device, is_distributed, axis in kinds
        ]
        if filled := self._filled(tensors):
            dcp.state_dict_loader.load(filled, checkpoint_id=folder)
        optimizer.load_state_dict(put_together(pickled, tensors))

    @staticmethod
    def _filled(tensors: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        return {
            str(number): tensor
            for number, tensor in enumerate(tensors)
            if tensor.numel() or type(tensor) is torch.Tensor
        }
