"""From what `--impl` names to an Implementation."""

import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from adam_conformance.adapter import Ability, Trait
from adam_conformance.adapters.accumulating import NOT_OFFERED, Accumulating
from adam_conformance.adapters.arguments import NO_DECAY_ADVICE, Arguments, WrongSignature, signature_of
from adam_conformance.adapters.implementation import Build, Implementation
from adam_conformance.adapters.importing import locate, resolve
from adam_conformance.adapters.kernel import is_kernel
from adam_conformance.judge import BrokenAdapter
from adam_conformance.runner.options import Options
from adam_oracle.dialects import parse_dialect
from adam_oracle.errors import InputError
from adam_oracle.formats import format_named
from adam_oracle.numbers import Array
from adam_oracle.words import split_words

_CONTRACT = "An adapter has __init__(self, params, *, lr, betas, eps, weight_decay) and step(self, grads, params)."
# Each built-in, and its plain-Adam twin.
_BUILT_IN = {
    "numpy": (f"{__package__}.numpy_adamw", "NumpyAdamW", "NumpyAdam"),
    "torch": ("torch.optim", "AdamW", "Adam"),
    "jax": ("optax", "adamw", "adam"),
}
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


def _framework(target: Any, name: str, options: Options) -> str | None:
    """Told without importing any framework."""
    inner = target.func if isinstance(target, functools.partial) else target
    if isinstance(inner, type):
        bases = ((base.__module__.partition(".")[0], base.__name__) for base in inner.__mro__)
        return next((_BASE_CLASSES[base] for base in bases if base in _BASE_CLASSES), None)
    if is_kernel(parameters := signature_of(target, name).parameters):
        return "kernel"
    # A function that takes no parameters list can only be an optax-style factory.
    first = next(iter(parameters.values()), None)
    if first and (first.name in ("learning_rate", "lr") or first.kind >= first.KEYWORD_ONLY):
        return "optax"
    only_for_torch = options.checkpoint or options.ranks or options.device not in (None, "cpu")
    return "torch" if (first and first.name == "model") or only_for_torch else None


def _load(framework: str, target: Any, name: str, options: Options) -> Implementation:
    loaded: Implementation = importlib.import_module(
        f"{__package__}.{framework}" + "_optimizer" * (framework != "kernel")
    ).load(target, name, options)
    return loaded


def _wrap(target: Any, name: str, options: Options, legacy: bool, as_given: object) -> Implementation:
    framework = _framework(target, name, options)
    if not legacy:
        _refuse_options(name, framework, options)
    implementation = (
        _load(framework, target, name, options) if framework else _load_adapter(target, name, options, legacy)
    )
    if not (framework or isinstance(getattr(target, "func", target), type)):
        implementation.build = _Factory(implementation, functools.partial(_load, "torch", target, name, options))
        implementation.inapplicable -= {Ability.SAVE_IN_MEMORY, Ability.SCHEDULER}
    if options.ranks:
        from adam_conformance.adapters.ranks.adapter import over_ranks

        implementation = over_ranks(implementation, as_given, options)
    package = sys.modules.get(getattr(target, "__module__", "").partition(".")[0])
    if isinstance(version := getattr(package, "__version__", None), str) and package:
        implementation.versions.setdefault(package.__name__, str(version))
    dtypes = getattr(target, "dtypes", None)
    return replace(
        implementation,
        options=dict(options.options),
        dtypes=implementation.dtypes if dtypes is None else dtype_names(dtypes),
        precision=getattr(target, "precision_profile", None),
    )


def _refuse_options(name: str, framework: str | None, options: Options) -> None:
    if options.device not in (None, "cpu") and framework not in ("torch", "optax", "kernel"):
        raise InputError(f"--adam-device moves torch and JAX optimizers only, and {name} is neither")
    if options.arrays and framework != "kernel":
        raise InputError(f"--adam-arrays is for bare kernels only, and {name} is none")
    for option in ("checkpoint", "ranks"):
        if getattr(options, option) is not None and framework != "torch":
            raise InputError(f"--adam-{option} is for torch optimizers only, and {name} is none")


class _Factory:
    """A function that builds an adapter or a torch optimizer. What it first returns tells which."""

    def __init__(self, as_adapter: Implementation, as_torch: Callable[[], Implementation]) -> None:
        self._as_adapter, self._as_torch, self._versions = as_adapter.build, as_torch, as_adapter.versions
        self._build: Build | None = None

    def __call__(self, params: list[Array], **settings: Any) -> Any:
        if self._build is None:
            self._build = self._find(params, settings)
        return self._build(params, **settings)

    def _find(self, params: list[Array], settings: dict[str, Any]) -> Build:
        refusal = None
        try:
            made = self._as_adapter([array.copy() for array in params], **settings)
            if "torch" not in sys.modules or (_step_takes(type(made), 2) and not hasattr(made, "param_groups")):
                return self._as_adapter
        except Exception as error:  # as torch refuses NumPy arrays
            if "torch" not in sys.modules:
                raise
            refusal = error
        loaded = self._as_torch()
        try:
            loaded.build([array.copy() for array in params], **settings)
        except BrokenAdapter as broken:  # it returns no optimizer, so it is meant to return an adapter
            raise (refusal or broken) from None
        self._versions.update(loaded.versions)
        return loaded.build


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
