"""16-bit formats and declared precision profiles."""

import pytest

import adam_conformance
from support import causes, check_without, failed
from zoo import CORRECT, FullAdam, profiles


@pytest.mark.parametrize(
    ("adapter", "dtype"),
    [
        *((a, d) for a in (FullAdam, profiles.WideState, profiles.MasterWeights) for d in ("bfloat16", "float16")),
        (profiles.Kahan, "bfloat16"),
        (profiles.Stochastic, "bfloat16"),
    ],
)
def test_right_ones_conform(adapter, dtype):
    report = adam_conformance.check(adapter, dtypes=[dtype])
    assert (failed(report), report.verdict) == ([], "conforms")


@pytest.mark.parametrize(
    ("adapter", "cause"),
    [
        (profiles.MasterRebuiltFromResult, "accumulation/small-updates"),
        (profiles.KahanWithoutDecay, "accumulation/small-decay"),
        (profiles.Truncating, "stochastic-rounding/unbiased-updates"),
        (profiles.DecayRoundedToNearest, "stochastic-rounding/unbiased-decay"),
    ],
)
def test_lost_digits_fail(adapter, cause):
    assert cause in [result.name for result in check_without(adapter, dtypes=["bfloat16"]).with_status("failed")]


@pytest.mark.parametrize(
    ("adapter", "between"),
    [
        (profiles.SeedReusedEachStep, "steps"),
        (profiles.SeedReusedEachTensor, "tensors"),
        (profiles.NoiseRepeatsEachBlock, "elements"),
    ],
)
def test_correlated_rounding_is_located(adapter, between):
    faults = check_without(adapter, dtypes=["bfloat16"]).faults
    assert f"correlated-rounding: the rounding is correlated between {between}" in faults


@pytest.mark.parametrize("declared", ["state=float32", "arithmetic=float32", "master=float32", "stochastic"])
def test_a_tighter_profile_is_held_to(declared):
    assert not check_without(CORRECT["Textbook"], dtypes=["bfloat16"], precision=declared).ok


def test_undeclared_master_weights_are_pointed_out():
    class Undeclared(profiles.MasterWeights):
        precision_profile = None

    (finding,) = check_without(Undeclared, dtypes=["bfloat16"]).findings
    assert "master=float32" in finding.advice


def test_fast_arithmetic_needs_declaring_and_has_its_limits():
    assert causes(check_without(profiles.FastMath)) == ["approximate-arithmetic"]
    assert failed(adam_conformance.check(profiles.FastMath, precision="approximate")) == []
    assert causes(check_without(profiles.TwelveBitRoot, precision="approximate")) == ["few-digits"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_quantised_state_is_recognised_measured_and_not_passed(dtype):
    report = check_without(profiles.EightBitState, dtypes=[dtype])
    assert (report.ok, causes(report)) == (False, ["quantised-state"])
    assert "%" in report.findings[0].example
    assert "--adam-precision=quantised" in report.findings[0].advice


def test_hazards_are_advisories_that_wider_storage_lifts():
    def hazards(adapter, dtype):
        advisories = check_without(adapter, dtypes=[dtype]).with_status("advisory")
        return {result.name.partition("/")[2] for result in advisories if result.clause == "low-precision"}

    assert hazards(FullAdam, "bfloat16") == {"v-stalls", "v-cannot-decay", "updates-lost", "decay-lost"}
    assert "v-underflows" in hazards(FullAdam, "float16")
    assert hazards(profiles.WideState, "bfloat16") == {"updates-lost", "decay-lost"}
    assert hazards(profiles.MasterWeights, "float16") == set()


@pytest.mark.parametrize("declared", ["state=int8", "quick", "master=float32,stochastic"])
def test_a_bad_profile_is_refused(declared):
    with pytest.raises(adam_conformance.InputError, match=r"valid ones|at most one"):
        adam_conformance.check("numpy", precision=declared)
