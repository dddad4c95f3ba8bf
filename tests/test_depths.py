"""What each depth may cost, and what the quick one still catches."""

import pytest

import adam_conformance
from adam_conformance.adapters.driver import Driver
from adam_conformance.runner import gate
from adam_conformance.runner.options import Options
from adam_conformance.scenarios import survey
from adam_conformance.supervision import progress
from adam_conformance.supervision.trail import Trail
from support import ROOT, failed
from zoo import BROKEN, CORRECT, Adam, FullAdam

# By what they do, these cannot show before step 400.
LATE = {
    *("CounterInt16", "CounterUint16", "CounterFloat16", "CountSaturatesAtUint16Max", "ExponentCastToFloat16"),
    *(
        "CorrectionTableOf1024",
        "CorrectionDroppedAfter10000",
        "CorrectionRefreshedRarelyLate",
        "CallsCountedApartFromT",
    ),
    *("CorrectionRefreshedSparsely", "CorrectionsRefreshedLazilyLate", "MomentumSweptPeriodically"),
    *("PeriodicDenormalSweep", "RescaledEpsFrozenEarly", "SpikeClippedAfterWarmUp"),
}


@pytest.fixture
def spent(monkeypatch):
    counts = {"constructions": 0, "steps": 0}

    def counting(name, key, amount):
        original = getattr(Driver, name)

        def counted(self, *args):
            counts[key] += amount(*args)
            return original(self, *args)

        monkeypatch.setattr(Driver, name, counted)

    counting("__init__", "constructions", lambda *args: 1)
    counting("step", "steps", lambda *args: 1)
    counting("repeat", "steps", lambda grads, params, count: count)
    return counts


class WithoutGroups(FullAdam):
    add_group = None


@pytest.mark.parametrize("implementation", ["numpy", "torch", "jax", Adam, FullAdam, WithoutGroups])
def test_the_quick_depth_keeps_to_its_budget_and_is_partial(implementation, spent):
    report = adam_conformance.check(implementation, depth="quick", dtypes=["float32"])
    assert (failed(report), report.verdict) == ([], "partial")
    assert (spent["constructions"] <= 30, spent["steps"] <= 400) == (True, True), spent


@pytest.mark.parametrize("implementation", ["numpy", "torch", Adam, FullAdam])
def test_the_default_depth_builds_at_most_250_optimizers_in_a_dtype(implementation, spent):
    assert adam_conformance.check(implementation).verdict == "conforms"
    assert spent["constructions"] <= 2 * 250


def test_the_quick_depth_catches_nine_in_ten_of_the_faults_that_it_can(monkeypatch):
    monkeypatch.setattr(survey, "_MOST_SHRUNK_QUICKLY", 0)  # only the verdict matters here
    monkeypatch.setattr(gate, "_describe", lambda *args: None)

    def is_caught(adapter):
        own = gate.Gate(adapter, Options(depth="quick", dtypes=adapter.wrong_in[:1]))
        return any(own.run(id).status == "failed" for id in own.ids)

    caught = [is_caught(adapter) for name, adapter in BROKEN.items() if name not in LATE]
    assert f"{sum(caught)} of the {len(caught)} faults" in (ROOT / "docs/kernels.md").read_text("utf-8")
    assert sum(caught) >= 0.9 * len(caught)


@pytest.mark.parametrize("name", list(CORRECT)[::4])
def test_the_quick_depth_raises_no_false_alarm(name):
    assert failed(adam_conformance.check(CORRECT[name], depth="quick")) == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [("EpsHat", "eps-hat"), ("GradientTransposeIgnored", "transposed"), ("ResumeDropsCount", "loaded")],
)
def test_a_quick_failure_explains_itself(name, cause):
    assert cause in adam_conformance.check(BROKEN[name], depth="quick", dtypes=["float32"]).findings[0].summary


def test_a_run_that_lasts_shows_its_progress(monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_AFTER", -1.0)
    (trail := Trail()).progress = progress.Progress((lines := []).append)
    gate.Gate("numpy", Options(), trail).run("float32/update/first-step")
    assert lines == ["adam-conformance: after 0 s, call 1 is in loading"]


@pytest.mark.parametrize("is_alike", [True, False], ids=["scenarios", "golden cases"])
def test_a_fault_that_only_a_shared_run_meets_is_no_pass(is_alike):
    class WrongInTheTenthGroup(FullAdam):
        earlier = ()

        def add_group(self, params, *, lr, **settings):
            self.earlier += (settings,)
            is_wrong = len(self.earlier) == 9 and (settings == self.earlier[0]) == is_alike
            super().add_group(params, lr=lr * (2 if is_wrong else 1), **settings)

    report = adam_conformance.check(WrongInTheTenthGroup, dtypes=["float32"])
    assert (report.verdict, any("many groups" in problem for problem in report.problems)) == ("fails", not is_alike)


def test_a_refused_layout_hides_no_misread_one_in_the_same_run():
    class RefusesOneAndMisreadsAnother(FullAdam):
        def step_tensor(self, s, grad, param):
            if grad is not None and min(grad.strides, default=0) < 0:
                raise ValueError("reversed gradients are not supported")
            return super().step_tensor(s, grad, param) * (2 if min(param.strides, default=0) < 0 else 1)

    report = adam_conformance.check(RefusesOneAndMisreadsAnother, dtypes=["float32"])
    assert [result.id for result in report.with_status("failed")] == ["float32/layouts/parameter"]
