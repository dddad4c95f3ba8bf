"""The error model is sound, and sharp."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adam_conformance.diagnosis.suspects import suspects
from adam_oracle.cases import Case, Inputs
from adam_oracle.dialects import PLAIN, all_dialects
from adam_oracle.equations import Settings
from adam_oracle.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FORMATS
from adam_oracle.numbers import EXACT, FAST
from adam_oracle.precision import Precision
from adam_oracle.solve import solve, trajectory
from soundness import hostile_case, shares_of_bound
from support import check_without
from zoo import CORRECT, FullAdam, profiles
from zoo.dialects import speaking

SEEDS = st.integers(0, 2**32)


def assert_sound(adapter, seed, precision, dialect=PLAIN):
    numbers, lanes = (EXACT, 12) if precision.params is FLOAT64 else (FAST, 400)
    case = hostile_case(seed, precision.params, lanes, steps=5)
    for shares in shares_of_bound(adapter, case, precision, numbers, dialect):
        assert (shares <= 1).all(), (case.settings, shares.max())


@pytest.mark.parametrize("name", CORRECT)
@settings(max_examples=40)
@given(SEEDS, st.sampled_from([FLOAT32, FLOAT64, BFLOAT16]))
def test_every_rearrangement_stays_within_the_bound(name, seed, format):
    assert_sound(CORRECT[name], seed, Precision.uniform(format))


@settings(max_examples=100)
@given(SEEDS)
def test_float16(seed):
    assert_sound(FullAdam, seed, Precision.uniform(FLOAT16))


@settings(max_examples=300)
@given(SEEDS, st.sampled_from(all_dialects()), st.sampled_from(list(FORMATS.values())))
def test_every_dialect(seed, dialect, format):
    assert_sound(speaking(dialect), seed, Precision.uniform(format), dialect)


@pytest.mark.parametrize("adapter", [profiles.WideState, profiles.Stochastic])
@settings(max_examples=60)
@given(SEEDS)
def test_declared_profiles(adapter, seed):
    assert_sound(adapter, seed, Precision.uniform(BFLOAT16).declared(adapter.precision_profile))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("dtype", "excess"), [("float32", 1e-6), ("float64", 2e-15)])
@pytest.mark.parametrize("dialect", [(), ("eps-hat",), ("eps-in-root",), ("nesterov", "l2", "amsgrad")], ids=",".join)
def test_a_slightly_wrong_update_fails(dialect, dtype, excess, sign):
    class Scaled(speaking(dialect)):
        def update(self, s, m, v):
            return super().update(s, m, v) * (1 + sign * excess)

    report = check_without(Scaled, dtypes=[dtype], dialect=dialect)
    assert f"{dtype}/accuracy/below-epsilon" in [result.id for result in report.with_status("failed")]


@pytest.mark.parametrize(
    ("settings", "theta", "gradients"),
    [
        (Settings(betas=(0.9, 1 - 1e-7)), 0.0, [1.0]),
        (Settings(betas=(0.9, 1 - 1e-8)), 1.0, [0.0]),
        (Settings(eps=0.0), 0.0, [0.0]),
        (Settings(betas=(0.9, 0.0), eps=0.0), 0.0, [1.0, 0.0]),
        (Settings(), 0.0, [1e20, 1.0]),
        (Settings(), 1e6, [1.0]),
        (Settings(lr=1e39), 0.0, [1.0]),
        (Settings(lr=5e-324), 0.0, [1.0]),
        (Settings(eps=1e155), 0.0, [1.0]),
    ],
)
def test_what_float32_cannot_judge_is_inconclusive(settings, theta, gradients):
    steps = tuple(Inputs(settings.lr, np.array([FLOAT32.round(g)]), np.array([theta])) for g in gradients)
    assert not solve(Case("edge", "", settings, steps), PLAIN, Precision.uniform(FLOAT32)).conclusive[-1].any()


@settings(max_examples=60)
@given(SEEDS, st.sampled_from(all_dialects()), st.sampled_from(list(FORMATS.values())))
def test_every_known_fault_can_be_bounded_at_any_settings(seed, dialect, format):
    """Faults divide by zero and round β to 1, which must end outside the domain, not in an exception."""
    case, precision = hostile_case(seed, format, lanes=8, steps=2), Precision.uniform(format)
    with np.errstate(all="ignore"):
        for suspect in suspects(precision):
            for outcome in trajectory(case, dialect, precision, FAST, suspect.stepper):
                assert not (outcome.bound("params") < 0).any(), suspect.summary
