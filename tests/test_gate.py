"""The runner, without pytest."""

import gc
import re
import subprocess
import sys

import numpy as np
import pytest

import adam_conformance
from adam_conformance.checks import search
from adam_conformance.reports.text import headline
from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options
from adam_conformance.scenarios import covering
from adam_oracle.clauses import CLAUSES
from support import ROOT, causes, check_without, failed
from zoo import BROKEN, CORRECT, Adam, FullAdam, profiles

FLOAT32 = {"dtypes": ["float32"]}


def test_every_clause_has_a_check_and_stands_in_the_specification():
    gates = [Gate(adapter, Options(dtypes=["bfloat16"])) for adapter in (profiles.MasterWeights, profiles.Stochastic)]
    gates += [Gate("torch", Options(ranks=2, accumulate=2)), Gate("torch", Options(precision="quantised"))]
    gates.append(Gate("torch", Options()))
    assert {id.split("/")[1] for gate in gates for id in gate.ids} == CLAUSES.keys()
    assert (
        set(re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/spec.md").read_text("utf-8"), re.MULTILINE))
        == CLAUSES.keys()
    )


def returning(change):
    class Changed(Adam):
        def step(self, grads, params):
            return change(super().step(grads, params))

    return Changed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda results: None, "not None"),
        (lambda results: results[0], "not ndarray"),
        (lambda results: results * 2, "2 arrays for 1"),
        (lambda results: [r.tolist() for r in results], "not list"),
        (lambda results: [r[:-1] for r in results], r"shape \(78,\)"),
        (lambda results: [r.astype(np.float64) for r in results], "dtype float64"),
        (lambda results: sys.exit(0), "SystemExit"),
        (lambda results: pytest.skip("no GPU"), "Skipped"),
    ],
)
def test_a_broken_adapter_gives_one_error_that_cannot_be_waived(change, message, tmp_path):
    (waivers := tmp_path / "waivers.toml").write_text('[[waiver]]\nid = "*"\nreason = "all"\n')
    report = adam_conformance.check(returning(change), waivers=waivers, **FLOAT32)
    (result,) = report.results
    assert (result.status, report.ok) == ("failed", False)
    assert re.search(message, result.message)


@pytest.mark.parametrize("name", ["DoesNothing", "AllNaN"])
def test_no_result_passes_no_check_in_which_something_moves(name):
    passed = {r.name for r in check_without(BROKEN[name], **FLOAT32).with_status("passed") if r.is_proof}
    assert passed <= (
        {
            "zero-gradient/at-rest",
            "hyperparameter-range/lr-zero",
            "caller-params/nudged",
        }
        if name == "DoesNothing"
        else set()
    )


def test_a_dtype_that_the_adapter_lacks_fails():
    assert "declares only float32" in failed(check_without(profiles.FastMath, dtypes=["float64"]))[0]


def test_missing_abilities_are_not_checked_and_not_passed():
    unchecked = {result.clause for result in check_without(Adam, **FLOAT32).with_status("not checked")}
    assert unchecked >= {"resume", "groups", "absent-gradients", "moments", "zero-params", "step-count"}


def test_strict_fails_the_should_clauses():
    assert "refuse-nonsense" in {result.clause for result in check_without(FullAdam).with_status("advisory")}
    assert not check_without(FullAdam, strict=True, **FLOAT32).ok
    assert adam_conformance.check("numpy", strict=True).verdict == "conforms"


def test_an_absent_gradient_taken_for_zero_is_an_advisory():
    class AsZero(FullAdam):
        def step_tensor(self, s, grad, param):
            return super().step_tensor(s, np.zeros_like(param) if grad is None else grad, param)

    report = check_without(AsZero, **FLOAT32)
    assert report.ok
    assert "absent-gradients" in {result.clause for result in report.with_status("advisory")}


def old_api(base):
    class Old:
        def __init__(self, params, *, lr, betas, eps):
            self.inner = base(params, lr=lr, betas=betas, eps=eps, weight_decay=0.0)

        def step(self, gradients):
            return self.inner.step(gradients, [np.zeros_like(g) for g in gradients])

    return Old


def test_legacy_must_match_exactly_and_gets_no_options():
    class WithOption(Adam):
        def __init__(self, params, *, flavour, **settings):
            super().__init__(params, **settings)

    same = check_without(WithOption, legacy=old_api(Adam), options={"flavour": 1})
    assert {r.status for r in same.results if r.name == "zero-params/legacy"} == {"passed"}
    assert causes(check_without(Adam, legacy=old_api(CORRECT["FoldedStepSize"]))) == ["legacy-differs"]


def test_a_deep_search_follows_its_seed(monkeypatch):
    monkeypatch.setattr(search, "EXAMPLES", 8)
    monkeypatch.setattr(covering, "load", lambda name: [])

    def drawn(seed):
        seen = []

        class Spy(FullAdam):
            def prepare(self, s, param):
                seen.append(s.eps)

        assert Gate(Spy, Options(**FLOAT32, depth="deep", seed=seed)).run("float32/update/search").status == "passed"
        return seen

    assert drawn(1) == drawn(1) != drawn(2)


def test_a_deep_search_reaches_values_that_no_fixed_case_has():
    class WrongInOneStretch(FullAdam):
        def update(self, s, m, v):
            return super().update(s, m, v) * (2 if 0.78 < s.beta1 < 0.87 else 1)

    assert check_without(WrongInOneStretch, **FLOAT32).ok
    result = Gate(WrongInOneStretch, Options(**FLOAT32, depth="deep", seed=1)).run("float32/update/search")
    assert re.match(r"θ is wrong when β₁ = 0\.[78]", result.evidence.cause.summary)
    assert result.evidence.one_element


def test_only_a_deep_run_reaches_past_two_to_the_24_elements():
    class FloatIndex(FullAdam):
        def apply(self, s, p, update):
            return super().apply(s, p, update) if p.size <= 2**24 else p

    id = "float32/shapes/past-2-to-the-24"
    assert id not in Gate(FloatIndex, Options(**FLOAT32)).ids
    assert Gate(FloatIndex, Options(depth="deep", **FLOAT32)).run(id).status == "failed"


@pytest.mark.parametrize(
    "name",
    [
        "EpsHat",
        "SetLrIgnored",
        "GradientTransposeIgnored",
        "ResumeDropsCount",
        "GroupEpsIgnored",
        "TensorLostBetweenLaunches",
        "GetStateSwapsMoments",
    ],
)
def test_reproducers_run_and_fail_for_the_fault_alone(name):
    report = adam_conformance.check(BROKEN[name], **FLOAT32)
    scripts = [result.reproducer for result in report.results if result.reproducer]
    assert scripts
    for script in scripts:
        with pytest.raises(AssertionError), np.errstate(all="ignore"):
            exec(script, {})
        exec(script.replace(report.implementation, "numpy"), {})


def test_a_failing_report_is_false():
    assert not check_without(BROKEN["EpsHat"], **FLOAT32)


def test_swapped_arguments_are_named():
    class Swapped(Adam):
        def step(self, params, grads):
            return super().step(grads, params)

    with pytest.raises(adam_conformance.InputError, match="parameters first"):
        adam_conformance.check(Swapped)


def test_a_crash_in_an_ability_is_the_cause_given():
    class SavesToAFile(FullAdam):
        def save(self, path): ...

    assert "save raised TypeError" in check_without(SavesToAFile, **FLOAT32).faults[0]


def test_a_malformed_answer_to_a_broadcast_gradient_is_no_refusal():
    class DropsBroadcastAxes(FullAdam):
        def step_tensor(self, s, grad, param):
            result = super().step_tensor(s, grad, param)
            return result[0] if 0 in grad.strides else result

    assert Gate(DropsBroadcastAxes, Options(**FLOAT32)).run("float32/layouts/gradient").status == "failed"


def test_late_steps_judges_theta_though_the_counter_is_right():
    class ExponentIn32Bits(FullAdam):
        def correction(self, s, beta):
            return 1 - np.float64(beta) ** np.int64(s.t).astype(np.int32)

    advisories = {result.clause: result.message for result in check_without(ExponentIn32Bits).with_status("advisory")}
    assert advisories["late-steps"].startswith("θ is wrong once t passes 2^31")


def test_a_run_leaves_no_global_setting_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = list(sys.path), list(sys.meta_path), gc.get_threshold(), gc.get_freeze_count(), np.geterr()
    assert pytest.main([f"--impl={ROOT}/examples/numpy_adapter.py:MyAdam", "-k", "first-step", "-p", "no:xdist"]) == 0
    assert (sys.path, sys.meta_path, gc.get_threshold(), gc.get_freeze_count(), np.geterr()) == before


def test_a_type_checker_holds_an_adapter_to_the_contract(tmp_path):
    source = (ROOT / "examples/numpy_adapter.py").read_text()
    claim = "from adam_conformance.adapter import Constructor, SetsLr\nbuild: Constructor = MyAdam\n"
    (tmp_path / "right.py").write_text(source + claim)
    (tmp_path / "wrong.py").write_text(source + claim + "def scheduled(adam: MyAdam) -> SetsLr: return adam\n")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "right.py", tmp_path / "wrong.py"]
    errors = re.findall(
        r"(\w+)\.py:\d+: error", subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    )
    assert errors == ["wrong"]


@pytest.mark.parametrize(
    ("refused", "check"),
    [
        (lambda s: not s["lr"], "hyperparameter-range/lr-zero"),
        (lambda s: not s["eps"], "epsilon/zero"),
        (lambda s: not s["betas"][1], "hyperparameter-range/beta2-zero"),
        (lambda s: s["weight_decay"] > 1 or s["lr"] >= 1, "hyperparameter-range/accepted"),
    ],
)
@pytest.mark.parametrize("hidden_fault", [None, "ResumeDropsCount"])
def test_a_refused_boundary_fails_one_check_and_hides_nothing(refused, check, hidden_fault):
    class Refuses(BROKEN.get(hidden_fault, FullAdam)):
        def add_slots(self, params, **settings):
            if refused(settings):
                raise ValueError("out of range")
            super().add_slots(params, **settings)

    report = check_without(Refuses, **FLOAT32)
    assert [r.name for r in report.with_status("failed")] == [check, *["resume/same-settings"] * bool(hidden_fault)]
    assert "the constructor refuses" in report.faults[0]
    assert "learning-rate" not in {result.clause for result in report.with_status("not checked")}


def test_a_constructor_without_decay_is_told_what_to_declare():
    class Plain(Adam):
        def __init__(self, params, *, lr, betas, eps):
            super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=0.0)

    class Wrapped(Plain):
        def __init__(self, params, **settings):
            super().__init__(params, **settings)

    with pytest.raises(adam_conformance.InputError, match="--adam-dialect=no-decay"):
        adam_conformance.check(Plain)
    (message,) = failed(adam_conformance.check(Wrapped, **FLOAT32))
    assert "--adam-dialect=no-decay" in message
    assert all(check_without(adapter, dialect="no-decay", **FLOAT32) for adapter in (Plain, Wrapped))


def test_the_headline_says_what_was_not_covered():
    line = headline(adam_conformance.check(Adam, **FLOAT32))
    assert re.search(r"conforms in float32\. Not covered: .*resume \(needs save, load.*groups \(needs add_group", line)
    assert re.search(r"Covered in part: .*step-count \(needs set_state\)", line)


def test_a_nan_in_theta_may_reach_its_own_moments():
    class AddsNoShareOfTheta(FullAdam):
        def gradient(self, s, g, p):
            return g + 0 * p

    assert failed(check_without(AddsNoShareOfTheta, **FLOAT32)) == []
