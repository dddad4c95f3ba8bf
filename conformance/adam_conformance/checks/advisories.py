"""Where real libraries reasonably differ. A Failure here is reported as the behaviour found."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from adam_conformance.bench import WIDTH, Bench
from adam_conformance.checks.trial import Check, Trial
from adam_conformance.outcomes import Crash, Failure, NotChecked
from adam_oracle.cases import Case, Inputs
from adam_oracle.catalogue import DEFAULT, DYADIC
from adam_oracle.histories import exact_in
from adam_oracle.numbers import Array

_NONSENSE: dict[str, dict[str, Any]] = {
    "α < 0": {"lr": -0.1},
    "α = NaN": {"lr": float("nan")},
    "β₁ = 1": {"betas": (1.0, 0.5)},
    "β₁ < 0": {"betas": (-0.1, 0.5)},
    "β₂ > 1": {"betas": (0.5, 1.5)},
    "ε < 0": {"eps": -0.1},
    "λ < 0": {"weight_decay": -0.1},
}


def checks(bench: Bench) -> Iterator[Check]:
    yield Check("square-overflow/large-gradient", _square_overflow)
    yield Check("late-steps/past-2-to-the-24", _late_steps)
    yield Check("refuse-nonsense/hyperparameters", _nonsense)
    yield Check("refuse-nonsense/lengths", _lengths)
    yield Check("defaults/values", _defaults)


def _ones(bench: Bench, quantity: str) -> Array:
    return np.ones(WIDTH, getattr(bench.precision, quantity).dtype)


def _square_overflow(trial: Trial) -> None:
    """g² overflows, but (1-β₂)·g² does not. Far above ε the update does not depend on g's scale."""
    bench = trial.bench
    if bench.fixed_eps:
        raise NotChecked("it takes ε = 0")
    scale = 2.0 ** (bench.precision.grads.max_exponent // 2 - 3)
    small = Inputs(0.125, exact_in(bench.precision.grads, [21.0, -18.0]), np.zeros(2))
    settings = DEFAULT._replace(lr=small.lr, eps=0.0)
    vector = bench.solve(Case("square-overflow/large-gradient", "", settings, (small,) * 2))
    steps = tuple(inputs._replace(grads=small.grads * scale) for inputs in vector.case.steps)
    spread = trial.spread(replace(vector, case=replace(vector.case, steps=steps)))
    recorded = trial.record(spread)
    try:
        for i, results in enumerate(recorded):
            trial.judge(spread, i, [results])
    except Failure:
        found = "gives NaN" if np.isnan(recorded).any() else "is wrong" if recorded.any() else "freezes the element"
        raise Failure(f"a gradient of {small.grads[0] * scale:.2g} {found}") from None


def _late_steps(trial: Trial) -> None:
    bench = trial.bench
    bench.require("get_state", "set_state")
    for start, name in ((2**24, "2^24"), (2**31 - 2, "2^31")):
        driver = bench.start(DYADIC, [_ones(bench, "params")])
        driver.call("set_state", {"t": start, "m": [_ones(bench, "m")], "v": [_ones(bench, "v")]})
        for _ in range(3):
            (result,) = driver.step([_ones(bench, "grads")], [_ones(bench, "params")])
        t, _ = driver.state()
        if not np.isfinite(result.astype(np.float64)).all():
            raise Failure(f"θ is not finite once t passes {name}")
        if t != start + 3:
            raise Failure(f"the counter {'sticks' if t >= start else 'saturates or wraps'} at {name}")


def _refuses(bench: Bench, settings: dict[str, Any], tensors: int = 1) -> bool:
    params = [_ones(bench, "params") for _ in range(tensors)]
    try:
        bench.start(DYADIC._replace(**settings), params).call("step", [_ones(bench, "grads")], params)
    except Crash:
        return True
    return False


def _nonsense(trial: Trial) -> None:
    trial.bench.start(DYADIC, [_ones(trial.bench, "params")])  # refusing everything is no merit
    if accepted := [name for name, settings in _NONSENSE.items() if not _refuses(trial.bench, settings)]:
        raise Failure(f"it accepts {', '.join(accepted)}")


def _lengths(trial: Trial) -> None:
    if "pairs_arguments" in trial.bench.abilities:
        raise NotChecked("the suite pairs gradients with parameters before the implementation sees them")
    if not _refuses(trial.bench, {}, tensors=2):
        raise Failure("it accepts one gradient for two parameters")


def _defaults(trial: Trial) -> None:
    declared = trial.bench.subject.defaults
    if not declared:
        raise NotChecked("the constructor shows no default values")
    usual = DEFAULT._asdict()
    found = {name: tuple(value) if isinstance(value, list) else value for name, value in declared.items()}
    if differing := [f"{name}={value!r}" for name, value in found.items() if value != usual[name]]:
        raise Failure(f"its defaults differ from the specification's: {', '.join(differing)}")
