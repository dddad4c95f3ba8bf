"""Checkpoints and state access. An unbroken run of any of these is right."""

import ml_dtypes
import numpy as np

from ..base import SETTINGS, FullAdam, through
from ..registry import broken


def all_fields_but(*lost):
    return tuple(name for name in FullAdam.saved_fields if name not in lost)


@broken()
class ResumeDropsCount(FullAdam):
    """The checkpoint has no step count."""

    saved_fields = all_fields_but("t")


@broken()
class ResumeDropsSecondMoment(FullAdam):
    """The checkpoint has no v."""

    saved_fields = all_fields_but("v")


@broken()
class ResumeDropsBetas(FullAdam):
    """Claims to save its settings, but keeps the new optimizer's betas."""

    saved_fields = all_fields_but("beta1", "beta2")


@broken()
class ResumeDropsEps(FullAdam):
    """Claims to save its settings, but keeps the new optimizer's epsilon."""

    saved_fields = all_fields_but("eps")


@broken()
class ResumeDropsDecay(FullAdam):
    """Claims to save its settings, but keeps the new optimizer's weight decay."""

    saved_fields = all_fields_but("weight_decay")


@broken()
class ResumeRestoresInitialLr(FullAdam):
    """Saves the constructor's learning rate, not the one set since."""

    def prepare(self, s, param):
        s.initial_lr = s.lr

    def save_slot(self, s):
        return super().save_slot(s) | {"lr": s.initial_lr}


@broken()
class ResumeSkipsAStep(FullAdam):
    """Saves the next step's number and loads it as the number of steps taken."""

    def save_slot(self, s):
        return super().save_slot(s) | {"t": s.t + 1}


@broken()
class ResumeCastsToBfloat16(FullAdam):
    """The checkpoint holds the moments in bfloat16."""

    stored_type = ml_dtypes.bfloat16

    def save_slot(self, s):
        return super().save_slot(s) | {name: through(self.stored_type, getattr(s, name)) for name in "mv"}


@broken(dtypes=("float64",))
class ResumeCastsToFloat32(ResumeCastsToBfloat16):
    """The checkpoint holds the moments in float32."""

    stored_type = np.float32


@broken()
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


@broken()
class ResumeSortsKeysAsText(FullAdam):
    """Orders the saved tensors by name, so that "10" comes before "2"."""

    def load(self, saved):
        super().load([saved[index] for index in sorted(range(len(saved)), key=str)])


@broken()
class ResumeLoadsOnlyFirstTensor(FullAdam):
    """The moments of every tensor but the first restart from zero."""

    def load_slot(self, s, record):
        super().load_slot(s, record if s.index == 0 else record | {"m": s.m, "v": s.v})


@broken()
class SaveClearsMomentum(FullAdam):
    """Saving moves m into the checkpoint, so the optimizer that goes on has lost it."""

    def save_slot(self, s):
        record = super().save_slot(s)
        s.m = np.zeros_like(s.m)
        return record


@broken()
class SetStateIgnoresCount(FullAdam):
    """set_state takes the moments but keeps its own step count."""

    def set_state(self, state):
        super().set_state(state | {"t": self.get_state()["t"]})


@broken()
class GetStateSwapsMoments(FullAdam):
    """get_state reports v as m and m as v."""

    def get_state(self):
        state = super().get_state()
        return state | {"m": state["v"], "v": state["m"]}


@broken()
class ResumeTakesZeroDecayForMissing(FullAdam):
    """Writes `saved or current`, so a saved weight decay of 0 gives way to the new optimizer's."""

    def load_slot(self, s, record):
        super().load_slot(s, record | {"weight_decay": record["weight_decay"] or s.weight_decay})


@broken()
class ResumeRoundsCountToFloat16(FullAdam):
    """Saves the count as a float16, which holds every step up to 2,048 and only some after it."""

    def save_slot(self, s):
        return super().save_slot(s) | {"t": int(np.float16(min(s.t, 65504)))}


@broken()
class RollbackKeepsLaterCount(FullAdam):
    """Loading never lowers the count, so going back to a checkpoint is right only in a new optimizer."""

    def load_slot(self, s, record):
        super().load_slot(s, record | {"t": max(s.t, record["t"])})


@broken()
class SecondSaveKeepsFirstV(FullAdam):
    """The host copy of v is made at the first save and not refreshed for later ones."""

    def save_slot(self, s):
        record = super().save_slot(s)
        s.host_v = getattr(s, "host_v", record["v"])
        return record | {"v": s.host_v.copy()}


@broken()
class SaveCountsStepsSinceLoad(FullAdam):
    """A checkpoint holds the steps of this run only, so the second resume loses count."""

    def load_slot(self, s, record):
        super().load_slot(s, record)
        s.start = s.t

    def save_slot(self, s):
        return super().save_slot(s) | {"t": s.t - getattr(s, "start", 0)}


@broken()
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


@broken()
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


@broken()
class SaveOmitsCountOfAllZeroState(FullAdam):
    """A tensor whose moments are all zero is saved as never started, losing its count."""

    def save_slot(self, s):
        record = super().save_slot(s)
        if not s.v.any() and not s.m.any():
            record["t"] = 0
        return record


@broken()
class RollbackKeepsStateOfUnsteppedTensors(FullAdam):
    """Loading merges into live state, so a tensor that had not stepped when saved keeps the moments it gained since."""

    def load_slot(self, s, record):
        super().load_slot(s, record if record["t"] else {k: record[k] for k in SETTINGS})


@broken()
class CheckpointCachedUntilCounterMoves(FullAdam):
    """save reuses its last record while t is unchanged, and so misses a set_lr between two saves."""

    def save_slot(self, s):
        if getattr(s, "record", {}).get("t") != s.t:
            s.record = super().save_slot(s)
        return dict(s.record)

    def load_slot(self, s, record):
        super().load_slot(s, record)
        s.record = {}


@broken()
class SavePrintsRateWithSixDecimals(FullAdam):
    """The checkpoint holds the rate as "%f" prints it."""

    def save_slot(self, s):
        return super().save_slot(s) | {"lr": round(s.lr, 6)}


@broken()
class RollbackKeepsWarmedUpFlag(FullAdam):
    """A flag turns m's correction off once it has reached 1, and loading does not clear it."""

    def m_hat(self, s, m):
        s.warm = getattr(s, "warm", False) or self.correction(s, s.beta1) == 1
        return m if s.warm else super().m_hat(s, m)
