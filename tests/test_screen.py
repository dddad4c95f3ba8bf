"""The screen never accepts what the full model rejects, and accepts most of a right step."""

from random import Random

import numpy as np
import pytest

from adam_conformance.stepwise import Elements, Rules, judge
from adam_oracle import equations
from adam_oracle.equations import Settings
from adam_oracle.error_model.screen import Screen
from adam_oracle.formats import FLOAT32
from adam_oracle.numbers import FAST
from adam_oracle.precision import Precision
from zoo import Adam

SINGLE = Precision.uniform(FLOAT32)
SIZE = 4000


def screen_of(rules):
    return Screen.of(equations.coefficients(rules.settings, rules.t, rules.dialect, FAST), rules.precision)


def drawn_rules(random):
    beta1, beta2 = (
        random.choice([0.0, 0.5, 0.75, 0.9, 0.95, 0.999, 1 - 2 ** random.uniform(-14, 0)]) for _ in range(2)
    )
    lr, eps, decay = (2 ** random.uniform(*powers) for powers in ((-30, 5), (-60, 3), (-20, 8)))
    settings = Settings(lr, (beta1, beta2), random.choice([0.0, 1e-8, eps]), random.choice([0.0, 0.01, decay]))
    switches = ("", "", "eps-hat", "no-bias-correction", "no-decay", "decay-without-lr", "l2", "maximize", "nesterov")
    precision = SINGLE.declared(random.choice([None, None, "approximate"]))
    return Rules(
        settings, random.choice([1, 2, 10, 1000, 10**6]), frozenset({random.choice(switches)} - {""}), precision
    )


def drawn_inputs(random, rules):
    """From subnormal up to the screen's limit, with zeros, and with gradients that cancel m."""

    def sizes():
        powers = np.where(random.random(SIZE) < 0.3, random.uniform(-150, 11, SIZE), random.uniform(-24, 4, SIZE))
        return 2**powers * random.choice([-1, 0, 1], SIZE, p=[0.48, 0.04, 0.48])

    scale, beta = sizes(), rules.settings.betas[0]
    m, g, v = (np.where(random.random(SIZE) < 0.7, scale * random.uniform(-1, 1, SIZE), sizes()) for _ in range(3))
    g = np.where(random.random(SIZE) < 0.15, np.clip(-m * beta / (1 - beta), -4000, 4000), g)
    inputs = {"params": sizes(), "m": m, "v": np.minimum(v * v, 4000), "grads": g}
    return {name: values.astype(np.float32) for name, values in inputs.items()}


@np.errstate(all="ignore")
def test_it_accepts_only_what_the_model_proves():
    random, arrays, accepted_in_all, closest = Random(0), np.random.default_rng(0), 0, 0.0
    for rules in (drawn_rules(random) for _ in range(1500)):
        if not (screen := screen_of(rules)):
            continue
        before = drawn_inputs(arrays, rules)
        outcome, after = Elements(before, {}).outcome(rules), {}
        # One quantity at a time is put anywhere up to just outside its bound, most of all near the edge.
        moved = arrays.integers(3, size=SIZE)
        for number, name in enumerate(("params", "m", "v")[: random.choice([1, 3])]):
            shares = arrays.choice([-1, 1], SIZE) * 1.05 * arrays.random(SIZE) ** 0.3 * (moved == number)
            after[name] = (outcome.value(name) + shares * np.nan_to_num(outcome.bound(name), posinf=1)).astype(
                np.float32
            )
        accepted, judgement = screen.accepts(before, after), judge(Elements(before, after), rules)
        proved = judgement.conclusive & (judgement.outcome.move != 0)
        proved &= True if judgement.wrong is None else ~judgement.wrong
        assert not (accepted & ~proved).any(), rules
        accepted_in_all += accepted.sum()
        closest = max(
            closest, (np.abs(after["params"] - outcome.value("params")) / judgement.bound)[accepted].max(initial=0)
        )
    assert (accepted_in_all > 500_000, closest > 0.99) == (True, True)


@pytest.mark.parametrize("t", [1, 10, 10_000])
@pytest.mark.parametrize(
    "settings", [Settings(), Settings(weight_decay=0.01), Settings(3e-4, (0.9, 0.95), 1e-8, 0.1)], ids=str
)
def test_it_accepts_nearly_all_of_an_ordinary_step(settings, t):
    params, m, v, grads = (np.random.default_rng(n).normal(0, 0.05, 50_000).astype(np.float32) for n in range(4))
    before = {"params": params, "m": m, "v": v * v, "grads": grads}
    optimizer = Adam([params], **settings._asdict())
    (slot,) = optimizer.slots
    slot.t, slot.m, slot.v = t - 1, m, before["v"]
    after = {"params": optimizer.step([grads], [params])[0], "m": slot.m, "v": slot.v}
    assert screen_of(Rules(settings, t, frozenset(), SINGLE)).accepts(before, after).mean() > 0.98
