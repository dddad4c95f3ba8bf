"""Absent gradients. The other tensors must not notice; the tensor itself should wait."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from adam_conformance.bench import Bench
from adam_conformance.checks.trial import Check, Trial, twist
from adam_conformance.outcomes import Failure
from adam_oracle.catalogue import LANES
from adam_oracle.numbers import Array

# For each tensor, the steps at which it has no gradient.
_ABSENCES = ((0,), (), (1, 2), (), (1,))
_STEPS = LANES.steps


def checks(bench: Bench) -> Iterator[Check]:
    yield Check("isolation/beside-absent-gradients", _others_unaffected)
    yield Check("absent-gradients/skipped", partial(_run, True))


def _others_unaffected(trial: Trial) -> None:
    trial.bench.require("absent_gradients")
    _run(False, trial, absences=((),) * len(_ABSENCES))
    summary = "an absent gradient disturbs the other tensors"
    with twist("beside an absent gradient", "absent-gradients", summary, "Look state up by tensor, not by position."):
        _run(False, trial)


def _run(judge_absent: bool, trial: Trial, absences: tuple[tuple[int, ...], ...] = _ABSENCES) -> None:
    bench = trial.bench
    bench.require("absent_gradients")
    vector = bench.vector(LANES.id)
    # The lanes in another order for each tensor, so that mixing up their states shows.
    lanes = np.arange(vector.case.lanes)
    spreads = [trial.spread(vector.select(np.roll(lanes, n))) for n in range(len(absences))]
    results: list[Array] = [spread.params(0)[0] for spread in spreads]
    driver = bench.start(vector.case.settings, [array.copy() for array in results])
    taken = [0] * len(spreads)
    for step in range(_STEPS):
        before = [spread.params(i, [result])[0] for spread, i, result in zip(spreads, taken, results, strict=True)]
        grads = [None if step in a else s.grads(i)[0] for s, i, a in zip(spreads, taken, absences, strict=True)]
        results = driver.step(grads, [array.copy() for array in before])
        for n, spread in enumerate(spreads):
            if grads[n] is None:
                if judge_absent and not np.array_equal(results[n], before[n]):
                    raise Failure("a tensor moves or decays in a step in which it has no gradient")
                continue
            try:
                if judge_absent == bool(absences[n]):
                    trial.judge(spread, taken[n], [results[n]])
            except Failure:
                if judge_absent:
                    raise Failure(
                        "a tensor is wrong after a step without its gradient, as if that step counted"
                    ) from None
                raise
            taken[n] += 1
