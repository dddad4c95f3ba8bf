"""Results that no equations fit, because they are NaN or never move."""

from dataclasses import replace

import numpy as np

from adam_conformance.diagnosis.fitting import Observations
from adam_conformance.results import Finding


def find(seen: Observations) -> Finding | None:
    results = [seen.observed(case) for case in seen.cases[:3]]
    if all(recorded is not None and np.isnan(recorded).all() for recorded in results):
        return Finding("all-nan", "every result is NaN", "Look for a division by 1-β^t at t = 0, or for 0/0.")
    return _beta_rounds_to_one(seen) or _epsilon_rounds_to_zero(seen)


def nan_at_zero_lr(seen: Observations) -> Finding | None:
    """This leaves the other results as they are, so the search goes on without the cases that have α = 0."""
    frozen, control = (
        seen.observed(seen.bench.cases[id]) for id in ("hyperparameter-range/lr-zero", "zero-gradient/at-rest")
    )
    if frozen is None or control is None or np.isnan(control).any() or not np.isnan(frozen).any():
        return None
    seen.cases = [case for case in seen.cases if all(inputs.lr for inputs in case.steps)]
    where = "" if np.isnan(frozen).all() else " for some elements, such as those with no gradient yet"
    return Finding("nan-at-zero-lr", f"α = 0 gives NaN{where}", "Do not divide by the step size.")


def _beta_rounds_to_one(seen: Observations) -> Finding | None:
    case, format = seen.bench.cases["accuracy/default-betas"], seen.bench.precision.params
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
    case, format = seen.bench.cases["zero-gradient/at-rest"], seen.bench.precision.params
    eps, recorded = case.settings.eps, seen.observed(case)
    if not eps or format.round(eps) or recorded is None or not np.isnan(recorded).all():
        return None
    if np.isnan(seen.run(replace(case, settings=case.settings._replace(eps=2.0**-8)))).any():
        return None
    summary = f"ε = {eps:g} rounds to 0 in {format.name}, so a zero gradient gives 0/0"
    example = f"g=0 ε={eps:g}, step 1: expected θ unchanged, got NaN"
    return Finding("epsilon-underflows", summary, "Form the denominator in float32.", example)
