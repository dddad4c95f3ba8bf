"""What checks are made of: running a vector through an adapter, and judging what comes back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from adam_conformance.bench import Bench, needs
from adam_conformance.checks.mismatch import Mismatch
from adam_conformance.checks.spread import Shape, Spread, flatten
from adam_conformance.driver import Driver
from adam_conformance.outcomes import Crash, Failure
from adam_conformance.results import Result
from adam_oracle.numbers import Array
from adam_oracle.solve import Vector


class Trial:
    """One check under way. It counts what was proved into `result`, and raises a Failure at the first fault."""

    def __init__(self, bench: Bench, result: Result | None = None) -> None:
        self.bench = bench
        self.result = result or Result("", "passed")

    def spread(self, vector: Vector | str, shapes: Sequence[Shape] | None = None) -> Spread:
        return Spread(self.bench.vector(vector) if isinstance(vector, str) else vector, self.bench.precision, shapes)

    def start(self, spread: Spread) -> Driver:
        """An optimizer in the state from which the case begins."""
        bench, case = self.bench, spread.case
        bench.require(*needs(case))
        driver = bench.start(case.settings, spread.params(0))
        if case.start.m is not None and case.start.v is not None:
            m, v = (
                spread.tensors(case.start.m, bench.precision.m.dtype),
                spread.tensors(case.start.v, bench.precision.v.dtype),
            )
            driver.call("set_state", {"t": case.start.t, "m": m, "v": v})
        elif case.start.t:
            driver.repeat(
                spread.tensors(np.zeros(case.lanes), bench.precision.grads.dtype),
                spread.params(0),
                case.start.t,
            )
        return driver

    def steps(self, spread: Spread, driver: Driver | None = None) -> Iterator[list[Array]]:
        """Each step's results, unjudged. They may be the adapter's own buffers, good until the next step."""
        driver, results = driver or self.start(spread), list[Array]()
        for i, inputs in enumerate(spread.case.steps):
            results = driver.step(spread.grads(i), spread.params(i, results), inputs.lr)
            yield results

    def record(self, spread: Spread, driver: Driver | None = None) -> Array:
        """All results by step and element, unjudged."""
        return np.array([flatten(results) for results in self.steps(spread, driver)])

    def verify(self, spread: Spread) -> None:
        for i, results in enumerate(self.steps(spread)):
            self.judge(spread, i, results)

    def play(self, spread: Spread) -> Array:
        """Verify, and keep all results by step and element."""
        recorded = []
        for i, results in enumerate(self.steps(spread)):
            self.judge(spread, i, results)
            recorded.append(flatten(results))
        return np.array(recorded)

    def judge(
        self,
        spread: Spread,
        step: int,
        tensors: Sequence[Array],
        quantity: str = "params",
        spare: Array | None = None,
    ) -> None:
        """Hold one step's results to their intervals, but for the elements that `spare` marks."""
        expected = spread.vector.expected[quantity]
        lo, hi = expected.lo[step], expected.hi[step]
        right = spread.within(tensors, lo, hi)
        if not right.all():
            # Outside the model's domain even NaN is no fault. It is no proof either: see `conclusive`.
            right |= flatten(spread.tensors(np.isinf(hi), np.dtype(bool))) | (False if spare is None else spare)
            if not right.all():
                raise Mismatch(self.bench, spread, step, quantity, tensors, ~right, self._fails_alone)
        if quantity == "params":
            conclusive = int(spread.lane_counts @ spread.vector.conclusive[step])
            self.result.conclusive += conclusive
            self.result.inconclusive += spread.size - conclusive

    def require_equal(self, first: Array, second: Array, names: tuple[str, str], context: str) -> None:
        """Two recordings must be equal as numbers: +0 equals -0, and NaN equals nothing."""
        if not np.array_equal(first, second):
            step, element = np.argwhere(first != second)[0]
            raise Failure(
                f"{context}: {np.count_nonzero(first != second)} of {first.size} results differ. "
                f"Element {element} at step {step + 1}:\n"
                f"  {names[0]}: {float(first[step, element])!r}\n  {names[1]}: {float(second[step, element])!r}"
            )

    def _fails_alone(self, vector: Vector) -> bool:
        try:
            Trial(self.bench).verify(self.spread(vector, [(1,)]))
        except Failure as failure:
            return isinstance(failure, Mismatch)
        return False


@contextmanager
def twist(context: str, pattern: str, summary: str, advice: str = "") -> Iterator[None]:
    """Wrap the part of a check that differs from its control, which has passed: a failure here has one cause."""
    try:
        yield
    except Failure as failure:
        if isinstance(failure, Mismatch):
            failure.when(context)
        elif isinstance(failure, Crash):
            summary, advice = failure.evidence["crash"], ""
        raise failure.showing(pattern, summary, advice) from None


class Check(NamedTuple):
    id: str  # clause/name
    run: Callable[[Trial], object]
