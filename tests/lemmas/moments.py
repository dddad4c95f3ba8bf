"""Moments, the root stored, the corrected moment stored, the bias correction, and the screen's moments."""

from adam_oracle.equations import Average
from adam_oracle.error_model import bounds, margins, screen
from lemmas.model import coefficients, lemma

# The admitted forms. Each is linear in s and x, so s = 1 and x = 0 give a, and the reverse gives b.
# A fused multiply-add is the case in which one e is zero.
FORMS = {
    "β·s + w·x": lambda fl, keep, weight, s, x: fl(fl(keep * s) + fl(weight * x)),
    "s + w·(x-s)": lambda fl, keep, weight, s, x: fl(s + fl(weight * fl(x - s))),
    "x + β·(s-x)": lambda fl, keep, weight, s, x: fl(x + fl(keep * fl(s - x))),
    "fma(β, s, fma(-β, x, x))": lambda fl, keep, weight, s, x: fl(keep * s + fl(x - keep * x)),
}
DEGREES = {"m": 1, "v": 2}


def betas(world):
    """β, and β and 1-β as they are applied."""
    beta = world.real("β", 0)
    world.assume(beta < 1)
    world.weight_offsets = keep_offset, weight_offset = world.slack("Δβ", 1), world.slack("Δw", 1)
    return beta, world.off(beta, keep_offset), world.off(1 - beta, weight_offset)


def of_state(world, form, degree):
    beta, keep, weight = betas(world)
    a = form(world.fl, keep, weight, 1, 0)
    if degree == 2:  # s may have been through a root and a square
        a = world.relax(a, beta, margins._stored(world.model.m, beta, 1 - beta).of_state)
        a = world.fl(a * world.rounding() ** 2)
    return a - beta, margins._stored(world.moment(degree), beta, 1 - beta).of_state


def of_input(world, form, degree):
    beta, keep, weight = betas(world)
    if form is FORMS["fma(β, s, fma(-β, x, x))"]:  # its 1-β̃ is one of the values that Δw is taken over
        world.assume(abs(keep - beta) <= world.weight_offsets[1])
    b = form(world.fl, keep, weight, 0, 1) * (world.rounding() if degree == 2 else 1)
    return b - (1 - beta), margins._stored(world.moment(degree), beta, 1 - beta).of_input


def underflow(world, form, degree):
    world.about_underflow = True
    beta, keep, weight = betas(world)
    x = world.lost() if degree == 2 else 0
    lost = form(world.fl_lossy, keep, weight, 0, x)
    return lost, margins._stored(world.moment(degree), beta, 1 - beta).underflow


for name, form in FORMS.items():
    for moment, degree in DEGREES.items():
        lemma(f"A of {moment}: {name}", form=form, degree=degree)(of_state)
        lemma(f"B of {moment}: {name}", form=form, degree=degree)(of_input)
        lemma(f"underflow of {moment}: {name}", form=form, degree=degree)(underflow)


@lemma("the recurrence")
def recurrence(world):
    beta, weight = world.real("β", 0), world.positive("w")
    of_state, of_input, old_error, input_error = (world.real(name, 0) for name in ("A", "B", "E", "E_x"))
    s, x = world.real("s"), world.real("x")
    r = world.model.m.recurrence(beta, of_state, weight, of_input)
    computed = world.times(world.near(beta, of_state), world.near(s, old_error)).computed
    computed += world.times(world.near(weight, of_input), world.near(x, input_error)).computed
    computed += world.off(0, r.underflow)
    margin = margins.MomentMargins(r, None, 0.0, 0.0, 0.0)
    error = bounds._moment(margin, bounds.MomentError(old_error, None), abs(s), abs(x), input_error)
    return computed - (beta * s + weight * x), error.stored


@lemma("the screen accepts no wrong m", degree=1, roundings=screen._M_ROUNDINGS)
@lemma("the screen accepts no wrong v", degree=2, roundings=screen._V_ROUNDINGS)
def screened(world, degree, roundings, least=screen._LEAST_COEFFICIENT):
    """Where its own rounding leaves at least `least` of A and of B."""
    world.u = world.term(screen._U)
    weight, of_state, of_input = world.positive("w", 1), world.real("A", 0), world.real("B", 0)
    r = world.model.m.recurrence(1 - weight, of_state, weight, of_input)
    tolerance = screen._Moment.of(Average(1 - weight, weight, 1.0, 1.0), r, roundings)
    world.assume(tolerance.of_state > least, tolerance.of_input > least)
    s, x = world.real("s", 0 if degree == 2 else None), world.real("x", 0 if degree == 2 else None)
    exact, size = weight * (x - s), weight * (abs(s) + abs(x))
    change = world.fl(world.fl(weight) * world.fl(world.fl(x, degree - 1) - s))
    change = world.relax(change, exact, size * ((1 + world.u) ** (degree + 2) - 1))
    moved = world.real("s' - s")
    residual = world.fl(world.fl(moved) - change)
    most = (tolerance.of_state * abs(s) + tolerance.of_input * abs(x)) * (1 + world.u) ** 4
    world.assume(residual <= most, -residual <= most)
    return moved - exact, of_state * abs(s) + of_input * abs(x)


@lemma("A of v: hypot")
def hypot_state(world):
    beta, keep, _ = betas(world)
    root = world.fl(world.fl(world.rounding(margins._HYPOT)))
    return keep * root * root - beta, margins._stored(world.model.v, beta, 1 - beta).of_state


@lemma("B of v: hypot")
def hypot_input(world):
    beta, _, weight = betas(world)
    root = world.fl(world.rounding())
    return weight * root * root - (1 - beta), margins._stored(world.model.v, beta, 1 - beta).of_input


@lemma("v shown as the square of its root")
def shown(world):
    v, error = world.real("v", 0), world.slack("E")
    root = world.rounding(margins._HYPOT)
    square = world.fl(world.off(v, error) * root * root) + world.lost()
    return square - v, bounds.shown_square(error, v, world.precision)


@lemma("ΔW: (1-β)/(1-β^t)")
def weight_directly(world):
    beta, weight, share = world.real("β", 0), world.positive("W", 1), world.slack("Δw/w", 1)
    world.assume(beta < 1)
    world.weight_offsets = (None, share * (1 - beta))
    quotient = weight * world.off(1, share) * world.kappa()
    offset = world.model.m.corrected_offset(beta, weight, world.kappas[1])
    return world.fl_lossy(world.fl(quotient)) - weight, offset


@lemma("ΔW: 1 - (β-β^t)/(1-β^t)")
def weight_from_keep(world):
    """Two differences, a reciprocal and a product round. ΔW has κ and Δw/w as a sum, so one unknown stands for both."""
    weight, moved = world.positive("W", 1), world.slack("G(κ + Δw/w)", 1)
    offset = world.model.m.corrected_offset(0.0, weight, world.log1p(moved))
    keep = (1 - weight * world.off(1, moved)) * world.relax(world.fl(1, 4), 1, (1 + world.u) ** 4 - 1)
    computed = world.fl(1 - keep)
    world.assume((keep < 0.5) | (keep > 2) | (computed == 1 - keep))  # Sterbenz's lemma
    return computed - weight, offset


def corrected_coefficient(world, form, degree, of_state):
    exact, offset = world.positive("W", 1), world.slack("ΔW")
    keep, weight = world.fl(1 - world.off(exact, offset)), world.off(exact, offset)
    r = world.moment(degree).corrected(exact, offset)
    if of_state:
        return form(world.fl, keep, weight, 1, 0) - (1 - exact), r.of_state
    return form(world.fl, keep, weight, 0, 1) * (world.rounding() if degree == 2 else 1) - exact, r.of_input


for name, form in list(FORMS.items())[:2]:
    for moment, degree in DEGREES.items():
        lemma(f"A of corrected {moment}: {name}", form=form, degree=degree, of_state=True)(corrected_coefficient)
        lemma(f"B of corrected {moment}: {name}", form=form, degree=degree, of_state=False)(corrected_coefficient)


@lemma("the subtraction in 1-β^t")
def subtraction(world):
    c, error = world.positive("c", 1), world.slack("p")
    power = world.off(1 - c, error)
    computed = world.fl(1 - power)
    world.assume(abs(computed - (1 - power)) <= abs(power))  # the nearest float is no further than 1 is
    return computed - c, margins._subtracted(1 - c, c, error, world.u) * c


@lemma("κ where c multiplies", power=1)
@lemma("κ where c divides", power=-1)
def kappa(world, power):
    r = world.real("r", 0)
    world.assume(r < 1)
    return world.off(1, r) ** power - 1, margins._grow(margins._shrink(r))


@lemma("Ê, of a moment divided by its correction")
def corrected(world):
    c, exact, error = world.positive("c", 1), world.real("ŝ"), world.slack("E")
    reciprocal = world.fl(world.kappa() / c)
    k = coefficients(first=Average(0.0, 1.0, c, c))
    computed = world.fl_lossy(world.off(exact * c, error) * reciprocal)
    stored = bounds.MomentError(error, None)
    return computed - exact, bounds._corrected(world.margins(k).first, k.first, stored, abs(exact), world.precision)
