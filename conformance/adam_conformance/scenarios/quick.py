"""The scenarios of the quick depth: 19 constructions at most, each as full as the others allow."""

from collections.abc import Iterator

from adam_conformance.scenarios import covering
from adam_conformance.scenarios.covering import Covering
from adam_conformance.scenarios.model import (
    BYSTANDER,
    RESUME,
    RESUME_ELSEWHERE,
    ROLL_BACK,
    SAVE,
    STEP,
    Action,
    Event,
    Group,
    Scenario,
)
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.packing import refusable
from adam_conformance.scenarios.sweeps import DECAYING, MANY_DIGITS, Sweep, sweeps

_HABITS = (
    *(Owner.OTHER_AT_CONSTRUCTION, Owner.EDITED_IN_PLACE, Owner.GRADIENTS_REUSED, Owner.SHARED_GRADIENT, Owner.SPARSE),
    *(Owner.NAN_GRADIENT, Owner.INFINITE_GRADIENT, Owner.HUGE_NEIGHBOUR, Owner.NAN_PARAMETER, Owner.BESIDE_ABSENT),
    Owner.ONE_BUFFER,
)
_SIZES = (Owner.TAILS, Owner.EQUAL, Owner.RANKS, Owner.UNIT_AXES, Owner.BLOCKS)
_LAYOUTS = (Owner.PARAM_LAYOUT, Owner.GRAD_LAYOUT, Owner.BOTH_LAYOUTS)
_CHECKPOINTS = (
    *(STEP, SAVE, BYSTANDER, STEP, Event(Action.SET_LR, 1 / 9), SAVE, STEP, RESUME),
    *(STEP, SAVE, STEP, RESUME_ELSEWHERE, STEP, ROLL_BACK, STEP),
)
# Of the default covering set, those that add the most to the rest. The first two keep their resumes.
_COVERING = (33, 10, 28, 24)
_OF_ONE_LIST = 7


def _as_one_list(scenarios: list[Scenario], steps: int) -> Scenario:
    return Scenario((Group(tuple(t for each in scenarios for t in each.tensors), DECAYING),), (STEP,) * steps)


def quick_sweeps(samples_shapes: bool) -> Iterator[Sweep]:
    if samples_shapes:  # the long lists below would each cost a long compilation
        yield from ((Owner.PLAIN, scenario) for scenario in covering.load(Covering.ONE_LIST)[:_OF_ONE_LIST])
        return
    every, default = list(sweeps(samples_shapes=False)), covering.load(Covering.DEFAULT)

    def of(*owners: Owner) -> list[Scenario]:
        return [scenario for owner, scenario in every if owner in owners]

    yield Owner.PLAIN, _as_one_list(of(*_HABITS), 4)
    sizes = [each for each in of(*_SIZES) if each.groups[0].settings == DECAYING and each.events.count(STEP) > 1]
    yield Owner.LAUNCHES, _as_one_list([of(Owner.LAUNCHES)[-1], *sizes], 2)
    for kind in dict.fromkeys(map(refusable, of(*_LAYOUTS))):
        yield Owner.BOTH_LAYOUTS, _as_one_list([each for each in of(*_LAYOUTS) if refusable(each) == kind], 3)
    yield from ((owner, of(owner)[-1]) for owner in (Owner.GROUPS, Owner.LATER_STEPS))
    # Two of the covering set's lists have about twenty tensors, of every kind.
    first, second = (scenario for scenario in default if 20 < len(scenario.tensors) < 25)
    yield Owner.PLAIN, Scenario((Group(tuple(first.tensors), MANY_DIGITS),), _CHECKPOINTS)
    schedule = (event for lr in (0.0, 0.53, 1e-3) for event in (Event(Action.SET_LR, lr), STEP))
    yield Owner.PLAIN, Scenario(second.groups, (Event(Action.JUMP, 2**16 - 2), STEP, *schedule))
    for number, index in enumerate(_COVERING):
        dropped = (Action.BYSTANDER, *[Action.RESUME, Action.RESUME_ELSEWHERE] * (number > 1))
        yield Owner.PLAIN, default[index].without(*dropped)
