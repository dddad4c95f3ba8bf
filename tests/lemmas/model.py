"""The error model in a format whose u and η are unknowns, and the arithmetic that it is to bound."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple
from unittest import mock

from adam_oracle.equations import Average, Coefficients, Settings
from adam_oracle.error_model import bounds, margins
from adam_oracle.formats import BFLOAT16, FLOAT32, Format
from adam_oracle.precision import Precision, rounding
from lemmas.terms import Term, Theory

# Each takes a World, and returns an error and the bound on its size.
LEMMAS: dict[str, Callable] = {}


def lemma(name, **arguments):
    def register(state):
        assert name not in LEMMAS
        LEMMAS[name] = partial(state, **arguments)
        return state

    return register


class Near(NamedTuple):
    """An intermediate result. Its error is only a hint, which z3 proves before it is used."""

    computed: Term
    exact: Term
    error: Term


def exceeds(error, bound):
    return ((error > bound) | (-error > bound)).z3


class _OneFormat(Precision):
    @property
    def scalar(self):
        return self.params


class World(Theory):
    """Without `relaxing`, no intermediate is replaced by its interval, so that every example is an evaluation."""

    def __init__(self, relaxing=True):
        super().__init__()
        self.relaxing = relaxing
        self.u = self.positive("u", BFLOAT16.unit)
        self.eta = self.real("η", 0, self.u)
        self.format = Format("symbolic", FLOAT32.digits, FLOAT32.max_exponent)
        vars(self.format).update(unit=self.u, underflow=self.eta, largest=FLOAT32.largest)
        self.precision = _OneFormat(*[self.format] * 4)
        self.offsets = {}
        self.weight_offsets = (0.0, 0.0)
        self.kappas = {}
        self.roundings = []
        self.pins = [self.u == FLOAT32.unit]  # where a tightened bound must fail
        self.about_underflow = False

    def state(self, lemma):
        """What is measured or transcendental becomes an unknown. All other code of the model runs as it is."""
        stand_ins = {
            "math": self,
            "max": self.max,
            "min": self.min,
            "float": lambda x: x,
            "_grow": self.grow,
            "_offset": lambda value, *_: self.offsets.get(value, 0.0),
            "_weight_offsets": lambda *_: self.weight_offsets,
            "widened": lambda operations: operations,
        }
        with (
            mock.patch.dict(vars(margins), stand_ins),
            mock.patch.object(bounds, "_only_where", lambda valid, error: error),
            mock.patch.object(margins._Model, "correction", lambda _, beta, t: self.kappas.get(t, 0.0)),
        ):
            try:
                return lemma(self)
            finally:  # or they would keep every z3 context alive
                for cached in (margins.margins, margins._stored, margins._model, rounding):
                    cached.cache_clear()

    def roundings_alone(self):
        """Float32's u, and none of the errors that are handed in."""
        return [pin.z3 for pin in (self.pins if self.about_underflow else [*self.pins, self.eta == 0])]

    @cached_property
    def model(self):
        return margins._Model(self.precision)

    def moment(self, degree):
        return self.model.m if degree == 1 else self.model.v

    def margins(self, k):
        return margins.margins(k, self.precision)

    def rounding(self, units=1):
        """The factor of one rounding, or of a library function that is off by so many u."""
        self.roundings.append(self.within("e", units * self.u))
        return 1 + self.roundings[-1]

    def fl(self, x, times=1):
        return self.fl(x * self.rounding(), times - 1) if times else x

    def fl_lossy(self, x):
        return self.fl(x) + self.lost()

    def lost(self):
        return self.within("d", self.eta)

    def slack(self, name, most=None):
        """An error that is handed in. A tightened bound must fail without it, on the roundings alone."""
        x = self.real(name, 0, most)
        self.pins.append(x == 0)
        return x

    def off(self, exact, error):
        return exact + self.within("δ", error)

    def relax(self, x, exact, error, opaque=()):
        """Prove that x is within `error` of `exact`, and go on with any such number. It keeps z3's problems small."""
        if not self.relaxing:
            return x
        counterexample = self.example(exceeds(x - exact, error), opaque=opaque)
        assert counterexample is None, counterexample
        return self.off(exact, error)

    def near(self, exact, error):
        return Near(self.off(exact, error), exact, error)

    def step(self, computed, exact, error, *operands):
        """One operation of a longer proof, which need not know how its operands came about."""
        parts = [part for x in operands for part in (x.error, x.exact) if isinstance(part, Term)]
        opaque = [part for part in parts if part.z3.children()]
        return Near(self.relax(computed, exact, error, opaque), exact, error)

    def times(self, a, b):
        error = (abs(a.exact) + a.error) * b.error + abs(b.exact) * a.error
        return self.step(a.computed * b.computed, a.exact * b.exact, error, a, b)

    def minus(self, a, b):
        return self.step(a.computed - b.computed, a.exact - b.exact, a.error + b.error, a, b)

    def rounded(self, a):
        return self.times(a, self.near(1, self.u))

    def setting(self, name):
        """A hyperparameter, and what it is after rounding."""
        exact, share = self.positive(name), self.slack(f"Δ{name}/{name}", 1)
        self.offsets[exact] = share * exact
        return exact, exact * self.off(1, share)

    def kappa(self, t=1, power=1):
        """The factor by which 1-β^t, its `power`th root or their reciprocal is off. Its κ goes into `kappas`."""
        most = 1 + self.slack("G(κ)")
        factor = self.positive("c̃/c", most)
        self.assume(factor * most >= 1)
        self.kappas[t] = power * self.log1p(most - 1)
        return factor


PLAIN = Average(0.0, 1.0, 1.0, 1.0)


def coefficients(*dialect, lr=0.0, eps=0.0, rate=0.0, decay=0.0, l2=0.0, first=PLAIN, second=PLAIN):
    return Coefficients(Settings(lr, (0.0, 0.0), eps, rate), 1, frozenset(dialect), first, second, lr, eps, l2, decay)
