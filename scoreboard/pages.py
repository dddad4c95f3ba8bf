"""The scoreboard and each library's page, as lines of Markdown."""

import platform
import re
from collections import defaultdict

from measuring import TARGETS, Record

_LANGUAGES = {".py": "python", ".cpp": "cpp", ".cjs": "js"}

_KEY = """## How to read the table

- **Conforms** holds for the checks that the library's interface allows. Its page lists what else the gate saw.
  **Partial** means that no check failed, in a run that was narrowed: by the quick depth, a built-in ε or a waiver.
- **Fails** means that at least one check failed. Many findings concern one rare setting, so read them before you judge.
- A [dialect](dialects.md) is a deliberate departure from the specification, and no fault. The row is judged under it.
- A [hazard](quantised.md#hazards) of quantised state fails no check: every step conforms, yet a run can go wrong.
- **Error** is the worst error of a float32 update, in units of roundoff. Conforming code differs several hundredfold,
  mostly by how it forms 1-β₂^t.

## How it is made

`tox -e scoreboard` writes this page and the libraries' pages. Each row is [a target](../scoreboard/pyproject.toml),
run as `adam-conformance check --target NAME`. Nothing is written unless a script confirms every failure and every
quantised hazard.
[The scoreboard's README](../scoreboard/README.md) says what it needs, and how to add a library.

These results are from an {machine} CPU with Python {python}. GPU paths are **untested**. torchao runs uncompiled, and
`torch.compile(opt.step)` has no row: it compiles every new optimizer anew, so even the quick depth takes minutes.
"""


def _link(library: Record, finding: Record, text: str) -> str:
    anchor = re.sub(r"[^\w -]", "", finding["title"]).lower().replace(" ", "-")
    return f"[{text}](findings/{library['name']}.md#{anchor})"


def _verdict(report: Record, dtype: str) -> str:
    if any(check["status"] == "failed" and check["id"].startswith(f"{dtype}/") for check in report["checks"]):
        return "**fails**"
    narrowed = report["depth"] == "quick" or report["fixed_eps"] is not None or report["counts"].get("waived")
    return "partial" if narrowed else "conforms"


def _row(library: Record, name: str, is_first: bool) -> list[str]:
    report = library["reports"][name]
    title = f"[{library['name']}](findings/{library['name']}.md) {library['version']}"
    language = "" if library["language"] == "Python" else f" ({library['language']})"
    has_float32 = "float32" in report["precisions"]
    verdict = _verdict(report, "float32") if has_float32 else ""
    error = report["accuracy"].get("float32")
    found = [finding for finding in library["findings"] if name in finding["targets"]]
    return [
        title + language if is_first else "",
        library["targets"][name] + (", quick depth" if report["depth"] == "quick" else ""),
        ", ".join(f"`{switch}`" for switch in report["declared_dialect"]),
        verdict,
        "" if error is None else f"{error:,.0f}" if error < 1e5 else f"{error:.0e}",
        ", ".join(f"{dtype} {_verdict(report, dtype)}" for dtype in report["precisions"] if dtype != "float32"),
        "; ".join(_link(library, each, "hazard: " * each["hazard"] + each["short"]) for each in found),
    ]


def _summary(libraries: list[Record]) -> str:
    reports = [report for library in libraries for report in library["reports"].values()]
    verdicts = [_verdict(report, "float32") for report in reports if "float32" in report["precisions"]]
    hazards = [finding["hazard"] for library in libraries for finding in library["findings"]]
    others = sum(library["language"] != "Python" for library in libraries)
    return (
        f"The gate's verdicts on {len(libraries)} libraries, {others} of them not in Python. "
        f"Of {len(verdicts)} entries in float32, {verdicts.count('conforms')} conform, "
        f"{verdicts.count('partial')} pass a partial run and {verdicts.count('**fails**')} fail.\n"
        f"There are {hazards.count(False)} findings behind the failures in all dtypes, "
        f"and {hazards.count(True)} hazards of quantised state. "
        "Each links to a short script that shows it without the suite."
    )


def scoreboard_page(libraries: list[Record]) -> list[str]:
    header = ["library", "optimizer", "dialect", "float32", "error", "other dtypes", "findings"]
    rows = [_row(library, name, not place) for library in libraries for place, name in enumerate(library["targets"])]
    table = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    ranked = [(library, each) for library in libraries for each in library["findings"] if "headline" in each]
    headlines = [
        f"- **{library['name']}: {_link(library, each, each['title'])}.** {each['text'].partition(' The script')[0]}"
        for library, each in sorted(ranked, key=lambda pair: pair[1]["headline"])
    ]
    key = _KEY.format(machine=platform.machine(), python=platform.python_version())
    return ["# Scoreboard", "", _summary(libraries), "", *table, "", "## What matters most", "", *headlines, "", key]


def _write_up(library: Record, finding: Record) -> list[str]:
    script = finding["script"]
    registry, _, package = library["package"].partition(":")
    build = f" Build with `{' '.join(['c++ -std=c++17', script.name, *library.get('flags', [])])}`."
    said = defaultdict(list)
    for name, claim, _ in finding["claims"]:
        said[claim].append(f"`{name}`")
    return [
        f"## {finding['title']}",
        "",
        finding["text"],
        "",
        f"Version: {package} {library['version']} from {registry}, on an {platform.machine()} CPU."
        + build * (script.suffix == ".cpp"),
        "",
        f"```{_LANGUAGES[script.suffix]}\n{script.read_text('utf-8')}```",
        "",
        f"- Expected: `{finding['expected']}`",
        f"- Got: `{finding['got']}`",
        "",
        *(f"> adam-conformance, on {', '.join(names)}: {claim}.\n" for claim, names in said.items()),
    ]


def _advisories(library: Record) -> list[str]:
    """Those of dtypes that conform, but for the quantised hazards, which have write-ups."""
    places = defaultdict(lambda: defaultdict(list))
    for name, report in library["reports"].items():
        for check in report["checks"]:
            dtype, kind, *_ = check["id"].split("/")
            if check["status"] == "advisory" and kind != "quantised-hazards" and _verdict(report, dtype) != "**fails**":
                places[check["message"].partition("\n")[0]][name].append(dtype)
    lines = [
        f"- {'; '.join(f'`{name}` in ' + ', '.join(dtypes) for name, dtypes in where.items())}: {message}."
        for message, where in places.items()
    ]
    note = "These fail no check. The gate measured them, and no separate script confirms them."
    return ["## Advisories", "", note, "", *lines] if lines else []


def library_page(library: Record) -> list[str]:
    table = ["| target | optimizer | gated as | checks |", "| --- | --- | --- | --- |"]
    for name, report in library["reports"].items():
        counts = ", ".join(f"{count} {status}" for status, count in report["counts"].items())
        table.append(f"| `{name}` | {library['targets'][name]} | `{TARGETS[name]['impl']}` | {counts} |")
    return [
        f"# {library['name']} {library['version']}",
        "",
        f"Part of [the scoreboard](../scoreboard.md), from `tox -e scoreboard`. {library.get('note', '')}".strip(),
        "",
        *table,
        "",
        *(line for finding in library["findings"] for line in _write_up(library, finding)),
        *_advisories(library),
    ]
