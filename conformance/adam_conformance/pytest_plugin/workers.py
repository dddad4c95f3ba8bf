"""Under pytest-xdist: each worker leaves a trail, and the controller answers for its death."""

import os
import tempfile
from contextlib import ExitStack
from typing import Any

import pytest

from adam_conformance.runner.run import Run
from adam_conformance.supervision.trail import Trail, decoded, encoded


def join(config: pytest.Config, run: Run) -> None:
    """In a worker, take over what the controller knows."""
    given = vars(config)["workerinput"]
    run.reseed(given["adam_seeds"])
    path = given.get("adam_trail", "")
    file = os.open(path, os.O_RDWR) if os.path.isfile(path) else None  # it is not, on another machine
    run.trail = Trail(file, decoded(given["adam_deaths"]))
    run.trail.clear()


class Controller:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._run, self._files = run, ExitStack()
        self._trails: dict[object, Trail] = {}
        config.add_cleanup(self._files.close)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        run = self._run
        node.workerinput["adam_seeds"] = run.seeds()
        node.workerinput["adam_deaths"] = encoded(run.trail.deaths)
        if run.trail.file is not None:
            file = self._files.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
            node.workerinput["adam_trail"], self._trails[node] = file.name, Trail(file.fileno())

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error and (trail := self._trails.get(node)) and (death := trail.death(None)):
            node.config.pluginmanager.get_plugin("dsession").nodemanager.teardown_nodes()
            self._files.close()
            self._run.trail.die_of(death)
