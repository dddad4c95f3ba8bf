"""One step from a given state, judged in float64 with the one set of equations and the one error model."""

from typing import NamedTuple

import numpy as np

from adam_conformance.judge import SYMBOLS, Intervals, WrongValue, comparable, wrong_elements
from adam_oracle import equations
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Coefficients, Settings, State, Step
from adam_oracle.error_model import bounds
from adam_oracle.numbers import EXACT, FAST, Array, Numbers
from adam_oracle.precision import Precision
from adam_oracle.solve import Outcome, Stepper, bounded, expected


class Rules(NamedTuple):
    settings: Settings
    t: int
    dialect: Dialect
    precision: Precision
    corrected_state: bool = False  # the optimizer keeps m̂ and v̂, and m and v were worked out from those
    hidden_digits: bool = False  # θ is a rounding of a value that the optimizer keeps, and that cannot be read


class Elements(NamedTuple):
    """Flat arrays of one length. `before` has the gradients too, as "grads"."""

    before: dict[str, Array]
    after: dict[str, Array]

    def at(self, where: slice | Array) -> "Elements":
        return Elements(*({name: values[where] for name, values in side.items()} for side in (self.before, self.after)))

    def outcome(self, rules: Rules, stepper: Stepper = equations.step, numbers: Numbers = FAST) -> Outcome:
        before = {name: numbers.array(values) for name, values in self.before.items()}
        state = State(before["m"], before["v"], before.get("v_max", before["v"] * 0 if numbers is EXACT else 0.0))
        k = equations.coefficients(rules.settings, rules.t, rules.dialect, numbers)
        errors = bounds.given(FAST.array(before["m"]), rules.corrected_state)
        if rules.hidden_digits:
            format = rules.precision.params
            unknown = 2 * (np.abs(FAST.array(before["params"])) * format.unit + format.underflow)
            errors = errors._replace(params=unknown, returned=unknown)
        step = stepper(k, state, before["grads"], before["params"], numbers)
        return bounded(step, errors, before["params"], rules.precision, numbers)._replace(
            shows_corrected=rules.corrected_state
        )

    def hides_nan(self, moves: bool) -> Array:
        """Where a NaN gradient gives a finite result. At α = 0 only the moments need show it."""
        results = [values for name, values in self.after.items() if name in ("m", "v") or (name == "params" and moves)]
        return np.asarray(
            np.isnan(comparable(self.before["grads"])) & np.any([np.isfinite(comparable(x)) for x in results], axis=0)
        )


def joined(parts: list[Elements]) -> Elements:
    before, after = parts[0].before, parts[0].after
    return Elements(
        {name: np.concatenate([part.before[name] for part in parts], dtype=np.float64) for name in before},
        {name: np.concatenate([part.after[name] for part in parts], dtype=np.float64) for name in after},
    )


def from_stored(moments: dict[str, Array]) -> Stepper:
    """θ is formed from these new moments, as they are after quantising."""

    def stepper(k: Coefficients, state: State, grads: Array, params: Array, numbers: Numbers) -> Step:
        return equations.descend(
            k, state, equations.accumulate(k, state, grads, params)._replace(**moments), params, numbers
        )

    return stepper


class Judgement(NamedTuple):
    """Masks over the elements, of which None means no element at all."""

    conclusive: Array
    outside: Array | None  # the model's domain
    wrong: Array | None
    away: Array | None  # in bounds, for the worst quantity of each wrong element
    bound: Array  # on θ
    outcome: Outcome


def judge(elements: Elements, rules: Rules, stepper: Stepper = equations.step) -> Judgement:
    """Call it under `np.errstate(all="ignore")`."""
    outcome = elements.outcome(rules, stepper)
    limits = {name: outcome.bound(name) for name in elements.after}
    away = None
    for name, actual in elements.after.items():
        error = np.abs(FAST.array(actual) - outcome.value(name))
        if not (right := error <= limits[name]).all():
            wrong = ~right & (limits[name] < np.inf)
            distance = np.where(wrong, np.nan_to_num(error / limits[name], nan=np.inf), 0.0)
            away = distance if away is None else np.maximum(away, distance)
    conclusive = outcome.conclusive(limits["params"])
    outside = None if conclusive.all() else ~(limits["params"] < np.inf)
    if away is None or not away.any():
        return Judgement(conclusive, outside, None, None, limits["params"], outcome)
    return Judgement(conclusive, outside, away > 0, away, limits["params"], outcome)


def confirmed(element: Elements, rules: Rules) -> list[str]:
    """One element in full, from the mpmath oracle; nothing if that finds it within its bounds after all."""
    element, only, lines = joined([element]), np.zeros(1, np.intp), []
    outcome = element.outcome(rules, numbers=EXACT)
    for name, actual in element.after.items():
        format = rules.precision.stored(name)
        intervals = Intervals(*(field[0] for field in expected([outcome], name, format)[1:]))
        if (wrong := wrong_elements(actual, only, intervals)) is not None:
            value = WrongValue.worst(actual, wrong, only, intervals, format)
            lines += [f"  {SYMBOLS[name]} is wrong:", *(f"  {line}" for line in value.lines())]
    inputs = " ".join(f"{SYMBOLS.get(name, 'g')}={float(values[0])!r}" for name, values in element.before.items())
    return [f"  t={rules.t} {rules.settings}", f"  {inputs}", *lines] if lines else []
