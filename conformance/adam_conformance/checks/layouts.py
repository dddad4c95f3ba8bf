"""Strided views, for parameter and gradient independently, with guard values around them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from adam_conformance.bench import WIDTH, Bench
from adam_conformance.checks.mismatch import Mismatch
from adam_conformance.checks.spread import Spread, scrambled
from adam_conformance.checks.trial import Check, Trial, twist
from adam_conformance.outcomes import BrokenAdapter, Crash, Failure
from adam_oracle.catalogue import LANES
from adam_oracle.numbers import Array

Layout = Callable[[Array], Array]
_GUARD = -7.5
# Room on both sides for a kernel that takes the view for contiguous, or rounds its length up.
_MARGIN, _ROOM = 67, 5200

_VIEWS: dict[str, Layout] = {
    "transposed": lambda room: room[: 67 * 75].reshape(67, 75).T,  # larger than a tile, and no multiple of one
    "transposed and square": lambda room: room[:36].reshape(6, 6).T,
    "transposed to channels-last": lambda room: room[:120].reshape(2, 4, 5, 3).transpose(0, 3, 1, 2),
    "transposed to channels-last in 3D": lambda room: np.moveaxis(room[:72].reshape(2, 2, 3, 2, 3), -1, 1),
    "transposed in its first two axes": lambda room: room[:60].reshape(3, 4, 5).swapaxes(0, 1),
    "transposed in its last two axes": lambda room: room[:60].reshape(3, 4, 5).swapaxes(1, 2),
    "sliced with a step": lambda room: room[: 2 * WIDTH : 2],
    "sliced from a wider matrix": lambda room: room[:160].reshape(8, 20)[:, 1:18],
    "sliced as one column": lambda room: room[:95].reshape(19, 5)[:, 2:3],
    "sliced in reverse": lambda room: room[:37][::-1],
    "contiguous at an odd offset": lambda room: room[:300],
    "given odd strides in axes of size 1": lambda room: as_strided(
        room, (1, 19, 1), np.multiply((37, 1, 5), room.itemsize)
    ),
    "broadcast from a row": lambda room: as_strided(room, (5, 16), (0, room.itemsize)),
    "broadcast from a column": lambda room: as_strided(room, (5, 16), (room.itemsize, 0)),
}
# Not every framework has such arrays, so refusing them is no fault. Misreading them is.
_MAY_REFUSE = ("sliced in reverse", "broadcast from a row", "broadcast from a column")
_SIDES = {"parameter": (True, False), "gradient": (False, True), "parameter and gradient": (True, True)}
# In which steps an array has its layout: one that is looked at only once goes wrong in either order.
_SCHEDULES = ((True, True, False), (False, True))


class _Guarded(NamedTuple):
    base: Array
    view: Array

    @staticmethod
    def around(values: Array, layout: Layout | None) -> "_Guarded":
        base = np.full(_ROOM, _GUARD, values.dtype)
        view = layout(base[_MARGIN:]) if layout else base[: values.size].reshape(values.shape)
        view[...] = values
        return _Guarded(base, view)

    def require_intact(self, name: str) -> None:
        values, self.view[...] = self.view.copy(), _GUARD
        count, self.view[...] = np.count_nonzero(self.base != _GUARD), values
        if count:
            failure = Failure(f"{count} values outside the {name}'s view were overwritten")
            raise failure.showing("writes-outside", f"memory outside the {name}'s view is written")


def checks(bench: Bench) -> Iterator[Check]:
    yield from (Check(f"layouts/{side.replace(' ', '-')}", partial(_layouts, side)) for side in _SIDES)
    yield Check("shapes/views-of-one-buffer", _one_buffer)


def _layouts(side: str, trial: Trial) -> None:
    trial.bench.require_own_memory()
    of_param, of_grad = _SIDES[side]
    failures: dict[str, Failure] = {}
    for name, layout in _VIEWS.items():
        if of_param and name.startswith("broadcast"):
            continue  # its elements would share their memory
        # Each element's lane follows from its place in memory, so elements that share one agree.
        vector, places = trial.bench.vector(LANES.id), layout(np.arange(_ROOM))
        spread = Spread(
            vector, trial.bench.precision, [places.shape], scrambled(vector.case.lanes, _ROOM)[places.ravel()]
        )
        try:
            for schedule in _SCHEDULES:
                steps = [(layout if on and of_param else None, layout if on and of_grad else None) for on in schedule]
                _run(trial, spread, steps)
        except Failure as failure:
            refused = isinstance(failure, Crash) and not isinstance(failure, BrokenAdapter)
            if not (refused and name in _MAY_REFUSE):
                _run(trial, spread, [(None, None)] * 3)  # the control: wrong here too, and the layout is not the cause
                failures[name] = failure
    if failures:
        name, first = next(iter(failures.items()))
        first.evidence["layouts"] = [side, list(failures)]
        if isinstance(first, Mismatch):
            raise first.when(f"with the {side} {name}")
        raise Failure(f"With the {side} {name}: {first}", **first.evidence)


def _run(trial: Trial, spread: Spread, layouts: list[tuple[Layout | None, Layout | None]]) -> None:
    """`layouts` has the parameter's and the gradient's for each step."""
    param = _Guarded.around(spread.params(0)[0], layouts[0][0])
    driver = trial.bench.start(spread.case.settings, [param.view])
    results: list[Array] = []
    for i, (of_param, of_grad) in enumerate(layouts):
        (values,), grad = spread.params(i, results), _Guarded.around(spread.grads(i)[0], of_grad)
        if i and of_param is not layouts[i - 1][0]:
            param = _Guarded.around(values, of_param)
        param.view[...] = values
        results = driver.step([grad.view], [param.view])
        trial.judge(spread, i, results)
        grad.require_intact("gradient")
        param.require_intact("parameter")


def _one_buffer(trial: Trial) -> None:
    """As sharded training has them: each tensor begins where the one before it ends."""
    trial.bench.require_own_memory()
    spread = trial.spread(trial.bench.vector(LANES.id).first(2), [(5,), (WIDTH,), (3, 4), (3, 4)])
    trial.verify(spread)

    def views(tensors: list[Array]) -> list[Array]:
        buffer = np.concatenate([tensor.ravel() for tensor in (*tensors, tensors[1])])  # with room to overrun
        return [buffer[a:b].reshape(shape) for (a, b), shape in zip(spread.spans, spread.shapes, strict=True)]

    with twist("in views of one buffer", "shared-buffer", "tensors that lie side by side in one buffer go wrong"):
        params = results = views(spread.params(0))
        driver = trial.bench.start(spread.case.settings, params)
        for i in range(2):
            for view, values in zip(params, spread.params(i, results), strict=True):
                view[...] = values
            results = driver.step(views(spread.grads(i)), params)
            trial.judge(spread, i, results)
