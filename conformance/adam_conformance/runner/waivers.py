"""Known failures, each with a reason. docs/gate.md gives the format."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from adam_conformance.runner.results import Evidence, Result, Status
from adam_conformance.runner.toml_files import read_toml
from adam_oracle.errors import InputError

FORMAT_VERSION = 1
MOST_BYTES = 256 * 1024
_SHAPE = 'each [[waiver]] has exactly an id = "pattern" and a reason = "text"'


class Waiver(NamedTuple):
    pattern: str
    reason: str
    place: str

    def matches(self, check_id: str) -> bool:
        # People paste ids from pytest, which puts the collector's name in front.
        return fnmatchcase(check_id, self.pattern.rpartition("::")[2].strip().lower())


def read_waivers(path: Path) -> list[Waiver]:
    text, document = read_toml(path, "the waivers", MOST_BYTES)

    def lines(pattern: str) -> list[int]:
        return [number for number, line in enumerate(text.split("\n"), 1) if re.match(pattern, line)]

    def place(key: str) -> str:
        found = lines(rf"""\s*\[*\s*["']?{re.escape(key)}""")
        return f"{path}, line {found[0] if found else 1}"

    for key in document:
        if key not in ("version", "waiver"):
            raise InputError(f"{place(key)}: unknown key {key!r}; {_SHAPE}")
    if document.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{place('version')}: this release reads only version {FORMAT_VERSION}, written as a number")
    entries = document.get("waiver", [])
    if not isinstance(entries, list):
        raise InputError(f"{place('waiver')}: write [[waiver]], with two brackets, above each waiver")
    headers = [f"{path}, line {number}" for number in lines(r"\s*\[\[")]
    places = headers if len(headers) == len(entries) else [place("waiver")] * len(entries)
    for entry, where in zip(entries, places, strict=True):
        keys = sorted(entry) if isinstance(entry, dict) else []
        if keys != ["id", "reason"]:
            raise InputError(f"{where}: {_SHAPE}, but this one has {', '.join(keys) or 'neither'}")
        if blank := [key for key in keys if not (isinstance(entry[key], str) and entry[key].strip())]:
            raise InputError(f"{where}: the {blank[0]} of a waiver must be text, and not empty")
    return [Waiver(entry["id"], entry["reason"], where) for entry, where in zip(entries, places, strict=True)]


def apply_waivers(waivers: list[Waiver], result: Result) -> Result:
    waiver = next((waiver for waiver in waivers if waiver.matches(result.id)), None)
    if waiver and result.status == Status.PASSED and not result.evidence.worked_around:
        message = f"this check passes, but is waived ({waiver.place}): remove or narrow {waiver.pattern!r}"
        evidence = Evidence(stale_waiver=waiver.place, notes=result.evidence.notes)
        return replace(result, status=Status.FAILED, message=message, evidence=evidence)
    if waiver and result.status == Status.FAILED and not result.evidence.broken:
        return replace(result, status=Status.WAIVED, message=f"{waiver.reason}\n{result.message}")
    return result
