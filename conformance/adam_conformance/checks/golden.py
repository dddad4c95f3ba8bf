"""The golden vectors, one check each."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from adam_conformance.bench import Bench
from adam_conformance.checks.mismatch import bounds_away
from adam_conformance.checks.spread import Spread, flatten
from adam_conformance.checks.trial import Check, Trial
from adam_conformance.outcomes import Failure
from adam_oracle.catalogue import STEADY
from adam_oracle.numbers import EXACT, Array

# Bare updates from gradients of one sign, where no cancellation inflates a relative error.
_MEASURED = ("accuracy/", "update/first-step")
_WITH_STATE = (
    "update/defaults",
    "update/dyadic",
    "update/lanes",
    "accuracy/beta2-four-nines",
    "step-count/jump-to-65536",
)


def checks(bench: Bench) -> Iterator[Check]:
    yield from (Check(id, partial(_vector, id)) for id in bench.cases if id != STEADY.id)
    yield Check("moments/exposed-state", _exposed_state)


def _vector(id: str, trial: Trial) -> None:
    if id in ("caller-params/changed", "caller-params/nudged"):
        trial.bench.require_caller_params()
    spread = trial.spread(id)
    recorded = trial.bench.observed[id] = trial.record(spread)
    _measure(trial, spread, recorded[:, : spread.case.lanes].astype(np.float64))
    for i, results in enumerate(recorded):
        trial.judge(spread, i, [results])


def _measure(trial: Trial, spread: Spread, actual: Array) -> None:
    if any(inputs.params is None or inputs.params.any() for inputs in spread.case.steps):
        return  # the parameter's own rounding would hide the update's error
    exact, nearest, lo, hi = spread.vector.expected["params"]
    counted = spread.vector.conclusive & np.isfinite(actual) & (nearest != 0)
    roundoff = np.abs(nearest) * trial.bench.precision.params.unit
    shares = bounds_away(actual, nearest, lo, hi, roundoff)[counted]
    trial.result.share_of_bound = float(shares[np.isfinite(shares)].max(initial=0))
    if not spread.case.id.startswith(_MEASURED):
        return
    for step, lane in np.argwhere(counted):
        error = abs(float(EXACT.scalar(exact[step, lane]) - actual[step, lane])) / roundoff[step, lane]
        bound = (hi[step, lane] - lo[step, lane]) / 2 / roundoff[step, lane]
        sample = (step + 1, abs(spread.case.steps[step].grads[lane]), error, bound)
        if np.isfinite(error):
            trial.result.samples.append([float(f"{number:.4g}") for number in sample])


def _exposed_state(trial: Trial) -> None:
    bench = trial.bench
    bench.require("get_state")
    for id in _WITH_STATE:
        if id not in bench.cases or not bench.can_run(bench.cases[id]):
            continue
        spread = trial.spread(id)
        driver = trial.start(spread)
        for i, results in enumerate(trial.steps(spread, driver)):
            trial.judge(spread, i, results)
            t, moments = driver.state()
            try:
                if t != spread.case.start.t + i + 1:
                    raise Failure(f"get_state gives t = {t} after step {spread.case.start.t + i + 1}")
                for name, tensors in moments.items():
                    trial.judge(spread, i, [flatten(tensors).astype(np.float64)], name)
            except Failure as failure:
                advice = "get_state must give the steps taken, and m and v before correction; or leave it out."
                raise failure.showing("exposed-state", "the exposed state is wrong where θ is right", advice) from None
