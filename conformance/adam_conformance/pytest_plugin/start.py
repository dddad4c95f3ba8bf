"""Before any of the project's code runs: whether there is a gate, and the process that will outlive it."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from adam_conformance.runner import command_line
from adam_conformance.runner.flags import ALIAS, has_option
from adam_conformance.runner.project import project_file
from adam_conformance.runner.targets import Target, choose, read_declared
from adam_conformance.supervision.supervisor import supervise
from adam_conformance.supervision.trail import Trail
from adam_oracle.errors import InputError

TRAIL = pytest.StashKey[Trail]()
DUE_STATUS = pytest.StashKey[int]()  # what the gate's verdict calls for
_FRAMEWORKS = {"torch", "jax", "tensorflow", "mlx"}


@contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


def is_typed(config: pytest.Config, *names: str) -> bool:
    """Whether an option that is set comes from the command line, or a file of arguments, and not from addopts."""
    standing = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    return has_option(config.invocation_params.args, *names) or not has_option(standing, *names)


def targets(config: pytest.Config, impl_typed: bool) -> list[Target]:
    given, project = config.option, project_file(config.rootpath)
    return choose(given.adam_impl or [], given.adam_target or [], command_line.keywords(given), project, not impl_typed)


def _pytest_is_the_program(config: pytest.Config) -> bool:
    main = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    is_pytest = main.name in ("pytest", "py.test") or main.parts[-2:] == ("pytest", "__main__.py")
    return is_pytest and list(config.invocation_params.args) == sys.argv[1:]


def _declares_targets(config: pytest.Config) -> bool:
    try:
        return bool(read_declared(project_file(config.rootpath)))
    except InputError:  # it is reported later, unless --impl leaves the targets out
        return True


def before_the_project(config: pytest.Config, args: list[str]) -> None:
    given = config.known_args_namespace
    if given.help or given.collectonly or given.showfixtures or given.markers:
        return
    command_line.remove_old_reports(given)
    if not (given.adam_impl or given.adam_target or has_option(args, ALIAS) or _declares_targets(config)):
        return
    if junit := getattr(given, "xmlpath", None):  # pytest writes it at the very end, or never
        with suppress(OSError):
            if (path := command_line.absolute(os.path.expandvars(junit))).is_file():
                path.unlink()
    # A program that calls pytest.main() may have threads or devices, which do not survive a fork.
    is_plain = len(sys._current_frames()) == 1 and _FRAMEWORKS.isdisjoint(sys.modules)
    if _pytest_is_the_program(config) or is_plain:
        config.stash[TRAIL] = supervise()


def last_word(config: pytest.Config, status: int) -> int:
    """The exit status, whatever a plugin has made of it."""
    due = config.stash.get(DUE_STATUS, 0)
    if trail := config.stash.get(TRAIL, None):
        trail.promise(due if _pytest_is_the_program(config) else 0)  # another program may end as it likes
    return status or due
