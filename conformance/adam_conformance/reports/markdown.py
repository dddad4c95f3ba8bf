"""The report for a CI job summary. Whatever may hold the implementation's text stands in a code block."""

import re
from collections.abc import Iterator

from adam_conformance.reports import text
from adam_conformance.runner.results import Report
from adam_conformance.runner.verdicts import Verdicts


def _block(lines: list[str]) -> str:
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}"


def _plain(words: str) -> str:
    """Markdown shows any punctuation as it is after a backslash."""
    return re.sub(r"[\\`*_\[\]<>|&~#!$@:]", r"\\\g<0>", words)


def _table(rows: list[list[str]]) -> str:
    header, *body = ([*map(_plain, row)] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _parts(report: Report, heading: str) -> Iterator[str]:
    yield _block([text.headline(report), *text.diagnosis_lines(report)])
    yield _block(text.fact_lines(report))
    if failures := text.representatives(report):
        yield f"{heading} Failures, one of each kind"
        yield from (_block([result.id, text.failure_text(result)]) for result in failures)
    yield from (f"{heading} Clauses", _table(text.clause_rows(report)))
    for title, entries in text.sections(report).items():
        yield from (f"{heading} {title}", _block(entries))


def render(report: Report) -> str:
    return "\n\n".join([f"# Adam conformance: {text.TITLES[report.verdict]}", *_parts(report, "##")]) + "\n"


def render_targets(verdicts: Verdicts) -> str:
    parts = [f"# Adam conformance: {text.TITLES[verdicts.verdict]}", _table(text.target_rows(verdicts))]
    for name, report in verdicts.reports.items():
        parts += [f"## {_plain(text.one_line(name))}: {text.TITLES[report.verdict]}", *_parts(report, "###")]
    return "\n\n".join(parts) + "\n"
