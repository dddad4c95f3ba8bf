"""An optimizer that makes one update of K calls, as an adapter whose every step is one update."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from adam_conformance.adapter import Ability
from adam_conformance.adapters.implementation import Build
from adam_conformance.judge import Failure, comparable, difference
from adam_conformance.runner.results import Finding
from adam_conformance.supervision.trail import heartbeat
from adam_oracle.numbers import Array

# Each of these would have to be split into calls in a way of its own.
NOT_OFFERED = frozenset({Ability.SCALED_STEP, Ability.SAVE_IN_MEMORY, Ability.COMPLEX_PARAMS})
_MOVES = Finding("moves-between-updates", "θ moves between updates", "Apply the update and the decay on the last call.")


@lru_cache(maxsize=512)
def _weights(calls: int, turn: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """By element, one call's share of the gradient. Their mean is 1, and none is 0, which ε = 0 could not take."""
    pattern = np.array([1.5, 0.5] * (calls // 2) + [1] * (calls % 2), dtype)
    return np.asarray(pattern[(np.arange(int(np.prod(shape))).reshape(shape) + turn) % calls])


class _Saved(NamedTuple):
    snapshot: object
    calls_made: int


class Accumulating:
    copies_arrays = True

    def __init__(self, build: Build, calls: int, params: list[Array], **settings: Any) -> None:
        self._adapter, self._calls, self._calls_made = build(params, **settings), calls, 0
        if callable(getattr(self._adapter, Ability.SAVE, None)):
            self.save = lambda: _Saved(self._adapter.save(), self._calls_made)
            self.load = self._load
        if callable(repeat := getattr(self._adapter, "repeat_step", None)):
            self.repeat_step = lambda grads, params, count: repeat(grads, params, count * calls)

    def __getattr__(self, name: str) -> Any:
        if name in NOT_OFFERED:
            raise AttributeError(name)
        return getattr(self._adapter, name)

    def _load(self, saved: _Saved) -> None:
        self._adapter.load(saved.snapshot)
        self._calls_made = saved.calls_made

    def _call(self, grads: list[Array | None], params: list[Array]) -> Any:
        heartbeat()
        turn = self._calls_made
        shares = [g if g is None else np.asarray(g * _weights(self._calls, turn, g.shape, g.dtype)) for g in grads]
        sent = [share if share is None else share.copy() for share in shares]
        results = self._adapter.step(sent, [param.copy() for param in params])
        for grad, share, after in zip(grads, shares, sent, strict=True):
            if grad is not None and share is not None and after is not None and after.tobytes() != share.tobytes():
                grad[...] = after  # so that it shows as overwritten
        self._calls_made = (turn + 1) % self._calls
        return results

    def begin_update(self, grads: list[Array | None], params: list[Array]) -> None:
        """The next call of an update, which must not be its last."""
        number = self._calls_made + 1
        for param, result in zip(params, map(np.asarray, self._call(grads, params)), strict=False):
            # An update that is masked by a factor of 0 lets NaN through early. It is fed back, and judged at the end.
            if (is_nan := np.isnan(comparable(result))).any():
                param[is_nan] = np.nan
            if how := difference(param, result, ("before", "after")):
                raise Failure(f"θ moves in call {number} of {self._calls}, before the update is due: {how}", _MOVES)

    def step(self, grads: list[Array | None], params: list[Array]) -> Any:
        params = [param.copy() for param in params]
        while self._calls_made < self._calls - 1:
            self.begin_update(grads, params)
        return self._call(grads, params)
