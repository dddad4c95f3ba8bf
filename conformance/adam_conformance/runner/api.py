"""The gate without pytest, in the caller's own process."""

import inspect
from collections.abc import Callable
from contextlib import closing
from typing import Any

from adam_conformance.adapters.implementation import Implementation
from adam_conformance.adapters.loading import load_implementation
from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import KEYWORDS, Options, refuse_unknown
from adam_conformance.runner.results import Report, Verdict


def check(implementation: object, **options: Any) -> Report:
    """Run the whole gate on an adapter class, an optimizer class or anything that `--impl` takes.

    The keywords are the fields of `Options`: dtypes, dialect, precision, options, fixed_eps, legacy, depth, seed,
    strict, device, waivers and timeout. Raises `InputError` for wrong usage.
    """
    refuse_unknown("keyword", options, KEYWORDS)
    with closing(Gate(implementation, Options(**options))) as gate:
        return gate.report([gate.run(id) for id in gate.ids])


def assert_conforms(implementation: object, **options: Any) -> Report:
    """`check`, but a failure raises an AssertionError that reads like the terminal's summary.

    Trouble with the machine, which leaves no verdict, raises a RuntimeError.
    """
    __tracebackhide__ = True
    if report := check(implementation, **options):
        return report
    from adam_conformance.reports.text import failure_lines, summary_lines

    kind = AssertionError if report.verdict == Verdict.FAILS else RuntimeError
    raise kind("\n".join([*summary_lines(report), *failure_lines(report)]).rstrip())


def load_adapter(implementation: object, /, **options: Any) -> Callable[..., Any]:
    """The adapter's constructor for what `--impl` names, with `--adam-opt` options. Reproducers use it."""
    loaded = load_implementation(implementation, Options(options=options))

    def build(*args: Any, **settings: Any) -> Any:
        with loaded.surroundings():
            return _Surrounded(loaded.build(*args, **settings), loaded)

    return build


class _Surrounded:
    """An adapter whose methods can import its neighbours, as they can in the gate."""

    def __init__(self, adapter: object, implementation: Implementation) -> None:
        self._adapter, self._surroundings = adapter, implementation.surroundings

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._adapter, name)

        def call(*args: Any, **keywords: Any) -> Any:
            with self._surroundings():
                return member(*args, **keywords)

        return call if inspect.ismethod(member) else member
