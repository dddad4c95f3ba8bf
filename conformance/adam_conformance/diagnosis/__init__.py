"""After a failure, find its cause. Whatever is said here rests on a run that could have refuted it.

The work is limited by counts, never by the clock.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from adam_conformance.adapters.subject import WIDTH
from adam_conformance.checks.compatibility import DECAY_LEAKS
from adam_conformance.checks.suite import Suite
from adam_conformance.diagnosis import arithmetic, degenerate, neighbours, onset, ranges, scenarios
from adam_conformance.diagnosis.fitting import Observations
from adam_conformance.diagnosis.reproducer import reproducer
from adam_conformance.judge import Failure
from adam_conformance.runner.results import BROKEN_ADAPTER, DIALECT, Finding, Result, Status
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.shrinker import ShrunkFailure
from adam_conformance.scenarios.survey import NOT_REPEATABLE
from adam_oracle.clauses import SHOULD
from adam_oracle.dialects import Dialect

_MOST_CAUSES = 3


def describe(suite: Suite, failures: list[Failure], result: Result) -> None:
    """Add to the result of a check the cause that its scenario shows, and a reproducer."""
    for failure in failures:
        if isinstance(failure, ShrunkFailure):
            scenarios.explain(suite.survey.interpreter, failure)
    result.reproducer = reproducer(suite.subject, failures[0]) if result.status == Status.FAILED else ""
    cause = next(filter(None, (failure.evidence.cause for failure in failures)), None)
    result.message, result.evidence = str(failures[0]), replace(failures[0].evidence, cause=cause)
    if cause and result.status == Status.ADVISORY:  # the summary shows only its first line
        result.message = f"{cause.summary}\n{result.message}"


def diagnose(
    suites: Sequence[Suite], results: Sequence[Result], may_run: bool
) -> tuple[list[str] | None, list[Finding]]:
    """The dialect that explains the outputs, or None; and each cause found. Further runs are made if they `may_run`."""
    merged: dict[tuple[str, str], Finding] = {}
    dialects: list[Dialect | None] = []
    hint = None
    for suite in suites:
        own = [result for result in results if result.dtype == suite.subject.name and result.clause not in SHOULD]
        if not (failed := [r for r in own if r.status == Status.FAILED and not r.evidence.stale_waiver]):
            dialects.append(None if any(result.status == Status.WAIVED for result in own) else suite.subject.dialect)
            continue
        dialect, findings = None, _causes(failed)
        if all(result.evidence.crash for result in failed):
            findings = findings or _crash(failed)
        elif may_run:
            with suppress(Failure):  # a crash in a further run leaves what the checks themselves have found
                if not suite.subject.connected:  # the checks ran in other processes
                    suite.subject.connect()
                dialect, findings = _investigate(suite, failed, hint)
        hint = dialect or hint
        # Beside a fault, the plain specification does not explain the outputs, and [] must not say so.
        explained = findings and (dialect or all(finding.id == DIALECT for finding in findings))
        dialects.append(dialect if explained else None)
        for finding in findings[:_MOST_CAUSES]:
            merged.setdefault((finding.id, finding.summary), replace(finding, dtypes=[])).dtypes.append(
                suite.subject.name
            )
    agreed = dialects[0] if len(set(dialects)) == 1 else None
    return None if agreed is None else sorted(agreed), list(merged.values())


def _causes(failed: Sequence[Result]) -> list[Finding]:
    """Those that the checks have isolated by their own controls."""
    distinct: dict[str, Finding] = {}
    for cause in filter(None, (result.evidence.cause for result in failed)):
        distinct.setdefault(_without_numbers(cause.summary), cause)
    return list(distinct.values())


def _without_numbers(text: str) -> str:
    return re.sub(r"[-+.,\de]*\d\d", "", text)


def _investigate(suite: Suite, failed: list[Result], hint: Dialect | None) -> tuple[Dialect | None, list[Finding]]:
    seen, causes = Observations(suite), _causes(failed)
    # A cause that spoils every other probe comes alone.
    if NOT_REPEATABLE in causes:
        return None, [NOT_REPEATABLE]
    wrong = [case for case in seen.cases if any(r.name == case.id and not r.evidence.crash for r in failed)]
    # The golden cases show the arithmetic only as long as their tensor is not quantised.
    if (always := suite.subject.quantises([(WIDTH,)])) or (suite.subject.quantisation and not wrong):
        from adam_conformance.diagnosis import quantised

        dialect, found = quantised.find(suite.subject) or (None, causes)
        return dialect if always else None, found if always or dialect is None else list(map(_on_one_path, found))
    if alone := degenerate.find(seen):
        return None, [alone]
    if not wrong:
        late = (
            []
            if suite.subject.quick or any(r.evidence.cause and r.clause == Owner.LATE_T.clause for r in failed)
            else onset.find(seen, failed)
        )
        return suite.subject.dialect if seen.fit(suite.subject.dialect) is not None else None, late + causes

    if causes and not any(map(seen.is_wrong_in_a_matrix, wrong[:3])):
        return None, causes

    # Wrong arithmetic also fails the scenarios that differ in their values alone.
    structural = _causes(
        [r for r in failed if r.name not in suite.cases and r.name != Owner.PLAIN and not r.evidence.narrowly]
    )
    if explanation := arithmetic.explain(seen, hint):
        found = arithmetic.findings(seen, explanation)
        said = {finding.id for finding in found} | ({DECAY_LEAKS.id} if "decay-after" in explanation.dialect else set())
        return explanation.dialect, found + [cause for cause in structural if cause.id not in said]
    if neighbour := neighbours.find(seen):
        return None, [neighbour]
    if extreme := ranges.find(seen):
        return None, extreme + structural + _causes([r for r in failed if r.clause == Owner.PAUSE.clause])
    return None, causes or ([] if suite.subject.quick else onset.find(seen, failed))


def _on_one_path(finding: Finding) -> Finding:
    """No declaration can make it right, since the small tensors differ."""
    summary = f"in quantised tensors alone, {finding.summary}"
    return replace(
        finding, id="quantised-step", summary=summary, advice=finding.advice.partition(" If it is")[0], example=""
    )


def _crash(failed: Sequence[Result]) -> list[Finding]:
    """Only where every failure is the same crash: otherwise it would pass for the cause of the rest."""
    first = failed[0].evidence
    if first.broken:
        return [Finding(BROKEN_ADAPTER, first.crash, "Nothing else can be judged until this is mended.")]
    if len({_without_numbers(result.evidence.crash) for result in failed}) > 1:
        return []
    others = f" and {len(failed) - 1} more checks" if len(failed) > 1 else ""
    return [Finding("crash", f"in {failed[0].name}{others}, {first.crash.rstrip('.')}")]
