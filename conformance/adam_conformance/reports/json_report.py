"""The JSON report, which schema.json beside this file describes, and targets.schema.json for several targets."""

import json
from dataclasses import asdict

from adam_conformance.runner.results import Report
from adam_conformance.runner.verdicts import Verdicts

FORMAT_VERSION = 1
_NOT_WRITTEN = ("evidence", "books")


def _document(report: Report) -> dict[str, object]:
    record = asdict(report)
    record["problems"] += record.pop("errors")
    checks = [
        {key: value for key, value in check.items() if key not in _NOT_WRITTEN} for check in record.pop("results")
    ]
    derived = {name: getattr(report, name) for name in ("ok", "verdict", "faults", "accuracy", "counts")}
    return {"format_version": FORMAT_VERSION, **derived, **record, "checks": checks}


def _text(document: dict[str, object]) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def render(report: Report) -> str:
    return _text(_document(report))


def render_targets(verdicts: Verdicts) -> str:
    overall = {"format_version": FORMAT_VERSION, "ok": verdicts.ok, "verdict": verdicts.verdict}
    targets = {name: _document(report) for name, report in verdicts.reports.items()}
    return _text({**overall, "left_out": verdicts.left_out, "targets": targets})
