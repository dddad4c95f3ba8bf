"""A bare function of one tensor's θ, g, m and v as an adapter. The suite keeps the state."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from adam_conformance.adapter import Ability, State
from adam_conformance.adapters.arguments import NO_DECAY_ADVICE, SPELLINGS, spelled_as
from adam_conformance.adapters.implementation import TORCH_ALONE, Implementation
from adam_conformance.judge import BrokenAdapter, Failure
from adam_conformance.runner.options import Options
from adam_conformance.runner.results import Finding
from adam_conformance.supervision.trail import heartbeat
from adam_oracle.dialects import parse_dialect
from adam_oracle.errors import InputError
from adam_oracle.formats import format_named
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

# In the order in which arrays are handed to the frameworks.
_ROLES = {
    "the parameter": ("p", "param", "params", "parameter", "theta", "w", "weight", "weights"),
    "the gradient": ("g", "grad", "grads", "gradient"),
    "m": ("m", "exp_avg", "mu"),
    "v": ("v", "exp_avg_sq", "nu"),
    "the step's number": ("t", "step"),
}
_MARGIN, _GUARD = 64, -7.5  # elements on both sides of m and v
_PASSED_BY_ITSELF = {Ability.ABSENT_GRADIENTS, Ability.EMPTY_GROUPS, Ability.COMPLEX_PARAMS}


class ArrayKind(StrEnum):
    NUMPY = "numpy"
    TORCH = "torch"
    JAX = "jax"


class Arrays(Protocol):
    """How a kernel's framework gets the suite's arrays."""

    def lending(self, arrays: list[Array]) -> AbstractContextManager[list[Any]]: ...

    def as_numpy(self, result: Any) -> Array: ...


class _NumpyArrays:
    def lending(self, arrays: list[Array]) -> AbstractContextManager[list[Any]]:
        return nullcontext(arrays)

    def as_numpy(self, result: Any) -> Array:
        return np.asarray(result)


def is_kernel(parameters: Mapping[str, inspect.Parameter]) -> bool:
    """A factory may have a `mu` or a `nu` among its settings, but needs neither a gradient nor a moment."""
    needed = {name for name, parameter in parameters.items() if parameter.default is parameter.empty}
    return any(not needed.isdisjoint(names) for names in list(_ROLES.values())[1:4])


class _Call(NamedTuple):
    function: Callable[..., Any]
    signature: inspect.Signature
    names: list[str | None]  # the function's own, for each role
    options: dict[str, object]
    arrays: Arrays

    def __call__(self, values: list[Any], settings: dict[str, Any]) -> Any:
        named = {name: value for name, value in zip(self.names, values, strict=True) if name}
        named |= spelled_as(self.signature.parameters, settings) | self.options
        ordered = [
            named.pop(p.name, p.default) for p in self.signature.parameters.values() if p.kind is p.POSITIONAL_ONLY
        ]
        return self.function(*ordered, **named)


def _match(name: str, signature: inspect.Signature, options: Options) -> list[str | None]:
    parameters = signature.parameters
    roles = [next((each for each in names if each in parameters), None) for names in _ROLES.values()]
    found = {ours: spelled_as(parameters, {ours: (0, 0)}) for ours in SPELLINGS}
    known = {*roles, *(key for keys in found.values() for key in keys)}
    if clash := options.options.keys() & known:
        raise InputError(f"the option {min(clash)} cannot be set: the suite chooses it")
    open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    needed = (
        p.name for p in parameters.values() if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    )
    excused = {"weight_decay", *["eps"] * (options.fixed_eps is not None)}
    problems = [
        *(f"its argument {each!r} cannot be matched" for each in needed if each not in {*known, *options.options}),
        *(f"it has no argument for {role}" for role, own in zip(_ROLES, roles, strict=True) if not own),
        *(f"it has no argument for {ours}" for ours, keys in found.items() if not keys and ours not in excused),
        *(f"it has no option {key!r}" for key in options.options if key not in parameters and not open_ended),
    ]
    if problems:
        spellings = [*(f"{role}: {', '.join(names)}" for role, names in _ROLES.items())]
        spellings += [", ".join(" and ".join(names) for names in each) for each in SPELLINGS.values()]
        raise InputError(
            f"the kernel {name}: {problems[0]}. The names are: {'; '.join(spellings)}. Give any other with --adam-opt"
        )
    if not found["weight_decay"] and "no-decay" not in parse_dialect(options.dialect):
        raise InputError(f"{name} does not take weight_decay. {NO_DECAY_ADVICE}")
    return roles


def _kind(signature: inspect.Signature, names: list[str | None], options: Options) -> ArrayKind:
    if options.arrays:
        return ArrayKind(options.arrays.strip().lower())
    written = " ".join(str(signature.parameters[name].annotation) for name in names[:4] if name)
    if re.search(r"\b(torch|Tensor)\b", written):
        return ArrayKind.TORCH
    return ArrayKind.JAX if re.search(r"\b(jax|jnp)\b", written) else ArrayKind.NUMPY


def load(target: Any, name: str, options: Options) -> Implementation:
    try:
        signature = inspect.signature(target, eval_str=True)
    except Exception:  # a name in an annotation is imported only for the type checker; its text will do
        signature = inspect.signature(target)
    names = _match(name, signature, options)
    kind, loaded = _kind(signature, names, options), Implementation(name, KernelAdapter)
    arrays: Arrays = _NumpyArrays()
    if kind is ArrayKind.TORCH:
        from adam_conformance.adapters.torch_optimizer import for_kernels

        arrays = for_kernels(loaded, options)
    elif kind is ArrayKind.JAX:
        from adam_conformance.adapters.jax_arrays import for_kernels as for_jax_kernels

        arrays = for_jax_kernels(loaded, options)
    elif options.device not in (None, "cpu"):
        raise InputError(f"--adam-device needs torch or JAX arrays, and {name} takes NumPy's; see --adam-arrays")

    @cache
    def precision(dtype: str) -> Precision:
        own = Precision.uniform(format_named(dtype)).declared(getattr(target, "precision_profile", None))
        return own.declared(options.precision)

    if precision("float32").owns_params or precision("float32").quantised:
        raise InputError("a bare kernel has only m and v: master, compensated and quantised need an adapter")
    call = _Call(target, signature, names, dict(options.options), arrays)
    loaded.notes.append(f"It ran as a bare kernel, on {kind} arrays.")
    return replace(
        loaded,
        build=partial(KernelAdapter, call, precision, kind is ArrayKind.JAX),
        inapplicable=TORCH_ALONE | _PASSED_BY_ITSELF | {Ability.SAVES_SETTINGS},
    )


@dataclass
class _Slot:
    settings: dict[str, Any]
    buffers: list[Array]  # m and v, between guard values
    moments: list[Array]
    t: int = 0


class KernelAdapter:
    pairs_arguments = mixed_dtypes = True

    def __init__(
        self, call: _Call, precision: Callable[[str], Precision], copies: bool, params: list[Array], **settings: Any
    ) -> None:
        self._call, self._precision, self.copies_arrays = call, precision, copies
        self._slots: list[_Slot] = []
        self.add_group(params, **settings)

    def add_group(self, params: list[Array], **settings: Any) -> None:
        for param in params:
            precision = self._precision(param.dtype.name)
            buffers = [np.full(param.size + 2 * _MARGIN, _GUARD, format.dtype) for format in (precision.m, precision.v)]
            self._slots.append(
                slot := _Slot(settings, buffers, [b[_MARGIN:-_MARGIN].reshape(param.shape) for b in buffers])
            )
            for moment in slot.moments:
                moment.fill(0)

    def step(self, grads: list[Array], params: list[Array]) -> list[Array]:
        return [self._step(*each) for each in zip(self._slots, grads, params, strict=True)]

    def _step(self, slot: _Slot, grad: Array, param: Array) -> Array:
        heartbeat()
        slot.t += 1
        arrays = self._call.arrays
        with arrays.lending([param, grad, *slot.moments]) as lent:
            returned = self._call([*lent, slot.t], slot.settings)
        for name, buffer in zip("mv", slot.buffers, strict=True):
            if buffer[:_MARGIN].tobytes() != buffer[-_MARGIN:].tobytes() or buffer[0] != _GUARD:
                cause = Finding("writes-outside", f"memory outside {name} is written", "Mask the last block.")
                raise Failure(f"Values next to {name}, of {param.size} elements, were overwritten", cause)
        if returned is None:
            return param
        if not (isinstance(returned, tuple | list) and len(returned) == 3):
            raise BrokenAdapter(f"a kernel must return nothing, or θ, m and v, not one {type(returned).__name__}")
        theta, *moments = (np.array(arrays.as_numpy(each)) for each in returned)
        for name, moment, new in zip("mv", slot.moments, moments, strict=True):
            if new.shape != moment.shape:
                raise BrokenAdapter(f"the kernel returned {name} of shape {new.shape} for one of {moment.shape}")
            moment[...] = new
        return theta

    def set_lr(self, lr: float) -> None:
        for slot in self._slots:
            slot.settings = slot.settings | {"lr": lr}

    def set_betas(self, betas: tuple[float, float]) -> None:
        for slot in self._slots:
            slot.settings = slot.settings | {"betas": betas}

    def get_state(self) -> State:
        m, v = ([slot.moments[which] for slot in self._slots] for which in (0, 1))
        return State(t=self._slots[0].t, m=m, v=v)

    def set_state(self, state: State) -> None:
        self.load([(state["t"], m, v) for m, v in zip(state["m"], state["v"], strict=True)])

    def save(self) -> list[tuple[int, Array, Array]]:
        return [(slot.t, slot.moments[0].copy(), slot.moments[1].copy()) for slot in self._slots]

    def load(self, saved: list[tuple[int, Array, Array]]) -> None:
        for slot, (t, m, v) in zip(self._slots, saved, strict=True):
            slot.t, slot.moments[0][...], slot.moments[1][...] = t, m, v
