"""Changes smaller than a parameter's last digit: kept by wider storage, or on average by stochastic rounding."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from adam_conformance.adapters.subject import Subject
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.checks.vectors import in_turn, record, verify
from adam_conformance.judge import Failure, Mismatch, NotChecked, comparable
from adam_conformance.runner.results import Finding, Result
from adam_oracle.cases import Case, Inputs
from adam_oracle.catalogue import LANES
from adam_oracle.equations import Settings
from adam_oracle.numbers import FAST, Array
from adam_oracle.solve import trajectory

_MEMORYLESS = Settings(betas=(0.0, 0.0), eps=2.0**-10)
_ACCUMULATED_STEPS = 128

# The whole gate's chance of failing a right implementation is below this, by the union bound over at most 100 tests.
FALSE_ALARM_RATE = 1e-9
_LOG_ODDS = math.log(2 * 100 / FALSE_ALARM_RATE)
_STEPS, _TENSORS, _SIZE = 4, 2, 8192
_DRAWS = _STEPS * _TENSORS * _SIZE


def checks(suite: Suite) -> Iterator[Check]:
    subject = suite.subject
    if min(subject.precision.m.unit, subject.precision.v.unit) < subject.precision.params.unit:
        yield Check("accuracy/wide-state", _wide_state)
    if subject.precision.owns_params:
        yield Check("accumulation/small-updates", partial(_accumulates, "updates"))
        yield Check("accumulation/small-decay", partial(_accumulates, "decay"))
    if subject.precision.stochastic:
        yield Check("stochastic-rounding/unbiased-updates", partial(_unbiased, "updates"))
        yield Check("stochastic-rounding/unbiased-decay", partial(_unbiased, "decay"))
        yield Check("stochastic-rounding/uncorrelated", _uncorrelated)


def _wide_state(suite: Suite, result: Result) -> None:
    """Each step takes less than a last digit of the parameters' format off m and v, which narrower state loses."""
    precision = suite.subject.precision
    unit = precision.params.unit
    beta1, beta2 = (1 - unit / 3 if format.unit < unit else 0.0 for format in (precision.m, precision.v))
    settings = Settings(0.125, (beta1, beta2), 2.0**-10)
    first, later = (Inputs(settings.lr, np.array([g]), np.zeros(1)) for g in (16.0, 2.0**-6))
    case = Case("accuracy/wide-state", "", settings, (first, *[later] * 400))
    _verify(suite, case, result, Finding("narrowed-state", "m or v is kept with fewer digits than declared"))


def _verify(suite: Suite, case: Case, result: Result, cause: Finding) -> None:
    suite.control(LANES.id, steps=1)  # digits that are lost show from the second
    try:
        verify(suite.subject, suite.solve(case), result)
    except Mismatch as mismatch:
        raise mismatch.caused_by(cause) from None


def _small_moves(what: str, size: float, theta: Array, steps: int, fed_back: bool) -> Case:
    """Each step moves θ, which is near ±1.5, by about `size` towards zero."""
    settings = (
        _MEMORYLESS._replace(lr=size) if what == "updates" else _MEMORYLESS._replace(lr=1.0, weight_decay=size / 1.5)
    )
    inputs = Inputs(settings.lr, np.sign(theta) * (what == "updates"), theta)
    case = Case(f"accumulation/{what}", "", settings, (inputs,) * steps)
    return case.free_running() if fed_back else case


def _accumulates(what: str, suite: Suite, result: Result) -> None:
    size = suite.subject.precision.params.unit * 0.3
    case = _small_moves(what, size, np.array([1.5, -1.25, 1.75]), _ACCUMULATED_STEPS, fed_back=True)
    _verify(suite, case, result, Finding(f"lost-{what}", f"small steps of {what} are lost, or do not add up"))


class _Draws(NamedTuple):
    upward: Array  # for each step, tensor and element, whether it was rounded up
    chance: float  # of that, for the exact result
    doubt: float  # how far rounding on the way may have moved that chance


def _draw(subject: Subject, result: Result, what: str, share: float, theta: float) -> _Draws:
    """Round the same move, of `share` of a last digit, many times."""
    format = subject.precision.params
    digit = 2 * format.unit
    case = subject.adapt(_small_moves(what, share * digit, np.array([theta]), _STEPS, fed_back=False))
    unrounded = replace(subject.precision, stochastic=False, master=subject.precision.scalar)
    outcomes = list(trajectory(case, subject.dialect, unrounded, FAST))
    exact = float(outcomes[0].value("params")[0])
    doubt = max(float(outcome.errors.params[0]) * outcome.slack for outcome in outcomes) / digit
    if doubt > 1 / 8:
        raise NotChecked(f"{format.name} has no digits beyond its own to round stochastically")
    below, above = format.round(exact, "down"), format.round(exact, "up")
    results = comparable(record(subject, case, in_turn(1, ((_SIZE,),) * _TENSORS))).ravel()
    if (strays := (results != below) & (results != above)).any():
        message = f"{float(results[strays][0])!r} is neither neighbour of {exact!r}, which are {below!r} and {above!r}"
        raise Failure(f"With {case.settings}, θ={theta}: {message}")
    result.count(_DRAWS, _DRAWS)
    return _Draws(results > below, (exact - below) / digit, doubt)


def _unbiased(what: str, suite: Suite, result: Result) -> None:
    for share in (1 / 16, 0.3, 0.7):
        for theta in (1.5, -1.5):
            draws = _draw(suite.subject, result, what, share, theta)
            allowed = draws.doubt + math.sqrt(_LOG_ODDS / (2 * _DRAWS))  # Hoeffding's inequality
            if abs(draws.upward.mean() - draws.chance) > allowed:
                raise Failure(
                    f"With θ={theta} and {what} of {share:.3g} of a last digit, {draws.upward.mean():.4f} of "
                    f"{_DRAWS} results were rounded up; unbiased is {draws.chance:.4f} ± {allowed:.4f}"
                ).caused_by(Finding("biased-rounding", f"the rounding of {what} is biased"))


def _uncorrelated(suite: Suite, result: Result) -> None:
    draws = _draw(suite.subject, result, "updates", 0.5, 1.5)
    signs = draws.upward * 2.0 - 1
    spectrum = np.fft.rfft(signs, 2 * _DRAWS)
    products = np.fft.irfft(spectrum * spectrum.conj())[1:_DRAWS]  # Σ sᵢ·sᵢ₊ₖ for every lag k
    pairs = _DRAWS - np.arange(1, _DRAWS)
    # One draw moves each sum by at most 4: McDiarmid's inequality, with the union bound over the lags.
    tilt = 2 * (abs(draws.chance - 0.5) + draws.doubt)
    allowed = pairs * tilt**2 + math.sqrt(8 * _DRAWS * (_LOG_ODDS + math.log(_DRAWS)))
    if (excess := np.abs(products) - allowed).max() > 0:
        lag = int(np.argmax(excess)) + 1
        between = "steps" if lag % (_TENSORS * _SIZE) == 0 else "tensors" if lag % _SIZE == 0 else "elements"
        failure = Failure(
            f"results {lag} draws apart are rounded alike in {(products[lag - 1] / pairs[lag - 1] + 1) / 2:.1%} "
            f"of {pairs[lag - 1]} pairs; independent ones would be in half"
        )
        if signs.std() == 0:
            raise failure
        summary = f"the rounding is correlated between {between}"
        raise failure.caused_by(Finding("correlated-rounding", summary, "Is a seed reused?"))
