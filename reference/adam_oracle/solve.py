"""From a case to its vector: the exact results, and the interval that a conforming result lies in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adam_oracle import equations
from adam_oracle.cases import Case
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Average, Coefficients, Moments, State, Step
from adam_oracle.error_model import bounds
from adam_oracle.formats import Format
from adam_oracle.numbers import EXACT, FAST, Array, Numbers
from adam_oracle.precision import Precision

Stepper = Callable[[Coefficients, State, Any, Any, Numbers], Step]
QUANTITIES = ("params", "m", "v")


class Outcome(NamedTuple):
    """One step's results, each with its bound."""

    step: Step
    errors: bounds.Errors
    move: Array  # since the caller last set the parameters
    slack: float
    precision: Precision
    shows_corrected: bool = False  # m and v are worked out from a stored m̂ and v̂

    def value(self, quantity: str) -> Any:
        return self.step.params if quantity == "params" else getattr(self.step.state, quantity)

    def bound(self, quantity: str) -> Any:
        error = self.errors.returned if quantity == "params" else getattr(self.errors, quantity)
        if isinstance(error, bounds.MomentError):
            k = self.step.coefficients
            correction = float((k.first if quantity == "m" else k.second).correction)
            either = self.shows_corrected and error.corrected is not None
            error = np.maximum(error.stored, error.corrected * correction) if either else error.stored
        if quantity in ("v", "v_max"):
            error = bounds.shown_square(error, FAST.array(self.value(quantity)), self.precision)
        return error * self.slack

    def conclusive(self, bound: Array) -> Any:
        """Which parameters are pinned down, given `bound("params")`."""
        return bounds.is_conclusive(bound, self.move, self.step, self.errors.at_rest, self.precision)


def bounded(step: Step, errors: bounds.Errors, origin: Any, precision: Precision, numbers: Numbers) -> Outcome:
    """Put bounds on a step. `origin` is what the caller last set the parameters to."""
    if numbers is FAST:
        # The bound is convex in u, so scaling it covers this evaluation's own rounding.
        finest = min(precision.params.unit, precision.m.unit, precision.v.unit, precision.weights.unit)
        floats, slack = step, bounds.SLACK * (1 + 2.0**-53 / min(finest, precision.scalar.unit))
    else:
        floats, slack = _as_floats(step), bounds.SLACK
    return Outcome(
        step, bounds.propagate(floats, errors, precision), FAST.array(step.params - origin), slack, precision
    )


def _as_floats(step: Step) -> Step:
    k = step.coefficients
    averages = (Average(*map(float, average)) for average in (k.first, k.second))
    scalars = map(float, (k.lr, k.eps, k.l2, k.decay))
    return Step(
        Coefficients(k.settings, k.t, k.dialect, *averages, *scalars),
        State(*map(FAST.array, step.old_state)),
        FAST.array(step.old_params),
        Moments(*map(FAST.array, step.moments)),
        *map(FAST.array, step[4:]),
    )


def steps(case: Case, dialect: Dialect, numbers: Numbers, stepper: Stepper = equations.step) -> Iterator[Step]:
    """Each step of a case. Call it under `np.errstate(all="ignore")`: outside the domain, NaN is the answer."""
    params = zeros = numbers.array(np.zeros(case.lanes))
    state = State(*(zeros if values is None else numbers.array(values) for values in case.start[1:]))
    for t, inputs in enumerate(case.steps, case.start.t + 1):
        params = params if inputs.params is None else numbers.array(inputs.params)
        k = equations.coefficients(case.settings._replace(lr=inputs.lr), t, dialect, numbers)
        step = stepper(k, state, numbers.array(inputs.grads), params, numbers)
        yield step
        state, params = step.state, step.params


def trajectory(
    case: Case, dialect: Dialect, precision: Precision, numbers: Numbers, stepper: Stepper = equations.step
) -> Iterator[Outcome]:
    """The same steps, with their bounds."""
    errors, origin = bounds.FRESH if case.start.m is None else bounds.given(case.start.m), None
    for inputs, step in zip(case.steps, steps(case, dialect, numbers, stepper), strict=True):
        if inputs.params is not None:
            errors, origin = errors._replace(params=0.0, returned=0.0), step.old_params
        outcome = bounded(step, errors, origin, precision, numbers)
        yield outcome
        errors = outcome.errors


class Expected(NamedTuple):
    """One quantity, by step and lane. Outside the model's domain the interval is the whole line."""

    exact: Array  # mpmath numbers, or their decimal strings
    nearest: Array  # the same in float64
    lo: Array
    hi: Array


@dataclass(frozen=True)
class Vector:
    case: Case
    expected: dict[str, Expected]
    conclusive: Array  # by step and lane

    def select(self, lanes: Array) -> "Vector":
        expected = {name: Expected(*(field[:, lanes] for field in e)) for name, e in self.expected.items()}
        return Vector(self.case.select(lanes), expected, self.conclusive[:, lanes])

    def at_steps(self, steps: list[int]) -> "Vector":
        expected = {name: Expected(*(field[steps] for field in e)) for name, e in self.expected.items()}
        case = replace(self.case, steps=tuple(self.case.steps[i] for i in steps))
        return Vector(case, expected, self.conclusive[steps])

    def first(self, count: int) -> "Vector":
        return self.at_steps(list(range(count)))


def solve(case: Case, dialect: Dialect, precision: Precision, quantities: tuple[str, ...] = QUANTITIES) -> Vector:
    with np.errstate(all="ignore"):
        outcomes = list(trajectory(case, dialect, precision, EXACT))
        intervals = {name: expected(outcomes, name, precision.stored(name)) for name in quantities}
        conclusive = np.array([outcome.conclusive(outcome.bound("params")) for outcome in outcomes])
    moves = np.array([outcome.move != 0 for outcome in outcomes])
    return Vector(case, intervals, conclusive & bounds.proves((conclusive & moves).sum(), moves.sum()))


def expected(outcomes: list[Outcome], quantity: str, format: Format) -> Expected:
    exact = np.array([outcome.value(quantity) for outcome in outcomes])
    bound = np.array([outcome.bound(quantity) for outcome in outcomes])
    nearest = FAST.array(exact)
    lo, hi = np.full(exact.shape, -np.inf), np.full(exact.shape, np.inf)
    for at in zip(*np.nonzero(np.abs(nearest) + bound < format.largest), strict=True):
        # Inward: no number of the format lies between a true end and the rounded one.
        lo[at] = format.round(exact[at], "up", -float(bound[at]))
        hi[at] = format.round(exact[at], "down", float(bound[at]))
    return Expected(exact, nearest, lo, hi)
