"""What the judged blocks of a tensor add up to, in bounded memory."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from adam_conformance.stepwise import Elements, Judgement
from adam_oracle.error_model.bounds import proves
from adam_oracle.numbers import Array

MOST_KEPT = 8
_COUNTS = ("conclusive", "moves", "conclusive_moves", "outside", "wrong", "hidden_nan", "decays", "decays_shown")


class Offender(NamedTuple):
    away: float
    position: int
    element: Elements


def _count(mask: Array | None) -> int:
    return 0 if mask is None else int(np.count_nonzero(mask))


@dataclass
class Tally:
    conclusive: int = 0
    moves: int = 0
    conclusive_moves: int = 0
    outside: int = 0
    wrong: int = 0
    hidden_nan: int = 0  # NaN gradients with a finite result
    decays: int = 0  # these two are counted on a sample
    decays_shown: int = 0  # leaving the decay out would fail there
    first_wrong: list[int] = field(default_factory=list)
    last_wrong: int = -1
    first_hidden: int | None = None
    worst: list[Offender] = field(default_factory=list)

    @property
    def proved(self) -> int:
        return self.conclusive if proves(self.conclusive_moves, self.moves) else 0

    def add_proved(self, count: int) -> None:
        self.merge(Tally(conclusive=count, moves=count, conclusive_moves=count))

    def add(self, elements: Elements, judgement: Judgement, positions: range | Array) -> None:
        step, moves = judgement.outcome.step, judgement.outcome.move != 0
        new = Tally(
            _count(judgement.conclusive), _count(moves), _count(moves & judgement.conclusive), _count(judgement.outside)
        )
        if decay := step.coefficients.decay:
            sample = slice(None, None, len(moves) // 4096 + 1)
            sizes = np.abs(step.old_params[sample]) * decay
            new.decays, new.decays_shown = _count(sizes > 0), _count(sizes > 2 * judgement.bound[sample])
        if new.outside and (hidden := np.flatnonzero(elements.hides_nan(bool(step.coefficients.lr)))).size:
            new.hidden_nan, new.first_hidden = hidden.size, int(positions[hidden[0]])
        if judgement.away is not None:
            wrong, worst = np.flatnonzero(judgement.away), int(np.argmax(judgement.away))
            new.wrong, new.first_wrong = len(wrong), [int(positions[i]) for i in wrong[:MOST_KEPT]]
            new.last_wrong = int(positions[wrong[-1]])
            new.worst = [Offender(float(judgement.away[worst]), int(positions[worst]), elements.at(np.array([worst])))]
        self.merge(new)

    def merge(self, later: "Tally") -> None:
        for name in _COUNTS:
            setattr(self, name, getattr(self, name) + getattr(later, name))
        self.first_hidden = later.first_hidden if self.first_hidden is None else self.first_hidden
        if later.wrong:
            self.first_wrong = (self.first_wrong + later.first_wrong)[:MOST_KEPT]
            self.last_wrong = max(self.last_wrong, later.last_wrong)
            self.worst = sorted(self.worst + later.worst, key=lambda offender: -offender.away)[:MOST_KEPT]
