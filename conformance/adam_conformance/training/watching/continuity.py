"""Whether each step starts from the state that the one before it left, or from one that the run has had."""

from array import array
from typing import NamedTuple

import numpy as np

from adam_conformance.training.watching.journal import Entry, Journal
from adam_conformance.training.watching.marks import Marks, digest, paired_digest, weights_digest
from adam_conformance.training.watching.records import FaultKind, ParameterRecord
from adam_oracle.formats import BFLOAT16, FLOAT16, FLOAT32

_IF_MEANT = "If that is meant, call watcher.expect_reset() first."


class Break(NamedTuple):
    kind: FaultKind
    step: int
    records: list[ParameterRecord]
    cause: str


def _state_digest(marks: dict[int, Marks]) -> int:
    return digest(b"%d:%s" % (key, each.state) for key, each in marks.items() if each.t)


def _entry(marks: dict[int, Marks]) -> Entry:
    return Entry(
        max((each.t for each in marks.values()), default=0),
        weights_digest(marks.values()),
        paired_digest(marks.values()),
    )


def _narrowed(old: Marks, new: Marks) -> str:
    for name, values in new.moments.items():
        before = old.moments.get(name, values)
        if not new.formats[name].holds(old.formats.get(name, new.formats[name])):
            return f"{name} was narrowed from {old.formats[name].name} to {new.formats[name].name}"
        for format in (FLOAT32, FLOAT16, BFLOAT16):
            if (
                values.any()
                and not np.array_equal(before, values)
                and np.array_equal(before.astype(format.dtype).astype(np.float64), values)
            ):
                return f"{name} was rounded to {format.name}"
    return ""


def _what_happened(old: Marks, new: Marks, loaded: bool) -> str:
    by = ", by load_state_dict" * loaded
    if not new.moments:
        return f"its state was cleared after step {old.t}{by}, so m, v and t start again"
    if narrowed := _narrowed(old, new):
        return f"{narrowed} after step {old.t}{by}. Save and load the state in its own dtype"
    changed = [
        name for name, values in new.moments.items() if values.tobytes() != old.moments.get(name, values).tobytes()
    ]
    changes = [f"{name} was {'changed' if new.moments[name].any() else 'reset to 0'}" for name in changed]
    if loaded and len(changed) > 1 and all(values.any() for values in new.moments.values()):
        return f"load_state_dict brought a state, at t = {new.t}, that this run never had or saved"
    changes += [f"t was {'reset' if new.t < old.t else 'changed'} from {old.t} to {new.t}"] * (new.t != old.t)
    return f"{' and '.join(changes) or 'its moments were changed'} after step {old.t}{by}"


class Continuity:
    """Tensors are known by a key that stays the same for the whole run."""

    def __init__(self, journal: Journal | None) -> None:
        self.expects_reset = self.loaded = False
        self._journal = journal
        self._last: dict[int, Marks] | None = None
        self._history = array("Q")  # eight bytes for each step
        self._first_weights: dict[int, bytes] = {}
        self._saved_empty = False

    def saved(self, marks: dict[int, Marks]) -> None:
        self._saved_empty |= not any(each.t for each in marks.values())
        if self._last is None:
            self._history.append(_state_digest(marks))
        if self._journal and (self._last is not None or not self._wrong_resume(marks)):
            self._journal.add(_entry(marks))

    def ended(self, marks: dict[int, Marks]) -> None:
        self._last = marks
        self._history.append(_state_digest(marks))

    def begins(self, marks: dict[int, Marks]) -> Break | None:
        """Before a step."""
        found = (
            None
            if self.expects_reset
            else self._wrong_resume(marks)
            if self._last is None
            else self._break(self._last, marks)
        )
        if self._last is None:
            self._history.append(_state_digest(marks))
            self._first_weights = {key: each.content for key, each in marks.items()}
            if self._journal and not found:  # the same start again is no fault, even if the weights never change
                self._journal.add(_entry(marks))
        self._last, self.expects_reset, self.loaded = marks, False, False
        return found

    def _break(self, last: dict[int, Marks], marks: dict[int, Marks]) -> Break | None:
        pairs = ((last[key], new) for key, new in marks.items() if key in last and last[key].t)
        changed = [
            (old, new)
            for old, new in pairs
            if old.state != new.state or old.hit != new.hit or (old.formats != new.formats and _narrowed(old, new))
        ]
        if not changed or (_state_digest(marks) != _state_digest(last) and self._is_rollback(marks)):
            return None
        cause = f"{_what_happened(*changed[0], self.loaded)}. {_IF_MEANT}"
        return Break(FaultKind.STATE_LOST, changed[0][0].t + 1, [new.record for _, new in changed], cause)

    def _is_rollback(self, marks: dict[int, Marks]) -> bool:
        if not any(each.t for each in marks.values()):  # every run has had an empty state
            back_at_start = all(
                self._first_weights.get(key, each.content) == each.content for key, each in marks.items()
            )
            return back_at_start or (self.loaded and self._saved_empty)
        entry = _entry(marks)
        return _state_digest(marks) in self._history or bool(
            self._journal and entry in self._journal.entries.get(entry.weights, ())
        )

    def _wrong_resume(self, marks: dict[int, Marks]) -> Break | None:
        entry = _entry(marks)
        saves = self._journal.entries.get(entry.weights, []) if self._journal else []
        if not saves or entry in saves:
            return None
        t = saves[-1].t
        found = (
            "is empty"
            if not entry.t
            else f"is that of step {entry.t}"
            if entry.t != t
            else "is another, or has been narrowed or reordered"
        )
        cause = f"the run starts from the weights that were saved at step {t}, but the optimizer's state {found}. "
        cause += f"Load the state that was saved with them. {_IF_MEANT}"
        return Break(FaultKind.WRONG_RESUME, t + 1, [each.record for each in marks.values()], cause)
