"""One step from a given state, judged in float64 with the one set of equations and the one error model."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from adam_conformance.judge import SYMBOLS, Intervals, WrongValue, wrong_elements
from adam_oracle import equations
from adam_oracle.cases import Case, Inputs, Start
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Settings
from adam_oracle.numbers import FAST, Array
from adam_oracle.precision import Precision
from adam_oracle.solve import Outcome, Stepper, solve, trajectory

MOST_KEPT = 8


class Rules(NamedTuple):
    settings: Settings
    t: int
    dialect: Dialect
    precision: Precision


class Elements(NamedTuple):
    """Flat arrays of one length. `before` has the gradients too, as "grads"."""

    before: dict[str, Array]
    after: dict[str, Array]

    def at(self, where: slice | Array) -> "Elements":
        return Elements(*({name: values[where] for name, values in side.items()} for side in (self.before, self.after)))

    def case(self, rules: Rules) -> Case:
        before = self.before
        inputs = Inputs(rules.settings.lr, before["grads"], before["params"])
        return Case(
            "step",
            "",
            rules.settings,
            (inputs,),
            Start(rules.t - 1, before["m"], before["v"], before.get("v_max")),
        )

    def outcome(self, rules: Rules, stepper: Stepper = equations.step) -> Outcome:
        return next(trajectory(self.case(rules), rules.dialect, rules.precision, FAST, stepper))


def joined(parts: list[Elements]) -> Elements:
    before, after = parts[0].before, parts[0].after
    return Elements(
        {name: np.concatenate([part.before[name] for part in parts], dtype=np.float64) for name in before},
        {name: np.concatenate([part.after[name] for part in parts], dtype=np.float64) for name in after},
    )


class Judgement(NamedTuple):
    """Masks over the elements, of which None means no element at all."""

    conclusive: Array
    outside: Array | None  # the model's domain
    wrong: Array | None
    away: Array | None  # in bounds, for the worst quantity of each wrong element
    outcome: Outcome


def judge(elements: Elements, rules: Rules, stepper: Stepper = equations.step) -> Judgement:
    """Call it under `np.errstate(all="ignore")`."""
    outcome = elements.outcome(rules, stepper)
    bounds = {name: outcome.bound(name) for name in elements.after}
    away = None
    for name, actual in elements.after.items():
        error = np.abs(FAST.array(actual) - outcome.value(name))
        if not (right := error <= bounds[name]).all():
            wrong = ~right & (bounds[name] < np.inf)
            distance = np.where(wrong, np.nan_to_num(error / bounds[name], nan=np.inf), 0.0)
            away = distance if away is None else np.maximum(away, distance)
    conclusive = outcome.conclusive(bounds["params"])
    outside = None if conclusive.all() else ~(bounds["params"] < np.inf)
    if away is None or not away.any():
        return Judgement(conclusive, outside, None, None, outcome)
    return Judgement(conclusive, outside, away > 0, away, outcome)


def confirmed(element: Elements, rules: Rules) -> list[str]:
    """One element in full, from the mpmath oracle; nothing if that finds it within its bounds after all."""
    element = joined([element])
    vector = solve(element.case(rules), rules.dialect, rules.precision, tuple(element.after))
    lines = []
    for name, (_, nearest, lo, hi) in vector.expected.items():
        actual, only, intervals = element.after[name], np.zeros(1, np.intp), Intervals(nearest[0], lo[0], hi[0])
        if (wrong := wrong_elements(actual, only, intervals)) is not None:
            value = WrongValue.worst(actual, wrong, only, intervals, rules.precision.stored(name))
            lines += [f"  {SYMBOLS[name]} is wrong:", *(f"  {line}" for line in value.lines())]
    inputs = " ".join(f"{SYMBOLS.get(name, 'g')}={float(values[0])!r}" for name, values in element.before.items())
    return [f"  t={rules.t} {rules.settings}", f"  {inputs}", *lines] if lines else []


class Offender(NamedTuple):
    away: float
    position: int
    element: Elements


@dataclass
class Tally:
    """What the judged blocks add up to, in bounded memory."""

    conclusive: int = 0
    moves: int = 0
    conclusive_moves: int = 0
    outside: int = 0
    wrong: int = 0
    first_wrong: list[int] = field(default_factory=list)
    last_wrong: int = -1
    worst: list[Offender] = field(default_factory=list)

    def add(self, elements: Elements, judgement: Judgement, offset: int) -> None:
        self.conclusive += int(np.count_nonzero(judgement.conclusive))
        moves = judgement.outcome.move != 0
        self.moves += int(np.count_nonzero(moves))
        self.conclusive_moves += int(np.count_nonzero(moves & judgement.conclusive))
        self.outside += 0 if judgement.outside is None else int(np.count_nonzero(judgement.outside))
        if judgement.away is not None:
            wrong, worst = np.flatnonzero(judgement.away), int(np.argmax(judgement.away))
            offender = Offender(float(judgement.away[worst]), offset + worst, elements.at(np.array([worst])))
            first = (offset + wrong[:MOST_KEPT]).tolist()
            self.merge(Tally(wrong=len(wrong), first_wrong=first, last_wrong=offset + int(wrong[-1]), worst=[offender]))

    def merge(self, later: "Tally") -> None:
        self.conclusive += later.conclusive
        self.moves += later.moves
        self.conclusive_moves += later.conclusive_moves
        self.outside += later.outside
        self.wrong += later.wrong
        self.first_wrong = (self.first_wrong + later.first_wrong)[:MOST_KEPT]
        self.last_wrong = max(self.last_wrong, later.last_wrong)
        self.worst = sorted(self.worst + later.worst, key=lambda offender: -offender.away)[:MOST_KEPT]
