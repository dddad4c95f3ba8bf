"""Checkpoints and state access. An unbroken run of any of these is right."""

import ml_dtypes
import numpy as np

from ..base import SETTINGS, FullAdam, through
from ..registry import broken


def all_fields_but(*lost):
    return tuple(name for name in FullAdam.saved_fields if name not in lost)


@broken("checkpoint is loaded", "t starts again|t is 0|get_state gives t")
class ResumeDropsCount(FullAdam):
    """The checkpoint has no step count."""

    saved_fields = all_fields_but("t")


@broken("checkpoint is loaded", "v is lost|v was not restored")
class ResumeDropsSecondMoment(FullAdam):
    """The checkpoint has no v."""

    saved_fields = all_fields_but("v")


@broken("built with other settings", "the new optimizer's (β₁|β₂|betas)")
class ResumeDropsBetas(FullAdam):
    """Claims to save its settings, but keeps the new optimizer's betas."""

    saved_fields = all_fields_but("beta1", "beta2")


@broken("built with other settings", "the new optimizer's ε")
class ResumeDropsEps(FullAdam):
    """Claims to save its settings, but keeps the new optimizer's epsilon."""

    saved_fields = all_fields_but("eps")


@broken("built with other settings", "the new optimizer's λ|decay is missing")
class ResumeDropsDecay(FullAdam):
    """Claims to save its settings, but keeps the new optimizer's weight decay."""

    saved_fields = all_fields_but("weight_decay")


@broken("checkpoint is loaded", "α is changed", "the first α is still used")
class ResumeRestoresInitialLr(FullAdam):
    """Saves the constructor's learning rate, not the one set since."""

    def prepare(self, s, param):
        s.initial_lr = s.lr

    def save_slot(self, s):
        return super().save_slot(s) | {"lr": s.initial_lr}


@broken("checkpoint is loaded", r"t is off by \+1|get_state gives t")
class ResumeSkipsAStep(FullAdam):
    """Saves the next step's number and loads it as the number of steps taken."""

    def save_slot(self, s):
        return super().save_slot(s) | {"t": s.t + 1}


@broken("checkpoint is loaded", "rounded to bfloat16")
class ResumeCastsToBfloat16(FullAdam):
    """The checkpoint holds the moments in bfloat16."""

    stored_type = ml_dtypes.bfloat16

    def save_slot(self, s):
        return super().save_slot(s) | {name: through(self.stored_type, getattr(s, name)) for name in "mv"}


@broken("checkpoint is loaded", "rounded to float32", dtypes=("float64",))
class ResumeCastsToFloat32(ResumeCastsToBfloat16):
    """The checkpoint holds the moments in float32."""

    stored_type = np.float32


@broken("built with other settings")
class ResumeRebuildsPowersTooEarly(FullAdam):
    """Rebuilds the running beta^t from the new optimizer's betas, before it loads the saved ones."""

    def load_slot(self, s, record):
        built_with = (s.beta1, s.beta2)
        super().load_slot(s, record)
        s.resumed_at = s.t
        s.built_with = dict(zip((s.beta1, s.beta2), built_with, strict=True))

    def correction(self, s, beta):
        if not hasattr(s, "resumed_at") or s.built_with[beta] == beta:
            return super().correction(s, beta)
        return 1 - s.built_with[beta] ** s.resumed_at * beta ** (s.t - s.resumed_at)


@broken("checkpoint is loaded", "list")
class ResumeSortsKeysAsText(FullAdam):
    """Orders the saved tensors by name, so that "10" comes before "2"."""

    def load(self, saved):
        super().load([saved[index] for index in sorted(range(len(saved)), key=str)])


@broken("checkpoint is loaded", "tensor 1 of a list", "m and v are lost")
class ResumeLoadsOnlyFirstTensor(FullAdam):
    """The moments of every tensor but the first restart from zero."""

    def load_slot(self, s, record):
        super().load_slot(s, record if s.index == 0 else record | {"m": s.m, "v": s.v})


@broken("the optimizer is saved", "m is lost|the save changes m")
class SaveClearsMomentum(FullAdam):
    """Saving moves m into the checkpoint, so the optimizer that goes on has lost it."""

    def save_slot(self, s):
        record = super().save_slot(s)
        s.m = np.zeros_like(s.m)
        return record


@broken("t has been set|set_state")
class SetStateIgnoresCount(FullAdam):
    """set_state takes the moments but keeps its own step count."""

    def set_state(self, state):
        super().set_state(state | {"t": self.get_state()["t"]})


@broken("that get_state shows is wrong")
class GetStateSwapsMoments(FullAdam):
    """get_state reports v as m and m as v."""

    def get_state(self):
        state = super().get_state()
        return state | {"m": state["v"], "v": state["m"]}


@broken("built with other settings", "λ = 0", "the new optimizer's λ")
class ResumeTakesZeroDecayForMissing(FullAdam):
    """Writes `saved or current`, so a saved weight decay of 0 gives way to the new optimizer's."""

    def load_slot(self, s, record):
        super().load_slot(s, record | {"weight_decay": record["weight_decay"] or s.weight_decay})


@broken("checkpoint is loaded", "very late step")
class ResumeRoundsCountToFloat16(FullAdam):
    """Saves the count as a float16, which holds every step up to 2,048 and only some after it."""

    def save_slot(self, s):
        return super().save_slot(s) | {"t": int(np.float16(min(s.t, 65504)))}


@broken("an optimizer that has gone further", "t is off by|get_state gives t")
class RollbackKeepsLaterCount(FullAdam):
    """Loading never lowers the count, so going back to a checkpoint is right only in a new optimizer."""

    def load_slot(self, s, record):
        super().load_slot(s, record | {"t": max(s.t, record["t"])})


@broken("checkpoint is loaded", "saved before")
class SecondSaveKeepsFirstV(FullAdam):
    """The host copy of v is made at the first save and not refreshed for later ones."""

    def save_slot(self, s):
        record = super().save_slot(s)
        s.host_v = getattr(s, "host_v", record["v"])
        return record | {"v": s.host_v.copy()}


@broken("a second load")
class SaveCountsStepsSinceLoad(FullAdam):
    """A checkpoint holds the steps of this run only, so the second resume loses count."""

    def load_slot(self, s, record):
        super().load_slot(s, record)
        s.start = s.t

    def save_slot(self, s):
        return super().save_slot(s) | {"t": s.t - getattr(s, "start", 0)}


@broken("a second load", "m and v are lost")
class SaveBeforeLazyRestoreLosesState(FullAdam):
    """Loaded moments are installed at the next step, and a save before that writes the old ones."""

    def load_slot(self, s, record):
        old = s.m, s.v
        super().load_slot(s, record)
        s.unrestored = old

    def store(self, s, m, v):
        s.unrestored = None
        super().store(s, m, v)

    def save_slot(self, s):
        record = super().save_slot(s)
        if getattr(s, "unrestored", None):
            record["m"], record["v"] = (x.copy() for x in s.unrestored)
        return record


@broken("checkpoint is loaded", "α is changed")
class SaveHoldsRateOfLastStep(FullAdam):
    """The checkpoint holds the rate that the last step used, not one that the scheduler has set since."""

    def store(self, s, m, v):
        s.used_lr = s.lr
        super().store(s, m, v)

    def load_slot(self, s, record):
        super().load_slot(s, record)
        s.used_lr = s.lr

    def save_slot(self, s):
        return {**super().save_slot(s), "lr": getattr(s, "used_lr", s.lr)}


@broken("checkpoint is loaded", "gradient is zero|first gradients are zero")
class SaveOmitsCountOfAllZeroState(FullAdam):
    """A tensor whose moments are all zero is saved as never started, losing its count."""

    def save_slot(self, s):
        record = super().save_slot(s)
        if not s.v.any() and not s.m.any():
            record["t"] = 0
        return record


@broken("an optimizer that has gone further", "before the first step|no gradient at some step")
class RollbackKeepsStateOfUnsteppedTensors(FullAdam):
    """Loading merges into live state, so a tensor that had not stepped when saved keeps the moments it gained since."""

    def load_slot(self, s, record):
        super().load_slot(s, record if record["t"] else {k: record[k] for k in SETTINGS})


@broken("α is changed", "saved before")
class CheckpointCachedUntilCounterMoves(FullAdam):
    """save reuses its last record while t is unchanged, and so misses a set_lr between two saves."""

    def save_slot(self, s):
        if getattr(s, "record", {}).get("t") != s.t:
            s.record = super().save_slot(s)
        return dict(s.record)

    def load_slot(self, s, record):
        super().load_slot(s, record)
        s.record = {}


@broken("checkpoint is loaded", "α")
class SavePrintsRateWithSixDecimals(FullAdam):
    """The checkpoint holds the rate as "%f" prints it."""

    def save_slot(self, s):
        return super().save_slot(s) | {"lr": round(s.lr, 6)}


@broken("an optimizer that has gone further", "correction of m is missing")
class RollbackKeepsWarmedUpFlag(FullAdam):
    """A flag turns m's correction off once it has reached 1, and loading does not clear it."""

    def m_hat(self, s, m):
        s.warm = getattr(s, "warm", False) or self.correction(s, s.beta1) == 1
        return m if s.warm else super().m_hat(s, m)
