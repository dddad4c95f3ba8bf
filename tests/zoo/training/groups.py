"""Optimizers that mishandle the groups and their settings."""

import math

import torch

from .base import Base, hyper, real, wide
from .registry import advised, fails


class GatherFirst(Base):
    def lists(self):
        return [[p for p in group["params"] if p.grad is not None] for group in self.param_groups]

    def run(self):
        for group, params in zip(self.param_groups, self.lists(), strict=False):
            for p in params:
                self.one(group, p, p.grad)


@fails("float32/groups/empty", "no tensors", twin=GatherFirst)
class EmptyGroupShifts(GatherFirst):
    """Groups after an empty one get the settings of the group before."""

    def lists(self):
        return [[p for p in group["params"] if p.grad is not None] for group in self.param_groups if group["params"]]


class StepSize(Base):
    def corrected(self, lr, correction):
        return lr / correction

    def one(self, group, p, g):
        s, (lr, b1, b2, eps, wd) = self.slots(p), hyper(group)
        s["step"] += 1
        size = float(self.corrected(group["lr"], 1 - b1 ** s["step"]))
        x, g, m, v = map(real, (p, g, s["exp_avg"], s["exp_avg_sq"]))
        m1 = wide(m).mul(b1).add_(wide(g), alpha=1 - b1)
        v1 = wide(v).mul(b2).addcmul_(wide(g), wide(g), value=1 - b2)
        denom = v1.sqrt().div_(math.sqrt(1 - b2 ** s["step"])).add_(eps)
        x.copy_(wide(x).mul(1 - lr * wd).addcdiv_(m1, denom, value=-size))
        m.copy_(m1)
        v.copy_(v1)


@advised("float32/tensor-settings/alpha-and-betas", "as tensors", twin=StepSize)
class DividesRateInPlace(StepSize):
    """A tensor rate is divided in place by the bias correction, and grows on each step."""

    def corrected(self, lr, correction):
        lr /= correction
        return lr


@advised("float32/changed-betas/mid-run", "β is changed", twin=torch.optim.AdamW)
class BetasFrozen(Base):
    """The betas are cached at the first step and later changes are ignored."""

    def one(self, group, p, g):
        super().one({**group, "betas": group.setdefault("kernel_betas", tuple(group["betas"]))}, p, g)
