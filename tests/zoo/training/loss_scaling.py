"""Optimizers that do GradScaler's work themselves."""

import torch

from .base import Base, wide
from .registry import fails


class Scaled(Base):
    _step_supports_amp_scaling = True

    def overflowed(self):
        found = getattr(self, "found_inf", None)
        return found is not None and bool(found)

    def unscaled(self, g):
        scale = getattr(self, "grad_scale", None)
        return g if scale is None else wide(g) / float(scale)

    def skip(self):
        pass

    def run(self):
        if self.overflowed():
            self.skip()
            return
        for group, p in self.live():
            self.one(group, p, self.unscaled(p.grad))


@fails("float32/loss-scaling/overflow", "unscaled", twin=Scaled)
class OverflowOnlyIfScaled(Scaled):
    """An overflow is ignored when the caller has already unscaled."""

    def overflowed(self):
        return getattr(self, "grad_scale", None) is not None and bool(self.found_inf)


@fails("float32/loss-scaling/left-to-the-step", "scaled", twin=Scaled)
class ScaleCancels(Scaled):
    """It scales eps and never unscales, so the moments are in the wrong units once the scale changes."""

    def run(self):
        if self.overflowed():
            return
        scale = getattr(self, "grad_scale", None)
        scale = 1.0 if scale is None else float(scale)
        for group, p in self.live():
            self.one({**group, "eps": group["eps"] * scale}, p, p.grad)


class CountsThenTakesBack(Scaled):
    """As fused kernels do: count first, and take it back after an overflow."""

    def take_back(self, live):
        return live

    def run(self):
        live = self.live()
        for _, p in live:
            self.slots(p)["step"] += 1
        if self.overflowed():
            for _, p in self.take_back(live):
                self.state[p]["step"] -= 1
            return
        for group, p in live:
            self.apply(group, p, self.unscaled(p.grad))


@fails("float32/loss-scaling/overflow", "overflow", twin=CountsThenTakesBack)
class TakesBackOffendersOnly(CountsThenTakesBack):
    """A skipped step is still counted for the tensors whose own gradient was finite."""

    def take_back(self, live):
        return [(group, p) for group, p in live if not p.grad.isfinite().all()]


class UnscalesInPlace(Scaled):
    def unscaled(self, g):
        scale = getattr(self, "grad_scale", None)
        return g if scale is None else g.div_(float(scale))


@fails("float32/loss-scaling/overflow", "overflow", twin=UnscalesInPlace)
class DecaysOnOverflow(UnscalesInPlace):
    """A skipped step still decays the weights."""

    def skip(self):
        for group, p in self.live():
            p.mul_(1 - group["lr"] * group["weight_decay"])


class CachedInverse(Scaled):
    seen = inverse = None

    def stale(self, scale):
        return scale != self.seen

    def unscaled(self, g):
        scale = getattr(self, "grad_scale", None)
        if scale is None:
            return g
        if self.stale(float(scale)):
            self.seen, self.inverse = float(scale), 1 / float(scale)
        return wide(g) * self.inverse


@fails("float32/loss-scaling/left-to-the-step", "scaled", twin=CachedInverse)
class MissesGrowth(CachedInverse):
    """The cached inverse scale follows a backoff but not a growth."""

    def stale(self, scale):
        return self.seen is None or scale < self.seen


class TakesScaler(Base):
    """The older contract, in which step is handed the scaler."""

    _step_supports_amp_scaling = True

    def divisor(self, scaler, record):
        return 1.0 if record["stage"].name == "UNSCALED" else scaler.get_scale()

    def step(self, closure=None, grad_scaler=None):
        if grad_scaler is None:
            return super().step(closure)
        record = grad_scaler._per_optimizer_states[id(self)]
        with torch.no_grad():
            if record["stage"].name != "UNSCALED":
                grad_scaler._check_inf_per_device(self)
            if not any(bool(x) for x in record["found_inf_per_device"].values()):
                divisor = self.divisor(grad_scaler, record)
                for group, p in self.live():
                    self.one(group, p, wide(p.grad) / divisor)
        return None


@fails("float32/loss-scaling/unscaled-first", "unscaled", twin=TakesScaler)
class UnscalesAgain(TakesScaler):
    """With the grad_scaler keyword, it divides by the scale even after the caller's unscale_."""

    def divisor(self, scaler, record):
        return scaler.get_scale()
