"""Strided views, for parameter and gradient independently, with guard values around them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from adam_conformance.bench import Bench
from adam_conformance.checks.mismatch import Mismatch
from adam_conformance.checks.trial import Check, Trial
from adam_conformance.outcomes import Crash, Failure, NotChecked
from adam_oracle.catalogue import LANES
from adam_oracle.numbers import Array

_GUARD = -7.5
# Room on both sides for a kernel that takes the view for contiguous, or rounds its length up.
_MARGIN, _ROOM = 67, 640
_STEPS = 3
# torch has no negative strides, so refusing them is no fault. Misreading them is.
_REVERSED = "sliced in reverse"


def _stride_of_size_one(room: Array) -> Array:
    return np.lib.stride_tricks.as_strided(
        room, (1, 19, 1), (37 * room.itemsize, room.itemsize, 5 * room.itemsize)
    )


_VIEWS: dict[str, Callable[[Array], Array]] = {
    "transposed": lambda room: room[:117].reshape(13, 9).T,
    "transposed and square": lambda room: room[:36].reshape(6, 6).T,
    "transposed to channels-last": lambda room: room[:120].reshape(2, 4, 5, 3).transpose(0, 3, 1, 2),
    "sliced with a step": lambda room: room[:74:2],
    "sliced from a wider matrix": lambda room: room[:160].reshape(8, 20)[:, 1:18],
    "sliced as one column": lambda room: room[:95].reshape(19, 5)[:, 2:3],
    "contiguous at an odd offset": lambda room: room[:37],
    _REVERSED: lambda room: room[:37][::-1],
    "given odd strides in axes of size 1": _stride_of_size_one,
}
_SIDES = {"parameter": (True, False), "gradient": (False, True), "parameter and gradient": (True, True)}


class _Guarded(NamedTuple):
    base: Array
    view: Array

    @staticmethod
    def around(values: Array, layout: Callable[[Array], Array] | None) -> "_Guarded":
        base = np.full(_ROOM, _GUARD, values.dtype)
        view = layout(base[_MARGIN:]) if layout else base[: values.size].reshape(values.shape)
        view[...] = values
        return _Guarded(base, view)

    def overrun(self) -> int:
        """How many guard values were overwritten. This wipes the view."""
        self.view[...] = _GUARD
        return int(np.count_nonzero(self.base != _GUARD))


def checks(bench: Bench) -> Iterator[Check]:
    yield from (Check(f"layouts/{side.replace(' ', '-')}", partial(_layouts, side)) for side in _SIDES)


def _layouts(side: str, trial: Trial) -> None:
    if "copies_arrays" in trial.bench.abilities:
        raise NotChecked("the arrays are copied on their way to the implementation")
    failures: dict[str, Failure] = {}
    for name, layout in _VIEWS.items():
        try:
            _run(trial, layout, *_SIDES[side])
        except Failure as failure:
            if name == _REVERSED and isinstance(failure, Crash):
                continue
            _run(trial, layout, False, False)  # the control: wrong here too, and the layout is not the cause
            failures[name] = failure
    if failures:
        name, failure = next(iter(failures.items()))
        failure.evidence["layouts"] = [side, list(failures)]
        if isinstance(failure, Mismatch):
            raise failure.when(f"with the {side} {name}")
        raise Failure(f"With the {side} {name}: {failure}", **failure.evidence)


def _run(trial: Trial, layout: Callable[[Array], Array], of_param: bool, of_grad: bool) -> None:
    spread = trial.spread(LANES.id, [layout(np.empty(_ROOM)).shape])
    param = _Guarded.around(spread.params(0)[0], layout if of_param else None)
    driver = trial.bench.start(spread.case.settings, [param.view])
    results: list[Array] = []
    for i in range(_STEPS):
        (values,) = spread.grads(i)
        grad = _Guarded.around(values, layout if of_grad else None)
        param.view[...] = spread.params(i, results)[0]
        results = driver.step([grad.view], [param.view])
        trial.judge(spread, i, results)
    for name, guarded in (("parameter", param), ("gradient", grad)):
        if count := guarded.overrun():
            failure = Failure(f"{count} values outside the {name}'s view were overwritten")
            raise failure.showing("writes-outside", f"memory outside the {name}'s view is written")
