"""A right optimizer and a right checkpoint class, in small parts that a fault can replace."""

import copy
import math

import torch

HALF = (torch.float16, torch.bfloat16)
MOMENTS = ("exp_avg", "exp_avg_sq")


def wide(x):
    return x.float() if x.dtype in HALF else x


def real(x):
    return torch.view_as_real(x) if x.is_complex() else x


def counter(t):
    return torch.tensor(t, dtype=torch.float32)


def params_of(optimizer):
    return [p for group in optimizer.param_groups for p in group["params"]]


def hyper(group):
    return float(group["lr"]), *map(float, group["betas"]), float(group["eps"]), float(group["weight_decay"])


def update(p, g, m, v, t, lr, b1, b2, eps, wd):
    """One AdamW update in place, worked in float32 at least."""
    p, g, m, v = map(real, (p, g, m, v))
    g = wide(g)
    m1 = wide(m) * b1 + g * (1 - b1)
    v1 = wide(v) * b2 + g * (1 - b2) * g
    denom = v1.sqrt() / math.sqrt(1 - b2**t) + eps
    p.copy_(wide(p) * (1 - lr * wd) - (lr / (1 - b1**t)) * (m1 / denom))
    m.copy_(m1)
    v.copy_(v1)


class Base(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2):
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    def first_count(self):
        return 0

    def zeros(self, p):
        return torch.zeros_like(p)

    def slots(self, p):
        s = self.state[p]
        if "exp_avg" not in s:
            s.update(step=self.first_count(), exp_avg=self.zeros(p), exp_avg_sq=self.zeros(p))
        return s

    def live(self):
        return [(group, p) for group in self.param_groups for p in group["params"] if p.grad is not None]

    def apply(self, group, p, g):
        s = self.state[p]
        update(p, g, s["exp_avg"], s["exp_avg_sq"], int(s["step"]), *hyper(group))

    def one(self, group, p, g):
        self.slots(p)["step"] += 1
        self.apply(group, p, g)

    def run(self):
        for group, p in self.live():
            self.one(group, p, p.grad)

    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            self.run()
        return loss

    def load_state_dict(self, state_dict):
        super().load_state_dict(copy.deepcopy(state_dict))


class Checkpoint:
    def pack(self, optimizer):
        return optimizer.state_dict()

    def unpack(self, optimizer, saved):
        optimizer.load_state_dict(saved)

    def save(self, model, optimizer, folder):
        torch.save(self.pack(optimizer), folder / "optimizer.pt")

    def load(self, model, optimizer, folder):
        self.unpack(optimizer, torch.load(folder / "optimizer.pt"))
