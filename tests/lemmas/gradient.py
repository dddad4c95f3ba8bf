"""A gradient that has an error of its own: under l2, and as an accumulated mean."""

from dataclasses import replace
from fractions import Fraction

from adam_oracle.error_model import bounds
from lemmas.model import coefficients, lemma


@lemma("the roundings of λ·θ under l2")
def l2_roundings(world):
    rate, rounded = world.setting("λ")
    return world.fl(rounded) - rate, world.margins(coefficients("l2", rate=rate, l2=rate)).l2 * rate


@lemma("E_g, of g + λ·θ")
def l2(world):
    g, theta, rate, theta_error = world.real("g"), world.real("θ"), world.positive("λ"), world.slack("E_θ")
    margin = world.margins(coefficients())._replace(l2=world.slack("G"))
    term = world.times(world.near(rate, rate * margin.l2), world.near(theta, theta_error))
    total = world.rounded(world.minus(world.minus(term, world.near(0, world.eta)), world.near(-g, 0)))
    computed, exact = total.computed + world.lost(), total.exact
    k = coefficients("l2", rate=rate, l2=rate)
    return computed - exact, bounds._l2_error(k, margin, theta_error, abs(theta), abs(exact), world.precision)


@lemma("E_x, of g²")
def square(world):
    g, error = world.real("g"), world.real("E_g", 0)
    return world.off(g, error) ** 2 - g * g, bounds._square_error(abs(g), error)


def over(fl, x, n):
    """A division as a reciprocal and a product."""
    return fl(x * fl(Fraction(1, n)))


# What the nth of K calls makes of a and x.
MEANS = {
    "a sum, divided after": lambda fl, a, x, n, count: fl(a + x) if n < count else over(fl, fl(a + x), count),
    "a sum, divided before": lambda fl, a, x, n, count: fl(a + over(fl, x, count)),
    "(n·a + x)/(n+1)": lambda fl, a, x, n, count: over(fl, fl(fl(a * (n - 1)) + x), n),
    "a + (x-a)/n": lambda fl, a, x, n, count: fl(a + over(fl, fl(x - a), n)),
}


def mean(world, form, count):
    """Of any terms between 0 and 2·g. Without underflow both sides are proportional to g, so g = 1."""

    def bound(size, calls):
        return bounds._mean_error(size, replace(world.precision, accumulate=calls))

    terms = [world.real("x", 0, 2) for _ in range(count)]
    world.assume(sum(terms) == count)
    exact = computed = 0
    for n, x in enumerate(terms, 1):
        if n > 1:
            computed = world.relax(computed, exact, bound(exact, n - 1))
        exact = form(lambda y: y, exact, x, n, count)
        computed = form(world.fl, computed, world.fl(x), n, count)
    # The suite's own weights with every rounding upward, which saves z3 seconds of search.
    world.pins += [terms[0] == 0.5, terms[1] == 1.5, *(e == world.u for e in world.roundings)]
    return computed - 1, bound(1, count)


for name, form in MEANS.items():
    for count in (2, 3):
        lemma(f"the mean of {count}: {name}", form=form, count=count)(mean)
