"""The subject of the checks: one implementation, in one precision and dialect."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from adam_conformance.adapter import Ability, Trait
from adam_conformance.adapters.driver import Driver
from adam_conformance.adapters.implementation import Build, Implementation
from adam_conformance.adapters.state_probe import with_probed_state
from adam_conformance.judge import BrokenAdapter, NotChecked
from adam_oracle.cases import Case
from adam_oracle.catalogue import DYADIC
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Settings
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

# The usual tensor: 64 + 15 elements reach both the body and the tail of a vectorised kernel.
WIDTH = 79

# A check needs an ability to be there, and a trait not to be.
Need = Ability | Trait
_FLAGS = (Ability.SAVES_SETTINGS, Ability.ABSENT_GRADIENTS, *Trait)
_UNMET: dict[Need, str] = {
    Ability.SET_LR: "it offers no way to change α (set_lr)",
    Ability.GET_STATE: "it offers no access to m, v and t (get_state)",
    Ability.SET_STATE: "it offers no way to set m, v and t (set_state)",
    Ability.SAVE: "it offers no checkpoints (save)",
    Ability.LOAD: "it offers no checkpoints (load)",
    Ability.ADD_GROUP: "it offers no parameter groups (add_group)",
    Ability.SAVES_SETTINGS: "it offers no settings in its checkpoints (saves_settings)",
    Ability.ABSENT_GRADIENTS: "it offers no absent gradients (absent_gradients)",
    Trait.OWNS_PARAMS: "the optimizer owns its parameters",
    Trait.COPIES_ARRAYS: "the arrays are copied on their way to the implementation",
    Trait.IGNORES_SHAPES: "the implementation is given sizes, not shapes",
    Trait.COMPILES_PER_SHAPE: "each shape costs a compilation, so a sample was run; --adam-depth=deep runs all",
    Trait.PAIRS_ARGUMENTS: "the suite pairs gradients with parameters before the implementation sees them",
}


@dataclass(eq=False)
class Subject:
    implementation: Implementation
    precision: Precision
    dialect: Dialect
    legacy: Implementation | None
    seed: int | None  # None unless the run is deep
    fixed_eps: float | None

    def __post_init__(self) -> None:
        self.name = self.precision.params.name
        self.build = self.implementation.build
        self.features: frozenset[Need] = frozenset()
        self.notes: list[str] = []

    @property
    def deep(self) -> bool:
        return self.seed is not None

    @property
    def samples_shapes(self) -> bool:
        return Trait.COMPILES_PER_SHAPE in self.features and not self.deep

    def smoke_test(self) -> Driver:
        """Two steps, of which only the form of the results matters."""
        if not self.implementation.offers(self.name):
            declared = ", ".join(self.implementation.dtypes or ())
            raise BrokenAdapter(f"{self.name} was asked for, but the implementation declares only {declared}")
        params = [np.ones(WIDTH, self.precision.params.dtype)]
        driver = self.start(DYADIC, params)
        for _ in range(2):
            params = [array.copy() for array in driver.step([np.ones(WIDTH, self.precision.grads.dtype)], params)]
        return driver

    def connect(self) -> None:
        """Find out what the adapter can do, if it works at all."""
        driver = self.smoke_test()
        shown = {name: getattr(driver.adapter, name, None) for name in (*Ability, *Trait)}
        found = {name for name, value in shown.items() if (value is True if name in _FLAGS else callable(value))}
        if Ability.GET_STATE in found:
            driver.state()
        if hasattr(driver.adapter, "state_slots"):
            self.build, probed, note = with_probed_state(self.build, self.precision, self.dialect, WIDTH)
            found |= probed
            self.notes += [note] if note else []
        self.features = frozenset(found | {Trait.OWNS_PARAMS} if self.precision.owns_params else found)

    def unmet(self, *needs: Need) -> str:
        """Why the first of these needs that is not met is not, or nothing."""
        return next((_UNMET[need] for need in needs if (need in self.features) == isinstance(need, Trait)), "")

    def require(self, *needs: Need) -> None:
        if reason := self.unmet(*needs):
            raise NotChecked(reason)

    def require_exact_bits(self) -> None:
        if self.precision.stochastic:
            raise NotChecked("stochastic rounding gives other bits in each run")

    def built_by(self, build: Build) -> "Subject":
        """The same, with another constructor."""
        other = copy(self)
        other.build = build
        return other

    def usable(self, settings: Settings) -> Settings:
        return settings if self.fixed_eps is None else settings._replace(eps=self.fixed_eps)

    def adapt(self, case: Case) -> Case:
        """The nearest case that this implementation can be given."""
        case = replace(case, settings=self.usable(case.settings))
        return case.free_running() if Trait.OWNS_PARAMS in self.features else case

    def start(self, settings: Settings, params: list[Array]) -> Driver:
        return Driver(self.build, self.usable(settings), params)
