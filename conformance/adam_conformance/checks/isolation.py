"""Nothing leaks between elements, tensors, live optimizers or runs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from adam_conformance.bench import WIDTH, Bench
from adam_conformance.checks.spread import LARGER_LIST, Spread, flatten
from adam_conformance.checks.trial import Check, Trial, twist
from adam_conformance.outcomes import Failure
from adam_oracle.catalogue import LANES, PLAIN_LANES
from adam_oracle.numbers import Array

_POISONS = {"nan": np.nan, "infinite": np.inf, "huge": 1e15}


def checks(bench: Bench) -> Iterator[Check]:
    some, whole_tensor = slice(3, None, 61), slice(WIDTH)
    for name in _POISONS:
        yield Check(f"isolation/{name}-gradient", partial(_poisoned, name, "gradient", some))
    yield Check("isolation/nan-parameter", partial(_poisoned, "nan", "parameter", some))
    yield Check("isolation/nan-tensor", partial(_poisoned, "nan", "gradient", whole_tensor))
    yield Check("isolation/live-optimizers", _live_optimizers)
    yield Check("determinism/same-run-twice", _same_run_twice)


def poisoned_run(trial: Trial, spread: Spread, victim: str, where: Array, value: float, at: int) -> list[list[Array]]:
    """The results of each step, with `value` put in the marked elements at step `at`."""
    driver, history = trial.start(spread), list[list[Array]]()
    for i in range(len(spread.case.steps)):
        inputs = {"gradient": spread.grads(i), "parameter": spread.params(i, history[-1] if i else ())}
        if i == at:
            for tensor, (start, stop) in zip(inputs[victim], spread.spans, strict=True):
                tensor.reshape(-1)[where[start:stop]] = value
        history.append([array.copy() for array in driver.step(inputs["gradient"], inputs["parameter"])])
    return history


def _poisoned(poison: str, victim: str, elements: slice, trial: Trial) -> None:
    bench = trial.bench
    if victim == "parameter":
        bench.require_caller_params()
    spread = trial.spread(LANES.id, LARGER_LIST)
    clean = trial.play(spread)
    where = np.zeros(spread.size, bool)
    where[elements] = True
    value = min(_POISONS[poison], bench.precision.grads.largest) if poison == "huge" else _POISONS[poison]
    context = f"a {poison.replace('nan', 'NaN')} {victim}".replace("a inf", "an inf")
    neighbours = "other tensors" if elements.step is None else "other elements"
    with twist(f"after {context} elsewhere", "leak-between-elements", f"{context} changes {neighbours}"):
        history = poisoned_run(trial, spread, victim, where, value, at=1)
        for i, results in enumerate(history):
            trial.judge(spread, i, results, spare=where if i else None)
        recorded = np.array([flatten(results) for results in history])
        if not bench.precision.stochastic:
            trial.require_equal(clean[:, ~where], recorded[:, ~where], ("clean", "poisoned"), f"Beside {context}")
    if poison == "nan" and not np.isnan(recorded[1, where]).all():
        failure = Failure(f"{context} at step 2 does not show in its own element, so a diverged run looks sound")
        raise failure.showing("nan-hidden", f"{context} is hidden")


def _live_optimizers(trial: Trial) -> None:
    spreads = [trial.spread(id) for id in (LANES.id, "update/dyadic", PLAIN_LANES.id)]
    for spread in spreads:
        trial.verify(spread)
    summary = "optimizers that are alive together affect each other"
    with twist(
        "beside other live optimizers",
        "leak-between-optimizers",
        summary,
        "Look for static or class-level data.",
    ):
        # Each is built at its first turn, so after the ones before it have taken a step.
        runs = [trial.steps(spread) for spread in spreads]
        for i in range(LANES.steps):
            for spread, run in zip(spreads, runs, strict=True):
                trial.judge(spread, i, next(run))


def _same_run_twice(trial: Trial) -> None:
    trial.bench.require_exact_bits()
    spread = trial.spread(LANES.id, LARGER_LIST)
    first, *others = (trial.record(spread) for _ in range(3))
    advice = "Look for state that outlives its optimizer, memory that is not initialised, or randomness."
    with twist("", "not-repeatable", "two new optimizers give different results for the same run", advice):
        for other in others:
            if not np.array_equal(first, other, equal_nan=True):
                trial.require_equal(first, other, ("first run", "later run"), "In the same run twice")
    for i, results in enumerate(first):
        trial.judge(spread, i, np.split(results, [WIDTH]))
