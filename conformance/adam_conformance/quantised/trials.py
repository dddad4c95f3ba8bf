"""Single steps without memory, after which m is g and v is g²: whatever else is stored is the quantiser's doing."""

import math
from typing import NamedTuple

import numpy as np

from adam_conformance.adapters.driver import Driver
from adam_conformance.adapters.implementation import Build
from adam_conformance.stepwise import Elements, Rules
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Settings
from adam_oracle.numbers import FAST, Array
from adam_oracle.precision import Precision

MOMENTS = ("m", "v")
SETTINGS = Settings(0.5, (0.0, 0.0), 2.0**-6)


def scattered(shape: tuple[int, ...], seed: int = 0) -> Array:
    """Values from 0 to 1 without a pattern, the same in every run."""
    return np.random.Generator(np.random.PCG64(seed)).random(shape)


_PROBING = (0.7 * 2.0 ** (-6 * scattered((509,)))).astype(np.float32)


class Seen(NamedTuple):
    """One moment of one tensor."""

    exact: Array
    error: Array  # the bound before quantising
    stored: Array

    @property
    def is_plain(self) -> bool:
        return bool(np.all((np.abs(self.stored - self.exact) <= self.error) | ~(self.error < np.inf)))


class Trial(NamedTuple):
    moments: dict[str, Seen]
    elements: Elements  # flat, with the new θ


class Trials(NamedTuple):
    build: Build
    precision: Precision
    dialect: Dialect
    settings: Settings

    @property
    def rules(self) -> Rules:
        return Rules(self.settings, 1, self.dialect, self.precision)

    def step(self, *gradients: Array, most: int | None = None) -> list[Trial]:
        """With `most`, only that many elements of each tensor are looked at, flat."""
        grads = [
            np.asarray(-each if "maximize" in self.dialect else each, self.precision.grads.dtype) for each in gradients
        ]
        params = [np.zeros(grad.shape, self.precision.params.dtype) for grad in grads]
        driver = Driver(self.build, self.settings._asdict(), [param.copy() for param in params])
        results, state, trials = driver.step([grad.copy() for grad in grads], params), driver.state(), []
        for grad, result, m, v in zip(grads, results, state["m"], state["v"], strict=True):
            if most:
                grad, result, m, v = (each.ravel()[:most] for each in (grad, result, m, v))
            zeros = np.zeros(grad.size)
            elements = Elements(
                {"params": zeros, "m": zeros, "v": zeros, "grads": grad.ravel()}, {"params": result.ravel()}
            )
            outcome = elements.outcome(self.rules)
            seen = {
                name: Seen(
                    outcome.value(name).reshape(grad.shape), outcome.bound(name).reshape(grad.shape), FAST.array(stored)
                )
                for name, stored in (("m", m), ("v", v))
            }
            trials.append(Trial(seen, elements))
        return trials

    def storing(self, moment: str, values: Array) -> Seen:
        """With the gradient that makes this moment these values."""
        (trial,) = self.step(np.sqrt(np.abs(values)) if moment == "v" else values)
        return trial.moments[moment]

    def quantised_moments(self, shape: tuple[int, ...]) -> frozenset[str]:
        """In a list's first tensor or its second."""
        if not math.prod(shape):
            return frozenset()
        values = np.resize(_PROBING, shape)
        # A second tensor of a million elements would cost more than it could tell.
        trials = self.step(values if values.size < 2**18 else _PROBING[:1], -values, most=_PROBING.size)
        return frozenset(name for name in MOMENTS if not all(trial.moments[name].is_plain for trial in trials))
