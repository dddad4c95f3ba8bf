"""Exact agreement: between values of λ at θ = 0, with an older implementation, and with plain Adam."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

from adam_conformance.adapter import Trait
from adam_conformance.adapters.implementation import Build
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.checks.vectors import in_turn, judge, record
from adam_conformance.judge import Crash, Failure, NotChecked, difference
from adam_conformance.runner.results import Finding, Result
from adam_conformance.scenarios.owners import Owner
from adam_oracle.cases import Case
from adam_oracle.numbers import Array

_AT_ZERO = ("update/defaults", "update/dyadic", "epsilon/around-default", "bias-correction/long-memories")
_DECAYS = (0.01, 0.7, 20.0)
DECAY_LEAKS = Finding("decay-leaks", "λ changes the result even at θ = 0", "Use one code path for every λ.")


def checks(suite: Suite) -> Iterator[Check]:
    if "decay-after" not in suite.subject.dialect:
        yield Check("zero-params/same-for-every-decay", _same_for_every_decay)
    yield Check("zero-params/legacy", _legacy)
    yield Check("zero-decay/plain-adam", _plain_adam)


def _verified(suite: Suite, ids: tuple[str, ...], result: Result) -> Iterator[tuple[Case, Array]]:
    suite.subject.require_exact_bits()
    for id in filter(suite.cases.__contains__, ids):
        suite.control(id)
        vector, recorded = suite.vector(id), suite.alone(id)
        judge(suite.subject, vector, in_turn(vector.case.lanes), recorded, result)
        yield vector.case, recorded


def _record(suite: Suite, case: Case, decay: float, build: Build | None = None) -> Array:
    subject = suite.subject.built_by(build) if build else suite.subject
    return record(subject, replace(case, settings=case.settings._replace(weight_decay=decay)))


def _require_equal(case: Case, runs: dict[str, Array], cause: Finding) -> None:
    (first_name, first), (second_name, second) = runs.items()
    if how := difference(first, second, (first_name, second_name)):
        raise Failure(f"In the case {case.id}, with {case.settings}, {how}", cause)


def _same_for_every_decay(suite: Suite, result: Result) -> None:
    suite.subject.require(Trait.OWNS_PARAMS)
    suite.survey.pass_blame(Owner.REPEATABLE, Owner.REPEATABLE)
    for (case, plain), decays in zip(_verified(suite, _AT_ZERO[:2], result), (_DECAYS[:1], _DECAYS[1:]), strict=False):
        for decay in decays:
            _require_equal(case, {"λ=0": plain, f"λ={decay}": _record(suite, case, decay)}, DECAY_LEAKS)


def _legacy(suite: Suite, result: Result) -> None:
    subject = suite.subject
    older = subject.legacy.build if subject.legacy else subject.implementation.twin
    if older is None:
        raise NotChecked("no older implementation was named with --adam-legacy", ["--adam-legacy"])
    if subject.legacy and not subject.legacy.offers(subject.name):
        raise NotChecked(f"the older implementation has no {subject.name}")
    subject.require(Trait.OWNS_PARAMS)
    cause = Finding("legacy-differs", "the results at θ = 0 are within bounds, but not exactly the older ones")
    # A library's own plain Adam is held to less, since the other checks compare it and the decays too.
    for case, plain in _verified(suite, _AT_ZERO if subject.legacy else _AT_ZERO[:1], result):
        try:
            with subject.legacy.surroundings() if subject.legacy else nullcontext():
                old = _record(suite, case, 0.0, older)
        except Crash as crash:
            raise type(crash)(f"in the older implementation, {crash}") from None
        _require_equal(case, {"older": old, "λ=0": plain}, cause)
        for decay in _DECAYS[:2] if subject.legacy and "decay-after" not in subject.dialect else ():
            _require_equal(case, {"older": old, f"λ={decay}": _record(suite, case, decay)}, cause)


def _plain_adam(suite: Suite, result: Result) -> None:
    if (twin := suite.subject.implementation.twin) is None:
        raise NotChecked("only the built-in adapters have a plain-Adam twin")
    cause = Finding("twin-differs", "λ = 0 is within bounds, but not exactly the library's plain Adam")
    for case, ours in _verified(suite, (_AT_ZERO[1], Owner.CHANGED_PARAMS), result):
        _require_equal(case, {"plain Adam": _record(suite, case, 0.0, twin), "λ=0": ours}, cause)
