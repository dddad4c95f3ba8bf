"""Calls in one process: the oracle, `assert_step` and `watch`."""

import tracemalloc
import warnings
from collections.abc import Iterator

import numpy as np
import torch
from timing import Row, best_times, medians
from torch import Tensor, nn

from adam_conformance import assert_step, load_adapter, watch
from adam_oracle import Adam

State = dict[str, Tensor]


def _oracle(size: int) -> Row:
    grads, params = np.random.default_rng(0).standard_normal((2, size))
    exact, plain = Adam(), load_adapter("numpy")([params], lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0)
    times = medians(lambda: exact.step(grads, params), lambda: plain.step([grads], [params]), 5)
    return Row(f"the oracle, {size:,} elements", "a float64 NumPy step", *times)


def _torch_step(before: State, grads: Tensor, dtype: torch.dtype) -> State:
    param, m, v = (before[name].to(dtype, copy=True) for name in ("params", "m", "v"))
    param.grad = grads.to(dtype)
    optimizer = torch.optim.AdamW([param], weight_decay=0.01)
    optimizer.state[param] = {"step": torch.tensor(9.0), "exp_avg": m, "exp_avg_sq": v}
    optimizer.step()
    return {"params": param, "m": m, "v": v}


def _assert_step(rows: int, columns: int, dtype: torch.dtype, transposed: bool, goal: str, rounds: int) -> Row:
    params, m, v, grads = (torch.empty(rows, columns, dtype=dtype).normal_(std=0.05) for _ in range(4))
    before = {"params": params, "m": m, "v": v.square_()}
    if transposed:
        before, grads = {name: tensor.t() for name, tensor in before.items()}, grads.t()
    after = _torch_step(before, grads, dtype)

    def ours() -> None:
        assert_step(before, after, grads, t=10, weight_decay=0.01, min_proved=0.5 if dtype is torch.float32 else 0)

    def usual() -> None:
        # In slices of 20 million elements, beyond which it would not fit in memory.
        stride = max(20_000_000 // grads.shape[1], 1)
        for part in (slice(start, start + stride) for start in range(0, len(grads), stride)):
            due = _torch_step({name: tensor[part] for name, tensor in before.items()}, grads[part], torch.float64)
            for name, tensor in after.items():
                torch.testing.assert_close(tensor[part], due[name].to(dtype), rtol=0.05, atol=1e-3)

    times = best_times(ours, usual, rounds)
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    what = f"`assert_step`, {rows * columns:,} {str(dtype).removeprefix('torch.')}{', transposed' * transposed}"
    return Row(what, "float64 step and `assert_close`", *times, goal, f"{peak / 1e6:.0f} MB")


def _watch(width: int, depth: int, steps: int) -> Row:
    model = nn.Sequential(*(layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.Tanh())))
    watched, plain = (torch.optim.AdamW(model.parameters()) for _ in range(2))
    watcher = watch(watched)

    def train(optimizer: torch.optim.Optimizer) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            (model(torch.randn(64, width)) - 0.5).square().mean().backward()
            optimizer.step()

    times = medians(lambda: train(watched), lambda: train(plain), 9)
    assert watcher.report().ok
    size = sum(param.numel() for param in model.parameters())
    return Row(f"{steps} steps under `watch`, {size:,} parameters", "the same, unwatched", *times)


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "the decay was not proved")
    yield from map(_oracle, (10, 10_000))
    yield _assert_step(1, 10, torch.float32, False, "< 1 ms", 501)
    yield _assert_step(4000, 5000, torch.float32, False, "≤ 0.2×", 9)
    yield _assert_step(4000, 5000, torch.bfloat16, True, "", 3)
    yield _assert_step(40_000, 5000, torch.bfloat16, False, "< 200 MB", 1)
    yield _watch(64, 3, 1000)
    yield _watch(1024, 8, 10)
