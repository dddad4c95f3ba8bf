"""What a watcher has seen: its faults, and its counts by parameter."""

from dataclasses import dataclass
from enum import StrEnum

from adam_conformance.reports.text import for_encoding, one_line

COUNTS = ("sampled", "conclusive", "wrong", "updates", "updates_lost", "decays", "decays_lost")
_MOST_SHOWN = 4


class WatchWarning(UserWarning):
    """A fault that `watch` has found in a training run."""


class FaultKind(StrEnum):
    WRONG_UPDATE = "wrong-update"
    WRONG_COUNT = "wrong-count"
    NOT_FINITE = "not-finite"
    STATE_LOST = "state-lost"
    WRONG_RESUME = "wrong-resume"
    LEFT_OUT = "left-out"
    STALE = "stale"


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    step: int  # the optimizer's t
    parameters: tuple[str, ...]  # the first is the one that `cause` describes
    cause: str

    def __str__(self) -> str:
        others = (
            f", and so {'is 1 more parameter' if len(self.parameters) == 2 else f'are {len(self.parameters) - 1} more'}"
        )
        opening = f"{one_line(self.parameters[0])} is wrong at step {self.step}{others * (len(self.parameters) > 1)}"
        return f"{opening}: {for_encoding(self.cause, 'ascii')}"  # a training log may be in any encoding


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
    wrong_from: int | None = None  # the optimizer's t at the first checked step that was wrong
    right_until: int = 0  # at the checked step before it
    not_checked: str = ""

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
    faults: list[Fault]
    not_checked: list[str]  # what the watcher itself could not do
    blind: bool  # it could not check the latest step

    def _total(self, count: str) -> int:
        return sum(getattr(record, count) for record in self.parameters)

    @property
    def wrong(self) -> list[ParameterRecord]:
        return [record for record in self.parameters if record.fault]

    @property
    def ok(self) -> bool:
        """Something was proved, nothing was wrong, and the audit was still running at the end."""
        return self._total("conclusive") > 0 and not (self.faults or self.blind)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def updates_lost(self) -> float:
        return self._total("updates_lost") / max(self._total("updates"), 1)

    @property
    def decay_lost(self) -> float:
        return self._total("decays_lost") / max(self._total("decays"), 1)

    @property
    def figures(self) -> dict[str, float]:
        counts = {
            "ok": self.ok,
            "faults": len(self.faults),
            "steps": self.steps,
            "checked_steps": self.checked_steps,
            "parameters": len(self.parameters),
            "parameters_proved": sum(record.status == "ok" for record in self.parameters),
            "updates_lost": self.updates_lost,
            "decay_lost": self.decay_lost,
        }
        return {f"adam/{name}": float(value) for name, value in counts.items()}

    def __str__(self) -> str:
        proved = sum(record.status == "ok" for record in self.parameters)
        unproved = "the last step could not be checked" if self._total("conclusive") else "nothing could be checked"
        verdict = f"{len(self.wrong)} wrong" if self.faults else "none wrong" if self.ok else unproved
        names = [one_line(record.name) for record in self.parameters]
        width = max(map(len, ["parameter", *names]))
        lines = [
            f"Checked {self.checked_steps} of {self.steps} steps. "
            f"Of {len(self.parameters)} parameters, {proved} are within bounds; {verdict}.",
            f"Lost to rounding: {self.updates_lost:.1%} of updates, {self.decay_lost:.1%} of decay.",
            f"{'parameter':<{width}}  sampled  updates lost  decay lost  result",
        ]
        for name, r in zip(names, self.parameters, strict=True):
            lost = f"{_share(r.updates_lost, r.updates):>12}  {_share(r.decays_lost, r.decays):>10}"
            lines.append(f"{name:<{width}}  {r.sampled:>7}  {lost}  {r.status}")
        lines += [f"Not checked: {for_encoding(one_line(reason), 'ascii')}." for reason in self.not_checked]
        return "\n".join([*lines, *map(str, self.faults[:_MOST_SHOWN])])
