import tracemalloc

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch

from adam_conformance import InputError, assert_step
from adam_oracle.formats import BFLOAT16
from zoo import BROKEN, CORRECT, Adam
from zoo.dialects import speaking

SETTINGS = {"lr": 0.01, "betas": (0.9, 0.99), "eps": 1e-3, "weight_decay": 0.1}


def stepped(adapter=Adam, shape=(1000,), dtype=np.float32, settings=SETTINGS):
    """Step 10 of an optimizer from the zoo, from a random state."""
    random = np.random.default_rng(0)
    params, m, v, grads = (np.asarray(random.standard_normal(shape) / 8).astype(dtype) for _ in range(4))
    before = {"params": params, "m": m, "v": np.abs(v)}
    optimizer = adapter([params], **settings)
    (slot,) = optimizer.slots
    slot.t, slot.m, slot.v = 9, m.copy(), np.abs(v)
    (result,) = optimizer.step([grads], [params.copy()])
    return before, {"params": result, "m": slot.m, "v": slot.v}, grads


@pytest.mark.parametrize("dtype", [np.float32, np.float64, BFLOAT16.dtype])
@pytest.mark.parametrize(
    "name", ["Textbook", "FusedLerp", "FoldedStepSize", "Reciprocals", "RoundedBetas", "DecayInBracket"]
)
def test_correct_steps_pass(name, dtype):
    summary = assert_step(*stepped(CORRECT[name], dtype=dtype), t=10, **SETTINGS)
    assert (summary.elements, summary.conclusive > 300, summary.outside_domain) == (1000, True, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
def test_torch_tensors_with_amsgrad(dtype):
    torch.manual_seed(0)
    param = torch.nn.Parameter(torch.randn(30, 40).to(dtype).t() / 8)
    optimizer = torch.optim.AdamW([param], amsgrad=True, **SETTINGS | {"eps": 0.1})

    def state():
        names = {"m": "exp_avg", "v": "exp_avg_sq", "v_max": "max_exp_avg_sq"}
        return {"params": param} | {ours: optimizer.state[param][theirs] for ours, theirs in names.items()}

    for t in range(1, 4):
        before = {name: tensor.clone() for name, tensor in state().items()} if t > 1 else None
        param.grad = (1 + torch.rand(40, 30)).to(dtype) / t**4
        optimizer.step()
    arguments = {"t": optimizer.state[param]["step"], "dialect": ["amsgrad"], **SETTINGS | {"eps": 0.1}}
    assert assert_step(before, state(), param.grad, **arguments).conclusive > 300
    with pytest.raises(AssertionError, match="v_max is wrong"):
        assert_step(before, state() | {"v_max": state()["v_max"] / 2}, param.grad, **arguments)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_jax_arrays(dtype):
    params, grads = jnp.linspace(-0.1, 0.1, 50, dtype=dtype), jnp.linspace(1, 2, 50, dtype=dtype)
    optimizer = optax.adamw(0.01, 0.9, 0.99, 1e-3, weight_decay=0.1)
    updates, _ = optimizer.update(grads, optimizer.init(params), params)
    before = {"params": params, "m": params * 0, "v": params * 0}
    assert (
        assert_step(before, {"params": optax.apply_updates(params, updates)}, grads, t=1, **SETTINGS).conclusive == 50
    )


@pytest.mark.parametrize("shape", [(), (3, 300_001), (700, 1, 900)])
@pytest.mark.parametrize("wrong", [np.nan, 1.0])
def test_one_wrong_element_is_found_anywhere(shape, wrong):
    before, after, grads = stepped(shape=shape)
    index = tuple(size - 1 for size in shape)
    after["params"] = np.array(after["params"], order="F")
    after["params"][index] = wrong
    with pytest.raises(AssertionError) as caught:
        assert_step(before, after, grads, t=10, **SETTINGS)
    assert f"1 of {grads.size} elements are wrong, at {list(index)}." in str(caught.value)
    assert "confirmed in mpmath" in str(caught.value)


@pytest.mark.parametrize(
    ("adapter", "diagnosis"),
    [
        (speaking(["eps-hat"]), r"pass dialect=\['eps-hat'\]"),
        (speaking(["l2", "nesterov"]), r"pass dialect=\['l2', 'nesterov'\]"),
        (BROKEN["CorrectionOneStepAhead"], "off by one"),
        (BROKEN["DoesNothing"], "does nothing"),
        (BROKEN["SquaresMomentum"], "No one dialect or known fault"),
        (BROKEN["VectorTailSkipped"], "only the last 3 elements"),
    ],
)
def test_the_cause_is_named(adapter, diagnosis):
    before, after, grads = stepped(adapter, (1003,))
    with pytest.raises(AssertionError, match=diagnosis):
        assert_step(before, {"params": after["params"]}, grads, t=10, **SETTINGS)


def test_it_is_as_sharp_as_the_gate():
    settings = {"lr": 2.0**-10, "betas": (0.0, 0.75), "eps": 2.0**-27}
    zeros, grads = np.zeros(64, np.float32), np.linspace(1, 2, 64, dtype=np.float32) * np.float32(2.0**-50)
    (result,) = Adam([zeros], weight_decay=0.0, **settings).step([grads], [zeros])
    before = dict.fromkeys(("params", "m", "v"), zeros)
    assert assert_step(before, {"params": result}, grads, t=1, **settings).conclusive == 64
    with pytest.raises(AssertionError, match="constant relative error"):
        assert_step(before, {"params": result * np.float32(1 + 1e-6)}, grads, t=1, **settings)


def test_what_cannot_be_checked_is_counted_and_never_passes_alone():
    before, after, grads = stepped()
    grads[:7] = 1e30
    with pytest.warns(UserWarning, match="7 of 1000 elements are outside"):
        assert assert_step(before, after, grads, t=10, **SETTINGS).outside_domain == 7
    zeros, ones = np.zeros(9, BFLOAT16.dtype), np.ones(9, BFLOAT16.dtype)
    one_idle = np.array([0, *[1] * 8]).astype(BFLOAT16.dtype)
    for params, grads in ((ones, one_idle), (zeros, ones * np.nan), (zeros[:0], zeros[:0])):
        with pytest.raises(AssertionError, match="no element could be checked"):
            assert_step({"params": params, "m": params * 0, "v": params * 0}, {"params": params}, grads, t=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b, a, k: b.update(m=b["m"][:-1]), r"before\['m'\] has shape \(999,\)"),
        (lambda b, a, k: a.update(params=a["params"].astype(int)), "dtype int"),
        (lambda b, a, k: a.update(params=a["params"].astype(np.float16)), "dtype float16"),
        (lambda b, a, k: b.update(v=-b["v"]), "negative"),
        (lambda b, a, k: b.pop("v"), "before has no 'v'"),
        (lambda b, a, k: a.update(exp_avg=a["m"]), "would not be checked"),
        (lambda b, a, k: k.update(betas=0.9), "must be numbers"),
        (lambda b, a, k: b.update(params=[b["params"]]), "once for each tensor"),
        (lambda b, a, k: k.update(t=0), "counted from 1"),
        (lambda b, a, k: k.update(t=1.5), "whole number"),
        (lambda b, a, k: k.update(dialect=["amsgrad"]), "no 'v_max'"),
        (lambda b, a, k: k.update(betas=(0.9, 1)), "betas"),
    ],
)
def test_bad_input(change, message):
    (before, after, grads), keywords = stepped(), SETTINGS | {"t": 10}
    change(before, after, keywords)
    with pytest.raises(InputError, match=message):
        assert_step(before, after, grads, **keywords)


def test_memory_does_not_grow_with_the_tensors():
    def peak(rows):
        before, after, grads = stepped(shape=(1000,))
        sides = [{name: np.broadcast_to(x, (rows, 1000)).T for name, x in side.items()} for side in (before, after)]
        tracemalloc.start()
        assert_step(*sides, np.broadcast_to(grads, (rows, 1000)).T, t=10, **SETTINGS)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(20_000) < 100e6


@pytest.mark.parametrize("t", [jnp.int32(10), torch.tensor(10), torch.tensor(10.0), np.int8(10)])
def test_t_may_be_a_frameworks_counter(t):
    assert assert_step(*stepped(), t=t, **SETTINGS).conclusive


def test_a_missing_copy_is_not_blamed_on_the_optimizer():
    before, after, grads = stepped()
    with pytest.raises(AssertionError, match="same memory"):
        assert_step(before | {"params": after["params"]}, after, grads, t=10, **SETTINGS)
