"""torch optimizers in which K calls make one update from the mean gradient."""

import torch

from .base import Base
from .registry import fails


class Sums(Base):
    K = 4

    def idle(self, group, p):
        pass

    def run(self):
        for group in self.param_groups:
            group["calls"] = (group.get("calls", 0) + 1) % self.K
            for p in group["params"]:
                if p.grad is not None:
                    s = self.slots(p)
                    if "grad_sum" not in s:
                        s["grad_sum"] = torch.zeros_like(p)
                    s["grad_sum"] += p.grad
                    s["pending"] = True
                s = self.state.get(p, {})
                if not s.get("pending"):
                    continue
                if group["calls"]:
                    self.idle(group, p)
                else:
                    self.one(group, p, s["grad_sum"] / self.K)
                    s["grad_sum"].zero_()
                    s["pending"] = False


@fails("float32/update/search", "counts the calls", twin=Sums, accumulate=4)
class CountsCalls(Sums):
    """t follows the calls."""

    def idle(self, group, p):
        self.state[p]["step"] += 1


class Pairs(Sums):
    K = 2


@fails("float32/gradient-accumulation/resumed-between-calls", "between the calls", twin=Pairs, accumulate=2)
class ForgetsWindow(Pairs):
    """A checkpoint in mid-window keeps the position but not the accumulated gradient."""

    def state_dict(self):
        sd = super().state_dict()
        sd["state"] = {
            i: {k: v for k, v in s.items() if k not in ("grad_sum", "pending")} for i, s in sd["state"].items()
        }
        return sd


class RunningMean(Base):
    K = 3

    def weight(self, n):
        return 1 / n

    def run(self):
        for group in self.param_groups:
            n = group.get("calls", 0) + 1
            group["calls"] = n % self.K
            for p in group["params"]:
                if p.grad is None and "mean" not in self.state.get(p, {}):
                    continue
                s = self.slots(p)
                g = torch.zeros_like(p) if p.grad is None else p.grad
                s["mean"] = s.get("mean", torch.zeros_like(p)).lerp(g, 1.0 if n == 1 else self.weight(n))
                if n == self.K:
                    self.one(group, p, s.pop("mean"))


# No phrase: the diagnosis does not know unequal weights.
@fails("float32/update/search", None, twin=RunningMean, accumulate=3)
class LopsidedMean(RunningMean):
    """The running mean uses 1/K for 1/n, so the calls weigh unequally."""

    def weight(self, n):
        return 1 / self.K
