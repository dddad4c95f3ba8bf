"""What can spoil a training run although the optimizer keeps every clause that it must. Each is measured."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from adam_conformance.adapter import Ability
from adam_conformance.checks.packing import WITH_A_MATRIX
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.judge import Failure, Mismatch, difference
from adam_conformance.runner.results import Result
from adam_conformance.scenarios.model import (
    DECAY,
    RESUME,
    SAVE,
    STEP,
    Action,
    Event,
    Scenario,
    Sharding,
    Tensor,
    Theta,
    of_tensors,
)
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.sweeps import TALL
from adam_conformance.scenarios.tiling import flatten
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT32
from adam_oracle.numbers import Array

_SLIGHT_DECAY = 1e-8
_LARGE = of_tensors(Tensor(), Tensor(TALL), decay=DECAY, steps=2)


def checks(suite: Suite) -> Iterator[Check]:
    precision = suite.subject.precision
    if precision.params is FLOAT32 and not suite.subject.dialect & {"no-decay", "l2"}:
        yield Check("low-precision/slight-decay", _slight_decay)
    if precision.owns_params:
        yield Check("master-weights/loaded-after-construction", _loaded_after_construction)
    if Ability.SAVE_IN_MEMORY not in suite.subject.implementation.inapplicable and not precision.quantised:
        yield Check("shared-state/loaded-in-memory", _loaded_in_memory)
    if precision.stochastic:
        yield Check("rounding-noise/replicas", _replicas)
        yield Check("rounding-noise/resume", _noise_after_resume)


def _slight_decay(suite: Suite, result: Result) -> None:
    """Beside updates of all sizes, decay far below a last digit should still tip its share of the roundings."""
    subject, shapes = suite.subject, WITH_A_MATRIX
    suite.control()
    suite.survey.pass_blame(Owner.DECAY, Owner.DECAY)
    lr = 1e-4
    decay = _SLIGHT_DECAY if "decay-without-lr" in subject.dialect else _SLIGHT_DECAY / lr
    spread = [np.sin(np.arange(np.prod(shape))).reshape(shape) for shape in shapes]

    def step(weight_decay: float) -> Array:
        params = [np.full(shape, 1.5, np.float32) for shape in shapes]
        driver = subject.start(Settings(lr, (0.5, 0.5), 0.5, weight_decay), [param.copy() for param in params])
        return flatten(driver.step([each.astype(subject.precision.grads.dtype) for each in spread], params))

    share = float((step(0.0).astype(np.float64) - step(decay)).mean()) / (1.5 * _SLIGHT_DECAY)
    if not share > 0.5:
        raise Failure(
            f"at α·λ = {_SLIGHT_DECAY:g}, {max(share, 0):.0%} of the decay is applied: float32 rounds it away, "
            "unless it is added to the update first"
        )


def _loaded_after_construction(suite: Suite, result: Result) -> None:
    suite.survey.require_running()
    try:
        suite.survey.interpreter.play(of_tensors(Tensor(theta=Theta.OTHER_AT_CONSTRUCTION), steps=1))
    except Mismatch as mismatch:
        raise Failure(
            "weights that are loaded after construction are overwritten from the optimizer's own copy: the first "
            f"step gives θ = {mismatch.value.actual:.3g} where {mismatch.value.exact:.3g} is right"
        ) from None


def _loaded_in_memory(suite: Suite, result: Result) -> None:
    def handed_over(further_steps: int) -> Scenario:
        return Scenario(events=(STEP, STEP, Event(Action.HAND_OVER, further_steps), STEP), judges_state=False)

    suite.subject.require(Ability.SAVE_IN_MEMORY)
    suite.survey.pass_blame(Owner.RESUME, Owner.RESUME)
    suite.survey.play(handed_over(0), result)
    try:
        suite.survey.play(handed_over(3), result)
    except Mismatch as mismatch:
        raise Failure(
            "after load_state_dict(other.state_dict()) the two share their state: steps of the other turn this "
            f"one's next θ from {mismatch.value.exact:.3g} into {mismatch.value.actual:.3g}. Deep-copy the state_dict"
        ) from None


@contextmanager
def _seeded() -> Iterator[None]:
    """The global generators of Python, NumPy and torch, which are put back afterwards."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(1)
        np.random.seed(1)
        if torch := sys.modules.get("torch"):
            restore.enter_context(torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized())))
            torch.manual_seed(1)
        yield


def _replicas(suite: Suite, result: Result) -> None:
    suite.survey.require_running()
    interpreter, runs = suite.survey.interpreter, []
    if suite.subject.implementation.ranks:  # each rank was seeded alike. An uneven shard draws fewer numbers
        replicated = of_tensors(Tensor((79, 3)), Tensor(TALL, sharding=Sharding.REPLICATED), steps=2)
        how = interpreter.play(replicated, judging=False).driver.call(Ability.SHARDS)
    else:
        for _ in range(2):
            with _seeded():
                runs.append(interpreter.play(_LARGE, judging=False))  # the first stays alive, as a replica would
        how = difference(runs[0].results, runs[1].results, ("one", "the other"))
    if how:
        raise Failure(
            f"equally seeded replicas round differently, so they drift apart: {how.replace(' The first:', '')}"
        )


def _noise_after_resume(suite: Suite, result: Result) -> None:
    subject = suite.subject
    subject.require(Ability.SAVE, Ability.LOAD)
    suite.survey.require_running()
    suite.survey.pass_blame(Owner.RESUME, Owner.RESUME)
    playback = suite.survey.interpreter.play(_LARGE._replace(events=(STEP, SAVE, STEP, RESUME, STEP)), judging=False)
    if playback.unlike_unbroken_run:
        how = playback.unlike_unbroken_run.replace(" The first:", "")
        raise Failure(
            f"the rounding noise is not in the checkpoint, so a resumed run differs from an unbroken one: {how}"
        )
