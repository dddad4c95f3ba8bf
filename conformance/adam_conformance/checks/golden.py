"""The golden vectors, one check each."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial

import numpy as np

from adam_conformance.adapter import Ability, Trait
from adam_conformance.adapters.boundaries import ACCEPTED
from adam_conformance.adapters.subject import WIDTH
from adam_conformance.checks.packing import WITH_A_MATRIX
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.checks.vectors import in_turn, judge, needs, record, verify
from adam_conformance.judge import Blocked, Failure, Intervals, NotChecked, bounds_away
from adam_conformance.runner.results import Finding, Result
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.shapes import PLAIN_SHAPE
from adam_oracle.cases import Case
from adam_oracle.catalogue import STEADY
from adam_oracle.equations import Setting
from adam_oracle.numbers import Array
from adam_oracle.solve import Vector


def _never_zero(setting: Setting, case: Case) -> Case:
    return replace(case, settings=setting.put(case.settings, setting.of(case.settings) or 2.0**-8))


# Bare updates from gradients of one sign, where no cancellation inflates a relative error.
_MEASURED = ("accuracy/", "update/first-step")
# Conditions that many cases have beside their own, and how to take each away.
_BESIDE: dict[Owner, Callable[[Case], Case]] = {
    Owner.DECAY: lambda case: replace(case, settings=case.settings._replace(weight_decay=0.0)),
    Owner.BETA1_ZERO: partial(_never_zero, Setting.BETA1),
    Owner.BETA2_ZERO: partial(_never_zero, Setting.BETA2),
    Owner.EPS_ZERO: partial(_never_zero, Setting.EPS),
    Owner.SCHEDULE: lambda case: replace(case, steps=tuple(s._replace(lr=case.settings.lr) for s in case.steps)),
    Owner.CHANGED_PARAMS: Case.free_running,
    Owner.TAILS: lambda case: case,
    Owner.UNEVEN_SHARDS: lambda case: case,
}


def checks(suite: Suite) -> Iterator[Check]:
    yield from (Check(id, partial(_vector, id)) for id in suite.case_ids if id != STEADY.id)
    yield Check(ACCEPTED, lambda suite, result: None)  # the gate fails it if the constructor has refused a value
    if not suite.subject.quick:
        yield Check("shapes/every-case-in-a-list", _every_case_in_a_list)


def _vector(id: str, suite: Suite, result: Result) -> None:
    vector, subject = suite.vector(id), suite.subject
    case, tiling = vector.case, in_turn(vector.case.lanes)
    if case.clause == Owner.CHANGED_PARAMS.clause and id != "caller-params/fed-back":
        subject.require(Trait.OWNS_PARAMS)
    packed = suite.packed(id)
    if subject.quick and not packed and id not in suite.quick_cases:
        subject.require(Ability.ADD_GROUP)
        if needs(case):  # otherwise its pack has failed, and each case must show whether it is to blame
            raise NotChecked("the quick depth has no room for it")
    try:
        recorded = suite.observed[id] = (packed.recorded if packed else record(subject, case, tiling)).astype(
            np.float64
        )
        _measure(suite, vector, recorded[:, : case.lanes], result)
        judge(subject, vector, tiling, recorded, result, [f"The case, {id}, is there to catch {case.catches}."])
    except Failure:
        _pass_blame(suite, case)
        raise
    suite.right.add(id)


def _pass_blame(suite: Suite, case: Case) -> None:
    """A case is not to blame if it is right without a condition that fails by itself."""
    for owner, take_away in _BESIDE.items():
        if owner in suite.survey.failures and owner.clause != case.clause:
            even = (PLAIN_SHAPE[0] * max(suite.subject.implementation.ranks, 1),)
            tiling = in_turn(case.lanes, (even,)) if owner in (Owner.TAILS, Owner.UNEVEN_SHARDS) else None
            with suppress(Failure):
                verify(suite.subject, suite.solve(take_away(case)), tiling=tiling)
                raise Blocked(owner)


def _measure(suite: Suite, vector: Vector, actual: Array, result: Result) -> None:
    if suite.subject.quantises([(WIDTH,)]):
        return
    if any(inputs.params is None or inputs.params.any() for inputs in vector.case.steps):
        return  # the parameter's own rounding would hide the update's error
    (exact, nearest, lo, hi), format = vector.expected["params"], suite.subject.precision.params
    counted = vector.conclusive & np.isfinite(actual) & (nearest != 0)
    shares = bounds_away(actual, Intervals(nearest, lo, hi), format)[counted]
    result.share_of_bound = float(shares[np.isfinite(shares)].max(initial=0))
    for step, lane in np.argwhere(counted) if vector.case.id.startswith(_MEASURED) else ():
        roundoff = abs(nearest[step, lane]) * format.unit
        error = abs(float(Decimal(str(exact[step, lane])) - Decimal(actual[step, lane]))) / roundoff
        bound = (hi[step, lane] - lo[step, lane]) / 2 / roundoff
        if np.isfinite(error):
            sample = (step + 1, abs(vector.case.steps[step].grads[lane]), error, bound)
            result.samples.append([float(f"{number:.4g}") for number in sample])


def _every_case_in_a_list(suite: Suite, result: Result) -> None:
    """The scenarios keep to ordinary values. A larger matrix's own code path must meet the extreme ones too."""
    subject = suite.subject
    for id, case in suite.cases.items():
        if not suite.is_for_a_matrix(id):
            continue
        if (packed := suite.packed(id)) and packed.beside:
            result.count(packed.beside.conclusive, packed.beside.conclusive + packed.beside.inconclusive)
            continue
        vector = suite.vector(id).first(min(len(case.steps), 4 if case.changes_lr else 2))
        try:
            verify(subject, vector, result, in_turn(case.lanes, WITH_A_MATRIX))
        except Failure as failure:
            suite.control(id)
            suite.survey.pass_blame(Owner.LIST, Owner.BLOCKS)
            suite.survey.pass_blame(Owner.QUANTISER, Owner.QUANTISER)
            suite.survey.pass_blame(Owner.AT_REST, Owner.PAUSE)
            suite.survey.pass_blame(Owner.REPEATABLE, Owner.REPEATABLE)
            summary = f"the case {id} is right in a small tensor alone, but not in a list with a larger matrix"
            raise failure.caused_by(
                Finding("later-or-larger-tensor", summary, f"It is there to catch {case.catches}.")
            ) from None
