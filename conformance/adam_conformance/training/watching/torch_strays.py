"""Parameters that get gradients but that no optimizer moves, and tensors that the model has replaced."""

import gc
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.hooks import RemovableHandle

from adam_conformance.training.watching.continuity import Break
from adam_conformance.training.watching.marks import marked_positions
from adam_conformance.training.watching.records import FaultKind, ParameterRecord
from adam_conformance.training.watching.torch_reading import Watched
from adam_conformance.training.watching.torch_tensors import FORMAT_OF, Unwatchable, local, values_at
from adam_oracle.numbers import Array

# Steps with a gradient that a parameter may wait to be moved: in mid-run, at the end, and if another optimizer has it.
_PATIENCE, _PATIENCE_AT_END, _PATIENCE_WITH_OTHERS = 10, 2, 1000
_REBUILD = "Build the optimizer after the model's tensors are replaced, as by load_state_dict(assign=True)."


@dataclass
class _Stray:
    record: ParameterRecord
    tensor: torch.Tensor
    since: int
    positions: Array
    values: Array
    steps: int = 0
    has_other_optimizer: bool | None = None


def _held_by(optimizer: Any) -> set[int]:
    return {id(param) for group in vars(optimizer).get("param_groups", ()) for param in group["params"]}


def _weakly(method: Callable[..., None]) -> Callable[..., None]:
    """A global hook must not keep the model alive."""
    reference = weakref.WeakMethod(method)

    def hook(*args: object) -> None:
        if alive := reference():
            alive(*args)

    return torch.compiler.disable(hook)  # type: ignore[no-any-return]


class Strays:
    def __init__(self, names: Mapping[str, torch.Tensor], watched: dict[int, Watched]) -> None:
        self._named, self._watched = {id(tensor): (name, tensor) for name, tensor in names.items()}, watched
        self._unsettled = dict(self._named)
        self._strays: dict[int, _Stray] = {}
        self._replaced: dict[int, weakref.ref[torch.Tensor]] = {}
        self._hooks: list[RemovableHandle] = [
            torch.nn.modules.module.register_module_parameter_registration_hook(_weakly(self._registered))
        ]
        self.close = weakref.finalize(self, _remove, self._hooks)

    def _registered(self, module: torch.nn.Module, name: str, new: torch.Tensor | None) -> None:
        self._replaced.pop(id(new), None)
        if new is not None and (old := getattr(module, name, None)) is not new and id(old) in self._watched:
            self._replaced[id(old)] = weakref.ref(new)

    def _stepped(self, optimizer: torch.optim.Optimizer, *arguments: object) -> None:
        for key in _held_by(optimizer) & self._unsettled.keys():
            self._settle(key)

    def _settle(self, key: int) -> None:
        del self._unsettled[key]
        self._strays.pop(key, None)

    def observe(self, held: set[int], t: int) -> list[Break]:
        """Before step `t`, with the tensors that the optimizer has now."""
        for key in held & self._unsettled.keys():
            self._settle(key)
        if bool(self._unsettled) != (len(self._hooks) > 1):  # other optimizers are heard only while it matters
            self._hooks.append(
                register_optimizer_step_post_hook(_weakly(self._stepped))
            ) if self._unsettled else self._hooks.pop().remove()
        for key, (name, tensor) in list(self._unsettled.items()):
            if tensor.requires_grad and tensor.is_leaf and tensor.grad is not None:
                try:
                    self._follow(key, name, tensor, t)
                except Unwatchable:
                    self._settle(key)
        successors = {key: reference() for key, reference in self._replaced.items() if key in held}
        stale = [
            key for key, new in successors.items() if new is not None and id(new) not in held and new.grad is not None
        ]
        cause = (
            f"the optimizer holds a stale tensor: the model has replaced it, and the new one gets gradients. {_REBUILD}"
        )
        found = [Break(FaultKind.STALE, t, [self._watched[key].record for key in stale], cause)] if stale else []
        for key in stale:
            del self._replaced[key]
        for stray in (left_out := self.left_out(held, _PATIENCE)) and left_out[0].records:
            self._settle(next(key for key, each in self._strays.items() if each.record is stray))
        return found + left_out

    def _follow(self, key: int, name: str, tensor: torch.Tensor, t: int) -> None:
        weights = local(tensor)
        if stray := self._strays.get(key):
            stray.steps += 1
            if values_at(weights, stray.positions).tobytes() != stray.values.tobytes():
                self._settle(key)
        elif tensor.grad is not None and (gradient := local(tensor.grad.to_dense())).any():
            positions = np.append(marked_positions(weights.numel()), int(gradient.abs().argmax()))
            record = ParameterRecord(name, tuple(weights.shape))
            self._strays[key] = _Stray(record, tensor, t, positions, values_at(weights, positions), 1)

    def left_out(self, held: set[int], patience: int = _PATIENCE_AT_END) -> list[Break]:
        if not (due := [stray for stray in self._strays.values() if stray.steps >= patience]):
            return []
        unnamed = [self._watched[key].param for key in held if key not in self._named]
        if any(stray.has_other_optimizer is None for stray in due):
            live = (each for each in gc.get_objects() if issubclass(type(each), torch.optim.Optimizer))
            elsewhere = set().union(*map(_held_by, live))
            for stray in due:
                stray.has_other_optimizer = id(stray.tensor) in elsewhere
        for stray in due:
            if values_at(local(stray.tensor), stray.positions).tobytes() != stray.values.tobytes() or self._has_master(
                stray, unnamed
            ):
                self._settle(id(stray.tensor))
        due = [
            s
            for s in due
            if id(s.tensor) in self._strays and (not s.has_other_optimizer or s.steps >= _PATIENCE_WITH_OTHERS)
        ]
        if not due:
            return []
        cause = f"it has had gradients in {due[0].steps} steps, but is not in the optimizer and has never moved. "
        if any(tensor.shape == due[0].tensor.shape and tensor.grad is None for tensor in unnamed):
            kind, remedy = FaultKind.STALE, f"The optimizer holds a stale tensor in its place. {_REBUILD}"
        else:
            kind, remedy = FaultKind.LEFT_OUT, "Add it to the optimizer, or freeze it with requires_grad_(False)."
        return [Break(kind, due[0].since, [s.record for s in due], cause + remedy)]

    def _has_master(self, stray: _Stray, unnamed: list[torch.Tensor]) -> bool:
        """A weight that is copied from a wider one stays as it is while the updates are below its last digit."""
        format = FORMAT_OF[stray.tensor.dtype]
        wider = [tensor for tensor in unnamed if FORMAT_OF.get(tensor.dtype, format).unit < format.unit]
        if not (alike := [local(tensor) for tensor in wider if tensor.numel() == stray.tensor.numel()]):
            copied = (t for key, (_, t) in self._named.items() if key not in self._watched and t.requires_grad)
            return bool(wider) and sum(map(torch.numel, wider)) >= sum(map(torch.numel, copied))  # in flat buffers
        rounded = (values_at(tensor, stray.positions).astype(format.dtype) for tensor in alike)
        return any(np.array_equal(values.astype(np.float64), stray.values) for values in rounded)


def _remove(hooks: list[RemovableHandle]) -> None:
    for hook in hooks:
        hook.remove()
