"""The scalar half of the error model: how far each coefficient of one step can be off.

Relative errors are added as logarithms and turned back with expm1, which keeps every second-order term.
docs/error-model.md derives each formula, under the heading that its docstring names.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from adam_oracle.equations import Average, Coefficients
from adam_oracle.formats import Format
from adam_oracle.precision import Precision, Rounding, rounding, widened


class Accuracy(NamedTuple):
    """The error assumed of the operations that need not be correctly rounded, in units of u."""

    divide: float
    sqrt: float
    log: float  # relative
    log_absolute: float


IEEE = Accuracy(divide=1, sqrt=1, log=8, log_absolute=0)
# The CUDA C Programming Guide counts ulps from the correctly rounded result: n of them are n + 1/2, or (2n+1)·u.
APPROXIMATE = Accuracy(divide=5, sqrt=7, log=10.5, log_absolute=2 ** (24 - 21.41))
# Its ordinary powf and hypotf, which need no declaration.
_POWER_ULPS = 4.5
_HYPOT = 7


class Recurrence(NamedTuple):
    """E' = carry·E + of_state·|s| + of_input·|x| + of_input_error·E_x + underflow."""

    carry: float
    of_state: float
    of_input: float
    of_input_error: float
    underflow: float


class MomentMargins(NamedTuple):
    stored: Recurrence  # m or v itself is kept, or v's root
    corrected: Recurrence | None  # m̂ or v̂ is kept instead
    correction: float  # the logarithmic error of 1-β^t
    correcting: float  # the relative error of dividing by it
    storing: float


class Margins(NamedTuple):
    first: MomentMargins
    second: MomentMargins
    l2: float  # relative, of λ·θ
    ahead: tuple[float, float]  # relative, of Nesterov's two terms
    root: float  # relative
    eps: float  # absolute
    outer: float  # relative, of everything between the denominator and the update
    decay: float  # absolute, of the factor 1-α·λ
    joining: float  # relative, of the update as it joins the parameter
    storing: float  # relative, of the parameter as it is handed back


def _grow(logarithm: float) -> float:
    return math.expm1(logarithm) if logarithm < 700 else math.inf


def _rounded(value: float, offset: float, logarithm: float) -> float:
    """Moments: P, the error of a value that is off by `offset` and then rounded."""
    return offset + (value + offset) * _grow(logarithm)


def _shrink(relative: float) -> float:
    """The logarithmic error of a value with this relative error, whether it multiplies or divides."""
    return -math.log1p(-relative) if relative < 1 else math.inf


def _subtracted(power: float, correction: float, power_error: float, u: float) -> float:
    """Bias correction: r, the relative error of 1-β^t, from the error of β^t."""
    subtraction = min(u * (correction + power_error), power + power_error)
    return (power_error + subtraction) / correction


def _roundings(value: float, scalar: Format, formats: tuple[Format, ...]) -> set[float]:
    """What a scalar may have become by the time it meets a tensor."""
    formed = {value, scalar.round(value)}
    applied = formed | {format.round(x) for format in formats for x in formed if math.isfinite(x)}
    flushed = any(format.may_flush and abs(value) < format.smallest_normal for format in (scalar, *formats))
    return applied | {0.0} if flushed else applied


@lru_cache(maxsize=1024)
def _offset(value: float, scalar: Format, formats: tuple[Format, ...]) -> float:
    """Hyperparameters: the most that rounding can move one."""
    return max(abs(rounded - value) for rounded in _roundings(value, scalar, formats))


@lru_cache(maxsize=1024)
def _weight_offsets(beta: float, scalar: Format, formats: tuple[Format, ...]) -> tuple[float, float]:
    """Hyperparameters: the most that β and 1-β can be off, with either formed from the other."""
    weights = {w for b in _roundings(beta, scalar, ()) for w in _roundings(1 - b, scalar, formats)}
    keeps = {k for b in (beta, *(1 - w for w in weights)) for k in _roundings(b, scalar, formats)}
    exact_weight = 1 - Fraction(beta)
    weight_offset = float(max(abs(Fraction(w) - exact_weight) for w in (min(weights), max(weights))))
    return max(abs(k - beta) for k in keeps), weight_offset


def _converting(source: Format, target: Rounding) -> float:
    return target.unit if target.unit > source.unit else 0.0


def _storing(operations: Rounding, target: Format, precision: Precision) -> float:
    if precision.stochastic:
        return 2 * target.unit - (operations.unit if operations.unit == target.unit else 0)
    return target.unit if target.unit > operations.unit else 0.0


def _inexact(units: float, operations: Rounding) -> float:
    """An operation's own error beyond a rounding, then the rounding."""
    return (units - 1) * widened(operations).unit + operations.unit


class _Moment:
    """Moments, as far as the step's number does not matter. `degree` is 1 for m and 2 for v."""

    def __init__(self, precision: Precision, accuracy: Accuracy, format: Format, degree: int) -> None:
        self.scalar, self.accuracy, self.degree = precision.scalar, accuracy, degree
        self.own = precision.operations(format)
        self.incoming = precision.operations(format, precision.grads)
        self.storing = _storing(self.own, format, precision)
        self.underflow = max(self.incoming.underflow, format.underflow, precision.grads.underflow)
        self.passing = _converting(format, self.own) + self.storing  # into the operations, and out again
        self.entering = degree * _converting(precision.grads, self.incoming) + self.storing
        self.leaving = _converting(format, precision.quotient)
        self.hypot = _inexact(_HYPOT, self.own)

    def of_state(self, keep: float, offset: float) -> float:
        """A₁."""
        u = self.own.unit
        return _rounded(keep, offset * (1 + u) ** 3 + _grow(2 * u) * (1 + u), self.passing)

    def of_input(self, weight: float, offset: float, roundings: int = 3) -> float:
        """B₁, and B₂ with one rounding."""
        return _rounded(weight, offset, (roundings + self.degree - 1) * self.incoming.unit + self.entering)

    def recurrence(self, keep: float, of_state: float, weight: float, of_input: float) -> Recurrence:
        lost = self.underflow * (7 + (self.incoming.smallest_normal / weight if self.degree == 2 else 0))
        return Recurrence(keep + of_state, of_state, of_input, weight + of_input, lost)

    def corrected_offset(self, beta: float, weight: float, correction: float) -> float:
        """The corrected moment stored: ΔW, from W and κ."""
        u, incoming = self.scalar.unit, self.incoming
        dividing = _weight_offsets(beta, self.scalar, ())[1] / (1 - beta) + (self.accuracy.divide + 1) * u
        offset = weight * _grow(correction + dividing)
        offset += (1 - weight + offset) * _grow((self.accuracy.divide + 3) * u)
        narrowing = incoming.unit if incoming.unit > u else 0.0
        return offset + ((weight + offset) * narrowing + incoming.underflow)

    def corrected(self, weight: float, offset: float) -> Recurrence:
        """The corrected moment stored: A₁ and B₁, from W and ΔW."""
        of_state = self.of_state(1 - weight, offset + (1 - weight + offset) * self.own.unit)
        return self.recurrence(1 - weight, of_state, weight, self.of_input(weight, offset))

    def coefficient_root(self, operations: Rounding) -> float:
        """The root stored: √β or √(1-β) as it is formed and applied, with its product."""
        return self.accuracy.sqrt * self.scalar.unit + _converting(self.scalar, operations) + operations.unit


@lru_cache(maxsize=1024)
def _stored(moment: _Moment, beta: float, weight: float) -> Recurrence:
    """Moments: the largest A and B of the forms that store m, v or v's root."""
    own, incoming, scalar = moment.own, moment.incoming, moment.scalar
    of_state = moment.of_state(beta, max(_weight_offsets(beta, scalar, own.formats)))
    of_input = moment.of_input(weight, _weight_offsets(beta, scalar, incoming.formats)[1])

    wide = widened(own)
    keep_offset, weight_offset = _weight_offsets(beta, scalar, wide.formats)
    cancelling = _rounded(beta, keep_offset, 2 * wide.unit)  # in x + β·(s-x)
    of_state = max(of_state, _rounded(beta, cancelling, own.unit + moment.passing))
    of_input = max(of_input, moment.of_input(weight, cancelling, roundings=1))

    if moment.degree == 2:
        squaring = 2 * _inexact(moment.accuracy.sqrt, own) + own.unit + moment.passing
        by_hypot = 2 * (moment.coefficient_root(own) + moment.hypot + moment.passing)
        of_state = max(_rounded(beta, of_state, squaring), _rounded(beta, keep_offset, by_hypot))
        of_input = max(
            of_input, _rounded(weight, weight_offset, 2 * moment.coefficient_root(incoming) + moment.entering)
        )
    return moment.recurrence(beta, of_state, weight, of_input)


class _Model:
    def __init__(self, precision: Precision) -> None:
        self.precision = precision
        self.scalar = precision.scalar
        self.accuracy = APPROXIMATE if precision.approximate else IEEE
        self.quotient = precision.quotient
        self.unit = self.quotient.unit
        self.divide = _inexact(self.accuracy.divide, self.quotient)
        self.sqrt = _inexact(self.accuracy.sqrt, self.quotient)
        self.m = _Moment(precision, self.accuracy, precision.m, degree=1)
        self.v = v = _Moment(precision, self.accuracy, precision.v, degree=2)
        self.root_of_v = max(self.sqrt, v.hypot + v.storing + v.leaving)
        self.showing = _grow(2 * (v.hypot + v.storing) + v.own.unit + v.passing)

    def relative(self, value: float, operations: Rounding) -> float:
        if not math.isfinite(value):  # a setting that the diagnosis has narrowed, and that overflowed
            return math.inf
        return _offset(value, self.scalar, operations.formats) / value if value else 0.0

    def correction(self, beta: float, t: int) -> float:
        """Bias correction: the logarithmic error of 1-β^t as it is formed."""
        if not 0 < beta < 1:
            return math.inf if beta else 0.0
        u, accuracy = self.scalar.unit, self.accuracy
        by_product = (t - 1) * u
        by_logarithm = t * u * (abs(math.log(beta)) * (accuracy.log + 2) + accuracy.log_absolute)
        drift = t * math.log1p(self.relative(beta, rounding(self.scalar))) + max(by_product, by_logarithm)
        exponent = t * math.log(beta)
        highest = math.exp(min(exponent + drift, 0.0))
        if highest == 1:
            return math.inf
        ulp = math.ldexp(u, math.frexp(highest * (1 + 2 * _POWER_ULPS * u))[1]) if highest else 0.0
        power_error = -highest * math.expm1(-drift) + _POWER_ULPS * ulp + self.scalar.underflow
        return _shrink(_subtracted(math.exp(exponent), -math.expm1(exponent), power_error, u))

    def applied(self, error: float, correction: float) -> float:
        """Bias correction: the same after rounding to the tensors' format."""
        if self.unit <= self.scalar.unit or (not error and correction == 1):
            return error
        return error + _shrink(self.unit + self.quotient.underflow / correction)

    def moment(self, moment: _Moment, average: Average, k: Coefficients) -> MomentMargins:
        """Moments, with the corrected moment stored and the bias correction."""
        beta = average.beta
        stored = _stored(moment, beta, average.weight)
        if "no-bias-correction" in k.dialect:
            return MomentMargins(stored, None, 0.0, _grow(moment.leaving), moment.storing)

        formed = self.correction(beta, k.t)
        weight = min((1 - beta) / -math.expm1(k.t * math.log(beta)), 1) if beta else 1
        corrected = moment.corrected(weight, moment.corrected_offset(beta, weight, formed))
        # |m̂| of the step before is |m|/(1-β^(t-1)).
        previous = -math.expm1((k.t - 1) * math.log(beta)) if beta and k.t > 1 else 1
        corrected = corrected._replace(of_state=corrected.of_state / previous)

        correction = self.applied(formed, average.correction)
        correcting = _grow(correction + self.divide + self.unit + moment.leaving)
        return MomentMargins(stored, corrected, correction, correcting, moment.storing)

    def ahead(self, k: Coefficients, correction: float) -> tuple[float, float]:
        """Dialects: Nesterov's β·m/(1-β^(t+1)) and (1-β)·g/(1-β^t)."""
        first = k.first
        operations = self.precision.operations(*self.quotient.formats, self.precision.grads)
        keep_offset, weight_offset = _weight_offsets(first.beta, self.scalar, operations.formats)
        roundings = self.divide + 3 * operations.unit + _converting(self.precision.grads, operations)
        following = 0.0
        if "no-bias-correction" not in k.dialect:
            following = self.applied(self.correction(first.beta, k.t + 1), first.next_correction)
        keeping = math.log1p(keep_offset / first.beta) if first.beta else 0.0
        return (
            _grow(keeping + correction + following + roundings),
            _grow(math.log1p(weight_offset / first.weight) + correction + roundings),
        )

    def eps(self, k: Coefficients, correction: float) -> float:
        """The quotient: the absolute error of the ε term."""
        logarithm = math.log1p(self.relative(k.settings.eps, self.quotient)) + self.unit
        if "eps-in-root" in k.dialect:
            return float(k.eps * _grow(logarithm + self.unit) + self.quotient.underflow / k.second.correction)
        if "eps-hat" in k.dialect:
            logarithm += correction / 2 + self.divide
        return float(k.eps * _grow(logarithm + self.sqrt) + self.quotient.underflow / k.second.correction**0.5)

    def outer(self, k: Coefficients) -> float:
        """The quotient: α, the sum under the fraction bar, a reciprocal and three products."""
        if not k.lr:
            return 0.0
        products = (3 if "eps-in-root" in k.dialect else 4) * self.unit
        lr = self.relative(k.settings.lr, self.quotient)
        return _grow(math.log1p(lr) + products + self.divide)

    def decay_term(self, k: Coefficients, compensating: float) -> float:
        """Decay: K₀, the absolute error of α·λ."""
        term = rounding(*self.quotient.formats, *self.precision.weights.formats)
        factors = self.relative(k.settings.lr, term) + self.relative(k.settings.weight_decay, term)
        return float(abs(k.decay) * _grow(factors + 4 * term.unit + compensating) + term.underflow)

    def decay(self, k: Coefficients, of_term: float) -> float:
        """Decay: K, the absolute error of 1-α·λ, with the roundings of applying it."""
        unit = self.precision.weights.unit
        forming = self.scalar.unit if self.scalar.unit != unit else 0.0
        return float(of_term + (max(1, abs(1 - k.decay)) + of_term) * _grow(2 * unit + forming))


_model = lru_cache(maxsize=256)(_Model)


def showing(precision: Precision) -> float:
    """The root stored: the relative error of showing v as its square."""
    return _model(precision).showing


@lru_cache(maxsize=4096)
def margins(k: Coefficients, precision: Precision) -> Margins:
    """The margins of one step, from its coefficients as floats."""
    model = _model(precision)
    first, second = model.moment(model.m, k.first, k), model.moment(model.v, k.second, k)
    coupled = precision.operations(precision.params, precision.grads)
    compensating = 3 * precision.params.unit if precision.compensated else 0.0
    weights = precision.weights
    joining = compensating + (max(model.unit, weights.unit) if k.decay else 0.0)
    if precision.master not in (None, *model.quotient.formats):  # α·(q + λ·θ) applies α in the master's format
        joining += math.log1p(model.relative(k.settings.lr, weights)) + weights.unit
    root_of_v = model.sqrt if "eps-in-root" in k.dialect else model.root_of_v
    return Margins(
        first=first,
        second=second,
        l2=_grow(model.relative(k.settings.weight_decay, coupled) + 2 * coupled.unit) if k.l2 else 0.0,
        ahead=model.ahead(k, first.correction) if "nesterov" in k.dialect else (0.0, 0.0),
        # Half of the reciprocal and the product is already in v̂'s error.
        root=_grow(root_of_v + model.sqrt + (model.divide + model.unit) / (1 if second.corrected is None else 2)),
        eps=model.eps(k, second.correction),
        outer=model.outer(k),
        decay=model.decay(k, model.decay_term(k, compensating)) if k.decay else 0.0,
        joining=_grow(joining),
        storing=_storing(weights, precision.params, precision),
    )
