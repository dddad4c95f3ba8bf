"""The oracle's side of a scenario: a few lanes for each kind of gradient and of θ, solved once for all tensors."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from adam_conformance.judge import Intervals
from adam_conformance.scenarios.layouts import BROADCAST_AXIS
from adam_conformance.scenarios.model import Extent, Gradient, Tensor, Theta
from adam_conformance.scenarios.tiling import PERIOD, scrambled
from adam_oracle import equations
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Settings, State
from adam_oracle.error_model import bounds
from adam_oracle.formats import FLOAT16, Format
from adam_oracle.numbers import FAST, Array
from adam_oracle.precision import Precision
from adam_oracle.solve import bounded

# Near ε and near the update, so that each lane feels every term.
_GRADIENTS = np.array([0.71, -0.23, 1.13, -0.47, 0.17, -0.89, 0.37])
_THETAS = np.array([0.29, 0.53, -0.13, -0.41, -0.61, 0.19, 0.11])
_KINDS = list(Gradient)
_THETA_KINDS = [Theta.FED_BACK, Theta.CHANGED, Theta.ZERO, Theta.NAN_IN_PART]
# The kinds that are mixtures: that of most elements, and that of one in each period.
_THETA_LANES = {
    Theta.CHANGED_IN_PART: (Theta.FED_BACK, Theta.CHANGED),
    Theta.NAN_IN_PART: (Theta.FED_BACK, Theta.NAN_IN_PART),
    Theta.ONE_SIGNED: (Theta.CHANGED, Theta.ZERO),
    Theta.OTHER_AT_CONSTRUCTION: (Theta.FED_BACK, Theta.FED_BACK),
}
_NEGATIVE = 3  # the variant whose gradient and θ both are
_GRID = (len(_KINDS), len(_THETA_KINDS), len(_GRADIENTS))
_KIND, _THETA_KIND, _VARIANT = (axis.ravel() for axis in np.indices(_GRID))
# The lanes whose θ the caller sets anew at every step.
SET_BY_CALLER: Array = _THETA_KIND > 0


def lanes_of(tensor: Tensor, position: int) -> Array:
    """One period of a tensor's lanes. They depend on its position, so that mixing up two tensors shows."""
    return np.array(tensor.lanes) if tensor.lanes else _mixture(tensor, position % 61)


@lru_cache(maxsize=4096)
def _mixture(tensor: Tensor, position: int) -> Array:
    row = math.prod(tensor.shape[1:])
    period = tensor.size if tensor.grad_layout in BROADCAST_AXIS else PERIOD
    period = min(tensor.size, (PERIOD // row + 17) * row if row and tensor.extent is Extent.MOST_ROWS else period)
    places = np.arange(period)
    if period and tensor.shape and tensor.grad_layout in BROADCAST_AXIS:  # elements that share memory must agree
        first = np.arange(tensor.size).reshape(tensor.shape).take([0], BROADCAST_AXIS[tensor.grad_layout])
        places = np.broadcast_to(first, tensor.shape).ravel()
    lanes = scrambled(len(_GRADIENTS))[places % PERIOD + position * 5]
    if tensor.theta is Theta.ONE_SIGNED:
        lanes[:] = _NEGATIVE
    kind: Array | int = _KINDS.index(tensor.gradient)
    if tensor.extent is not Extent.WHOLE and period:
        kind = kind * (places * places % 7 < 2 if tensor.extent is Extent.SOME else places // row % 17 != 1)
    lanes += kind * _GRID[1] * _GRID[2]
    most, few = _THETA_LANES.get(tensor.theta, (tensor.theta, tensor.theta))
    lanes += _THETA_KINDS.index(most) * _GRID[2]
    lanes[period * 2 // 3 :][:1] += (_THETA_KINDS.index(few) - _THETA_KINDS.index(most)) * _GRID[2]
    return lanes


class _Inputs(NamedTuple):
    grads: Array
    params: Array  # at the first step for all lanes, and later for those that the caller sets


def _rounded(values: Array, format: Format) -> Array:
    return values.astype(format.dtype)


@lru_cache(maxsize=256)
def _inputs(steps_taken: int, magnitude: int, precision: Precision) -> _Inputs:
    i, narrow = steps_taken, precision.coarsest.largest <= FLOAT16.largest
    tiny, huge = (2.0**-6, 2.0**4) if narrow else (2.0**-44, 2.0**40)
    factors = {
        Gradient.RISING: 1.0,
        Gradient.FALLING: 0.2 ** min(i, 8),
        Gradient.ALTERNATING: (-1.0) ** i,
        Gradient.ZERO: 0.0,
        Gradient.ZERO_AT_FIRST: float(i > 1),
        Gradient.ZERO_AFTER_OTHERS: float(i in (0, 1, 3)),
        Gradient.TINY: tiny,
        Gradient.HUGE: huge,
        Gradient.NAN: math.nan,
        Gradient.INFINITE: math.inf if i else 1.0,
    }
    rising = _GRADIENTS * (1 + i * (0.1 + np.abs(_THETAS) / 2)) * 2.0**magnitude
    grads = np.array([factors[kind] for kind in _KINDS])[_KIND] * rising[_VARIANT] + 0.0
    # A tiny update shows only in a tiny θ.
    sizes = np.where((_KINDS.index(Gradient.TINY) == _KIND) & (_VARIANT > 0), tiny, 1.0)
    by_kind = np.array([1.0, 1.0, 0.0, math.nan if i else 1.0])[_THETA_KIND]
    # Every other change only flips the sign, which keeps every norm.
    params = _THETAS[(_VARIANT + 3 * (i // 2)) % len(_THETAS)] * (1 + i // 2 / 9) * (-1) ** i * sizes * by_kind + 0.0
    return _Inputs(_rounded(grads, precision.grads), _rounded(params, precision.params))


class Track:
    """All lanes after some steps. Each distinct sequence of settings is solved once."""

    def __init__(
        self, dialect: Dialect, precision: Precision, magnitude: int = 0, t: int = 0, multiplies: bool = False
    ) -> None:
        """The state before the first step: zero, or for t > 0 one that the first gradients could have left.

        With `multiplies`, the corrections come from the running products of the betas.
        """
        self.dialect, self.precision, self.magnitude, self.t, self.steps = dialect, precision, magnitude, t, 0
        self.products = (1.0, 1.0) if multiplies else None
        self.inputs = _inputs(0, magnitude, precision)
        size = np.nan_to_num(FAST.array(self.inputs.grads), nan=0.5) * bool(t)
        self.stored = _rounded(size * 0.4, precision.m), _rounded(size * size * 0.3, precision.v)
        self.state = State(FAST.array(self.stored[0]), FAST.array(self.stored[1]), np.zeros_like(size))
        self.errors = bounds.given(self.state.m) if t else bounds.FRESH
        self.params = self.origin = FAST.array(self.inputs.params)
        self._next: dict[Settings, Step] = {}

    def after(self, settings: Settings) -> "Step":
        if settings not in self._next:
            self._next[settings] = Step(self, settings)
        return self._next[settings]


class Step(Track):
    def __init__(self, before: Track, settings: Settings) -> None:
        self.before, self.settings, self._next = before, settings, {}
        self.dialect, self.precision, self.magnitude = before.dialect, before.precision, before.magnitude
        self.t, self.steps = before.t + 1, before.steps + 1
        self.inputs = _inputs(before.steps, self.magnitude, self.precision)
        given, errors = FAST.array(self.inputs.params), before.errors
        params, self.origin = (np.where(SET_BY_CALLER, given, own) for own in (before.params, before.origin))
        carried = np.where(SET_BY_CALLER, 0.0, errors.params), np.where(SET_BY_CALLER, 0.0, errors.returned)
        (beta1, beta2), products = settings.betas, before.products
        self.products = products and (products[0] * beta1, products[1] * beta2)
        k = equations.coefficients(settings, self.t, self.dialect, FAST, self.products)
        step = equations.step(k, before.state, FAST.array(self.inputs.grads), params, FAST)
        errors = errors._replace(params=carried[0], returned=carried[1])
        self.outcome = bounded(step, errors, self.origin, self.precision, FAST)
        self.state, self.params, self.errors = step.state, step.params, self.outcome.errors
        self.expected = Intervals.around(self.outcome, "params")
        self.conclusive: Array = self.outcome.conclusive(self.outcome.bound("params"))

    @cached_property
    def moments(self) -> dict[str, Intervals]:
        return {name: Intervals.around(self.outcome, name) for name in "mv"}

    @cached_property
    def shows_nan(self) -> Array:
        """The lanes that were handed a NaN, unless a factor of zero may excuse leaving its term out."""
        step = self.outcome.step
        in_gradient = np.isnan(FAST.array(self.inputs.grads)) & bool(self.settings.lr)
        in_theta = SET_BY_CALLER & np.isnan(step.old_params) & (abs(step.coefficients.decay - 1) > 0.01)
        return np.asarray(in_gradient | in_theta)

    @property
    def history(self) -> list["Step"]:
        return [*self.before.history, self] if isinstance(self.before, Step) else [self]
