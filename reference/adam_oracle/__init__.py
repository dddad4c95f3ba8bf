"""What is right: Adam's equations, number formats, the error model and the golden vectors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adam_oracle.optimizer import Adam

__all__ = ["Adam"]


def __getattr__(name: str) -> Any:
    """NumPy is loaded only when it is needed, since the gate forks first."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("adam_oracle.optimizer"), name)
