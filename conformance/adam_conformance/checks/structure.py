"""The checks that the scenarios make: each reports the failure that the survey has blamed on it."""

from collections.abc import Iterator
from functools import partial

from adam_conformance.adapter import Ability, Trait
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.judge import NotChecked
from adam_conformance.runner.results import Result
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.shapes import Shape
from adam_conformance.scenarios.survey import applies
from adam_conformance.scenarios.sweeps import around, of_shapes
from adam_oracle.catalogue import STEADY

# These take too long for the survey, so they run only where they are selected. Each list is one optimizer's.
# An odd size beyond 2^20 that begins in mid-chunk, and a multiple of any likely chunk.
_MILLION: list[list[Shape]] = [[(5,), (1031, 1019)], [(2**18,)]]
_DEEP_LISTS: dict[str, list[list[Shape]]] = {
    "shapes/large-chunks": [around(2**power) for power in range(17, 23)],
    "shapes/past-2-to-the-24": [[(2**24 + 4099,)]],
    "shapes/thousand-tensors": [[(3,)] * 1100],
}


def checks(suite: Suite) -> Iterator[Check]:
    subject = suite.subject
    for owner in Owner:
        if owner is Owner.MILLION and not (subject.samples_shapes or subject.quick):
            yield Check(owner.value, partial(_lists, _MILLION))
        elif owner.is_planned(subject.samples_shapes) and applies(owner, subject):
            yield Check(owner.value, partial(_report, owner))
    if subject.samples_shapes and not subject.quick:
        yield Check("shapes/hundred-tensors", partial(_lists, [[(3,)] * 100]))
        yield Check("shapes/every-tail-and-border", lambda suite, result: subject.require(Trait.COMPILES_PER_SHAPE))
    if subject.deep:
        yield from (Check(id, partial(_lists, lists)) for id, lists in _DEEP_LISTS.items())


def _report(owner: Owner, suite: Suite, result: Result) -> None:
    if owner is Owner.REPEATABLE and owner not in suite.survey.failures:
        suite.subject.require_exact_bits()
    if owner is Owner.QUANTISER and suite.subject.unmet(Ability.QUANTISED):
        return  # its other part says why
    if owner is Owner.COMPLEX and suite.subject.precision.quantised:
        raise NotChecked("complex state is not dequantised")
    if owner is Owner.MIXED_DTYPES and len(suite.subject.precisions) == 1:
        raise NotChecked("the run tests only one dtype")
    if owner is Owner.COMPLEX and suite.subject.precision.params.dtype.itemsize == 2:
        raise NotChecked("there are no complex numbers of 16-bit parts")
    if owner not in suite.cases or (suite.subject.quick and owner == STEADY.id):
        suite.survey.require_met(owner)
    suite.survey.report(owner, result)


def _lists(lists: list[list[Shape]], suite: Suite, result: Result) -> None:
    suite.survey.pass_blame(Owner.BLOCKS, Owner.CHUNKS)
    for number, shapes in enumerate(lists):
        suite.survey.play(of_shapes(shapes, steps=1 if number else 2), result, shrinking=True)
