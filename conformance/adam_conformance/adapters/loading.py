"""From what `--impl` names to an Implementation."""

import functools
import importlib
import inspect
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from adam_conformance.adapter import Trait
from adam_conformance.adapters.arguments import NO_DECAY_ADVICE, Arguments, WrongSignature, signature_of
from adam_conformance.adapters.implementation import Implementation
from adam_conformance.adapters.importing import Neighbourhood, resolve
from adam_conformance.adapters.numpy_adamw import NumpyAdam, NumpyAdamW
from adam_conformance.runner.options import Options
from adam_oracle.dialects import parse_dialect
from adam_oracle.errors import InputError
from adam_oracle.formats import format_named
from adam_oracle.numbers import Array
from adam_oracle.words import split_words

_FORMS = "numpy, torch, jax, module:Name, path/file.py:Name or exec:COMMAND"
_CONTRACT = "An adapter has __init__(self, params, *, lr, betas, eps, weight_decay) and step(self, grads, params)."
# Each built-in, and its plain-Adam twin.
_BUILT_IN = {"torch": ("torch.optim", "AdamW", "Adam"), "jax": ("optax", "adamw", "adam")}
_BASE_CLASSES = {
    ("torch", "Optimizer"): "torch",
    ("keras", "BaseOptimizer"): "keras",
    ("mlx", "Optimizer"): "mlx",
}


def dtype_names(dtypes: Iterable[Any]) -> tuple[str, ...]:
    listed = [dtypes] if isinstance(dtypes, str | type | np.dtype) else dtypes
    names = split_words(d if isinstance(d, str) else getattr(d, "__name__", str(d)) for d in listed)
    if not names:
        raise InputError("the list of dtypes is empty, so nothing would be checked")
    return tuple(dict.fromkeys(format_named(name.rpartition(".")[2]).name for name in names))


def load_implementation(implementation: Any, options: Options, *, legacy: bool = False) -> Implementation:
    if isinstance(implementation, Implementation):
        return implementation
    if not isinstance(implementation, str):
        named = getattr(implementation, "func", implementation)
        name = f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', type(named).__name__)}"
        return _wrap(implementation, name, options, legacy)
    name = implementation.strip()
    if name.startswith("exec:"):
        from adam_conformance.adapters.programs.program import load_program

        _refuse_device(name, options)
        return load_program(name, options)
    if name.lower() == "numpy":
        return replace(_wrap(NumpyAdamW, "numpy", options, legacy), twin=NumpyAdam)
    if name.lower() in _BUILT_IN:
        module, *names = _BUILT_IN[name.lower()]
        target, twin = (resolve(module, attribute) for attribute in names)
        shared = {k: v for k, v in options.options.items() if k == "compile" or k in inspect.signature(twin).parameters}
        return replace(
            _wrap(target, name.lower(), options, legacy),
            twin=_wrap(twin, name, replace(options, options=shared), legacy).build,
        )
    source, _, attribute = name.rpartition(":")
    if not (source and attribute):
        raise InputError(f"unknown implementation {name!r}; give {_FORMS}")
    file = options.path(source).resolve() if source.endswith(".py") else None
    with (surroundings := Neighbourhood(options.folder.resolve(), file))():
        return replace(_wrap(resolve(file or source, attribute), name, options, legacy), surroundings=surroundings)


def load_legacy(implementation: Any, options: Options) -> Implementation:
    return load_implementation(implementation, replace(options, options={}), legacy=True)


def _framework(target: Any, name: str) -> str | None:
    """Told without importing any framework."""
    inner = target.func if isinstance(target, functools.partial) else target
    if isinstance(inner, type):
        bases = ((base.__module__.partition(".")[0], base.__name__) for base in inner.__mro__)
        return next((_BASE_CLASSES[base] for base in bases if base in _BASE_CLASSES), None)
    # A function that takes no parameters list can only be an optax-style factory.
    first = next(iter(signature_of(target, name).parameters.values()), None)
    takes_no_list = first and (first.name in ("learning_rate", "lr") or first.kind >= first.KEYWORD_ONLY)
    return "optax" if takes_no_list else None


def _wrap(target: Any, name: str, options: Options, legacy: bool) -> Implementation:
    framework = _framework(target, name)
    if framework not in ("torch", "optax") and not legacy:
        _refuse_device(name, options)
    if framework:
        load = importlib.import_module(f"adam_conformance.adapters.{framework}_optimizer").load
        implementation: Implementation = load(target, name, options)
    else:
        implementation = _load_adapter(target, name, options, legacy)
    package = sys.modules.get(getattr(target, "__module__", "").partition(".")[0])
    if isinstance(version := getattr(package, "__version__", None), str) and package:
        implementation.versions = {package.__name__: str(version)} | implementation.versions
    dtypes = getattr(target, "dtypes", None)
    return replace(
        implementation,
        options=dict(options.options),
        dtypes=implementation.dtypes if dtypes is None else dtype_names(dtypes),
        precision=getattr(target, "precision_profile", None),
    )


def _refuse_device(name: str, options: Options) -> None:
    if options.device not in (None, "cpu"):
        raise InputError(f"--adam-device moves torch and JAX optimizers only, and {name} is neither")


def _load_adapter(target: Any, name: str, options: Options, legacy: bool) -> Implementation:
    try:
        arguments = Arguments(target, name, options, positional=1)
        if isinstance(target, type) and not (legacy and _step_takes(target, 1)) and not _step_takes(target, 2):
            raise WrongSignature(name, "it has no step(grads, params)")
        if inspect.isfunction(step := getattr(target, "step", None)):
            names = " ".join(list(inspect.signature(step).parameters)[1:3])
            if re.fullmatch(r"param\w* grad\w*", names):
                raise WrongSignature(name, "its step takes the parameters first")
    except WrongSignature as error:
        raise InputError(f"{error}. {_CONTRACT}") from None
    if "weight_decay" not in arguments.names and not legacy and "no-decay" not in parse_dialect(options.dialect):
        raise InputError(f"{name} does not take weight_decay. {NO_DECAY_ADVICE}")

    def build(params: list[Array], **settings: Any) -> Any:
        adapter = target(params, **arguments.keywords(settings))
        return _GradientsOnly(adapter) if legacy and not _step_takes(type(adapter), 2) else adapter

    compiles = getattr(target, Trait.COMPILES_PER_SHAPE, None) is True
    return Implementation(name, build, defaults=arguments.defaults, compiles_per_shape=compiles)


def _step_takes(adapter_class: type, count: int) -> bool:
    step = getattr(adapter_class, "step", None)
    if not inspect.isfunction(step):
        return callable(step) and count == 2  # compiled code shows no signature; the smoke test will tell
    try:
        inspect.signature(step).bind(*[None] * (count + 1))
    except TypeError:
        return False
    return True


class _GradientsOnly:
    """The old API, `step(gradients)`, behind the new one."""

    def __init__(self, adapter: Any) -> None:
        self.adapter = adapter

    def step(self, grads: list[Array], params: list[Array]) -> Any:
        return self.adapter.step(grads)
