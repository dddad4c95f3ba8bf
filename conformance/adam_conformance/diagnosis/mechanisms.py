"""What happens in a shrunk scenario: which known fault, from the first wrong step on, gives the wrong values."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from adam_conformance.diagnosis.suspects import counting, suspects, with_fields, with_settings
from adam_conformance.judge import Failure, Mismatch
from adam_conformance.scenarios.interpreter import Interpreter
from adam_conformance.scenarios.lanes import SET_BY_CALLER, Step
from adam_conformance.scenarios.model import OTHER, RESUME_ELSEWHERE, STEP, Scenario
from adam_oracle import equations
from adam_oracle.dialects import SWITCHES, all_dialects
from adam_oracle.equations import Setting, Settings, State
from adam_oracle.formats import BFLOAT16, FLOAT16, FLOAT32, Format
from adam_oracle.numbers import FAST, Array
from adam_oracle.solve import Stepper

# Further steps, in which a hypothesis that fits by chance comes apart.
_MORE_STEPS = 2


class _Seen(NamedTuple):
    """One step, in one wrong element of each lane."""

    step: Step
    lanes: Array
    before: Array
    after: Array


class _Hypothesis(NamedTuple):
    words: str
    stepper: Stepper = equations.step
    loses: Callable[[State], State] = lambda state: state  # once, before the first wrong step


def _observe(interpreter: Interpreter, scenario: Scenario, failure: Mismatch) -> list[_Seen]:
    playback = interpreter.play(scenario._replace(events=scenario.events + (STEP,) * _MORE_STEPS), judging=False)
    number, batch = next((n, b) for n, b in enumerate(playback.batches) if failure.element.tensor in b.positions)
    elements = batch.tiling.spans[batch.positions.index(failure.element.tensor)].start + np.flatnonzero(failure.wrong)
    lanes, firsts = np.unique(batch.tiling.lanes[elements % batch.tiling.lanes.size], return_index=True)
    seen = []
    for step, theta, before in playback.progress[number].history:
        if before and isinstance(step, Step) and step is not before.track:
            given = np.where(SET_BY_CALLER[lanes], step.inputs.params[lanes], before.theta[elements[firsts]])
            seen.append(_Seen(step, lanes, FAST.array(given), FAST.array(theta[elements[firsts]])))
    return seen


def _using(source: Settings, *taken: Setting) -> Stepper:
    return with_settings(lambda own: reduce(lambda s, setting: setting.put(s, setting.of(source)), taken, own))


def _narrowed(format: Format, state: State) -> State:
    return State(*(FAST.array(values.astype(format.dtype)) for values in state))


def _of_the_scenario(scenario: Scenario, failure: Mismatch, own: Settings) -> Iterator[_Hypothesis]:
    t, count, position = failure.element.t, len(scenario.tensors), failure.element.tensor
    yield _Hypothesis("θ does not move", with_fields(lambda k: {"lr": 0.0, "decay": 0.0}))
    yield _Hypothesis("the update is missing", with_fields(lambda k: {"lr": 0.0}))
    yield _Hypothesis("the decay is missing", with_fields(lambda k: {"decay": 0.0, "l2": 0.0}))
    yield _Hypothesis("ε is far smaller than the one given", with_fields(lambda k: {"eps": 0.0}))
    yield _Hypothesis("the first α is still used", _using(own, Setting.LR))
    yield _Hypothesis("the decay still uses the first α", with_fields(lambda k: {"decay": own.lr * own.weight_decay}))
    yield _Hypothesis("the update still uses the first α", with_fields(lambda k: {"lr": own.lr}))
    sources = {f"group {n}'s": group.settings for n, group in enumerate(scenario.groups)}
    sources |= {"the new optimizer's": OTHER} if RESUME_ELSEWHERE in scenario.events else {}
    for whose, source in sources.items():
        yield from (_Hypothesis(f"{whose} {setting} is used", _using(source, setting)) for setting in Setting)
        yield _Hypothesis(f"{whose} betas are used", _using(source, Setting.BETA1, Setting.BETA2))
        yield _Hypothesis(f"{whose} settings are used", _using(source, *Setting))
    losses: dict[str, Callable[[State], State]] = {
        "m is": lambda state: state._replace(m=state.m * 0),
        "v is": lambda state: state._replace(v=state.v * 0),
        "m and v are": lambda state: State(*(values * 0 for values in state)),
    }
    yield from (_Hypothesis(f"{what} lost before step {t}", loses=lose) for what, lose in losses.items())
    for format in (FLOAT32, BFLOAT16, FLOAT16):
        yield _Hypothesis(f"m and v are rounded to {format.name} before step {t}", loses=partial(_narrowed, format))
    restarted = counting(lambda now: now - t + 1)
    yield _Hypothesis(f"t starts again at step {t}", restarted)
    yield _Hypothesis(f"m, v and t all start again at step {t}", restarted, losses["m and v are"])
    for offset in (1, -1, 2):
        yield _Hypothesis(f"t is off by {offset:+}", counting(lambda now, offset=offset: now + offset))  # type: ignore[misc]
    yield _Hypothesis(
        "one step counter advances for each tensor", counting(lambda now: (now - 1) * count + position + 1)
    )


def _predicted(hypothesis: _Hypothesis, seen: list[_Seen], start: int) -> Array:
    """θ at each step, had the fault set in at step number `start`."""
    state, results = State(*(values[seen[0].lanes] for values in seen[0].step.before.state)), []
    for step, lanes, before, _ in seen:
        k = equations.coefficients(step.settings, step.t, step.dialect, FAST)
        state = hypothesis.loses(state) if step.t == start else state
        stepper = hypothesis.stepper if step.t >= start else equations.step
        result = stepper(k, state, FAST.array(step.inputs.grads[lanes]), before, FAST)
        state = result.state
        results.append(result.params)
    return np.array(results)


def find(interpreter: Interpreter, scenario: Scenario, failure: Mismatch) -> list[str]:
    if failure.element.tensor >= len(scenario.tensors):
        return []
    try:
        seen = _observe(interpreter, scenario, failure)
    except Failure:
        return []
    subject, start, actual = interpreter.subject, failure.element.t, np.array([each.after for each in seen])
    right, bound = (
        _predicted(_Hypothesis(""), seen, start),
        np.array([s.step.outcome.bound("params")[s.lanes] for s in seen]),
    )
    clear = np.abs(actual - right) > 16 * bound
    if np.count_nonzero(clear) <= _MORE_STEPS:
        return []
    own = next(group.settings for group in scenario.keeping([failure.element.tensor]).groups)
    updates = np.array([each.step.outcome.step.update[each.lanes] for each in seen])
    factor = float(np.median(1 + ((right - actual) / updates)[clear]))
    switches = (d for d in all_dialects() if len(d) == len(subject.dialect) + 1 and d > subject.dialect)
    hypotheses = (
        *_of_the_scenario(scenario, failure, own),
        _Hypothesis(
            f"the update is multiplied by {factor:.4g}"
            if abs(factor - 1) > 0.01
            else f"the update has a relative error of {factor - 1:+.2g}",
            with_fields(lambda k: {"lr": k.lr * factor}),
        ),
        *(_Hypothesis(SWITCHES[min(d - subject.dialect)], _in_dialect(d)) for d in switches),
        *(_Hypothesis(fault.summary, fault.stepper) for fault in suspects(subject.precision) if not fault.leeway),
    )
    for hypothesis in hypotheses:
        for since in (start, 0):
            if (np.abs(actual - _predicted(hypothesis, seen, since)) <= 4 * bound).all():
                return [f"there the results are as if {hypothesis.words}"]
    return []


def _in_dialect(dialect: frozenset[str]) -> Stepper:
    return lambda k, *rest: equations.step(equations.coefficients(k.settings, k.t, dialect, FAST), *rest)
