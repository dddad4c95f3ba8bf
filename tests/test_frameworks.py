"""Real torch and real optax, with no adapter written."""

import functools

import jax
import numpy as np
import optax
import pytest
import torch

import adam_conformance
from adam_conformance.adapters import torch_optimizer
from adam_conformance.adapters.jax_constants import constant_result
from adam_conformance.adapters.torch_memory import MirroredMemory
from support import SLOW_CHECKS, causes, check_without, failed

FLOAT32 = {"dtypes": ["float32"]}


def statuses(report, clause):
    return {result.status for result in report.results if result.clause == clause}


@pytest.mark.parametrize(("name", "options"), [("numpy", {}), ("torch", {}), ("torch", {"foreach": True}), ("jax", {})])
def test_built_ins_conform(name, options):
    report = adam_conformance.check(name, options=options, dtypes=["float32", "float64", "bfloat16"])
    assert (failed(report), report.verdict) == ([], "conforms")
    for clause in ("moments", "zero-params", "zero-decay", "groups", "step-count"):
        assert statuses(report, clause) == {"passed"}
    assert statuses(report, "layouts") == {"not checked" if name == "jax" else "passed"}


def test_fused_torch_fails_on_layouts_alone():
    report = adam_conformance.check(
        "torch", options={"fused": True}, dtypes=["float32", "float64", "bfloat16", "float16"]
    )
    assert ({result.clause for result in report.with_status("failed")}, set(causes(report))) == (
        {"layouts"},
        {"layout"},
    )


def test_unfused_torch_gives_nan_in_float16():
    assert causes(check_without("torch", dtypes=["float16"])) == ["epsilon-underflows"]


def test_injected_hyperparameters_follow_a_schedule_but_fail_in_bfloat16():
    report = check_without(optax.inject_hyperparams(optax.adamw), dtypes=["float32", "bfloat16"])
    assert [(finding.id, finding.dtypes) for finding in report.findings] == [("narrowed-betas", ["bfloat16"])]


def eps_in_root(learning_rate, b1, b2, eps, weight_decay):
    return optax.adamw(learning_rate, b1, b2, eps=0.0, eps_root=eps, weight_decay=weight_decay)


@pytest.mark.parametrize(
    ("implementation", "options", "switches"),
    [
        (torch.optim.Adam, {}, ["l2"]),
        (functools.partial(torch.optim.AdamW, amsgrad=True), {}, ["amsgrad"]),
        ("torch", {"maximize": True}, ["maximize"]),
        ("jax", {"nesterov": True}, ["nesterov"]),
        (optax.amsgrad, {}, ["amsgrad-corrected", "no-decay"]),
        (eps_in_root, {}, ["eps-in-root"]),
    ],
)
def test_switches_mean_what_real_libraries_do(implementation, options, switches):
    skipped = ("shapes/sample", "shapes/hundred-tensors", "update/search", "groups/own-settings")
    assert check_without(implementation, skipped, options=options, **FLOAT32).dialect == switches
    assert failed(check_without(implementation, skipped, options=options, dialect=switches, **FLOAT32)) == []


def test_mu_dtype_needs_its_profile():
    options = {"options": {"mu_dtype": "bfloat16"}, **FLOAT32}
    assert not check_without("jax", **options).ok
    assert failed(check_without("jax", precision="m=bfloat16", **options)) == []


class StoresCorrectedMoments(torch.optim.Optimizer):
    """Right, but under torch's own key names it keeps m̂ and v̂."""

    def __init__(self, params, lr, betas, eps, weight_decay):
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                state = self.state[p]
                state["step"] = state.get("step", 0) + 1
                for key, beta, x in zip(("exp_avg", "exp_avg_sq"), group["betas"], (p.grad, p.grad**2), strict=True):
                    state.setdefault(key, torch.zeros_like(p)).lerp_(x, (1 - beta) / (1 - beta ** state["step"]))
                p.mul_(1 - group["lr"] * group["weight_decay"])
                p.addcdiv_(state["exp_avg"], state["exp_avg_sq"].sqrt() + group["eps"], value=-group["lr"])


def test_state_that_is_not_plain_makes_a_black_box():
    report = check_without(StoresCorrectedMoments, **FLOAT32)
    assert failed(report) == []
    assert "black box" in " ".join(report.notes)
    assert "moments/exposed-state" in [result.name for result in report.with_status("not checked")]


def test_a_factory_that_cannot_be_traced_runs_eagerly():
    def branching(learning_rate, b1, b2, eps, weight_decay):
        return optax.adamw(learning_rate, b1, b2, eps, weight_decay=weight_decay if weight_decay > 0 else 0.0)

    skipped = ("shapes/sample", "shapes/hundred-tensors", "update/search", "groups/own-settings")
    report = check_without(branching, skipped, **FLOAT32)
    assert (failed(report), "eagerly" in report.notes[0]) == ([], True)


@pytest.mark.parametrize(
    ("implementation", "options", "message"),
    [
        ("torch", {"options": {"fusd": True}}, "no option 'fusd'"),
        ("torch", {"options": {"lr": 1}}, "the suite chooses"),
        ("torch", {"device": "nonsense"}, "cannot use the device"),
        ("jax", {"device": "nonsense"}, "cannot use the device"),
        ("numpy", {"device": "cuda"}, "torch and JAX optimizers only"),
        (torch.optim.SGD, {}, "does not take betas"),
    ],
)
def test_wrong_usage(implementation, options, message):
    with pytest.raises(adam_conformance.InputError, match=message):
        adam_conformance.check(implementation, **options)


def test_groups_that_are_keyed_beta1_and_beta2_get_their_betas():
    assert statuses(check_without("optimi:AdamW", **FLOAT32), "groups") == {"passed"}


def test_state_that_is_kept_in_one_vector_is_read_and_set_under_jax_debug_nans():
    def flattened(learning_rate, b1, b2, eps, weight_decay):
        return optax.flatten(optax.adamw(learning_rate, b1, b2, eps, weight_decay=weight_decay))

    with jax.debug_nans(True):
        report = check_without(flattened, (*SLOW_CHECKS, "shapes/hundred-tensors"), **FLOAT32)
        assert jax.config.jax_debug_nans
    assert (failed(report), statuses(report, "moments"), statuses(report, "step-count")) == ([], {"passed"}, {"passed"})


class CountsOnTheGroup(StoresCorrectedMoments):
    """As apex does. Its groups are keyed beta1 and beta2."""

    def __init__(self, params, lr, betas, eps, weight_decay):
        defaults = {"lr": lr, "beta1": betas[0], "beta2": betas[1], "eps": eps, "weight_decay": weight_decay}
        torch.optim.Optimizer.__init__(self, params, defaults)

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            t = group["step"] = group.get("step", 0) + 1
            beta1, beta2 = group["beta1"], group["beta2"]
            for p in (p for p in group["params"] if p.grad is not None):
                m = self.state[p].setdefault("m", torch.zeros_like(p)).mul_(beta1).add_(p.grad, alpha=1 - beta1)
                v = self.state[p].setdefault("v", torch.zeros_like(p)).mul_(beta2).add_(p.grad**2, alpha=1 - beta2)
                p.mul_(1 - group["lr"] * group["weight_decay"])
                p.sub_(group["lr"] * (m / (1 - beta1**t)) / ((v / (1 - beta2**t)).sqrt() + group["eps"]))


def test_a_counter_on_the_group_is_found():
    report = check_without(CountsOnTheGroup, **FLOAT32)
    assert (failed(report), statuses(report, "step-count"), statuses(report, "groups")) == ([], {"passed"}, {"passed"})


class WritesPastItsView(torch.optim.AdamW):
    def step(self, closure=None):
        super().step()
        for p in (p for group in self.param_groups for p in group["params"] if p.stride() == (2,) and len(p) > 1):
            p.data.as_strided((1,), (1,), p.storage_offset() + 1).zero_()


@pytest.mark.parametrize(
    ("implementation", "options", "found"),
    [("torch", {}, set()), ("torch", {"fused": True}, {"layout"}), (WritesPastItsView, {}, {"writes-outside"})],
)
def test_layouts_are_rebuilt_in_a_devices_memory(monkeypatch, implementation, options, found):
    """A second copy in the CPU's memory takes the same path as a GPU's."""
    monkeypatch.setattr(torch_optimizer, "memory_on", MirroredMemory)
    report = check_without(implementation, options=options, **FLOAT32)
    assert (set(causes(report)), report.ok) == (found, not found)
    assert "not checked" not in statuses(report, "layouts") or found


def test_a_start_that_depends_on_its_arguments_is_no_constant():
    params = [np.ones((2, 3), np.float32)]
    filled = constant_result(lambda p: (jax.numpy.full_like(p[0], 0.5), jax.numpy.zeros((), "int32")), params)
    assert [(leaf.tolist(), leaf.dtype) for leaf in filled] == [([[0.5] * 3] * 2, "float32"), (0, "int32")]
    assert constant_result(lambda p: (jax.numpy.zeros_like(p[0]), p[0]), params) is None
    assert constant_result(lambda p, lr: jax.numpy.full_like(p[0], lr), params, 0.1) is None
