"""A fault wherever some conditions meet. It tells them from what an optimizer sees, and knows nothing of the suite."""

import numpy as np

from .base import FullAdam


def _layout(array):
    if array.ndim > 3 and not array.flags.c_contiguous and np.moveaxis(array, 1, -1).flags.c_contiguous:
        return "channels-last"
    if array.flags.c_contiguous:
        odd = array.size > 1 and array.strides != np.empty(array.shape, array.dtype).strides
        return "size-1 strides" if odd else None
    return "transposed" if array.flags.f_contiguous else "sliced" if array.strides[-1] == 2 * array.itemsize else None


def _gradient(g, last):
    size = np.abs(g)
    if np.isnan(g).any():
        return "NaN"
    if not size.all():
        return "zero after others" if last is not None and (last[g == 0] != 0).all() else None
    if size.min() < 1e-10 or size.max() > 1e10:
        return "tiny" if size.min() < 1e-10 else "huge"
    if last is not None and (g * last < 0).any():
        return "changing sign"
    return "falling" if last is not None and (size < np.abs(last) / 2).any() else None


# No two of a family can hold together.
FAMILIES = {
    "rank": tuple(range(6)),
    "size": ("small", "past 4,096", "past 65,536"),
    "rows": ("tail", "divide by 64"),
    "like the one before": (True,),
    "place": ("first", "late"),
    "last": (True,),
    "after an empty one": (True,),
    "parameter": ("transposed", "sliced", "channels-last", "size-1 strides"),
    "gradient's layout": ("transposed", "sliced", "channels-last", "size-1 strides"),
    "group": ("first", "later", "added in mid-run"),
    "decay unlike the first group's": ("with", "without"),
    "α": ("0", "default"),
    "built with α = 0": (True,),
    "β₁": ("0",),
    "β₂": ("0",),
    "ε": ("0",),
    "λ": ("0", "1", "1/α", "other"),
    "α changed": ("from 0", "to 0", "otherwise"),
    "gradient": ("zero after others", "tiny", "huge", "NaN", "falling", "changing sign"),
    "after an absent one": (True,),
    "θ": ("fed back", "changed"),
    "step": ("first", "fifth or later", "very late"),
    "saved": ("before the first step", "later"),
    "resumed": (True,),
    "rolled back": (True,),
    "loaded twice": (True,),
}
CONDITIONS = [(family, value) for family, values in FAMILIES.items() for value in values]


class Planted(FullAdam):
    """Moves θ by 50% too much, or by a little where it should not move, if all of `where` hold."""

    where = frozenset()
    saved_fields = (*FullAdam.saved_fields, "last_gradient", "last_result", "rates", "joined_late")

    def __init__(self, params, **settings):
        self.steps, self.events, self.groups = 0, {}, 0
        super().__init__(params, **settings)

    def add_slots(self, params, **settings):
        super().add_slots(params, **settings)
        self.groups += 1

    def prepare(self, s, param):
        s.group, s.joined_late, s.rates, s.last_gradient, s.last_result = self.groups, self.steps > 0, (), None, None

    def set_lr(self, lr):
        for s in self.slots:
            s.rates += (s.lr,)
        super().set_lr(lr)

    def save(self):
        self.events["saved"] = "later" if self.steps else "before the first step"
        return super().save(), {"saved": self.events["saved"], "loads": 0}, self.steps

    def load(self, saved):
        saved[1]["loads"] += 1
        self.events["rolled back" if "saved" in self.events else "resumed"] = True
        self.events |= {"saved": saved[1]["saved"], "loaded twice": saved[1]["loads"] > 1}
        self.steps = saved[2]
        super().load(saved[0])

    def step(self, grads, params):
        self.steps, self.grads = self.steps + 1, grads
        return super().step(grads, params)

    def conditions(self, s, grad, param):
        earlier, first, size = self.slots[: s.index], self.slots[0], param.size
        decay = {0: "0", 1: "1"}.get(s.weight_decay, "1/α" if s.lr * s.weight_decay == 1 else "other")
        unlike = bool(s.weight_decay) != bool(first.weight_decay)
        return {
            "rank": param.ndim,
            "size": "past 65,536" if size > 2**16 else "past 4,096" if size > 2**12 else "small",
            "rows": "tail"
            if param.ndim and size % 8
            else param.ndim > 1 and not param.shape[-1] % 64 and "divide by 64",
            "like the one before": bool(earlier) and earlier[-1].m.shape == param.shape,
            "place": "late" if s.index >= 64 else "first" if s.index == 0 else None,
            "last": s is self.slots[-1],
            "after an empty one": any(not other.m.size for other in earlier),
            "parameter": _layout(param),
            "gradient's layout": _layout(grad),
            "group": "added in mid-run" if s.joined_late else "later" if s.group else "first",
            "decay unlike the first group's": unlike and ("with" if s.weight_decay else "without"),
            "α": "default" if (s.lr, s.beta1, s.beta2, s.eps) == (1e-3, 0.9, 0.999, 1e-8) else not s.lr and "0",
            **{name: not value and "0" for name, value in (("β₁", s.beta1), ("β₂", s.beta2), ("ε", s.eps))},
            "built with α = 0": not (*s.rates, s.lr)[0],
            "λ": decay,
            "α changed": s.rates and ("to 0" if not s.lr else "from 0" if 0 in s.rates else "otherwise"),
            "gradient": _gradient(grad, s.last_gradient),
            "after an absent one": any(g is None for g in self.grads[: s.index]),
            "θ": s.last_result is not None
            and ("fed back" if param.tobytes() == s.last_result.tobytes() else "changed"),
            "step": "very late" if s.t > 10**5 else "fifth or later" if s.t > 3 else not s.t and "first",
            **self.events,
        }

    def step_tensor(self, s, grad, param):
        if grad is None or not param.size:
            return super().step_tensor(s, grad, param)
        found = self.conditions(s, grad, param).items()
        s.holds = {(family, value) for family, value in found if value or (family == "rank" and value == 0)}
        result = super().step_tensor(s, grad, param)
        s.last_gradient, s.last_result = grad.copy(), result.copy()
        return result

    def update(self, s, m, v):
        update = super().update(s, m, v)
        if not (self.where and self.where <= getattr(s, "holds", set())):
            return update
        at_rest = self.where & {
            ("α", "0"),
            ("α changed", "to 0"),
            ("gradient", "NaN"),
            ("gradient", "zero after others"),
        }
        return np.where(np.abs(update) > 0, 1.5 * update, np.asarray(0.01, update.dtype)) if at_rest else 1.5 * update


def planted(*conditions):
    return type("Planted", (Planted,), {"where": frozenset(conditions)})
