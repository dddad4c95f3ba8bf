import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


class _OwnModules:
    """Finds our submodules as Python itself would, before any other finder is asked."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith(("adam_conformance.", "adam_oracle.")) else None


@contextmanager
def plain_imports() -> Iterator[None]:
    """pytest would rewrite the asserts of a plugin's whole package, which takes longer than the gate."""
    sys.meta_path.insert(0, finder := _OwnModules())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
