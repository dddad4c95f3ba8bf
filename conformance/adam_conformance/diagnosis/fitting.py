"""Holding what the implementation did against a hypothesis, with the one set of equations run in float64."""

from collections.abc import Container, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from adam_conformance.adapters.subject import WIDTH
from adam_conformance.checks.suite import Suite
from adam_conformance.checks.vectors import in_turn, needs, record, verify
from adam_conformance.judge import Failure
from adam_oracle import equations
from adam_oracle.cases import Case
from adam_oracle.catalogue import LANES, STEADY
from adam_oracle.dialects import Dialect
from adam_oracle.numbers import FAST, Array
from adam_oracle.precision import Precision
from adam_oracle.solve import Stepper, steps, trajectory

# These tell most hypotheses apart within a step or two. All the other short cases then confirm.
_FIRST = (LANES.id, "update/dyadic", "epsilon/around-default")


class Comparison(NamedTuple):
    """One step of one case, over the elements of the usual tensor."""

    case: Case
    step: int
    actual: Array
    expected: Array
    bound: Array
    conclusive: Array

    @property
    def wrong(self) -> Array:
        return (self.bound < np.inf) & ~(np.abs(self.actual - self.expected) <= self.bound)  # type: ignore[no-any-return]

    @property
    def distance(self) -> float:
        shares = (np.abs(self.actual - self.expected) / self.bound)[self.bound < np.inf]
        return float(np.nan_to_num(shares, nan=np.inf).max(initial=0))


class Observations:
    def __init__(self, suite: Suite) -> None:
        self.suite, self.subject = suite, suite.subject
        runnable = (case for case in suite.cases.values() if not self.subject.unmet(*needs(case)))
        short = [case for case in runnable if not case.start.t and case.id != STEADY.id]
        self.cases = sorted(short, key=lambda case: _FIRST.index(case.id) if case.id in _FIRST else len(_FIRST))
        self._crashed: set[str] = set()

    def run(self, case: Case) -> Array:
        return record(self.subject, case).astype(np.float64)

    def is_wrong_in_a_matrix(self, case: Case) -> bool:
        """A cause that is found on vectors is named only if it holds for another shape too."""
        try:
            verify(self.subject, self.suite.vector(case.id), tiling=in_turn(case.lanes, ((16, 4),)))
        except Failure:
            return True
        return False

    def observed(self, case: Case) -> Array | None:
        """A golden case's results, from the gate's own run where that was in this process."""
        if case.id not in self.suite.observed and case.id not in self._crashed:
            try:
                self.suite.observed[case.id] = self.run(case)
            except Failure:
                self._crashed.add(case.id)
        return self.suite.observed.get(case.id)

    def compare(
        self,
        case: Case,
        actual: Array,
        dialect: Dialect,
        stepper: Stepper = equations.step,
        precision: Precision | None = None,
    ) -> Iterator[Comparison]:
        lanes = in_turn(case.lanes).lanes
        for i, outcome in enumerate(trajectory(case, dialect, precision or self.subject.precision, FAST, stepper)):
            bound = outcome.bound("params")
            columns = (outcome.value("params"), bound, outcome.conclusive(bound))
            yield Comparison(case, i, actual[i], *(column[lanes] for column in columns))

    def _observed_cases(self, only: Container[str] | None, free_running: bool) -> Iterator[tuple[Case, Array]]:
        for case in self.cases:
            if (only is None or case.id in only) and (actual := self.observed(case)) is not None:
                yield case.free_running() if free_running else case, actual

    def is_near(
        self,
        dialect: Dialect,
        stepper: Stepper = equations.step,
        precision: Precision | None = None,
        free_running: bool = False,
        only: Container[str] | None = None,
    ) -> bool:
        """Most guesses miss the first cases by more than any bound, which is ten times cheaper to see."""
        precision = precision or self.subject.precision
        share = 4096 * precision.scalar.unit + 64 * precision.coarsest.unit
        for case, actual in islice(self._observed_cases(only, free_running), len(_FIRST)):
            for results, step in zip(actual, steps(case, dialect, FAST, stepper), strict=True):
                reach = share * (np.abs(step.old_params) + np.abs(step.update))
                if np.count_nonzero(np.abs(results[: case.lanes] - step.params) > reach) > case.lanes / 3:
                    return False
        return True

    def fit(
        self,
        dialect: Dialect,
        stepper: Stepper = equations.step,
        precision: Precision | None = None,
        leeway: float = 0.0,
        free_running: bool = False,
        only: Container[str] | None = None,
    ) -> float | None:
        """The mean error over the bound if every case agrees, else None. `leeway` is the share that may not."""
        if not self.is_near(dialect, stepper, precision, free_running, only):
            return None
        total = wrong = conclusive = 0
        shares = 0.0
        for case, actual in self._observed_cases(only, free_running):
            for comparison in self.compare(case, actual, dialect, stepper, precision):
                misfits = comparison.wrong
                total, wrong = total + WIDTH, wrong + int(misfits.sum())
                if wrong > leeway * (total + 10 * WIDTH):
                    return None
                counted = comparison.conclusive & ~misfits & (comparison.bound > 0)
                conclusive += int(counted.sum())
                shares += float((np.abs(comparison.actual - comparison.expected) / comparison.bound)[counted].sum())
        # A hypothesis that predicts little would fit anything.
        return shares / conclusive if conclusive > total / 3 and wrong <= leeway * total else None
