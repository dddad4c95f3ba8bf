"""The arrays that a scenario hands to the implementation, and what must become of their memory."""

from typing import NamedTuple

import numpy as np

from adam_conformance.judge import Failure
from adam_conformance.runner.results import Finding
from adam_conformance.scenarios.layouts import GuardedView, Layout, placement
from adam_conformance.scenarios.model import Memory, Tensor, Theta
from adam_conformance.scenarios.tiling import Tiling, flatten
from adam_oracle.numbers import Array

_SPARE = 64  # elements after a shared buffer, for a kernel that overruns


class _Lent(NamedTuple):
    """A gradient, with all of its memory as it was handed over."""

    position: int
    memory: Array
    content: bytes
    guarded: GuardedView | None


def _written_outside(view: GuardedView | None, name: str) -> None:
    if view and (count := view.overwritten_guards()):
        cause = Finding("writes-outside", f"memory outside the {name}'s view is written")
        raise Failure(f"{count} values outside the {name}'s view were overwritten", cause)


def _side_by_side(values: dict[int, Array]) -> dict[int, Array]:
    """As sharded training has them: each tensor begins where the one before it ends."""
    if not (tensors := list(values.values())):
        return {}
    buffer = flatten([*tensors, np.zeros(_SPARE, tensors[0].dtype)])
    return dict(zip(values, Tiling([tensor.shape for tensor in tensors], buffer).views(buffer), strict=True))


class Arrays:
    """Each method takes some tensors' positions and values, and gives their arrays by position."""

    def __init__(self, tensors: list[Tensor], judges_gradients: bool) -> None:
        self._tensors, self._judges_gradients = tensors, judges_gradients
        self._edits_results = any(tensor.memory is Memory.SAME_PARAMETER for tensor in tensors)
        fresh = [tensor.memory is Memory.FRESH for tensor in tensors]
        self._plain_param = [own and t.param_layout is Layout.CONTIGUOUS for own, t in zip(fresh, tensors, strict=True)]
        self._strided: dict[int, GuardedView] = {}  # a parameter keeps its view, as a model's does
        self._retired: list[GuardedView] = []
        self._reused: dict[int, Array] = {}
        self._results: list[Array] = []
        self._lent: list[_Lent] = []
        self._lent_before: list[_Lent] = []

    def for_constructor(self, positions: list[int], values: list[Array]) -> dict[int, Array]:
        self._retired += [self._strided.pop(position) for position in positions if position in self._strided]
        self._results = []
        arrays = self.parameters(positions, values, 0)
        for position in positions:
            if self._tensors[position].theta is Theta.OTHER_AT_CONSTRUCTION:
                arrays[position].fill(3)
        return arrays

    def parameters(self, positions: list[int], values: list[Array], steps_taken: int) -> dict[int, Array]:
        arrays, adjacent = {}, {}
        for position, own in zip(positions, values, strict=True):
            if self._plain_param[position]:
                arrays[position] = own.copy()
                continue
            tensor = self._tensors[position]
            layout = tensor.param_layout if tensor.strided.includes(steps_taken) else Layout.CONTIGUOUS
            if layout is Layout.ONE_BUFFER:
                adjacent[position] = own
            elif where := placement(layout, tensor.shape):
                if position in self._strided:
                    self._strided[position].view[...] = own
                else:
                    self._strided[position] = GuardedView(own, where)
                arrays[position] = self._strided[position].view
            elif tensor.memory is Memory.SAME_PARAMETER and self._is_editable(position):
                arrays[position] = self._results[position]
                arrays[position][...] = own
            else:
                arrays[position] = own.copy()
        return arrays | _side_by_side(adjacent)

    def _is_editable(self, position: int) -> bool:
        return position < len(self._results) and self._results[position].flags.writeable

    def gradients(self, positions: list[int], values: list[Array], steps_taken: int) -> dict[int, Array]:
        arrays: dict[int, Array] = {}
        adjacent = {}
        for position, own in zip(positions, values, strict=True):
            tensor, guarded = self._tensors[position], None
            layout = tensor.grad_layout if tensor.strided.includes(steps_taken) else Layout.CONTIGUOUS
            earlier = arrays.get(position - 1) if tensor.memory is Memory.SHARED_GRADIENT else None
            if earlier is not None and earlier.shape == own.shape and earlier.tobytes() == own.tobytes():
                arrays[position] = earlier
                continue
            if layout is Layout.ONE_BUFFER:
                adjacent[position] = own
                continue
            if where := placement(layout, tensor.shape):
                guarded = GuardedView(own, where)
                array = guarded.view
            elif position in self._reused:
                array = self._reused[position]
                array[...] = own
            else:
                array = own.copy()
            arrays[position], memory = array, guarded.base if guarded else array
            if guarded or self._judges_gradients or tensor.memory is Memory.SAME_GRADIENT:
                self._lent.append(_Lent(position, memory, memory.tobytes(), guarded))
        for position, array in _side_by_side(adjacent).items():
            arrays[position] = array
            self._lent.append(_Lent(position, array, array.tobytes(), None))
        return arrays

    def after_step(self, results: list[Array]) -> None:
        # The step before's gradients too: one may have become the optimizer's state.
        for which, gradients in (("its", self._lent), ("the step before's", self._lent_before)):
            for lent in gradients:
                if not lent.content.startswith(lent.memory):  # type: ignore[arg-type]  # compared without a copy
                    _written_outside(lent.guarded, "gradient")
                    if self._judges_gradients:
                        cause = Finding(
                            "gradients-overwritten", "the caller's gradients are overwritten", "Work on a copy."
                        )
                        raise Failure(f"A step overwrote {which} gradient of tensor {lent.position}", cause)
        self._results, self._lent_before = results if self._edits_results else [], []
        for lent in self._lent:
            if self._tensors[lent.position].memory is not Memory.SAME_GRADIENT:
                self._lent_before.append(lent)
                continue
            lent.memory.fill(np.nan)
            if not lent.guarded:
                self._reused[lent.position] = lent.memory
        self._lent = []

    def require_guards_intact(self) -> None:
        for view in (*self._strided.values(), *self._retired):
            _written_outside(view, "parameter")
