"""What a save changed, or a load did not bring back: read from the optimizer itself, before and after."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from adam_conformance.adapters.arguments import symbol_of
from adam_conformance.adapters.implementation import Build
from adam_conformance.adapters.state_probe import Holdings
from adam_conformance.adapters.subject import Subject
from adam_conformance.judge import Failure
from adam_conformance.scenarios.interpreter import Interpreter
from adam_conformance.scenarios.model import SAVE, Scenario
from adam_oracle.numbers import Array

_MOST_FACTS = 2


class _Observed:
    def __init__(self, build: Build, facts: list[str], params: list[Array], **settings: Any) -> None:
        self._adapter, self._facts = build(params, **settings), facts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    def save(self) -> tuple[object, Holdings]:
        before, snapshot = self._adapter.holdings(), self._adapter.save()
        self._facts += _changed_by_save(before, self._adapter.holdings())
        return snapshot, before

    def load(self, saved: tuple[object, Holdings]) -> None:
        self._adapter.load(saved[0])
        self._facts += _lost_by_load(saved[1], self._adapter.holdings())


def _settings(due: Holdings, found: Holdings) -> list[str]:
    pairs = zip(due.groups, found.groups, strict=False)
    keys = (key for old, new in pairs for key in old if new.get(key) != old[key] and key not in ("initial_lr", "step"))
    return list(dict.fromkeys(map(symbol_of, keys)))


def _differences(due: Holdings, found: Holdings) -> Iterator[tuple[str, Array | None, Array | None]]:
    """For each name, the first entry that differs. State that is not there yet is as good as zero."""
    for name in due.state | found.state:
        old, new = due.state.get(name, {}), found.state.get(name, {})
        for first, second in ((old.get(position), new.get(position)) for position in old | new):
            a, b = (np.float64(0) if each is None else each.astype(np.float64) for each in (first, second))
            comparable = first is None or second is None or first.shape == second.shape
            if not (comparable and np.all((a == b) | (np.isnan(a) & np.isnan(b)))):
                yield name, first, second
                break


def _count(t: Array | None) -> str:
    return f"{0 if t is None else float(t.max()):.10g}"


def _changed_by_save(before: Holdings, after: Holdings) -> Iterator[str]:
    yield from (f"the save changes the groups' {name}" for name in _settings(before, after))
    for name, old, new in _differences(before, after):
        yield f"t is {_count(new)} after a save at step {_count(old)}" if name == "t" else f"the save changes {name}"


def _lost_by_load(saved: Holdings, loaded: Holdings) -> Iterator[str]:
    if names := _settings(saved, loaded):
        yield f"the groups' {' and '.join(names)} {'was' if len(names) == 1 else 'were'} not restored"
    yield from (f"after the load the tensors share one {name}" for name in loaded.shared if name not in saved.shared)
    for name, old, new in _differences(saved, loaded):
        if name == "t":
            yield f"t is {_count(new)} after a load of step {_count(old)}"
        elif old is None:
            yield f"the {name} of later steps is kept"
        elif new is not None and new.shape == old.shape and np.allclose(new.astype(float), old.astype(float), 0.01, 0):
            yield f"{name} comes back with fewer digits"
        else:
            yield f"{name} was not restored"


def find(subject: Subject, scenario: Scenario) -> list[str]:
    facts: list[str] = []
    if SAVE in scenario.events:
        with suppress(Failure):  # also where the adapter cannot show its holdings
            Interpreter(subject.built_by(partial(_Observed, subject.build, facts))).play(scenario, judging=False)
    return sorted(dict.fromkeys(facts), key=lambda fact: not fact.startswith(("t is", "the groups")))[:_MOST_FACTS]
