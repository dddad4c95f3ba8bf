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
        settings = original._replace(**change)
        steps = tuple(inputs._replace(lr=settings.lr) for inputs in case.steps)
        yield trial.spread(trial.bench.solve(replace(case, settings=settings, steps=steps)))


def _own_settings(trial: Trial) -> None:
    bench = trial.bench
    bench.require("add_group")
    spreads = [trial.spread(bench.vector(id).first(_STEPS)) for id in (LANES.id, *_ZEROS) if id in bench.cases]
    spreads += _near_twins(trial)
    for spread in spreads:
        trial.verify(spread)
    with twist("in a parameter group", "groups", "a parameter group does not use all of its own settings and state"):
        _run(trial, spreads)
    with twist(
        "after a group was added in mid-run",
        "groups",
        "a group added in mid-run disturbs the step counts or the settings",
    ):
        for late in spreads[:2]:  # with the same settings as the first group, and with others
            _run(trial, [spreads[0], late], joins_late=True)
        if "set_lr" in bench.abilities:
            _run(trial, [trial.spread("learning-rate/schedule"), spreads[1]], joins_late=True)
    if "compiles_per_shape" not in bench.abilities:
        crowds = [trial.spread(spread.vector, [(2,)] * 64 + [(0,)]) for spread in spreads[:2]]
        trial.verify(trial.spread(crowds[0].vector, crowds[0].shapes * 2))
        with twist("in a group of many tensors", "groups", "groups of many tensors do not keep their own settings"):
            _run(trial, crowds)
    if "absent_gradients" in bench.abilities:
        summary = "an absent gradient disturbs the other groups"
        with twist("in a group beside an absent gradient", "absent-gradients", summary):
            _run(trial, spreads, first_absent=True)
    if {"save", "load"} <= bench.abilities:
        with twist("in a group after a resume", "resume", "parameter groups do not resume from a checkpoint"):
            _run(trial, spreads, resume=True)


def _run(
    trial: Trial, spreads: list[Spread], first_absent: bool = False, resume: bool = False, joins_late: bool = False
) -> None:
    """Each spread is one group."""
    params = [spread.params(0) for spread in spreads]
    taken = [0] * len(spreads)

    def add(driver: Driver, group: int) -> None:
        driver.add_group(spreads[group].case.settings, [array.copy() for array in params[group]])

    def build(groups: int) -> Driver:
        driver = trial.bench.start(spreads[0].case.settings, [array.copy() for array in params[0]])
        for group in range(1, groups):
            add(driver, group)
        return driver

    live = len(spreads) - joins_late
    driver = build(live)
    for step in range(_STEPS):
        if step and resume:
            saved, driver = driver.call("save"), build(live)
            driver.call("load", saved)
        if step and joins_late:
            driver.use_lr(spreads[0].case.steps[step].lr)
            add(driver, live)
            live += 1
        grads: list[Array | None] = [array for n in range(live) for array in spreads[n].grads(taken[n])]
        grads[0] = None if first_absent else grads[0]
        results = iter(driver.step(grads, [a for n in range(live) for a in spreads[n].params(taken[n], params[n])]))
        for n in range(live):
            params[n] = [next(results) for _ in params[n]]
            if n or not first_absent:
                trial.judge(spreads[n], taken[n], params[n])
            taken[n] += 1
