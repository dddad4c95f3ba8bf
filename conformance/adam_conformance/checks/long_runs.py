"""Runs long enough to expose a narrow counter, or a correction that is tabulated or cut off."""

from collections.abc import Iterator, Sequence

import numpy as np

from adam_conformance.bench import WIDTH, Bench
from adam_conformance.checks.trial import Check, Trial
from adam_conformance.outcomes import Failure
from adam_oracle.cases import Case, Inputs, Start
from adam_oracle.catalogue import DYADIC, LANES, STEADY, slow_betas
from adam_oracle.numbers import Array

# The first step of each window of four, in runs that each get betas to suit their length. 70,000 is far enough past
# 2^16 to show a counter that saturates. 159, 4,103 and 12,499 end a round stretch, to show a stale correction.
_NEAR = (127, 159, 255)
_MIDDLE = (511, 999, 2047, 4095, 4103)
_FAR = (8191, 9999, 12499, 16383, 32767, 49999, 65535, 70000)
_DEEP = (99999, 131071, 200000)
# With m̂ = g·(1-β₁)/(1-β₁^t), the first is far below ε and feels only that correction. The second feels both.
_WAKING = np.array([0.75, -48.0])
MOST_WINDOWS = (WIDTH - 1) // len(_WAKING)


def checks(bench: Bench) -> Iterator[Check]:
    yield Check(STEADY.id, _steady)
    yield Check("step-count/long-run", _long_run)


def _can_jump(bench: Bench) -> bool:
    return "set_state" in bench.abilities and not bench.deep


def _steady(trial: Trial) -> None:
    vector = trial.bench.vector(STEADY.id)
    if not trial.bench.owns_params:
        more = (300 if _can_jump(trial.bench) else 2200) - STEADY.steps
        last_period = STEADY.steps - STEADY.period
        vector = vector.at_steps([*range(STEADY.steps), *(last_period + i % STEADY.period for i in range(more))])
    trial.verify(trial.spread(vector))


def _long_run(trial: Trial) -> None:
    bench = trial.bench
    trial.verify(trial.spread(LANES.id))  # no need to wait for what fails at once
    for starts in [_NEAR] if _can_jump(bench) else [_NEAR, _MIDDLE, _FAR + _DEEP if bench.deep else _FAR]:
        wake_up(trial, starts, length=4)


def wake_up(trial: Trial, starts: Sequence[int], length: int) -> None:
    """One run, in which a pair of elements gets its first gradients at each of `starts`.

    Until then its m and v are exactly zero, so the oracle skips those steps, and no error has built up
    to hide a wrong correction. The last element always has a gradient, so that no step can be skipped.
    """
    bench, pair = trial.bench, len(_WAKING)
    settings = DYADIC._replace(betas=slow_betas(starts[-1], bench.precision), eps=2.0**-4)
    window = (Inputs(settings.lr, _WAKING, np.zeros(pair)),) * length

    def grads(waking: slice | None = None) -> list[Array]:
        values = np.zeros(WIDTH, bench.precision.grads.dtype)
        values[-1] = 1
        if waking:
            values[waking] = _WAKING
        return [values]

    def next_params() -> list[Array]:
        return [params[0].copy() if bench.owns_params else np.zeros_like(params[0])]

    params = [np.zeros(WIDTH, bench.precision.params.dtype)]
    driver, taken, right_at = bench.start(settings, [params[0].copy()]), 0, 0
    for number, start in enumerate(starts):
        waking = slice(number * pair, (number + 1) * pair)
        vector = bench.solve(Case("step-count/long-run", "", settings, window, Start(start - 1)))
        spread = trial.spread(vector)
        try:
            params = driver.repeat(grads(), next_params(), start - 1 - taken)
            if not np.isfinite(params[0].astype(np.float64)).all():
                raise Failure(f"θ is not finite after step {start - 1}, with {settings}", step=start - 1)
            for i in range(length):
                params = driver.step(grads(waking), next_params())
                trial.judge(spread, i, [np.resize(params[0][waking], WIDTH)])
                right_at = start + i
        except Failure as failure:
            failure.evidence |= {"right_at": right_at, "step": failure.evidence.get("step", start + length)}
            raise
        taken = start - 1 + length
