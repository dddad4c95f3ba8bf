"""Any MLX optimizer class as an adapter."""

import functools
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import mlx.core as mx
import numpy as np
from mlx.utils import tree_map

from adam_conformance.adapter import Ability
from adam_conformance.adapters.arguments import USUAL, Arguments
from adam_conformance.adapters.implementation import TORCH_ALONE, Implementation
from adam_conformance.runner.options import Options
from adam_oracle.formats import BFLOAT16
from adam_oracle.numbers import Array


def load(target: Any, name: str, options: Options) -> Implementation:
    arguments = Arguments(target, name, options, positional=0, usual=USUAL | {"lr": ("learning_rate",)})
    build = functools.partial(MlxAdapter, target, arguments)
    loaded = Implementation(name, build, defaults=arguments.defaults, versions={"mlx": version("mlx")})
    loaded.inapplicable = TORCH_ALONE | {Ability.COMPLEX_PARAMS, Ability.EMPTY_GROUPS, Ability.SET_BETAS}
    return (
        loaded if mx.default_device() == mx.cpu else replace(loaded, default_dtypes=("float32",))
    )  # no float64 on GPUs


def _as_mlx(array: Array, dtype: Any = None) -> Any:
    source = array.astype(np.float32) if array.dtype.kind == "V" else array.copy()
    return mx.array(source, dtype=dtype or getattr(mx, array.dtype.name))


def as_array(array: Any) -> Array:
    if array.dtype == mx.bfloat16:
        return np.array(array.astype(mx.float32)).astype(BFLOAT16.dtype)
    return np.array(array)


def _tree(arrays: list[Array]) -> dict[str, Any]:
    return {f"p{i}": _as_mlx(array) for i, array in enumerate(arrays)}


class MlxAdapter:
    copies_arrays = pairs_arguments = mixed_dtypes = True

    def __init__(self, target: Any, arguments: Arguments, params: list[Array], **settings: Any) -> None:
        tree = _tree(params)
        self.keys = list(tree)
        self.optimizer = target(**arguments.keywords(settings))
        self.optimizer.init(tree)

    def step(self, grads: list[Array], params: list[Array]) -> list[Array]:
        results = self.optimizer.apply_gradients(_tree(grads), _tree(params))
        mx.eval(results, self.optimizer.state)
        return [as_array(results[key]) for key in self.keys]

    def set_lr(self, lr: float) -> None:
        self.optimizer.learning_rate = lr

    def save(self) -> Any:
        return tree_map(as_array, self.optimizer.state)

    def load(self, saved: Any) -> None:
        self.optimizer.state = tree_map(_as_mlx, saved)

    def _holders(self) -> dict[str, list[dict[str, Any]]]:
        """By slot name, the dicts that hold it."""
        state = self.optimizer.state
        shared = {name: [state] for name, value in state.items() if isinstance(value, mx.array)}
        own = [name for name, value in state[self.keys[0]].items() if isinstance(value, mx.array)]
        return shared | {name: [state[key] for key in self.keys] for name in own}

    def state_slots(self) -> dict[str, list[Array]]:
        return {name: [as_array(holder[name]) for holder in holders] for name, holders in self._holders().items()}

    def assign_slot(self, name: str, arrays: list[Array]) -> None:
        for holder, array in zip(self._holders()[name], arrays, strict=True):
            holder[name] = _as_mlx(array, holder[name].dtype)
