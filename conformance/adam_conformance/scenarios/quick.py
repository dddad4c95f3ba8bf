"""The scenarios of the quick depth: 16 constructions at most, each as full as the others allow."""

from collections.abc import Iterator

from adam_conformance.scenarios import covering
from adam_conformance.scenarios.covering import Covering
from adam_conformance.scenarios.layouts import BROADCAST_AXIS
from adam_conformance.scenarios.model import (
    BYSTANDER,
    RESUME,
    RESUME_ELSEWHERE,
    ROLL_BACK,
    SAVE,
    STEP,
    Action,
    Event,
    Scenario,
)
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.packing import packs
from adam_conformance.scenarios.sweeps import MANY_DIGITS, Sweep, sweeps

# The pack, or else the last sweep, that begins with each of these checks' scenarios.
_FIRST_OF = (Owner.OTHER_AT_CONSTRUCTION, Owner.NAN_GRADIENT, Owner.TAILS, Owner.PARAM_LAYOUT)
_LAST_OF = (Owner.GROUPS, Owner.LATER_STEPS, Owner.LAUNCHES, Owner.BESIDE_ABSENT)
_LATE = Event(Action.JUMP, 2**16 - 2)
_CHECKPOINTS = (
    *(STEP, SAVE, BYSTANDER, STEP, Event(Action.SET_LR, 1 / 9), SAVE, STEP, RESUME),
    *(STEP, SAVE, STEP, RESUME_ELSEWHERE, STEP, ROLL_BACK, STEP),
)


def quick_sweeps() -> Iterator[Sweep]:
    every = list(sweeps(samples_shapes=False))
    packed = [(pack.members[0][1][0], pack.scenario) for pack in packs(enumerate(every))]
    yield from (next(sweep for sweep in packed if sweep[0] is owner) for owner in _FIRST_OF)
    yield next((o, s) for o, s in packed if any(tensor.grad_layout in BROADCAST_AXIS for tensor in s.tensors))
    yield from (next(sweep for sweep in reversed(every) if sweep[0] is owner) for owner in _LAST_OF)
    # The covering set's longest lists have every kind of tensor. Its lists of about twenty do so more cheaply.
    first, second = (s for s in covering.load(Covering.DEFAULT) if 20 < len(s.tensors) < 25)
    yield (
        Owner.PLAIN,
        first._replace(
            groups=(first.groups[0]._replace(tensors=tuple(first.tensors), settings=MANY_DIGITS),), events=_CHECKPOINTS
        ),
    )
    schedule = (Event(Action.SET_LR, lr) for lr in (0.0, 0.53, 1e-3))
    yield Owner.PLAIN, Scenario(second.groups, (_LATE, STEP, *(event for lr in schedule for event in (lr, STEP))))
