"""From which step on a run goes wrong."""

from dataclasses import replace

import numpy as np

from adam_conformance.checks import plan_checks
from adam_conformance.checks.long_runs import MOST_WINDOWS, wake_up
from adam_conformance.checks.trial import Trial
from adam_conformance.diagnosis.conditions import BASE, first_wrong_step
from adam_conformance.diagnosis.fitting import Observations
from adam_conformance.diagnosis.suspects import APPROXIMATE
from adam_conformance.outcomes import Failure
from adam_conformance.results import Finding, Result
from adam_oracle.catalogue import JUMPS
from adam_oracle.formats import FLOAT32

# Finding the first wrong step takes a few real runs up to it.
_FURTHEST = 5000


def find(seen: Observations, failed: list[Result]) -> Finding | None:
    if (step := first_wrong_step(seen, BASE)) is not None:
        return _finding(step - 1, step, "Look at how m, v and t are carried from step to step.") if step > 1 else None
    late = [result.evidence for result in failed if result.clause == "step-count" and "step" in result.evidence]
    if not late:
        return None
    first = min(late, key=lambda evidence: evidence["step"])
    # A fast power's error grows in proportion to t, as the bound does, so it shows in the first late window.
    from_the_start = first["step"] < JUMPS[0] and all(evidence.get("narrowly") for evidence in late)
    if from_the_start and _pass_if_approximate(seen, failed):
        return Finding("approximate-arithmetic", *APPROXIMATE)
    advice = "Look for a counter in a narrow type, a correction that is tabulated or cut off, or a clamped β."
    return _finding(*_narrowed(seen, first.get("right_at", 0), first["step"]), advice)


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


def _narrowed(seen: Observations, right_at: int, wrong_at: int) -> tuple[int, int]:
    """Close the gap between a step that was right and one that was wrong, with betas chosen for that stretch."""
    if wrong_at > _FURTHEST:
        return right_at, wrong_at
    gap, right_at = (right_at, wrong_at), 0  # the long run's betas are too slow to see one step this early
    while right_at + 1 < wrong_at and seen.budget.left > 0.3:
        starts = np.unique(np.linspace(max(right_at, 1), wrong_at, MOST_WINDOWS).round().astype(int)).tolist()
        try:
            wake_up(Trial(seen.bench), starts, length=1)
        except Failure as failure:
            narrower = failure.evidence["right_at"], min(failure.evidence["step"], wrong_at)
            if narrower != (right_at, wrong_at):
                gap = right_at, wrong_at = narrower
                continue
        break
    return gap


def _finding(right_at: int, wrong_at: int, advice: str) -> Finding:
    when = f"from step {wrong_at} on" if right_at + 1 == wrong_at else f"by step {wrong_at}"
    return Finding("from-step", f"it is right at first, but wrong {when}", advice)
