"""Other optimizers that people gate by mistake. Each follows its paper, or the library that is named.

They are compared loosely, since the error model is Adam's alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from adam_conformance.checks.vectors import in_turn
from adam_conformance.diagnosis.fitting import Observations
from adam_conformance.runner.results import Finding
from adam_oracle.cases import Case
from adam_oracle.numbers import Array


@dataclass
class _Run:
    """One tensor's state. Each rule below takes it and a gradient, and gives the update over α."""

    beta1: float
    beta2: float
    eps: float
    m: Array
    v: Array
    t: int = 0
    product: float = 1.0  # of NAdam's momenta
    slowed: float = 1.0  # what StableAdamW makes of α in this step

    def m_hat(self, g: Array) -> Array:
        self.m = self.beta1 * self.m + (1 - self.beta1) * g
        return self.m / (1 - self.beta1**self.t)

    def v_hat(self, square: Array, added: float = 0.0) -> Array:
        self.v = self.beta2 * self.v + (1 - self.beta2) * square + added
        return self.v / (1 - self.beta2**self.t)


Rule = Callable[[_Run, Array], Array]


def _adam(run: _Run, g: Array) -> Array:
    return np.asarray(run.m_hat(g) / (np.sqrt(run.v_hat(g * g)) + run.eps))


def _nadam(run: _Run, g: Array) -> Array:
    """With torch's default momentum_decay. Without a schedule it is the dialect nesterov."""
    now, following = (run.beta1 * (1 - 0.5 * 0.96 ** (0.004 * t)) for t in (run.t, run.t + 1))
    run.product *= now
    run.m_hat(g)
    ahead = (1 - now) * g / (1 - run.product) + following * run.m / (1 - run.product * following)
    return np.asarray(ahead / (np.sqrt(run.v_hat(g * g)) + run.eps))


def _radam(eps_hat: bool, least: float, run: _Run, g: Array) -> Array:
    m_hat, v_hat, power = run.m_hat(g), run.v_hat(g * g), run.beta2**run.t
    longest = 2 / (1 - run.beta2) - 1
    if (length := longest - 2 * run.t * power / (1 - power)) <= least:
        return m_hat
    rectifier = ((length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)) ** 0.5
    return np.asarray(rectifier * m_hat / (np.sqrt(v_hat) + run.eps / (1 - power) ** (eps_hat / 2)))


def _adamax(eps_inside: bool, run: _Run, g: Array) -> Array:
    run.v = np.maximum(run.beta2 * run.v, np.abs(g) + run.eps * eps_inside)
    return np.asarray(run.m_hat(g) / (run.v + run.eps * (not eps_inside)))


def _adabelief(added: float | None, run: _Run, g: Array) -> Array:
    m_hat = run.m_hat(g)
    return np.asarray(m_hat / (np.sqrt(run.v_hat((g - run.m) ** 2, run.eps if added is None else added)) + run.eps))


def _lion(run: _Run, g: Array) -> Array:
    direction, run.m = np.sign(run.beta1 * run.m + (1 - run.beta1) * g), run.beta2 * run.m + (1 - run.beta2) * g
    return np.asarray(direction)


def _cautious(share: Callable[[Array], float], run: _Run, g: Array) -> Array:
    update = _adam(run, g)
    return np.asarray(update * (agrees := update * g > 0) / share(agrees))


def _stable(slows_decay: bool, run: _Run, g: Array) -> Array:
    update = _adam(run, g)
    size = max(1, np.sqrt(np.mean(g * g / np.maximum(run.v / (1 - run.beta2**run.t), run.eps**2))))
    run.slowed = 1 / size if slows_decay else 1
    return np.asarray(update / size)


def _clipped(by_norm: bool, limit: float, run: _Run, g: Array) -> Array:
    return _adam(run, g * min(1.0, limit / float(np.linalg.norm(g) + 1e-300)) if by_norm else np.clip(g, -limit, limit))


def _clipped_update(run: _Run, g: Array) -> Array:
    update = _adam(run, g)
    return np.asarray(update / max(1, np.sqrt(np.mean(update**2))))


def _rules() -> Iterator[tuple[str, Rule]]:
    yield "it is NAdam", _nadam
    yield from (("it is RAdam", partial(_radam, *variant)) for variant in product((True, False), (5, 4)))
    yield from (("it is Adamax", partial(_adamax, inside)) for inside in (True, False))
    yield from (("it is AdaBelief", partial(_adabelief, added)) for added in (None, 1e-16, 0.0))
    yield "it is Lion", _lion
    for share in (lambda a: max(a.mean(), 1e-3), lambda a: (a.sum() + 1) / a.size, lambda a: 1):
        yield "it makes cautious updates, masked where they oppose the gradient", partial(_cautious, share)
    yield from (("it is StableAdamW", partial(_stable, slows_decay)) for slows_decay in (True, False))
    yield "it has built-in clipping: the update is clipped to a root mean square of α", _clipped_update
    for limit in (0.01, 0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 50, 100, 1000):
        yield f"it has built-in clipping: gradients are clipped to ±{limit}", partial(_clipped, False, limit)
        yield f"it has built-in clipping: gradients are clipped to a norm of {limit}", partial(_clipped, True, limit)


def _agrees(rule: Rule, coupled: bool | None, case: Case, actual: Array, share: float) -> Array:
    """By step and element. Decay is coupled or not, or with None there is none."""
    tiling, decay = in_turn(case.lanes), case.settings.weight_decay
    run, rows = _Run(*case.settings.betas, case.settings.eps, *np.zeros((2, tiling.size))), []
    for run.t, inputs in enumerate(case.steps, 1):
        theta = actual[run.t - 2] if inputs.params is None else tiling.gather(inputs.params)
        update = inputs.lr * rule(run, tiling.gather(inputs.grads) + decay * theta * bool(coupled))
        update += inputs.lr * run.slowed * decay * theta * (coupled is False)
        rows.append(np.abs(theta - update - actual[run.t - 1]) <= share * (np.abs(update) + np.abs(theta) / 64))
    return np.concatenate(rows)


def find(seen: Observations) -> Finding | None:
    share = max(2.0**-10, 32 * seen.subject.precision.coarsest.unit)
    runs = [(case, actual, share) for case in seen.cases if (actual := seen.observed(case)) is not None]
    fits = []
    for coupled in (False, True, None) if runs else ():
        unlike_adam = ~np.concatenate([_agrees(_adam, coupled, *run) for run in runs])
        for words, rule in _rules():
            if _agrees(rule, coupled, *runs[0]).mean() > 0.9:
                agrees = np.concatenate([_agrees(rule, coupled, *run) for run in runs])
                if agrees.mean() > 0.95 and np.count_nonzero(agrees[unlike_adam]) > max(20, 0.9 * unlike_adam.sum()):
                    fits.append((agrees.mean(), words))
    if not fits:
        return None
    advice = "That is not Adam, and no dialect admits it. Gate Adam or AdamW itself, or turn this feature off."
    return Finding("other-optimizer", max(fits)[1], advice)
