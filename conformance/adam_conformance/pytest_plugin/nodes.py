"""The checks as ordinary test functions, in a module of the project's test folder."""

import sys
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

from adam_conformance.pytest_plugin.imports import plain_imports
from adam_conformance.runner.results import Result
from adam_conformance.runner.run import Run
from adam_conformance.runner.targets import TOOL


def test_check() -> None:
    """One check of adam-conformance."""


class CheckItem(pytest.Function):
    def __init__(self, *, run: Run, target: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.run, self.target = run, target
        self.result: Result | None = None

    def runtest(self) -> None:
        with plain_imports():
            self.result = self.run.gate(self.target).run(self.name)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.config.rootpath / TOOL, 0, self.nodeid.partition("::")[2]


def node_id(run: Run, target: int, check: str) -> str:
    return "::".join([TOOL, *filter(None, [_label(run, target)]), check])


def _label(run: Run, number: int) -> str:
    target = run.targets[number]
    return target.name.replace("::", ":").replace("[", "(") if target.declared or len(run.targets) > 1 else ""


class GateModule(pytest.Module):
    def __init__(self, *, run: Run, parent: pytest.Collector, **arguments: Any) -> None:
        super().__init__(parent=parent, **arguments)
        self.run, self.folder, self.obj = run, parent.path, sys.modules[__name__]

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        for number in range(len(self.run.targets)):
            if label := _label(self.run, number):
                yield _TargetCollector.from_parent(self, name=label, number=number)
            else:
                yield from self.items(self, number)

    def items(self, parent: pytest.Collector, number: int) -> Iterator[CheckItem]:
        # An autouse fixture may have parameters. The gate runs once, with the first.
        like, *_ = self.ihook.pytest_pycollect_makeitem(collector=self, name=test_check.__name__, obj=test_check)
        with plain_imports():
            ids = self.run.gate(number).ids
        for id in ids:
            item = CheckItem.from_parent(parent, name=id, callobj=test_check, run=self.run, target=number)
            item.path = self.folder  # which decides whose hooks are called
            if hasattr(like, "callspec"):
                item.callspec = like.callspec
            yield item


class _TargetCollector(pytest.Collector):
    def __init__(self, *, number: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.number = number

    def collect(self) -> Iterator[CheckItem]:
        assert isinstance(self.parent, GateModule)
        return self.parent.items(self, self.number)


class _UnreadFolder(pytest.Directory):
    """For its conftest's fixtures, where pytest has collected none of its tests."""

    def collect(self) -> Iterable[pytest.Item]:
        return ()


class Collection:
    """Puts the gate below each conftest that all of the run's tests share, so that its autouse fixtures apply."""

    def __init__(self, config: pytest.Config) -> None:
        plugins = (name for name, _ in config.pluginmanager.list_name_plugin() if name.endswith("conftest.py"))
        folders = {path for name in plugins if (path := Path(name).parent).is_relative_to(config.rootpath)}
        shared = (f for f in folders if all(f.is_relative_to(other) or other.is_relative_to(f) for other in folders))
        self._conftests = sorted(shared)
        self._collected: dict[Path, pytest.Collector] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        if isinstance(collector, pytest.Directory):
            self._collected.setdefault(collector.path, collector)
        return (yield)

    def items(self, session: pytest.Session, run: Run) -> list[pytest.Item]:
        parent: pytest.Collector = session
        for folder in self._conftests:
            if folder not in self._collected:
                list(session.genitems(_UnreadFolder.from_parent(parent, path=folder)))
            parent = self._collected[folder]
        return list(
            session.genitems(GateModule.from_parent(parent, path=session.path / TOOL, name=TOOL, nodeid=TOOL, run=run))
        )
