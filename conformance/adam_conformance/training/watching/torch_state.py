"""Where a torch optimizer keeps m, v and t, and what its groups' settings are."""

from functools import partial
from typing import Any, NamedTuple

import torch

from adam_conformance.adapters.arguments import Arguments
from adam_conformance.adapters.state_probe import find_roles
from adam_conformance.adapters.torch_adapter import ON_GROUP, Setup, TorchAdapter
from adam_conformance.adapters.torch_wrappers import held_by, unwrapped
from adam_conformance.judge import Failure
from adam_conformance.runner.options import Options
from adam_oracle.dialects import Dialect, has_maximum
from adam_oracle.equations import Settings
from adam_oracle.errors import InputError
from adam_oracle.formats import FLOAT32
from adam_oracle.precision import Precision


class StateKeys(NamedTuple):
    moments: dict[str, str]
    t: str = "step"
    t_on_group: bool = False
    corrected: bool = False  # it keeps m̂ and v̂


_TORCH_KEYS = {"m": "exp_avg", "v": "exp_avg_sq", "v_max": "max_exp_avg_sq"}


def innermost(optimizer: object) -> torch.optim.Optimizer:
    optimizer = unwrapped(optimizer)
    if len(inner := held_by(optimizer)) > 1:
        raise InputError(f"{type(optimizer).__name__} holds {len(inner)} optimizers; watch each of them")
    if not isinstance(optimizer, torch.optim.Optimizer):
        kind = type(optimizer).__name__
        raise InputError(f"watch takes a torch optimizer, a wrapper around one, or an optax transformation, not {kind}")
    return optimizer


def state_keys(optimizer: torch.optim.Optimizer, dialect: Dialect) -> StateKeys:
    """As torch documents for its own classes, or else as a probe finds."""
    if isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW):
        return StateKeys(_TORCH_KEYS)
    kind = type(optimizer)
    devices = (param.device for group in optimizer.param_groups for param in group["params"] if not param.is_meta)
    device = next(devices, torch.device("cpu"))
    build = partial(TorchAdapter, Setup(kind, Arguments(kind, kind.__name__, Options(), positional=1), device))
    for corrected in (False, True):
        try:
            with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
                roles = find_roles(build, Precision.uniform(FLOAT32), dialect - {"maximize"}, 8, corrected)
        except Failure as failure:
            raise InputError(f"{kind.__name__} cannot be watched: probing its state failed, as {failure}") from None
        if roles:
            moments, t = _TORCH_KEYS | {"m": roles["m"][0], "v": roles["v"][0]}, roles["t"][0]
            return StateKeys(moments, t.removeprefix(ON_GROUP), t.startswith(ON_GROUP), corrected)
    raise InputError(f"{kind.__name__} cannot be watched: its state is not m, v and t")


def group_rules(optimizer: torch.optim.Optimizer, group: dict[str, Any], declared: Dialect) -> tuple[Settings, Dialect]:
    """A group's settings as they are now, and the switches that its own options turn on."""
    beta1, beta2 = map(float, group["betas"] if "betas" in group else (group["beta1"], group["beta2"]))
    decay = float(group.get("weight_decay") or 0.0)
    if group.get("decouple_lr"):  # torch-optimi's fully decoupled decay
        decay /= group["max_lr"]
    dialect = declared | {"maximize"} if group.get("maximize") else declared
    if group.get("amsgrad") and not has_maximum(declared):
        dialect |= {"amsgrad"}
    # Before torch 2.6 the groups do not say, and Adam's decay is always coupled.
    by_class = not isinstance(optimizer, torch.optim.Adam) or isinstance(optimizer, torch.optim.AdamW)
    decoupled = group.get("decoupled_weight_decay", group.get("decouple_wd", by_class)) or group.get("decouple_lr")
    if not decoupled and not any("decay" in switch for switch in declared):
        dialect |= {"l2"}
    return Settings(float(group["lr"]), (beta1, beta2), float(group["eps"]), decay), dialect
