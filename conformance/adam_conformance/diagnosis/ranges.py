"""Faults at values that the scenarios do not reach: start from a run that is right, and push one value at a time."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from adam_conformance.adapter import Ability
from adam_conformance.diagnosis.fitting import Observations
from adam_conformance.judge import Crash
from adam_conformance.runner.results import Finding
from adam_oracle.catalogue import PLAIN_LANES, slow_betas
from adam_oracle.histories import Recipe, cook

_MOST_CONDITIONS = 3
_CONTRAST = 3


def _with(recipe: Recipe, **changes: Any) -> Recipe:
    settings = {name: changes.pop(name) for name in recipe.settings._fields if name in changes}
    return recipe._replace(settings=recipe.settings._replace(**settings), **changes)


BASE = _with(PLAIN_LANES, steps=3)
_DECAYING = _with(BASE, weight_decay=0.7)
_AT_ZERO = _with(BASE, params="zero")
_DECAY_ALONE = _with(_DECAYING, shapes=["zero"])


class _Sweep(NamedTuple):
    control: Recipe
    changes: dict[str, dict[str, Any]]  # ever stronger; the first that breaks it is named


def _sweeps(seen: Observations) -> Iterator[_Sweep]:
    def about(power: int) -> str:
        return f"about {2.0**power:.0e}"

    def gradients(*powers: int) -> dict[str, dict[str, Any]]:
        return {f"|g| is {about(p)}": {"gradients": (p, p + 1)} for p in powers}

    def sizes(*powers: int) -> dict[str, dict[str, Any]]:
        return {f"|θ| is {about(p)}": {"sizes": (p, p)} for p in powers}

    yield _Sweep(_AT_ZERO, gradients(2, 4, 7, 10, 14, 17, 20, 27, 34, 40, 48))
    yield _Sweep(_AT_ZERO, gradients(-7, -14, -20, -27, -34, -40, -54, -67, -84, -100))
    tiny = (-7, -14, -20, -27, -34, -40, -54, -84, -170, -330)
    yield _Sweep(_AT_ZERO, {f"g and ε are both {about(p)}": {"gradients": (p, p + 1), "eps": 2.0**p} for p in tiny})
    yield _Sweep(_with(BASE, lr=64.0), sizes(4, 7, 10, 14, 20))
    yield _Sweep(_DECAY_ALONE, sizes(-10, -20, -40, -60))
    yield _Sweep(_DECAYING, {"θ is all ones and λ > 0": {"params": "one"}})
    yield _Sweep(_with(BASE, shapes=["zero"]), {"the caller changes θ only slightly": {"params": "nudged"}})
    yield _Sweep(_DECAY_ALONE, sizes(10, 20, 30, 50))
    balanced = _with(_AT_ZERO, shapes=["constant"], lanes=3, scales=(0.0, 0.75, -0.5))
    yield _Sweep(balanced, {"a tensor's gradient sums to zero": {"scales": (0.0, 0.75, -0.75)}})
    yield _Sweep(_with(_AT_ZERO, betas=(0.0, 0.0), lr=0.1), {"α has more than six digits": {"lr": 0.10000049}})
    forgetful = _with(_AT_ZERO, betas=(0.9, 0.0), eps=1e-6, shapes=["noisy"])
    yield _Sweep(forgetful, {"m far exceeds √v": {"shapes": ["spike"], "steps": 4}})
    coasting = _with(_AT_ZERO, betas=(0.75, 0.875), steps=8, shapes=["impulse"])
    yield _Sweep(coasting, {"m falls far below √v": {"betas": (2.0**-8, 0.875)}})
    yield _Sweep(_AT_ZERO, {f"α = {lr:g}": {"lr": lr} for lr in (1e-3, 1e-6, 1e-9, 1e-12)})
    yield _Sweep(_AT_ZERO, {f"α = {lr:g}": {"lr": lr} for lr in (2.0, 64.0)})
    yield _Sweep(_with(_DECAYING, lr=0.5), {f"α·λ = {d:g}": {"weight_decay": 2 * d} for d in (2.5,)})
    yield _Sweep(_with(_DECAY_ALONE, weight_decay=1.0), {f"α·λ = {d:g}": {"lr": d} for d in (1e-3, 1e-6, 1e-9, 1e-12)})
    rates = (1e-2, 1e-4, 2e-6, 1e-9, 1e-12)
    yield _Sweep(
        _DECAY_ALONE,
        {f"λ = {rate:g}": {"weight_decay": rate, "lr": float(f"{0.25 / rate:.2g}")} for rate in rates},
    )
    for betas in ((0.01, 1e-4), (0.99, 0.999, 0.9999, 0.99999, slow_betas(2**60, seen.subject.precision)[1])):
        yield _Sweep(_AT_ZERO, {f"β₁ = {beta:.16g}": {"betas": (beta, 0.6)} for beta in betas})
        yield _Sweep(_AT_ZERO, {f"β₂ = {beta:.16g}": {"betas": (0.3, beta)} for beta in betas})
    for name, pair in (("β₁", (2.0**-8, 0.9)), ("β₂", (0.9, 2.0**-8))):
        brief = _with(_AT_ZERO, betas=pair, steps=2, shapes=["constant"])
        yield _Sweep(brief, {f"{name}^t is vanishingly small": {"steps": 20, "period": 1}})
    yield _Sweep(_AT_ZERO, {"β₁ = β₂": {"betas": (0.6, 0.6)}})
    if not seen.subject.unmet(Ability.SET_LR):
        schedules = {"α is changed a little": (0.3, 0.300002, 0.3), "α is changed to a tiny value": (0.3, 1.3e-13, 0.3)}
        yield _Sweep(_with(_AT_ZERO, lrs=(0.3, 0.1, 0.5)), {words: {"lrs": lrs} for words, lrs in schedules.items()})


def distances(seen: Observations, recipe: Recipe) -> list[float]:
    """For each step, the worst error over its bound. A crash is infinitely far off."""
    case = seen.subject.adapt(cook(recipe, seen.subject.precision))
    try:
        return [comparison.distance for comparison in seen.compare(case, seen.run(case), seen.subject.dialect)]
    except Crash:
        return [math.inf]


def _breaking(seen: Observations, also: dict[str, Any]) -> Iterator[str]:
    """A change must make a clear difference: a fault that the control's bound just hides is not its doing."""
    for control, changes in _sweeps(seen):
        if (before := max(distances(seen, _with(control, **also)))) <= 1:
            for words, change in changes.items():
                if max(distances(seen, _with(control, **also | change))) > max(1, _CONTRAST * before):
                    if not also or max(distances(seen, _with(control, **change))) <= 1:  # `also` must matter too
                        yield words
                    break


def find(seen: Observations) -> list[Finding]:
    for words, also in (("", {}), ("with λ > 0, ", {"weight_decay": 0.7, "params": "changed"})):
        if conditions := dict.fromkeys(islice(_breaking(seen, also), _MOST_CONDITIONS)):
            summary = f"{words}a run that is right goes wrong when {'; or when '.join(conditions)}"
            return [Finding("only-when", summary, "Look for a clamp, a floor or a special case that this sets off.")]
    return []
