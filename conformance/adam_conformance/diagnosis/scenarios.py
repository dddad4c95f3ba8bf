"""From a shrunk scenario to its cause in words: the conditions that are left, and what happens under them."""

from dataclasses import replace
from functools import partial

from adam_conformance.adapters.subject import Subject
from adam_conformance.diagnosis import checkpoints, mechanisms, positions
from adam_conformance.diagnosis.suspects import OWN_PARAMS_ADVICE
from adam_conformance.judge import NARROWLY, SYMBOLS, Mismatch
from adam_conformance.runner.results import Finding
from adam_conformance.scenarios.condition import Family
from adam_conformance.scenarios.interpreter import Interpreter
from adam_conformance.scenarios.lanes import lanes_of
from adam_conformance.scenarios.model import DECAY, ORDINARY, SAVE, STEP, Scenario, scenario_lines
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.shapes import PLAIN_SHAPE
from adam_conformance.scenarios.shrinker import ShrunkFailure
from adam_oracle.equations import Setting

# By clause, the finding's id and what to do.
_ADVICE = {
    Owner.EXPOSED_STATE: (
        "exposed-state",
        "get_state must give the steps taken, and m and v before correction; or leave it out.",
    ),
    Owner.SCHEDULE: (
        "only-when",
        "Check that set_lr reaches every group, in the update and the decay, from the very next step.",
    ),
    Owner.CHANGED_PARAMS: ("own-params", OWN_PARAMS_ADVICE),
    Owner.OTHER_AT_CONSTRUCTION: ("own-params", OWN_PARAMS_ADVICE),
    Owner.EQUAL: ("equal-shapes", "Look state up by tensor, not by shape."),
    Owner.LIVE_OPTIMIZERS: ("leak-between-optimizers", "Look for static or class-level data."),
    Owner.GROUPS: ("groups", "Read each setting, and t, from the tensor's own group."),
    Owner.BESIDE_ABSENT: ("absent-gradients", "Look state up by tensor, not by position."),
    Owner.NO_GRADIENT_YET: ("resume", "Some tensors have no state yet, or another t: keep each one's own, by tensor."),
    Owner.EARLY_SAVE: ("resume", "Create no state by taking a step, and let a load remove the state that it lacks."),
    Owner.BETWEEN_CALLS: ("resume", "Save the gradients so far, and the count of calls."),
    Owner.EMPTY_GROUP: ("groups", "Skip a group that has no tensors, and go on with the next."),
    Owner.MIXED_DTYPES: ("mixed-dtypes", "Take each dtype from its own tensor, and count a step once for the group."),
    Owner.DEFAULT_DTYPE: ("default-dtype", "Give each tensor that you create its dtype."),
    Owner.LOSS_SCALE: ("loss-scaling", "With _step_supports_amp_scaling, divide each gradient by grad_scale, once."),
    Owner.UNSCALED_FIRST: ("loss-scaling", "grad_scale is None where the caller has unscaled already."),
    Owner.OVERFLOW: ("loss-scaling", "Where found_inf is set, leave θ, m, v and t of every tensor as they are."),
    **dict.fromkeys(
        (Owner.UNEVEN_SHARDS, Owner.EMPTY_SHARDS, Owner.COLUMN_SHARDS, Owner.REPLICATED, Owner.OTHER_RANKS),
        ("sharding", "Keep the state as DTensors with the parameter's placement, and take every step on every rank."),
    ),
    Owner.GRADIENTS_REUSED: ("gradients-kept", "Copy what you keep."),
    **dict.fromkeys(
        (Owner.RESUME, Owner.RESUME_ELSEWHERE, Owner.ROLLBACK),
        ("resume", "Save and restore all state, as a copy and in its own dtype."),
    ),
    **dict.fromkeys(
        (Owner.PARAM_LAYOUT, Owner.GRAD_LAYOUT, Owner.BOTH_LAYOUTS),
        ("layout", "Follow the strides, or copy to contiguous memory and back."),
    ),
}
_SPECIAL_CASE = ("only-when", "Look for a code path or a special case that this sets off.")
_SHORT_PERIOD = 7
_THIRD_VALUE = 0.41


def explain(interpreter: Interpreter, shrunk: ShrunkFailure) -> None:
    """Give the failure its scenario in words, its cause, and runs that could reproduce it."""
    scenario, failure = shrunk.scenario, shrunk.failure
    shrunk.args = ("\n".join([str(failure), *scenario_lines(scenario)]),)
    if shrunk.conditions is None:
        return
    clauses, (id, advice) = _conditions(interpreter, shrunk), _ADVICE.get(shrunk.owner, _SPECIAL_CASE)
    if scenario.ranks and id == "resume":
        advice = f"{advice} A sharded checkpoint keeps only one rank's copy of a tensor that is no DTensor."
    what, details = failure.evidence.crash.rstrip(".") or str(failure), list[str]()
    if isinstance(failure, Mismatch):
        what = (
            "θ is wrong"
            if failure.quantity == "params"
            else f"the {SYMBOLS[failure.quantity]} that get_state shows is wrong"
        )
        if pattern := positions.find(interpreter, scenario, failure):
            id, details = pattern.id, [pattern.summary]
        if failure.value.away > NARROWLY:
            details += mechanisms.find(interpreter, scenario, failure)
        shrunk.smaller_runs = [partial(_play, smaller) for smaller in _simplest(scenario, failure)]
    elif own := failure.evidence.cause:
        id, what, advice = own.id, own.summary, own.advice or advice
    elif failure.evidence.crash:
        id, advice = "crash", ""
    details[:0] = checkpoints.find(interpreter.subject, scenario)
    if clauses or details or shrunk.owner is not Owner.PLAIN:
        when = f" when {_joined(clauses)}" if clauses else ""
        control = f"The same run is right without {'that' if len(clauses) == 1 else 'any one of these'}." * bool(
            clauses
        )
        shrunk.evidence = replace(
            failure.evidence, cause=Finding(id, "; ".join([what + when, *details]), advice, control)
        )


def _joined(clauses: list[str]) -> str:
    return clauses[0] if len(clauses) == 1 else f"{', '.join(clauses[:-1])}, and {clauses[-1]}"


def _conditions(interpreter: Interpreter, shrunk: ShrunkFailure) -> list[str]:
    scenario, failure = shrunk.scenario, shrunk.failure
    last_of_family = {
        condition.family or condition.words: condition for condition in shrunk.conditions or () if condition.words
    }
    words = {key: condition.words for key, condition in last_of_family.items()}
    if Family.LIST in words and isinstance(failure, Mismatch):
        words[Family.LIST] = (
            f"it is tensor {failure.element.tensor} of a list of {len(scenario.tensors)}, counting from 0"
        )
    if Family.GROUPS in words and len(scenario.tensors) == len(scenario.groups):
        words.pop(Family.LIST, None)
    if Family.STEP in words and isinstance(failure, Mismatch):
        steps, t = scenario.events.count(STEP), failure.element.t
        words[Family.STEP] = (
            f"it is step {t}, and not before" if t == steps else f"{steps} steps have been taken in all"
        )
    if Family.SIZE in words:
        words[Family.SIZE] = positions.threshold(interpreter, scenario) or words[Family.SIZE]
    clauses = list(words.values())
    if not clauses and scenario.tensors[0].shape != PLAIN_SHAPE:
        clauses.append(f"a tensor has the shape {scenario.tensors[0].shape}")
    if scenario.events.count(SAVE) > 1:
        clauses.append("it has been saved before")
    for setting in Setting:  # the shrinker has tried the ordinary value of each
        values = {setting.of(g.settings) for g in scenario.groups if g.settings.lr * g.settings.weight_decay != 1}
        if (
            len(values) == 1
            and values.isdisjoint((0, 1, setting.of(ORDINARY) or DECAY))
            and Family.DEFAULTS not in words
        ):
            third = scenario.with_settings(partial(setting.put, value=_THIRD_VALUE))  # the ordinary may pass by chance
            clauses += [] if interpreter.failure(third) else [f"{setting} = {values.pop():g}"]
    # What the plainest scenario has cannot be taken away, but it can be changed.
    opposites = {
        "λ = 0": scenario.with_settings(lambda s: s._replace(weight_decay=s.weight_decay or DECAY)),
        "a tensor has 1 dimension": scenario.with_tensors(
            t._replace(shape=(8, 8)) if t.shape == PLAIN_SHAPE else t for t in scenario.tensors
        ),
    }
    if any(group.settings.weight_decay for group in scenario.groups):
        del opposites["λ = 0"]
    if len(scenario.tensors) > 1:
        del opposites["a tensor has 1 dimension"]
    clauses += [words for words, other in opposites.items() if other != scenario and not interpreter.failure(other)]
    return clauses


def _simplest(scenario: Scenario, failure: Mismatch) -> list[Scenario]:
    """With the wrong element alone, with its values in every element, and with a short period of values."""
    tensors = list(enumerate(scenario.tensors))
    uniform = [tensor._replace(lanes=(failure.value.lane,)) for _, tensor in tensors]
    single = [t._replace(shape=(1,) * len(t.shape)) if t.size else t for t in uniform]
    short = [t._replace(lanes=tuple(dict.fromkeys(lanes_of(t, i).tolist()))[:_SHORT_PERIOD]) for i, t in tensors]
    return [scenario.with_tensors(each) for each in (single, uniform, short)]


def _play(scenario: Scenario, subject: Subject) -> None:
    Interpreter(subject).play(scenario)
