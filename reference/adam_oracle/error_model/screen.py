"""A cheap sufficient test for one float32 step. What it does not accept goes to the full model.

It works in float32 on differences, whose own rounding is far below the bound, and takes that rounding off the bound.
docs/error-model.md derives it, under "The screen".
"""

from dataclasses import dataclass

import numpy as np

from adam_oracle.equations import Average, Coefficients
from adam_oracle.error_model.margins import Recurrence, margins
from adam_oracle.formats import FLOAT32
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

_U = FLOAT32.unit
# Covers all second-order terms, and the rounding of the tolerances themselves.
_MARGIN = 1 - 2.0**-12
_LEAST_COEFFICIENT = 2.0**-32  # of a tolerance: below it, the margin does not cover the second-order terms
# Within these nothing overflows, and what underflows is far below the least move.
_LARGEST, _LEAST_V, _LEAST_MOVE, _LEAST_SCALAR, _LARGEST_SCALAR = 2.0**12, 2.0**-80, 2.0**-44, 2.0**-20, 16.0
_MOST_RELATIVE = 0.01
_M_ROUNDINGS, _V_ROUNDINGS = 4, 5  # in the residuals of the moments
_LINEAR_DIALECTS = {"eps-hat", "no-bias-correction", "no-decay", "decay-without-lr", "l2"}


@dataclass(frozen=True)
class _Moment:
    weight: float
    of_state: float
    of_input: float

    @staticmethod
    def of(average: Average, model: Recurrence, roundings: int) -> "_Moment":
        own = roundings * _U * average.weight
        return _Moment(average.weight, (model.of_state - own) * _MARGIN, (model.of_input - own) * _MARGIN)


@dataclass(frozen=True)
class Screen:
    """With D = √v + ε, the tolerance on θ is (of_m·(m's tolerance) + |U|·(of_root·√v + of_eps))/D + of_theta·|θ|."""

    m: _Moment
    v: _Moment
    eps: float  # with v's correction folded in
    step_size: float  # with both corrections
    decay: float
    of_root: float
    of_eps: float
    of_theta: float
    proving: float  # a move of this many tolerances is conclusive

    @staticmethod
    def of(k: Coefficients, precision: Precision) -> "Screen | None":
        """None for a step that it has not been derived for."""
        first, second, lr = k.first, k.second, abs(k.lr)
        formats = (precision.params, precision.grads, precision.m, precision.v, precision.arithmetic or FLOAT32)
        plain = set(formats) == {FLOAT32} and not (precision.owns_params or precision.stochastic)
        tame = _LEAST_SCALAR**2 < lr < _LARGEST_SCALAR and k.eps < _LARGEST_SCALAR and k.decay < 1 / 8
        tame &= k.settings.weight_decay < _LARGEST and min(first.correction, second.correction) > _LEAST_SCALAR
        if not (plain and tame and second.beta >= 0.5 and k.dialect <= _LINEAR_DIALECTS) or k.l2:
            return None
        margin = margins(k, precision)
        of_m, of_v = margin.first.stored, margin.second.stored
        m, v = _Moment.of(first, of_m, _M_ROUNDINGS), _Moment.of(second, of_v, _V_ROUNDINGS)
        # v is a weighted sum of its two terms, so its relative error lies between theirs.
        least, most = sorted((of_v.of_state / second.beta, of_v.of_input / second.weight))
        in_root = (least + margin.second.correcting) / 2 + margin.root
        outside = margin.first.correcting + margin.outer - 14 * _U
        root_correction = second.correction**0.5
        eps, eps_error = k.eps * root_correction, margin.eps * root_correction
        of_theta = margin.decay + _U * (1 - 4 * k.decay)
        of_update = 2 * (most + margin.second.correcting + margin.first.correcting + margin.root + margin.outer)
        of_update += 2 * margin.eps / k.eps if k.eps else 0.0
        if min(m.of_state, m.of_input, v.of_state, v.of_input) <= _LEAST_COEFFICIENT or not of_update < _MOST_RELATIVE:
            return None
        of_sizes = max(of_m.of_state / m.of_state, of_m.of_input / m.of_input, (margin.decay + _U) / of_theta)
        return Screen(
            m,
            v,
            eps,
            lr * root_correction / first.correction,
            k.decay,
            (in_root + outside) * _MARGIN,
            (eps_error * bool(eps) + outside * eps) * _MARGIN,
            of_theta * _MARGIN,
            3.3 * (of_sizes + (of_update + 16 * _U) * k.decay / of_theta),
        )

    def accepts(self, before: dict[str, Array], after: dict[str, Array]) -> Array:
        """The elements that are certainly within their bounds, conclusive, and moving. All arrays are float32."""
        theta, m, v, g = (before[name] for name in ("params", "m", "v", "grads"))
        theta_size, m_size, g_size = np.abs(theta), np.abs(m), np.abs(g)
        if not all(size.max() <= _LARGEST for size in (theta_size, m_size, g_size, v)):
            return np.zeros(theta.shape, bool)

        # Most lines work in place, so that a block's few buffers stay in cache.
        square = np.square(g)
        v_change = square - v
        v_change *= self.v.weight
        root = v + v_change
        accepted: Array = root >= _LEAST_V
        if "v" in after:
            square *= self.v.of_input
            square += v * self.v.of_state
            accepted &= _is_near(after["v"], v, v_change, square)

        m_change = np.subtract(g, m, out=v_change)
        m_change *= self.m.weight
        m_size *= self.m.of_state
        g_size *= self.m.of_input
        tolerance = np.add(m_size, g_size, out=m_size)
        if "m" in after:
            accepted &= _is_near(after["m"], m, m_change, tolerance)

        np.sqrt(root, out=root)
        factor = np.add(root, self.eps, out=square)
        np.divide(self.step_size, factor, out=factor)
        quotient = np.add(m, m_change, out=m_change)
        quotient *= factor  # the update
        root *= self.of_root / self.step_size
        root += self.of_eps / self.step_size
        root *= np.abs(quotient, out=g_size)
        tolerance += root
        tolerance *= factor
        theta_size *= self.of_theta
        tolerance += theta_size

        move = np.subtract(after["params"], theta, out=root)
        residual = np.multiply(theta, self.decay, out=factor)
        residual += move
        residual += quotient
        accepted &= np.abs(residual, out=residual) <= tolerance
        tolerance *= self.proving
        tolerance += _LEAST_MOVE
        accepted &= np.abs(move, out=move) >= tolerance
        return accepted


def _is_near(new: Array, old: Array, change: Array, tolerance: Array) -> Array:
    residual = new - old
    residual -= change
    return np.asarray(np.abs(residual, out=residual) <= tolerance)
