"""Loading a `torch.optim.Optimizer` subclass, or a function that builds one."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from adam_conformance.adapter import Ability
from adam_conformance.adapters.arguments import Arguments
from adam_conformance.adapters.implementation import Implementation
from adam_conformance.adapters.importing import locate
from adam_conformance.adapters.proxies import Within
from adam_conformance.adapters.torch_adapter import Setup, TorchAdapter
from adam_conformance.adapters.torch_checkpoints import StateDictHelpers
from adam_conformance.adapters.torch_memory import SharedMemory, memory_on
from adam_conformance.runner.options import Options
from adam_oracle.errors import InputError
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

_CHECKPOINT_CONTRACT = "a class with save(model, optimizer, folder) and load(model, optimizer, folder)"


def setup_of(target: Any, name: str, options: Options, device: torch.device) -> Setup:
    parameters = inspect.signature(target).parameters
    ours = [] if "compile" in parameters else ["compile"]
    arguments = Arguments(target, name, options, positional=1, ours_too=ours)
    compiled, takes_model = bool(ours and options.options.get("compile")), next(iter(parameters)) == "model"
    declared = (getattr(target, "precision_profile", None), options.precision)
    quantised = any("quantised" in Precision.words_of(each) for each in declared)
    return Setup(
        target, arguments, device, compiled, takes_model, quantised, options.accumulate or 1, *_checkpoint(options)
    )


def _checkpoint(options: Options) -> tuple[Any, Any]:
    """The class, and the surroundings in which it imports."""
    given: Any = options.checkpoint
    surroundings = nullcontext
    if given is None or (isinstance(given, str) and given.strip().lower() == "distributed"):
        return given and StateDictHelpers, surroundings
    kind, around = (
        locate(given, options, "checkpoint", "distributed, ") if isinstance(given, str) else (given, surroundings)
    )
    try:
        inspect.signature(kind).bind()
        for method in ("save", "load"):
            member = getattr(kind, method)
            takes_self = inspect.isfunction(inspect.getattr_static(kind, method))
            inspect.signature(member).bind(*[None] * (3 + takes_self))
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"the checkpoint {given} must be {_CHECKPOINT_CONTRACT}, built without arguments: {error}"
        ) from None
    return kind, around


def _device(options: Options) -> torch.device:
    try:
        device = torch.zeros(1, device=options.device or "cpu").device
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # each backend has its own
        raise InputError(f"torch cannot use the device {options.device!r}: {str(error).splitlines()[0]}") from None
    return device


def _describe(loaded: Implementation, device: torch.device) -> None:
    loaded.versions["torch"] = str(torch.__version__)
    loaded.default_dtypes = tuple(dtype for dtype in loaded.default_dtypes if _has(device, dtype))
    loaded.notes += [f"It ran on {device}."] * (device.type != "cpu")


def for_kernels(loaded: Implementation, options: Options) -> SharedMemory:
    _describe(loaded, device := _device(options))
    return memory_on(device)


def load(target: Any, name: str, options: Options) -> Implementation:
    setup = setup_of(target, name, options, device := _device(options))
    through = getattr(options.checkpoint, "__qualname__", options.checkpoint)
    loaded = Implementation(
        name,
        functools.partial(_build, setup),
        defaults=setup.arguments.defaults,
        notes=[f"Checkpoints went through {through}."] * bool(through),
        compiles_per_shape=setup.compiled,
        inapplicable=frozenset({Ability.SHARDS, Ability.BEGIN_UPDATE}),
    )
    _describe(loaded, device)
    if getattr(getattr(target, "func", target), "__module__", "").startswith("torchao.") and not setup.compiled:
        # It compiles its step anew for each shape and each setting, which would take hours.
        loaded.build = functools.partial(
            Within, functools.partial(torch.compiler.set_stance, "force_eager"), loaded.build
        )
        loaded.notes.append("It ran uncompiled; --adam-opt compile=True compiles it.")
    if not options.ranks:
        torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports for seconds, which is not the first call's time
    return loaded


def _has(device: torch.device, dtype: str) -> bool:
    try:
        torch.zeros(1, dtype=getattr(torch, dtype), device=device)
    except (TypeError, RuntimeError):  # MPS has no float64
        return False
    return True


@contextmanager
def _default_dtype(name: str) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(getattr(torch, name))
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _build(setup: Setup, params: list[Array], *, default_dtype: str = "", **settings: Any) -> object:
    if default_dtype:
        return Within(functools.partial(_default_dtype, default_dtype), TorchAdapter, setup, params, **settings)
    return TorchAdapter(setup, params, **settings)
