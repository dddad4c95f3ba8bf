"""Save, load into a newly built optimizer, and go on bit for bit."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from adam_conformance.bench import Bench
from adam_conformance.checks.spread import LARGER_LIST, Shape, Spread, flatten
from adam_conformance.checks.trial import Check, Trial, twist
from adam_oracle.catalogue import LANES, PLAIN_LANES
from adam_oracle.equations import Settings
from adam_oracle.numbers import Array

_OTHER = Settings(0.07, (0.8, 0.9), 0.01, 0.3)
# A case, and the number of steps after which it is saved. Some have a setting at zero, which `saved or new` loses.
_SAVES = (
    *((LANES.id, 0), (LANES.id, 2), ("update/defaults", 3), ("gradient-range/mixed", 1)),
    *(("learning-rate/schedule", 1), ("learning-rate/warm-up", 1), ("step-count/jump-to-65536", 1)),
    *((PLAIN_LANES.id, 1), ("epsilon/zero", 1), ("accuracy/memoryless", 1), ("zero-gradient/late-start", 2)),
)
_EQUAL: list[Shape] = [(3,)] * 12  # more than ten, since names sort "10" before "2"
_ADVICE = "Save and restore all state, in its own dtype."


def checks(bench: Bench) -> Iterator[Check]:
    yield Check("resume/same-settings", partial(_resume, "built anew"))
    yield Check("resume/other-settings", partial(_resume, "built with other settings"))
    yield Check("resume/rollback", partial(_resume, "that has gone further"))


def _resume(target: str, trial: Trial) -> None:
    bench = trial.bench
    bench.require("save", "load")
    if "other settings" in target:
        bench.require("saves_settings")
    if "further" in target:
        bench.require_caller_params()
    for id, after in _SAVES[:2] if "further" in target else _SAVES:
        if id in bench.cases and bench.can_run(bench.cases[id]):
            vector = bench.vector(id).first(min(after + 3, len(bench.cases[id].steps)))
            _save_and_resume(trial, trial.spread(vector, LARGER_LIST if id == LANES.id else None), after, target)
    if "compiles_per_shape" not in bench.abilities:
        _save_and_resume(trial, trial.spread(LANES.id, _EQUAL), 2, target)


def _save_and_resume(trial: Trial, spread: Spread, after: int, target: str) -> None:
    bench, steps = trial.bench, spread.case.steps
    unbroken = trial.play(spread)
    summary = f"a checkpoint loaded into an optimizer {target} does not resume the run"
    with twist(f"after a save at step {after}", "resume", summary, _ADVICE):
        original, params = trial.start(spread), spread.params(0)
        run = trial.steps(spread, original)
        for _ in range(after):
            params = [array.copy() for array in next(run)]
            original.call("save")  # an earlier checkpoint must leave nothing behind
        original.use_lr(steps[after].lr)  # a scheduler runs before the checkpoint is written
        saved, lr = original.call("save"), original.lr
        for i, results in enumerate(run, after):  # saving must not disturb it, nor it the checkpoint
            trial.judge(spread, i, results)

        recorded: list[Array] = list(unbroken[:after])
        for i in range(after, len(steps)):
            if i in (after, after + 2):  # a resumed run takes two steps, and is then saved and resumed in its turn
                settings = _OTHER if "other settings" in target else spread.case.settings._replace(lr=lr)
                for _ in range(2 if i == after else 1):  # a checkpoint is also written straight after loading
                    resumed = original if "further" in target else bench.start(settings, [p.copy() for p in params])
                    resumed.call("load", saved)
                    saved, resumed.lr = resumed.call("save"), lr
            params = [array.copy() for array in resumed.step(spread.grads(i), spread.params(i, params), steps[i].lr)]
            trial.judge(spread, i, params)
            recorded.append(flatten(params))
            if i == after + 1 < len(steps) - 1:
                saved, lr = resumed.call("save"), resumed.lr
        if not bench.precision.stochastic:
            context = f"After a save at step {after}, with {spread.case.settings}"
            trial.require_equal(unbroken, np.array(recorded), ("unbroken", "resumed"), context)
