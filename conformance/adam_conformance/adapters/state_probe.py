"""Finding m, v and t in a third party's state by what they hold, never by what they are called.

A framework adapter shows its state through `state_slots()`: by name, a list with one array for each
parameter, or with one scalar. `assign_slot(name, arrays)` writes one back.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adam_conformance.adapter import Ability, State
from adam_conformance.adapters.driver import Driver
from adam_conformance.adapters.implementation import Build
from adam_conformance.judge import Failure
from adam_oracle.cases import Case, Inputs
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Settings
from adam_oracle.numbers import FAST, Array
from adam_oracle.precision import Precision
from adam_oracle.solve import trajectory

# After these, m, m̂, v, v̂ and their maxima all differ by a quarter or more.
_SETTINGS = Settings(0.125, (0.75, 0.625), 0.125)
_HISTORY = (2.0, -0.5, 0.25)
# Enough to tell the candidates apart. The checks then judge the values properly.
_LIKENESS = 0.05


# For each of m, v and t, the names of the slots that hold it. A wrapper may count steps a second time.
# Under accumulation, a counter may count the calls instead.
Roles = dict[str, list[str]]


class Holdings(NamedTuple):
    """What an optimizer holds at one moment."""

    groups: list[dict[str, str]]  # each one's settings, as they print
    state: dict[str, dict[int, Array]]  # by name and position
    shared: list[str]  # the names under which several tensors have the very same object


def _reshaped(arrays: list[Array], shapes: list[tuple[int, ...]]) -> list[Array]:
    """State may be kept flat, or in one vector for all the tensors, as under optax.flatten."""
    sizes = list(map(math.prod, shapes))
    if [array.shape for array in arrays] == shapes or sum(array.size for array in arrays) != sum(sizes):
        return arrays
    parts = np.split(np.concatenate(arrays, axis=None), np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


class _ReadableState:
    def __init__(self, adapter: Any, roles: Roles, calls: int, params: list[Array]) -> None:
        self._adapter, self._roles = adapter, roles
        self._ticks = dict.fromkeys(roles["t"], 1) | dict.fromkeys(roles["calls"], calls)  # of each counter, in a step
        self._shapes = [array.shape for array in params]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    def add_group(self, params: list[Array], **settings: Any) -> None:
        self._shapes += [array.shape for array in params]
        self._adapter.add_group(params, **settings)

    def get_state(self) -> State:
        slots = self._adapter.state_slots()
        (counter, ticks), m, v = next(iter(self._ticks.items())), slots[self._roles["m"][0]], slots[self._roles["v"][0]]
        return State(
            t=slots[counter][0] // ticks if ticks > 1 else slots[counter][0],
            m=_reshaped(m, self._shapes),
            v=_reshaped(v, self._shapes),
        )

    def holdings(self) -> Holdings:
        groups, state, shared = self._adapter.holdings()
        role = {name: role for role, names in self._roles.items() for name in names}
        return Holdings(groups, {role.get(n, n): each for n, each in state.items()}, [role.get(n, n) for n in shared])

    def set_state(self, state: State) -> None:
        slots = self._adapter.state_slots()
        for name, ticks in self._ticks.items():
            self._adapter.assign_slot(name, [np.full(each.shape, state["t"] * ticks, np.int64) for each in slots[name]])
        for name, moment in ((self._roles["m"][0], state["m"]), (self._roles["v"][0], state["v"])):
            self._adapter.assign_slot(name, _reshaped(moment, [array.shape for array in slots[name]]))


def _warmed_up(build: Build, precision: Precision, width: int) -> Driver:
    driver = Driver(build, _SETTINGS._asdict(), [np.zeros(width, precision.params.dtype)])
    for gradient in _HISTORY:
        _step(driver, precision, gradient)
    return driver


def _step(driver: Driver, precision: Precision, gradient: float) -> Array:
    (shape,) = driver.shapes
    return driver.step([np.full(shape, gradient, precision.grads.dtype)], [np.zeros(shape, driver.dtypes[0])])[0]


def find_roles(
    build: Build, precision: Precision, dialect: Dialect, width: int, corrected: bool = False
) -> Roles | None:
    """The names of the slots that hold m, v and t, or None. With `corrected`, of those that hold m̂, v̂ and t."""
    steps = tuple(Inputs(_SETTINGS.lr, np.array([gradient]), np.zeros(1)) for gradient in _HISTORY)
    *_, last = trajectory(Case("probe", "", _SETTINGS, steps), dialect, precision, FAST)
    slots, k = _warmed_up(build, precision, width).call("state_slots"), last.step.coefficients

    def holding(size: int, value: Any) -> list[str]:
        sized = {name: arrays[0].astype(np.float64) for name, arrays in slots.items() if arrays[0].size == size}
        return [name for name, array in sized.items() if np.allclose(array, value, rtol=_LIKENESS, atol=0)]

    found = {
        "m": holding(width, last.value("m") / (k.first.correction if corrected else 1)),
        "v": holding(width, last.value("v") / (k.second.correction if corrected else 1)),
        "t": holding(1, len(steps)),
        "calls": holding(1, len(steps) * precision.accumulate) if precision.accumulate > 1 else [],
    }
    return found if found["m"] and found["v"] and (found["t"] or found["calls"]) else None


def with_probed_state(
    build: Build, precision: Precision, dialect: Dialect, width: int
) -> tuple[Build, set[Ability], str]:
    """A constructor with as much state access as the probe could confirm, those abilities, and a note."""
    roles = _unless_it_crashes(lambda: find_roles(build, precision, dialect, width))
    if not roles:
        return build, set(), "Its state is not plain m, v and t, so it was treated as a black box."

    def build_with_state(params: list[Array], **settings: Any) -> Any:
        return _ReadableState(build(params, **settings), roles, precision.accumulate, params)

    def transplants() -> bool:
        donor = _warmed_up(build_with_state, precision, width)
        state = donor.state()
        host = Driver(build_with_state, _SETTINGS._asdict(), [np.zeros(width, precision.params.dtype)])
        host.call(Ability.SET_STATE, State(t=state["t"], m=[state["m"][0].copy()], v=[state["v"][0].copy()]))
        # Large, so that a running maximum, which is not carried over, is overtaken.
        given, grown = (_step(driver, precision, 4.0).astype(np.float64) for driver in (host, donor))
        return bool(np.allclose(given, grown, rtol=_LIKENESS if precision.stochastic else 0, atol=0))

    if _unless_it_crashes(transplants):
        return build_with_state, {Ability.GET_STATE, Ability.SET_STATE}, ""
    return (
        build_with_state,
        {Ability.GET_STATE},
        "It keeps more state than m, v and t, so its state was read but not set.",
    )


def _unless_it_crashes(probe: Callable[[], Any]) -> Any:
    try:
        return probe()
    except Failure:
        return None
