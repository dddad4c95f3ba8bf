"""The suite's arrays on a JAX device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from adam_conformance.adapters.implementation import Implementation
from adam_conformance.runner.options import Options
from adam_oracle.errors import InputError
from adam_oracle.numbers import Array


def device_of(options: Options) -> Any:
    platform, _, index = (options.device or "cpu").partition(":")
    try:
        return jax.devices(platform)[int(index or 0)]
    except (RuntimeError, IndexError, ValueError) as error:
        raise InputError(f"JAX cannot use the device {options.device!r}: {error}") from None


def describe(loaded: Implementation, device: Any) -> None:
    loaded.versions["jax"], loaded.compiles_per_shape = jax.__version__, True
    if device.platform.lower() in ("tpu", "metal"):  # Metal has no float64, and a TPU's is a pair of float32
        loaded.default_dtypes = ("float32",)


@contextmanager
def mode_for(arrays: Sequence[Array], device: Any) -> Iterator[None]:
    # With x64 on, parts of a float32 step are computed in float64, which users do not get.
    with (
        jax.enable_x64(any(array.dtype in (np.float64, np.complex128) for array in arrays)),
        jax.default_device(device),
    ):
        yield


class JaxArrays:
    as_numpy = staticmethod(np.asarray)

    def __init__(self, device: Any) -> None:
        self._device = device

    @contextmanager
    def lending(self, arrays: list[Array]) -> Iterator[list[Any]]:
        with mode_for(arrays, self._device):
            yield jax.device_put([array.copy() for array in arrays])  # it may use a buffer without a copy


def for_kernels(loaded: Implementation, options: Options) -> JaxArrays:
    describe(loaded, device := device_of(options))
    return JaxArrays(device)
