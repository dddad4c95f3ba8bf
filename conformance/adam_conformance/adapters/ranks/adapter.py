"""The gate's side: all the ranks together as one adapter of whole arrays."""

import functools
import os
import pickle
import weakref
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import torch

from adam_conformance.adapter import Ability
from adam_conformance.adapters.implementation import Implementation
from adam_conformance.adapters.ranks.messages import NEW, Job, Piece
from adam_conformance.adapters.ranks.processes import Launcher
from adam_conformance.adapters.torch_checkpoints import Folder
from adam_conformance.judge import difference
from adam_conformance.runner.flags import PYTHON_TIMEOUT
from adam_conformance.runner.options import Options
from adam_oracle.errors import InputError
from adam_oracle.numbers import Array

_FORWARDED = (Ability.SET_LR, Ability.SET_BETAS, Ability.ADD_GROUP)
# They are about the process, not its shards: a run without ranks covers them.
_NOT_OVER_RANKS = {
    Ability.BEGIN_UPDATE, Ability.SCALED_STEP, Ability.DEFAULT_DTYPE, Ability.SCHEDULER, Ability.SAVE_IN_MEMORY,
    Ability.ARRAY_SETTINGS, Ability.COMPLEX_PARAMS,
}  # fmt: skip
_STEPS_IN_A_CALL = 100
_numbers = count()


def _pickled(value: object, what: str) -> bytes:
    try:
        if getattr(getattr(value, "func", value), "__module__", "") == "__main__":
            raise pickle.PicklingError("it is defined in the script that is running")
        return pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(f"the ranks must be able to import {what}, so name it as file.py:Name: {error}") from None


def over_ranks(loaded: Implementation, target: object, options: Options) -> Implementation:
    """`target` is as the user gave it: a name, or the class itself."""
    assert options.ranks
    if os.name != "posix" or not torch.distributed.is_available():
        raise InputError("--adam-ranks needs Linux or macOS, and a torch with torch.distributed")
    ranks, gpus = options.ranks, torch.cuda.device_count()
    device = options.device or ("cuda" if gpus >= ranks else "cpu")
    if device not in ("cpu", "cuda") or (device == "cuda" and gpus < ranks):
        raise InputError(f"--adam-ranks {ranks} needs the device cpu, or cuda with {ranks} GPUs")
    other = ranks - 1 if device == "cuda" and gpus == ranks else ranks + 1
    _pickled(options.checkpoint, "the checkpoint class")
    sent = Options(
        options=dict(options.options),
        dialect=options.dialect,
        checkpoint=options.checkpoint,
        accumulate=options.accumulate,
        folder=options.folder.resolve(),
    )
    _pickled(sent, "each option's value")
    job = Job(loaded.name, _pickled(target, "the optimizer"), sent, device)
    launcher = Launcher(job, options.timeout or PYTHON_TIMEOUT)
    return replace(
        loaded,
        build=functools.partial(RankedAdapter, launcher, ranks, other or ranks),
        notes=[*loaded.notes, f"It ran on DTensors over {ranks} ranks, with {'NCCL' if device == 'cuda' else 'gloo'}."],
        ranks=ranks,
        compiles_per_shape=True,  # DTensor works out each operation's sharding anew for each shape
        inapplicable=frozenset(_NOT_OVER_RANKS),
        keeps_time=True,
        close=launcher.close,
    )


class RankedAdapter:
    copies_arrays = absent_gradients = saves_settings = pairs_arguments = mixed_dtypes = empty_groups = True

    def __init__(
        self,
        launcher: Launcher,
        ranks: int,
        other: int,
        params: list[Array],
        *,
        other_ranks: bool = False,
        **settings: Any,
    ) -> None:
        world, number = launcher.world(other if other_ranks else ranks), next(_numbers)
        self._call = functools.partial(world.call, number)
        weakref.finalize(self, lambda: world.forgotten.append(number))
        abilities, *_ = self._call(NEW, params, **settings)
        vars(self).update({name: functools.partial(self._call, name) for name in _FORWARDED if name in abilities})
        self.starts_empty = Ability.STARTS_EMPTY in abilities
        self._unlike = ""

    def replicas_differ(self) -> str:
        """How the ranks' copies of a replicated θ have differed so far, or nothing."""
        return self._unlike

    @staticmethod
    def _whole(pieces: Sequence[Piece]) -> Array:
        axis = pieces[0].axis
        return pieces[0].values if axis is None else np.concatenate([piece.values for piece in pieces], axis)

    def step(self, grads: list[Array | None], params: list[Array], count: int = 1) -> list[Array]:
        answers = self._call("sharded_step", grads, params, count)
        for position in {position for _, overwritten in answers for position in overwritten}:
            if (grad := grads[position]) is not None:
                grad.fill(np.nan)  # so that it shows here
        by_tensor = list(zip(*(pieces for pieces, _ in answers), strict=True))
        for first, *others in by_tensor:
            for rank, piece in enumerate(others if first.axis is None else (), 1):
                self._unlike = self._unlike or difference(first.values, piece.values, ("rank 0", f"rank {rank}"))
        return list(map(self._whole, by_tensor))

    def repeat_step(self, grads: list[Array | None], params: list[Array], count: int) -> list[Array]:
        for done in range(0, count, _STEPS_IN_A_CALL):
            params = self.step(grads, params, min(_STEPS_IN_A_CALL, count - done))
        return params

    def save(self) -> Folder:
        self._call("save_to", (folder := Folder()).path)
        return folder

    def load(self, saved: Folder) -> None:
        self._call("load_from", saved.path)

    def state_slots(self) -> dict[str, list[Array]]:
        answers = self._call("sharded_slots")
        shared = (name for name in answers[0] if all(name in slots for slots in answers))
        return {name: list(map(self._whole, zip(*(slots[name] for slots in answers), strict=True))) for name in shared}

    def assign_slot(self, name: str, arrays: list[Array]) -> None:
        self._call("assign_slot", name, arrays)
