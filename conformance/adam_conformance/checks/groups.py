"""Parameter groups, each with all of its own settings, also beside an absent gradient and across a resume."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from adam_conformance.bench import Bench
from adam_conformance.checks.spread import Spread
from adam_conformance.checks.trial import Check, Trial, twist
from adam_conformance.driver import Driver
from adam_oracle.catalogue import LANES
from adam_oracle.numbers import Array

_STEPS = 2
# Groups with each setting at zero, which `value or default` loses.
_ZEROS = ("zero-decay/nonzero-params", "epsilon/zero", "accuracy/memoryless", "hyperparameter-range/lr-zero")


def checks(bench: Bench) -> Iterator[Check]:
    yield Check("groups/own-settings", _own_settings)


def _near_twins(trial: Trial) -> Iterator[Spread]:
    """Groups that differ from the first in one setting only, which batching by the others loses."""
    case = trial.bench.vector(LANES.id).first(_STEPS).case.select(np.arange(3))
    (beta1, beta2), original = case.settings.betas, case.settings
    for change in (
        {"lr": 0.6},
        {"betas": (0.7, beta2)},
        {"betas": (beta1, 0.1)},
        {"eps": 0.9},
        {"weight_decay": 1.4},
    ):
        settings = original._replace(**change)  # type: ignore[arg-type]
        steps = tuple(inputs._replace(lr=settings.lr) for inputs in case.steps)
        yield trial.spread(trial.bench.solve(replace(case, settings=settings, steps=steps)))


def _own_settings(trial: Trial) -> None:
    bench = trial.bench
    bench.require("add_group")
    spreads = [
        trial.spread(bench.vector(id).first(_STEPS)) for id in (LANES.id, *_ZEROS) if id in bench.cases
    ]
    spreads += _near_twins(trial)
    for spread in spreads:
        trial.verify(spread)
    with twist(
        "in a parameter group", "groups", "a parameter group does not use all of its own settings and state"
    ):
        _run(trial, spreads)
    if "absent_gradients" in bench.abilities:
        with twist(
            "in a group beside an absent gradient",
            "absent-gradients",
            "an absent gradient disturbs the other groups",
        ):
            _run(trial, spreads, absent=0)
    if {"save", "load"} <= bench.abilities:
        with twist("in a group after a resume", "resume", "parameter groups do not resume from a checkpoint"):
            _run(trial, spreads, resume=True)


def _run(trial: Trial, spreads: list[Spread], absent: int | None = None, resume: bool = False) -> None:
    def build(params: list[Array]) -> Driver:
        driver = trial.bench.start(spreads[0].case.settings, [params[0].copy()])
        for spread, array in zip(spreads[1:], params[1:], strict=True):
            driver.add_group(spread.case.settings, [array.copy()])
        return driver

    results = [spread.params(0)[0] for spread in spreads]
    driver = build(results)
    for i in range(_STEPS):
        if resume and i:
            saved, driver = driver.call("save"), build(results)
            driver.call("load", saved)
        params = [spread.params(i, [result])[0] for spread, result in zip(spreads, results, strict=True)]
        results = driver.step([None if n == absent else s.grads(i)[0] for n, s in enumerate(spreads)], params)
        for n, spread in enumerate(spreads):
            if n != absent:
                trial.judge(spread, i, [results[n]])
