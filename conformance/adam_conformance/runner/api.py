"""The gate without pytest."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from adam_conformance.adapters.loading import load_implementation
from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options
from adam_conformance.runner.results import Report


def check(implementation: object, **options: Any) -> Report:
    """Run the whole gate on an adapter class, an optimizer class or anything that `--impl` takes.

    The keywords are the fields of `Options`: dtypes, dialect, precision, options, fixed_eps, legacy, depth, seed,
    strict, device, waivers and timeout. Raises `InputError` for wrong usage.
    """
    with closing(Gate(implementation, Options(**options))) as gate:
        return gate.report([gate.run(id) for id in gate.ids])


def load_adapter(implementation: object, /, **options: Any) -> Callable[..., Any]:
    """The adapter's constructor for what `--impl` names, with `--adam-opt` options. Reproducers use it."""
    return load_implementation(implementation, Options(options=options)).build
