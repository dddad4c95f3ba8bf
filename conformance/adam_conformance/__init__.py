"""Who is right: the conformance gate for Adam and AdamW."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adam_conformance.api import check, load_adapter
    from adam_conformance.live.assert_step import assert_step
    from adam_conformance.live.watch import watch
    from adam_conformance.results import Report
    from adam_oracle.errors import InputError

__all__ = ["InputError", "Report", "assert_step", "check", "load_adapter", "watch"]

# pytest imports this package in every run, so nothing is loaded until it is asked for.
_HOMES = {
    "InputError": "adam_oracle.errors",
    "Report": "adam_conformance.results",
    "assert_step": "adam_conformance.live.assert_step",
    "check": "adam_conformance.api",
    "load_adapter": "adam_conformance.api",
    "watch": "adam_conformance.live.watch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
