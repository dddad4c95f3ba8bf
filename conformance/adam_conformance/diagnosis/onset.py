"""From which step on a run goes wrong."""

from dataclasses import replace

import numpy as np

from adam_conformance.checks import plan_checks
from adam_conformance.checks.long_runs import MOST_WINDOWS, wake_up
from adam_conformance.checks.suite import Suite
from adam_conformance.diagnosis.fitting import Observations
from adam_conformance.diagnosis.ranges import BASE, distances
from adam_conformance.diagnosis.suspects import APPROXIMATE
from adam_conformance.judge import Failure, NotChecked
from adam_conformance.runner.results import Evidence, Finding, Result
from adam_conformance.scenarios.owners import Owner
from adam_oracle.formats import FLOAT32

# Finding the first wrong step takes a few real runs up to it.
_FURTHEST = 5000


def find(seen: Observations, failed: list[Result]) -> list[Finding]:
    if step := next((t for t, distance in enumerate(distances(seen, BASE), 1) if distance > 1), None):
        advice = "Look at how m, v and t are carried from step to step."
        return [_finding(Evidence(right_at=step - 1, step=step), advice)] if step > 1 else []
    # The base run got through its steps, so a failure as early as that is about the values, not about t.
    late = [r.evidence for r in failed if r.clause == Owner.LATE_T.clause and r.evidence.step > BASE.steps]
    if not late:
        return []
    first = _narrowed(seen.suite, min(late, key=lambda evidence: evidence.step))
    # A fast power's error creeps up with t. A right step just before a wrong one points elsewhere.
    creeping = not first.right_at and all(evidence.narrowly for evidence in (first, *late))
    if creeping and _pass_if_approximate(seen, failed):
        return [Finding("approximate-arithmetic", *APPROXIMATE)]
    advice = "Look for a counter in a narrow type, a count of calls, or a correction that is tabulated or cut off."
    return [_finding(first, advice + " If it uses a fast pow, try --adam-precision=approximate." * first.narrowly)]


def _pass_if_approximate(seen: Observations, failed: list[Result]) -> bool:
    precision = seen.subject.precision
    if precision.approximate or precision.params is not FLOAT32:
        return False
    lenient = replace(seen.subject, precision=replace(precision, approximate=True))
    try:
        lenient.connect()
        plan = plan_checks(suite := Suite(lenient))
        for result in failed:
            for check in plan.get(result.name, []):
                check.run(suite, replace(result, samples=[], evidence=Evidence()))
    except (Failure, NotChecked):
        return False
    return True


def _narrowed(suite: Suite, evidence: Evidence) -> Evidence:
    """Close the gap between a step that was right and one that was wrong, with betas chosen for that stretch."""
    gap = 0, evidence.step  # the long run's betas are too slow to see one step's difference this early
    while gap[0] + 1 < gap[1] <= _FURTHEST:
        starts = np.unique(np.linspace(max(gap[0], 1), gap[1], MOST_WINDOWS).round().astype(int)).tolist()
        try:
            wake_up(suite, starts, length=1)
        except Failure as failure:
            narrower = failure.evidence.right_at, failure.evidence.step
            if narrower[1] <= gap[1] and narrower[1] - narrower[0] < gap[1] - gap[0]:
                gap, evidence = narrower, failure.evidence
                continue
        break
    return evidence


def _finding(evidence: Evidence, advice: str) -> Finding:
    """An error that has only just left its bound may have begun earlier."""
    abrupt = evidence.right_at + 1 == evidence.step and not evidence.narrowly
    when = f"from step {evidence.step} on" if abrupt else f"by step {evidence.step}"
    return Finding("from-step", f"it is right at first, but wrong {when}", advice)
