"""From what `--impl` names to an Implementation."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from adam_conformance.adapter import Ability
from adam_conformance.adapters.accumulating import NOT_OFFERED, Accumulating
from adam_conformance.adapters.arguments import signature_of
from adam_conformance.adapters.hand_written import Factory, load_adapter
from adam_conformance.adapters.implementation import Implementation
from adam_conformance.adapters.importing import locate, resolve
from adam_conformance.adapters.kernel import is_kernel
from adam_conformance.runner.options import Options
from adam_oracle.dialects import parse_dialect
from adam_oracle.errors import InputError
from adam_oracle.formats import format_named
from adam_oracle.words import split_words

# Each built-in, and its plain-Adam twin.
_BUILT_IN = {
    "numpy": (f"{__package__}.numpy_adamw", "NumpyAdamW", "NumpyAdam"),
    "torch": ("torch.optim", "AdamW", "Adam"),
    "jax": ("optax", "adamw", "adam"),
}


class _Kind(StrEnum):
    """Of the implementations that need no adapter, each with the module that loads it."""

    TORCH = "torch_optimizer"
    OPTAX = "optax_optimizer"
    KERAS = "keras_optimizer"
    MLX = "mlx_optimizer"
    KERNEL = "kernel"


_BASE_CLASSES = {
    ("torch", "Optimizer"): _Kind.TORCH,
    ("keras", "BaseOptimizer"): _Kind.KERAS,
    ("mlx", "Optimizer"): _Kind.MLX,
}


def dtype_names(dtypes: Iterable[Any]) -> tuple[str, ...]:
    listed = [dtypes] if isinstance(dtypes, str | type | np.dtype) else dtypes
    names = split_words(d if isinstance(d, str) else getattr(d, "__name__", str(d)) for d in listed)
    if not names:
        raise InputError("the list of dtypes is empty, so nothing would be checked")
    return tuple(dict.fromkeys(format_named(name.rpartition(".")[2]).name for name in names))


def find_target(implementation: Any, options: Options) -> tuple[Any, Callable[[], AbstractContextManager[object]]]:
    """The class or function that is meant, and the surroundings in which it must run."""
    if not isinstance(implementation, str):
        return implementation, nullcontext
    if (name := implementation.strip().lower()) in _BUILT_IN:
        return resolve(*_BUILT_IN[name][:2]), nullcontext
    return locate(implementation, options, "implementation", "numpy, torch, jax, exec:COMMAND, ")


def _name_of(implementation: Any) -> str:
    if isinstance(implementation, str):
        return name.lower() if (name := implementation.strip()).lower() in _BUILT_IN else name
    named = getattr(implementation, "func", implementation)
    return f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', type(named).__name__)}"


def load_implementation(implementation: Any, options: Options, *, legacy: bool = False) -> Implementation:
    if isinstance(implementation, Implementation):
        return implementation
    name = _name_of(implementation)
    if name.startswith("exec:"):
        from adam_conformance.adapters.programs.program import load_program

        _refuse_options(name, None, options)
        loaded = load_program(name, options)
    else:
        target, surroundings = find_target(implementation, options)
        with surroundings():
            loaded = replace(_wrap(target, name, options, legacy, implementation), surroundings=surroundings)
    if name in _BUILT_IN and not (options.ranks or options.accumulate):
        twin = resolve(_BUILT_IN[name][0], _BUILT_IN[name][2])
        shared = {k: v for k, v in options.options.items() if k == "compile" or k in inspect.signature(twin).parameters}
        loaded.twin = _wrap(twin, name, replace(options, options=shared, checkpoint=None), legacy, twin).build
        loaded.inapplicable |= {Ability.DEFAULT_DTYPE} if name == "numpy" else set()
    if options.accumulate and options.accumulate > 1:
        loaded.build = functools.partial(Accumulating, loaded.build, options.accumulate)
        loaded.inapplicable = (loaded.inapplicable | NOT_OFFERED) - {Ability.BEGIN_UPDATE}
    given = {
        key: getattr(options, key) for key in ("checkpoint", "ranks", "accumulate", "device", "arrays", "fixed_eps")
    }
    loaded.gate_options = {key: _name_of(value) if callable(value) else value for key, value in given.items() if value}
    if "no-decay" in parse_dialect(options.dialect):  # which lets it do without weight_decay
        loaded.gate_options["dialect"] = "no-decay"
    return loaded


def load_legacy(implementation: Any, options: Options) -> Implementation:
    plain = replace(options, options={}, checkpoint=None, ranks=None, arrays=None, accumulate=None)
    return load_implementation(implementation, plain, legacy=True)


def _kind_of(target: Any, name: str, options: Options) -> _Kind | None:
    """Told without importing any framework."""
    inner = target.func if isinstance(target, functools.partial) else target
    if isinstance(inner, type):
        bases = ((base.__module__.partition(".")[0], base.__name__) for base in inner.__mro__)
        return next((_BASE_CLASSES[base] for base in bases if base in _BASE_CLASSES), None)
    if is_kernel(parameters := signature_of(target, name).parameters):
        return _Kind.KERNEL
    # A function that takes no parameters list can only be an optax-style factory.
    first = next(iter(parameters.values()), None)
    if first and (first.name in ("learning_rate", "lr") or first.kind >= first.KEYWORD_ONLY):
        return _Kind.OPTAX
    only_for_torch = options.checkpoint or options.ranks or options.device not in (None, "cpu")
    return _Kind.TORCH if (first and first.name == "model") or only_for_torch else None


def _load(kind: _Kind, target: Any, name: str, options: Options) -> Implementation:
    loaded: Implementation = importlib.import_module(f"{__package__}.{kind}").load(target, name, options)
    return loaded


def _wrap(target: Any, name: str, options: Options, legacy: bool, as_given: object) -> Implementation:
    kind = _kind_of(target, name, options)
    if not legacy:
        _refuse_options(name, kind, options)
    implementation = _load(kind, target, name, options) if kind else load_adapter(target, name, options, legacy)
    if not (kind or isinstance(getattr(target, "func", target), type)):
        implementation.build = Factory(implementation, functools.partial(_load, _Kind.TORCH, target, name, options))
        implementation.inapplicable -= {Ability.SAVE_IN_MEMORY, Ability.SCHEDULER}
    if options.ranks:
        from adam_conformance.adapters.ranks.adapter import over_ranks

        implementation = over_ranks(implementation, as_given, options)
    package = sys.modules.get((getattr(target, "__module__", None) or "").partition(".")[0])
    if isinstance(version := getattr(package, "__version__", None), str) and package:
        implementation.versions.setdefault(package.__name__, str(version))
    dtypes = getattr(target, "dtypes", None)
    return replace(
        implementation,
        options=dict(options.options),
        dtypes=implementation.dtypes if dtypes is None else dtype_names(dtypes),
        precision=getattr(target, "precision_profile", None),
    )


def _refuse_options(name: str, kind: _Kind | None, options: Options) -> None:
    if options.device not in (None, "cpu") and kind not in (_Kind.TORCH, _Kind.OPTAX, _Kind.KERNEL):
        raise InputError(f"--adam-device moves torch and JAX optimizers only, and {name} is neither")
    if options.arrays and kind is not _Kind.KERNEL:
        raise InputError(f"--adam-arrays is for bare kernels only, and {name} is none")
    for option in ("checkpoint", "ranks"):
        if getattr(options, option) is not None and kind is not _Kind.TORCH:
            raise InputError(f"--adam-{option} is for torch optimizers only, and {name} is none")
