"""Exact agreement: between values of λ at θ = 0, with an older implementation, and with plain Adam."""

from collections.abc import Iterator

from adam_conformance.bench import Bench
from adam_conformance.checks.spread import Spread
from adam_conformance.checks.trial import Check, Trial, twist
from adam_conformance.driver import Driver
from adam_conformance.outcomes import Crash, NotChecked
from adam_conformance.subject import Build
from adam_oracle.catalogue import PLAIN_LANES
from adam_oracle.numbers import Array

_AT_ZERO = ("update/defaults", "update/dyadic", "epsilon/around-default", "bias-correction/long-memories")
_DECAYS = (0.01, 0.7, 20.0)


def checks(bench: Bench) -> Iterator[Check]:
    if "decay-after" not in bench.dialect:
        yield Check("zero-params/same-for-every-decay", _same_for_every_decay)
    yield Check("zero-params/legacy", _legacy)
    yield Check("zero-decay/plain-adam", _plain_adam)


def _spreads(trial: Trial, ids: tuple[str, ...]) -> list[Spread]:
    trial.bench.require_exact_bits()
    return [trial.spread(id) for id in ids if id in trial.bench.cases]


def _record(trial: Trial, spread: Spread, build: Build, decay: float) -> Array:
    return trial.record(spread, Driver(build, spread.case.settings._replace(weight_decay=decay), spread.params(0)))


def _same_for_every_decay(trial: Trial) -> None:
    trial.bench.require_caller_params()
    for spread in _spreads(trial, _AT_ZERO[:2]):
        plain = trial.play(spread)
        with twist("", "decay-leaks", "λ changes the result even at θ = 0", "Use one code path for every λ."):
            for decay in _DECAYS:
                decayed = _record(trial, spread, trial.bench.build, decay)
                trial.require_equal(plain, decayed, ("λ=0", f"λ={decay}"), f"At θ=0, {spread.case.settings}")


def _legacy(trial: Trial) -> None:
    bench = trial.bench
    older = bench.legacy.build if bench.legacy else bench.subject.twin
    if older is None:
        raise NotChecked("no older implementation was named with --adam-legacy")
    if bench.legacy and not bench.legacy.offers(bench.name):
        raise NotChecked(f"the older implementation has no {bench.name}")
    bench.require_caller_params()
    for spread in _spreads(trial, _AT_ZERO):
        trial.verify(spread)
        with twist("", "legacy-differs", "the results at θ = 0 are within bounds, but not exactly the older ones"):
            try:
                old = _record(trial, spread, older, 0.0)
            except Crash as crash:
                raise type(crash)(f"in the older implementation, {crash}") from None
            for decay in (0.0,) if "decay-after" in bench.dialect else (0.0, *_DECAYS[:2]):
                new = _record(trial, spread, bench.build, decay)
                trial.require_equal(old, new, ("older", f"λ={decay}"), f"At θ=0, {spread.case.settings}")


def _plain_adam(trial: Trial) -> None:
    twin = trial.bench.subject.twin
    if twin is None:
        raise NotChecked("only the built-in adapters have a plain-Adam twin")
    for spread in _spreads(trial, (PLAIN_LANES.id, "update/common-gan", "caller-params/changed")):
        ours = trial.play(spread)
        with twist("", "twin-differs", "λ = 0 is within bounds, but not exactly the library's plain Adam"):
            plain = _record(trial, spread, twin, 0.0)
            trial.require_equal(plain, ours, ("plain Adam", "λ=0"), f"With {spread.case.settings}")
