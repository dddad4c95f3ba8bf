"""Which combinations of conditions a scenario meets conclusively."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import combinations

import numpy as np

from adam_conformance.scenarios.condition import Situation, Tier
from adam_conformance.scenarios.conditions import CONDITIONS, LAUNCH_BORDERS
from adam_conformance.scenarios.lanes import Step, Track, lanes_of
from adam_conformance.scenarios.layouts import Layout
from adam_conformance.scenarios.model import LOADS, SAVE, STEP, Extent, Gradient, Scenario, Tensor, Theta, unfold
from adam_oracle.dialects import PLAIN
from adam_oracle.formats import FLOAT32
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

COVERED = [condition for condition in CONDITIONS if condition.holds]
_INDEX = {condition.words: number for number, condition in enumerate(COVERED)}
# A combination is three indices in order, as one number. A pair has this one as its third.
NONE = len(COVERED)
BASE = NONE + 1
_IN_TRIPLES = np.array([*(condition.tier is Tier.TRIPLES for condition in COVERED), True])
_NEAR_BORDERS = {border + offset for border in LAUNCH_BORDERS for offset in (-2, -1, 0)}
_ZERO_GRADIENTS = [_INDEX[words] for words in ("the gradient is zero", "the gradient is zero after others")]


def words_of(combination: int) -> tuple[str, ...]:
    return tuple(COVERED[i].words for i in np.unravel_index(combination, (BASE,) * 3) if i != NONE)


def is_pair(combinations: Array) -> Array:
    return combinations % BASE == NONE


def is_plain(tensor: Tensor) -> bool:
    finite = tensor.gradient not in (Gradient.NAN, Gradient.INFINITE) and tensor.theta is not Theta.NAN_IN_PART
    return (
        finite
        and tensor.param_layout is tensor.grad_layout is Layout.CONTIGUOUS
        and tensor.size > 0 == len(tensor.absent)
    )


@cache
def _start(t: int) -> Track:
    return Track(PLAIN, Precision.uniform(FLOAT32), t=t)


@lru_cache(maxsize=4096)
def _frames(frame: Scenario, group: int, absent: tuple[int, ...]) -> list[tuple[Situation, Step, int]]:
    """For each step that such a tensor takes: its situation but for its own traits, the oracle, and the run's step."""
    steps, past, track, saved = [], [], None, None
    with np.errstate(all="ignore"):
        for event, states in unfold(frame):
            if event == SAVE:
                saved = track
            elif event.action in LOADS:
                track = saved
            elif event == STEP and group < len(states) and (state := states[group]).steps - 1 not in absent:
                track = (track or _start(state.start)).after(state.settings)
                late, decays = group >= frame.early_groups, frame.groups[0].settings.weight_decay > 0
                situation = Situation(Tensor(), track.steps - 1, state, group, late, decays, past=tuple(past))
                steps.append((situation, track, tuple(state.steps - 1 for state in states)))
            past.append(event.action)
    return steps


@cache
def _triples(count: int) -> Array:
    return np.array(list(combinations(range(count), 3))).T


@lru_cache(maxsize=200_000)
def _combinations(active: tuple[int, ...], required: tuple[int, ...]) -> Array:
    members = np.array([*active, NONE], np.int32)[_triples(len(active) + 1)]
    keep = _IN_TRIPLES[members].all(axis=0) | (members[2] == NONE)
    for index in required:
        keep &= (members == index).any(axis=0)
    return ((members[0] * BASE + members[1]) * BASE + members[2])[keep]


def _met(situation: Situation, step: Step, lanes: Array) -> Array:
    """Where the update is zero or undefined, a wrong one may not show. Such a step counts only for its reason."""
    active = tuple(number for number, condition in enumerate(COVERED) if condition.holds(situation))
    tensor, outcome = situation.tensor, step.outcome
    conclusive = step.conclusive[lanes]
    poisoned = tensor.gradient in (Gradient.NAN, Gradient.INFINITE) or tensor.theta is Theta.NAN_IN_PART
    if (conclusive & (np.abs(outcome.step.update[lanes]) > 8 * outcome.bound("params")[lanes])).any():
        if poisoned or tensor.extent is Extent.WHOLE or conclusive.mean() > 0.8:
            return _combinations(active, ())
    elif tensor.gradient is Gradient.NAN and step.shows_nan[lanes].any():
        return _combinations(active, (_INDEX["a gradient is NaN"],))
    elif conclusive.any() and not step.settings.lr:
        return _combinations(active, (_INDEX["α is changed to 0" if situation.state.earlier_lrs else "α = 0"],))
    elif conclusive.any() and (zero := [index for index in _ZERO_GRADIENTS if index in active]):
        return _combinations(active, (*zero, *[_INDEX["β₁ = 0"]] * (zero[0] == _ZERO_GRADIENTS[1])))
    return np.empty(0, np.int32)


@lru_cache(maxsize=50_000)
def met_by(frame: Scenario, group: int, place: Situation, earlier_absences: frozenset[tuple[int, int]]) -> Array:
    """What one tensor meets over all its steps. `place` has the tensor and what the list makes of it."""
    tensor, found = place.tensor, [np.empty(0, np.int32)]
    lanes = np.unique(lanes_of(tensor, place.position))
    for situation, step, group_steps in _frames(frame, group, tensor.absent) if tensor.size else ():
        after_absent = any(pair in earlier_absences for pair in enumerate(group_steps))
        whole = Situation(tensor, *situation[1:6], *place[6:10], after_absent, place.in_plain_list, situation.past)
        found.append(_met(whole, step, lanes))
    met = np.sort(np.concatenate(found))
    return met[np.diff(met, prepend=-1) > 0]


def places(scenario: Scenario) -> Iterator[tuple[Scenario, int, Situation, frozenset[tuple[int, int]]]]:
    """The arguments of `met_by` for each tensor."""
    frame = scenario._replace(groups=tuple(group._replace(tensors=()) for group in scenario.groups))
    tensors = scenario.tensors
    plain, position, empties, absences = all(map(is_plain, tensors)), 0, frozenset(), frozenset()
    for number, group in enumerate(scenario.groups):
        for tensor in group.tensors:
            like = position > 0 and tensors[position - 1].shape == tensor.shape
            place = Situation(
                tensor, 0, None, 0, False, False, position, position == len(tensors) - 1, like, empties, False, plain
            )
            yield frame, number, place, absences
            if not tensor.size:
                empties |= {position if position in _NEAR_BORDERS else 0}
            if tensor.absent:
                absences |= {(number, step) for step in tensor.absent}
            position += 1


def met_in(scenarios: list[Scenario]) -> Array:
    return np.unique(np.concatenate([met_by(*place) for scenario in scenarios for place in places(scenario)]))


def tracks(scenario: Scenario) -> set[Step]:
    """The oracle's steps that a scenario needs."""
    return {
        step for frame, group, place, _ in places(scenario) for _, step, _ in _frames(frame, group, place.tensor.absent)
    }
