"""One implementation in one precision and dialect, with the vectors that it is held to."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from adam_conformance.adapters.state_probe import with_probed_state
from adam_conformance.driver import Driver
from adam_conformance.outcomes import BrokenAdapter, NotChecked
from adam_conformance.subject import Subject
from adam_oracle import vector_files
from adam_oracle.cases import Case
from adam_oracle.catalogue import DYADIC, golden_cases
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Settings
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision
from adam_oracle.solve import QUANTITIES, Vector, solve

# The usual tensor: 64 + 15 elements reach both the body and the tail of a vectorised kernel.
WIDTH = 79

# What an adapter can offer beyond `step`, as methods and as flags set to True.
_METHODS = {
    "set_lr": "way to change α",
    "get_state": "access to m, v and t",
    "set_state": "way to set m, v and t",
    "save": "checkpoints",
    "load": "checkpoints",
    "add_group": "parameter groups",
}
_FLAGS = {"saves_settings": "settings in its checkpoints", "absent_gradients": "absent gradients"}
# What it can say about itself in the same way.
_TRAITS = ("owns_params", "copies_arrays", "ignores_shapes", "compiles_per_shape", "pairs_arguments")

_shipped = cache(vector_files.load)


def needs(case: Case) -> list[str]:
    return ["set_lr"] * case.changes_lr + ["set_state"] * (case.start.m is not None)


@dataclass(eq=False)
class Bench:
    subject: Subject
    precision: Precision
    dialect: Dialect
    legacy: Subject | None
    seed: int | None  # None unless the run is deep
    fixed_eps: float | None

    def __post_init__(self) -> None:
        self.name = self.precision.params.name
        self.build = self.subject.build
        self.abilities: frozenset[str] = frozenset()
        self.notes: list[str] = []
        self.observed: dict[str, Array] = {}  # what the golden cases gave, for the diagnosis
        self._solved: dict[str, Vector] = {}

    @property
    def deep(self) -> bool:
        return self.seed is not None

    @property
    def owns_params(self) -> bool:
        return "owns_params" in self.abilities or self.precision.owns_params

    def smoke_test(self) -> Driver:
        """Two steps, of which only the form of the results matters."""
        if not self.subject.offers(self.name):
            declared = ", ".join(self.subject.dtypes or ())
            raise BrokenAdapter(f"{self.name} was asked for, but the implementation declares only {declared}")
        params = [np.ones(WIDTH, self.precision.params.dtype)]
        driver = self.start(DYADIC, params)
        for _ in range(2):
            params = [array.copy() for array in driver.step([np.ones(WIDTH, self.precision.grads.dtype)], params)]
        return driver

    def connect(self) -> None:
        """Find out what the adapter can do, if it works at all."""
        driver = self.smoke_test()
        adapter = driver.adapter
        found = {name for name in _METHODS if callable(getattr(adapter, name, None))}
        found |= {name for name in (*_FLAGS, *_TRAITS) if getattr(adapter, name, None) is True}
        if "get_state" in found:
            driver.state()
        if hasattr(adapter, "state_slots"):
            self.build, probed, note = with_probed_state(self.build, self.precision, self.dialect, WIDTH)
            found |= probed
            self.notes += [note] if note else []
        self.abilities = frozenset(found)

    def start(self, settings: Settings, params: list[Array]) -> Driver:
        return Driver(self.build, settings if self.fixed_eps is None else settings._replace(eps=self.fixed_eps), params)

    def require(self, *abilities: str) -> None:
        if missing := [ability for ability in abilities if ability not in self.abilities]:
            raise NotChecked(f"it offers no {(_METHODS | _FLAGS)[missing[0]]} ({missing[0]})")

    def can_run(self, case: Case) -> bool:
        return set(needs(case)) <= self.abilities

    def require_own_memory(self) -> None:
        if "copies_arrays" in self.abilities:
            raise NotChecked("the arrays are copied on their way to the implementation")

    def require_exact_bits(self) -> None:
        if self.precision.stochastic:
            raise NotChecked("stochastic rounding gives other bits in each run")

    def require_caller_params(self) -> None:
        if self.owns_params:
            raise NotChecked("the optimizer owns its parameters")

    def adapt(self, case: Case) -> Case:
        """The nearest case that this implementation can be given."""
        if self.fixed_eps is not None:
            case = replace(case, settings=case.settings._replace(eps=self.fixed_eps))
        return case.free_running() if self.owns_params else case

    @cached_property
    def _golden(self) -> dict[str, Vector]:
        """The shipped vectors, where they apply. Otherwise the same cases are solved as they are needed."""
        departs = self.dialect or self.precision.words or self.owns_params or self.fixed_eps is not None
        return {} if departs else _shipped(self.name)

    @cached_property
    def cases(self) -> dict[str, Case]:
        cases = [vector.case for vector in self._golden.values()] or map(self.adapt, golden_cases(self.precision))
        return {case.id: case for case in cases}

    def vector(self, id: str) -> Vector:
        if self._golden:
            return self._golden[id]
        if id not in self._solved:
            self._solved[id] = self.solve(self.cases[id], QUANTITIES if "get_state" in self.abilities else ())
        return self._solved[id]

    def solve(self, case: Case, quantities: tuple[str, ...] = ()) -> Vector:
        """The live oracle."""
        return solve(self.adapt(case), self.dialect, self.precision, quantities or ("params",))
