"""Gate the libraries of libraries.toml, confirm each finding, and write docs/scoreboard.md and docs/findings/."""

import tomllib

from measuring import HERE, TARGETS, Record, confirm, gate, package_version
from pages import library_page, scoreboard_page

from adam_oracle.files import write_whole

DOCS = HERE.parent / "docs"


def _claims(name: str, report: Record) -> list[tuple[str, bool]]:
    """What the gate says against a target, and whether each is only a hazard."""
    if report["problems"]:
        raise SystemExit(f"{name} has no sound verdict: {report['problems']}")
    failures = [finding["summary"] for finding in report["findings"]]
    explained = {dtype for finding in report["findings"] for dtype in finding["dtypes"]}
    for check in report["checks"]:
        if check["status"] == "failed" and (dtype := check["id"].partition("/")[0]) not in explained:
            explained.add(dtype)
            failures.append(f"{check['id']} fails, and the gate names no cause")
    advisories = (check for check in report["checks"] if check["status"] == "advisory")
    hazards = [(check["message"], True) for check in advisories if "/quantised-hazards/" in check["id"]]
    return [(failure, False) for failure in failures] + hazards


def _confirmed(library: Record) -> list[Record]:
    """Its write-ups. They must match the gate's claims both ways, and each script must still print what it did."""
    folder = HERE / "confirm" / library["name"]
    listed = tomllib.loads((folder / "findings.toml").read_text("utf-8")) if folder.exists() else {}
    claims = [(name, *claim) for name, report in library["reports"].items() for claim in _claims(name, report)]
    unconfirmed, findings = set(claims), []
    for script, finding in listed.items():
        matched = [claim for claim in claims if claim[0] in finding["targets"] and finding["claim"] in claim[1]]
        if silent := set(finding["targets"]) - {claim[0] for claim in matched}:
            raise SystemExit(f"The gate no longer says {finding['claim']!r} of {sorted(silent)}")
        got = confirm(library, folder / script)
        if got != finding["got"] or got == finding["expected"]:
            raise SystemExit(f"{folder / script} prints {got!r}, and no longer shows its fault")
        unconfirmed -= set(matched)
        findings.append(finding | {"script": folder / script, "claims": matched, "hazard": matched[0][2]})
    if unconfirmed:
        raise SystemExit(f"No script confirms these, so they may be false alarms: {sorted(unconfirmed)}")
    return findings


def main() -> None:
    libraries = tomllib.loads((HERE / "libraries.toml").read_text("utf-8"))["library"]
    if stray := TARGETS.keys() ^ {name for library in libraries for name in library["targets"]}:
        raise SystemExit(f"pyproject.toml and libraries.toml disagree about {sorted(stray)}")
    for library in libraries:
        library["version"] = package_version(library["package"])
        library["reports"] = {name: gate(library, name) for name in library["targets"]}
        library["findings"] = _confirmed(library)
    pages = {DOCS / "findings" / f"{library['name']}.md": library_page(library) for library in libraries}
    for path in set(DOCS.glob("findings/*.md")) - pages.keys():
        path.unlink()
    for path, lines in (pages | {DOCS / "scoreboard.md": scoreboard_page(libraries)}).items():
        write_whole(path, "\n".join(lines).rstrip().encode() + b"\n")


if __name__ == "__main__":
    main()
