"""Any optax-style factory, `factory(learning_rate, b1, b2, eps, ...) -> (init, update)`, as an adapter."""

import functools
import pickle
from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np
import optax

from adam_conformance.adapters.arguments import USUAL, Arguments
from adam_conformance.adapters.implementation import TORCH_ALONE, Implementation
from adam_conformance.adapters.jax_arrays import describe, device_of, mode_for
from adam_conformance.adapters.jax_constants import constant_result
from adam_conformance.runner.options import Options
from adam_oracle.equations import Settings
from adam_oracle.numbers import Array

_USUAL = USUAL | {"lr": ("learning_rate",), "betas": ("b1", "b2")}
_PARTITION_DEPTH = 3  # optax.partition keeps each group's state at .inner_states[label].inner_state
Groups = tuple[dict[str, Any], ...]


def load(target: Any, name: str, options: Options) -> Implementation:
    jit = bool(options.options.get("compile", True))
    arguments = Arguments(target, name, options, positional=0, usual=_USUAL, ours_too=["compile"])
    device = device_of(options)
    program = _Program(target, arguments, device, jit)
    mode = "under jit, with traced hyperparameters" if program.traced else "eagerly"
    loaded = Implementation(
        name,
        functools.partial(OptaxAdapter, program),
        defaults=arguments.defaults,
        versions={"optax": optax.__version__},
        inapplicable=TORCH_ALONE,
        notes=[f"It ran {mode}, on {device.platform}."],
    )
    describe(loaded, device)
    return loaded


class _Program:
    """One factory's step. With the hyperparameters traced, only a new shape costs a compilation."""

    def __init__(self, factory: Any, arguments: Arguments, device: Any, jit: bool) -> None:
        self.factory, self.arguments, self.device = factory, arguments, device
        self.traced = jit and self._can_trace()
        self.step, self.repeat = map(self._compiled, (self.untraced_step, self._repeat))
        self._compiled_init = self._compiled(self._init, {"xla_backend_optimization_level": 0})
        self._constant_states: dict[Hashable, Any] = {}

    def _compiled(self, function: Any, options: dict[str, Any] | None = None) -> Any:
        return jax.jit(function, static_argnums=0, compiler_options=options) if self.traced else function

    def _can_trace(self) -> bool:
        groups, params = (Settings()._asdict(),), [np.zeros(1, np.float32)]
        try:
            state = jax.eval_shape(functools.partial(self._init, (0,)), groups, params)
            jax.eval_shape(functools.partial(self.untraced_step, (0,)), groups, state, params, params)
        except Exception:  # it branches on a value, or uses NumPy; any real fault shows again in the smoke test
            return False
        return True

    def transformation(self, labels: tuple[int, ...], groups: Groups) -> Any:
        parts = {label: self.factory(**self.arguments.keywords(group)) for label, group in enumerate(groups)}
        return optax.partition(parts, list(labels)) if len(parts) > 1 else parts[0]

    def init(self, labels: tuple[int, ...], groups: Groups, params: list[Array]) -> Any:
        key = (labels, len(groups), *((param.shape, param.dtype) for param in params))
        if self.traced and key not in self._constant_states:
            self._constant_states[key] = constant_result(functools.partial(self._init, labels), groups, params)
        constant = self._constant_states.get(key)
        return self._compiled_init(labels, groups, params) if constant is None else jax.device_put(constant)

    def _init(self, labels: tuple[int, ...], groups: Groups, params: Any) -> Any:
        return self.transformation(labels, groups).init(params)

    def untraced_step(self, labels: tuple[int, ...], groups: Groups, state: Any, grads: Any, params: Any) -> Any:
        updates, state = self.transformation(labels, groups).update(grads, state, params)
        return state, optax.apply_updates(params, updates)

    def _repeat(self, labels: Any, groups: Groups, state: Any, grads: Any, params: Any, count: Any) -> Any:
        def once(_: Any, carried: Any) -> Any:
            return self.untraced_step(labels, groups, carried[0], grads, carried[1])

        # The first step may change the state's dtypes, which a compiled loop cannot.
        carried = once(0, (state, params))
        if self.traced:
            return jax.lax.fori_loop(1, count, once, carried)
        return functools.reduce(lambda carried, i: once(i, carried), range(1, count), carried)


class OptaxAdapter:
    copies_arrays = pairs_arguments = mixed_dtypes = empty_groups = complex_params = True

    def __init__(self, program: _Program, params: list[Array], **settings: Any) -> None:
        self.program = program
        self.params: list[Array] = []
        self.labels: tuple[int, ...] = ()
        self.groups: Groups = ()
        self._earlier_leaves: list[Any] = []
        self.add_group(params, **settings)

    def _mode(self) -> AbstractContextManager[None]:
        return mode_for(self.params, self.program.device)

    def _fresh_state(self) -> Any:
        with self._mode():
            return self.program.init(self.labels, self.groups, self.params)

    @functools.cached_property
    def state(self) -> Any:
        """Built when it is first needed, so once for all the groups that were added until then."""
        leaves, structure = jax.tree.flatten(fresh := self._fresh_state())
        if self.params[0].itemsize == 2:
            # optax refuses a plain ε that the dtype would flush, but cannot see a traced one.
            step = functools.partial(self.program.untraced_step, self.labels, self.groups)
            jax.eval_shape(step, fresh, self.params, self.params)
        # The earlier groups' leaves come first in the larger state too.
        return jax.tree.unflatten(structure, [*self._earlier_leaves, *leaves[len(self._earlier_leaves) :]])

    def add_group(self, params: list[Array], **settings: Any) -> None:
        self.program.transformation((0,), (settings,))  # with plain numbers, so that the factory can refuse them
        if "state" in vars(self):
            self._earlier_leaves = jax.tree.leaves(vars(self).pop("state"))
        self.params += params
        self.labels += (len(self.groups),) * len(params)
        self.groups += (settings,)

    def _run(self, function: Any, grads: list[Array], params: list[Array], *more: Any) -> list[Array]:
        with self._mode():
            # JAX may keep a NumPy buffer in its state without a copy, and the caller is free to reuse it.
            inputs: Any = [[array.copy() for array in grads], params]
            inputs = inputs if self.program.traced else jax.device_put(inputs)
            self.state, results = function(self.labels, self.groups, self.state, *inputs, *more)
        return list(map(np.asarray, results))

    def step(self, grads: list[Array], params: list[Array]) -> list[Array]:
        return self._run(self.program.step, grads, params)

    def repeat_step(self, grads: list[Array], params: list[Array], count: int) -> list[Array]:
        if count > 1000:  # worth a compilation
            return self._run(self.program.repeat, grads, params, count)
        return functools.reduce(lambda params, _: self.step(grads, params), range(count), params)

    def set_lr(self, lr: float) -> None:
        self._rebuild(lr=lr)

    def set_betas(self, betas: tuple[float, float]) -> None:
        self._rebuild(betas=betas)

    def _rebuild(self, **changes: object) -> None:
        """Whatever of the state depends on the settings, as under inject_hyperparams, follows."""
        state, before = self.state, self._fresh_state()
        self.groups = tuple(group | changes for group in self.groups)
        self.state = jax.tree.map(
            lambda old, new, kept: kept if np.array_equal(old, new) else new, before, self._fresh_state(), state
        )

    def save(self) -> bytes:
        return pickle.dumps(jax.device_get(jax.tree.leaves(self.state)))

    def load(self, saved: bytes) -> None:
        self._replace_leaves(pickle.loads(saved))

    def _replace_leaves(self, leaves: list[Any]) -> None:
        with self._mode():
            self.state = jax.tree.unflatten(jax.tree.structure(self.state), jax.device_put(leaves))

    def _slot_names(self) -> list[str]:
        """A leaf's path, without the position of its parameter or the way to its group's state."""
        within_group = _PARTITION_DEPTH if len(self.groups) > 1 else 0
        paths = [path[within_group:] for path, _ in jax.tree.leaves_with_path(self.state)]
        in_list = jax.tree_util.SequenceKey
        return [jax.tree_util.keystr(p[:-1] if p and isinstance(p[-1], in_list) else p) for p in paths]

    def state_slots(self) -> dict[str, list[Array]]:
        slots: dict[str, list[Array]] = {}
        for name, leaf in zip(self._slot_names(), jax.tree.leaves(self.state), strict=True):
            slots.setdefault(name, []).append(np.asarray(leaf))
        return slots

    def assign_slot(self, name: str, arrays: list[Array]) -> None:
        incoming = iter(arrays)
        named = zip(self._slot_names(), jax.tree.leaves(self.state), strict=True)
        self._replace_leaves([next(incoming).astype(leaf.dtype) if n == name else leaf for n, leaf in named])
