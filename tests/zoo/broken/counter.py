"""The step count, and the powers of beta taken from it."""

import ml_dtypes
import numpy as np

from ..base import Adam, FullAdam, through
from ..registry import INVISIBLE, broken, onset


@broken("counter advances for each tensor", bfloat16=["tensor 1 of a list"])
class CounterAdvancesPerTensor(Adam):
    """One counter for all tensors, advanced once for each."""

    calls = 0

    def next_count(self, s):
        self.calls += 1
        return self.calls


@broken("counter stays at 1")
class CounterStuckAtOne(Adam):
    """The advanced counter is never written back."""

    def next_count(self, s):
        return 1


@broken("α is changed", "t starts again", bfloat16=["α is changed"])
class CounterResetBySetLr(Adam):
    """Changing the learning rate restarts the count."""

    def set_lr(self, lr):
        super().set_lr(lr)
        for s in self.slots:
            s.t = 0


class WrappingCounter(Adam):
    def next_count(self, s):
        limits = np.iinfo(self.counter_type)
        return limits.min if s.t == limits.max else s.t + 1

    def correction(self, s, beta):
        try:
            return super().correction(s, beta)
        except (OverflowError, ZeroDivisionError):  # C's pow returns infinity here
            return -np.inf


@broken("step 128")
class CounterInt8(WrappingCounter):
    """The count wraps after step 127."""

    counter_type = np.int8


@broken("step 32768")
class CounterInt16(WrappingCounter):
    """The count wraps after step 32,767."""

    counter_type = np.int16


@broken("step 65536")
class CounterUint16(WrappingCounter):
    """The count wraps after step 65,535."""

    counter_type = np.uint16


@broken("step 257", bfloat16=[onset(257)])
class CounterBfloat16(Adam):
    """The count sticks at 256."""

    def next_count(self, s):
        return through(ml_dtypes.bfloat16, s.t + 1)


@broken(onset(2049))
class CounterFloat16(Adam):
    """The count sticks at 2,048."""

    def next_count(self, s):
        return through(np.float16, s.t + 1)


@broken("step 1025", bfloat16=[onset(1025)])
class CorrectionTableOf1024(Adam):
    """Looks the corrections up in a table, and reuses its last entry after step 1,024."""

    def correction(self, s, beta):
        return 1 - beta ** min(s.t, 1024)


@broken("step 10001")
class CorrectionDroppedAfter10000(Adam):
    """Assumes that beta^t has vanished after 10,000 steps, whatever beta is."""

    def correction(self, s, beta):
        return 1.0 if s.t > 10_000 else super().correction(s, beta)


@broken("vanishingly small|β[₁₂] = 0.0?1", bfloat16=INVISIBLE)
class CorrectionDroppedNearOne(Adam):
    """Stops correcting once beta^t is below 1e-4."""

    def correction(self, s, beta):
        exact = super().correction(s, beta)
        return 1.0 if exact > 1 - 1e-4 else exact


@broken("step 129", bfloat16=[onset(129)])
class CorrectionRefreshedEvery16(Adam):
    """After step 128, recomputes the corrections only at every 16th step."""

    def correction(self, s, beta):
        return 1 - beta ** (s.t if s.t < 128 else s.t - s.t % 16)


@broken(onset(2049))
class ExponentCastToFloat16(Adam):
    """The count is exact, but reaches pow as a float16, which rounds odd steps after 2,048."""

    def correction(self, s, beta):
        return 1 - beta ** through(np.float16, s.t)


@broken(r"β₂ = 0|β₂\^t is vanishingly small")
class CorrectionsEndWithBeta2(Adam):
    """Drops both corrections once v's has reached 1, assuming that beta1 is the smaller beta."""

    def m_hat(self, s, m):
        return m if self.correction(s, s.beta2) == 1 else super().m_hat(s, m)


@broken("β₁ = β₂")
class EqualBetasAdvancePowerTwice(Adam):
    """The running powers are keyed by beta, so equal betas advance one entry twice a step."""

    def correction(self, s, beta):
        return 1 - beta ** (s.t * (s.beta1, s.beta2).count(beta))


@broken("1,048,577 elements or more", "counter advances twice", bfloat16=INVISIBLE)
class CounterAdvancesPerChunk(Adam):
    """Each 2^20-element chunk of a tensor writes back the count plus one, which shows from step 2."""

    def next_count(self, s):
        chunks = max(1, -(-s.m.size // 2**20))
        return s.t + chunks if s.t else 1


@broken("α = 0|α is changed to 0", "t is off by|t starts again|get_state gives t", bfloat16=["α = 0|α is changed to 0"])
class CounterRestsAtZeroLr(Adam):
    """The kernel for lr = 0 updates the moments, but does not write the count back."""

    def step_tensor(self, s, grad, param):
        result = super().step_tensor(s, grad, param)
        if s.lr == 0:
            s.t -= 1
        return result


@broken(r"β₂\^t is vanishingly small")
class CorrectionsEndWithSecond(Adam):
    """Both corrections are dropped once beta2^t is negligible, on the assumption that beta1 <= beta2."""

    def correction(self, s, beta):
        return 1.0 if s.beta2 > 0 and s.beta2**s.t < 1e-20 else super().correction(s, beta)


@broken(onset(10001), bfloat16=INVISIBLE)
class CorrectionRefreshedRarelyLate(Adam):
    """After 10,000 steps the corrections are recomputed only on every hundredth."""

    def correction(self, s, beta):
        return 1 - beta ** (s.t if s.t < 10000 else s.t // 100 * 100)


@broken("a group is added in mid-run", "t starts again|get_state gives t", bfloat16=["a group is added in mid-run"])
class AddGroupRestartsCounts(FullAdam):
    """Adding a group rebuilds the table of counts from zero, though the moments are kept."""

    def add_group(self, params, **settings):
        super().add_group(params, **settings)
        for s in self.slots:
            s.t = 0


@broken("the first gradients are zero")
class CountWaitsForFirstGradient(Adam):
    """All-zero state is taken for uninitialised, so leading zero gradients are not counted."""

    def next_count(self, s):
        return s.t + 1 if s.v.any() or s.m.any() else 1


@broken(onset(65536), bfloat16=INVISIBLE)
class CountSaturatesAtUint16Max(Adam):
    """The count is packed into 16 bits with a saturating cast."""

    def correction(self, s, beta):
        return 1 - beta ** min(s.t, 65535)


@broken(r"β₁\^t is vanishingly small", misdiagnosed="no cause is found", misdiagnosed_in=["bfloat16"])
class CorrectionsShareUnderflowGuard(Adam):
    """Both corrections are skipped once the float32 power of a nonzero beta1 has underflowed."""

    def correction(self, s, beta):
        if s.beta1 > 0 and np.float32(s.beta1**s.t) == 0:
            return 1.0
        return super().correction(s, beta)


@broken("a group is added in mid-run|no gradient at some step")
class CountFromBucketLeader(FullAdam):
    """Tensors with equal settings are fused and corrected with the first one's count, though added later."""

    def correction(self, s, beta):
        def key(x):
            return x.dtype, x.lr, x.beta1, x.beta2, x.eps, x.weight_decay

        leader = next(x for x in self.slots if key(x) == key(s))
        return 1 - beta ** max(leader.t, s.t)


@broken("step 1025", bfloat16=INVISIBLE)
class CorrectionRefreshedSparsely(Adam):
    """From step 1,024 on, the corrections are recomputed only every 16 steps."""

    def correction(self, s, beta):
        return 1 - beta ** (s.t if s.t < 1024 else s.t // 16 * 16)


@broken(onset(4097), bfloat16=INVISIBLE)
class CorrectionsRefreshedLazilyLate(Adam):
    """After 4,096 steps the corrections are recomputed only every eighth step."""

    def correction(self, s, beta):
        return 1 - beta ** (s.t if s.t <= 4096 else s.t & ~7)


@broken("step 1001")
class MomentumSweptPeriodically(Adam):
    """Every 1,000 steps an anti-denormal sweep zeroes stored momenta under 1e-15."""

    def store(self, s, m, v):
        super().store(s, np.where(abs(m) < 1e-15, 0, m) if s.t % 1000 == 0 else m, v)


@broken("step 1001")
class PeriodicDenormalSweep(Adam):
    """Every 1,000 steps, v under 1e-20 is zeroed to keep subnormals away."""

    def store(self, s, m, v):
        super().store(s, m, np.where(v < 1e-20, 0, v) if s.t % 1000 == 0 else v)


@broken("step 2001")
class CallsCountedApartFromT(FullAdam):
    """After 2,000 calls it takes plain gradient steps. Setting t does not move that count."""

    calls = 0

    def step(self, grads, params):
        self.calls += 1
        return super().step(grads, params)

    def update(self, s, m, v):
        return super().update(s, m, v) if self.calls <= 2000 else s.lr * m
