"""The adapter contract. An adapter need not import it: these Protocols are for its author's type checker.

docs/adapters.md gives the contract in words.
"""

from enum import StrEnum
from typing import Any, Protocol, TypedDict, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Snapshot = TypeVar("Snapshot")


class Adapter(Protocol):
    def step(self, grads: list[Array], params: list[Array], /) -> list[Array]:
        """The new parameters. It may update `params` in place and return them."""


class Constructor(Protocol):
    def __call__(
        self, params: list[Array], /, *, lr: float, betas: tuple[float, float], eps: float, weight_decay: float
    ) -> Adapter: ...


class State(TypedDict):
    """m and v before bias correction, one array for each tensor of each group, and the steps taken."""

    t: int
    m: list[Array]
    v: list[Array]


class SetsLr(Adapter, Protocol):
    def set_lr(self, lr: float, /) -> None:
        """α of every group that there is, from the next step on."""


class ShowsState(Adapter, Protocol):
    def get_state(self) -> State:
        """t is judged only while all tensors have taken equally many steps."""


class SetsState(Adapter, Protocol):
    def set_state(self, state: State, /) -> None: ...


class Checkpoints(Adapter, Protocol[Snapshot]):
    def save(self) -> Snapshot:
        """Later steps must not change the snapshot, even after it has been loaded."""

    def load(self, saved: Snapshot, /) -> None: ...


class AddsGroups(Adapter, Protocol):
    def add_group(
        self, params: list[Array], /, *, lr: float, betas: tuple[float, float], eps: float, weight_decay: float
    ) -> None: ...


class TakesAbsentGradients(Protocol):
    absent_gradients: bool

    def step(self, grads: list[Array | None], params: list[Array], /) -> list[Array]: ...


class RepeatsSteps(Adapter, Protocol):
    def repeat_step(self, grads: list[Array], params: list[Array], count: int, /) -> list[Array]:
        """`count` steps on the same gradients, with the results fed back."""


class SetsBetas(Adapter, Protocol):
    def set_betas(self, betas: tuple[float, float], /) -> None:
        """β₁ and β₂ of every group that there is, from the next step on."""


class ScalesLoss(Adapter, Protocol):
    def scaled_step(self, grads: list[Array], params: list[Array], scale: float, unscale_first: bool, /) -> list[Array]:
        """A step on gradients that are `scale` times too large. If any is not finite, nothing may change.

        With `unscale_first`, unscale them as a caller who clips would, before the optimizer gets them.
        """


class Ability(StrEnum):
    """What an adapter can offer beyond `step`: a method of this name, or an attribute that is True."""

    SET_LR = "set_lr"
    GET_STATE = "get_state"
    SET_STATE = "set_state"
    SAVE = "save"
    LOAD = "load"
    ADD_GROUP = "add_group"
    SAVES_SETTINGS = "saves_settings"
    ABSENT_GRADIENTS = "absent_gradients"
    SET_BETAS = "set_betas"
    SCALED_STEP = "scaled_step"
    MIXED_DTYPES = "mixed_dtypes"
    EMPTY_GROUPS = "empty_groups"
    DEFAULT_DTYPE = "takes_default_dtype"
    ARRAY_SETTINGS = "array_settings"
    COMPLEX_PARAMS = "complex_params"
    # Only the suite's own adapters have these.
    STARTS_EMPTY = "starts_empty"
    SCHEDULER = "takes_scheduler"
    SAVE_IN_MEMORY = "save_in_memory"
    BEGIN_UPDATE = "begin_update"
    QUANTISED = "is_quantised"
    SHARDS = "replicas_differ"


class Trait(StrEnum):
    """What an adapter can declare about itself, with an attribute that is True."""

    OWNS_PARAMS = "owns_params"
    COPIES_ARRAYS = "copies_arrays"
    IGNORES_SHAPES = "ignores_shapes"
    COMPILES_PER_SHAPE = "compiles_per_shape"
    PAIRS_ARGUMENTS = "pairs_arguments"
    NO_NEGATIVE_STRIDES = "no_negative_strides"
