"""The part of `watch` that knows no framework: it judges samples, and keeps the faults."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import NamedTuple, Self

import numpy as np

from adam_conformance.stepwise import Elements, Judgement, Rules, confirmed, joined, judge
from adam_conformance.training.watching.continuity import Break, Continuity
from adam_conformance.training.watching.journal import Journal
from adam_conformance.training.watching.records import (
    COUNTS,
    Fault,
    FaultKind,
    ParameterRecord,
    WatchReport,
    WatchWarning,
)
from adam_oracle.dialects import Dialect
from adam_oracle.numbers import Array

# By default the first steps, and then each seventh, get a fresh sample. A prime does not fall in with other cycles.
_FIRST_STEPS, _GAP = 3, 7
_MOST_REASONS = 8


@dataclass(frozen=True)
class WatchOptions:
    dialect: Dialect
    precision: tuple[str, ...]
    elements: int
    every: int | None
    journal: str | PathLike[str] | None
    on_fault: Callable[[Fault], object] | None

    def judges(self, step: int) -> bool:
        """`step` counts the watched steps from 0."""
        return step % (self.every or 1) == 0

    def samples_anew(self, step: int) -> bool:
        return self.judges(step) if self.every else step < _FIRST_STEPS or step % _GAP == 0


class Sample(NamedTuple):
    """Some elements of one tensor, before and after a step."""

    record: ParameterRecord
    positions: Array
    elements: Elements
    rules: Rules


def _masks(elements: Elements, judgement: Judgement, rules: Rules) -> Array:
    """One for each of COUNTS."""
    step, theta = judgement.outcome.step, elements.before["params"]
    updates, decays = step.update != 0, theta * step.coefficients.decay != 0
    wrong = np.zeros_like(updates) if judgement.wrong is None else judgement.wrong
    stayed = (elements.after["params"] == theta) & (not rules.hidden_digits)
    decayed = (theta * (1 - step.coefficients.decay)).astype(rules.precision.params.dtype).astype(np.float64)
    undecayed = (decayed == theta) & (not rules.hidden_digits)
    proved = judgement.conclusive & (judgement.outcome.move != 0)
    return np.array([np.ones_like(updates), proved, wrong, updates, updates & stayed, decays, decays & undecayed])


class Watcher:
    """Made by `watch`. As a context manager it closes at the end, and raises unless the report is ok."""

    def __init__(self, options: WatchOptions) -> None:
        self._options = options
        self._continuity = Continuity(None if options.journal is None else Journal(options.journal))
        self._records: list[ParameterRecord] = []
        self._faults: dict[FaultKind, Fault] = {}
        self._unannounced: list[Fault] = []
        self._not_checked: list[str] = []
        self._steps = self._checked_steps = 0
        self._blind = self._closed = False

    def report(self) -> WatchReport:
        """What has been found so far. It takes a last look at every tensor, so use `figures` in a loop."""
        pending: list[Break] = []
        if not self._closed:
            with self._harmlessly():
                pending = self._last_look()
        report = self._report()
        for kind, step, records, cause in pending:  # a later step may still clear these
            report.faults.append(Fault(kind, step, tuple(record.name for record in records), cause))
            report.parameters += [replace(record, fault=cause, wrong_from=step) for record in records]
        return report

    def figures(self) -> dict[str, float]:
        """Plain numbers for a logger."""
        return self._report().figures

    def expect_reset(self) -> None:
        """Say that the state is about to be cleared, edited or replaced on purpose, before the next step."""
        self._continuity.expects_reset = True

    def close(self) -> None:
        """Take a last look, unhook, and let go of every tensor. The report stays."""
        if self._closed:
            return
        try:
            with self._harmlessly():
                for found in self._last_look():
                    self._found(*found)
        finally:
            self._closed = True
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        self.close()
        if error_type is None and not (report := self.report()).ok:
            raise AssertionError(str(report))

    def _last_look(self) -> list[Break]:
        """Record what can be seen now, and return what is a fault only if the run ends here."""
        return []

    def _release(self) -> None:
        pass

    def _report(self) -> WatchReport:
        records = [replace(record) for record in self._records]
        return WatchReport(
            self._steps, self._checked_steps, records, list(self._faults.values()), list(self._not_checked), self._blind
        )

    @contextmanager
    def _harmlessly(self) -> Iterator[None]:
        """No error of ours may stop the run. Faults are announced outside that, since the user may want them to."""
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:
            self._blind = self._continuity.expects_reset = True  # it has lost track of the state
            self._note(f"the watcher itself met {type(error).__name__}: {error}"[:300])
        while self._unannounced:
            fault = self._unannounced.pop(0)
            if self._options.on_fault:
                self._options.on_fault(fault)
            try:
                warnings.warn(str(fault), WatchWarning, stacklevel=1)
            except UnicodeError:  # a name that the log's encoding lacks
                warnings.warn(str(fault).encode("ascii", "backslashreplace").decode(), WatchWarning, stacklevel=1)

    def _note(self, reason: str) -> None:
        if reason not in self._not_checked and len(self._not_checked) < _MOST_REASONS:
            self._not_checked.append(reason)

    def _new_record(self, name: str, shape: Iterable[int]) -> ParameterRecord:
        self._records.append(ParameterRecord(name, tuple(shape)))
        return self._records[-1]

    def _found(self, kind: FaultKind, step: int, records: Sequence[ParameterRecord], cause: str) -> None:
        """Each kind of fault is announced once. Its later cases only mark their parameters."""
        known = set(map(id, self._records))
        self._records += [record for record in records if id(record) not in known]
        for record in records:
            if not record.fault:
                record.fault, record.wrong_from = cause, step
                if record.right_until == step:  # the parent class's part of this step was right
                    record.right_until = max(step - (self._options.every or 1), 0)
        if kind not in self._faults:
            self._faults[kind] = Fault(kind, step, tuple(record.name for record in records), cause)
            self._unannounced.append(self._faults[kind])

    def _require_count(self, record: ParameterRecord, before: int, after: int) -> None:
        if after != before + 1 and before < 2**24:  # where a float32 counter sticks, the corrections are long past
            self._found(FaultKind.WRONG_COUNT, before + 1, [record], f"its step count went from {before} to {after}")

    def _judge(self, samples: Iterable[Sample], counted: bool = True) -> list[tuple[Sample, Array]]:
        """The samples that have wrong elements, and how far off. Those with the same rules go in one pass."""
        batches: dict[Rules, list[Sample]] = {}
        for sample in samples:
            batches.setdefault(sample.rules, []).append(sample)
        wrong = []
        for rules, members in batches.items():
            elements = joined([sample.elements for sample in members])
            judgement, starts = judge(elements, rules), np.cumsum([0, *(len(s.positions) for s in members)]).tolist()
            totals = np.add.reduceat(_masks(elements, judgement, rules), starts[:-1], axis=1, dtype=np.intp).T.tolist()
            for sample, counts, start, stop in zip(members, totals, starts, starts[1:], strict=False):
                if judgement.away is not None and (away := judgement.away[start:stop]).any():
                    wrong.append((sample, away))
                elif not sample.record.fault:
                    sample.record.right_until = rules.t
                for name, count in zip(COUNTS, counts, strict=True) if counted else ():
                    vars(sample.record)[name] += count
        return wrong

    def _blame(self, wrong: list[tuple[Sample, Array]]) -> None:
        """The tensor with the most wrong elements is confirmed in mpmath, and explained."""
        new = [(sample, away) for sample, away in wrong if not sample.record.fault]
        for sample, away in sorted(new, key=lambda pair: -np.count_nonzero(pair[1])):
            worst = int(np.argmax(away))
            if lines := confirmed(sample.elements.at(np.array([worst])), sample.rules):
                from adam_conformance.training.explaining import diagnosis_lines  # a right run need not load it

                index = [int(i) for i in np.unravel_index(sample.positions[worst], sample.record.shape)]
                opening = f"{np.count_nonzero(away)} of {len(away)} sampled elements are wrong; the worst is {index}:"
                lines += (
                    [] if FaultKind.WRONG_UPDATE in self._faults else diagnosis_lines(sample.elements, sample.rules)
                )
                records = [sample.record, *(other.record for other, _ in new if other is not sample)]
                self._found(FaultKind.WRONG_UPDATE, sample.rules.t, records, "\n".join([opening, *lines]))
                return
