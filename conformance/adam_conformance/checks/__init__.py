"""The checks. Each module gives `checks(suite)`, and each check's id starts with the clause that it tests."""

from importlib import import_module

from adam_conformance.checks import (
    advisories,
    compatibility,
    golden,
    hazards,
    long_runs,
    rounding,
    search,
    structure,
    training_advisories,
)
from adam_conformance.checks.suite import Check, Suite

_MODULES = (golden, compatibility, long_runs, structure, rounding, search, advisories, hazards, training_advisories)

_QUICK_MODULES = (golden, long_runs, structure)

SMOKE_TEST = Check(
    "interface/smoke-test", lambda suite, result: None
)  # the gate runs it before any other, and fails on it


def plan_checks(suite: Suite) -> dict[str, list[Check]]:
    """By id, the parts of each check: a golden vector and the scenarios of its condition may share one."""
    plan: dict[str, list[Check]] = {}
    more = [import_module(f"{__name__}.quantised")] if suite.subject.precision.quantised else []  # loaded only then
    for check in (
        SMOKE_TEST,
        *(
            check
            for module in (*(_QUICK_MODULES if suite.subject.quick else _MODULES), *more)
            for check in module.checks(suite)
        ),
    ):
        plan.setdefault(check.id, []).append(check)
    return plan
