"""Golden cases that share an optimizer, since a construction may cost a compilation.

A pack that passes stands for each of its cases. If it fails they are run one by one, to find which is to blame.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from adam_conformance.adapter import Ability
from adam_conformance.adapters.subject import WIDTH, Subject
from adam_conformance.checks.vectors import in_turn, judge, verify
from adam_conformance.runner.results import Result, Status
from adam_conformance.scenarios.shapes import Shape
from adam_conformance.scenarios.sweeps import TALL
from adam_conformance.scenarios.tiling import flatten
from adam_oracle.cases import Case
from adam_oracle.numbers import Array
from adam_oracle.solve import Vector

WITH_A_MATRIX = ((WIDTH,), TALL)


class Passed(NamedTuple):
    recorded: Array  # of the usual tensor
    beside: Result | None = None  # what a larger matrix in the same list proved


def with_a_matrix(subject: Subject, vector: Vector) -> Passed:
    proof = Result("", Status.PASSED)
    return Passed(verify(subject, vector, proof, in_turn(vector.case.lanes, WITH_A_MATRIX))[:, :WIDTH], proof)


def schedule_of(case: Case) -> tuple[float, ...]:
    """Cases can share an optimizer if they have the same one, since set_lr reaches every group."""
    return tuple(inputs.lr for inputs in case.steps) if case.changes_lr else ()


def as_groups(subject: Subject, vectors: Sequence[Vector], shapes: tuple[Shape, ...]) -> dict[str, Passed]:
    """For cases of one schedule that start at t = 0. One that has ended goes on with its last inputs, unjudged."""
    precision, cases = subject.precision, [vector.case for vector in vectors]
    tilings = [in_turn(case.lanes, shapes) for case in cases]
    history: list[list[Array]] = []  # by step and case

    def inputs(step: int) -> Iterator[tuple[list[Array], list[Array]]]:
        for number, (case, tiling) in enumerate(zip(cases, tilings, strict=True)):
            _, grads, params = case.steps[min(step, len(case.steps) - 1)]
            theta = history[-1][number] if params is None else tiling.gather(params.astype(precision.params.dtype))
            yield tiling.tensors(grads.astype(precision.grads.dtype)), tiling.copies(theta)

    (_, first), *later = inputs(0)
    driver, schedule = subject.start(cases[0].settings, first), schedule_of(cases[0])
    for case, (_, params) in zip(cases[1:], later, strict=True):
        driver.add_group(case.settings._asdict(), params)
    for step in range(max(len(case.steps) for case in cases)):
        if schedule:
            driver.call(Ability.SET_LR, schedule[step])
        grads, params = (list(chain.from_iterable(side)) for side in zip(*inputs(step), strict=True))
        results = driver.step(grads, params)
        history.append([flatten(results[i : i + len(shapes)]) for i in range(0, len(results), len(shapes))])
    passed = {}
    for number, vector in enumerate(vectors):
        recorded = np.array([results[number] for results in history[: len(vector.case.steps)]])
        judge(subject, vector, tilings[number], recorded, proof := Result("", Status.PASSED))
        passed[vector.case.id] = Passed(recorded[:, :WIDTH], proof if shapes == WITH_A_MATRIX else None)
    return passed
