import warnings

import pytest
import torch

from adam_conformance import WatchWarning, watch


def train(make_optimizer, steps=12, dtype=torch.float32, scaler=None, closure=False, **watching):
    """A small model with two groups, a schedule and one tensor that gets no gradient."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 40), torch.nn.Dropout(0.1), torch.nn.Linear(40, 1)).to(dtype)
    model.unused = torch.nn.Parameter(torch.ones(3))
    groups = [{"params": model[0].parameters()}, {"params": [*model[2].parameters(), model.unused], "eps": 1e-3}]
    optimizer = make_optimizer(groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    watcher = watch(optimizer, names=model.named_parameters(), **watching) if watching else None

    def backward():
        optimizer.zero_grad()
        loss = (model(torch.randn(16, 8).to(dtype)) - 1).square().sum()
        (scaler.scale(loss) if scaler else loss).backward()
        return loss

    for _ in range(steps):
        if closure:
            optimizer.step(backward)
        elif scaler:
            backward()
            scaler.step(optimizer)
            scaler.update()
        else:
            backward()
            optimizer.step()
        with warnings.catch_warnings(action="ignore"):  # torch warns if the scaler skipped the first step
            schedule.step()
    return watcher and watcher.report(), [*model.parameters(), torch.get_rng_state()]


@pytest.mark.parametrize(
    "make_optimizer",
    [
        torch.optim.AdamW,
        lambda groups: torch.optim.AdamW(groups, fused=True, amsgrad=True),
        lambda groups: torch.optim.Adam(groups, weight_decay=0.1, maximize=True, foreach=True),
    ],
)
@pytest.mark.parametrize("closure", [False, True])
def test_a_right_run_is_checked_and_not_changed(make_optimizer, closure):
    report, watched = train(make_optimizer, closure=closure, every=1)
    assert (report.ok, report.checked_steps) == (True, 12)
    assert [record.status.partition(":")[0] for record in report.parameters] == ["ok"] * 4 + ["not checked"]
    assert all(map(torch.equal, watched, train(make_optimizer, closure=closure)[1]))


@pytest.mark.parametrize("fused", [False, True])
def test_gradient_scaling_with_skipped_steps(fused):
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127, backoff_factor=2.0**-30)
    report, _ = train(lambda groups: torch.optim.AdamW(groups, fused=fused), scaler=scaler, every=1)
    assert (report.ok, 0 < report.checked_steps < 12) == (True, True)


class FaultFromStep50(torch.optim.AdamW):
    calls = 0

    def step(self, closure=None):
        super().step(closure)
        self.calls += 1
        if self.calls >= 50:
            self.param_groups[1]["params"][0].data.mul_(1 + 1e-5)


@pytest.mark.parametrize(("every", "latest"), [(1, 50), (None, 50), (8, 57)])
def test_a_planted_fault_is_found_and_located(every, latest):
    torch.optim.AdamW([torch.zeros(1)])  # from now on the parent's step runs the hooks too
    with pytest.warns(WatchWarning, match=r"2\.weight is wrong at step"):
        report, _ = train(FaultFromStep50, steps=100, every=every)
    (record,) = report.wrong
    assert (report.ok, report.steps, record.name) == (False, 100, "2.weight")
    assert record.right_until < 50 <= record.wrong_from <= latest


def test_rounding_losses_are_measured():
    wide, narrow = (
        train(lambda g: torch.optim.AdamW(g, lr=3e-4), dtype=d, every=1)[0] for d in (torch.float32, torch.bfloat16)
    )
    assert (wide.updates_lost < 0.01, wide.decay_lost < 0.2) == (True, True)
    assert (narrow.ok, narrow.updates_lost > 0.5, narrow.decay_lost) == (True, True, 1.0)


def test_a_run_without_steps_is_not_ok_and_the_hooks_come_off():
    optimizer = torch.optim.AdamW([torch.zeros(3, requires_grad=True)])
    with pytest.raises(AssertionError, match="nothing could be checked"), watch(optimizer) as watcher:
        pass
    optimizer.step()
    assert watcher.report().steps == 0
