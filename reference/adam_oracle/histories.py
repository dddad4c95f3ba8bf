"""Reproducible gradient and parameter histories, exact in their format, for writing cases."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from adam_oracle.cases import Case, Inputs, Start
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT16, Format
from adam_oracle.numbers import FAST, Array
from adam_oracle.precision import Precision

# A lane's gradient at step i (from 0) as a multiple of its scale, given a fresh number in [1, 2).
Shape = Callable[[int, float], float]
SHAPES: dict[str, Shape] = {
    "constant": lambda i, noise: 1.0,
    "noisy": lambda i, noise: noise / 2,
    "alternating": lambda i, noise: (-1) ** i * noise / 2,
    "centred": lambda i, noise: 2 * noise - 3,
    "spike": lambda i, noise: 1.0 if i == 2 else noise / 1024,
    "impulse": lambda i, noise: 0.0 if i else 1.0,
    "fading": lambda i, noise: noise * 0.25**i / 2,
    "growing": lambda i, noise: noise * 2.0 ** min(i - 5, 0) / 2,
    "late": lambda i, noise: 0.0 if i < 2 else noise / 2,
    "reversing": lambda i, noise: 1.0 if i < 2 else -0.75,
    "pausing": lambda i, noise: 0.0 if i in (1, 2) else noise / 2,
    "zero": lambda i, noise: 0.0,
}
MIXED = tuple(SHAPES)
MOVING = ("constant", "noisy", "alternating", "centred", "reversing")
ONE_SIGNED = ("constant", "noisy")

# Exponents of the gradients whose squares float16 can hold with digits to spare.
_FLOAT16_GRADIENTS = (-2, 5)
_MOST_16_BIT_STEPS = 5


class Recipe(NamedTuple):
    id: str
    catches: str
    settings: Settings
    steps: int = 5
    shapes: Sequence[str] = MIXED
    gradients: tuple[int, int] = (-12, 4)  # the lanes' scales are spread over these powers of two
    params: Literal["zero", "one", "changed", "nudged", "fed-back"] = "zero"
    sizes: tuple[int, int] = (-12, 1)  # the same for the parameters
    lrs: Sequence[float] = ()  # α for each step, where it changes
    lanes: int = 12
    period: int = 0  # the gradients repeat after this many steps
    scales: Sequence[float] = ()  # the lanes' own, in place of `gradients`
    start: int = 0  # steps already taken; m and v are then given


def cook(recipe: Recipe, precision: Precision) -> Case:
    draw = random.Random(recipe.id).random  # the one method whose sequence Python keeps stable
    coarsest, lanes = precision.coarsest, range(recipe.lanes)
    count, exponents, sizes = recipe.steps, recipe.gradients, recipe.sizes
    if coarsest.unit >= FLOAT16.unit and not recipe.period:
        count = min(count, _MOST_16_BIT_STEPS)
    if coarsest.largest <= FLOAT16.largest:
        exponents, sizes = _clamp(exponents, *_FLOAT16_GRADIENTS), _clamp(sizes, -12, 10)

    def spread(low: int, high: int, stride: int) -> list[float]:
        """One signed value for each lane, from 2^low up to 2^(high+1), in an order set by `stride`."""
        ranks = [lane * stride % recipe.lanes for lane in lanes]
        powers = [low + round((high - low) * rank / max(recipe.lanes - 1, 1)) for rank in ranks]
        return [math.ldexp(1 + draw(), power) * (1 if draw() < 0.5 else -1) for power in powers]

    scales = recipe.scales or spread(*exponents, stride=5)
    shapes = [SHAPES[recipe.shapes[lane % len(recipe.shapes)]] for lane in lanes]
    steps: list[Inputs] = []
    for i in range(count):
        if recipe.period and i >= recipe.period:
            steps.append(steps[i - recipe.period])
            continue
        grads = exact_in(precision.grads, [scales[lane] * shapes[lane](i, 1 + draw()) for lane in lanes])
        params = None
        if recipe.params in ("zero", "one"):
            params = np.full(recipe.lanes, float(recipe.params == "one"))
        elif recipe.params == "nudged" and i:
            params = exact_in(precision.params, FAST.array(steps[-1].params) * (1 + 8 * precision.params.unit))
        elif recipe.params == "changed" or i == 0:
            params = exact_in(precision.params, spread(*sizes, stride=7))
        steps.append(Inputs(recipe.lrs[i] if recipe.lrs else recipe.settings.lr, grads, params))
    start = Start()
    if recipe.start:
        m = exact_in(precision.m, [scale * (1 + draw()) / 4 for scale in scales])
        v = exact_in(precision.v, [scale * scale * (1 + draw()) / 4 for scale in scales])
        start = Start(recipe.start, m, v)
    return Case(recipe.id, recipe.catches, recipe.settings, tuple(steps), start)


def exact_in(format: Format, values: Iterable[float]) -> Array:
    return np.array([format.round(value) for value in values], np.float64)


def _clamp(exponents: tuple[int, int], low: int, high: int) -> tuple[int, int]:
    return min(max(exponents[0], low), high), min(max(exponents[1], low), high)
