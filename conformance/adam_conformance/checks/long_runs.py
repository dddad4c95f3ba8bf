"""Runs long enough to expose a narrow counter, a count of calls, or a correction that is tabulated or cut off."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from adam_conformance.adapter import Ability, Trait
from adam_conformance.adapters.subject import WIDTH, Subject
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.checks.vectors import in_turn, judge, verify
from adam_conformance.judge import Blocked, Failure
from adam_conformance.runner.results import Finding, Result
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.survey import applies
from adam_oracle.cases import Case, Inputs, Start
from adam_oracle.catalogue import DYADIC, STEADY, slow_betas
from adam_oracle.formats import FLOAT16
from adam_oracle.numbers import Array

STEADY_STEPS = 2100
# The first step of each window of four, in runs that each get betas to suit their length. 70,000 is far enough past
# 2^16 to show a counter that saturates. 159, 4,103 and 12,499 end a round stretch, to show a stale correction.
_NEAR = (127, 159, 255)
_MIDDLE = (511, 999, 2047, 4095, 4103)
_FAR = (8191, 9999, 12499, 16383, 32767, 49999, 65535, 70000)
_PAST_BFLOAT16 = 400
_DEEP = (99999, 131071, 200000)
# With m̂ = g·(1-β₁)/(1-β₁^t), the first is far below ε and feels only that correction. The second feels both.
_WAKING = np.array([0.75 / 64, -48.0])
_WAKING_IN_FLOAT16 = np.array([0.75, -48.0])  # where (1-β₁)·g would otherwise underflow
MOST_WINDOWS = (WIDTH - 1) // len(_WAKING)


def checks(suite: Suite) -> Iterator[Check]:
    yield Check("step-count/long-run", _long_run)
    if suite.subject.quick:
        return
    yield Check(STEADY.id, _steady)
    if applies(Owner.DEFAULT_DTYPE, suite.subject):
        yield Check(Owner.DEFAULT_DTYPE.value, _counts_under_bfloat16)


def _counts_under_bfloat16(suite: Suite, result: Result) -> None:
    """A counter that takes the default dtype stops at 256."""
    suite.survey.require_met(Owner.DEFAULT_DTYPE)
    suite.survey.pass_blame(Owner.DEFAULT_DTYPE, Owner.DEFAULT_DTYPE)
    subject = suite.subject.built_by(partial(suite.subject.build, default_dtype="bfloat16"))
    try:
        wake_up(suite, (_PAST_BFLOAT16,), 4, result, subject)
    except Failure as failure:
        try:
            wake_up(suite, (_PAST_BFLOAT16,), 4)
        except Failure:
            raise Blocked("step-count") from None
        summary = (
            f"θ is wrong at step {_PAST_BFLOAT16} when the global default dtype is bfloat16, and right without that"
        )
        raise failure.caused_by(
            Finding("default-dtype", summary, "In bfloat16 a counter stops at 256: give t a dtype.")
        ) from None


def _steady(suite: Suite, result: Result) -> None:
    """Real steps, also where t can be set: code may count its calls apart from t."""
    suite.control()
    last_period = STEADY.steps - STEADY.period
    later = (last_period + i % STEADY.period for i in range(STEADY_STEPS - STEADY.steps))
    vector = suite.vector(STEADY.id).at_steps([*range(STEADY.steps), *later])
    if suite.subject.unmet(Trait.OWNS_PARAMS):  # θ cannot be set, so the results do not repeat
        vector = suite.solve_in_float64(vector.case)
    verify(suite.subject, vector, result)


def _long_run(suite: Suite, result: Result) -> None:
    subject = suite.subject
    suite.control()
    can_jump = not (subject.unmet(Ability.SET_STATE) or subject.deep)
    for starts in [_NEAR] if can_jump or subject.quick else [_NEAR, _MIDDLE, _FAR + _DEEP if subject.deep else _FAR]:
        wake_up(suite, starts, 4, result)


def wake_up(
    suite: Suite, starts: Sequence[int], length: int, result: Result | None = None, subject: Subject | None = None
) -> None:
    """One run, in which a pair of elements gets its first gradients at each of `starts`.

    Until then its m and v are exactly zero, so the oracle skips those steps, and no error has built up
    to hide a wrong correction. The last element always has a gradient, so that no step can be skipped.
    """
    subject, pair = subject or suite.subject, len(_WAKING)
    if is_audited := subject.quantises([(WIDTH,)]):
        subject = subject.audited(result.count if result else lambda conclusive, judged: None)
    settings = DYADIC._replace(betas=slow_betas(starts[-1], subject.precision), eps=2.0**-4)
    gradients = _WAKING_IN_FLOAT16 if subject.precision.coarsest.largest <= FLOAT16.largest else _WAKING
    window = (Inputs(settings.lr, gradients, np.zeros(pair)),) * length

    def grads(waking: slice | None = None) -> list[Array]:
        values = np.zeros(WIDTH, subject.precision.grads.dtype)
        values[-1] = 1
        if waking:
            values[waking] = gradients
        return [values]

    def next_params() -> list[Array]:
        return [params[0].copy() if subject.unmet(Trait.OWNS_PARAMS) else np.zeros_like(params[0])]

    params = [np.zeros(WIDTH, subject.precision.params.dtype)]
    driver, taken = subject.start(settings, [params[0].copy()]), 0
    for number, start in enumerate(starts):
        waking, recorded = slice(number * pair, (number + 1) * pair), []
        vector = suite.solve_in_float64(Case("step-count/long-run", "", settings, window, Start(start - 1)))
        try:
            params = driver.repeat(grads(), next_params(), start - 1 - taken)
            if not np.isfinite(params[0].astype(np.float64)).all():
                raise Failure(f"θ is not finite after step {start - 1}, with {settings}")
            for _ in range(length):
                params = driver.step(grads(waking), next_params())
                recorded.append(params[0][waking].copy())
            if not is_audited:
                judge(subject, vector, in_turn(pair, ((pair,),)), np.array(recorded), result)
        except Failure as failure:
            evidence = failure.evidence
            evidence.step, evidence.right_at = evidence.step or start + len(recorded), evidence.right_at or taken
            raise
        taken = start - 1 + length
