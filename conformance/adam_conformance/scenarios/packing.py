"""Sweeps that share an optimizer, since a construction may cost a compilation.

Each becomes a group of its own, or where there are no groups a part of one list. A pack that passes stands for each
of its sweeps. If it fails they are played one by one, to find which is to blame.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from adam_conformance.scenarios.layouts import BROADCAST_AXIS, MAY_BE_REFUSED
from adam_conformance.scenarios.model import STEP, Scenario
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.sweeps import Sweep

# Kinds stay apart: a NaN or a stride anywhere in the list may turn off the very path that another sweep is there for.
_KINDS = (
    (Owner.TAILS, Owner.EQUAL, Owner.RANKS, Owner.UNIT_AXES, Owner.BLOCKS, Owner.CHUNKS),
    (Owner.PARAM_LAYOUT, Owner.GRAD_LAYOUT, Owner.BOTH_LAYOUTS),
    (Owner.NAN_GRADIENT, Owner.NAN_TENSOR, Owner.INFINITE_GRADIENT, Owner.HUGE_NEIGHBOUR, Owner.NAN_PARAMETER),
    (Owner.OTHER_AT_CONSTRUCTION, Owner.EDITED_IN_PLACE, Owner.GRADIENTS_REUSED, Owner.SHARED_GRADIENT, Owner.SPARSE),
)
_KIND_OF = {owner: number for number, owners in enumerate(_KINDS) for owner in owners}


class Pack(NamedTuple):
    members: list[tuple[int, Sweep]]  # each with its number among all the sweeps

    @property
    def scenario(self) -> Scenario:
        each = [scenario for _, (_, scenario) in self.members]
        return each[0]._replace(
            groups=tuple(group for scenario in each for group in scenario.groups),
            events=max((scenario.events for scenario in each), key=len),
        )


def refusable(scenario: Scenario) -> tuple[bool, bool]:
    """Whether it has strides that may be refused, and whether zero is among them. A refusal must cost no others."""
    layouts = {layout for tensor in scenario.tensors for layout in (tensor.param_layout, tensor.grad_layout)}
    return not layouts.isdisjoint(MAY_BE_REFUSED), not layouts.isdisjoint(BROADCAST_AXIS)


def _key(number: int, owner: Owner, scenario: Scenario) -> Hashable:
    if owner not in _KIND_OF or set(scenario.events) != {STEP}:
        return number
    return _KIND_OF[owner], scenario.groups[0].settings, refusable(scenario), scenario._replace(groups=(), events=())


def packs(sweeps: Iterable[tuple[int, Sweep]]) -> list[Pack]:
    """In the order of their first sweeps."""
    found: dict[Hashable, Pack] = {}
    for number, sweep in sweeps:
        found.setdefault(_key(number, *sweep), Pack([])).members.append((number, sweep))
    return list(found.values())
