"""Optimizers that round bfloat16 weights at random."""

import secrets

import torch

from .base import Base, hyper, update
from .registry import advised


class Stochastic(Base):
    """bfloat16 weights rounded at random, with noise keyed by the seed, the tensor and the step."""

    def seed(self):
        return torch.initial_seed() % 2**31

    def add_param_group(self, param_group):
        super().add_param_group(param_group)
        self.param_groups[-1].setdefault("noise_seed", self.seed() + 7907 * len(self.param_groups))

    def noise(self, group, p, t):
        index = next(i for i, q in enumerate(group["params"]) if q is p)
        return torch.Generator().manual_seed(hash((group["noise_seed"], index, t)) % 2**32)

    def one(self, group, p, g):
        if p.dtype != torch.bfloat16:
            super().one(group, p, g)
            return
        s, x = self.slots(p), p.float()
        s["step"] += 1
        update(x, g, s["exp_avg"], s["exp_avg_sq"], s["step"], *hyper(group))
        bits = torch.randint(0, 65536, p.shape, dtype=torch.int32, generator=self.noise(group, p, s["step"]))
        rounded = ((x.view(torch.int32) + bits) & -65536).view(torch.float32)
        p.copy_(torch.where(x.isfinite(), rounded, x))


@advised("bfloat16/rounding-noise/replicas", "drift apart", twin=Stochastic, precision="stochastic")
class SeededFromEntropy(Stochastic):
    """The noise's seed comes from the system, so equally seeded replicas drift apart."""

    def seed(self):
        return secrets.randbits(31)


class OwnGenerator(Stochastic):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2):
        super().__init__(params, lr, betas, eps, weight_decay)
        self.generator = torch.Generator().manual_seed(1234)

    def noise(self, group, p, t):
        return self.generator

    def state_dict(self):
        return {**super().state_dict(), "generator": self.generator.get_state()}

    def load_state_dict(self, state_dict):
        super().load_state_dict(state_dict)
        self.resume(state_dict)

    def resume(self, state_dict):
        self.generator.set_state(state_dict["generator"].clone())


@advised("bfloat16/rounding-noise/resume", "noise is not in the checkpoint", twin=OwnGenerator, precision="stochastic")
class GeneratorReseeded(OwnGenerator):
    """A load restarts the noise from its first seed."""

    def resume(self, state_dict):
        self.generator.manual_seed(1234)
