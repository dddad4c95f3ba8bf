"""Playing a solved case on the implementation."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from adam_conformance.adapter import Ability, State
from adam_conformance.adapters.driver import Driver
from adam_conformance.adapters.subject import WIDTH, Subject
from adam_conformance.judge import Element, Intervals, Mismatch, WrongValue, wrong_elements
from adam_conformance.runner.results import Result
from adam_conformance.scenarios.shapes import Shape
from adam_conformance.scenarios.tiling import Tiling, flatten
from adam_oracle.cases import Case
from adam_oracle.numbers import Array
from adam_oracle.solve import Vector


@cache
def in_turn(lanes: int, shapes: tuple[Shape, ...] = ((WIDTH,),)) -> Tiling:
    """The lanes in turn, by rows, as an embedding's rows are alike."""
    rows = (np.broadcast_to(np.arange(shape[0]) % lanes, shape[::-1]).T for shape in shapes)
    return Tiling(shapes, flatten(list(rows)))


def needs(case: Case) -> list[Ability]:
    return [Ability.SET_LR] * case.changes_lr + [Ability.SET_STATE] * (case.start.m is not None)


def _start(subject: Subject, case: Case, tiling: Tiling, params: list[Array]) -> Driver:
    """An optimizer in the state from which the case begins."""
    subject.require(*needs(case))
    driver, precision, (t, m, v, _) = subject.start(case.settings, params), subject.precision, case.start
    if m is not None and v is not None:
        state = State(t=t, m=tiling.tensors(m.astype(precision.m.dtype)), v=tiling.tensors(v.astype(precision.v.dtype)))
        driver.call(Ability.SET_STATE, state)
    elif t:
        driver.repeat(tiling.tensors(np.zeros(case.lanes, precision.grads.dtype)), [p.copy() for p in params], t)
    return driver


def record(subject: Subject, case: Case, tiling: Tiling | None = None) -> Array:
    """All results by step and element, unjudged."""
    tiling, precision, lr = tiling or in_turn(case.lanes), subject.precision, case.settings.lr
    given = np.array([np.zeros(case.lanes) if inputs.params is None else inputs.params for inputs in case.steps])
    thetas = given.astype(precision.params.dtype).take(tiling.lanes, axis=1)
    gradients = (
        np.array([inputs.grads for inputs in case.steps]).astype(precision.grads.dtype).take(tiling.lanes, axis=1)
    )
    driver, recorded = _start(subject, case, tiling, tiling.copies(thetas[0])), np.empty_like(thetas)
    for i, inputs in enumerate(case.steps):
        if inputs.lr != lr:
            driver.call(Ability.SET_LR, lr := inputs.lr)
        params = tiling.copies(recorded[i - 1] if inputs.params is None else thetas[i])
        np.concatenate(driver.step(tiling.copies(gradients[i]), params), axis=None, out=recorded[i])
    return recorded


def judge(
    subject: Subject, vector: Vector, tiling: Tiling, recorded: Array, result: Result | None, notes: Sequence[str] = ()
) -> None:
    """Hold every step to its intervals, and count what that proves."""
    if subject.quantises(tiling.shapes):  # it leaves those intervals, so the case is played again, judged step by step
        record(subject.audited(result.count if result else lambda conclusive, judged: None), vector.case, tiling)
        return
    case, expected = vector.case, Intervals(*vector.expected["params"][1:])
    lanes = (np.arange(len(recorded))[:, None] * case.lanes + tiling.lanes).ravel()
    wrong = wrong_elements(recorded.ravel(), lanes, Intervals(*map(np.ravel, expected)))
    if wrong is None:
        if result:
            result.count(int(np.count_nonzero(vector.conclusive.ravel()[lanes])), lanes.size)
        return
    step = int(np.argmax(wrong)) // tiling.size
    wrong, intervals = wrong.reshape(recorded.shape)[step], Intervals(*(field[step] for field in expected))
    value = WrongValue.worst(recorded[step], wrong, tiling.lanes, intervals, subject.precision.params)
    (tensor, place), alone = tiling.locate(value.element), vector.select(np.array([value.lane])).first(step + 1)
    inputs, (t, m, v, _) = alone.case.steps[step], alone.case.start
    if m is not None and v is not None:
        notes = [f"state set to t={t} m={float(m[0])!r} v={float(v[0])!r}", *notes]
    elif t:
        notes = [f"after {t} steps of zero gradients", *notes]
    element = Element(
        tensor,
        tiling.shapes[tensor],
        place,
        t + step + 1,
        case.settings._replace(lr=inputs.lr),
        [float(earlier.grads[0]) for earlier in alone.case.steps],
        None if inputs.params is None else float(inputs.params[0]),
    )
    mismatch = Mismatch("params", element, value, wrong[tiling.spans[tensor]], notes)
    mismatch.smaller_runs = [partial(verify, vector=alone, tiling=in_turn(1, ((1,),)))]
    raise mismatch


def verify(subject: Subject, vector: Vector, result: Result | None = None, tiling: Tiling | None = None) -> Array:
    tiling = tiling or in_turn(vector.case.lanes)
    recorded = record(subject, vector.case, tiling)
    judge(subject, vector, tiling, recorded, result)
    return recorded
