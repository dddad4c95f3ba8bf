"""Real numbers for z3 that pass for floats and arrays, so that the error model runs on them unchanged."""

import operator
from collections import Counter
from fractions import Fraction

import numpy as np
import z3

# In z3's own count of its work, which no load on the machine changes. The hardest proof takes half of it.
RESOURCE_LIMIT = 6_000_000


class Undecided(Exception):
    pass


def _operation(apply, reflected=False):
    def method(self, other):
        other = self.theory.term(other)
        return Term(self.theory, apply(other.z3, self.z3) if reflected else apply(self.z3, other.z3))

    return method


def _times(a, b):
    return a if z3.is_rational_value(b) and b.as_fraction() == 1 else a * b


def _over(a, b):
    """An offset is a share of its value, and the model divides the value out again."""
    return a.arg(0) if z3.is_mul(a) and a.num_args() == 2 and a.arg(1).eq(b) else a / b


class Term:
    """A real number, or a statement about some."""

    def __init__(self, theory, expression):
        self.theory, self.z3 = theory, expression

    __add__, __radd__ = _operation(operator.add), _operation(operator.add, reflected=True)
    __sub__, __rsub__ = _operation(operator.sub), _operation(operator.sub, reflected=True)
    __mul__, __rmul__ = _operation(_times), _operation(_times, reflected=True)
    __truediv__, __rtruediv__ = _operation(_over), _operation(_over, reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(_operation, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__, __and__, __or__ = map(_operation, (operator.eq, operator.ne, z3.And, z3.Or))
    __hash__ = object.__hash__

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return self.theory.size(self)

    def __pow__(self, exponent):
        if exponent == 0.5:
            return self.theory.sqrt(self)
        if exponent < 0:
            return 1 / self**-exponent
        return self ** (exponent - 1) * self if exponent else self.theory.term(1)

    def __bool__(self):
        """The code branches here, so the hypotheses must settle which way."""
        return self.theory.decide(self.z3 if z3.is_bool(self.z3) else self.z3 != 0)

    def __array_ufunc__(self, ufunc, method, *operands):
        theory = self.theory
        return {np.absolute: abs, np.maximum: theory.max, np.minimum: theory.min, np.sqrt: theory.sqrt}[ufunc](
            *operands
        )


class Theory:
    """Variables and hypotheses. It also stands in for the `math` module."""

    inf = float("inf")

    def __init__(self):
        self.context = z3.Context()  # a shared one would let the order of the tests steer the search
        self.hypotheses = []
        self.logarithms = {}
        self.sizes = {}
        self.names = Counter()

    def term(self, value):
        return value if isinstance(value, Term) else Term(self, z3.RealVal(Fraction(value), self.context))

    def real(self, name, least=None, most=None):
        self.names[name] += 1
        x = Term(self, z3.Real(name + "'" * (self.names[name] - 1), self.context))
        self.assume(*([] if least is None else [x >= least]), *([] if most is None else [x <= most]))
        return x

    def positive(self, name, most=None):
        x = self.real(name, most=most)
        self.assume(x > 0)
        return x

    def within(self, name, limit):
        return self.real(name, -limit, limit)

    def assume(self, *statements):
        self.hypotheses += [statement.z3 for statement in statements]

    def example(self, *statements, opaque=()):
        """Values that satisfy the hypotheses and the statements, or None if z3 proves that there are none.

        The `opaque` terms are replaced by new unknowns, which can only add examples.
        """
        problem = z3.And(*self.hypotheses, *statements)
        for term in opaque:
            problem = z3.substitute(problem, (term.z3, z3.FreshReal(ctx=self.context)))
        solver = z3.Tactic("qfnra-nlsat", self.context).solver()  # the default solver changes tactics by the clock
        solver.set(rlimit=RESOURCE_LIMIT, reorder=False)  # the unknowns are best taken in the order they were made
        solver.add(problem)
        verdict = solver.check()
        if verdict == z3.unknown:
            raise Undecided(solver.reason_unknown())
        return solver.model() if verdict == z3.sat else None

    def decide(self, statement):
        if z3.is_true(plain := z3.simplify(statement)) or z3.is_false(plain):
            return z3.is_true(plain)
        if self.example(z3.Not(statement)) is None:
            return True
        if self.example(statement) is None:
            return False
        raise Undecided(f"the code branches on {statement}")

    def max(self, *values):
        a, *others = values if len(values) > 1 else values[0]
        for b in others:
            x, y = self.term(a).z3, self.term(b).z3
            a = a if x.eq(y) else Term(self, z3.If(x >= y, x, y))
        return a

    def size(self, x):
        if x.z3 not in self.sizes:
            self.sizes[x.z3] = size = self.real("size", 0)
            self.assume((size == x) | (size == -x))
        return self.sizes[x.z3]

    def either(self, a, b):
        return Term(self, z3.If(z3.FreshBool(ctx=self.context), self.term(a).z3, self.term(b).z3))

    def min(self, a, b):
        a, b = self.term(a).z3, self.term(b).z3
        return Term(self, z3.If(a <= b, a, b))

    def sqrt(self, x):
        if x < 0:
            raise ValueError("the root of a negative number")
        root = self.real("root", 0)
        self.assume(root * root == x)
        return root

    def isfinite(self, x):
        return True

    def log1p(self, x):
        """A name, which only `grow` can take off again."""
        logarithm = self.real("log")
        self.logarithms[logarithm.z3.get_id()] = 1 + self.term(x)
        return logarithm

    def grow(self, logarithm):
        """G with (1+x)^n for each e^(n·x), which is no larger, and exactly 1+x for e^ln(1+x)."""
        product = self.term(1)
        for x, n in _summands(self.term(logarithm).z3, Fraction(1)).items():
            exact = self.logarithms.get(x.get_id())
            assert n.denominator == 1, f"{n} times {x}"
            assert exact is not None or (n >= 0 and Term(self, x) >= 0), f"{n} times {x}"
            product *= (1 + Term(self, x) if exact is None else exact) ** int(n)
        return product - 1


def _summands(x, times):
    """A sum as {summand: how many times}."""
    numbers = [z3.is_rational_value(child) for child in x.children()]
    if z3.is_add(x):
        total = Counter()
        for child in x.children():
            total.update(_summands(child, times))
        return total
    if z3.is_mul(x) and any(numbers):
        number = numbers.index(True)
        return _summands(x.arg(1 - number), times * x.arg(number).as_fraction())
    if z3.is_div(x) and numbers[1]:
        return _summands(x.arg(0), times / x.arg(1).as_fraction())
    return {} if z3.is_rational_value(x) and not x.as_fraction() else {x: times}
