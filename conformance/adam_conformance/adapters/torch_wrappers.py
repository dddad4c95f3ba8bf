"""Wrappers, such as accelerate's, Lightning's, ZeRO and Lookahead, hold the optimizer that does the arithmetic."""

import torch

_MOST_WRAPPERS = 8


def held_by(wrapper: object) -> list[torch.optim.Optimizer]:
    values = getattr(wrapper, "__dict__", {}).values()
    held = {id(value): value for value in values if isinstance(value, torch.optim.Optimizer) and value is not wrapper}
    return list(held.values())


def unwrapped(optimizer: object) -> object:
    """The innermost object, as long as each holds just one optimizer."""
    for _ in range(_MOST_WRAPPERS):
        if len(inner := held_by(optimizer)) != 1:
            break
        (optimizer,) = inner
    return optimizer


def is_optimizer(candidate: object) -> bool:
    known = isinstance(candidate, torch.optim.Optimizer) or held_by(candidate) or hasattr(candidate, "param_groups")
    return bool(known) and callable(getattr(candidate, "step", None))
