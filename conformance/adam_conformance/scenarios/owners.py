"""The checks that can be blamed for a failing scenario."""

from enum import StrEnum


class Owner(StrEnum):
    """In order: of the conditions that a failure needs, the one whose check comes last is blamed.

    Where a golden vector has the same id, the check is both.
    """

    PLAIN = "update/search"
    REPEATABLE = "determinism/same-run-twice"
    EXPOSED_STATE = "moments/exposed-state"
    DEFAULTS = "update/defaults"
    FALLING = "moments/fading"
    SIGN_CHANGES = "moments/sign-changes"
    DECAY = "decay/with-update"
    FULL_DECAY = "decay/to-zero"
    EPS_ZERO = "epsilon/zero"
    BETA1_ZERO = "hyperparameter-range/beta1-zero"
    BETA2_ZERO = "hyperparameter-range/beta2-zero"
    LR_ZERO = "hyperparameter-range/lr-zero"
    AT_REST = "zero-gradient/at-rest"
    LATE_START = "zero-gradient/late-start"
    PAUSE = "zero-gradient/pause"
    TINY = "gradient-range/far-below-epsilon"
    HUGE = "gradient-range/huge"
    SPARSE = "gradient-range/sparse"
    ZERO_PARAMS = "zero-params/with-decay"
    SCHEDULE = "learning-rate/schedule"
    WARM_UP = "learning-rate/warm-up"
    CHANGED_PARAMS = "caller-params/changed"
    ONE_ELEMENT_CHANGED = "caller-params/one-element-changed"
    OTHER_AT_CONSTRUCTION = "caller-params/other-than-at-construction"
    EDITED_IN_PLACE = "caller-params/edited-in-place"
    LATER_STEPS = "step-count/steady-run"
    LATE_T = "step-count/jump-to-1000000"
    LIST = "shapes/long-list"
    EQUAL = "shapes/equal"
    TAILS = "shapes/tails"
    RANKS = "shapes/ranks"
    UNIT_AXES = "shapes/unit-axes"
    SCALARS = "shapes/scalars"
    BLOCKS = "shapes/blocks"
    CHUNKS = "shapes/chunks"
    MILLION = "shapes/million"
    EMPTY = "shapes/empty"
    LAUNCHES = "shapes/launches"
    SAMPLE = "shapes/sample"  # stands for all of the above where each shape costs a compilation
    NAN_GRADIENT = "isolation/nan-gradient"
    NAN_TENSOR = "isolation/nan-tensor"
    INFINITE_GRADIENT = "isolation/infinite-gradient"
    HUGE_NEIGHBOUR = "isolation/huge-gradient"
    NAN_PARAMETER = "isolation/nan-parameter"
    LIVE_OPTIMIZERS = "isolation/live-optimizers"
    GROUPS = "groups/own-settings"
    BESIDE_ABSENT = "isolation/beside-absent-gradients"
    ABSENT = "absent-gradients/skipped"
    RESUME = "resume/same-settings"
    RESUME_ELSEWHERE = "resume/other-settings"
    ROLLBACK = "resume/rollback"
    NO_GRADIENT_YET = "resume/tensors-without-gradients"
    EARLY_SAVE = "resume/before-the-first-step"
    BETWEEN_CALLS = "gradient-accumulation/resumed-between-calls"
    EMPTY_GROUP = "groups/empty"
    MIXED_DTYPES = "dtypes/mixed"
    DEFAULT_DTYPE = "dtypes/global-default"
    LOSS_SCALE = "loss-scaling/left-to-the-step"
    UNSCALED_FIRST = "loss-scaling/unscaled-first"
    OVERFLOW = "loss-scaling/overflow"
    UNEVEN_SHARDS = "sharding/uneven"
    EMPTY_SHARDS = "sharding/empty-shards"
    COLUMN_SHARDS = "sharding/columns"
    REPLICATED = "sharding/replicated"
    OTHER_RANKS = "sharding/other-number-of-ranks"
    GRADIENTS_UNCHANGED = "read-only-gradients/unchanged"
    GRADIENTS_REUSED = "read-only-gradients/buffers-reused"
    SHARED_GRADIENT = "isolation/shared-gradient"
    ONE_BUFFER = "shapes/views-of-one-buffer"
    PARAM_LAYOUT = "layouts/parameter"
    GRAD_LAYOUT = "layouts/gradient"
    BOTH_LAYOUTS = "layouts/parameter-and-gradient"
    QUANTISER = "quantised-state/in-scenarios"
    # Only recommended. They come last, so that no failure which needs them is blamed on another check.
    CHANGED_BETAS = "changed-betas/mid-run"
    ARRAY_SETTINGS = "tensor-settings/alpha-and-betas"
    COMPLEX = "complex-parameters/pairs-or-modulus"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    def is_planned(self, samples_shapes: bool) -> bool:
        if Owner.LIST.rank <= self.rank <= Owner.SAMPLE.rank:
            return samples_shapes == (self is Owner.SAMPLE)
        return True

    @property
    def clause(self) -> str:
        return self.partition("/")[0]


_RANKS = {owner: rank for rank, owner in enumerate(Owner)}
