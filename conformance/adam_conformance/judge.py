"""The one comparison with the oracle, the ways in which a check can end, and their wording."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from adam_conformance.runner.results import Evidence, Finding
from adam_oracle.equations import Settings
from adam_oracle.formats import Format
from adam_oracle.numbers import Array
from adam_oracle.solve import Outcome

SYMBOLS = {"params": "θ", "m": "m", "v": "v", "v_max": "v_max"}
# An error of fewer bounds than this may be there in other runs too, where the bound just hides it.
NARROWLY = 4
_MOST_CANDIDATES = 256


class NotChecked(Exception):
    """The check cannot be made on this implementation. The message says what it would take."""

    def __init__(self, reason: str, wants: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.wants = list(wants)  # the abilities or options that would let it run


class Blocked(NotChecked):
    """The check's control fails, so the fault is another check's."""

    def __init__(self, by: str) -> None:
        super().__init__(f"the failure of {by} stands in the way")


class Failure(Exception):
    """The implementation broke the clause."""

    def __init__(self, message: str, cause: Finding | None = None) -> None:
        super().__init__(message)
        self.evidence = Evidence(cause=cause)
        # Runs that may fail in the same way, the smallest first. Each takes the subject, and raises if it fails.
        self.smaller_runs: list[Callable[..., object]] = []

    def caused_by(self, cause: Finding) -> "Failure":
        """Only for a failure whose control, the same run without that cause, has passed."""
        self.evidence.cause = cause
        return self


class Crash(Failure):
    """The implementation raised or exited."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.evidence.crash = message.partition("\n")[0]


class Hang(Crash):
    """It did not answer in time. Each further try would cost that time again."""


class BrokenAdapter(Crash):
    """The adapter does not keep to the interface, so its results mean nothing. This cannot be waived."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.evidence.broken = True


class Intervals(NamedTuple):
    """By lane, where a conforming result lies. Outside the model's domain that is the whole line."""

    exact: Array
    lo: Array
    hi: Array

    @staticmethod
    def around(outcome: Outcome, quantity: str) -> "Intervals":
        exact, bound = outcome.value(quantity), outcome.bound(quantity)
        lo, hi = exact - bound, exact + bound
        outside = ~(np.maximum(-lo, hi) < outcome.precision.stored(quantity).largest)
        lo[outside], hi[outside] = -np.inf, np.inf
        return Intervals(exact, lo, hi)


def comparable(values: Array) -> Array:
    return values.astype(np.float32) if values.itemsize == 2 else values


def wrong_elements(values: Array, lanes: Array, intervals: Intervals) -> Array | None:
    """Which of the flat `values` lie outside their intervals, or None. `lanes` repeats along them. NaN is outside."""
    values, lo, hi = comparable(values), intervals.lo[lanes], intervals.hi[lanes]
    least = most = values
    if values.size > lanes.size:  # the extremes of each place in the period stand for all its elements
        rest = values.size % lanes.size
        periods, last = values[: values.size - rest].reshape(-1, lanes.size), values[values.size - rest :]
        least, most = periods.min(axis=0), periods.max(axis=0)
        least[:rest], most[:rest] = np.minimum(least[:rest], last), np.maximum(most[:rest], last)
    if np.count_nonzero((lo <= least) & (most <= hi) | (hi == np.inf)) == lanes.size:
        return None
    lo, hi = np.resize(lo, values.size), np.resize(hi, values.size)
    return ~((lo <= values) & (values <= hi)) & (hi < np.inf)


def bounds_away(actual: Array, intervals: Intervals, format: Format) -> Array:
    """The error over the interval's reach on that side, so above 1 is outside."""
    exact, lo, hi = intervals
    reach = np.where(actual > exact, hi - exact, exact - lo)
    least = np.abs(exact) * format.unit + format.underflow  # for an interval of one point
    return np.asarray(np.abs(actual - exact) / np.where(reach > 0, reach, least))


class WrongValue(NamedTuple):
    element: int
    lane: int
    exact: float
    lo: float
    hi: float
    actual: float
    away: float

    @staticmethod
    def worst(values: Array, wrong: Array, lanes: Array, intervals: Intervals, format: Format) -> "WrongValue":
        """Among the first wrong elements, the one that is furthest off."""
        elements = np.flatnonzero(wrong)[:_MOST_CANDIDATES]
        actual, own_lanes = values[elements].astype(np.float64), lanes[elements % lanes.size]
        own = Intervals(*(field[own_lanes] for field in intervals))
        away = bounds_away(actual, own, format)
        at = int(np.argmax(away))
        return WrongValue(int(elements[at]), int(own_lanes[at]), *(float(x[at]) for x in (*own, actual, away)))

    def lines(self) -> list[str]:
        distance = f"{self.away:.3g} bounds away" if np.isfinite(self.away) else "outside any bound"
        return [
            f"  expected {self.exact!r}, within [{self.lo!r}, {self.hi!r}]",
            f"  got      {self.actual!r}, {distance}",
        ]


class Element(NamedTuple):
    """One element's place, and its inputs at the step that went wrong."""

    tensor: int
    shape: tuple[int, ...]
    place: tuple[int, ...]
    t: int
    settings: Settings
    gradients: Sequence[float]  # the last is this step's
    theta: float | None  # None: the result of the step before


class Mismatch(Failure):
    """A result outside its interval. `wrong` marks the elements of the tensor that `element` is in."""

    def __init__(self, quantity: str, element: Element, value: WrongValue, wrong: Array, notes: Sequence[str] = ()):
        self.quantity, self.element, self.value, self.wrong = quantity, element, value, wrong
        *earlier, gradient = map(repr, element.gradients)
        lines = [
            f"{SYMBOLS[quantity]} is wrong at step {element.t}, in {np.count_nonzero(wrong)} of {wrong.size} elements "
            f"of tensor {element.tensor}, of shape {element.shape}. Element {list(element.place)}:",
            f"  {element.settings}",
            f"  g={gradient} θ={'the result of the step before' if element.theta is None else repr(element.theta)}",
        ]
        if earlier:
            lines.append(f"  earlier gradients: {', '.join(['...', *earlier[-6:]] if len(earlier) > 6 else earlier)}")
        super().__init__("\n".join([*lines, *value.lines(), *(f"  {note}" for note in notes)]))
        self.evidence.step, self.evidence.narrowly = element.t, value.away < NARROWLY
        self.evidence.right_at = element.t - 1 if earlier else 0


def difference(first: Array, second: Array, names: tuple[str, str]) -> str:
    """How two runs differ as numbers, or nothing. +0 equals -0. NaN equals NaN, as the bounds judge that."""
    if first.tobytes() == second.tobytes():
        return ""
    first, second = comparable(first).ravel(), comparable(second).ravel()
    if not (differing := np.flatnonzero((first != second) & ~(np.isnan(first) & np.isnan(second)))).size:
        return ""
    values = (f"  {name}: {float(run[differing[0]])!r}" for name, run in zip(names, (first, second), strict=True))
    return "\n".join([f"{differing.size} of {first.size} results differ. The first:", *values])
