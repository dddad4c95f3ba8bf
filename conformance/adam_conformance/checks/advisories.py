"""Where real libraries reasonably differ. A Failure here is reported as the behaviour found."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from adam_conformance.adapter import Ability, Trait
from adam_conformance.adapters.subject import WIDTH, Subject
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.checks.vectors import in_turn, judge, record
from adam_conformance.judge import Crash, Failure, NotChecked, comparable
from adam_conformance.runner.results import Result
from adam_conformance.scenarios.model import STEP, Action, Event, Scenario
from adam_conformance.scenarios.owners import Owner
from adam_oracle.cases import Case, Inputs
from adam_oracle.catalogue import DEFAULT, DYADIC
from adam_oracle.equations import Settings
from adam_oracle.histories import exact_in
from adam_oracle.numbers import Array

_NONSENSE = {
    "α < 0": DYADIC._replace(lr=-0.1),
    "α = NaN": DYADIC._replace(lr=float("nan")),
    "β₁ = 1": DYADIC._replace(betas=(1.0, 0.5)),
    "β₁ < 0": DYADIC._replace(betas=(-0.1, 0.5)),
    "β₂ > 1": DYADIC._replace(betas=(0.5, 1.5)),
    "ε < 0": DYADIC._replace(eps=-0.1),
    "λ < 0": DYADIC._replace(weight_decay=-0.1),
}


def checks(suite: Suite) -> Iterator[Check]:
    yield Check("square-overflow/large-gradient", _square_overflow)
    yield Check("late-steps/past-2-to-the-24", _late_steps)
    yield Check("refuse-nonsense/hyperparameters", _nonsense)
    yield Check("refuse-nonsense/lengths", _lengths)
    yield Check("defaults/values", _defaults)


def _ones(subject: Subject, quantity: str) -> Array:
    return np.ones(WIDTH, getattr(subject.precision, quantity).dtype)


def _square_overflow(suite: Suite, result: Result) -> None:
    """g² overflows, but (1-β₂)·g² does not. Far above ε the update does not depend on g's scale."""
    subject = suite.subject
    if subject.usable(DEFAULT._replace(eps=0.0)).eps:
        raise NotChecked("it takes ε = 0")
    if subject.quantises([(WIDTH,)]):
        raise NotChecked("it takes a tensor that is not quantised")
    scale = 2.0 ** (subject.precision.grads.max_exponent // 2 - 3)
    small = Inputs(0.125, exact_in(subject.precision.grads, [21.0, -18.0]), np.zeros(2))
    settings = DEFAULT._replace(lr=small.lr, eps=0.0)
    vector = suite.solve_in_float64(Case("square-overflow/large-gradient", "", settings, (small,) * 2))
    steps = tuple(inputs._replace(grads=small.grads * scale) for inputs in vector.case.steps)
    vector, tiling = replace(vector, case=replace(vector.case, steps=steps)), in_turn(vector.case.lanes)
    suite.control()
    recorded = record(subject, vector.case, tiling)
    try:
        judge(subject, vector, tiling, recorded, result)
    except Failure:
        found = (
            "gives NaN"
            if np.isnan(comparable(recorded)).any()
            else "is wrong"
            if recorded.any()
            else "freezes the element"
        )
        raise Failure(f"a gradient of {small.grads[0] * scale:.2g} {found}") from None


def _late_steps(suite: Suite, result: Result) -> None:
    suite.subject.require(Ability.SET_STATE, Trait.OWNS_PARAMS)
    suite.survey.pass_blame(Owner.EXPOSED_STATE, Owner.EXPOSED_STATE)
    suite.survey.pass_blame(Owner.LATE_T, Owner.LATE_T)
    stuck = None
    for power in (24, 31, 32):
        for judges_state in (False,) if stuck else (True, False):
            events = (Event(Action.JUMP, 2**power - 2), *[STEP] * 4)
            try:
                suite.survey.play(Scenario(events=events, judges_state=judges_state), result)
                break
            except Failure as failure:
                if not judges_state:  # which matters more than the counter
                    raise Failure(f"θ is wrong once t passes 2^{power}\n{failure}") from None
                stuck = Failure(f"θ is right, but the counter sticks or wraps once t passes 2^{power}\n{failure}")
    if stuck:
        raise stuck


def _refuses(subject: Subject, settings: Settings, tensors: int = 1) -> bool:
    params = [_ones(subject, "params") for _ in range(tensors)]
    try:
        subject.start(settings, params).call("step", [_ones(subject, "grads")], params)
    except Crash:
        return True
    return False


def _nonsense(suite: Suite, result: Result) -> None:
    if accepted := [name for name, settings in _NONSENSE.items() if not _refuses(suite.subject, settings)]:
        raise Failure(f"it accepts {', '.join(accepted)}")


def _lengths(suite: Suite, result: Result) -> None:
    suite.subject.require(Trait.PAIRS_ARGUMENTS)
    if not _refuses(suite.subject, DYADIC, tensors=2):
        raise Failure("it accepts one gradient for two parameters")


def _defaults(suite: Suite, result: Result) -> None:
    declared = suite.subject.implementation.defaults
    if not declared:
        raise NotChecked("the constructor shows no default values")
    usual = DEFAULT._asdict()
    found = {name: tuple(value) if isinstance(value, list) else value for name, value in declared.items()}
    if differing := [f"{name}={value!r}" for name, value in found.items() if value != usual[name]]:
        raise Failure(f"its defaults differ from the specification's: {', '.join(differing)}")
