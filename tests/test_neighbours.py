"""Other optimizers are named for what they are, and fail no clause that they keep."""

import functools

import optax
import pytest
import torch

import adam_conformance
from support import check_without
from zoo import Adam

KEPT = {"determinism", "read-only-gradients", "layouts", "isolation", "shapes", "resume", "groups"}


def lion(learning_rate, b1, b2, eps, weight_decay):
    return optax.lion(learning_rate, b1, b2, weight_decay=weight_decay)


def clipped(clip):
    def factory(learning_rate, b1, b2, eps, weight_decay):
        return optax.chain(clip, optax.adamw(learning_rate, b1, b2, eps, weight_decay=weight_decay))

    return factory


class Cautious(Adam):
    def gradient(self, s, g, p):
        s.g = g
        return g

    def update(self, s, m, v):
        agrees = m * s.g > 0
        return super().update(s, m, v) * agrees / max(float(agrees.mean()) if agrees.size else 1, 1e-3)


class Stable(Cautious):
    def update(self, s, m, v):
        ratios = s.g * s.g / self.v_hat(s, v).clip(s.eps**2)
        return Adam.update(self, s, m, v) / max(1, float(ratios.mean()) ** 0.5 if ratios.size else 1)


@pytest.mark.parametrize(
    ("implementation", "name"),
    [
        (torch.optim.NAdam, "NAdam"),
        (functools.partial(torch.optim.NAdam, decoupled_weight_decay=True), "NAdam"),
        (torch.optim.RAdam, "RAdam"),
        (optax.radam, "RAdam"),
        (torch.optim.Adamax, "Adamax"),
        (optax.adamaxw, "Adamax"),
        (optax.adabelief, "AdaBelief"),
        (lion, "Lion"),
        (Cautious, "cautious"),
        (Stable, "StableAdamW"),
        (clipped(optax.clip(0.5)), "clipped to ±0.5"),
        (clipped(optax.clip_by_global_norm(1.0)), "clipped to a norm of 1"),
    ],
)
def test_it_is_named(implementation, name):
    report = check_without(implementation, dtypes=["float32"])
    assert [name in fault for fault in report.faults] == [True]


def test_nadam_fails_no_clause_that_it_keeps():
    report = adam_conformance.check("torch.optim:NAdam")
    assert KEPT & {result.clause for result in report.with_status("failed")} == set()
    blocked = next(result for result in report.results if result.id == "float32/layouts/gradient")
    assert (blocked.status, blocked.message) == ("not checked", "the failure of update/search stands in the way")


def test_an_optimizer_without_epsilon_is_told_so():
    with pytest.raises(adam_conformance.InputError, match="such as Lion"):
        adam_conformance.check(optax.lion)
