"""The oracle against things that share no code with it."""

import json
from pathlib import Path

import mpmath
import pytest
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st

from adam_oracle import Adam
from adam_oracle.numbers import EXACT

mpf = EXACT.scalar
SETTINGS = st.fixed_dictionaries(
    {
        "lr": st.floats(1e-6, 10),
        "betas": st.tuples(st.floats(0, 0.99999), st.floats(0, 0.99999)),
        "eps": st.floats(1e-16, 1),
        "weight_decay": st.floats(0, 2),
    }
)
GRADIENT = st.floats(1e-20, 1e15).flatmap(lambda size: st.sampled_from([size, -size]))
HISTORY = st.lists(st.tuples(GRADIENT, st.floats(-10, 10)), min_size=1, max_size=8)
PUBLISHED = json.loads(Path(__file__).with_name("published_values.json").read_text())["cases"]


@settings(max_examples=40)
@given(SETTINGS, GRADIENT, st.floats(-10, 10))
def test_a_constant_gradient_has_a_closed_form(s, g, theta):
    adam = Adam(**s)
    due = theta - s["lr"] * (mpf(g) / (abs(mpf(g)) + s["eps"]) + mpf(s["weight_decay"]) * theta)
    for t in range(1, 6):
        assert abs(adam.step([g], [theta])[0] - due) < 1e-60
        assert abs(adam.m[0] / g - (1 - mpf(s["betas"][0]) ** t)) < 1e-60


@settings(max_examples=60)
@given(SETTINGS, HISTORY)
def test_ball_arithmetic_encloses_it(s, history):
    """Each moment as an explicit weighted sum, at fewer bits, so that the balls are wider than the oracle's error."""
    ctx.prec = 200
    adam, (beta1, beta2) = Adam(**s), map(arb, s["betas"])
    for t, (g, theta) in enumerate(history, 1):
        earlier = [arb(g) for g, _ in reversed(history[:t])]
        m_hat = sum(beta1**age * g for age, g in enumerate(earlier)) / sum(beta1**age for age in range(t))
        v_hat = sum(beta2**age * g * g for age, g in enumerate(earlier)) / sum(beta2**age for age in range(t))
        ball = theta - s["lr"] * (m_hat / (v_hat.sqrt() + s["eps"]) + arb(s["weight_decay"]) * theta)
        ours = arb(mpmath.nstr(adam.step([g], [theta])[0], 70))
        assert ball.rad() < 1e-40 * (1 + abs(ball))
        assert (ball + arb(0, 1e-55)).overlaps(ours)


@settings(max_examples=30)
@given(SETTINGS, HISTORY)
def test_twice_the_precision_agrees(s, history):
    usual, doubled = Adam(**s), Adam(**s, bits=512)
    for g, theta in history:
        finer = doubled.step([g], [theta])[0]
        assert abs(finer - usual.step([g], [theta])[0]) <= 1e-55 * (1 + abs(finer))


@pytest.mark.parametrize("case", PUBLISHED)
@pytest.mark.parametrize("decay", [0, 0.3])
def test_zero_params_give_the_published_results_of_the_old_api(case, decay):
    adam = Adam(case["lr"], tuple(case["betas"]), case["eps"], decay)
    results = adam.step(case["grads"], [0] * len(case["grads"]))
    assert [float(x) for x in results] == pytest.approx(case["result"], rel=1e-15, abs=0)


@settings(max_examples=30)
@given(SETTINGS, HISTORY)
def test_compatibility_is_exact(s, history):
    decayed, undecayed, plain = Adam(**s), Adam(**s | {"weight_decay": 0}), Adam(**s, dialect="no-decay")
    for g, theta in history:
        at_zero, moved = undecayed.step([g, g], [0, theta])
        assert decayed.step([g], [0]) == [at_zero]
        assert plain.step([g], [theta]) == [moved]


def test_other_users_of_mpmath_do_not_matter():
    with mpmath.workprec(10):
        assert abs(Adam(lr=1.0, eps=1.0).step([2.0], [0])[0] * 3 + 2) < 1e-70


def test_zero_over_zero_is_nan():
    assert mpmath.isnan(Adam(eps=0.0).step([0.0], [1.0])[0])


def test_bad_input_is_named_and_leaves_the_state_alone():
    with pytest.raises(ValueError, match="betas"):
        Adam(betas=(0.9, 1.0))
    adam = Adam()
    adam.step([1.0], [0.0])
    for grads, params, message in (
        ([1, 2], [0], "2 gradients for 1"),
        ([1, 2], [0, 0], "earlier"),
        ([[1]], [0], "flat"),
    ):
        with pytest.raises(ValueError, match=message):
            adam.step(grads, params)
    assert adam.t == 1
