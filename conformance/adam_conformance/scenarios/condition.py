"""What a condition is, and the ways to state one."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from adam_conformance.adapters.needs import Need
from adam_conformance.scenarios import shapes
from adam_conformance.scenarios.model import (
    Action,
    Event,
    Extent,
    Gradient,
    GroupState,
    Memory,
    Scenario,
    Tensor,
    Theta,
)
from adam_conformance.scenarios.owners import Owner
from adam_oracle.equations import Settings


class Situation(NamedTuple):
    """One tensor at one step."""

    tensor: Tensor
    taken: int  # its own steps before this one
    state: GroupState  # its group's
    group: int = 0
    added_late: bool = False
    first_group_decays: bool = False
    position: int = 0
    last: bool = True
    after_its_like: bool = False
    after_empty: frozenset[int] = frozenset()  # the positions of the empty tensors before it
    after_absent: bool = False
    in_plain_list: bool = False
    past: tuple[Action, ...] = ()  # the events so far, whether or not a load has undone them


class Tier(Enum):
    """What a condition meets in the default covering set."""

    TRIPLES = 3
    PAIRS = 2


class Family(Enum):
    """Of a family's conditions in one scenario, the last implies those before it."""

    DECAY, DEFAULTS, SCHEDULE, HUGE, NAN, THETA, SIZE, LIST, EMPTY, GROUPS, LOAD, STEP, SCALING, SHARDS = range(14)


class Condition(NamedTuple):
    words: str  # they follow "when"
    holds: Callable[[Situation], bool] | None = None  # None: the covering set does not aim at it
    owner: Owner = Owner.PLAIN
    # The same scenario without it, in several parts if need be. What the plainest scenario has cannot be taken away.
    undo: Callable[[Scenario], list[Scenario]] = lambda scenario: [scenario]
    needs: tuple[Need, ...] = ()
    tier: Tier = Tier.TRIPLES
    family: Family | None = None
    shrinks: bool = True  # False where taking it away makes a scenario larger

    def is_in(self, scenario: Scenario) -> bool:
        return self.undo(scenario) != [scenario]

    def needing(self, *needs: Need) -> "Condition":
        return self._replace(needs=needs)

    def only_where(self, also: Callable[[Situation], bool]) -> "Condition":
        holds = self.holds
        return self._replace(holds=holds and (lambda situation: holds(situation) and also(situation)))

    def meeting(self, tier: Tier) -> "Condition":
        return self._replace(tier=tier)


def of_tensors(
    words: str,
    owner: Owner,
    has: Callable[[Tensor], bool],
    undo: Callable[[Tensor], Tensor],
    family: Family | None = None,
) -> Condition:
    def undo_all(scenario: Scenario) -> list[Scenario]:
        return [scenario.with_tensors(undo(tensor) if has(tensor) else tensor for tensor in scenario.tensors)]

    return Condition(words, lambda s: has(s.tensor), owner, undo_all, family=family)


def of_value(
    words: str,
    owner: Owner,
    value: Gradient | Extent | Theta | Memory,
    family: Family | None = None,
    instead: Theta | None = None,
) -> Condition:
    """A tensor has this value in the one field of its type."""
    field = next(i for i, plain in enumerate(Tensor()) if type(plain) is type(value))

    def undo(tensor: Tensor) -> Tensor:
        return Tensor._make((*tensor[:field], instead or Tensor()[field], *tensor[field + 1 :]))

    return of_tensors(words, owner, lambda tensor: tensor[field] is value, undo, family)


def of_shape(words: str, owner: Owner, has: Callable[[shapes.Shape], bool], family: Family | None = None) -> Condition:
    def undo(tensor: Tensor) -> Tensor:
        return tensor._replace(shape=shapes.nearest(tensor.shape, has))

    return of_tensors(words, owner, lambda tensor: 0 not in tensor.shape and has(tensor.shape), undo, family)


def of_settings(
    words: str,
    owner: Owner,
    has: Callable[[Settings], bool],
    undo: Callable[[Settings], Settings],
    family: Family | None = None,
) -> Condition:
    def undo_all(scenario: Scenario) -> list[Scenario]:
        return [scenario.with_settings(lambda settings: undo(settings) if has(settings) else settings)]

    return Condition(words, lambda s: has(s.state.settings), owner, undo_all, family=family)


def of_events(
    words: str, owner: Owner, action: Action, instead: Event | None = None, family: Family | None = None
) -> Condition:
    def undo(scenario: Scenario) -> list[Scenario]:
        if not any(event.action is action for event in scenario.events):
            return [scenario]
        events = (instead if event.action is action else event for event in scenario.events)
        return [scenario._replace(events=tuple(filter(None, events)))]

    return Condition(words, lambda s: action in s.past, owner, undo, family=family)


def without(scenario: Scenario, conditions: list[Condition]) -> list[Scenario]:
    """The later conditions go first, since they may stand on the earlier."""
    parts = [scenario]
    for condition in reversed(conditions):
        parts = [smaller for part in parts for smaller in condition.undo(part)]
    return parts
