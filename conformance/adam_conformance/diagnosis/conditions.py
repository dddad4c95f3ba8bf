"""Where no known fault fits: start from a run that is right, change one thing at a time, and say what breaks it."""

from collections.abc import Iterator

import numpy as np

from adam_conformance.checks.long_runs import MOST_WINDOWS, wake_up
from adam_conformance.checks.trial import Trial
from adam_conformance.diagnosis.fitting import Observations
from adam_conformance.outcomes import Crash, Failure
from adam_conformance.results import Finding, Result
from adam_oracle.catalogue import PLAIN_LANES, slow_betas
from adam_oracle.histories import Recipe, cook

_BASE = PLAIN_LANES._replace(steps=3)
_DECAYING = _BASE._replace(settings=_BASE.settings._replace(weight_decay=0.7))
_MOST_CONDITIONS = 3
# Finding the first wrong step takes a few real runs up to it.
_FURTHEST_ONSET = 5000


def _with(recipe: Recipe, **settings: object) -> Recipe:
    return recipe._replace(settings=recipe.settings._replace(**settings))  # type: ignore[arg-type]


def _sweeps(seen: Observations) -> Iterator[tuple[Recipe, list[tuple[str, Recipe]]]]:
    """A control, and ever stronger changes to one thing in it."""
    at_zero = _BASE._replace(params="zero")

    def gradients(*powers: int) -> Iterator[tuple[str, Recipe]]:
        return ((f"|g| is about {2.0**p:.0e}", at_zero._replace(gradients=(p, p + 1))) for p in powers)

    def small_throughout(power: int) -> tuple[str, Recipe]:
        recipe = _with(at_zero, eps=2.0**power)._replace(gradients=(power, power + 1))
        return f"g and ε are both about {2.0**power:.0e}", recipe

    def sizes(recipe: Recipe, *powers: int) -> Iterator[tuple[str, Recipe]]:
        return ((f"|θ| is about {2.0**p:.0e}", recipe._replace(sizes=(p, p))) for p in powers)

    yield _BASE, [("λ > 0", _DECAYING)]
    yield _BASE, [("θ = 0", at_zero)]
    yield _BASE, [*gradients(2, 4, 7, 10, 14, 17, 20, 27, 34, 40, 48)]
    yield _BASE, [*gradients(-7, -14, -20, -27, -34, -40, -54, -67, -84, -100)]
    yield _BASE, [small_throughout(p) for p in (-7, -14, -20, -27, -34, -40, -54, -84, -170, -330)]
    yield _BASE, [*sizes(_with(_BASE, lr=64.0), 4, 7, 10, 14, 20)]
    yield _DECAYING, [*sizes(_DECAYING._replace(shapes=["zero"]), -10, -20, -40, -60)]
    yield _BASE, [("a gradient is zero", _BASE._replace(shapes=["pausing", "noisy"]))]
    yield _BASE, [("a whole tensor's gradient is zero", _BASE._replace(shapes=["pausing"]))]
    yield _DECAYING, [("the gradient is zero and λ > 0", _DECAYING._replace(shapes=["zero"]))]
    yield (
        _BASE,
        [("m far exceeds √v", _with(at_zero, betas=(0.9, 0.01), eps=1e-4)._replace(shapes=["impulse"]))],
    )
    yield _BASE, [("ε = 0", _with(at_zero, eps=0.0))]
    yield _BASE, [("α = 0", _with(_BASE, lr=0.0)._replace(shapes=["zero", "noisy"]))]
    yield _BASE, [(f"α = {lr:g}", _with(at_zero, lr=lr)) for lr in (1e-3, 1e-6, 1e-9, 1e-12)]
    yield _BASE, [(f"α = {lr:g}", _with(at_zero, lr=lr)) for lr in (2.0, 64.0)]
    yield _DECAYING, [(f"α·λ = {rate:g}", _with(_BASE, lr=0.5, weight_decay=2 * rate)) for rate in (1, 2.5)]
    slight = _with(_BASE, lr=1.0)._replace(shapes=["zero"])
    yield (
        _DECAYING,
        [(f"λ = {rate:g}", _with(slight, weight_decay=rate)) for rate in (1e-2, 1e-4, 2e-6, 1e-12)],
    )
    near_one = (0.0, 0.99, 0.999, 0.9999, slow_betas(2**60, seen.bench.precision)[1])
    yield _BASE, [(f"β₁ = {beta:.8g}", _with(at_zero, betas=(beta, 0.6))) for beta in near_one]
    yield _BASE, [(f"β₂ = {beta:.8g}", _with(at_zero, betas=(0.3, beta), eps=1e-3)) for beta in near_one]
    if "set_lr" in seen.bench.abilities:
        for recipe, words in ((_BASE, "α is changed"), (_DECAYING, "α is changed and λ > 0")):
            yield recipe, [(words, recipe._replace(lrs=(0.3, 0.1, 0.5)))]
        yield _BASE, [("α is 0 for a while", _with(_BASE, lr=0.0)._replace(lrs=(0.0, 0.0, 0.5)))]


def _first_wrong_step(seen: Observations, recipe: Recipe) -> int | None:
    """0 stands for a crash."""
    case = cook(recipe, seen.bench.precision)
    case = case.free_running() if seen.bench.owns_params else case
    try:
        compared = seen.compare(case, seen.run(case), seen.bench.dialect)
        return next((comparison.step + 1 for comparison in compared if comparison.wrong.any()), None)
    except Crash:
        return 0


def find(seen: Observations, failed: list[Result], arithmetic_is_right: bool) -> list[Finding]:
    if (step := _first_wrong_step(seen, _BASE)) is not None:
        return [_from_step(step, step - 1)] if step > 1 else []
    conditions = [] if arithmetic_is_right else _conditions(seen)
    if conditions:
        advice = "Look for a clamp, a floor or a special case that this sets off."
        summary = (
            f"it is right at ordinary values, but wrong when {'; when '.join(conditions[:_MOST_CONDITIONS])}"
        )
        return [Finding("only-when", summary, advice)]
    late = [r.evidence for r in failed if r.clause == "step-count" and "step" in r.evidence]
    if not late:
        return []
    first = min(late, key=lambda evidence: evidence["step"])
    return [_onset(seen, first.get("right_at", 0), first["step"])]


def _conditions(seen: Observations) -> list[str]:
    right = {_BASE: True, _DECAYING: _first_wrong_step(seen, _DECAYING) is None}
    found = []
    for control, changes in _sweeps(seen):
        if right[control]:
            broken = (words for words, recipe in changes if _first_wrong_step(seen, recipe) is not None)
            found += [words] if (words := next(broken, None)) else []
    return found


def _onset(seen: Observations, right_at: int, wrong_at: int) -> Finding:
    """Narrow the gap between a step that was right and one that was wrong, with betas chosen for it."""
    if right_at + 1 < wrong_at <= _FURTHEST_ONSET:
        right_at = 0  # the betas of the long run are too slow to see one step's difference this early
    while right_at + 1 < wrong_at <= _FURTHEST_ONSET and seen.budget.left > 0.3:
        starts = np.unique(np.linspace(max(right_at, 1), wrong_at, MOST_WINDOWS).round().astype(int)).tolist()
        try:
            wake_up(Trial(seen.bench), starts, length=1)
        except Failure as failure:
            narrowed = failure.evidence["right_at"], min(failure.evidence["step"], wrong_at)
            if narrowed != (right_at, wrong_at):
                right_at, wrong_at = narrowed
                continue
        break
    return _from_step(wrong_at, right_at)


def _from_step(wrong_at: int, right_at: int) -> Finding:
    advice = "Look at how m, v and t are carried from step to step."
    if wrong_at > 4:
        advice = "Look for a counter in a narrow type, or a correction that is tabulated or cut off."
    if right_at + 1 == wrong_at:
        return Finding("from-step", f"it is right at first, but wrong from step {wrong_at} on", advice)
    return Finding("from-step", f"it is right at first, but wrong by step {wrong_at}", advice)
