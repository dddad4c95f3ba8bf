"""Any form of the zoo in any precision profile, rounding as coarsely as docs/precision.md lets it."""

import math
from functools import reduce

import numpy as np

from adam_oracle.formats import FLOAT16, FLOAT32
from zoo import FullAdam
from zoo.arithmetic import stepped
from zoo.correct import RunningProduct, ShowsRoot, StoredHats, StoredRoot, Textbook

FACTORS = ("α", "m", "√c₂", "c₁", "D")


def showing(form):
    """The same form with get_state and set_state, unless it has no m and v to show, or keeps β^t beside them."""
    if issubclass(form, FullAdam | StoredHats | RunningProduct):
        return form
    return type(form.__name__, (ShowsRoot if issubclass(form, StoredRoot) else FullAdam, form), {})


def in_order(order, reciprocals):
    """The update as the product of its five factors, taken in this order."""

    class Ordered(Textbook):
        def update(self, s, m, v):
            root = math.sqrt(self.correction(s, s.beta2))
            factors = {"α": s.lr, "m": m, "√c₂": root}
            divisors = {"c₁": self.correction(s, s.beta1), "D": s.op.add(s.op.sqrt(v), s.eps * root)}

            def apply(product, name):
                if name in factors:
                    return s.op.mul(product, factors[name])
                if reciprocals:
                    return s.op.mul(product, s.op.div(1.0, divisors[name]))
                return s.op.div(product, divisors[name])

            return reduce(apply, order, 1.0)

    return Ordered


def _approximate(arithmetic, random):
    class Approximate(arithmetic):
        """Division and square root in float32, at the ends of the errors that CUDA documents for its fast ones."""

        def off_by(self, ulps, ufunc, *operands):
            wide = np.float64 if self.dtype == np.float64 else np.float32
            result = np.asarray(ufunc(*(self.round(x).astype(wide) for x in operands)))
            size = stepped(np.abs(result), random.choice([-ulps, ulps], result.shape))
            return self.round(np.copysign(size, result))

        def div(self, a, b):
            return self.off_by(2, np.divide, a, b)

        def sqrt(self, a):
            return self.off_by(3, np.sqrt, a)

    return Approximate


def _promoting(arithmetic, grads):
    class Promoting(arithmetic):
        """Leaves a product in the gradients' type until it meets a tensor of another, as the frameworks do."""

        def mul(self, a, b):
            if all(x.dtype == grads.dtype for x in (a, b) if np.ndim(x)):
                return arithmetic(grads.dtype).mul(a, b)
            return super().mul(a, b)

    return Promoting


def _stochastic(values, format, random):
    """Either neighbour, at even odds: further off than any real stochastic rounding."""
    nearest = values.astype(format.dtype)
    rest = values.astype(np.float64) - nearest.astype(np.float64)
    other = np.nextafter(nearest, np.copysign(np.inf, rest).astype(format.dtype))
    return np.where((rest != 0) & (random.random(values.shape) < 0.5), other, nearest)


def in_profile(form, precision, seed):
    random = np.random.default_rng(seed)
    arithmetic = _approximate(form.arithmetic, random) if precision.approximate else form.arithmetic

    def operations(rounding, arithmetic=arithmetic):
        """In one of the formats that they may round to, or in float32 for a form that needs it."""
        format = rounding.formats[random.integers(len(rounding.formats))]
        return arithmetic((format if format.name in getattr(form, "dtypes", [format.name]) else FLOAT32).dtype)

    def stored(values, format):
        return _stochastic(values, format, random) if precision.stochastic else values.astype(format.dtype)

    promotes = not precision.arithmetic and random.random() < 0.5
    of_moments = _promoting(arithmetic, precision.grads) if promotes else arithmetic
    first, second = (operations(precision.operations(format), of_moments) for format in (precision.m, precision.v))
    quotient = operations(precision.quotient)
    weights = quotient if precision.compensated else operations(precision.weights)
    from_stored = random.random() < 0.5

    class Profiled(showing(form)):
        divides_in_float16 = quotient.dtype == FLOAT16.dtype

        def prepare(self, s, param):
            s.work_dtype = precision.scalar.dtype
            super().prepare(s, param)
            s.m, s.v = s.m.astype(precision.m.dtype), s.v.astype(precision.v.dtype)
            s.master, s.carry = param.astype((precision.master or precision.params).dtype), np.zeros_like(param)
            s.op = second

        def kernel(self, s, m, v, g, p):
            s.op = first
            m = self.first_moment(s, m, g)
            s.op = second
            v = self.second_moment(s, v, g)
            kept = stored(m, precision.m), stored(v, precision.v)
            s.op = weights
            result = self.owned(s, p, *(kept if from_stored else (m, v)))
            s.op = second
            return *kept, result

        def in_quotient(self, method, s, m, v):
            outer, s.op = s.op, quotient
            result, s.op = method(s, m, v), outer
            return result

        def direction(self, s, m, v):
            return self.in_quotient(super().direction, s, m, v)

        def update(self, s, m, v):
            return self.in_quotient(super().update, s, m, v)

        def owned(self, s, p, m, v):
            if precision.compensated:
                decay = s.op.mul(s.lr * s.weight_decay, s.master)
                pending = s.carry - s.op.add(self.update(s, m, v), decay).astype(s.dtype)
                result = s.master + pending
                s.master, s.carry = result, pending + (s.master - result)
                return result
            if precision.master:
                p = s.master = self.descend(s, s.master, m, v)
                return p.astype(s.dtype)
            return stored(self.descend(s, p, m, v), precision.params)

    class Shown(Profiled):
        def get_state(self):
            (s,) = self.slots
            v = operations(precision.operations(precision.v)).mul(s.v, s.v) if issubclass(form, StoredRoot) else s.v
            return {"t": s.t, "m": [s.m], "v": [v.astype(precision.v.dtype)]}

        def set_state(self, state):
            (s,), (m,), (v,) = self.slots, state["m"], state["v"]
            s.t, s.m, s.v = state["t"], m, stored(s.op.sqrt(v), precision.v) if issubclass(form, StoredRoot) else v

    return type(form.__name__, (Shown if issubclass(Profiled, FullAdam) else Profiled,), {})
