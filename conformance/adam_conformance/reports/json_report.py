"""The JSON report, which schema.json beside this file describes."""

import json
from dataclasses import asdict

from adam_conformance.runner.results import Report

FORMAT_VERSION = 1


def render(report: Report) -> str:
    record = asdict(report)
    checks = [{key: value for key, value in check.items() if key != "evidence"} for check in record.pop("results")]
    derived = {name: getattr(report, name) for name in ("ok", "verdict", "faults", "accuracy", "counts")}
    document = {"format_version": FORMAT_VERSION, **derived, **record, "checks": checks}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"
