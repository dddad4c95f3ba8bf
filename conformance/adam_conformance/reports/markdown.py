"""The report for a CI job summary. Whatever may hold the implementation's text stands in a code block."""

import re

from adam_conformance.reports import text
from adam_conformance.runner.results import Report

TITLES = {"conforms": "conforms", "partial": "partial result", "fails": "does not conform"}


def _block(lines: list[str]) -> str:
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}"


def render(report: Report) -> str:
    header, *rows = text.clause_rows(report)
    table = [header, ["---"] * len(header), *rows]
    parts = [
        f"# Adam conformance: {TITLES[report.verdict]}",
        _block([text.headline(report), *text.diagnosis_lines(report)]),
        _block(text.fact_lines(report)),
    ]
    if failures := text.representatives(report):
        parts += ["## Failures, one of each kind", *(_block([r.id, text.failure_text(r)]) for r in failures)]
    parts += ["## Clauses", "\n".join(f"| {' | '.join(row)} |" for row in table)]
    for title, entries in text.sections(report).items():
        parts += [f"## {title}", _block(entries)]
    return "\n\n".join(parts) + "\n"
