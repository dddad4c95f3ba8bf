"""The quotient, the decay and the last subtraction, with the dialects that change them."""

from types import SimpleNamespace

from adam_oracle.equations import Average
from adam_oracle.error_model import bounds, margins
from lemmas.model import coefficients, lemma


@lemma("ρ, of the square root")
def square_root(world):
    root, computed, error = world.real("√y", 0), world.real("√ỹ", 0), world.positive("E")
    world.assume(abs(computed * computed - root * root) <= error)
    return computed - root, bounds._root_error(root * root, error)


@lemma("the roundings of √v̂")
def root_roundings(world):
    return world.fl(world.fl(world.rounding(margins._HYPOT))) - 1, world.margins(coefficients()).root


@lemma("the ε term", dialect="")
@lemma("the ε term under eps-in-root", dialect="eps-in-root")
@lemma("the ε term under eps-hat", dialect="eps-hat")
def eps_term(world, dialect):
    eps, rounded = world.setting("ε")
    k, computed = coefficients(dialect, eps=eps), world.fl(world.fl(rounded))
    if dialect == "eps-hat":
        gain = world.real("1/√c₂", 1)
        k, computed = k._replace(eps=eps * gain), world.fl(computed * gain * world.kappa(power=2))
    return computed - k.eps, world.margins(k).eps


@lemma("E_D, of the denominator")
def denominator(world):
    root, root_error, of_root, of_eps = (world.real(name, 0) for name in ("√v̂", "ρ", "G", "E_ε"))
    k = coefficients()
    margin = world.margins(k)._replace(root=of_root, eps=of_eps)
    computed = world.off(root, root_error) * world.off(1, of_root) + world.off(0, of_eps)
    return computed - root, bounds._denominator_error(k, margin, root, root_error)


@lemma("the roundings of the update", dialect="", roundings=5)
@lemma("the roundings of the update under eps-in-root", dialect="eps-in-root", roundings=4)
def outer_roundings(world, dialect, roundings):
    lr, computed = world.setting("α")
    return world.fl(computed, roundings) - lr, world.margins(coefficients(dialect, lr=lr)).outer * lr


@lemma("E_U, of the quotient")
def quotient(world):
    lr, ratio, denominator = world.real("α", 0), world.real("m̂/D"), world.positive("D")
    m_error, denominator_error, outer, lost = (world.real(name, 0) for name in ("Ê", "E_D", "G", "4η·Q"))
    lowest = denominator - denominator_error
    world.assume(lowest > 0)
    margin = world.margins(coefficients())._replace(outer=outer)
    computed = world.off(ratio * denominator, m_error) / world.off(denominator, denominator_error)
    divided = world.step(computed, ratio, (m_error + abs(ratio) * denominator_error) / lowest)
    update = world.minus(world.times(divided, world.near(lr, 0)), world.near(0, lost))
    update = world.times(update, world.near(1, outer))
    bound = bounds._quotient_error(margin, lr, m_error, denominator_error, lowest, lr * abs(ratio), lost)
    return update.computed - lr * ratio, bound


@lemma("Q, of any product of the update's factors")
def any_product(world):
    least_first, least_root, lowest = (world.positive(name) for name in ("least c₁", "least √c₂", "least D"))
    first, root = world.real("c₁", least_first, 1), world.real("√c₂", least_root, 1)
    lr, highest, denominator = world.real("α", 0), world.real("most m̂", 0), world.real("D", lowest)
    product = 1
    for factor in (lr, world.within("m̂", highest) * first, 1 / first, root, 1 / (denominator * root)):
        product *= world.either(factor, 1)
    return product, world.max(1, lr) / bounds._room(highest, lowest, least_first, least_root)


@lemma("K₀, of α·λ")
def decay_term(world):
    (lr, rounded_lr), (rate, rounded_rate) = world.setting("α"), world.setting("λ")
    k = coefficients(lr=lr, rate=rate, decay=lr * rate)
    computed = world.fl(rounded_lr * rounded_rate, times=4) + world.lost()
    return computed - k.decay, world.model.decay_term(k, 0.0)


# Each form up to its last rounding, with the roundings of d·θ counted in d.
# They are linear in θ and U, as the moments are in s and x.
DECAYS = {
    "θ·(1-d) - U": lambda fl, d, theta, update: fl(theta * fl(1 - d)) - update,
    "(θ - d·θ) - U": lambda fl, d, theta, update: fl(theta - d * theta) - update,
    "(θ - U) - d·θ": lambda fl, d, theta, update: fl(theta - update) - d * theta,
    "θ - α·(q + λ·θ)": lambda fl, d, theta, update: theta - fl(update + d * theta),
}


def decay(world, form, of_theta):
    k, of_term = coefficients(decay=world.positive("d")), world.slack("K₀")
    computed = world.off(k.decay, of_term)
    if of_theta:
        return form(world.fl, computed, 1, 0) - (1 - k.decay), world.model.decay(k, of_term)
    return form(world.fl, computed, 0, -1) - 1, world.margins(k).joining


for name, form in DECAYS.items():
    lemma(f"K: {name}", form=form, of_theta=True)(decay)
for name, form in list(DECAYS.items())[2:]:  # the others do not round U
    lemma(f"the rounding that U shares: {name}", form=form, of_theta=False)(decay)


@lemma("E_θ without decay", dialect="no-decay")
@lemma("E_θ with decay", dialect="")
@lemma("E_θ under decay-after", dialect="decay-after")
def last_subtraction(world, dialect):
    theta, update = world.real("θ"), world.real("U")
    theta_error, update_error = world.slack("E_θ"), world.slack("E_U")
    k = coefficients(dialect)
    margin = world.margins(k)
    if dialect != "no-decay":
        k = k._replace(decay=world.positive("d"))
        margin = margin._replace(decay=world.slack("K"), joining=world.positive("joining"))
    old, factor = world.near(theta, theta_error), world.near(1 - k.decay, margin.decay)
    taken = world.times(world.near(update, update_error), world.near(1, margin.joining))
    if dialect == "decay-after":
        new = world.rounded(world.times(world.rounded(world.minus(old, taken)), factor))
    else:
        new = world.rounded(world.minus(world.times(old, factor), taken))
    step = SimpleNamespace(coefficients=k, params=new.exact)
    bound, _ = bounds._params(step, margin, theta_error, abs(theta), abs(update), update_error, world.precision)
    return new.computed - new.exact, bound


@lemma("AMSGrad's maximum")
def maximum(world):
    v, v_max, error, max_error = (world.real(name, 0) for name in ("v", "v_max", "E", "E_max"))
    k = coefficients("amsgrad")
    step = SimpleNamespace(coefficients=k, radicand=world.max(v, v_max))
    _, bound = bounds._radicand(step, world.margins(k), bounds.MomentError(error, None), max_error, world.precision)
    return world.max(world.off(v, error), world.off(v_max, max_error)) - step.radicand, bound


@lemma("the radicand under eps-in-root")
def radicand(world):
    v, eps, error = world.real("v", 0), world.real("ε", 0), world.slack("E")
    k = coefficients("eps-in-root", "no-bias-correction")
    margin = world.margins(k)._replace(eps=world.slack("E_ε"))
    computed = world.fl(world.off(v, bounds.shown_square(error, v, world.precision)) + world.off(eps, margin.eps))
    step = SimpleNamespace(coefficients=k, moments=SimpleNamespace(v=v), radicand=v + eps)
    bound, _ = bounds._radicand(step, margin, bounds.MomentError(error, None), 0.0, world.precision)
    return computed - step.radicand, bound


@lemma("Nesterov's coefficient of m̂", term=0)
@lemma("Nesterov's coefficient of g", term=1)
def nesterov(world, term):
    beta, share = world.positive("β"), world.slack("Δ", 1)
    world.assume(beta < 1)
    first = Average(beta, 1 - beta, 1.0, 1.0)
    world.weight_offsets = (share * first.beta, share * first.weight)
    computed = world.off(1, share) * world.kappa(1) * (1 if term else world.kappa(2))
    return world.fl(computed, times=4) - 1, world.model.ahead(coefficients("nesterov", first=first), world.kappas[1])[
        term
    ]


@lemma("Nesterov's numerator")
def nesterov_sum(world):
    beta, c, following = world.real("β", 0, 1), world.positive("c"), world.positive("the next c")
    m_hat, g, m_error, g_error = world.real("m̂"), world.real("g"), world.slack("E"), world.slack("E_g")
    k = coefficients("nesterov", "no-bias-correction", first=Average(beta, 1 - beta, c, following))
    margin = world.margins(coefficients())._replace(ahead=(world.real("G", 0), world.real("G", 0)))
    m, stored = m_hat * c, bounds.MomentError(m_error, None)
    size = abs(m) / c
    m_hat_error = bounds._corrected(margin.first, k.first, stored, size, world.precision)
    of_m = world.off(m_hat, m_hat_error) * world.off(1, margin.ahead[0])
    of_m = world.relax(of_m, m_hat, m_hat_error + (size + m_hat_error) * margin.ahead[0])
    of_g = world.times(world.near(g, g_error), world.near(1, margin.ahead[1]))
    error = (of_m - m_hat) * beta * c / following + (of_g.computed - g) * (1 - beta) / c
    step = SimpleNamespace(coefficients=k, moments=SimpleNamespace(m=m))
    return error, bounds._ahead(step, margin, stored, abs(g), g_error, world.precision)
