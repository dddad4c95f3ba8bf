"""Results that no equations fit, because they are NaN, never move, or come from quantised state."""

import math
from dataclasses import replace

import numpy as np

from adam_conformance.checks.vectors import record
from adam_conformance.diagnosis import neighbours
from adam_conformance.diagnosis.fitting import Observations
from adam_conformance.runner.results import Finding
from adam_conformance.scenarios.sweeps import TALL
from adam_conformance.scenarios.tiling import Tiling, scrambled


def find(seen: Observations) -> Finding | None:
    results = [seen.observed(case) for case in seen.cases[:3]]
    if all(recorded is not None and np.isnan(recorded).all() for recorded in results):
        return Finding("all-nan", "every result is NaN", "Look for a division by 1-β^t at t = 0, or for 0/0.")
    return _beta_rounds_to_one(seen) or _epsilon_rounds_to_zero(seen) or _quantised_state(seen)


def _quantised_state(seen: Observations) -> Finding | None:
    """State scaled by blocks: a few large gradients change nothing else in their step, but most in the next."""
    if seen.subject.precision.quantised:
        return None
    vector = seen.suite.vector("bias-correction/short-memories").first(3)
    case, size = vector.case, math.prod(TALL)
    lanes = np.resize(scrambled(case.lanes - 1), size)
    others = np.arange(size) % 61 != 3
    tiling = Tiling([TALL], np.where(others, lanes, case.lanes - 1))
    spiked = case.steps[0]._replace(grads=np.append(case.steps[0].grads[:-1], 200.0))
    clean, disturbed = (
        record(seen.subject, each, tiling).astype(np.float64)[:, others]
        for each in (case, replace(case, steps=(spiked, *case.steps[1:])))
    )
    changed = (clean != disturbed).mean(axis=1)
    errors = np.abs(clean / vector.expected["params"].nearest[:, lanes[others]] - 1)[1:]
    if seen.subject.precision.stochastic or changed[0] or changed[1] < 0.5 or not 1e-4 < np.median(errors) < 0.5:
        return None
    if neighbours.find(seen):  # StableAdamW, too, lets a few large gradients change the next step of all
        return None
    summary = "the state is quantised in blocks, as in 8-bit optimizers, and that has not been declared"
    measured = f"measured error of the update: {np.median(errors):.2%} typical, {errors.max():.2%} at worst"
    return Finding("quantised-state", summary, "If it is intended, pass --adam-precision=quantised.", measured)


def _beta_rounds_to_one(seen: Observations) -> Finding | None:
    case, format = seen.suite.cases["accuracy/default-betas"], seen.subject.precision.params
    beta1, beta2 = case.settings.betas
    recorded = seen.observed(case)
    if format.round(beta2) < 1 or recorded is None or np.any(np.isfinite(recorded) & (recorded != 0)):
        return None
    # The control: the nearest β₂ that the format can hold.
    control = seen.run(replace(case, settings=case.settings._replace(betas=(beta1, 1 - format.unit))))
    if not (np.isfinite(control) & (control != 0)).all():
        return None
    effect = "θ never moves" if np.isfinite(recorded).all() else "θ becomes NaN"
    summary = f"β₂ = {beta2:g} rounds to 1 in {format.name}, so 1-β₂^t is 0 and {effect}"
    return Finding("narrowed-betas", summary, "Form 1-β and 1-β^t in float32.")


def _epsilon_rounds_to_zero(seen: Observations) -> Finding | None:
    case, format = seen.suite.cases["zero-gradient/at-rest"], seen.subject.precision.params
    eps, recorded = case.settings.eps, seen.observed(case)
    if not eps or format.round(eps) or recorded is None or not np.isnan(recorded).all():
        return None
    if np.isnan(seen.run(replace(case, settings=case.settings._replace(eps=2.0**-8)))).any():
        return None
    summary = f"ε = {eps:g} rounds to 0 in {format.name}, so a zero gradient gives 0/0"
    example = f"g=0 ε={eps:g}, step 1: expected θ unchanged, got NaN"
    return Finding("epsilon-underflows", summary, "Form the denominator in float32.", example)
