"""Causes that the checks themselves have isolated, by failing with a twist and passing without it."""

import re
from collections.abc import Sequence

import numpy as np

from adam_conformance.bench import WIDTH, Bench
from adam_conformance.checks.isolation import poisoned_run
from adam_conformance.checks.spread import LARGER_LIST, flatten
from adam_conformance.checks.trial import Trial
from adam_conformance.outcomes import Failure
from adam_conformance.results import Finding, Result


def patterns(failed: Sequence[Result]) -> list[Finding]:
    found: dict[str, Finding] = {}
    sides: dict[str, list[str]] = {}
    for evidence in (result.evidence for result in failed):
        if "pattern" in evidence:
            found.setdefault(evidence["pattern"][0], Finding(*evidence["pattern"]))
        elif "layouts" in evidence:
            sides[evidence["layouts"][0]] = evidence["layouts"][1]
    if sides:
        alone = {side: layouts for side, layouts in sides.items() if " and " not in side} or sides
        cases = (f"the {side} is {_kinds(layouts)}" for side, layouts in alone.items())
        advice = "Follow the strides, or copy to contiguous memory and back."
        found["layout"] = Finding("layout", f"the results are wrong only when {', or '.join(cases)}", advice)
    return list(found.values())


def _kinds(layouts: list[str]) -> str:
    short = (
        name.partition(" ")[0] if name.startswith(("transposed", "sliced", "broadcast")) else name for name in layouts
    )
    return " or ".join(dict.fromkeys(short))


def overriding(failed: Sequence[Result]) -> Finding | None:
    for result in failed:
        if result.evidence.get("broken"):
            advice = "Nothing else can be judged until this is mended."
            return Finding("broken-adapter", result.evidence.get("crash", "the adapter is broken"), advice)
    return next((finding for finding in patterns(failed) if finding.id in ("not-repeatable", "own-params")), None)


def crash(failed: Sequence[Result]) -> Finding | None:
    """Only where every failure is the same crash: otherwise it would pass for the cause of the rest."""
    kinds = {re.sub(r"[-+.\de]*\d", "", result.evidence.get("crash", "")) for result in failed}
    if len(kinds) > 1 or "" in kinds or any("pattern" in r.evidence or "layouts" in r.evidence for r in failed):
        return None
    others = f" and {len(failed) - 1} more checks" if len(failed) > 1 else ""
    return Finding("crash", f"in {failed[0].name}{others}, {failed[0].evidence['crash'].rstrip('.')}")


def quantised_state(bench: Bench) -> Finding | None:
    """State scaled by blocks: a few large gradients change nothing else in their step, but most in the next."""
    trial = Trial(bench)
    spread = trial.spread(bench.vector("bias-correction/short-memories").first(3), LARGER_LIST)
    where = np.arange(spread.size) % 61 == 3
    try:
        clean = trial.record(spread).astype(np.float64)
        disturbed = np.array([flatten(step) for step in poisoned_run(trial, spread, "gradient", where, 200.0, at=0)])
    except Failure:
        return None
    changed = (clean != disturbed)[:, WIDTH:][:, ~where[WIDTH:]].mean(axis=1)
    exact = np.array(
        [flatten(spread.tensors(row, np.dtype(float))) for row in spread.vector.expected["params"].nearest]
    )
    errors = np.abs(clean / exact - 1)[1:, WIDTH:]
    if bench.precision.stochastic or changed[0] or changed[1] < 0.5 or not 1e-4 < np.median(errors) < 0.2:
        return None
    summary = "the state is quantised in blocks, as in 8-bit optimizers, which is outside the error model"
    measured = f"measured error of the update: {np.median(errors):.2%} typical, {errors.max():.2%} at worst"
    return Finding("quantised-state", summary, "No pass can be given. Gate its 32-bit path instead.", measured)
