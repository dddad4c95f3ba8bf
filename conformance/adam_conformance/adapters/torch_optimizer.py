"""Any `torch.optim.Optimizer` subclass as an adapter."""

import functools
import inspect
import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from adam_conformance.adapters.arguments import Arguments
from adam_conformance.adapters.implementation import Implementation
from adam_conformance.adapters.torch_arrays import as_array, as_tensor
from adam_conformance.adapters.torch_memory import memory_on
from adam_conformance.runner.options import Options
from adam_oracle.errors import InputError
from adam_oracle.numbers import Array

ON_GROUP = "group's "


def load(target: Any, name: str, options: Options) -> Implementation:
    ours = [] if "compile" in inspect.signature(target).parameters else ["compile"]
    compiled = bool(ours and options.options.get("compile"))
    arguments = Arguments(target, name, options, positional=1, ours_too=ours)
    try:
        device = torch.zeros(1, device=options.device or "cpu").device
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # each backend has its own
        raise InputError(f"torch cannot use the device {options.device!r}: {str(error).splitlines()[0]}") from None
    torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports for seconds, which is not the first call's time
    return Implementation(
        name,
        functools.partial(TorchAdapter, target, arguments, device, compiled),
        default_dtypes=tuple(dtype for dtype in ("float32", "float64") if _has(device, dtype)),
        defaults=arguments.defaults,
        versions={"torch": str(torch.__version__)},
        notes=[] if device.type == "cpu" else [f"It ran on {device}."],
        compiles_per_shape=compiled,
    )


def _has(device: torch.device, dtype: str) -> bool:
    try:
        torch.zeros(1, dtype=getattr(torch, dtype), device=device)
    except (TypeError, RuntimeError):  # MPS has no float64
        return False
    return True


class TorchAdapter:
    """The optimizer works on the suite's own memory, or on a device's copy of it, so it meets every stride as it is."""

    absent_gradients = saves_settings = pairs_arguments = True

    def __init__(
        self,
        target: Any,
        arguments: Arguments,
        device: torch.device,
        compiled: bool,
        params: list[Array],
        **settings: Any,
    ) -> None:
        self.arguments, self.memory = arguments, memory_on(device)
        self.params: list[torch.Tensor] = []
        self.optimizer = target(self._adopt(params), **arguments.keywords(settings))
        self._step = _compiled(self.optimizer.step) if compiled else self.optimizer.step

    def _adopt(self, arrays: list[Array]) -> list[torch.Tensor]:
        params: list[torch.Tensor] = [torch.nn.Parameter(self.memory.keep(array)) for array in arrays]
        self.params += params
        return params

    def add_group(self, params: list[Array], **settings: Any) -> None:
        group = {"params": self._adopt(params), **self.arguments.hyperparameters(settings)}
        if "beta1" in self.optimizer.defaults:  # as in torch-optimi, whose constructor takes betas all the same
            group["beta1"], group["beta2"] = settings["betas"]
        self.optimizer.add_param_group(group)

    def step(self, grads: list[Array | None], params: list[Array]) -> list[Array]:
        with self.memory.lending(grads) as sent:
            for param, values, grad in zip(self.params, params, sent, strict=True):
                source = as_tensor(values if values.flags.writeable else values.copy())
                if source.data_ptr() != param.data_ptr():
                    param.data.copy_(source)
                if grad is not None and grad.dtype != param.dtype:
                    param.grad_dtype = None  # lifts torch's rule that the two be the same
                param.grad = grad
            self._step()
        return [as_array(param) for param in self.params]

    def set_lr(self, lr: float) -> None:
        for group in self.optimizer.param_groups:
            if isinstance(group["lr"], torch.Tensor):  # as torch's schedulers do
                group["lr"].fill_(lr)
            else:
                group["lr"] = lr

    def save(self) -> "_Checkpoint":
        return _Checkpoint(self.optimizer.state_dict())

    def load(self, saved: "_Checkpoint") -> None:
        self.optimizer.load_state_dict(saved.read())

    def state_slots(self) -> dict[str, list[Array]]:
        if not self.optimizer.state:  # torch creates it in the first step; at θ = 0 no dialect leaves a trace in it
            zeros = [np.zeros_like(as_array(param), order="C") for param in self.params]
            self.step(list(zeros), zeros)
        group, state = self.optimizer.param_groups[0], self.optimizer.state[self.params[0]]
        # A counter may be kept on the group, as in apex. What the defaults have is a setting.
        counters = {ON_GROUP + key: value for key, value in group.items() if key not in self.optimizer.defaults}
        return {
            name: [as_array(torch.as_tensor(holder[name.removeprefix(ON_GROUP)])) for holder in self._holders(name)]
            for name, value in (state | counters).items()
            if type(value) in (torch.Tensor, int, float)
        }

    def _holders(self, name: str) -> list[dict[str, Any]]:
        optimizer = self.optimizer
        return (
            optimizer.param_groups if name.startswith(ON_GROUP) else [optimizer.state[param] for param in self.params]
        )

    def assign_slot(self, name: str, arrays: list[Array]) -> None:
        key = name.removeprefix(ON_GROUP)
        for holder, array in zip(self._holders(name), arrays, strict=True):
            if isinstance(holder[key], torch.Tensor):
                holder[key].copy_(as_tensor(array))
            else:
                holder[key] = type(holder[key])(array)


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tensors: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # the original too, so that its id stays taken

    def persistent_id(self, value: object) -> int | None:
        if type(value) is not torch.Tensor:
            return None
        self.tensors[id(value)] = value, value.detach().clone()
        return id(value)


class _Reader(pickle.Unpickler):
    tensors: dict[int, torch.Tensor]

    def persistent_load(self, key: int) -> torch.Tensor:
        return self.tensors[key]


class _Checkpoint:
    """Pickled with the tensors apart, as torch.save does. They are copied, which is far quicker than an archive."""

    def __init__(self, state: object) -> None:
        (writer := _Writer(file := io.BytesIO())).dump(state)
        self._pickled, self._tensors = file.getvalue(), {key: copy for key, (_, copy) in writer.tensors.items()}

    def read(self) -> Any:
        reader = _Reader(io.BytesIO(self._pickled))
        reader.tensors = {key: tensor.clone() for key, tensor in self._tensors.items()}
        return reader.load()


def _compiled(step: Callable[[], object]) -> Callable[[], object]:
    """Each optimizer compiles anew. Past its limits dynamo would fall back to eager mode without a word."""
    torch.compiler.reset()
    unlimited = torch._dynamo.config.patch(recompile_limit=2**20, accumulated_recompile_limit=2**20)
    return unlimited(torch.compile(step))  # type: ignore[no-any-return]
