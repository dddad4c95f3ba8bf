"""One optimizer of a program, behind the same adapter interface as a Python class."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adam_conformance.adapter import State
from adam_conformance.adapters.programs import protocol
from adam_conformance.adapters.programs.protocol import Offer
from adam_conformance.adapters.programs.views import Pool
from adam_oracle.formats import format_named
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

if TYPE_CHECKING:
    from adam_conformance.adapters.programs.program import Program


class ProgramAdapter:
    pairs_arguments = True

    def __init__(self, program: "Program", handshake: protocol.Handshake, params: list[Array], **settings: Any) -> None:
        self.program, self.offers, self.slot = program, handshake.abilities, program.free_slot()
        self.precision = Precision.uniform(format_named(params[0].dtype.name)).declared(handshake.precision)
        self.shapes: list[tuple[int, ...]] = []
        self.lrs: list[float] = []  # by group
        self.owns_params, self.absent_gradients = Offer.OWNS_PARAMS in self.offers, Offer.ABSENT in self.offers
        self.ignores_shapes, self.copies_arrays = Offer.SHAPES not in self.offers, Offer.STRIDES not in self.offers
        if Offer.SET_LR in self.offers:
            self.set_lr = self._set_lr
        if Offer.GROUPS in self.offers:
            self.add_group = self._add_group
        if Offer.STATE in self.offers:
            self.get_state, self.set_state = self._get_state, self._set_state
        if Offer.CHECKPOINTS in self.offers:
            vars(self).update(save=self._save, load=self._load)
        elif Offer.STATE in self.offers and self.offers.isdisjoint(
            (Offer.GROUPS, Offer.ABSENT)
        ):  # so one t does for all
            vars(self).update(save=self._get_state, load=self._set_state)
        self._add(f"new {self.slot} {self.precision.params.name}", params, **settings)

    def _add(
        self,
        request: str,
        params: list[Array],
        *,
        lr: float,
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
    ) -> None:
        self.shapes += [array.shape for array in params]
        self.lrs.append(lr)
        numbers = (repr(float(number)) for number in (lr, *betas, eps, weight_decay))
        sizes = (str(a.size) if self.ignores_shapes else "x".join(map(str, a.shape)) or "scalar" for a in params)
        self.program.request(" ".join([request, *numbers, str(len(params)), *sizes]))

    def _add_group(self, params: list[Array], **settings: Any) -> None:
        self._add(f"group {self.slot}", params, **settings)

    def _set_lr(self, lr: float) -> None:
        self.lrs = [lr] * len(self.lrs)

    def step(self, grads: Sequence[Array | None], params: list[Array]) -> list[Array]:
        return self._steps(grads, params, 1)

    def repeat_step(self, grads: list[Array], params: list[Array], count: int) -> list[Array]:
        """In short requests, since the time limit is for each."""
        for done in range(0, count, protocol.MOST_REPEATS):
            params = self._steps(grads, params, min(protocol.MOST_REPEATS, count - done))
        return params

    def _steps(self, given: Sequence[Array | None], params: list[Array], count: int) -> list[Array]:
        dtypes = (self.precision.grads.dtype, self.precision.params.dtype)
        grads = [
            np.full(shape, np.nan, dtypes[0]) if grad is None else grad
            for grad, shape in zip(given, self.shapes, strict=True)
        ]
        words = [f"step {self.slot}", ",".join(repr(float(lr)) for lr in self.lrs), str(count)]
        words += ["".join("0" if grad is None else "1" for grad in given)] * self.absent_gradients
        if not self.copies_arrays:
            pools = Pool(grads), Pool(params)
            words += [
                *(str(pool.size) for pool in pools),
                *(view for pair in zip(*(p.views for p in pools), strict=True) for view in pair),
            ]
            border = pools[0].size * dtypes[0].itemsize
            reply = self.program.request(
                " ".join(words), [*pools[0].buffers, *pools[1].buffers], border + pools[1].size * dtypes[1].itemsize
            )
            for pool, dtype, offset in zip(pools, dtypes, (0, border), strict=True):
                pool.take_back(np.frombuffer(reply, dtype, pool.size, offset))
            return params
        returned_grads, results = self._split(
            self.program.request(" ".join(words), [*grads, *params], self._bytes(dtypes)), dtypes
        )
        for grad, returned in zip(grads, returned_grads, strict=True):
            grad[...] = returned  # so that a gradient overwritten in the child shows here
        return results

    def _save(self) -> bytearray:
        return self.program.request(f"save {self.slot}", (), None)

    def _load(self, saved: bytearray) -> None:
        self.program.request(f"load {self.slot} {len(saved)}", [np.frombuffer(saved, np.uint8)])

    def _get_state(self) -> State:
        dtypes = (self.precision.m.dtype, self.precision.v.dtype)
        reply = self.program.request(f"get {self.slot}", (), 8 + self._bytes(dtypes))
        m, v = self._split(reply[8:], dtypes)
        return {"t": int.from_bytes(reply[:8], "little", signed=True), "m": m, "v": v}

    def _set_state(self, state: State) -> None:
        moments = ((state["m"], self.precision.m), (state["v"], self.precision.v))
        arrays = [np.asarray(array, format.dtype) for tensors, format in moments for array in tensors]
        self.program.request(f"set {self.slot} {state['t']}", arrays)

    def _bytes(self, dtypes: Sequence[np.dtype[Any]]) -> int:
        return sum(map(math.prod, self.shapes)) * sum(dtype.itemsize for dtype in dtypes)

    def _split(self, payload: bytearray, dtypes: Sequence[np.dtype[Any]]) -> list[list[Array]]:
        """One list of tensors for each dtype."""
        lists: list[list[Array]] = []
        offset = 0
        for dtype in dtypes:
            lists.append([])
            for shape in self.shapes:
                lists[-1].append(np.frombuffer(payload, dtype, math.prod(shape), offset).reshape(shape))
                offset += lists[-1][-1].nbytes
        return lists
