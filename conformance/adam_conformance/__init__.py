"""Who is right: the conformance gate for Adam and AdamW."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adam_conformance.runner.api import assert_conforms, check, load_adapter
    from adam_conformance.runner.results import Report
    from adam_conformance.training.assert_step import assert_step
    from adam_conformance.training.watching.records import WatchWarning
    from adam_conformance.training.watching.watch import watch
    from adam_oracle.errors import InputError

__all__ = ["InputError", "Report", "WatchWarning", "assert_conforms", "assert_step", "check", "load_adapter", "watch"]

# pytest imports this package in every run, so nothing is loaded until it is asked for.
_HOMES = {
    "InputError": "adam_oracle.errors",
    "Report": "adam_conformance.runner.results",
    "WatchWarning": "adam_conformance.training.watching.records",
    "assert_conforms": "adam_conformance.runner.api",
    "assert_step": "adam_conformance.training.assert_step",
    "check": "adam_conformance.runner.api",
    "load_adapter": "adam_conformance.runner.api",
    "watch": "adam_conformance.training.watching.watch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
