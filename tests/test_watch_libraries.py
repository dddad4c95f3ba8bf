"""`watch` where people train, each against the real library."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch

from adam_conformance import InputError, WatchWarning, watch
from training_run import Run


def assert_audited(watcher, steps):
    report = watcher.report()
    assert (report.ok, report.not_checked, report.steps, report.checked_steps) == (True, [], steps, steps), str(report)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_compiled_step_is_checked_and_compiled_no_more_often(dtype):
    def graphs(watching):
        torch.compiler.reset()
        compiled, run = [], Run(partial(torch.optim.AdamW, lr=0.01), dtype)
        if not watching:
            run.watcher.close()
        run.train(
            12, step=torch.compile(run.optimizer.step, backend=lambda graph, inputs: compiled.append(graph) or graph)
        )
        return len(compiled), run

    count, run = graphs(True)
    assert_audited(run.watcher, 12)
    assert 0 < count == graphs(False)[0]


def test_accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), torch.nn.Linear(8, 1)
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters()))
    watcher = watch(optimizer, names=model.named_parameters())
    for _ in range(10):
        with accelerator.accumulate(model):
            accelerator.backward(model(torch.randn(4, 8)).square().mean())
            optimizer.step()
            optimizer.zero_grad()
    assert_audited(watcher, 5)


def test_the_transformers_trainer_with_a_resume(tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

    class Watching(TrainerCallback):
        def on_train_begin(self, args, state, control, model, optimizer, **others):
            self.watcher = watch(optimizer, names=model.named_parameters(), journal=tmp_path / "journal")

    def train(**resuming):
        model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2))
        data = [dict.fromkeys(("input_ids", "labels"), row) for row in torch.randint(50, (64, 8))]
        arguments = TrainingArguments(
            tmp_path, max_steps=8, save_steps=4, warmup_steps=2, weight_decay=0.1, use_cpu=True, report_to=[]
        )
        Trainer(model, arguments, train_dataset=data, callbacks=[callback := Watching()]).train(**resuming)
        return callback.watcher

    assert_audited(train(), 8)
    assert_audited(train(resume_from_checkpoint=str(tmp_path / "checkpoint-4")), 4)
    (tmp_path / "checkpoint-4/optimizer.pt").unlink()
    with pytest.warns(WatchWarning, match="saved at step 4, but the optimizer's state is empty"):
        train(resume_from_checkpoint=str(tmp_path / "checkpoint-4"))


def test_lightning(tmp_path):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 1)

        def training_step(self, batch):
            return self.layer(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

        def on_train_start(self):
            self.watcher = watch(self.optimizers(), names=self.named_parameters())

    trainer = lightning.Trainer(
        max_steps=6, accelerator="cpu", gradient_clip_val=0.1, logger=False, default_root_dir=tmp_path
    )
    trainer.fit(module := Module(), torch.utils.data.DataLoader(torch.randn(40, 8), batch_size=4))
    assert_audited(module.watcher, 6)


def test_lookahead():
    from pytorch_optimizer import Lookahead

    assert_audited(Run(lambda params: Lookahead(torch.optim.AdamW(params), k=3)).train(10).watcher, 10)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("name", "options"), [("AdamW", {}), ("AdamW", {"foreach": True, "decouple_lr": True}), ("Adam", {})]
)
def test_optimi(name, options, dtype):
    import optimi

    run = Run(partial(getattr(optimi, name), lr=0.02, weight_decay=0.01, **options), dtype).train(30)
    run.assert_sound(3)
    run.optimizer.param_groups[0]["step"].zero_()
    assert "t was reset" in run.train(1).fault().cause


def test_zero_and_fsdp2_on_two_processes(tmp_path):
    script, environment = Path(__file__).with_name("sharded_run.py"), os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, script, str(rank), tmp_path], env=environment) for rank in range(2)]
    try:
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


SETTINGS = {"lr": optax.cosine_decay_schedule(0.01, 20), "weight_decay": 0.1}


def adamw(**changes):
    return optax.adamw(SETTINGS["lr"], **{"weight_decay": 0.1} | changes)


def train_with(
    transformation, steps=10, meddle=lambda step, grads, state: (grads, state), dtype=jnp.float32, start=None
):
    @jax.jit
    def step(params, state, grads):
        updates, state = transformation.update(grads, state, params)
        return optax.apply_updates(params, updates), state

    params = {"bias": jnp.zeros(3, dtype), "table": jax.random.normal(jax.random.key(0), (500, 8), dtype) / 16}
    params, state = start or (params, transformation.init(params))
    for number in range(1, steps + 1):
        grads = jax.tree.map(lambda p, number=number: jnp.sin(p * 50 + number), params)
        grads, state = meddle(number, grads, state)
        params, state = step(params, state, grads)
    return params, state


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_optax_under_jit_and_in_a_chain_gives_the_same_bits(dtype):
    def chained(inner):
        return train_with(optax.chain(optax.clip_by_global_norm(1.0), inner, optax.scale(0.5)), dtype=dtype)

    mask = {"bias": False, "table": True}
    watcher = watch(adamw(mask=mask), decay_mask=mask, **SETTINGS)
    assert jax.tree.all(jax.tree.map(np.array_equal, chained(watcher), chained(adamw(mask=mask))))
    assert_audited(watcher, 10)


@pytest.mark.filterwarnings("ignore::adam_conformance.WatchWarning")
def test_optax_samples_a_row_that_is_hit():
    def one_row(step, grads, state):
        return grads | {"table": jnp.zeros_like(grads["table"]).at[step * 37].set(1.0)}, state

    def doubled(updates, params):
        return jax.tree.map(lambda u: u * (1 + (jnp.abs(u) > 1e-3) * (u.ndim == 2)), updates)

    train_with(watcher := watch(optax.chain(adamw(), optax.stateless(doubled)), elements=2, **SETTINGS), 1, one_row)
    assert [record.name for record in watcher.report().wrong] == ["['table']"]


def test_optax_under_accumulation():
    train_with(optax.MultiSteps(watcher := watch(adamw(), **SETTINGS), 3), 9)
    assert_audited(watcher, 9)


@pytest.mark.filterwarnings("ignore::adam_conformance.WatchWarning")
@pytest.mark.parametrize(
    ("inner", "meddle", "expected"),
    [
        (adamw(nesterov=True), lambda g, s: (g, s), "['table'] is wrong at step 1"),
        (
            adamw(),
            lambda g, s: (g | {"table": g["table"].at[77, 3].set(jnp.nan)}, s),
            "step 5: at [77, 3], the weight is NaN",
        ),
        (adamw(), lambda g, s: (g, jax.tree.map(jnp.zeros_like, s)), "its state was cleared after step 4"),
    ],
)
def test_optax_faults(inner, meddle, expected):
    watcher = watch(inner, **SETTINGS)
    train_with(watcher, meddle=lambda step, grads, state: meddle(grads, state) if step == 5 else (grads, state))
    assert [expected in str(fault) for fault in watcher.report().faults] == [True]


@pytest.mark.filterwarnings("ignore::adam_conformance.WatchWarning")
def test_optax_with_a_journal(tmp_path):
    first, right, wrong = (partial(watch, adamw(), journal=tmp_path / "journal", **SETTINGS) for _ in range(3))
    params, state = train_with(watcher := first())
    watcher.saved(params, state)
    train_with(watcher := right(), start=(params, state))
    assert_audited(watcher, 10)
    train_with(watcher := wrong(), start=(params, adamw().init(params)))
    assert [fault.kind for fault in watcher.report().faults] == ["wrong-resume"]


def test_optax_needs_its_settings_and_an_adam():
    with pytest.raises(InputError, match="give watch lr="):
        watch(adamw())
    with pytest.raises(InputError, match="0 states with count, mu and nu"):
        watch(optax.sgd(0.1), lr=0.1, weight_decay=0).init(jnp.zeros(1))
