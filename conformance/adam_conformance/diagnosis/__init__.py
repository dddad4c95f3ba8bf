"""After a failure, find its cause. Whatever is said here has been confirmed by running the implementation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from adam_conformance.bench import Bench
from adam_conformance.diagnosis import arithmetic, conditions, degenerate, onset, positions, structure
from adam_conformance.diagnosis.fitting import Budget, Observations, OutOfTime
from adam_conformance.outcomes import Failure
from adam_conformance.results import Finding, Result
from adam_oracle.clauses import SHOULD
from adam_oracle.dialects import Dialect

SECONDS = 1.8


def diagnose(benches: Sequence[Bench], results: Sequence[Result]) -> tuple[list[str] | None, list[Finding], list[str]]:
    """The dialect that explains the outputs, or None; each cause found; and notes."""
    merged: dict[tuple[str, str], Finding] = {}
    dialects: list[Dialect | None] = []
    notes: list[str] = []
    budget, hint = Budget(SECONDS), None
    judged = [result for result in results if result.clause not in SHOULD]
    waiting = {r.dtype for r in judged if r.status == "failed" and "stale_waiver" not in r.evidence}
    for bench in benches:
        own = [result for result in judged if result.dtype == bench.name]
        if bench.name not in waiting:
            dialects.append(None if any(result.status == "waived" for result in own) else bench.dialect)
            continue
        inquiry = _Inquiry(bench, own, budget.share(len(waiting)))
        waiting.remove(bench.name)
        try:
            with suppress(Failure):
                inquiry.investigate(hint)
        except OutOfTime:
            notes.append(f"The diagnosis of {bench.name} ran out of time.")
        hint = inquiry.dialect or hint
        # Beside a fault, the plain specification does not explain the outputs, and [] must not say so.
        faulty = any(finding.id != "dialect" for finding in inquiry.findings)
        explained = inquiry.dialect is not None and inquiry.findings and (inquiry.dialect or not faulty)
        dialects.append(inquiry.dialect if explained else None)
        for finding in inquiry.findings:
            merged.setdefault((finding.id, finding.summary), replace(finding, dtypes=[])).dtypes.append(bench.name)
    agreed = dialects[0] if len(set(dialects)) == 1 else None
    return None if agreed is None else sorted(agreed), list(merged.values()), notes


class _Inquiry:
    """One dtype's investigation. Its findings so far stand if time runs out."""

    def __init__(self, bench: Bench, results: list[Result], budget: Budget) -> None:
        self.bench, self.results, self.budget = bench, results, budget
        self.failed = [result for result in results if result.status == "failed"]
        self.dialect: Dialect | None = None
        self.findings: list[Finding] = []

    def investigate(self, hint: Dialect | None) -> None:
        bench, failed = self.bench, self.failed
        seen = Observations(bench, self.budget)
        # A cause that spoils the other probes comes first, and alone.
        if overriding := structure.overriding(failed) or structure.crash(failed) or degenerate.find(seen):
            self.findings = [overriding]
        elif any(result.clause in ("shapes", "isolation") for result in failed) and (
            by_position := structure.quantised_state(bench) or positions.find(bench, self.results, self.budget)
        ):
            self.findings = [by_position]
            self._confirm_declared_dialect(seen)
        else:
            # Each structural check has passed its own control, so these stand whatever else is found.
            self.findings = [*filter(None, [degenerate.nan_at_zero_lr(seen)]), *structure.patterns(failed)]
            self._explain_values(seen, hint)

    def _confirm_declared_dialect(self, seen: Observations) -> None:
        if seen.fit(self.bench.dialect) is not None:
            self.dialect = self.bench.dialect

    def _explain_values(self, seen: Observations, hint: Dialect | None) -> None:
        cause = None
        if not {result.name for result in self.failed} & {case.id for case in seen.cases}:
            self._confirm_declared_dialect(seen)
        elif explanation := arithmetic.explain(seen, hint):
            self.dialect = explanation.dialect
            found = arithmetic.findings(seen, explanation)
            said = {finding.id for finding in found} | ({"decay-leaks"} if "decay-after" in self.dialect else set())
            self.findings = found + [finding for finding in self.findings if finding.id not in said]
            return
        else:
            cause = conditions.find(seen)
        cause = cause or onset.find(seen, self.failed)
        self.findings[:0] = filter(None, [cause])
