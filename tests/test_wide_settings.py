"""Whatever the settings, a wrong step gets a verdict: neither the model nor the diagnosis raises anything else."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from adam_conformance import assert_step
from adam_conformance.diagnosis.suspects import relative_error, suspects
from adam_oracle.cases import Case, Inputs
from adam_oracle.dialects import PLAIN, all_dialects, has_maximum
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT32, FORMATS
from adam_oracle.numbers import FAST
from adam_oracle.precision import Precision
from adam_oracle.solve import trajectory

# Around the ends of each format's range, where a narrowed setting becomes zero or infinite.
EDGES = (0.0, 5e-324, 1e-310, 1e-46, 1e-39, 1e-8, 1.0, 7e4, 2e19, 3.4e38, 1e39, 1e155, 1.7e308)
SIZES = st.sampled_from(EDGES) | st.floats(-12, 6).map(lambda power: 10**power) | st.floats(0, allow_infinity=False)
BETAS = st.sampled_from([5e-324, 0.9, 0.999, 1 - 1e-8, 1 - 2**-53]) | st.floats(0, 1, exclude_max=True)
SETTINGS = st.builds(Settings, SIZES, st.tuples(BETAS, BETAS), SIZES, SIZES)
DIALECTS = st.just(PLAIN) | st.sampled_from(all_dialects())
DTYPES = st.sampled_from(list(FORMATS.values()))
STEPS = st.sampled_from([1, 2, 1000, 2**62])


def complaint(chosen, dialect, format, t):
    ones = np.ones(16, format.dtype)
    before = dict.fromkeys(["params", "m", "v", *["v_max"] * has_maximum(dialect)], ones)
    # Where θ is outside the domain, m and v may still be inside it, and then they bring on the diagnosis.
    after = {name: np.full_like(ones, -1000) for name in before}
    with pytest.raises(AssertionError) as raised:
        assert_step(before, after, ones, t=t, dialect=dialect, **chosen._asdict())
    return str(raised.value)


def test_a_wrong_step_is_diagnosed():
    diagnosed = []

    @settings(max_examples=60)
    @given(SETTINGS, DIALECTS, DTYPES, STEPS)
    @example(Settings(lr=7e4), PLAIN, FLOAT32, 1)
    def run(chosen, dialect, format, t):
        diagnosed.append("no element could be checked" not in complaint(chosen, dialect, format, t))

    run()
    assert diagnosed[0]
    assert np.mean(diagnosed) > 0.5


@settings(max_examples=60)
@given(SETTINGS, DIALECTS, DTYPES)
@example(Settings(lr=7e4, eps=7e4, weight_decay=7e4), PLAIN, FLOAT32)
@np.errstate(all="ignore")
def test_every_known_fault_can_be_bounded(chosen, dialect, format):
    """Faults divide by zero and round β to 1, which must end outside the domain, not in an exception."""
    precision, inputs = Precision.uniform(format), Inputs(chosen.lr, np.array([0.0, 1.0, -64.0]), np.ones(3))
    for suspect in (*suspects(precision), *relative_error(-2.0, precision)):
        for outcome in trajectory(Case("wide", "", chosen, (inputs,) * 2), dialect, precision, FAST, suspect.stepper):
            assert not (outcome.bound("params") < 0).any(), suspect.summary
