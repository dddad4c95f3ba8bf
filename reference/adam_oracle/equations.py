"""Adam's equations, with every dialect switch, over any number type.

Arrays stand to the left of scalars throughout: mpmath is very slow to decline `scalar * array`.
"""

import math
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from adam_oracle.dialects import Dialect
from adam_oracle.errors import InputError
from adam_oracle.numbers import Numbers


class Settings(NamedTuple):
    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    def validated(self) -> "Settings":
        """The same settings as plain floats, or an error that names the one that makes no sense."""
        try:
            beta1, beta2 = map(float, self.betas)
            plain = Settings(float(self.lr), (beta1, beta2), float(self.eps), float(self.weight_decay))
        except (TypeError, ValueError):
            raise InputError(f"lr, eps and weight_decay must be numbers, and betas two of them: {self}") from None
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
            raise InputError(f"betas must be in [0, 1), not {plain.betas}")
        for name in ("lr", "eps", "weight_decay"):
            if not 0 <= getattr(plain, name) < math.inf:
                raise InputError(f"{name} must be finite and not negative, not {getattr(plain, name)}")
        return plain

    def __str__(self) -> str:
        return f"α={self.lr!r} β={self.betas!r} ε={self.eps!r} λ={self.weight_decay!r}"


class Setting(StrEnum):
    LR = "α"
    BETA1 = "β₁"
    BETA2 = "β₂"
    EPS = "ε"
    DECAY = "λ"

    def of(self, settings: Settings) -> float:
        return (settings.lr, *settings.betas, settings.eps, settings.weight_decay)[_SETTINGS.index(self)]

    def put(self, settings: Settings, value: float) -> Settings:
        lr, beta1, beta2, eps, decay = (value if setting is self else setting.of(settings) for setting in Setting)
        return Settings(lr, (beta1, beta2), eps, decay)


_SETTINGS = list(Setting)


class Average(NamedTuple):
    """The scalars of one moment at one step."""

    beta: Any
    weight: Any  # 1-β
    correction: Any  # 1-β^t
    next_correction: Any  # 1-β^(t+1)


class Coefficients(NamedTuple):
    """Everything about one step that is the same for all elements."""

    settings: Settings
    t: int
    dialect: Dialect
    first: Average
    second: Average
    lr: Any
    eps: Any  # as it stands beside √v̂, or beside v̂ under eps-in-root
    l2: Any  # the share of θ that joins the gradient
    decay: Any  # the share of θ that is taken off


class State(NamedTuple):
    m: Any
    v: Any
    v_max: Any


class Moments(NamedTuple):
    gradient: Any  # as it enters the moments
    square: Any
    m: Any
    v: Any


class Step(NamedTuple):
    """One step's inputs, intermediates and results. The error model reads their sizes."""

    coefficients: Coefficients
    old_state: State
    old_params: Any
    moments: Moments
    v_max: Any
    numerator: Any
    radicand: Any
    root: Any
    denominator: Any
    ratio: Any
    update: Any
    params: Any

    @property
    def state(self) -> State:
        return State(self.moments.m, self.moments.v, self.v_max)


def coefficients(
    settings: Settings, t: int, dialect: Dialect, numbers: Numbers, products: tuple[float, float] | None = None
) -> Coefficients:
    """`products` are the running products of the betas, in place of β^t, for betas that have changed."""
    one, zero = numbers.scalar(1.0), numbers.scalar(0.0)

    def average(beta: Any, product: float | None) -> Average:
        if "no-bias-correction" in dialect:
            return Average(beta, 1 - beta, one, one)
        if product is not None:
            return Average(beta, 1 - beta, one - product, 1 - beta * product)
        return Average(beta, 1 - beta, 1 - beta**t, 1 - beta ** (t + 1))

    first, second = map(average, map(numbers.scalar, settings.betas), products or (None, None))
    lr, eps, rate = map(numbers.scalar, (settings.lr, settings.eps, settings.weight_decay))
    if "eps-hat" in dialect:
        eps = eps / second.correction**0.5
    decay = zero if dialect & {"no-decay", "l2"} else rate if "decay-without-lr" in dialect else lr * rate
    return Coefficients(settings, t, dialect, first, second, lr, eps, rate if "l2" in dialect else zero, decay)


def accumulate(k: Coefficients, state: State, grads: Any, params: Any) -> Moments:
    gradient = -grads if "maximize" in k.dialect else grads
    if k.l2:
        gradient = gradient + params * k.l2
    square = gradient * gradient
    m = state.m * k.first.beta + gradient * k.first.weight
    v = state.v * k.second.beta + square * k.second.weight
    return Moments(gradient, square, m, v)


def descend(k: Coefficients, state: State, moments: Moments, params: Any, numbers: Numbers) -> Step:
    first, v_max = k.first, state.v_max
    if "nesterov" in k.dialect:
        numerator = moments.m * (first.beta / first.next_correction)
        numerator = numerator + moments.gradient * (first.weight / first.correction)
    else:
        numerator = moments.m * (1 / first.correction)

    if "amsgrad" in k.dialect:
        v_max = np.maximum(v_max, moments.v)
    v_hat = (v_max if "amsgrad" in k.dialect else moments.v) * (1 / k.second.correction)
    if "amsgrad-corrected" in k.dialect:
        v_hat = v_max = np.maximum(v_max, v_hat)

    radicand = v_hat + k.eps if "eps-in-root" in k.dialect else v_hat
    root = numbers.sqrt(radicand)
    denominator = root if "eps-in-root" in k.dialect else root + k.eps
    ratio = numbers.divide(numerator, denominator)
    update = ratio * k.lr

    if "decay-after" in k.dialect:
        result = (params - update) * (1 - k.decay)
    else:
        result = (params * (1 - k.decay) if k.decay else params) - update
    return Step(k, state, params, moments, v_max, numerator, radicand, root, denominator, ratio, update, result)


def step(k: Coefficients, state: State, grads: Any, params: Any, numbers: Numbers) -> Step:
    return descend(k, state, accumulate(k, state, grads, params), params, numbers)
