"""What pytest's arguments select: some of the gate's checks, the project's own tests, or both."""

import re
from collections.abc import Sequence

import pytest

from adam_conformance.runner.targets import TOOL

# From a subfolder, pytest prints node ids with ../ in front.
_NODE_ID = re.compile(rf"(?:\.\.[/\\])*({TOOL}::.*)")


class Selection:
    def __init__(self, config: pytest.Config, impl_typed: bool, only_declared: bool, demanded: bool) -> None:
        given = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
        self.node_ids = [match[1] for arg in given if (match := _NODE_ID.fullmatch(arg))]
        self.paths = [arg for arg in given if not _NODE_ID.fullmatch(arg)]
        self.gate_only = not self.paths and (impl_typed or bool(self.node_ids))
        # Whoever names a file or one test wants just that. A folder is how CI names all the tests.
        names_files = bool(self.paths) and not any((config.invocation_params.dir / arg).is_dir() for arg in self.paths)
        self.leaves_out_the_gate = only_declared and names_files and not (demanded or self.node_ids)

    def of(self, items: Sequence[pytest.Item]) -> list[pytest.Item]:
        if not self.node_ids:
            return list(items)
        found = {id: [item for item in items if f"{item.nodeid}::".startswith(f"{id}::")] for id in self.node_ids}
        if missing := [id for id, own in found.items() if not own]:
            raise pytest.UsageError(f"no check is called {missing[0]}; give the options of the run that printed it")
        return list(dict.fromkeys(item for own in found.values() for item in own))
