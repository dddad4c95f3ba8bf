"""What the checks of one subject share: its golden vectors and its survey of the scenarios."""

from collections.abc import Callable, Hashable
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from adam_conformance.adapter import Ability, Trait
from adam_conformance.adapters.subject import Subject
from adam_conformance.checks.packing import WITH_A_MATRIX, Passed, as_groups, schedule_of, with_a_matrix
from adam_conformance.checks.vectors import needs, verify
from adam_conformance.judge import Blocked, Failure, Hang, Intervals
from adam_conformance.runner.results import Result
from adam_conformance.scenarios.survey import NOT_REPEATABLE, Survey
from adam_conformance.supervision.trail import PACK
from adam_oracle import vector_files
from adam_oracle.cases import Case
from adam_oracle.catalogue import PLAIN_LANES, STEADY, golden_cases
from adam_oracle.numbers import FAST, Array
from adam_oracle.solve import Expected, Vector, solve, trajectory

_shipped = cache(partial(vector_files.load, quantities=("params",)))
# Cases that are there for their settings, which a group can have as well as an optimizer.
_SETTINGS_ALONE = ("update/common", "hyperparameter-range/pairs")
# The quick depth gives these an optimizer each, as far as there is room. The other cases are groups of one more.
_QUICK_CASES = (
    PLAIN_LANES.id, "learning-rate/small-changes", "epsilon/minute", "accuracy/beta2-four-nines", "decay/tiny-lambda",
    "gradient-range/far-below-epsilon", "gradient-range/cancelling", "decay/all-ones", "caller-params/nudged",
    "moments/small-ratio", "bias-correction/only-m-remembers", "decay/past-zero",
)  # fmt: skip


class Suite:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._packed: dict[str, Passed | None] = {}
        # Until the gate has taken them: how a shared run failed, and failures that a second try did not repeat.
        self.failed_pack = ""
        self.flukes: list[Failure] = []
        self.right: set[str] = set()  # the cases that have passed
        self._alone: dict[str, Array] = {}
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

    @property
    def quick_cases(self) -> tuple[str, ...]:
        """Resumes and the probe of the state take most of the room, where there are checkpoints."""
        return _QUICK_CASES[
            : 11 + bool(self.subject.unmet(Ability.ADD_GROUP)) - 8 * (not self.subject.unmet(Ability.SAVE))
        ]

    def _pack_of(self, case: Case) -> Hashable | None:
        """What the cases that are groups of one optimizer have in common; None for a case that has its own."""
        subject, schedule = self.subject, schedule_of(case)
        if subject.unmet(Ability.ADD_GROUP, *needs(case)) or case.start.t or case.id == STEADY.id:
            return None
        if subject.quick:
            return None if case.id in self.quick_cases or schedule else ()
        is_chosen = case.id.startswith((*_SETTINGS_ALONE, "decay/")) and not subject.samples_shapes
        return (schedule, self.is_for_a_matrix(case.id)) if is_chosen else None

    def packed(self, id: str) -> Passed | None:
        """The case's results, if it has passed in an optimizer that it shares with more."""
        subject, pack = self.subject, self._pack_of(self.cases[id])
        if id not in self._packed and subject.packs:
            members = [id] if pack is None else [each.id for each in self.cases.values() if self._pack_of(each) == pack]
            self._packed |= dict.fromkeys(members)
            if (failure := self._try_pack(members, pack is not None)) and not failure.evidence.refusal:
                self.failed_pack = self.failed_pack or str(failure)
                if not (isinstance(failure, Hang) or self._try_pack(members, pack is not None)):
                    self.flukes.append(Failure(f"{failure}\n  Run again, it passed.", NOT_REPEATABLE))
        return self._packed.get(id)

    def _try_pack(self, members: list[str], in_groups: bool) -> Failure | None:
        subject, first = self.subject, members[0]
        has_matrix = self.is_for_a_matrix(first) and not subject.quick
        try:
            with subject.trail.within(PACK):
                if in_groups:
                    shapes = WITH_A_MATRIX if has_matrix else WITH_A_MATRIX[:1]
                    self._packed |= as_groups(subject, list(map(self.vector, members)), shapes)
                elif has_matrix:
                    self._packed[first] = with_a_matrix(subject, self.vector(first))
        except Failure as failure:
            return failure
        return None

    def is_for_a_matrix(self, id: str) -> bool:
        return not (id.startswith(_SETTINGS_ALONE) or id == STEADY.id or self.subject.unmet(*needs(self.cases[id])))

    def alone(self, id: str) -> Array:
        """The case's results in the usual tensor, for comparing bits. It must be right."""
        if id not in self._alone:
            self._alone[id] = verify(self.subject, self.vector(id))
        return self._alone[id]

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
            if steps:
                verify(self.subject, self.vector(id).first(steps))
            elif id not in self.right and not self.packed(id):
                self.alone(id)
        except Failure:
            raise Blocked(id) from None


class Check(NamedTuple):
    id: str  # clause/name
    run: Callable[[Suite, Result], object]  # counts what it proves into the result, and raises at the first fault
