"""A user's own adapter class, or a function that builds one."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from adam_conformance.adapter import Trait
from adam_conformance.adapters.arguments import NO_DECAY_ADVICE, Arguments, WrongSignature
from adam_conformance.adapters.implementation import Build, Implementation
from adam_conformance.judge import BrokenAdapter
from adam_conformance.runner.options import Options
from adam_oracle.dialects import parse_dialect
from adam_oracle.errors import InputError
from adam_oracle.numbers import Array

_CONTRACT = "An adapter has __init__(self, params, *, lr, betas, eps, weight_decay) and step(self, grads, params)."


class Factory:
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


def load_adapter(target: Any, name: str, options: Options, legacy: bool) -> Implementation:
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
