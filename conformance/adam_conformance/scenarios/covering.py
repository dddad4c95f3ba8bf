"""The fixed covering sets, in which the conditions meet. `python tools/build_covering.py` writes them."""

import json
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from adam_conformance.scenarios.layouts import Layout
from adam_conformance.scenarios.model import (
    Action,
    Event,
    Extent,
    Gradient,
    Group,
    Memory,
    Scenario,
    Tensor,
    Theta,
    When,
)
from adam_oracle.equations import Settings

_FIELDS = (tuple, Gradient, Extent, Theta, Layout, Layout, When, Memory, tuple, tuple)


class Covering(StrEnum):
    DEFAULT = "default"  # every pair of conditions, and most triples
    DEEP = "deep"  # the other triples
    ONE_LIST = "one-list"  # the pairs that one list of shapes allows, where each list costs a compilation

    @property
    def path(self) -> Path:
        return Path(__file__).with_name("covering_sets") / f"{self}.json"


def _group(tensors: list[list[Any]], settings: list[Any], late: bool) -> Group:
    lr, betas, eps, decay = settings
    decoded = (Tensor(*(kind(value) for kind, value in zip(_FIELDS, fields, strict=False))) for fields in tensors)
    return Group(tuple(decoded), Settings(lr, tuple(betas), eps, decay), late)


@cache
def load(covering: Covering) -> list[Scenario]:
    return [
        Scenario(tuple(_group(*group) for group in groups), tuple(Event(Action(name), value) for name, value in events))
        for groups, events in json.loads(covering.path.read_bytes())
    ]
