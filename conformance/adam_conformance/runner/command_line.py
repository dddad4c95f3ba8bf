"""What was given on the command line, as the keywords of check() and the paths of the reports."""

import ast
import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from adam_conformance.runner.flags import KEYWORD_FLAGS, PREFIX, REPORT, REPORT_FORMATS
from adam_oracle.errors import InputError


def _constructor_options(pairs: list[str]) -> dict[str, object]:
    options: dict[str, object] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (equals and key.isidentifier()):
            raise InputError(f"--adam-opt takes KEY=VALUE, not {pair!r}")
        if value in ("true", "false", "TRUE", "FALSE"):
            raise InputError(f"--adam-opt {pair}: write {value.capitalize()}; any string would count as true")
        options[key] = value
        with suppress(ValueError, SyntaxError):
            options[key] = ast.literal_eval(value)
    return options


def absolute(name: str) -> Path:
    return Path(os.path.expanduser(name)).absolute()  # no shell expands the ~ in --option=~/file


# Not argparse's `type`: its error would end the run before the old reports are removed.
_PARSERS: dict[str, Callable[[Any], object]] = {
    "opt": _constructor_options,
    "fixed-eps": float,
    "seed": int,
    "ranks": int,
    "accumulate": int,
    "timeout": float,
    "waivers": absolute,
}


def keywords(given: Namespace) -> dict[str, Any]:
    """The options that were given, as the keywords of check()."""
    found = {}
    for flag in KEYWORD_FLAGS:
        if (value := getattr(given, flag.dest)) is not None:
            try:
                found[flag.keyword or flag.name.replace("-", "_")] = (
                    _PARSERS[flag.name](value) if flag.name in _PARSERS else value
                )
            except InputError:
                raise
            except ValueError:
                raise InputError(f"{PREFIX}{flag.name} takes a number, not {value!r}") from None
    return found


def destinations(given: Namespace) -> list[Path]:
    return [absolute(name) for name in getattr(given, REPORT.dest) or []]


def remove_old_reports(given: Namespace) -> None:
    """First of all, so that no way of ending leaves an earlier verdict behind."""
    for path in destinations(given):
        if path.suffix.lower() in REPORT_FORMATS and path.is_file():
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"cannot remove the old report {path}: {error.strerror}") from None
