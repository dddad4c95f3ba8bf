"""What a watcher has seen, by parameter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from adam_conformance.training.judging import Elements, Judgement
from adam_oracle.numbers import Array

_COUNTS = ("sampled", "conclusive", "wrong", "updates", "updates_lost", "decays", "decays_lost")


@dataclass
class ParameterRecord:
    name: str
    shape: tuple[int, ...]
    sampled: int = 0
    conclusive: int = 0  # sampled element-steps that were shown to move as they should
    wrong: int = 0
    updates: int = 0  # sampled element-steps with an update to make
    updates_lost: int = 0  # of those, the ones after which the stored θ was the same
    decays: int = 0
    decays_lost: int = 0  # the ones in which θ·(1-α·λ) rounds back to θ
    fault: str = ""
    wrong_from: int | None = None  # the first checked step that was wrong, counted from the call to `watch`
    right_until: int = 0  # the checked step before it
    not_checked: str = ""

    @staticmethod
    def counted(elements: Elements, judgement: Judgement, dtype: np.dtype[Any]) -> Array:
        """A mask over the elements for each count."""
        step, theta = judgement.outcome.step, elements.before["params"]
        updates, decays = step.update != 0, theta * step.coefficients.decay != 0
        wrong = np.zeros_like(updates) if judgement.wrong is None else judgement.wrong
        stayed = elements.after["params"] == theta
        undecayed = (theta * (1 - step.coefficients.decay)).astype(dtype).astype(np.float64) == theta
        masks = (
            np.ones_like(updates),
            judgement.conclusive & (judgement.outcome.move != 0),
            wrong,
            updates,
            updates & stayed,
            decays,
            decays & undecayed,
        )
        return np.array(masks)

    def add(self, counts: list[int]) -> None:
        for name, count in zip(_COUNTS, counts, strict=True):
            setattr(self, name, getattr(self, name) + count)

    @property
    def complaint(self) -> str:
        earlier = f" (the check before was at step {self.right_until})" if self.right_until else ""
        return f"{self.name} is wrong at step {self.wrong_from}{earlier}: {self.fault}"

    @property
    def status(self) -> str:
        if self.fault:
            return f"WRONG at step {self.wrong_from}"
        if self.not_checked or not self.sampled:
            return f"not checked: {self.not_checked or 'it had no gradient in a checked step'}"
        return "ok" if self.conclusive else "inconclusive"


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


@dataclass
class WatchReport:
    steps: int
    checked_steps: int
    parameters: list[ParameterRecord]

    def _total(self, count: str) -> int:
        return sum(getattr(record, count) for record in self.parameters)

    @property
    def wrong(self) -> list[ParameterRecord]:
        return [record for record in self.parameters if record.fault]

    @property
    def ok(self) -> bool:
        """Something was proved, and nothing was wrong."""
        return self._total("conclusive") > 0 and not self.wrong

    def __bool__(self) -> bool:
        return self.ok

    @property
    def updates_lost(self) -> float:
        return self._total("updates_lost") / max(self._total("updates"), 1)

    @property
    def decay_lost(self) -> float:
        return self._total("decays_lost") / max(self._total("decays"), 1)

    def __str__(self) -> str:
        proved = sum(record.status == "ok" for record in self.parameters)
        verdict = f"{len(self.wrong)} wrong" if self.wrong else "none wrong" if self.ok else "nothing could be checked"
        width = max((len(record.name) for record in self.parameters), default=0)
        lines = [
            f"Checked {self.checked_steps} of {self.steps} steps. "
            f"Of {len(self.parameters)} parameters, {proved} are within bounds; {verdict}.",
            f"Lost to rounding: {self.updates_lost:.1%} of updates, {self.decay_lost:.1%} of decay.",
            f"{'parameter':<{width}}  sampled  updates lost  decay lost  result",
        ]
        for r in self.parameters:
            lost = f"{_share(r.updates_lost, r.updates):>12}  {_share(r.decays_lost, r.decays):>10}"
            lines.append(f"{r.name:<{max(width, 9)}}  {r.sampled:>7}  {lost}  {r.status}")
        return "\n".join([*lines, *(record.complaint for record in self.wrong[:3])])
