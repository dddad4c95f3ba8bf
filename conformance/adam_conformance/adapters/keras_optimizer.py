"""Any Keras 3 optimizer class as an adapter, on the backend that KERAS_BACKEND names."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
import numpy as np

from adam_conformance.adapter import Ability
from adam_conformance.adapters.arguments import USUAL, Arguments
from adam_conformance.adapters.implementation import TORCH_ALONE, Implementation
from adam_conformance.runner.options import Options
from adam_oracle.numbers import Array

_USUAL = USUAL | {"lr": ("learning_rate",), "betas": ("beta_1", "beta_2"), "eps": ("epsilon",)}


def load(target: Any, name: str, options: Options) -> Implementation:
    arguments = Arguments(target, name, options, positional=0, usual=_USUAL)
    return Implementation(
        name,
        functools.partial(KerasAdapter, target, arguments),
        defaults=arguments.defaults,
        versions={"keras": keras.__version__},
        compiles_per_shape=keras.backend.backend() == "jax",
        inapplicable=TORCH_ALONE | {Ability.COMPLEX_PARAMS, Ability.EMPTY_GROUPS, Ability.SET_BETAS},
        notes=[f"It ran on the {keras.backend.backend()} backend."],
    )


def _as_array(variable: Any) -> Array:
    return np.array(keras.ops.convert_to_numpy(variable)).astype(variable.dtype, copy=False)


class KerasAdapter:
    copies_arrays = absent_gradients = pairs_arguments = mixed_dtypes = True

    def __init__(self, target: Any, arguments: Arguments, params: list[Array], **settings: Any) -> None:
        self.needs_x64 = any(array.dtype == np.float64 for array in params)
        with self._mode():
            self.variables = [keras.Variable(array.copy(), dtype=array.dtype.name) for array in params]
            self.optimizer = target(**arguments.keywords(settings))
            self.optimizer.build(self.variables)

    def _mode(self) -> AbstractContextManager[Any]:
        if keras.backend.backend() != "jax":
            return nullcontext()
        import jax

        return jax.enable_x64(self.needs_x64)  # type: ignore[no-any-return]

    def step(self, grads: list[Array | None], params: list[Array]) -> list[Array]:
        with self._mode():
            for variable, array in zip(self.variables, params, strict=True):
                variable.assign(array.copy())
            tensors = [None if g is None else keras.ops.convert_to_tensor(g.copy(), g.dtype.name) for g in grads]
            self.optimizer.apply(tensors, self.variables)
            return [_as_array(variable) for variable in self.variables]

    def set_lr(self, lr: float) -> None:
        with self._mode():
            self.optimizer.learning_rate = lr

    def save(self) -> dict[str, Array]:
        store: dict[str, Any] = {}
        with self._mode():
            self.optimizer.save_own_variables(store)
        return {key: np.array(value) for key, value in store.items()}

    def load(self, saved: dict[str, Array]) -> None:
        with self._mode():
            self.optimizer.load_own_variables(saved)

    def _slot_variables(self) -> dict[str, list[Any]]:
        own = vars(self.optimizer)
        slots = {name: v for name, v in own.items() if isinstance(v, list) and len(v) == len(self.variables)}
        slots |= {name: [v] for name, v in own.items() if not isinstance(v, list)}
        return {name: v for name, v in slots.items() if all(isinstance(x, keras.Variable) for x in v)}

    def state_slots(self) -> dict[str, list[Array]]:
        with self._mode():
            return {name: list(map(_as_array, variables)) for name, variables in self._slot_variables().items()}

    def assign_slot(self, name: str, arrays: list[Array]) -> None:
        with self._mode():
            for variable, array in zip(self._slot_variables()[name], arrays, strict=True):
                variable.assign(array.astype(variable.dtype))
