"""Optimizers that take a dtype from the wrong place, or lose something to it."""

import torch

from .base import Base, counter, hyper, real, update, wide
from .registry import advised, fails


class ShapedMoments(Base):
    def zeros(self, p):
        return torch.zeros(p.shape, dtype=p.dtype, device=p.device)


@fails("float32/dtypes/global-default", "default dtype", twin=ShapedMoments)
class DefaultDtypeMoments(ShapedMoments):
    """The moments of float32 parameters take the global default dtype."""

    def zeros(self, p):
        return torch.zeros(p.shape, device=p.device) if p.dtype == torch.float32 else super().zeros(p)


class RateOnDevice(Base):
    """Keeps a compiled step from recompiling by passing the rate as a tensor."""

    def boxed(self, lr):
        return torch.tensor(lr, dtype=torch.float64)

    def one(self, group, p, g):
        super().one({**group, "lr": self.boxed(float(group["lr"]))}, p, g)


@fails("float32/dtypes/global-default", "default dtype is bfloat16", twin=RateOnDevice)
class RateInDefaultDtype(RateOnDevice):
    """The rate is boxed in a tensor of the default dtype, so under bfloat16 it keeps 8 bits."""

    def boxed(self, lr):
        return torch.tensor(lr)


class TensorCounter(Base):
    def first_count(self):
        return counter(0)


@fails("float32/dtypes/global-default", "default dtype is bfloat16", twin=TensorCounter)
class DefaultDtypeCounter(TensorCounter):
    """The counter takes the global default dtype, so under bfloat16 it stops at 256."""

    def first_count(self):
        return torch.zeros(())


class Bucketed(Base):
    def work_dtype(self, params, p):
        return p.dtype

    def run(self):
        for group in self.param_groups:
            params = [p for p in group["params"] if p.grad is not None]
            buckets = {}
            for p in params:
                buckets.setdefault(self.work_dtype(params, p), []).append(p)
            for dtype, bucket in buckets.items():
                flat = torch.cat([p.grad.reshape(-1).to(dtype) for p in bucket])
                for p, g in zip(bucket, flat.split([p.numel() for p in bucket]), strict=True):
                    self.one(group, p, g.view(p.shape).to(p.dtype))


@fails("bfloat16/dtypes/mixed", "different dtypes", twin=Bucketed, dtypes=("float32", "bfloat16"))
class BucketTakesFirstDtype(Bucketed):
    """A group's gradients pass through one buffer in the first tensor's dtype."""

    def work_dtype(self, params, p):
        return params[0].dtype


@advised("float32/complex-parameters/pairs-or-modulus", "complex", twin=Base)
class ForgetsConjugate(Base):
    """For complex parameters v takes |Re(g*g)|, without the conjugate."""

    def one(self, group, p, g):
        if not p.is_complex():
            super().one(group, p, g)
            return
        s, (lr, b1, b2, eps, wd) = self.slots(p), hyper(group)
        s["step"] += 1
        m = s["exp_avg"].lerp_(g, 1 - b1)
        v = s["exp_avg_sq"].mul_(b2).add_((g * g).real.abs(), alpha=1 - b2)
        p.mul_(1 - lr * wd).sub_(lr / (1 - b1 ** s["step"]) * m / ((v.real / (1 - b2 ** s["step"])).sqrt() + eps))


class DecayInUpdate(Base):
    """Decay far below θ's last digit still tips the rounding of the sum."""

    def moved(self, x, change, decay):
        return x + (change - decay * x)

    def apply(self, group, p, g):
        s, (lr, b1, b2, eps, wd) = self.state[p], hyper(group)
        change = torch.zeros_like(wide(p))
        update(change, g, s["exp_avg"], s["exp_avg_sq"], s["step"], lr, b1, b2, eps, 0.0)
        real(p).copy_(self.moved(wide(real(p)), real(change), lr * wd))


@advised("float32/low-precision/slight-decay", "rounds it away", twin=DecayInUpdate)
class DecayRoundedAway(DecayInUpdate):
    """θ is multiplied by 1 − α·λ, which is 1 in float32 at α·λ = 1e-8."""

    def moved(self, x, change, decay):
        return x * (1 - decay) + change
