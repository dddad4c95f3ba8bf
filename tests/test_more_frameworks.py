"""A share of the gate on the frameworks and modes that are too slow to run whole."""

import json
import os

import numpy as np
import torch

import adam_conformance
from support import run_pytest

QUICK = ("--adam-depth=quick", "--adam-dtype=float32", "--adam-report=r.json")
KERAS, MLX = "--impl=keras.optimizers:AdamW", "--impl=mlx.optimizers:AdamW"


def gate(folder, *args, **env):
    status, output = run_pytest(folder, *QUICK, *args, env=os.environ | env)
    report = json.loads((folder / "r.json").read_text())
    return status, sum(check["status"] == "passed" for check in report["checks"]), output


def test_keras_passes_in_its_dialect(tmp_path):
    status, passed, output = gate(tmp_path, KERAS, "--adam-dialect=eps-hat", KERAS_BACKEND="torch")
    assert (status, passed > 30) == (0, True), output


def test_mlx_passes_with_its_bias_correction_and_is_explained_without(tmp_path):
    status, passed, output = gate(tmp_path, MLX, "--adam-opt=bias_correction=True")
    assert (status, passed > 30) == (0, True), output
    status, _, output = gate(tmp_path, MLX)
    assert (status, "--adam-dialect=no-bias-correction" in output) == (1, True), output


def test_torch_is_really_compiled_and_steps_right(tool):
    tool("c++")
    compiling = []

    class Spy(torch.optim.AdamW):
        def step(self):
            compiling.append(torch.compiler.is_compiling())
            super().step()

    settings = {"lr": 0.25, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.5}
    theta, grad = np.random.default_rng(0).normal(size=(2, 79)).astype(np.float32)
    adapter = adam_conformance.load_adapter(Spy, compile=True)([theta.copy()], **settings)
    (after,) = adapter.step([grad.copy()], [theta.copy()])
    before = {"params": theta, "m": np.zeros_like(theta), "v": np.zeros_like(theta)}
    adam_conformance.assert_step(before, {"params": after}, grad, t=1, **settings)
    assert compiling == [True]
