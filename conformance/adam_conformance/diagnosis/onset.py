"""From which step on a run goes wrong."""

from dataclasses import replace
from typing import Any

import numpy as np

from adam_conformance.checks import plan_checks
from adam_conformance.checks.long_runs import MOST_WINDOWS, wake_up
from adam_conformance.checks.trial import Trial
from adam_conformance.diagnosis.conditions import BASE, distances
from adam_conformance.diagnosis.fitting import Observations
from adam_conformance.diagnosis.suspects import APPROXIMATE
from adam_conformance.outcomes import Failure
from adam_conformance.results import Finding, Result
from adam_oracle.formats import FLOAT32

# Finding the first wrong step takes a few real runs up to it.
_FURTHEST = 5000


def find(seen: Observations, failed: list[Result]) -> Finding | None:
    if step := next((t for t, distance in enumerate(distances(seen, BASE), 1) if distance > 1), None):
        advice = "Look at how m, v and t are carried from step to step."
        return _finding({"right_at": step - 1, "step": step}, advice) if step > 1 else None
    late = [result.evidence for result in failed if result.clause == "step-count" and "step" in result.evidence]
    # The base run got through its steps, so a failure as early as that is about the values, not about t.
    late = [evidence for evidence in late if evidence["step"] > BASE.steps]
    if not late:
        return None
    first = _narrowed(seen, min(late, key=lambda evidence: evidence["step"]))
    # A fast power's error creeps up with t. A right step just before a wrong one points elsewhere.
    creeping = not first.get("right_at") and all(evidence.get("narrowly") for evidence in (first, *late))
    if creeping and _pass_if_approximate(seen, failed):
        return Finding("approximate-arithmetic", *APPROXIMATE)
    advice = "Look for a counter in a narrow type, a correction that is tabulated or cut off, or a clamped β."
    if first.get("narrowly"):
        advice += " If it uses a fast pow, try --adam-precision=approximate."
    return _finding(first, advice)


def _pass_if_approximate(seen: Observations, failed: list[Result]) -> bool:
    precision, names = seen.bench.precision, {result.name for result in failed}
    if precision.approximate or precision.params is not FLOAT32:
        return False
    lenient = replace(seen.bench, precision=replace(precision, approximate=True))
    try:
        lenient.connect()
        for check in plan_checks(lenient):
            if check.id in names:
                seen.budget.check()
                check.run(Trial(lenient))
    except Failure:
        return False
    return True


def _narrowed(seen: Observations, evidence: dict[str, Any]) -> dict[str, Any]:
    """Close the gap between a step that was right and one that was wrong, with betas chosen for that stretch."""
    gap = 0, evidence["step"]  # the long run's betas are too slow to see one step's difference this early
    while gap[0] + 1 < gap[1] <= _FURTHEST and seen.budget.left > 0.3:
        starts = np.unique(np.linspace(max(gap[0], 1), gap[1], MOST_WINDOWS).round().astype(int)).tolist()
        try:
            wake_up(Trial(seen.bench), starts, length=1)
        except Failure as failure:
            narrower = failure.evidence["right_at"], failure.evidence["step"]
            if narrower != gap and narrower[1] <= gap[1]:
                gap, evidence = narrower, failure.evidence
                continue
        break
    return evidence


def _finding(evidence: dict[str, Any], advice: str) -> Finding:
    """An error that has only just left its bound may have begun earlier."""
    abrupt = evidence.get("right_at", 0) + 1 == evidence["step"] and not evidence.get("narrowly")
    when = f"from step {evidence['step']} on" if abrupt else f"by step {evidence['step']}"
    return Finding("from-step", f"it is right at first, but wrong {when}", advice)
