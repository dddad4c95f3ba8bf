"""The oracle as a library."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from adam_oracle import equations
from adam_oracle.dialects import parse_dialect
from adam_oracle.equations import Settings, State
from adam_oracle.errors import InputError
from adam_oracle.numbers import EXACT, EXACT_BITS, exact_numbers

_DEFAULTS = Settings()


class Adam:
    """Adam and AdamW on one vector of parameters, in mpmath numbers of `bits` bits.

    `m`, `v` and `t` hold the state. Assign to `lr` to change α between steps.
    """

    def __init__(
        self,
        lr: float = _DEFAULTS.lr,
        betas: tuple[float, float] = _DEFAULTS.betas,
        eps: float = _DEFAULTS.eps,
        weight_decay: float = _DEFAULTS.weight_decay,
        *,
        dialect: str | Iterable[str] = (),
        bits: int = EXACT_BITS,
    ) -> None:
        if bits < EXACT_BITS:
            raise InputError(f"bits must be at least {EXACT_BITS}, not {bits}")
        self._settings = Settings(lr, betas, eps, weight_decay).validated()
        self._dialect = parse_dialect(dialect)
        self._numbers = EXACT if bits == EXACT_BITS else exact_numbers(bits)
        self._state = State(*[self._numbers.array([])] * 3)
        self.lr = self._settings.lr
        self.t = 0

    @property
    def m(self) -> list[Any]:
        return list(self._state.m)

    @property
    def v(self) -> list[Any]:
        return list(self._state.v)

    def step(self, grads: Iterable[Any], params: Iterable[Any]) -> list[Any]:
        """The new parameters. Zeros for `params` give the bare update. 0/0 gives NaN."""
        settings = self._settings._replace(lr=self.lr).validated()
        gradient, theta = self._vector("grads", grads), self._vector("params", params)
        if len(gradient) != len(theta):
            raise InputError(f"got {len(gradient)} gradients for {len(theta)} parameters")
        state = self._state if self.t else State(*[self._numbers.array([0] * len(theta))] * 3)
        if len(theta) != len(state.m):
            raise InputError(f"got {len(theta)} parameters, but earlier steps had {len(state.m)}")
        k = equations.coefficients(settings, self.t + 1, self._dialect, self._numbers)
        with np.errstate(all="ignore"):
            result = equations.step(k, state, gradient, theta, self._numbers)
        self._state, self.t = result.state, k.t
        return list(result.params)

    def _vector(self, name: str, values: Iterable[Any]) -> Any:
        listed = values.tolist() if hasattr(values, "tolist") else values  # arrays of any framework
        if not isinstance(listed, Iterable) or any(map(np.ndim, listed := list(listed))):
            raise InputError(f"{name} must be a flat sequence of numbers")
        return self._numbers.array(listed)
