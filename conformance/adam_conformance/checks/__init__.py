"""The checks. Each module gives `checks(bench)`, and each check's id starts with the clause that it tests."""

from adam_conformance.bench import Bench
from adam_conformance.checks import (
    absent,
    advisories,
    compatibility,
    golden,
    groups,
    hazards,
    isolation,
    layouts,
    long_runs,
    ownership,
    resume,
    rounding,
    search,
    shapes,
)
from adam_conformance.checks.trial import Check

_MODULES = (
    *(golden, compatibility, shapes, layouts, isolation, ownership, long_runs),
    *(resume, groups, absent, rounding, search, advisories, hazards),
)


SMOKE_TEST = Check("interface/smoke-test", lambda trial: trial.bench.smoke_test())


def plan_checks(bench: Bench) -> list[Check]:
    return [SMOKE_TEST, *(check for module in _MODULES for check in module.checks(bench))]
