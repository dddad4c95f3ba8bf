"""The error model is sound, and sharp."""

from collections import Counter, defaultdict
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
import pytest

from adam_conformance import assert_step
from adam_oracle.cases import Case, Inputs, Start
from adam_oracle.dialects import PLAIN, Dialect, all_dialects
from adam_oracle.equations import Settings
from adam_oracle.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FORMATS
from adam_oracle.numbers import EXACT, FAST
from adam_oracle.precision import Precision
from adam_oracle.solve import solve
from profiled import FACTORS, in_order, in_profile, showing
from soundness import hostile_case, shares_of_bound
from support import check_without
from zoo import CORRECT, FullAdam, correct, profiles
from zoo.arithmetic import Arithmetic, CoarseHypot, Flushing
from zoo.dialects import speaking

# These differ only in how they hold their arrays.
OWN_ARRAYS = (correct.InPlace, correct.Chunked, correct.Flattened)
PORTABLE = [form for form in CORRECT.values() if not issubclass(form, OWN_ARRAYS)]


class Run(NamedTuple):
    adapter: type
    precision: Precision
    dialect: Dialect = PLAIN


def fits(form, precision):
    """No hardware flushes float16's subnormals."""
    return not (issubclass(form.arithmetic, Flushing) and FLOAT16 in precision.coarsest.formats)


def assert_sound(runs):
    """No result leaves its bound, and that is not for want of bounds: they prove moves, and errors come near them."""
    elements, conclusive, nearest = Counter(), 0, defaultdict(float)
    for seed, (adapter, precision, dialect) in enumerate(runs):
        # In float64 the fast bound is twice the exact one, which is too slow for many lanes.
        numbers, lanes = (EXACT, 12) if precision.params is FLOAT64 and seed % 3 == 0 else (FAST, 300)
        case = hostile_case(seed, precision, lanes, steps=4, given_state=hasattr(adapter, "set_state") and seed % 2)
        for quantity, t, shares, proved in shares_of_bound(adapter, case, precision, numbers, dialect):
            if not (worst := shares.max(initial=0)) <= 1:
                run = f"{adapter.__name__} in {precision.params.name} {precision.words} {sorted(dialect)}"
                pytest.fail(f"{quantity} is {worst} bounds away at t={t}: {run}, seed {seed}, {case.settings}")
            elements[quantity] += lanes
            conclusive += proved
            nearest[quantity] = max(nearest[quantity], worst)
    assert conclusive > elements["params"] / 20
    assert min(nearest.values()) > 0.05, nearest


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, dtype)
        for name, form in CORRECT.items()
        for dtype in getattr(form, "dtypes", FORMATS)
        if fits(form, Precision.uniform(FORMATS[dtype]))
    ],
)
def test_every_rearrangement_stays_within_the_bound(name, dtype):
    assert_sound([Run(showing(CORRECT[name]), Precision.uniform(FORMATS[dtype]))] * 40)


@pytest.mark.parametrize("dtype", FORMATS)
def test_every_order_of_the_update(dtype):
    orders = product(permutations(FACTORS), (False, True))
    assert_sound(Run(showing(in_order(*order)), Precision.uniform(FORMATS[dtype])) for order in orders)


@pytest.mark.parametrize("dtype", FORMATS)
def test_every_dialect(dtype):
    assert_sound(Run(speaking(dialect), Precision.uniform(FORMATS[dtype]), dialect) for dialect in all_dialects())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_stored_root_with_eps_in_root(dtype):
    class Squared(correct.StoredRootByHypotShown):
        arithmetic = CoarseHypot if dtype == "float32" else Arithmetic

        def denominator(self, s, root):
            return s.op.sqrt(s.op.add(self.unbias(s, s.beta2, s.op.mul(root, root)), s.eps))

    assert_sound([Run(Squared, Precision.uniform(FORMATS[dtype]), frozenset({"eps-in-root"}))] * 100)


@pytest.mark.parametrize(
    "declared",
    [
        "",
        *(f"{key}={{}}" for key in ("m", "v", "state", "grads", "arithmetic", "master")),
        *("compensated", "stochastic", "approximate"),
        "state={},arithmetic={}",
        "state={},arithmetic={},master={}",
        "m={},v={},grads={},approximate",
        "grads={},arithmetic={},compensated",
        "state={},arithmetic={},stochastic",
    ],
)
def test_every_profile(declared):
    random = np.random.default_rng(list(declared.encode()))

    def runs():
        for seed, form in enumerate(PORTABLE * 7):
            dtype, *others = random.choice(list(FORMATS), 4)
            precision = Precision.uniform(FORMATS[dtype]).declared(declared.format(*others))
            if fits(form, precision):
                yield Run(in_profile(form, precision, seed), precision)

    assert_sound(runs())


@pytest.mark.parametrize(
    ("adapter", "format", "declared"),
    [
        (FullAdam, FLOAT16, ""),
        (profiles.WideState, FLOAT16, profiles.WideState.precision_profile),
        (profiles.MasterWeights, BFLOAT16, profiles.MasterWeights.precision_profile),
        (profiles.Kahan, BFLOAT16, "compensated"),
        (profiles.Stochastic, BFLOAT16, "stochastic"),
        (profiles.FastMath, FLOAT32, "approximate"),
    ],
)
def test_the_zoos_own_profiles(adapter, format, declared):
    assert_sound([Run(adapter, Precision.uniform(format).declared(declared))] * 100)


def one_element(settings, g, theta=0.0, m=None):
    start = Start() if m is None else Start(1, np.array([m]), np.ones(1))
    return Case("edge", "", settings, (Inputs(settings.lr, np.array([g]), np.array([theta])),), start)


class DecayByLrFirst(correct.Textbook):
    def decayed(self, s, p):
        return s.op.sub(p, s.op.mul(s.op.mul(s.lr, p), s.weight_decay))


@pytest.mark.parametrize(
    ("form", "format", "case"),
    [
        (correct.StepSizeOverDenominator, FLOAT16, one_element(Settings(1.0, (0.999, 0.5), 1e-3), 2.0**-7)),
        (correct.StepSizeOverDenominator, FLOAT32, one_element(Settings(1e3, (0.9, 0.5), 1e-36), 0.0)),
        (correct.Lerp, FLOAT16, one_element(Settings(1.0, (0.0, 0.5), 1.0), -64.0, m=65504.0)),
        (DecayByLrFirst, FLOAT16, one_element(Settings(64.0, (0.5, 0.5), 1.0, 2.0**-8), 1.0, theta=2048.0)),
    ],
    ids=["step size over D", "the same at rest", "x - s from a given state", "α·θ"],
)
@np.errstate(all="ignore")
def test_what_overflows_in_an_admitted_order_is_outside_the_domain(form, format, case):
    _, grads, params = case.steps[0]
    optimizer = showing(form)([params.astype(format.dtype)], **case.settings._asdict())
    if case.start.t:
        optimizer.set_state({"t": case.start.t, "m": [case.start.m], "v": [case.start.v]})
    assert not np.isfinite(optimizer.step([grads.astype(format.dtype)], [params.astype(format.dtype)])[0]).any()
    assert np.isinf(solve(case, PLAIN, Precision.uniform(format)).expected["params"].hi).all()


def test_nan_at_rest_is_a_fault_in_float16():
    assert "float16/zero-gradient/at-rest" in [
        result.id for result in check_without(correct.Textbook, dtypes=["float16"]).with_status("failed")
    ]


@pytest.mark.parametrize("name", [name for name, form in CORRECT.items() if issubclass(form, FullAdam)])
@pytest.mark.parametrize("t", [1, 2, 1000])
def test_a_shown_state_passes_assert_step(name, t):
    params, m, root, grads = np.random.default_rng(t).standard_normal((4, 20_000), np.float32)
    before = {"params": params / 1024, "m": m * (t > 1), "v": root**2 * (t > 1)}
    optimizer = CORRECT[name]([params], **Settings()._asdict())
    optimizer.set_state({"t": t - 1, "m": [before["m"]], "v": [before["v"]]})
    (result,), state = optimizer.step([grads], [before["params"]]), optimizer.get_state()
    summary = assert_step(before, {"params": result, "m": state["m"][0], "v": state["v"][0]}, grads, t=t)
    assert summary.conclusive > 19_000


def test_the_shaders_form_fails_in_bfloat16():
    class Undeclared(correct.Mix):
        dtypes = None

    assert not check_without(Undeclared, dtypes=["bfloat16"]).ok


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
