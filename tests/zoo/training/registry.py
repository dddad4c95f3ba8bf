"""Decorators that enter a fault with its twin, and with what the gate should say of it."""

from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from unittest import mock

import torch

from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options
from adam_conformance.scenarios import covering

PAIRS = {}


def without_covering():
    """Most faults show without the covering set, and much sooner."""
    return mock.patch.object(covering, "load", return_value=[])


@contextmanager
def one_thread():
    """On tensors this small, torch's other threads only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def run_checks(implementation, *patterns, with_covering=False, **keywords):
    """The report on the checks whose ids match."""
    with (
        one_thread(),
        nullcontext() if with_covering else without_covering(),
        closing(Gate(implementation, Options(**keywords))) as gate,
    ):
        return gate.report([gate.run(id) for id in gate.ids if any(fnmatch(id, each) for each in patterns)])


@dataclass(frozen=True)
class Pair:
    broken: object
    twin: object
    check: str
    status: str
    phrase: str | None
    keywords: dict
    with_covering: bool

    def run(self, side):
        """The report on the one check. A checkpoint class is tried on torch's own AdamW."""
        implementation, more = ("torch", {"checkpoint": side}) if hasattr(side, "save") else (side, {})
        return run_checks(implementation, self.check, with_covering=self.with_covering, **self.keywords, **more)

    def assert_found(self):
        report = self.run(self.broken)
        (result,) = report.results
        assert result.status == self.status, f"{result.status}: {result.message}"
        # An advisory has no finding: its first line is the diagnosis.
        said = [finding.summary for finding in report.findings] or result.message.splitlines()[:1]
        assert self.phrase is None or any(self.phrase in each for each in said), said

    def assert_twin_passes(self):
        (result,) = self.run(self.twin).results
        assert result.status == "passed", f"{result.status}: {result.message}"


def _pair(status, check, phrase, *, twin, with_covering=False, **keywords):
    """`check` is a whole id, and `phrase`, if any, is due in the diagnosis. The keywords are those of `check()`."""

    def register(broken):
        if broken.__name__ in PAIRS:
            raise ValueError(f"two faults are named {broken.__name__}")
        dtypes = {"dtypes": (check.partition("/")[0],)}
        PAIRS[broken.__name__] = Pair(broken, twin, check, status, phrase, dtypes | keywords, with_covering)
        return broken

    return register


fails = partial(_pair, "failed")
advised = partial(_pair, "advisory")
