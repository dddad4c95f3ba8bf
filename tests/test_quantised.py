"""Quantised state: the zoo's designs and faults, the two libraries, and `assert_step` and `watch` on them."""

import re
import warnings
from contextlib import closing

import bitsandbytes.optim
import numpy as np
import pytest
import torch
import torchao.optim

import adam_conformance
from adam_conformance.adapters.torch_quantised import dequantised
from adam_conformance.reports import write_report
from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options
from adam_conformance.scenarios import covering, survey
from support import causes, check_without, failed
from zoo import FullAdam
from zoo.quantised import BROKEN, RIGHT, Base

# The clause that each kind of fault must fail. A wrong step is blamed on the size from which tensors are quantised.
CLAUSES = {"step": "shapes", "quantiser": "quantised-state", "checkpoint": "resume"}


@pytest.fixture
def quantised_checks(monkeypatch):
    """The probe and the scenarios that are made for it. Whole gates run below, on fewer optimizers."""
    monkeypatch.setattr(covering, "load", lambda name: [])
    monkeypatch.setattr(survey, "sweeps", lambda samples_shapes: [])

    def run(implementation, more="first-step$"):
        with closing(Gate(implementation, Options(precision="quantized"))) as gate:
            ids = [id for id in gate.ids if re.search(f"quantised|resume/same|{more}", id)]
            return gate.report([gate.run(id) for id in ids])

    return run


def statuses(report, clause):
    return {result.status for result in report.results if result.clause == clause}


def advisories(report):
    return {r.name.partition("/")[2]: r.message for r in report.with_status("advisory") if "quantised" in r.clause}


@pytest.mark.parametrize("name", RIGHT)
def test_right_designs(name, quantised_checks):
    report = quantised_checks(RIGHT[name])
    assert (failed(report), report.errors) == ([], [])
    assert statuses(report, "quantised-state") == {"passed", *["not checked"] * (name == "Stochastic")}


@pytest.mark.parametrize("name", BROKEN)
def test_broken(name, quantised_checks):
    report = quantised_checks(BROKEN[name], *["shapes/blocks"] * (BROKEN[name].fault == "step"))
    assert CLAUSES[BROKEN[name].fault] in {result.clause for result in report.with_status("failed")}
    assert (bool(report.findings), report.problems, report.errors) == (True, [], [])


def test_the_probe_assumes_nothing(quantised_checks):
    class Odd(RIGHT["Linear4Bit"], block=96, smallest=5000):
        pass

    del RIGHT["Odd"]
    notes = " ".join(quantised_checks(Odd).notes)
    assert re.search(r"m has 15 codes.* blocks of 96.* v has 16 codes.* size is 5,000", notes)


def test_a_dialect_is_named_where_every_tensor_is_quantised():
    class EpsHat(RIGHT["EverySize"], overrides=BROKEN["EpsBeforeCorrection"].overrides):
        pass

    del RIGHT["EpsHat"]
    skipped = ("long-run", "steady-run", "million")
    assert check_without(EpsHat, skipped, precision="quantised").dialect == ["eps-hat"]
    assert failed(check_without(EpsHat, ("million",), precision="quantised", dialect="eps-hat")) == []


def test_a_path_that_is_never_reached_does_not_pass(quantised_checks):
    report = quantised_checks(FullAdam)
    assert (report.ok, causes(report), "passed" in statuses(report, "quantised-state")) == (
        False,
        ["never-quantised"],
        False,
    )


def test_hidden_state_cannot_be_judged():
    hidden = type("Hidden", (FullAdam,), {"get_state": None})
    assert "get_state" in failed(adam_conformance.check(hidden, precision="quantised"))[0]


class Simulates(torch.optim.AdamW):
    @torch.no_grad()
    def step(self, closure=None):
        super().step()
        for m in (state["exp_avg"] for state in self.state.values() if state and state["exp_avg"].numel() >= 1024):
            scale = m.abs().max().clamp_min(1e-30) / 127
            m.copy_((m / scale).round() * scale)


def test_a_simulation_in_plain_tensors_needs_no_adapter(quantised_checks):
    report = quantised_checks(Simulates)
    assert (failed(report), statuses(report, "quantised-state")) == ([], {"passed"})
    assert "one scale for the whole tensor" in " ".join(report.notes)


def test_bitsandbytes_conforms_and_its_book_is_plotted(tmp_path):
    report = adam_conformance.check(bitsandbytes.optim.AdamW8bit, precision="quantised")
    assert (failed(report), report.verdict, list(advisories(report))) == ([], "conforms", ["zero-not-kept"])
    write_report(report, tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text("utf-8").count("codes of ") == 4  # a caption and a label for each moment


@pytest.mark.parametrize(
    ("name", "hazards"),
    [
        ("AdamW8bit", {"v-rounds-to-zero", "clamped-scale"}),
        ("AdamW4bit", {"zero-not-kept", "clamped-scale"}),
        ("AdamWFp8", {"v-rounds-to-zero", "clamped-scale"}),
    ],
)
def test_torchao(name, hazards, quantised_checks):
    report = quantised_checks(getattr(torchao.optim, name))
    assert (failed(report), statuses(report, "quantised-state"), set(advisories(report))) == ([], {"passed"}, hazards)


@pytest.mark.parametrize("implementation", [Base, bitsandbytes.optim.AdamW8bit])
def test_without_the_declaration_it_is_told_what_to_declare(implementation):
    report = check_without(implementation, dtypes=["float32"])
    assert (report.ok, "--adam-precision=quantised" in report.findings[0].advice) == (False, True)


LIBRARIES = [bitsandbytes.optim.AdamW8bit, torchao.optim.AdamW8bit, torchao.optim.AdamW4bit, torchao.optim.AdamWFp8]


@pytest.mark.parametrize("kind", LIBRARIES)
@pytest.mark.parametrize("wrong", [False, True])
def test_watch_reads_the_codes(kind, wrong):
    generator, param = torch.Generator().manual_seed(0), torch.nn.Parameter(torch.zeros(64, 128))
    with torch.compiler.set_stance("force_eager"):
        optimizer = kind([param], lr=0.125, weight_decay=0.125)
        optimizer.register_step_post_hook(lambda *_: param.data.mul_(1 + 1e-3 * wrong))
        watcher = adam_conformance.watch(optimizer)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(4):
                param.grad = torch.randn(param.shape, generator=generator)
                optimizer.step()
    assert any(issubclass(each.category, adam_conformance.WatchWarning) for each in caught) == wrong
    assert wrong or "none wrong" in str(watcher.report())


def test_assert_step_judges_theta_from_dequantised_state():
    generator, param = torch.Generator().manual_seed(0), torch.nn.Parameter(torch.zeros(5000))
    optimizer, states = bitsandbytes.optim.AdamW8bit([param], lr=0.125, weight_decay=0.0), []
    for _ in range(2):
        param.grad = torch.randn(param.shape, generator=generator)
        optimizer.step()
        m, v = (dequantised(optimizer.state[param], key).numpy() for key in ("state1", "state2"))
        states.append({"params": param.detach().numpy().copy(), "m": m, "v": v})
    settings = {"t": 2, "lr": 0.125, "precision": "quantised"}
    assert adam_conformance.assert_step(*states, param.grad, **settings).conclusive > 4900
    with pytest.raises(AssertionError):
        adam_conformance.assert_step(
            states[0], {"params": states[1]["params"] * np.float32(1.001)}, param.grad, **settings
        )
