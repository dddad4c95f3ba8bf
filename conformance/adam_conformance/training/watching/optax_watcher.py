"""The audit of an optax transformation. Samples leave the compiled step through a callback."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from adam_conformance.stepwise import Elements, Rules
from adam_conformance.training.watching.audit import Sample, Watcher, WatchOptions
from adam_conformance.training.watching.continuity import Break
from adam_conformance.training.watching.marks import MARKED, Marks, marked_positions
from adam_conformance.training.watching.not_finite import BadElement, describe
from adam_conformance.training.watching.records import FaultKind, ParameterRecord
from adam_oracle.dialects import has_maximum
from adam_oracle.equations import Settings
from adam_oracle.errors import InputError
from adam_oracle.formats import FORMATS
from adam_oracle.numbers import FAST, Array
from adam_oracle.precision import Precision

_FIELDS = {"m": "mu", "v": "nu", "v_max": "nu_max"}
_STRIDE = 7919  # by which the fresh positions move on in each step


class _Leaf(NamedTuple):
    """One leaf's sample. Its last position is that of the first weight or v that is not finite, if there is one."""

    positions: Any
    before: dict[str, Any]
    after: dict[str, Any]  # with the updates as "params"


def _adam_state(state: Any) -> Any:
    def is_adam(node: object) -> bool:
        return all(hasattr(node, name) for name in ("count", "mu", "nu"))

    found = [node for node in jax.tree.leaves(state, is_leaf=is_adam) if is_adam(node)]
    if len(found) != 1:
        raise InputError(f"the transformation has {len(found)} states with count, mu and nu; watch each Adam by itself")
    return found[0]


def _by_leaf(**trees: Any) -> list[dict[str, Any]]:
    return [dict(zip(trees, leaves, strict=True)) for leaves in zip(*map(jax.tree.leaves, trees.values()), strict=True)]


class OptaxWatcher(Watcher):
    """A gradient transformation with the same state and the same results as the one that it wraps."""

    def __init__(
        self,
        transformation: Any,
        settings: Settings,
        schedule: Callable[[Any], Any] | None,
        decay_mask: Any,
        options: WatchOptions,
    ) -> None:
        super().__init__(options)
        self._inner, self._settings, self._decay_mask = (
            optax.with_extra_args_support(transformation),
            settings,
            decay_mask,
        )
        self._schedule = schedule
        self._names = ("m", "v", "v_max") if has_maximum(options.dialect) else ("m", "v")
        self._by_path: dict[str, ParameterRecord] = {}

    def __iter__(self) -> Any:
        """As the named tuple that optax's own transformations are."""
        return iter((self.init, self.update))

    def init(self, params: Any) -> Any:
        _adam_state(state := self._inner.init(params))
        return state

    def update(self, updates: Any, state: Any, params: Any = None, **extra: Any) -> Any:
        results, new_state = self._inner.update(updates, state, params, **extra)
        if not self._closed:
            with self._harmlessly():
                weights = jax.tree.map(jnp.zeros_like, results) if params is None else params
                self._send(updates, weights, results, _adam_state(state), _adam_state(new_state))
        return results, new_state

    def saved(self, params: Any, state: Any) -> None:
        """Tell the journal that these are being saved together. optax has no hook for that."""
        with self._harmlessly():
            jax.effects_barrier()
            adam, marks = _adam_state(state), {}
            for key, (record, leaf) in enumerate(
                zip(self._leaf_records(params), _by_leaf(params=params, m=adam.mu, v=adam.nu), strict=True)
            ):
                values = {name: np.asarray(x.reshape(-1)[marked_positions(x.size)]) for name, x in leaf.items()}
                marks[key] = _marks(record, int(adam.count), values["params"], values)
            self._continuity.saved(marks)

    def _leaf_records(self, params: Any) -> list[ParameterRecord]:
        named = [(jax.tree_util.keystr(path) or "params", leaf) for path, leaf in jax.tree.leaves_with_path(params)]
        for name, leaf in named:
            if name not in self._by_path:
                self._by_path[name] = self._new_record(name, leaf.shape)
        return [self._by_path[name] for name, _ in named]

    def _send(self, grads: Any, params: Any, results: Any, old: Any, new: Any) -> None:
        records, mask = self._leaf_records(params), self._decay_mask
        mask = mask(params) if callable(mask) else mask
        decays = jax.tree.leaves(jax.tree.map(lambda on, below: jax.tree.map(lambda _: bool(on), below), mask, params))
        before = _by_leaf(params=params, grads=grads, **{name: getattr(old, _FIELDS[name]) for name in self._names})
        after = _by_leaf(params=results, **{name: getattr(new, _FIELDS[name]) for name in self._names})
        leaves = {}
        for key, (record, *sides) in enumerate(zip(records, before, after, strict=True)):
            if not sides[0]["params"].size or any(x.dtype.name not in FORMATS for x in sides[0].values()):
                record.not_checked = f"it is empty, or has dtype {sides[0]['params'].dtype}"
            else:
                leaves[key] = self._sample(jax.lax.stop_gradient(sides[0]), jax.lax.stop_gradient(sides[1]), old.count)
        jax.debug.callback(
            partial(self._receive, records, decays),
            leaves,
            old.count,
            new.count,
            self._schedule and self._schedule(old.count),
        )

    def _sample(self, before: dict[str, Any], after: dict[str, Any], count: Any) -> _Leaf:
        rows = before["params"].shape[0] if before["params"].ndim > 1 else 1
        before, after = jax.tree.map(jnp.ravel, (before, after))
        size, half = before["params"].size, self._options.elements // 2 + 1
        spread = (np.arange(half) * (size // half or 1) + count % size * _STRIDE % size) % size
        # A whole pass over anything but the step's inputs would change how XLA fuses it, and so its last bits.
        # So one column of the gradient shows a row that is hit, and a NaN is found in the step after its own.
        width = size // rows
        row = jnp.argmax(jnp.abs(before["grads"][np.arange(rows) * width + count % width]))
        hit = row * width + (np.arange(half) + count) % width
        bad = jnp.argmin(jnp.isfinite(before["params"]) & jnp.isfinite(before["v"]))
        positions = jnp.concatenate([marked_positions(size), spread, hit, bad[None]])
        return _Leaf(positions, *jax.tree.map(lambda values: values[positions], (before, after)))

    def _receive(self, records: list[ParameterRecord], decays: list[bool], *arrays: Any) -> None:
        # An exception here would reach the caller as an error of the compiled step.
        with self._harmlessly():
            if not self._closed:
                self._audit(records, decays, *jax.tree.map(np.asarray, arrays))

    def _audit(
        self,
        records: list[ParameterRecord],
        decays: list[bool],
        leaves: dict[int, _Leaf],
        count: Array,
        counted: Array,
        lr: Array | None,
    ) -> None:
        t, judged, self._blind = int(count) + 1, self._options.judges(self._steps), False
        self._steps += 1
        self._checked_steps += judged
        settings, samples = self._settings if lr is None else self._settings._replace(lr=float(lr)), {}
        for key, (positions, before, after) in leaves.items():
            theta = (before["params"] + after["params"]).astype(before["params"].dtype)  # as apply_updates does
            formats = (FORMATS[values.dtype.name] for values in (theta, before["grads"], after["m"], after["v"]))
            precision = Precision(*formats).declared(self._options.precision)  # type: ignore[arg-type]
            rules = Rules(
                settings._replace(weight_decay=settings.weight_decay * decays[key]), t, self._options.dialect, precision
            )
            elements = Elements(
                *({name: FAST.array(x) for name, x in side.items()} for side in (before, after | {"params": theta}))
            )
            samples[key] = Sample(records[key], positions, elements, rules)
            self._require_count(records[key], t - 1, int(counted))
        marks = {key: _marks(records[key], t - 1, leaf.before["params"], leaf.before) for key, leaf in leaves.items()}
        if broken := self._continuity.begins(marks):
            self._found(*broken)
        self._continuity.ended(
            {key: _marks(records[key], int(counted), leaf.before["params"], leaf.after) for key, leaf in leaves.items()}
        )
        self._require_finite(list(samples.values()), t)
        if judged:
            self._blame(self._judge(samples.values()))

    def _require_finite(self, samples: list[Sample], t: int) -> None:
        for earlier in (True, False):
            sides = [{name: s.elements[not earlier][name] for name in ("params", "m", "v")} for s in samples]
            masks = [~np.isfinite(list(side.values())).all(axis=0) for side in sides]
            if bad := [each for each in zip(samples, sides, masks, strict=True) if each[2].any()]:
                (record, positions, (before, _), _), side, mask = bad[0]
                at = int(np.argmax(mask))
                place = [int(i) for i in np.unravel_index(positions[at], record.shape)]
                values = {name: float(each[at]) for name, each in side.items()}
                element = BadElement(place, values, None if earlier else float(before["grads"][at]))
                from_step = earlier and self._steps > 1 and not np.isfinite(values["v"])  # the one before this
                cause = describe(element, None if earlier and self._steps == 1 else t - 1 - from_step, t - earlier)
                self._found(FaultKind.NOT_FINITE, t - from_step, [sample.record for sample, _, _ in bad], cause)

    def _last_look(self) -> list[Break]:
        jax.effects_barrier()
        return []


def _marks(record: ParameterRecord, t: int, weights: Array, state: dict[str, Array]) -> Marks:
    count = min(MARKED, int(np.prod(record.shape)))
    moments = {name: FAST.array(state[name][:count]) for name in ("m", "v")}
    moments = moments if t or any(values.any() for values in moments.values()) else {}
    return Marks(
        record, t, FAST.array(weights[:count]), moments, {name: FORMATS[state[name].dtype.name] for name in moments}
    )
