"""The end of a run in the terminal: each target's summary, one table, and the TOML that would answer a failure."""

import json
from collections.abc import Iterator

from adam_conformance.reports import text
from adam_conformance.runner.results import DIALECT, Report, Result, Status, Verdict
from adam_conformance.runner.targets import TABLE, Target
from adam_conformance.runner.verdicts import Verdicts

_MOST_WAIVERS = 6
_WAIVERS_FILE = "adam-waivers.toml"


def terminal_lines(verdicts: Verdicts) -> Iterator[tuple[str, Verdict | None]]:
    """Each line, with the verdict to colour it by."""
    if not verdicts.reports:
        yield text.overall_headline(verdicts), Verdict.PARTIAL
        return
    for target in verdicts.targets:
        if (report := verdicts.reports.get(target.name)) is not None:
            headline, *lines = text.summary_lines(report)
            yield f"{target.name}: {headline}" if target.declared else headline, report.verdict
            yield from ((line, None) for line in (*lines, *_toml_lines(target, report)))
            yield from [("", None)] * (verdicts.only is None)
    if verdicts.only is None:
        rows = text.target_rows(verdicts)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from (("  ".join(map(str.ljust, row, widths)).rstrip(), None) for row in rows)
        yield text.overall_headline(verdicts), verdicts.verdict


def _toml(value: object) -> str:
    return text.printable(json.dumps(value, ensure_ascii=False).replace("\x7f", " "))


def _table(target: Target, key: str, value: object) -> list[str]:
    if target.declared:
        return [
            f"  [{TABLE}.{_toml(target.name) if set(target.name) & set('.+') else target.name}]",
            f"  {key} = {_toml(value)}",
        ]
    return [f"  [{TABLE}.mine]", f"  impl = {_toml(target.impl)}", f"  {key} = {_toml(value)}"]


def _patterns(report: Report, failed: list[Result]) -> dict[str, Result]:
    """The fewest patterns that match every failed check and none that passes."""
    passing = report.with_status(Status.PASSED)
    patterns: dict[str, Result] = {}
    for result in failed:
        siblings = {other.name for other in failed if other.clause == result.clause}
        if len(siblings) > 1 and all(other.clause != result.clause for other in passing):
            patterns.setdefault(f"*/{result.clause}/*", result)
        else:
            in_all = all(other.name != result.name for other in passing)
            patterns.setdefault(f"*/{result.name}" if in_all else result.id, result)
    return patterns


def _toml_lines(target: Target, report: Report) -> list[str]:
    if report.dialect and any(finding.id == DIALECT for finding in report.findings):
        return ["If the dialect is intended, declare it in pyproject.toml:", *_table(target, "dialect", report.dialect)]
    failed = [r for r in report.with_status(Status.FAILED) if not r.evidence.stale_waiver]
    patterns = _patterns(report, failed)
    if not 0 < len(patterns) <= _MOST_WAIVERS or any(result.evidence.broken for result in failed):
        return []
    lines = [
        f"To accept this as a known failure, add to {text.one_line(str(target.options.waivers or _WAIVERS_FILE))}:"
    ]
    for pattern, result in patterns.items():
        reason = result.evidence.cause.summary if result.evidence.cause else "say why this is accepted"
        lines += ["  [[waiver]]", f"  id = {_toml(pattern)}", f"  reason = {_toml(reason.partition(';')[0])}"]
    if target.options.waivers:
        return lines
    if target.declared:
        return [*lines, "and to pyproject.toml:", *_table(target, "waivers", _WAIVERS_FILE)]
    return [*lines, f"and pass --adam-waivers={_WAIVERS_FILE}."]
