"""A result outside its interval, and how to tell the user about it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adam_conformance.bench import Bench
from adam_conformance.checks.spread import Spread, flatten
from adam_conformance.outcomes import Failure
from adam_oracle.numbers import Array
from adam_oracle.solve import Vector

SYMBOLS = {"params": "θ", "m": "m", "v": "v", "v_max": "v_max"}
_LONGEST_SCRIPT = 12
_NARROWLY = 4  # bounds


def bounds_away(actual: Any, nearest: Any, lo: Any, hi: Any, least: Any) -> Any:
    """The error over the interval's reach on that side, so above 1 is outside. `least` is for point intervals."""
    reach = np.where(actual > nearest, hi - nearest, nearest - lo)
    return np.abs(actual - nearest) / np.where(reach > 0, reach, least)


def verdict_lines(exact: float, lo: float, hi: float, actual: float, away: float) -> list[str]:
    distance = f"{away:.3g} bounds away" if np.isfinite(away) else "outside any bound"
    return [f"  expected {exact!r}, within [{lo!r}, {hi!r}]", f"  got      {actual!r}, {distance}"]


class Mismatch(Failure):
    def __init__(
        self,
        bench: Bench,
        spread: Spread,
        step: int,
        quantity: str,
        tensors: Sequence[Array],
        wrong: Array,
        fails_alone: Callable[[Vector], bool],
    ) -> None:
        self.bench, self.spread, self.step, self.quantity, self.wrong = bench, spread, step, quantity, wrong
        self.fails_alone = fails_alone
        self.t = spread.case.start.t + step + 1
        # Among the first wrong elements, show the one that is furthest off.
        elements = np.flatnonzero(wrong)[:256]
        actual = flatten(tensors)[elements].astype(np.float64)
        lanes = [spread.lane(element) for element in elements]
        nearest, lo, hi = (field[step, lanes] for field in spread.vector.expected[quantity][1:])
        format = bench.precision.stored(quantity)
        away = bounds_away(actual, nearest, lo, hi, np.abs(nearest) * format.unit + format.underflow)
        worst = int(np.argmax(away))
        self.element, self.lane = int(elements[worst]), lanes[worst]
        self.numbers = [float(values[worst]) for values in (nearest, lo, hi, actual, away)]
        self.context = ""
        super().__init__(f"{SYMBOLS[quantity]} is wrong at step {self.t}", step=self.t)
        self.evidence |= {"right_at": self.t - 1 if step else 0, "narrowly": bool(np.all(away < _NARROWLY))}

    def when(self, context: str) -> "Mismatch":
        self.context = f" {context}"
        return self

    def describe(self) -> tuple[str, str]:
        spread, alone = self.spread, self.spread.vector.select(np.array([self.lane]))
        case, (tensor, index) = alone.case, spread.locate(self.element)
        inputs = case.steps[self.step]
        theta = "the result of the step before" if inputs.params is None else repr(float(inputs.params[0]))
        lines = [
            f"{self}{self.context}, in {np.count_nonzero(self.wrong)} of {spread.size} elements. "
            f"Element {list(index)} of tensor {tensor}, of shape {spread.shapes[tensor]}:",
            f"  {case.settings._replace(lr=inputs.lr)}",
            f"  g={float(inputs.grads[0])!r} θ={theta}",
        ]
        if self.step:
            earlier = [repr(float(s.grads[0])) for s in case.steps[: self.step]]
            shown = ["...", *earlier[-6:]] if len(earlier) > 6 else earlier
            lines.append(f"  earlier gradients: {', '.join(shown)}")
        if case.start.m is not None and case.start.v is not None:
            lines.append(f"  state set to t={case.start.t} m={float(case.start.m[0])!r} v={float(case.start.v[0])!r}")
        elif case.start.t:
            lines.append(f"  after {case.start.t} steps of zero gradients")
        lines += verdict_lines(*self.numbers)
        lines += [f"  The case, {case.id}, is there to catch {case.catches}."] * bool(case.catches and not self.context)
        scriptable = self.quantity == "params" and case.start.m is None and self.step < _LONGEST_SCRIPT
        if not scriptable or self.context:
            return "\n".join(lines), ""
        if not self.fails_alone(alone.first(self.step + 1)):
            lines.append("  The same inputs give the right result in a tensor of one element.")
            return "\n".join(lines), ""
        return "\n".join(lines), self._script(alone)

    def _script(self, alone: Vector) -> str:
        case, subject, precision = alone.case, self.bench.subject, self.bench.precision

        def tensor(values: Array | None, quantity: str) -> str:
            name = getattr(precision, quantity).name
            return "params" if values is None else f"[np.array([{float(values[0])!r}], {name!r})]"

        target = ", ".join([repr(subject.name), *(f"{key}={value!r}" for key, value in subject.options.items())])
        settings = ", ".join(f"{key}={value!r}" for key, value in case.settings._asdict().items())
        first = tensor(case.steps[0].params, "params")
        lines = [f"opt = adam_conformance.load_adapter({target})({first}, {settings})"]
        if case.start.t:
            zeros = f"{tensor(np.zeros(1), 'grads')}, {first}"
            lines.append(f"for _ in range({case.start.t}): opt.step({zeros})")
        lr = case.settings.lr
        for inputs in case.steps[: self.step + 1]:
            if inputs.lr != lr:
                lines.append(f"opt.set_lr({(lr := inputs.lr)!r})")
            lines.append(f"params = opt.step({tensor(inputs.grads, 'grads')}, {tensor(inputs.params, 'params')})")
        lines.append(f"assert {self.numbers[1]!r} <= float(params[0][0]) <= {self.numbers[2]!r}, params")
        modules = "adam_conformance, ml_dtypes" if "'bfloat16'" in "".join(lines) else "adam_conformance"
        return "\n".join([f"import {modules}, numpy as np", *lines])
