"""What goes wrong in training runs, and the right runs that look like it."""

import copy
import gc
import io
import weakref

import pytest
import torch

from adam_conformance import InputError, WatchWarning, watch
from training_run import Run


def saved(run):
    return copy.deepcopy((run.model.state_dict(), run.optimizer.state_dict()))


def restore(run, checkpoint):
    run.model.load_state_dict(checkpoint[0])
    run.optimizer.load_state_dict(copy.deepcopy(checkpoint[1]))
    return run


@pytest.mark.parametrize("every", [None, 50])
@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_one_bad_gradient_is_traced_to_its_element(value, every):
    run = Run(every=every).train(11)
    fault = run.train(1, lambda: run.model[0].weight.grad[3, 5].fill_(value)).train(5).fault()
    assert (fault.kind, fault.step, fault.parameters) == ("not-finite", 12, ("0.weight",))
    assert f"at [3, 5], the weight is NaN and m is {'NaN' if value != value else 'infinite'}" in fault.cause
    assert "a gradient brought it" in fault.cause


def test_a_weight_that_is_spoilt_between_steps_is_not_blamed_on_the_gradients():
    run = Run().train(5)
    run.model[2].weight.data[0, 7] = float("nan")
    fault = run.train(3).fault()
    assert (fault.step, fault.parameters, "no gradient brought it" in fault.cause) == (6, ("2.weight",), True)


def test_an_overflow_of_v_is_found_though_the_weights_stay_finite():
    run = Run().train(4)
    fault = run.train(1, lambda: run.model[0].weight.grad[1, 1].fill_(1e30)).train(2).fault()
    assert "v is infinite. It began here, and no NaN gradient brought it" in fault.cause


def test_a_large_model_s_tensors_take_turns_but_the_origin_is_still_named():
    wide = torch.nn.Sequential(torch.nn.Linear(8, 3000), torch.nn.Linear(3000, 3000), torch.nn.Linear(3000, 1))
    run = Run(model=wide).train(2)
    fault = run.train(1, lambda: wide[1].weight.grad[1234, 567].fill_(float("nan"))).train(3).fault()
    assert (fault.step, fault.parameters, "a gradient brought it" in fault.cause) == (3, ("1.weight",), True)


def narrow(run, dtype=None):
    for state in run.states():
        state["exp_avg_sq"] = state["exp_avg_sq"].bfloat16().float()


def load_another_run(run):
    other = Run(lambda params: torch.optim.AdamW(params, lr=0.1)).train(10)
    run.optimizer.load_state_dict(other.optimizer.state_dict())


LOSSES = {
    "its state was cleared": lambda run: run.optimizer.state.clear(),
    "t was reset from 10 to 0": lambda run: [state["step"].zero_() for state in run.states()],
    "v was reset to 0": lambda run: run.states()[2]["exp_avg_sq"].zero_(),
    "m was changed": lambda run: run.states()[0]["exp_avg"].mul_(0.5),
    "v was rounded to bfloat16": narrow,
    "that this run never had or saved": load_another_run,
    "cleared after step 10, by load_state_dict": lambda run: run.optimizer.load_state_dict(
        Run().optimizer.state_dict()
    ),
}


@pytest.mark.parametrize("cause", LOSSES)
def test_state_that_does_not_carry_over_fails_unless_announced(cause):
    run = Run(every=4).train(10)
    LOSSES[cause](run)
    fault = run.train(5).fault()
    assert (fault.kind, fault.step, cause in fault.cause) == ("state-lost", 11, True), fault
    run = Run().train(10)
    run.watcher.expect_reset()
    LOSSES[cause](run)
    run.train(5).assert_sound()
    run.optimizer.state.clear()  # the announcement held for one step
    assert run.train(1).fault().kind == "state-lost"


@pytest.mark.parametrize("saved_at", [0, 3, 9])
def test_a_faithful_load_and_a_rollback_pass(saved_at):
    run = Run().train(saved_at)
    checkpoint = saved(run)
    restore(restore(run.train(9 - saved_at), checkpoint).train(4), checkpoint).train(2).assert_sound()


def test_a_resume_through_the_state_dict_helpers_passes():
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

    first, run = Run().train(5), Run()
    weights, state = get_state_dict(first.model, first.optimizer)
    get_state_dict(run.model, run.optimizer)  # which takes a step at α = 0
    set_state_dict(run.model, run.optimizer, model_state_dict=weights, optim_state_dict=state)
    run.train(3).assert_sound()


def test_steps_are_numbered_by_t():
    checkpoint = saved(Run().train(30))
    run = restore(Run(), checkpoint).train(2)
    run.optimizer.state.clear()
    assert run.train(1).fault().step == 33


def test_a_parameter_that_is_left_out_fails():
    fault = Run(lambda params: torch.optim.AdamW(list(params)[:3])).train(12).fault()
    assert (fault.kind, fault.parameters) == ("left-out", ("2.bias",))
    short = Run(lambda params: torch.optim.AdamW(list(params)[:3])).train(3)
    assert [record.name for record in short.watcher.report().wrong] == ["2.bias"]
    with pytest.warns(WatchWarning, match="never moved"):
        short.watcher.close()


@pytest.mark.parametrize(("dtype", "period"), [(torch.float32, 1), (torch.float32, 25), (torch.bfloat16, 1)])
def test_one_that_a_second_optimizer_steps_is_fine_even_if_rounding_takes_the_update(dtype, period):
    run = Run(lambda params: torch.optim.AdamW(list(params)[:3], lr=0.01), dtype)
    second = torch.optim.SGD([run.model[2].bias], lr=1e-7)
    for _ in range(30 // period):
        run.train(period)
        second.step()
    run.assert_sound(3)


def test_a_frozen_parameter_is_fine():
    run = Run(lambda params: torch.optim.AdamW(list(params)[:3]))
    run.model[2].bias.requires_grad_(False)
    run.train(12).assert_sound(3)


@pytest.mark.parametrize("replaced", [slice(None), slice(2, None)])
def test_tensors_that_the_model_has_replaced_are_stale(replaced):
    run = Run().train(4)
    part = run.model[replaced]
    part.load_state_dict(copy.deepcopy(part.state_dict()), assign=True)
    run.optimizer.zero_grad()
    fault = run.train(3).fault()
    assert (fault.kind, fault.step, "2.weight" in fault.parameters) == ("stale", 5, True)


def test_so_are_those_that_were_replaced_before_the_watch():
    def stale(params):
        optimizer = torch.optim.AdamW(params)
        model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
        return optimizer

    model = torch.nn.Linear(8, 1)
    assert Run(stale, model=model).train(12).fault().kind == "stale"


class WrongInHitRows(torch.optim.Adam):
    def step(self, closure=None):
        super().step(closure)
        (weight,) = self.param_groups[0]["params"]
        weight.data[weight.grad.any(dim=1)] *= 1.001


class Embedded(Run):
    def backward(self):
        self.model.zero_grad()
        self.model(torch.randint(100_000, (4,))).square().sum().backward()


def test_the_rows_that_a_large_embedding_looks_up_are_sampled():
    assert Embedded(WrongInHitRows, model=torch.nn.Embedding(100_000, 16)).train(3).fault().kind == "wrong-update"
    run = Embedded(torch.optim.Adam, model=torch.nn.Embedding(100_000, 16)).train(10)
    run.assert_sound(1)
    run.states()[0]["exp_avg_sq"].zero_()
    assert run.train(1).fault().kind == "state-lost"


def test_the_same_steps_and_elements_are_checked_in_every_run():
    assert Run().train(30).watcher.report() == Run().train(30).watcher.report()


def test_the_callback_and_the_figures():
    faults = []
    run = Run(on_fault=faults.append).train(5)
    assert run.watcher.figures() | {"adam/ok": 1.0, "adam/steps": 5.0, "adam/faults": 0.0} == run.watcher.figures()
    for _ in range(3):
        run.optimizer.state.clear()
        run.train(3)
    assert (faults, run.watcher.figures()["adam/ok"]) == ([run.fault()], 0.0)


def test_an_error_of_ours_is_reported_and_does_not_escape():
    run = Run().train(3)
    run.optimizer.param_groups[0]["maximize"] = False
    run.optimizer.param_groups[0]["decouple_lr"] = True  # without the max_lr that goes with it
    report = run.train(2).watcher.report()
    assert (report.ok, report.faults, "KeyError" in report.not_checked[0]) == (False, [], True)
    assert "Not checked: the watcher itself met KeyError" in str(report)


def test_a_step_that_raises_leaves_the_audit_working():
    def failing():
        raise MemoryError

    run = Run().train(2)
    with pytest.raises(MemoryError):
        run.optimizer.step(failing)
    run.train(3).assert_sound()


def test_all_text_fits_any_encoding():
    run = Run(lambda params: torch.optim.AdamW(params, lr=0.1), dialect="eps-in-root").train(3)
    assert run.fault().kind == "wrong-update"
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    assert stream.write(f"{run.watcher.report()}{run.warnings}") > 500


def test_a_closed_watcher_lets_go_of_the_tensors_and_of_its_global_hooks():
    run = Run(lambda params: torch.optim.AdamW(list(params)[:3]), names={}).train(3)
    watcher, weight = run.watcher, weakref.ref(run.model[0].weight)
    watcher.close()
    del run
    gc.collect()
    assert (weight(), watcher.report().ok) == (None, True)
    assert not any(
        hook.__module__.startswith("adam")
        for hook in torch.nn.modules.module._global_parameter_registration_hooks.values()
    )


def test_a_lazy_module():
    model = torch.nn.Sequential(torch.nn.LazyLinear(4), torch.nn.Linear(4, 1))
    model[1].unused = torch.nn.LazyLinear(3)
    Run(model=model).train(5).assert_sound()


def test_no_operation_that_mps_lacks_is_used():
    class WithoutTakeOrFloat64(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            assert function.__name__ != "take"
            return function(*args, **kwargs or {})

    run = Run()
    run.model[0].weight.data = run.model[0].weight.data.t().contiguous().t()
    with WithoutTakeOrFloat64():
        run.train(4).assert_sound()


def test_a_later_hook_may_clip_but_the_optimizer_itself_may_not():
    def clip(optimizer, *arguments):
        torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 0.01)

    run = Run()
    run.optimizer.register_step_pre_hook(clip)
    run.train(20).assert_sound()

    class Clipping(torch.optim.AdamW):
        def step(self, closure=None):
            clip(self)
            super().step(closure)

    assert "clipped gradients would explain it" in Run(Clipping).train(6).fault().cause


def test_adam_whose_groups_do_not_say_that_decay_is_coupled():
    class AsInTorch24(torch.optim.Adam):
        def __init__(self, params):
            super().__init__(params, weight_decay=0.1)
            del self.param_groups[0]["decoupled_weight_decay"]

        @torch.no_grad()
        def step(self):
            params = self.param_groups[0]["params"]
            for p in (p for p in params if not self.state[p]):
                self.state[p] = {"step": torch.tensor(0.0), "exp_avg": p * 0, "exp_avg_sq": p * 0}
            m, v, t = ([self.state[p][key] for p in params] for key in ("exp_avg", "exp_avg_sq", "step"))
            settings = {"beta1": 0.9, "beta2": 0.999, "lr": 1e-3, "weight_decay": 0.1, "eps": 1e-8}
            adam(params, [p.grad for p in params], m, v, [], t, amsgrad=False, maximize=False, **settings)

    from torch.optim.adam import adam

    Run(AsInTorch24).train(5).assert_sound()


def test_fused_float16_under_a_scaler_with_gradients_below_its_range():
    param = torch.nn.Parameter(torch.full((64,), 2.0**-12, dtype=torch.float16))
    optimizer, scaler = torch.optim.AdamW([param], 0.01, (0.5, 0.75), 1e-7, fused=True), torch.amp.GradScaler("cpu")
    sizes = torch.logspace(-9, -1, 64)
    with watch(optimizer, every=1):
        for _ in range(4):
            optimizer.zero_grad()
            scaler.scale((param.float() * sizes).sum()).backward()
            scaler.step(optimizer)
            scaler.update()


class MasterWeights(torch.optim.Optimizer):
    factor = 1.0

    def __init__(self, params, lr=1e-4, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.1):
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                state, (beta1, beta2), g = self.state[p], group["betas"], p.grad.float()
                if not state:
                    state.update(t=0, m=torch.zeros_like(g), v=torch.zeros_like(g), master=p.float().clone())
                state["t"] += 1
                m = state["m"].lerp_(g, 1 - beta1) / (1 - beta1 ** state["t"])
                v = state["v"].lerp_(g * g, 1 - beta2) / (1 - beta2 ** state["t"])
                state["master"].mul_(1 - group["lr"] * group["weight_decay"])
                p.copy_(state["master"].sub_(self.factor * group["lr"] * m / (v.sqrt() + group["eps"])))


def test_master_weights_inside_are_judged_at_their_own_precision():
    run = Run(MasterWeights, torch.bfloat16).train(30)
    run.assert_sound()
    run.optimizer.factor = 1.01
    assert run.train(1).fault().step == 31


def test_master_weights_outside():
    model = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.LayerNorm(4)).bfloat16()
    masters = [p.detach().float().requires_grad_() for p in model.parameters()]
    run = Run(lambda params: torch.optim.AdamW(masters, lr=1e-5), torch.bfloat16, model)

    def step():
        for master, p in zip(masters, model.parameters(), strict=True):
            master.grad = p.grad.float()
        run.optimizer.step()
        for master, p in zip(masters, model.parameters(), strict=True):
            p.data.copy_(master)

    run.train(15, step=step).assert_sound()


@pytest.fixture
def journalled(tmp_path):
    """A journal, and the checkpoints of steps 4 and 9 that it knows."""
    run = Run(journal=tmp_path / "journal")
    return tmp_path / "journal", saved(run.train(4)), saved(run.train(5))


def test_any_checkpoint_may_be_resumed_and_so_may_the_start(journalled):
    path, *checkpoints = journalled
    for checkpoint in checkpoints:
        restore(Run(journal=path), checkpoint).train(3).assert_sound()
    restore(Run(journal=path).train(2), checkpoints[1]).train(2).assert_sound()


@pytest.mark.parametrize(("state", "cause"), [(None, "state is empty"), (0, "is that of step 4")])
def test_weights_without_their_state_fail(journalled, state, cause):
    path, *checkpoints = journalled
    for _ in range(2):  # the wrong start must not become a right one
        run = Run(journal=path)
        restore(run, (checkpoints[1][0], run.optimizer.state_dict() if state is None else checkpoints[state][1]))
        fault = run.train(3).fault()
        assert (fault.kind, "saved at step 9" in fault.cause, cause in fault.cause) == ("wrong-resume", True, True)
    run = Run(journal=path)
    run.model.load_state_dict(checkpoints[1][0])
    run.watcher.expect_reset()
    run.train(2).assert_sound()


def test_a_journal_is_small_and_survives_being_cut_off_anywhere(journalled):
    path, first, _ = journalled
    whole = path.read_bytes()
    assert len(whole) < 200
    for length in (*range(0, 20, 3), *range(len(whole) - 60, len(whole), 7)):
        path.write_bytes(whole[:length])
        later = saved(restore(Run(journal=path), first).train(2))
        run = Run(journal=path)
        run.model.load_state_dict(later[0])
        assert run.train(1).fault().kind == "wrong-resume"


def test_a_journal_that_an_editor_has_saved_still_counts(journalled):
    path, first, _ = journalled
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n").upper())
    run = Run(journal=path)
    run.model.load_state_dict(first[0])
    assert run.train(1).fault().kind == "wrong-resume"


@pytest.mark.parametrize(
    ("content", "message"), [(b"PK\x03\x04 weights", "is not a journal"), (b"\nadam-journal 2 x CRC", "has version 2")]
)
def test_another_file_is_refused_and_left_alone(tmp_path, content, message):
    import zlib

    content = content.replace(b"CRC", b"%08x" % zlib.crc32(b"adam-journal 2 x"))
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Run(journal=path)
    assert path.read_bytes() == content
