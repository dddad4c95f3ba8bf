"""The caller owns the arrays: gradients come back untouched, and any buffer may be reused between steps."""

import math
from collections.abc import Iterator

import numpy as np

from adam_conformance.bench import Bench
from adam_conformance.checks.spread import LARGER_LIST, Spread, in_turn
from adam_conformance.checks.trial import Check, Trial, twist
from adam_conformance.outcomes import Failure
from adam_oracle.cases import Case, Inputs
from adam_oracle.catalogue import DYADIC, LANES
from adam_oracle.numbers import Array

OWN_PARAMS = (
    "it steps its own copy of the parameters, not the ones that it is given",
    "Read `params` in each step. If it keeps master weights, declare them: --adam-precision=master=float32.",
)


def checks(bench: Bench) -> Iterator[Check]:
    yield Check("read-only-gradients/unchanged", _unchanged)
    yield Check("read-only-gradients/buffers-reused", _gradient_buffers_reused)
    yield Check("isolation/shared-gradient", _shared_gradient)
    yield Check("caller-params/edited-in-place", _edited_in_place)
    yield Check("caller-params/one-element-changed", _one_element_changed)
    yield Check("caller-params/other-than-at-construction", _other_than_at_construction)


def _unchanged(trial: Trial) -> None:
    for id in (LANES.id, "gradient-range/mixed", "hyperparameter-range/beta1-zero"):
        spread = trial.spread(id, LARGER_LIST)
        driver, results = trial.start(spread), list[Array]()
        given: list[list[Array]] = []
        for i in range(len(spread.case.steps)):
            given.append(spread.grads(i))
            results = driver.step(given[i], spread.params(i, results))
            # Earlier gradients too: one may have become the optimizer's state.
            for j, grads in enumerate(given):
                for now, before in zip(grads, spread.grads(j), strict=True):
                    if now.tobytes() != before.tobytes():
                        at = int(np.argmax(now != before))
                        raise Failure(
                            f"step {i + 1} overwrote the gradient of step {j + 1}, with {spread.case.settings}\n"
                            f"  element {at} was {float(before.flat[at])!r} and is {float(now.flat[at])!r}"
                        ).showing(
                            "gradients-overwritten",
                            "the caller's gradients are overwritten",
                            "Work on a copy.",
                        )
            trial.judge(spread, i, results)


def _gradient_buffers_reused(trial: Trial) -> None:
    for id in (LANES.id, "hyperparameter-range/beta1-zero"):
        spread = trial.spread(id)
        trial.verify(spread)
        summary = "it relies on a gradient array staying as it was after the step"
        with twist("when the gradient's buffer is reused", "gradients-kept", summary, "Copy what you keep."):
            driver, results, (buffer,) = trial.start(spread), list[Array](), spread.grads(0)
            for i in range(len(spread.case.steps)):
                buffer[...] = spread.grads(i)[0]
                results = driver.step([buffer], spread.params(i, results))
                buffer[...] = np.nan
                trial.judge(spread, i, results)


def _shared_gradient(trial: Trial) -> None:
    """The gradient of a sum reaches both terms as one array."""
    trial.bench.require_own_memory()
    spread = trial.spread(trial.bench.vector(LANES.id).first(2))
    pair = Spread(spread.vector, spread.precision, spread.shapes * 2, np.tile(in_turn(spread.case.lanes), 2))
    trial.verify(pair)
    with twist(
        "when two tensors share a gradient array", "shared-gradient", "tensors that share a gradient array go wrong"
    ):
        driver, results = trial.start(pair), list[Array]()
        for i in range(2):
            results = driver.step(spread.grads(i) * 2, pair.params(i, results))
            trial.judge(pair, i, results)


def _edited_in_place(trial: Trial) -> None:
    trial.bench.require_caller_params()
    spread = trial.spread(LANES.id)
    trial.verify(spread)
    summary = "it relies on a parameter array staying as it was after the step"
    with twist("when the caller edits the result in place", "params-kept", summary, "Read the parameters anew."):
        results = spread.params(0)
        driver = trial.bench.start(spread.case.settings, results)
        for i in range(len(spread.case.steps)):
            buffer = results[0] if results[0].flags.writeable else results[0].copy()
            buffer[...] = spread.params(i)[0]
            results = driver.step(spread.grads(i), [buffer])
            trial.judge(spread, i, results)


def _one_element_changed(trial: Trial) -> None:
    """As pruning does. With zero gradients, every other element is handed back just as it was returned."""
    trial.bench.require_caller_params()
    steps = tuple(Inputs(DYADIC.lr, np.zeros(2), np.array([1.5, theta])) for theta in (1.5, 0.0))
    vector = trial.bench.solve(Case("caller-params/one-element-changed", "", DYADIC, steps))
    trial.verify(trial.spread(vector))
    lanes = np.zeros(sum(map(math.prod, LARGER_LIST)), np.intp)
    trial.verify(Spread(vector, trial.bench.precision, LARGER_LIST, lanes))
    lanes[-4002] = 1
    with twist("when the caller changes one element", "own-params-in-part", "a change to a few parameters is ignored"):
        trial.verify(Spread(vector, trial.bench.precision, LARGER_LIST, lanes))


def _other_than_at_construction(trial: Trial) -> None:
    trial.bench.require_caller_params()
    spread = trial.spread(trial.bench.vector(LANES.id).first(1))
    trial.verify(spread)
    with twist("when the constructor got other values", "own-params", *OWN_PARAMS):
        driver = trial.bench.start(spread.case.settings, [np.full_like(spread.params(0)[0], 3)])
        trial.judge(spread, 0, next(trial.steps(spread, driver)))
