"""What the checks of one subject share: its golden vectors and its survey of the scenarios."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from adam_conformance.adapter import Trait
from adam_conformance.adapters.subject import Subject
from adam_conformance.checks.vectors import verify
from adam_conformance.judge import Blocked, Failure, Intervals
from adam_conformance.runner.results import Result
from adam_conformance.scenarios.survey import Survey
from adam_oracle import vector_files
from adam_oracle.cases import Case
from adam_oracle.catalogue import PLAIN_LANES, golden_cases
from adam_oracle.numbers import FAST, Array
from adam_oracle.solve import Expected, Vector, solve, trajectory

_shipped = cache(partial(vector_files.load, quantities=("params",)))


class Suite:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.observed: dict[str, Array] = {}  # what the golden cases gave, for the diagnosis
        departs = subject.dialect or subject.precision.words or subject.fixed_eps is not None
        self._shipped = {} if departs else _shipped(subject.name)
        self._catalogue = [vector.case for vector in self._shipped.values()] or list(golden_cases(subject.precision))
        self.case_ids = [case.id for case in self._catalogue]  # known before the implementation has run

    @cached_property
    def _vectors(self) -> dict[str, Vector]:
        """Where the shipped vectors do not apply, the same cases are solved as they are needed."""
        return {} if self.subject.unmet(Trait.OWNS_PARAMS) or self.subject.refused else dict(self._shipped)

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: self.subject.adapt(case) for case in self._catalogue}

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.subject).run()

    def vector(self, id: str) -> Vector:
        if id not in self._vectors:
            self._vectors[id] = self.solve(self.cases[id])
        return self._vectors[id]

    def solve(self, case: Case) -> Vector:
        return solve(self.subject.adapt(case), self.subject.dialect, self.subject.precision, ("params",))

    def solve_in_float64(self, case: Case) -> Vector:
        """Far quicker, for a check that need not be sharp to a factor of two in float64."""
        outcomes = list(
            trajectory(case := self.subject.adapt(case), self.subject.dialect, self.subject.precision, FAST)
        )
        exact, lo, hi = map(np.array, zip(*(Intervals.around(outcome, "params") for outcome in outcomes), strict=True))
        conclusive = np.array([outcome.conclusive(outcome.bound("params")) for outcome in outcomes])
        return Vector(case, {"params": Expected(exact, exact, lo, hi)}, conclusive)

    def control(self, id: str = PLAIN_LANES.id, steps: int | None = None) -> None:
        """A check that stands on this golden case is not to blame where the case fails by itself."""
        try:
            verify(self.subject, self.vector(id).first(steps) if steps else self.vector(id))
        except Failure:
            raise Blocked(id) from None


class Check(NamedTuple):
    id: str  # clause/name
    run: Callable[[Suite, Result], object]  # counts what it proves into the result, and raises at the first fault
