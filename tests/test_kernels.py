"""Bare functions of one tensor."""

import json
import os
import re

import jax
import numpy as np
import pytest
import torch

import adam_conformance
from support import ROOT, causes, check_without, failed, run_pytest
from zoo import Adam

FLOAT32 = {"dtypes": ["float32"]}


def stepped(p, g, m, v, t, lr, beta1, beta2, eps, weight_decay):
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
    return p - lr * (m / (1 - beta1**t) / ((v / (1 - beta2**t)) ** 0.5 + eps)) - lr * weight_decay * p, m, v


def in_place(lr, betas, /, exp_avg_sq, exp_avg, grad, param, *, step, epsilon, wd, flavour="plain"):
    param[...], exp_avg[...], exp_avg_sq[...] = stepped(param, grad, exp_avg, exp_avg_sq, step, lr, *betas, epsilon, wd)


def on_torch(p: "torch.Tensor", g, m, v, t, lr, betas, eps, weight_decay):
    for tensor, new in zip((p, m, v), stepped(p, g, m, v, t, lr, *betas, eps, weight_decay), strict=True):
        tensor.copy_(new)


@jax.jit
def jitted(p, g, m, v, *coefficients):
    lr, beta1, weight1, beta2, weight2, first, second, eps, decay = coefficients
    m, v = beta1 * m + weight1 * g, beta2 * v + weight2 * g * g
    return p - lr * (m / first) / ((v / second) ** 0.5 + eps) - decay * p, m, v


def on_jax(p: jax.Array, g, m, v, t, lr, b1, b2, eps, weight_decay):
    assert isinstance(p, jax.Array)
    return jitted(p, g, m, v, lr, b1, 1 - b1, b2, 1 - b2, 1 - b1**t, 1 - b2**t, eps, lr * weight_decay)


@pytest.mark.parametrize("kernel", [stepped, in_place, on_torch, on_jax])
def test_a_right_kernel_gets_layouts_jumps_and_exposed_state(kernel):
    report = adam_conformance.check(kernel, **FLOAT32 if kernel is on_jax else {})
    passed = {result.name for result in report.with_status("passed")}
    assert (failed(report), report.verdict) == ([], "conforms")
    assert {"moments/exposed-state", "step-count/jump-to-9999999", "groups/own-settings"} <= passed
    assert ("layouts/gradient" in passed) == (kernel is not on_jax)


def test_the_kind_of_array_can_be_overridden():
    def unannotated(p, g, m, v, t, lr, betas, eps, weight_decay):
        on_torch(p, g, m, v, t, lr, betas, eps, weight_decay)

    assert not adam_conformance.check(unannotated, depth="quick", **FLOAT32)
    assert adam_conformance.check(unannotated, depth="quick", arrays="torch", **FLOAT32)


def reads_with_the_parameters_strides(p, g, m, v, t, lr, betas, eps, weight_decay):
    g = np.lib.stride_tricks.as_strided(g, strides=p.strides) if p.T.flags.c_contiguous and g.flags.c_contiguous else g
    return stepped(p, g, m, v, t, lr, *betas, eps, weight_decay)


def overruns_v(p, g, m, v, t, lr, betas, eps, weight_decay):
    np.lib.stride_tricks.as_strided(v, (-(-v.size // 16) * 16,), (v.itemsize,))[v.size :] = 0
    return stepped(p, g, m, v, t, lr, *betas, eps, weight_decay)


def counts_from_zero(p, g, m, v, t, lr, betas, eps, weight_decay):
    return stepped(p, g, m, v, t + 1, lr, *betas, eps, weight_decay)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (reads_with_the_parameters_strides, "layout"),
        (overruns_v, "writes-outside"),
        (counts_from_zero, "counter-off-by-one"),
    ],
)
def test_a_wrong_kernel_is_explained(kernel, cause):
    assert causes(check_without(kernel, **FLOAT32)) == [cause]


def test_what_cannot_be_matched_is_named():
    def odd(p, g, m, velocity, t, lr, betas, eps, weight_decay): ...

    with pytest.raises(adam_conformance.InputError, match=r"'velocity' cannot be matched.*exp_avg_sq"):
        adam_conformance.check(odd)
    with pytest.raises(adam_conformance.InputError, match="no option 'flavor'"):
        adam_conformance.check(in_place, options={"flavor": 1})

    def only_theta(p, g, m, v, t, lr, betas, eps, weight_decay):
        return p

    assert "must return nothing, or θ, m and v" in failed(adam_conformance.check(only_theta, **FLOAT32))[0]


def test_a_built_in_epsilon_needs_no_argument():
    def built_in(p, g, m, v, t, lr, betas, weight_decay):
        return stepped(p, g, m, v, t, lr, *betas, 1e-8, weight_decay)

    assert check_without(built_in, fixed_eps=1e-8, **FLOAT32).verdict == "partial"


def test_the_triton_example(tmp_path):
    """On a GPU where there is one, and otherwise in the interpreter."""
    on_gpu = torch.cuda.is_available()
    args = [f"--impl={ROOT}/examples/triton_adamw.py:adamw", "--adam-device=cuda" if on_gpu else "--adam-depth=quick"]
    env = os.environ | {"TRITON_INTERPRET": str(int(not on_gpu))}
    status, output = run_pytest(tmp_path, *args, "--adam-report=r.json", env=env)
    checks = json.loads((tmp_path / "r.json").read_text())["checks"]
    assert status == 0, output
    assert [check["status"] for check in checks if re.search("layouts|exposed", check["id"])] == ["passed"] * 4


def test_a_factory_with_a_setting_named_like_a_moment_is_no_kernel():
    def factory(params, *, lr, betas, eps, weight_decay, nu=1.0):
        return Adam(params, lr=lr * nu, betas=betas, eps=eps, weight_decay=weight_decay)

    assert failed(check_without(factory, depth="quick", **FLOAT32)) == []
