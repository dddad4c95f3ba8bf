import tracemalloc
import warnings
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import optax
import pytest
import torch

from adam_conformance import InputError, assert_step
from adam_oracle.formats import BFLOAT16
from zoo import BROKEN, CORRECT, Adam
from zoo.dialects import speaking

pytestmark = pytest.mark.filterwarnings("ignore:the decay was not proved")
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
    summary = assert_step(*stepped(CORRECT[name], dtype=dtype), t=10, min_proved=0.3, **SETTINGS)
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
    arguments = {
        "t": optimizer.state[param]["step"],
        "dialect": ["amsgrad"],
        "min_proved": 0.25,
        **SETTINGS | {"eps": 0.1},
    }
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
    for params, grads in ((ones, one_idle), (zeros[:0], zeros[:0])):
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
        (lambda b, a, k: b.update(params=[b["params"]]), "the trees differ"),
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


@jax.tree_util.register_dataclass
@dataclass
class Layer:
    weight: object
    bias: object


def as_trees(tree, leaves):
    """One step's arguments for each leaf, as one step's arguments on trees."""
    before, after = (
        {name: tree(*(leaf[side][name] for leaf in leaves)) for name in leaves[0][side]} for side in (0, 1)
    )
    return before, after, tree(*(leaf[2] for leaf in leaves))


@pytest.mark.parametrize(
    ("tree", "path"),
    [
        (lambda a, b: [a, b], "[1]"),
        (lambda a, b: {"x": a, "y": {"z": (None, b)}}, "['y']['z'][1]"),
        (lambda a, b: {"layer": Layer(a, b)}, "['layer'].bias"),
    ],
)
def test_trees_are_judged_and_the_wrong_leaf_is_named(tree, path):
    assert assert_step(*as_trees(tree, [stepped(), stepped(shape=(3, 4))]), t=10, **SETTINGS).elements == 1012
    with pytest.raises(AssertionError) as caught:
        assert_step(*as_trees(tree, [stepped(), stepped(BROKEN["DoesNothing"])]), t=10, **SETTINGS)
    assert str(caught.value).startswith(f"In the leaf {path}: 1000 of 1000 elements are wrong")


def test_a_leaf_that_cannot_move_does_not_fail_its_tree():
    huge, zeros = np.full(8, 1e9, np.float32), np.zeros(8, np.float32)
    stuck = {"params": huge, "m": zeros, "v": zeros}, {"params": huge.copy()}, zeros + 1
    settings = SETTINGS | {"weight_decay": 0.0}
    before, after, grads = stepped(settings=settings)
    summary = assert_step(
        *as_trees(lambda *leaves: leaves, [(before, {"params": after["params"]}, grads), stuck]), t=10, **settings
    )
    assert (summary.conclusive, summary.inconclusive) == (1000, 8)


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16])
@pytest.mark.parametrize("size", [50, 600_000])
def test_mlx_arrays(dtype, size):
    from mlx.optimizers import AdamW

    params, grads = {"w": mx.linspace(-0.01, 0.01, size).astype(dtype)}, {"w": mx.linspace(1, 2, size).astype(dtype)}
    optimizer = AdamW(0.01, (0.5, 0.75), 1e-3, 0.1, bias_correction=True)
    zeros = {"w": params["w"] * 0}
    arguments = {"params": params, "m": zeros, "v": zeros}, {"params": optimizer.apply_gradients(grads, params)}, grads
    assert assert_step(*arguments, t=1, **SETTINGS | {"betas": (0.5, 0.75)}).conclusive == size
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_step(*arguments, t=1, **SETTINGS | {"lr": 0.02})


@pytest.mark.parametrize("size", [1000, 100_000])
def test_a_nan_gradient_must_show(size):
    before, after, grads = stepped(shape=(size,))
    grads[7] = np.nan
    with pytest.raises(
        AssertionError, match=r"1 of \d+ elements have a NaN gradient but a finite result, the first at \[7\]"
    ):
        assert_step(before, after, grads, t=10, **SETTINGS)
    for values in after.values():
        values[7] = np.nan
    with pytest.warns(UserWarning, match="outside the error model's domain"):
        assert assert_step(before, after, grads, t=10, **SETTINGS).outside_domain == 1


@pytest.mark.parametrize(("dtype", "narrower"), [(np.float32, BFLOAT16.dtype), (BFLOAT16.dtype, np.float16)])
def test_state_that_comes_back_narrower_fails(dtype, narrower):
    before, after, grads = stepped(dtype=dtype)
    with pytest.raises(AssertionError, match=r"v went in as \w+, but came back narrower"):
        assert_step(before, after | {"v": after["v"].astype(narrower)}, grads, t=10, **SETTINGS)


def test_state_that_comes_back_wider_passes():
    before, after, grads = stepped()
    assert assert_step(before, after | {"v": after["v"].astype(np.float64)}, grads, t=10, **SETTINGS).conclusive == 1000


def test_half_of_the_elements_must_be_proved():
    params, zeros, ones = np.array([0, 0, *[1e9] * 8], np.float32), np.zeros(10, np.float32), np.ones(10, np.float32)
    (result,) = Adam([params], lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0).step([ones], [params])
    arguments = {"params": params, "m": zeros, "v": zeros}, {"params": result}, ones
    with pytest.raises(AssertionError, match=r"(?s)only 2 of 10 elements were proved.*smaller parameters.*min_proved"):
        assert_step(*arguments, t=1)
    assert assert_step(*arguments, t=1, min_proved=0.2).conclusive == 2


@pytest.mark.parametrize("size", [1000, 100_000])
def test_decay_that_is_too_small_to_show_is_not_proved(size):
    def warned(decay):
        settings = SETTINGS | {"weight_decay": decay}
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert_step(*stepped(shape=(size,), settings=settings), t=10, **settings)
        return ["decay was not proved" in str(warning.message) for warning in caught]

    assert (warned(1e-7), warned(0.1), warned(0.0)) == ([True], [], [])


@pytest.mark.parametrize("shown", [("params",), ("params", "m", "v")])
@pytest.mark.parametrize(
    ("clip", "words"),
    [(lambda g: g * np.float32(0.037), "scaled by 0.037"), (lambda g: g.clip(-0.07, 0.07), "clipped to ±0.07")],
)
def test_clipped_gradients_are_pointed_out(clip, words, shown):
    class Clipping(Adam):
        def gradient(self, s, g, p):
            return clip(g)

    before, after, grads = stepped(Clipping)
    with pytest.raises(AssertionError, match=f"clipped gradients would explain it.*{words}"):
        assert_step(before, {name: after[name] for name in shown}, grads, t=10, **SETTINGS)
