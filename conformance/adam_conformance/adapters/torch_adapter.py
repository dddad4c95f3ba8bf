"""A torch optimizer as an adapter, used as a trainer uses it."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch

from adam_conformance.adapter import Ability
from adam_conformance.adapters.arguments import Arguments, spelled_as
from adam_conformance.adapters.state_probe import Holdings
from adam_conformance.adapters.torch_arrays import as_array, as_tensor
from adam_conformance.adapters.torch_checkpoints import Copied, Folder, Live
from adam_conformance.adapters.torch_memory import memory_on
from adam_conformance.adapters.torch_quantised import assign, dequantised
from adam_conformance.adapters.torch_wrappers import is_optimizer, unwrapped
from adam_conformance.judge import BrokenAdapter, Failure, difference
from adam_conformance.runner.results import Finding
from adam_oracle.numbers import Array

ON_GROUP = "group's "
# What a wrapper must have, of a torch optimizer's interface, for each ability.
_STANDS_ON = {
    Ability.ADD_GROUP: "add_param_group",
    Ability.SCALED_STEP: "param_groups",
    Ability.SAVE_IN_MEMORY: "load_state_dict",
}


class Setup(NamedTuple):
    target: Any
    arguments: Arguments
    device: torch.device
    compiled: bool = False
    takes_model: bool = False
    shows_own_state: bool = False  # through a get_state of its own, if it has one
    calls: int = 1  # that make one update
    checkpoint: Any = None  # the trainer's class
    checkpoint_surroundings: Callable[[], AbstractContextManager[object]] = nullcontext


class _Schedule(torch.optim.lr_scheduler.LRScheduler):
    """torch's own machinery, with the α that it is told."""

    lr: float | None = None

    def get_lr(self) -> list[float | torch.Tensor]:
        return [group["lr"] if self.lr is None else self.lr for group in self.optimizer.param_groups]


class TorchAdapter:
    """The optimizer works on the suite's own memory, or on a device's copy of it, so it meets every stride as it is."""

    absent_gradients = saves_settings = pairs_arguments = mixed_dtypes = empty_groups = complex_params = True
    takes_default_dtype = array_settings = no_negative_strides = True

    def __init__(self, setup: Setup, params: list[Array], *, scheduler: bool = False, **settings: Any) -> None:
        self.setup, self.memory, self._steps = setup, memory_on(setup.device), 0
        self.model = torch.nn.Module() if setup.takes_model or setup.checkpoint else None
        self.params: list[torch.Tensor] = []
        adopted = self._adopt(params)
        first: object = self.model if setup.takes_model else adopted if adopted else [{"params": []}]
        self.optimizer: Any = setup.target(first, **setup.arguments.keywords(self._on_device(settings)))
        if not isinstance(self.optimizer, torch.optim.Optimizer):
            self._meet_wrapper()
        if callable(getattr(type(self.optimizer), Ability.GET_STATE, None)) and setup.shows_own_state:
            self.get_state, self.state_slots = self._own_state, None  # type: ignore[method-assign, assignment]
        self.starts_empty = isinstance(setup.target, type)
        self.takes_scheduler = isinstance(self._scheduled, torch.optim.Optimizer)
        self._step = _compiled(self.optimizer.step) if setup.compiled else self.optimizer.step
        self._schedule = _Schedule(self._scheduled) if scheduler else None

    def _meet_wrapper(self) -> None:
        if not is_optimizer(self.optimizer):
            raise BrokenAdapter(
                f"it returned {type(self.optimizer).__name__}, not a torch optimizer or a wrapper of one"
            )
        lacking = [ability for ability, member in _STANDS_ON.items() if not hasattr(self.optimizer, member)]
        lacking += [Ability.SAVE] * (Ability.SAVE_IN_MEMORY in lacking and not self.setup.checkpoint)
        lacking += [Ability.SET_LR, Ability.SET_BETAS] * (not hasattr(self._with_groups, "param_groups"))
        vars(self).update(dict.fromkeys(lacking))

    @property
    def _with_groups(self) -> Any:
        return self.optimizer if hasattr(self.optimizer, "param_groups") else unwrapped(self.optimizer)

    @property
    def _scheduled(self) -> Any:
        return self.optimizer if isinstance(self.optimizer, torch.optim.Optimizer) else unwrapped(self.optimizer)

    def _on_device(self, settings: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(settings["lr"], np.ndarray):
            return settings
        lr, *betas = (as_tensor(x.copy()).to(self.setup.device) for x in (settings["lr"], *settings["betas"]))
        return settings | {"lr": lr, "betas": tuple(betas)}

    def _parameter(self, array: Array) -> torch.nn.Parameter:
        return torch.nn.Parameter(self.memory.keep(array))

    def _adopt(self, arrays: list[Array]) -> list[torch.nn.Parameter]:
        params = list(map(self._parameter, arrays))
        for number, param in enumerate(params if self.model else (), len(self.params)):
            setattr(self.model, f"weight{number}", param)
        self.params += params
        return params

    def add_group(self, params: list[Array], **settings: Any) -> None:
        # A group's keys need not be the constructor's names: torch-optimi takes betas, and keeps beta1 and beta2.
        groups, settings = getattr(self._with_groups, "param_groups", [{}]), self._on_device(settings)
        named = self.setup.arguments.hyperparameters(settings) | spelled_as(groups[0], settings)
        self.optimizer.add_param_group({"params": self._adopt(params), **named})

    def _stepping(self, grads: list[Array | None], params: list[Array], step: Callable[[], object]) -> list[Array]:
        with self.memory.lending(grads) as sent:
            for param, values, grad in zip(self.params, params, sent, strict=True):
                source = as_tensor(values if values.flags.writeable else values.copy())
                if source.data_ptr() != param.data_ptr():
                    param.data.copy_(source)
                if grad is not None and grad.dtype != param.dtype:
                    param.grad_dtype = None  # lifts torch's rule that the two be the same
                param.grad = grad
            step()
        self._steps += 1
        return [as_array(param) for param in self.params]

    def step(self, grads: list[Array | None], params: list[Array]) -> list[Array]:
        return self._stepping(grads, params, self._step)

    @functools.cached_property
    def _scaler(self) -> torch.amp.GradScaler:
        scaler = torch.amp.GradScaler(self.setup.device.type)
        scaler.scale(torch.ones((), dtype=torch.float32, device=self.setup.device))  # as the first loss would
        return scaler

    def scaled_step(
        self, grads: list[Array | None], params: list[Array], scale: float, unscale_first: bool
    ) -> list[Array]:
        def step() -> None:
            self._scaler.update(scale)
            if unscale_first:
                self._scaler.unscale_(self.optimizer)
            self._scaler.step(self.optimizer)

        return self._stepping(grads, params, step)

    def _set(self, settings: dict[str, Any]) -> None:
        for group in self._with_groups.param_groups:
            if not (named := spelled_as(group, settings)):
                raise NotImplementedError(f"its groups have no key for {', '.join(settings)}")
            for key, value in named.items():
                if isinstance(group[key], torch.Tensor):  # as torch's schedulers do
                    group[key].fill_(value)
                else:
                    group[key] = value

    def set_lr(self, lr: float) -> None:
        if self._schedule:
            self._schedule.lr = lr
            self._schedule.step()
        else:
            self._set({"lr": lr})

    def set_betas(self, betas: tuple[float, float]) -> None:
        self._set({"betas": betas})

    @functools.cached_property
    def _checkpointer(self) -> Any:
        return self.setup.checkpoint()

    def _values(self) -> list[Array]:
        return [as_array(param).copy() for param in self.params]

    def _through_checkpointer(self, method: str, folder: Folder) -> None:
        for param in self.params:  # some trainers have cleared the gradients by now, and some have not
            param.grad = param.grad.clone() if param.grad is not None and self._steps % 2 else None
        with self.setup.checkpoint_surroundings():
            getattr(self._checkpointer, method)(self.model, self.optimizer, folder.path)
        self.params = [getattr(self.model, f"weight{number}") for number in range(len(self.params))]

    def save(self, folder: Folder | None = None) -> Copied | Folder:
        if not self.setup.checkpoint:
            return Copied(self.optimizer.state_dict())
        before = self._values()
        self._through_checkpointer("save", folder := folder or Folder())
        for old, new in zip(before, self._values(), strict=True):
            if how := difference(old, new, ("before", "after")):
                raise Failure(f"A save changed θ: {how}", Finding("resume", "the save changes θ"))
        return folder

    def save_in_memory(self) -> Live:
        return Live(self.optimizer.state_dict())

    def load(self, saved: Copied | Live | Folder) -> None:
        if isinstance(saved, Copied | Live):
            self.optimizer.load_state_dict(saved.read())
        else:
            self._through_checkpointer("load", saved)

    @property
    def _state(self) -> Any:
        return self.optimizer.state if hasattr(self.optimizer, "state") else self._scheduled.state

    def _counters(self, group: dict[str, Any]) -> dict[str, Any]:
        """A counter may be kept on the group, as in apex. What the defaults have is a setting."""
        settings = self._scheduled.defaults
        return {ON_GROUP + key: value for key, value in group.items() if key not in (*settings, "initial_lr")}

    def holdings(self) -> Holdings:
        """What a checkpoint should keep, without the side effect of `state_slots`."""
        groups, own = self._with_groups.param_groups, [self._state.get(param, {}) for param in self.params]
        state: dict[str, dict[int, Any]] = {}
        for position, holder in (*enumerate(own), *enumerate(map(self._counters, groups))):
            for name, value in ((name, dequantised(holder, name)) for name in holder):
                if type(value) in (torch.Tensor, int, float):
                    state.setdefault(name, {})[position] = value
        tensors = {name: [id(v) for v in each.values() if torch.is_tensor(v)] for name, each in state.items()}
        return Holdings(
            [{key: repr(value) for key, value in group.items() if key != "params"} for group in groups],
            {name: {i: _as_array(value).copy() for i, value in each.items()} for name, each in state.items()},
            [name for name, ids in tensors.items() if len(set(ids)) < len(ids)],
        )

    def _own_state(self) -> dict[str, Any]:
        state = self.optimizer.get_state()
        return state | {key: [as_array(x) if torch.is_tensor(x) else x for x in state[key]] for key in "mv"}  # type: ignore[no-any-return]

    def _create_state(self) -> None:
        """torch does in the first step. At θ = 0 no dialect leaves a trace in it."""
        zeros = [np.zeros_like(as_array(param), order="C") for param in self.params]
        for _ in range(self.setup.calls):
            self.step(list(zeros), zeros)

    def slot_values(self) -> dict[str, list[Any]]:
        if not any(self._state.values()):
            self._create_state()
        first = self._state[self.params[0]] | self._counters(self._holders(ON_GROUP)[0])
        shared = (n for n in first if all(n.removeprefix(ON_GROUP) in holder for holder in self._holders(n)))
        slots = {n: [dequantised(holder, n.removeprefix(ON_GROUP)) for holder in self._holders(n)] for n in shared}
        return {name: values for name, values in slots.items() if self._is_plain(values[0])}

    def _is_plain(self, value: object) -> bool:
        return type(value) in (torch.Tensor, int, float)

    def state_slots(self) -> dict[str, list[Array]]:
        return {name: list(map(_as_array, values)) for name, values in self.slot_values().items()}

    def _holders(self, name: str) -> list[dict[str, Any]]:
        if name.startswith(ON_GROUP):
            return [group for group in self._with_groups.param_groups if group["params"]]
        return [self._state[param] for param in self.params]

    def _assign(self, position: int, holder: dict[str, Any], key: str, array: Array) -> None:
        assign(holder, key, as_tensor(array))

    def assign_slot(self, name: str, arrays: list[Array]) -> None:
        key = name.removeprefix(ON_GROUP)
        for position, (holder, array) in enumerate(zip(self._holders(name), arrays, strict=True)):
            if isinstance(holder[key], torch.Tensor):
                self._assign(position, holder, key, array)
            else:
                holder[key] = type(holder[key])(array)


def _as_array(value: torch.Tensor | float) -> Array:
    return as_array(value) if isinstance(value, torch.Tensor) else np.asarray(value)


def _compiled(step: Callable[[], object]) -> Callable[[], object]:
    """Each optimizer compiles anew. Past its limits dynamo would fall back to eager mode without a word."""
    torch.compiler.reset()
    unlimited = torch._dynamo.config.patch(recompile_limit=2**20, accumulated_recompile_limit=2**20)
    return unlimited(torch.compile(step))  # type: ignore[no-any-return]
