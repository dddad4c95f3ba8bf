"""A few elements of a live torch parameter, before and after a step."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from adam_conformance.adapters.arguments import Arguments
from adam_conformance.adapters.state_probe import find_roles
from adam_conformance.adapters.torch_arrays import as_array
from adam_conformance.adapters.torch_optimizer import TorchAdapter
from adam_conformance.judge import Failure
from adam_conformance.training.judging import Elements, Rules
from adam_oracle.dialects import Dialect, has_maximum
from adam_oracle.equations import Settings
from adam_oracle.errors import InputError
from adam_oracle.formats import FLOAT32, FORMATS
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

_TORCH_KEYS = {"m": "exp_avg", "v": "exp_avg_sq", "t": "step", "v_max": "max_exp_avg_sq"}
_DTYPES = {getattr(torch, name) for name in FORMATS}


class Unwatchable(Exception):
    """Why a parameter's step cannot be checked."""


def state_keys(optimizer: torch.optim.Optimizer, dialect: Dialect) -> dict[str, str]:
    """Where m, v and t are kept: as torch documents for its own classes, or else as a probe finds."""
    if isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW):
        return _TORCH_KEYS
    kind = type(optimizer)
    arguments = Arguments(kind, kind.__name__, {}, positional=1)
    device = optimizer.param_groups[0]["params"][0].device

    def build(params: list[Array], **settings: Any) -> TorchAdapter:
        return TorchAdapter(kind, arguments, device, False, params, **settings)

    try:
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            roles = find_roles(build, Precision.uniform(FLOAT32), dialect - {"maximize"}, width=8)
    except Failure as failure:
        raise InputError(f"{kind.__name__} cannot be watched: probing its state failed, as {failure}") from None
    if roles is None:
        raise InputError(f"{kind.__name__} cannot be watched: its state is not plain m, v and t")
    return {"v_max": _TORCH_KEYS["v_max"]} | {role: names[0] for role, names in roles.items()}


def group_rules(group: dict[str, Any], declared: Dialect) -> tuple[Settings, Dialect]:
    """A group's settings as they are now, and the switches that its own options turn on."""
    betas = (float(group["betas"][0]), float(group["betas"][1]))
    settings = Settings(float(group["lr"]), betas, float(group["eps"]), float(group.get("weight_decay", 0.0)))
    dialect = declared | {"maximize"} if group.get("maximize") else declared
    if group.get("amsgrad") and not has_maximum(declared):
        dialect |= {"amsgrad"}
    if group.get("decoupled_weight_decay") is False and not any("decay" in switch for switch in declared):
        dialect |= {"l2"}
    return settings, dialect


def _require_plain(tensor: Any) -> None:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        raise Unwatchable("it, its gradient or its state is not a plain dense tensor")
    if tensor.dtype not in _DTYPES:
        raise Unwatchable(f"it, its gradient or its state has dtype {tensor.dtype}")


@cache
def _precision(*dtypes: np.dtype[Any]) -> Precision:
    params, grads, m, v = (FORMATS[dtype.name] for dtype in dtypes)
    return Precision(params, grads, m, v)


@dataclass
class Sample:
    param: torch.Tensor
    positions: Array
    settings: Settings
    dialect: Dialect
    keys: dict[str, str]
    state: Any  # the optimizer's, by parameter

    def _take(self, tensor: torch.Tensor) -> Array:
        _require_plain(tensor)
        if tensor.shape != self.param.shape:
            raise Unwatchable("its state has another shape than it has")
        if tensor.is_cpu:
            return as_array(tensor).flat[self.positions]
        return as_array(tensor.detach().take(torch.from_numpy(self.positions).to(tensor.device)))

    def _read(self) -> tuple[int, dict[str, Array]]:
        state = self.state.get(self.param, {})  # indexing would add an entry to the optimizer's defaultdict
        names = ("m", "v", "v_max") if has_maximum(self.dialect) else ("m", "v")
        values = {"params": self._take(self.param)}
        if not state:
            return 0, values | dict.fromkeys(names, np.zeros(len(self.positions)))
        if missing := [self.keys[name] for name in (*names, "t") if self.keys[name] not in state]:
            raise Unwatchable(f"its state has no {missing[0]}")
        return int(state[self.keys["t"]]), values | {name: self._take(state[self.keys[name]]) for name in names}

    def begin(self, grad_scale: float) -> None:
        assert self.param.grad is not None
        self.taken, self.before = self._read()
        grads = self._take(self.param.grad)
        self.before["grads"] = grads if grad_scale == 1 else (grads.astype(np.float64) / grad_scale).astype(grads.dtype)

    def end(self) -> tuple[int, Elements, Rules]:
        """The step count that the optimizer now shows, the elements, and the rules that their dtypes give."""
        counted, after = self._read()
        precision = _precision(after["params"].dtype, self.before["grads"].dtype, after["m"].dtype, after["v"].dtype)
        return counted, Elements(self.before, after), Rules(self.settings, self.taken + 1, self.dialect, precision)
