"""What to gate: the implementations on the command line, and the targets in pyproject.toml."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from adam_conformance.runner.options import Options, refuse_unknown
from adam_conformance.runner.project import MOST_BYTES
from adam_oracle.errors import InputError

TOOL = "adam-conformance"
TABLE = f"tool.{TOOL}.targets"
_TEXT, _WORDS, _NUMBER = ((str,), "text"), ((str, list), "text or a list of texts"), ((int, float), "a number")
_VALUES: dict[str, tuple[tuple[type, ...], str]] = {
    "impl": _TEXT,
    "dtypes": _WORDS,
    "dialect": _WORDS,
    "precision": ((str, list, dict), "text, a list of texts or a table"),
    "options": ((dict,), "a table, such as { fused = true }"),
    "fixed_eps": _NUMBER,
    "legacy": _TEXT,
    "depth": _TEXT,
    "checkpoint": _TEXT,
    "arrays": _TEXT,
    **dict.fromkeys(("seed", "ranks", "accumulate"), ((int,), "a whole number")),
    "strict": ((bool,), "true or false"),
    "device": _TEXT,
    "waivers": ((str,), "the path of a file"),
    "timeout": _NUMBER,
}


class Target(NamedTuple):
    name: str
    impl: str
    options: Options
    declared: bool = False  # in pyproject.toml


def read_declared(path: Path | None) -> dict[str, dict[str, Any]]:
    """By target, its keys."""
    if path is None:
        return {}
    from adam_conformance.runner.toml_files import read_toml

    _, document = read_toml(path, "the targets", MOST_BYTES)
    try:
        return _targets_of(_table(document.get("tool", {}), "tool"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _table(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a table: write [{TABLE}.NAME], with single brackets, above each target")
    return value


def _targets_of(tools: dict[str, Any]) -> dict[str, dict[str, Any]]:
    from difflib import SequenceMatcher

    # A misspelt table would otherwise gate nothing, and say nothing.
    alike = (name for name in tools if SequenceMatcher(None, name.lower(), TOOL).ratio() > 0.8)
    refuse_unknown("table under [tool]", alike, [TOOL])
    if TOOL not in tools:
        return {}
    refuse_unknown(f"key of [tool.{TOOL}]", ours := _table(tools[TOOL], f"tool.{TOOL}"), ["targets"])
    if not (targets := _table(ours.get("targets", {}), TABLE)):
        raise InputError(f"[tool.{TOOL}] declares no target: add [{TABLE}.NAME], with an impl")
    return {name: _keys(name, _table(keys, f"{TABLE}.{name}")) for name, keys in targets.items()}


def _keys(name: str, written: dict[str, Any]) -> dict[str, Any]:
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise InputError(f"a target's name may have only letters, digits and _ . + -, unlike {name!r}")
    keys = {key.replace("-", "_"): value for key, value in written.items()}
    refuse_unknown(f"key of the target {name}:", keys, _VALUES)
    if "impl" not in keys:
        raise InputError(f'the target {name} needs an impl, such as impl = "your.module:YourAdam"')
    for key, value in keys.items():
        kinds, wanted = _VALUES[key]
        if type(value) not in kinds or (isinstance(value, list) and not all(isinstance(item, str) for item in value)):
            raise InputError(f"{key} of the target {name} must be {wanted}, not {value!r}")
    return keys


def choose(
    impls: Sequence[str], names: Sequence[str], keywords: Mapping[str, Any], project: Path | None, all_declared: bool
) -> list[Target]:
    """`keywords` are from the command line, and go before a target's own."""
    targets = [Target(impl, impl, Options(**keywords, folder=Path.cwd())) for impl in dict.fromkeys(impls)]
    declared = read_declared(project) if names or all_declared else {}
    if names and not declared:
        raise InputError(f"--adam-target needs a pyproject.toml with [{TABLE}.NAME], and none was found")
    refuse_unknown("target", names, declared)
    for name in dict.fromkeys(names or declared):
        assert project is not None
        keys = declared[name] | dict(keywords)
        keys["options"] = declared[name].get("options", {}) | keywords.get("options", {})
        impl = keys.pop("impl")
        unique = f"{name}-declared" if name in impls else name
        targets.append(Target(unique, impl, Options(**keys, folder=project.parent), declared=True))
    return targets
