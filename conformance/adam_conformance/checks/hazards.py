"""What 16-bit storage does to a run in which every single step conforms, with a measured figure."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from adam_conformance.adapter import Trait
from adam_conformance.adapters.subject import WIDTH, Subject
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.judge import Failure, NotChecked
from adam_conformance.runner.results import Result
from adam_conformance.scenarios.sweeps import TALL
from adam_conformance.scenarios.tiling import flatten
from adam_oracle.cases import Case, Inputs
from adam_oracle.catalogue import DEFAULT
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT16
from adam_oracle.numbers import FAST
from adam_oracle.solve import steps


class _Hazard(NamedTuple):
    story: str
    settings: Settings
    theta: float
    phases: tuple[tuple[float, int], ...]  # a gradient, and for how many steps
    last_step_only: bool  # measure one more step from θ = 0, not the whole way


_HAZARDS = {
    "v-stalls": _Hazard("after 3,000 steps of g = 1 at β₂ = 0.999", DEFAULT, 0.0, ((1.0, 3000),), True),
    "v-cannot-decay": _Hazard(
        "3,000 steps after g fell from 16 to 1 at β₂ = 0.999", DEFAULT, 0.0, ((16.0, 100), (1.0, 3000)), True
    ),
    "v-underflows": _Hazard("at g = 0 after g = 2^-10", DEFAULT, 0.0, ((2.0**-10, 1), (0.0, 0)), True),
    "updates-lost": _Hazard(
        "over 100 steps at θ = 1.5, α = 1e-4", DEFAULT._replace(lr=1e-4), 1.5, ((1.0, 100),), False
    ),
    "decay-lost": _Hazard(
        "over 100 steps of decay alone at θ = 1.5, α·λ = 1e-4",
        DEFAULT._replace(eps=1e-3, weight_decay=0.1), 1.5, ((0.0, 100),), False,
    ),
}  # fmt: skip
# An advisory is given where the movement is off by more than this share.
_NOTICEABLE = 0.2


def checks(suite: Suite) -> Iterator[Check]:
    subject = suite.subject
    if subject.precision.coarsest.unit >= FLOAT16.unit:
        yield from (Check(f"low-precision/{name}", partial(_hazard, h)) for name, h in _HAZARDS.items())


def _hazard(hazard: _Hazard, suite: Suite, result: Result) -> None:
    subject = suite.subject
    if hazard.last_step_only:
        subject.require(Trait.OWNS_PARAMS)
    # Stochastic rounding is right only on average, so it gets many elements.
    shapes = [(WIDTH,), TALL] if subject.precision.stochastic else [(WIDTH,)]

    def filled(value: float, quantity: str) -> list[np.ndarray]:
        return [np.full(shape, value, getattr(subject.precision, quantity).dtype) for shape in shapes]

    driver, params = (
        subject.start(hazard.settings, filled(hazard.theta, "params")),
        filled(hazard.theta, "params"),
    )
    for gradient, count in hazard.phases:
        params = driver.repeat(filled(gradient, "grads"), params, count)
    if hazard.last_step_only:
        params = driver.step(filled(hazard.phases[-1][0], "grads"), filled(0.0, "params"))
    moved, due = (
        flatten(params).astype(np.float64).mean() - hazard.theta,
        _exact(hazard, subject) - hazard.theta,
    )
    if not due:
        raise NotChecked("nothing moves here in this dialect")
    if not abs(moved / due - 1) <= _NOTICEABLE:
        raise Failure(f"{hazard.story}, θ moves by {moved:.3g} where {due:.3g} is right")


def _exact(hazard: _Hazard, subject: Subject) -> float:
    inputs = [Inputs(hazard.settings.lr, np.array([g]), None) for g, count in hazard.phases for _ in range(count)]
    inputs[0] = inputs[0]._replace(params=np.array([hazard.theta]))
    if hazard.last_step_only:
        inputs.append(Inputs(hazard.settings.lr, np.array([hazard.phases[-1][0]]), np.zeros(1)))
    *_, last = steps(Case("hazard", "", subject.usable(hazard.settings), tuple(inputs)), subject.dialect, FAST)
    return float(last.params[0])
