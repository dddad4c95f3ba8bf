from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NoReturn

from adam_conformance.adapter import Ability, Trait
from adam_conformance.adapters.trouble import Trouble
from adam_oracle.precision import Declaration

Build = Callable[..., Any]
OURS_ALONE = frozenset(
    {Ability.STARTS_EMPTY, Ability.SCHEDULER, Ability.SAVE_IN_MEMORY, Ability.BEGIN_UPDATE, Ability.SHARDS}
)
# What torch has, and the other frameworks do not.
TORCH_ALONE = OURS_ALONE | {Ability.SCALED_STEP, Ability.DEFAULT_DTYPE, Ability.ARRAY_SETTINGS}


@dataclass
class Implementation:
    """An implementation under test."""

    name: str  # as `--impl` takes it
    build: Build  # (params, *, lr, betas, eps, weight_decay) -> adapter
    options: dict[str, object] = field(default_factory=dict)
    dtypes: tuple[str, ...] | None = None  # the only ones that it has
    default_dtypes: tuple[str, ...] = ("float32", "float64")
    precision: Declaration = None
    defaults: dict[str, object] = field(default_factory=dict)  # of the hyperparameters, by our names
    versions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    twin: Build | None = None  # the same library's plain Adam
    compiles_per_shape: bool = False  # the plan depends on it, so it is known before anything is built
    inapplicable: frozenset[Ability] = OURS_ALONE  # it could not have these, so their checks are not planned
    own_names: Mapping[Ability | Trait, str] = field(default_factory=dict)  # what it would declare to meet each need
    ranks: int = 0
    gate_options: dict[str, object] = field(default_factory=dict)  # those that `load_adapter` needs to build the same
    keeps_time: bool = False  # it ends a call that hangs by itself
    surroundings: Callable[[], AbstractContextManager[object]] = nullcontext  # to be entered whenever it runs
    close: Callable[[], None] = lambda: None

    @staticmethod
    def unusable(name: str, trouble: Trouble) -> "Implementation":
        """In place of one that could not be loaded, so that its checks can say why."""

        def build(*args: object, **settings: object) -> NoReturn:
            raise trouble

        return Implementation(name, build)

    def offers(self, dtype: str) -> bool:
        return self.dtypes is None or dtype in self.dtypes

    @property
    def label(self) -> str:
        return " ".join([self.name, *(f"{key}={value!r}" for key, value in self.options.items())])
