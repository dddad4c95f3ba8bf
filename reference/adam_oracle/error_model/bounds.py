"""The elementwise half of the error model: a worst-case forward error beside each exact value.

Everything here is float64. An error that is infinite or NaN marks an element outside the model's domain.
An error known to be zero is the scalar 0.0, and sums put scalars first, so that it costs no pass over memory.
"""

from typing import Any, NamedTuple

import numpy as np

from adam_oracle.equations import Average, Coefficients, Step
from adam_oracle.error_model.margins import Margins, MomentMargins, Recurrence, margins, showing
from adam_oracle.precision import Precision, rounding, widened

# Covers the float64 evaluation of the bound itself.
SLACK = 1 + 2.0**-20
_MOST_ROUNDINGS_AT_REST = 32


class MomentError(NamedTuple):
    stored: Any  # of m or v, where that or v's root is what is kept
    corrected: Any  # of m̂ or v̂, where that is kept instead; None where it is known not to be


class Errors(NamedTuple):
    """How far a correct implementation's state can be from the exact one."""

    m: MomentError
    v: MomentError
    v_max: Any = 0.0
    params: Any = 0.0  # of the optimizer's own copy, where it has one
    returned: Any = 0.0  # of the parameters that it hands back
    at_rest: Any = True  # no gradient has ever been other than zero


FRESH = Errors(MomentError(0.0, 0.0), MomentError(0.0, 0.0))


def given(m: Any, corrected: bool = False) -> Errors:
    """The errors of a state that was handed over, and so is exact: as m and v, or as m̂ and v̂."""
    exact = MomentError(0.0, 0.0 if corrected else None)
    return Errors(exact, exact, at_rest=m == 0)


def shown_square(error: Any, size: Any, precision: Precision) -> Any:
    """The error of v or its maximum as it is shown, which may be as the square of a stored root."""
    return precision.coarsest.underflow + error + (size + error) * showing(precision)


def propagate(step: Step, errors: Errors, precision: Precision) -> Errors:
    """The errors after `step`, from those before it."""
    k, moments = step.coefficients, step.moments
    margin = margins(k, precision)
    old_size, gradient_size = np.abs(step.old_params), np.abs(moments.gradient)
    limit = precision.coarsest.largest / 4  # room for the errors, and for sums and differences

    gradient_error: Any = 0.0
    square_error: Any = 0.0
    at_rest = errors.at_rest & (moments.gradient == 0)
    if k.l2:
        gradient_error = _l2_error(k, margin, errors.returned, old_size, gradient_size, precision)
        at_rest &= old_size == 0
    if precision.accumulate > 1:
        gradient_error = gradient_error + _mean_error(
            gradient_size + old_size * k.l2 if k.l2 else gradient_size, precision
        )
    if k.l2 or precision.accumulate > 1:
        square_error = _square_error(gradient_size, gradient_error)

    old_m_size = np.abs(step.old_state.m)
    m = _moment(margin.first, errors.m, old_m_size, gradient_size, gradient_error)
    v = _moment(margin.second, errors.v, step.old_state.v, moments.square, square_error)
    # An overflow stays in the state for good.
    numerator_size = np.abs(step.numerator)
    in_range = (moments.square < limit) & (step.radicand < limit) & (numerator_size < limit)
    if errors.m.corrected is None:  # the state may have been given, and so never checked
        in_range &= (old_m_size < limit) & (step.old_state.v < limit)
    # In any dialect: code that can add λ·θ to the gradient may do so at λ = 0, and 0·NaN is NaN.
    in_range &= old_size < (limit / (1 + k.l2) if "l2" in k.dialect else np.inf) - errors.returned
    if not _all(in_range):
        m, v = (MomentError(*(e if e is None else _only_where(in_range, e) for e in moment)) for moment in (m, v))

    if "nesterov" in k.dialect:
        numerator_error = _ahead(step, margin, m, gradient_size, gradient_error, precision)
    else:
        numerator_error = _corrected(margin.first, k.first, m, numerator_size, precision)
    radicand_error, v_max_error = _radicand(step, margin, v, errors.v_max, precision)

    update_size = np.abs(step.update)
    update_error = _update(step, margin, numerator_size, numerator_error, radicand_error, update_size, precision)
    if np.count_nonzero(at_rest) and _eps_can_divide(k, margin, precision):
        defined = numerator_error + radicand_error < np.inf
        update_error = np.where(at_rest & defined, 0.0, update_error)  # 0/ε is 0, however ε is rounded
    if not _scalars_fit(k, precision):
        update_error = np.full_like(update_error, np.inf)

    params_error, returned = _params(step, margin, errors.params, old_size, update_size, update_error, precision)
    fits = _params_fit(k, errors.params, old_size, update_size, update_error, precision)
    returned = _only_where(fits, returned)
    params_error = _only_where(fits, params_error) if precision.owns_params else returned
    return Errors(m, v, v_max_error, params_error, returned, at_rest)


def _l2_error(k: Coefficients, margin: Margins, old_error: Any, old_size: Any, size: Any, precision: Precision) -> Any:
    """Of g + λ·θ, whose exact size is `size`."""
    coupled = precision.operations(precision.params, precision.grads)
    lost = (2 + k.l2) * coupled.underflow
    error = (old_error * (1 + margin.l2) + old_size * margin.l2) * k.l2 + lost
    return error * (1 + coupled.unit) + size * coupled.unit


def _square_error(size: Any, error: Any) -> Any:
    return error * (2 * size + error)


def _mean_error(size: Any, precision: Precision) -> Any:
    """Of a mean of K terms of one sign, each at most twice the mean: summed, or as a running mean."""
    adding, roundings = rounding(precision.params, precision.grads, precision.m), 4 * precision.accumulate + 1
    return size * ((1 + adding.unit) ** roundings - 1) + roundings * adding.underflow


def _scalars_fit(k: Coefficients, precision: Precision) -> bool:
    limit = precision.quotient.largest / 4
    return bool(
        2 * k.eps < limit**0.5 and max(1, abs(k.lr)) < limit * k.first.correction and limit * k.second.correction > 1
    )


def _params_fit(
    k: Coefficients, old_error: Any, old_size: Any, update_size: Any, update_error: Any, precision: Precision
) -> Any:
    """Where the decay and the last subtraction are in range."""
    limit = precision.coarsest.largest / 4
    room = limit / (1 + abs(k.lr) + k.settings.weight_decay + abs(k.decay))
    fits = old_size < (room if room > 1 else 0.0) - old_error
    most = room if "decay-after" in k.dialect else limit
    if most < precision.quotient.largest / 4:  # which the update has been held to already
        fits &= update_size + update_error < most
    return fits


def _least_corrections(k: Coefficients, margin: Margins) -> tuple[float, float]:
    """The smallest that c₁ and √c₂ can come out."""
    first, second = margin.first.correcting, margin.second.correcting
    return k.first.correction / (1 + first), (k.second.correction / (1 + second)) ** 0.5


def _eps_can_divide(k: Coefficients, margin: Margins, precision: Precision) -> bool:
    """Whether every order has the range for 0/ε, in float32 or the wider type in use."""
    first, root = _least_corrections(k, margin)
    wide = widened(precision.quotient)
    eps = k.eps**0.5 if "eps-in-root" in k.dialect else k.eps
    return bool(
        k.settings.eps * k.second.correction > wide.smallest_normal
        and max(1, abs(k.lr)) < wide.largest / 4 * first * root * eps
    )


def _all(mask: Any) -> bool:
    return bool(np.count_nonzero(mask) == mask.size)  # several times as fast as mask.all() on a few lanes


def _only_where(valid: Any, error: Any) -> Any:
    return error if _all(valid) else np.where(valid, error, np.inf)


def _moment(margin: MomentMargins, old: MomentError, state: Any, input: Any, input_error: Any) -> MomentError:
    def advance(r: Recurrence | None, error: Any) -> Any:
        if r is None or error is None:
            return None
        inherited = r.underflow + r.carry * error + r.of_input_error * input_error
        return inherited + state * r.of_state + input * r.of_input

    return MomentError(advance(margin.stored, old.stored), advance(margin.corrected, old.corrected))


def _corrected(margin: MomentMargins, average: Average, error: MomentError, size: Any, p: Precision) -> Any:
    """The error of m̂ or v̂, whose exact size is `size`, in whichever way it is kept."""
    scale = (1 + margin.correcting) / average.correction
    divided = (error.stored + 2 * p.quotient.underflow) * scale + size * margin.correcting
    return divided if error.corrected is None else np.maximum(divided, error.corrected)


def _ahead(step: Step, margin: Margins, m: MomentError, size: Any, error: Any, precision: Precision) -> Any:
    first, (of_moment, of_gradient) = step.coefficients.first, margin.ahead
    m_hat_size = np.abs(step.moments.m) / first.correction
    m_hat_error = _corrected(margin.first, first, m, m_hat_size, precision)
    moment_share = first.beta * first.correction / first.next_correction
    total = (
        (m_hat_error * (1 + of_moment) + m_hat_size * of_moment) * moment_share
        + (error * (1 + of_gradient) + size * of_gradient) * (first.weight / first.correction)
        + 6 * precision.coarsest.underflow / first.correction
    )
    return _only_where(size < precision.coarsest.largest / 4 * first.correction, total)


def _radicand(step: Step, margin: Margins, v: MomentError, v_max: Any, precision: Precision) -> tuple[Any, Any]:
    """The errors of what stands under the root, and of the running maximum."""
    k = step.coefficients
    if "amsgrad" in k.dialect:
        v_max = np.maximum(v_max, v.stored)
        v = MomentError(v_max, None)
    if "eps-in-root" in k.dialect:  # a stored root is squared before ε is added
        size = step.v_max if "amsgrad" in k.dialect else step.moments.v
        v = v._replace(stored=shown_square(v.stored, size, precision))
    # The radicand is at least v̂, so it can stand for v̂'s size.
    error = _corrected(margin.second, k.second, v, step.radicand, precision)
    if "amsgrad-corrected" in k.dialect:
        error = v_max = np.maximum(v_max, error + (step.radicand + error) * margin.second.storing)
    if "eps-in-root" in k.dialect:
        unit = precision.quotient.unit
        error = (error + margin.eps) * (1 + unit) + step.radicand * unit
    return error, v_max


def _root_error(radicand: Any, error: Any) -> Any:
    """At least |√(x ± e) - √x|, without the cancellation, and also where e exceeds x."""
    return error / np.sqrt(np.maximum(radicand * 4 - error * 3, error))


def _denominator_error(k: Coefficients, margin: Margins, root: Any, root_error: Any) -> Any:
    eps_error = 0.0 if "eps-in-root" in k.dialect else margin.eps
    return eps_error + root_error * (1 + margin.root) + root * margin.root


def _room(highest: Any, lowest: Any, least_first: float, least_root: float) -> Any:
    """No order of the update's factors gets further than the product of those above 1, Q, which is max(1, α)/room."""
    above = np.maximum(highest, 1 / least_first if least_first else np.inf)
    return np.minimum(lowest * least_root, 1.0) / above


def _quotient_error(
    margin: Margins, lr: float, numerator_error: Any, denominator_error: Any, lowest: Any, size: Any, lost: Any
) -> Any:
    spread = lost + (numerator_error * lr + size * denominator_error) / lowest
    return spread * (1 + margin.outer) + size * margin.outer


def _update(
    step: Step,
    margin: Margins,
    numerator_size: Any,
    numerator_error: Any,
    radicand_error: Any,
    update_size: Any,
    precision: Precision,
) -> Any:
    k, quotient = step.coefficients, precision.quotient
    denominator_error = _denominator_error(k, margin, step.root, _root_error(step.radicand, radicand_error))
    lowest = step.denominator - denominator_error
    lr, room = abs(k.lr), _room(numerator_size + numerator_error, lowest, *_least_corrections(k, margin))
    lost = 4 * quotient.underflow * max(1, lr) / room if lr else 0.0
    error = _quotient_error(margin, lr, numerator_error, denominator_error, lowest, update_size, lost)
    valid = room > max(1, lr) / (quotient.largest / 4)
    if precision.weights.largest < quotient.largest:  # in α·(q + λ·θ), q itself meets θ
        valid &= numerator_size + numerator_error < lowest * (precision.weights.largest / 4)
    return _only_where(valid, error)


def _params(
    step: Step,
    margin: Margins,
    old_error: Any,
    old_size: Any,
    update_size: Any,
    update_error: Any,
    precision: Precision,
) -> tuple[Any, Any]:
    """The errors of the new parameter as it is computed, and as it is handed back."""
    k, weights = step.coefficients, precision.weights
    if weights.unit > precision.params.unit:
        old_error = old_error + (old_size + old_error) * weights.unit
    if weights.unit > min(precision.params.unit, precision.quotient.unit):
        update_error = update_error + (update_size + update_error) * weights.unit
    if margin.joining:
        update_error = update_error * (1 + margin.joining) + update_size * margin.joining
    lost = precision.coarsest.underflow * (3 + abs(k.lr) + k.settings.weight_decay + abs(k.decay) if k.decay else 2)
    factor = abs(1 - k.decay) + margin.decay
    if k.decay and "decay-after" in k.dialect:
        moved_size = old_size + update_size
        moved_error = (lost + old_error + update_error) * (1 + weights.unit) + moved_size * weights.unit
        error = lost + moved_error * factor + moved_size * margin.decay
    else:
        error = lost + old_error * factor + update_error
        if k.decay:
            error = error + old_size * margin.decay
    size = np.abs(step.params)
    error = error * (1 + weights.unit) + size * weights.unit
    return error, error + (size + error) * margin.storing if margin.storing else error


def is_conclusive(bound: Any, move: Any, step: Step, at_rest: Any, precision: Precision) -> Any:
    """Whether a result within `bound` proves anything: it must rule out half the move, and so no move at all.

    An element with nothing to do must instead be held to its place, within a few roundings.
    """
    conclusive = (bound * 2 <= np.abs(move)) & (bound < np.inf)
    stationary = at_rest | (not step.coefficients.lr)
    if stationary.any():
        rounding = np.abs(np.asarray(step.params, np.float64)) * precision.params.unit + precision.coarsest.underflow
        conclusive |= stationary & (move == 0) & (bound <= _MOST_ROUNDINGS_AT_REST * rounding)
    return conclusive


def proves(conclusive_moves: int, moves: int) -> bool:
    """Elements that rightly stand still prove nothing about a step or a case in which others should move."""
    return bool(conclusive_moves or not moves)
