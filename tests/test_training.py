"""What a trainer brings to an optimizer: checkpoints, a loss scaler, dtypes, accumulation and factories."""

import pytest
import torch

from adam_conformance.adapters.numpy_adamw import NumpyAdamW
from adam_oracle.errors import InputError
from support import failed
from zoo.training import all_pairs
from zoo.training.base import Base
from zoo.training.registry import run_checks

PAIRS = {name: pair for name, pair in all_pairs().items() if "ranks" not in pair.keywords}
FLOAT32 = {"dtypes": ["float32"]}
MIXED = {"dtypes": ["float32", "bfloat16"]}


@pytest.mark.parametrize("name", PAIRS)
def test_broken(name):
    PAIRS[name].assert_found()


@pytest.mark.parametrize("name", PAIRS)
def test_twin(name):
    PAIRS[name].assert_twin_passes()


def test_torchs_distributed_checkpoint_takes_a_step_of_its_own():
    report = run_checks("torch", "*/resume/before-the-first-step", checkpoint="distributed", **FLOAT32)
    assert [result.status for result in report.results] == ["failed"]
    assert "t is 1 after a save at step 0" in report.findings[0].summary


def test_torch_in_bfloat16_is_advised_against_settings_as_tensors():
    (result,) = run_checks("torch", "*/tensor-settings/*", dtypes=["bfloat16"]).results
    assert result.status == "advisory"
    assert "as tensors" in result.message


class RefusesMixedDtypes(Base):
    def add_param_group(self, param_group):
        super().add_param_group(param_group)
        if len({p.dtype for p in self.param_groups[-1]["params"]}) > 1:
            raise ValueError("a group must have one dtype")


class RefusesEmptyGroups(Base):
    def add_param_group(self, param_group):
        super().add_param_group(param_group)
        if not self.param_groups[-1]["params"]:
            raise ValueError("a group must have a tensor")


class TripsOverEmptyGroups(Base):
    def run(self):
        self.devices = [group["params"][0].device for group in self.param_groups]
        super().run()


@pytest.mark.parametrize(
    ("optimizer", "check", "keywords", "reason"),
    [
        (RefusesMixedDtypes, "float32/dtypes/mixed", MIXED, "a group must have one dtype"),
        (RefusesEmptyGroups, "float32/groups/empty", FLOAT32, "a group must have a tensor"),
    ],
)
def test_a_clear_refusal_is_not_checked(optimizer, check, keywords, reason):
    report = run_checks(optimizer, check, "float32/groups/own-settings", **keywords)
    (refused,) = report.with_status("not checked")
    assert refused.id == check
    assert reason in refused.message
    assert failed(report) == []


def test_tripping_over_an_empty_group_is_no_refusal():
    (result,) = run_checks(TripsOverEmptyGroups, "*/groups/empty", **FLOAT32).results
    assert result.status == "failed"
    assert "IndexError" in result.message


def test_a_factory_may_return_a_numpy_adapter_while_torch_is_imported():
    def factory(params, *, lr, betas, eps, weight_decay):
        return NumpyAdamW(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    report = run_checks(factory, "*/update/*", "*/resume/same-settings", **FLOAT32)
    assert (failed(report), report.errors) == ([], [])
    assert {"float32/update/search", "float32/resume/same-settings"} <= {r.id for r in report.with_status("passed")}
    assert "torch" not in report.versions


def test_a_run_leaves_torchs_default_dtype_and_random_state():
    """These checks set the one and seed the other."""
    pair, before = PAIRS["SeededFromEntropy"], torch.get_default_dtype()
    with torch.random.fork_rng([]):
        state = torch.manual_seed(77).get_state()
        torch.set_default_dtype(torch.float64)
        try:
            report = run_checks(pair.twin, "*/dtypes/global-default", "*/rounding-noise/*", **pair.keywords)
            assert torch.get_default_dtype() == torch.float64
        finally:
            torch.set_default_dtype(before)
        assert torch.equal(torch.get_rng_state(), state)
    assert [result.status for result in report.results] == ["passed"] * 3


class TakesNoModel:
    def save(self, optimizer, folder):
        pass

    def load(self, optimizer, folder):
        pass


@pytest.mark.parametrize(
    ("implementation", "keywords", "message"),
    [
        ("numpy", {"checkpoint": "distributed"}, "for torch optimizers only"),
        ("torch", {"checkpoint": TakesNoModel}, r"save\(model, optimizer, folder\)"),
        ("torch", {"ranks": 0}, "ranks must be a whole number"),
    ],
)
def test_wrong_usage(implementation, keywords, message):
    with pytest.raises(InputError, match=message):
        run_checks(implementation, **keywords)
