"""Importing what `--impl` names, so that it finds its own neighbours and nobody else's."""

import functools
import importlib
import importlib.util
import pkgutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from adam_conformance.adapters.driver import describe_exception
from adam_conformance.adapters.trouble import Trouble, trouble_in
from adam_conformance.runner.options import Options
from adam_oracle.errors import InputError

_EXTRAS = {"torch": "torch", "jax": "jax", "optax": "jax"}
# An adapter is often named after its framework, and must not be imported in its place.
_NEVER_NEIGHBOURS = {*sys.stdlib_module_names, *_EXTRAS, "numpy", "keras", "mlx", "tensorflow", "triton", "conftest"}


class Neighbourhood:
    """While it is entered, the modules in a file's folder go before any others of their names, as for a script.

    They do so even if those are imported already: two targets may each have a `kernel.py` beside them.
    """

    def __init__(self, project: Path, file: Path | None) -> None:
        self._project, self._home = str(project), file and file.parent
        found = pkgutil.iter_modules([str(self._home)]) if file else ()
        self._names = {module.name for module in found} - _NEVER_NEIGHBOURS - {file and file.stem}
        self._own: dict[str, ModuleType] = {}  # kept out of sight between visits

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(self._home)]) if name in self._names else None

    def _is_here(self, module: ModuleType) -> bool:
        file = getattr(module, "__file__", None)
        return bool(file and self._home and _folder_of(file) == self._home)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        if self in sys.meta_path:  # it has been entered already
            yield
            return
        shared = {name for name in self._names & sys.modules.keys() if self._is_here(sys.modules[name])}
        shared -= self._own.keys()
        others = _taken_out(self._names - shared)
        sys.modules.update(self._own)
        added = [entry for entry in {self._project, str(self._home or self._project)} if entry not in sys.path]
        for entry in added:
            sys.path.insert(0 if entry == self._project else len(sys.path), entry)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            sys.path[:] = [entry for entry in sys.path if entry not in added]
            contested = {name for name in (self._names - shared) & sys.modules.keys() if self._has_namesake(name)}
            self._own = _taken_out(contested | (self._names & others.keys()))
            sys.modules.update(others)

    @functools.cache  # noqa: B019 (one for each target)
    def _has_namesake(self, name: str) -> bool:
        spec = PathFinder.find_spec(name, [self._project, *sys.path])
        return bool(spec and spec.origin and _folder_of(spec.origin) != self._home)


@functools.cache
def _folder_of(file: str) -> Path:
    """The folder that a top-level module is imported from."""
    path = Path(file).resolve()
    return path.parents[path.name.startswith("__init__.")]


def _taken_out(names: set[str]) -> dict[str, ModuleType]:
    if names.isdisjoint(sys.modules.keys()):
        return {}
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}


def locate(name: str, options: Options, what: str, other_forms: str) -> tuple[Any, Neighbourhood]:
    """What module:Name or file.py:Name names, and the surroundings in which it must run."""
    source, _, attribute = name.strip().rpartition(":")
    if not (source and attribute):
        raise InputError(f"unknown {what} {name!r}; give {other_forms}module:Name or path/file.py:Name")
    file = options.path(source).resolve() if source.endswith(".py") else None
    with (surroundings := Neighbourhood(options.folder.resolve(), file))():
        return resolve(file or source, attribute), surroundings


def resolve(source: str | Path, attribute: str) -> Any:
    try:
        module = _import_file(source) if isinstance(source, Path) else importlib.import_module(source)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:
        missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
        if missing in _EXTRAS:
            packages = "torch" if missing == "torch" else "jax optax"
            extra = f"the extra adam-conformance[{_EXTRAS[missing]}]"
            raise InputError(f"{missing} is not installed; run `pip install {packages}` ({extra})") from None
        if not missing and (trouble := trouble_in(error)):
            raise Trouble(f"{trouble}: importing {source} raised {describe_exception(error)}") from None
        raise InputError(f"cannot import {source}: {describe_exception(error)}") from None
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        similar = [name for name in dir(module) if "adam" in name.lower()]
        hint = f"; it has {', '.join(similar[:12])}" if similar else ""
        raise InputError(f"{source} has no {attribute!r}{hint}") from None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    # Where the project has imported the file itself, its fixtures have that module in mind.
    if (theirs := sys.modules.get(path.stem)) and Path(getattr(theirs, "__file__", None) or "").resolve() == path:
        return theirs
    # A name of its own, since the file may be called torch.py. Several targets share the module until it is edited.
    source = path.read_bytes()
    name = f"adam_implementation_{path.stem.replace('.', '_')}_{zlib.crc32(bytes(path) + source):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))  # cached bytecode may be stale
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
