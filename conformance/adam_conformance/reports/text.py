"""The report in words. The other formats arrange the same sentences."""

import re
from collections import Counter
from collections.abc import Iterable

from adam_conformance.runner.results import BROKEN_ADAPTER, Finding, Report, Result, Status, Verdict
from adam_conformance.runner.verdicts import Verdicts
from adam_oracle.clauses import CLAUSES, SHOULD

MOST_SHOWN = 4
TITLES = {
    Verdict.CONFORMS: "conforms",
    Verdict.PARTIAL: "partial result",
    Verdict.ERROR: "error, no verdict",
    Verdict.FAILS: "does not conform",
}
_COUNTED = {"conforms": "passed", "fails": "failed", "error": "without a verdict"}
_GREEK = {"α": "lr", "β": "beta", "ε": "eps", "λ": "decay", "θ": "param"}
_SPELLED_OUT = str.maketrans(
    _GREEK | {"₁": "1", "₂": "2", "²": "^2", "√": "sqrt ", "·": "*", "×": "x", "±": "+-", "\u0302": "_hat"}
)
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from the implementation must not move the cursor, recolour a terminal or reorder a line."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def for_encoding(text: str, encoding: str) -> str:
    """Spelled out for a terminal without Greek, such as a pipe on Windows."""
    return text if encoding.lower().startswith("utf") else text.translate(_SPELLED_OUT)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _listed(items: Iterable[str]) -> str:
    *first, last = [*items] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def failure_text(result: Result) -> str:
    clause = f"Clause {result.clause}: {CLAUSES[result.clause]}."
    script = [
        "Reproduce with one element:" if result.evidence.one_element else "Reproduce it:",
        *(f"  {line}" for line in result.reproducer.split("\n")),
    ]
    first, *rest = printable(result.message).split("\n")
    # A CI runner reads a line that starts with "::" as a command, even after white space.
    message = [first, *(re.sub(r"^(\s*)::", r"\1: :", line) for line in rest)]
    return "\n".join(
        [
            *[clause] * (not result.evidence.broken),
            *message,
            *map(printable, script if result.reproducer else []),
        ]
    )


def representatives(report: Report) -> list[Result]:
    """One failure of each kind, the ones with the shortest reproducer first."""
    kinds: dict[str, Result] = {}
    named = {finding.id for finding in report.findings}
    for result in sorted(report.with_status(Status.FAILED), key=lambda r: r.reproducer.count("\n") or 99):
        evidence = result.evidence
        kind = (
            evidence.crash
            or evidence.stale_waiver
            or (evidence.cause.id if evidence.cause and evidence.cause.id in named else "")
        )
        kinds.setdefault(result.clause if result.clause in SHOULD else re.sub(r"\d+", "", kind), result)
    return list(kinds.values())[:MOST_SHOWN]


def failure_lines(report: Report, every: bool = False) -> list[str]:
    """Where no test runner prints the failures."""
    failures = report.with_status(Status.FAILED) if every else representatives(report)
    return [line for result in failures for line in ("", f"{result.id}:", failure_text(result))] + [""] * bool(failures)


def _gaps_in_coverage(report: Report) -> str:
    """The clauses of which nothing was checked, those that an ability would add to, and what each would take."""
    gaps: dict[str, list[str]] = {"Not covered": [], "Covered in part": []}
    for clause in CLAUSES:
        results = [result for result in report.results if result.clause == clause]
        unchecked = [result for result in results if result.status in (Status.NOT_CHECKED, Status.INCONCLUSIVE)]
        wants = ", ".join(dict.fromkeys(want for result in unchecked for want in result.evidence.wants))
        if unchecked and len(unchecked) == len(results):
            gaps["Not covered"].append(f"{clause} ({f'needs {wants}' if wants else one_line(unchecked[0].message)})")
        elif wants:
            gaps["Covered in part"].append(f"{clause} (needs {wants})")
    return "".join(f" {title}: {', '.join(clauses)}." for title, clauses in gaps.items() if clauses)


def headline(report: Report) -> str:
    name, dtypes = (
        one_line(report.implementation),
        _listed(_dtype_label(report, d) for d in report.precisions),
    )
    dialect = f", in the dialect {','.join(report.declared_dialect)}" if report.declared_dialect else ""
    if report.verdict == Verdict.CONFORMS:
        return f"{name} conforms in {dtypes}{dialect}.{_gaps_in_coverage(report)}"
    unrun = report.planned - len(report.results)
    never_ran = f" {unrun} of {report.planned} checks did not run." if unrun else ""
    if report.verdict == Verdict.ERROR:
        first = one_line(report.errors[0].partition("\n")[0].rstrip("."))
        return f"{name}: ERROR, no verdict: {first}.{never_ran}"
    if report.verdict == Verdict.PARTIAL:
        waived = len(report.with_status(Status.WAIVED))
        gaps = [f"{n} of {report.planned} checks {what}" for n, what in ((unrun, "not run"), (waived, "waived")) if n]
        gaps += ["only the quick depth was run"] * (report.depth == "quick")
        gaps += [] if report.fixed_eps is None else [f"tested only at ε = {report.fixed_eps:g}"]
        return f"{name}: partial result in {dtypes}{dialect}: {', '.join(gaps)}.{_gaps_in_coverage(report)}"
    failed = Counter(result.dtype for result in report.with_status(Status.FAILED))
    counted = _listed(f"{count} in {_dtype_label(report, dtype)}" for dtype, count in failed.items())
    if failed:
        return f"{name} FAILS{dialect}. Failed checks: {counted}.{never_ran}"
    return f"{name} FAILS: {one_line(report.problems[0])}.{never_ran}"


def overall_headline(verdicts: Verdicts) -> str:
    if not verdicts.reports:
        return f"The gate did not run: the selection leaves out {one_line(', '.join(verdicts.left_out))}."
    counts = Counter(row[1] for row in target_rows(verdicts)[1:])
    each = ", ".join(f"{count} {_COUNTED.get(word, word)}" for word, count in counts.items())
    return f"Of {len(verdicts.targets)} targets: {each}."


def target_rows(verdicts: Verdicts) -> list[list[str]]:
    """A header, then one row for each target."""
    rows = [["target", "verdict", "dtypes", "checks"]]
    for name in (target.name for target in verdicts.targets):
        report = verdicts.reports.get(name)
        cells = (
            ["not run", "", ""] if report is None else [report.verdict, ", ".join(report.precisions), _counts(report)]
        )
        rows.append([one_line(name), *cells])
    return rows


def _counts(report: Report) -> str:
    counts = report.counts | {"not run": report.planned - len(report.results)}
    return ", ".join(f"{count} {status}" for status, count in counts.items() if count)


def _dtype_label(report: Report, dtype: str) -> str:
    return f"{dtype} ({','.join(report.precisions[dtype])})" if report.precisions[dtype] else dtype


def finding_lines(report: Report, finding: Finding) -> list[str]:
    where = "" if len(finding.dtypes) == len(report.precisions) else f" in {_listed(finding.dtypes)}"
    details = (f"  {one_line(line)}" for line in (finding.example, finding.advice) if line)
    opening = "Cannot be tested" if finding.id == BROKEN_ADAPTER else "Does not conform"
    return [f"{opening}{where}: {one_line(finding.summary)}.", *details]


def diagnosis_lines(report: Report) -> list[str]:
    failed = report.with_status(Status.FAILED)
    lines = [line for finding in report.findings for line in finding_lines(report, finding)]
    wrong = (r.dtype for r in failed if r.clause not in SHOULD and not r.evidence.stale_waiver)
    if unexplained := [d for d in dict.fromkeys(wrong) if not any(d in finding.dtypes for finding in report.findings)]:
        if not lines:
            lines.append("Does not conform, and no dialect, known fault or pattern explains it.")
            lines.append("  Start from the failures above: each gives one element's inputs and its right result.")
        else:
            lines.append(f"No cause was confirmed in {_listed(unexplained)}.")
    lines += [f"Problem: {one_line(problem)}." for problem in report.problems[0 if failed else 1 :]]
    for number, error in enumerate(report.errors):
        first, *rest = error.split("\n")
        in_headline = not number and report.verdict == Verdict.ERROR
        lines += [
            *[f"Error: {one_line(first)}"] * (not in_headline),
            *(f"  | {one_line(line.strip())}" for line in rest[-8:]),
        ]
    return lines


def fact_lines(report: Report) -> list[str]:
    proved = sum(result.conclusive for result in report.results if result.is_proof)
    lines = [f"Checks: {_counts(report)}; {proved:,} results proved within their bounds."]
    if (failed := report.with_status(Status.FAILED)) and not report.findings:
        lines.append(f"Failed clauses: {', '.join(dict.fromkeys(result.clause for result in failed))}.")
    # Beside a failure that these few cases do not meet, a small error would read as a pass.
    for dtype, error in () if failed else report.accuracy.items():
        share = max(result.share_of_bound for result in report.results if result.dtype == dtype)
        lines.append(
            f"Worst error of an update in {dtype}: {error:.4g} units of roundoff; at most {share:.2g}× its bound."
        )
    if report.seed is not None:
        lines.append(f"Deep search, seed {report.seed}: repeat it with --adam-depth=deep --adam-seed={report.seed}.")
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    return [one_line(line) for line in (*lines, " ".join([f"Versions: {versions}.", *report.notes]))]


def grouped(report: Report, results: Iterable[Result]) -> list[str]:
    """One line for each reason, with the checks that it applies to."""
    reasons: dict[str, list[Result]] = {}
    for result in results:
        reasons.setdefault(result.message.partition("\n")[0], []).append(result)
    lines = []
    for reason, members in reasons.items():
        names = sorted({result.name for result in members})
        clauses = Counter(name.partition("/")[0] for name in names)
        shown = [name for name in names if clauses[name.partition("/")[0]] == 1]
        shown += [f"{clause} ({count} checks)" for clause, count in clauses.items() if count > 1]
        dtypes = list(dict.fromkeys(result.dtype for result in members))
        where = "" if len(dtypes) == len(report.precisions) else f" in {_listed(dtypes)}"
        lines.append(one_line(f"{', '.join(shown)}{where}: {reason}"))
    return lines


def sections(report: Report) -> dict[str, list[str]]:
    titles = {
        "Waived": Status.WAIVED,
        "Advisories": Status.ADVISORY,
        "Inconclusive": Status.INCONCLUSIVE,
        "Not checked": Status.NOT_CHECKED,
    }
    found = {title: [r for r in report.results if r.status == status] for title, status in titles.items()}
    return {title: grouped(report, results) for title, results in found.items() if results}


def summary_lines(report: Report) -> list[str]:
    lines = [headline(report), *diagnosis_lines(report), *fact_lines(report)]
    if failed := len(report.with_status(Status.FAILED)):
        if failed > len(representatives(report)):
            lines.append("One failure of each kind is shown; -v shows all.")
        return lines  # the rest would bury the cause; the reports have it
    for title, entries in sections(report).items():
        lines += [f"{title}:", *(f"  {entry}" for entry in entries)]
    return lines


def clause_rows(report: Report) -> list[list[str]]:
    """A header, then for each clause its name, its level and the counts in each dtype."""
    rows = [["clause", "level", *report.precisions]]
    for clause in CLAUSES:
        results = [result for result in report.results if result.clause == clause]
        counts = (Counter(r.status for r in results if r.dtype == dtype) for dtype in report.precisions)
        cells = [", ".join(f"{n} {status}" for status, n in count.items()) or "not run" for count in counts]
        if results:
            rows.append([clause, "SHOULD" if clause in SHOULD else "MUST", *cells])
    return rows
