"""The gate without pytest, in the caller's own process."""

from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from adam_conformance.adapters.loading import load_implementation
from adam_conformance.adapters.proxies import Within
from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import KEYWORDS, Options, refuse_unknown
from adam_conformance.runner.results import Report, Verdict


def check(implementation: object, **options: Any) -> Report:
    """Run the whole gate on an adapter class, an optimizer class or anything that `--impl` takes.

    The keywords are the keys of a target in pyproject.toml, such as `dtypes` and `dialect`.
    Raises `InputError` for wrong usage.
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


def load_adapter(implementation: object, gate: Mapping[str, Any] = {}, /, **options: Any) -> Callable[..., Any]:
    """The adapter's constructor for what `--impl` names, with `--adam-opt` options. Reproducers use it.

    `gate` has those keywords of `check` that change how it is built, such as `checkpoint`.
    """
    refuse_unknown("keyword", gate, KEYWORDS)
    loaded = load_implementation(implementation, Options(**gate, options=options))
    return loaded.build if loaded.surroundings is nullcontext else partial(Within, loaded.surroundings, loaded.build)
