"""A scenario as data: groups of tensors, and a list of events."""

import math
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from adam_conformance.scenarios.layouts import Layout
from adam_conformance.scenarios.shapes import PLAIN_SHAPE, Shape
from adam_oracle.equations import Settings

# Exact in no format, and with short memories, so that the bounds stay narrow.
ORDINARY = Settings(0.3, (0.3, 0.6), 0.3, 0.0)
# Different in every setting, and with more digits than anything prints by default.
OTHER = Settings(1 / 6, (4 / 9, 5 / 7), 2 / 11, 3 / 7)
DECAY = 0.7


class Gradient(StrEnum):
    """How an element's gradient goes from step to step."""

    RISING = "rising"
    FALLING = "falling"
    ALTERNATING = "alternating"
    ZERO = "zero"
    ZERO_AT_FIRST = "zero at first"
    ZERO_AFTER_OTHERS = "zero after others"
    TINY = "tiny"
    HUGE = "huge"
    NAN = "NaN"
    INFINITE = "infinite"


class Extent(StrEnum):
    """Which elements have the tensor's kind of gradient. That of the others rises."""

    WHOLE = "whole"
    SOME = "some"
    MOST_ROWS = "most rows"


class Theta(StrEnum):
    """What the caller hands over as the parameter."""

    FED_BACK = "fed back"
    CHANGED = "changed"
    ZERO = "zero"
    NAN_IN_PART = "NaN in part"
    CHANGED_IN_PART = "changed in part"
    ONE_SIGNED = "one-signed"  # changed, with one sign throughout but for a zero; so is the gradient
    OTHER_AT_CONSTRUCTION = "other at construction"


IN_PART = (Theta.CHANGED_IN_PART, Theta.NAN_IN_PART, Theta.ONE_SIGNED)


class Memory(StrEnum):
    """Where a step's arrays come from."""

    FRESH = "fresh"
    SAME_PARAMETER = "same parameter"  # the caller writes into the last result, and hands that over
    SAME_GRADIENT = "same gradient"  # the caller overwrites the gradient after the step, and uses it again
    SHARED_GRADIENT = "shared gradient"  # the very array that the tensor before it gets


class When(StrEnum):
    """At which steps a tensor's arrays have their layouts. At the others they are contiguous."""

    ALWAYS = "always"
    AT_FIRST = "at first"
    LATER = "later"

    def includes(self, steps_taken: int) -> bool:
        return self is When.ALWAYS or (steps_taken < 2 if self is When.AT_FIRST else steps_taken > 0)


class Sharding(StrEnum):
    """How a tensor is spread, where there are ranks."""

    ROWS = "rows"
    COLUMNS = "columns"
    REPLICATED = "replicated"


class Scaling(StrEnum):
    """Who divides the gradients by the loss scale."""

    NONE = "none"
    LEFT_TO_THE_STEP = "left to the step"
    UNSCALED_FIRST = "unscaled first"


class Tensor(NamedTuple):
    shape: Shape = PLAIN_SHAPE
    gradient: Gradient = Gradient.RISING
    extent: Extent = Extent.WHOLE
    theta: Theta = Theta.FED_BACK
    param_layout: Layout = Layout.CONTIGUOUS
    grad_layout: Layout = Layout.CONTIGUOUS
    strided: When = When.ALWAYS
    memory: Memory = Memory.FRESH
    absent: tuple[int, ...] = ()  # its group's steps, from 0, at which it has no gradient
    lanes: tuple[int, ...] = ()  # for a reproducer: the oracle's elements that it repeats, in place of a mixture
    dtype: str = ""  # where it is another than the subject's
    sharding: Sharding = Sharding.ROWS

    @property
    def sharded_axis(self) -> int | None:
        if self.sharding is Sharding.REPLICATED or not self.shape:
            return None
        return int(self.sharding is Sharding.COLUMNS and len(self.shape) > 1)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Group(NamedTuple):
    tensors: tuple[Tensor, ...]
    settings: Settings = ORDINARY
    late: bool = False  # it waits for ADD_GROUPS, if the scenario has that event, and so do the groups after it


class Action(StrEnum):
    STEP = "step"
    SET_LR = "set α"
    JUMP = "jump"  # set m, v and t, before the first step
    ADD_GROUPS = "add groups"
    BYSTANDER = "bystander"  # another optimizer is built, and steps
    SAVE = "save"
    RESUME = "resume"  # load the last checkpoint into a new optimizer
    RESUME_ELSEWHERE = "resume elsewhere"  # into one that was built with other settings
    ROLL_BACK = "roll back"  # into the optimizer that has gone further
    RESHARD = "resume on another number of ranks"
    SET_BETAS = "set β₁"  # and β₂, to its root
    OVERFLOW = "overflow"  # a scaled step in which one gradient is not finite
    INTERRUPT = "interrupt"  # the next update is saved and resumed after its first call
    HAND_OVER = "hand over"  # a new optimizer takes the live state, and the old one goes on for some steps


LOADS = frozenset({Action.RESUME, Action.RESUME_ELSEWHERE, Action.ROLL_BACK, Action.RESHARD})


class Event(NamedTuple):
    action: Action
    value: float = 0.0  # α, β₁ or t; the tensor that overflows; the steps after a hand-over


STEP, ADD_GROUPS, BYSTANDER = Event(Action.STEP), Event(Action.ADD_GROUPS), Event(Action.BYSTANDER)
SAVE, RESUME, ROLL_BACK = Event(Action.SAVE), Event(Action.RESUME), Event(Action.ROLL_BACK)
RESUME_ELSEWHERE = Event(Action.RESUME_ELSEWHERE)


class Scenario(NamedTuple):
    groups: tuple[Group, ...] = (Group((Tensor(),)),)
    events: tuple[Event, ...] = (STEP,) * 4
    magnitude: int = 0  # all gradients are multiplied by this power of two
    scheduler: bool = False  # α is set through a real one
    scaling: Scaling = Scaling.NONE
    default_dtype: str = ""
    array_settings: bool = False
    is_complex: bool = False
    ranks: int = 0
    # What is judged beside θ and the guard values.
    judges_state: bool = True
    judges_gradients: bool = True
    judges_absent: bool = True  # a tensor that has gone without a gradient
    judges_codes: bool = False  # the survey sets it where the state is quantised
    judges_bits: bool = True  # a step that is taken again after a load

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for group in self.groups for tensor in group.tensors]

    def with_tensors(self, tensors: Iterable[Tensor | None]) -> "Scenario":
        """Each tensor replaced, or left out for None. A group that loses its last one goes too."""
        replacements = iter(tensors)
        groups = [
            group._replace(tensors=tuple(filter(None, [next(replacements) for _ in group.tensors])))
            for group in self.groups
        ]
        return self._replace(
            groups=tuple(new for new, old in zip(groups, self.groups, strict=True) if new.tensors or not old.tensors)
        )

    def keeping(self, positions: Iterable[int]) -> "Scenario":
        kept = set(positions)
        return self.with_tensors(tensor if i in kept else None for i, tensor in enumerate(self.tensors))

    def with_settings(self, change: Callable[[Settings], Settings]) -> "Scenario":
        return self._replace(groups=tuple(group._replace(settings=change(group.settings)) for group in self.groups))

    def without(self, *actions: Action) -> "Scenario":
        return self._replace(events=tuple(event for event in self.events if event.action not in actions))

    @property
    def changes_betas(self) -> bool:
        return any(event.action is Action.SET_BETAS for event in self.events)

    @property
    def early_groups(self) -> int:
        """How many groups there are from the start."""
        waiting = (number for number, group in enumerate(self.groups) if number and group.late)
        return next(waiting, len(self.groups)) if ADD_GROUPS in self.events else len(self.groups)


def of_tensors(*tensors: Tensor, decay: float = 0.0, steps: int = 4) -> Scenario:
    return Scenario((Group(tensors, ORDINARY._replace(weight_decay=decay)),), (STEP,) * steps)


class GroupState(NamedTuple):
    """What the events so far have made of a group."""

    settings: Settings
    steps: int = 0  # that were taken since it was added
    start: int = 0  # its t before those
    earlier_lrs: tuple[float, ...] = ()


def unfold(scenario: Scenario) -> Iterator[tuple[Event, tuple[GroupState, ...]]]:
    """Each event, with the groups that there are just after it."""
    fresh = tuple(GroupState(group.settings) for group in scenario.groups)
    groups = saved = fresh[: scenario.early_groups]
    for event in scenario.events:
        if event.action is Action.STEP:
            groups = tuple(GroupState(g.settings, g.steps + 1, g.start, g.earlier_lrs) for g in groups)
        elif event.action is Action.SET_LR:
            groups = tuple(
                g._replace(settings=g.settings._replace(lr=event.value), earlier_lrs=(*g.earlier_lrs, g.settings.lr))
                for g in groups
            )
        elif event.action is Action.SET_BETAS:
            groups = tuple(
                g._replace(settings=g.settings._replace(betas=(event.value, event.value**0.5))) for g in groups
            )
        elif event.action is Action.JUMP:
            groups = tuple(group._replace(start=int(event.value)) for group in groups)
        elif event.action is Action.ADD_GROUPS:
            groups += fresh[len(groups) :]
        elif event.action is Action.SAVE:
            saved = groups
        elif event.action in LOADS:
            groups = saved
        yield event, groups


def is_playable(scenario: Scenario) -> bool:
    """Whether the contract says what each event must do."""
    if not any(group.tensors for group in scenario.groups[: scenario.early_groups]) or STEP not in scenario.events:
        return False
    before: tuple[GroupState, ...] = ()
    saved = before
    for number, (event, states) in enumerate(unfold(scenario)):
        if (event.action in LOADS and not 0 < len(saved) == len(before)) or (event.action is Action.JUMP and number):
            return False
        rescheduled = event == ROLL_BACK and before[0].earlier_lrs != saved[0].earlier_lrs
        if rescheduled and len({state.settings.lr for state in saved}) > 1:
            return False  # set_lr could not bring them all back
        before, saved = states, states if event == SAVE else saved
        pairs = zip(scenario.groups, states, strict=False)
        if event == STEP and all(state.steps - 1 in tensor.absent for g, state in pairs for tensor in g.tensors):
            return False  # some frameworks refuse a step without any gradient
    return True


def scenario_lines(scenario: Scenario) -> list[str]:
    shapes = [str(tensor.shape) for tensor in scenario.tensors]
    events = (
        f"{action} to {value:.10g}" if action in (Action.SET_LR, Action.SET_BETAS, Action.JUMP) else action
        for action, value in scenario.events
    )
    return [
        f"  the scenario's tensors: {', '.join(shapes if len(shapes) < 7 else [*shapes[:2], '...', *shapes[-3:]])}",
        *(f"  group {number}: {g.settings}" for number, g in enumerate(scenario.groups) if len(scenario.groups) > 1),
        f"  its events: {', '.join(events)}",
    ]
