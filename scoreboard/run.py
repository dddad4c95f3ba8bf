"""Gate the real libraries of libraries.toml, and write docs/scoreboard.md. Run it as `tox -e scoreboard`."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from adam_oracle.files import write_whole
from adam_oracle.formats import FORMATS

HERE = Path(__file__).parent
Record = dict[str, Any]

INTRODUCTION = """# Scoreboard

Real libraries under the default gate, on {machine} CPU with Python {python}. `tox -e scoreboard` writes this page, and
needs `cc` and `clang`. Fused CUDA and XLA GPU paths are **untested**.

Each library is first run as the plain specification. If the suite finds a [dialect](dialects.md), it is run again under
that. A number is the worst error of an update in units of roundoff, at settings up to β₂ = 0.9999: conforming code
differs several hundredfold. Every failure is confirmed by a script that does not use the suite.
"""


def _run(library: Record, *words: str, check: bool = False) -> None:
    environment = os.environ | library.get("env", {})
    subprocess.run([sys.executable, *words], cwd=HERE, env=environment, check=check, capture_output=True)


def _gate(library: Record, run: Record, *more: str) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        dtypes = f"--adam-dtype={','.join(run.get('dtypes', FORMATS))}"
        words = [f"--impl={run['impl']}", dtypes, f"--adam-report={path}", *run.get("args", []), *more]
        _run(library, "-m", "pytest", "-p", "no:cacheprovider", *words)
        report: Record = json.loads(path.read_bytes())
    return report


def _measure(library: Record, run: Record) -> Record:
    print(library["name"], run["label"], flush=True)
    report = _gate(library, run)
    found = next((finding for finding in report["findings"] if finding["id"] == "dialect"), None)
    if found and not report["declared_dialect"]:
        dialect = _gate(library, run | {"dtypes": ["float32"]})["dialect"]
        report = _gate(library, run, f"--adam-dialect={','.join(dialect)}")
        report["findings"].insert(0, found | {"dtypes": []})
    explained = {dtype for finding in report["findings"] for dtype in finding["dtypes"]}
    unconfirmed = {finding["id"] for finding in report["findings"]} - set(library["confirms"])
    if unconfirmed or report["problems"] or _failing(report) - explained:
        raise SystemExit(f"{library['name']} {run['label']} has failures that nothing confirms: {report['findings']}")
    return report


def _failing(report: Record) -> set[str]:
    return {check["id"].partition("/")[0] for check in report["checks"] if check["status"] == "failed"}


def _cell(report: Record, dtype: str) -> str:
    if dtype not in report["precisions"]:
        return "not run"
    error = report["accuracy"].get(dtype, 0)
    size = f"{error:,.0f}" if error < 1e5 else f"{error:.0e}"
    return f"**fails**, {size}" if dtype in _failing(report) else f"conforms, {size}"


def _details(library: Record, reports: list[Record]) -> list[str]:
    lines = [f"## {library['name']}", ""]
    hazards: dict[str, set[str]] = {}
    for run, report in zip(library["runs"], reports, strict=True):
        for finding in report["findings"]:
            where = f" in {' and '.join(finding['dtypes'])}" if finding["dtypes"] else ""
            lines.append(f"- {run['label']}{where}: {finding['summary']}.")
    first = reports[0]
    for check in first["checks"]:
        dtype = check["id"].partition("/")[0]
        if check["status"] == "advisory" and dtype not in _failing(first):
            hazards.setdefault(check["message"].partition("\n")[0], set()).add(dtype)
    lines += ["", f"```python\n{library['reproducer']}```", ""]
    if hazards:
        lines += [f"Hazards of {library['runs'][0]['label']}, in the dtypes in which it conforms:", ""]
        lines += [f"- {', '.join(sorted(dtypes))}: {message}." for message, dtypes in hazards.items()]
    return [*lines, ""]


def main() -> None:
    libraries = tomllib.loads((HERE / "libraries.toml").read_text(encoding="utf-8"))["library"]
    for library in libraries:
        _run(library, "-c", library["reproducer"], check=True)
    with ThreadPoolExecutor(2) as pool:
        pending = [[pool.submit(_measure, library, run) for run in library["runs"]] for library in libraries]
    table = [["library", "optimizer", "dialect", *FORMATS], ["---"] * (3 + len(FORMATS))]
    details: list[str] = []
    for library, futures in zip(libraries, pending, strict=True):
        reports = [future.result() for future in futures]
        for run, report in zip(library["runs"], reports, strict=True):
            dialect = ", ".join(f"`{switch}`" for switch in report["declared_dialect"])
            name = f"[{library['name']}](#{library['name']}) {version(library['name'])}"
            table.append([name, run["label"], dialect, *(_cell(report, dtype) for dtype in FORMATS)])
        details += _details(library, reports)
    introduction = INTRODUCTION.format(machine=f"an {platform.machine()}", python=platform.python_version())
    page = "\n".join([introduction, *(f"| {' | '.join(row)} |" for row in table), "", *details])
    write_whole(HERE.parent / "docs/scoreboard.md", page.rstrip().encode() + b"\n")


if __name__ == "__main__":
    main()
