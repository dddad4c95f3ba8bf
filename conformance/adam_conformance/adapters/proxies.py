"""Adapters around adapters."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from adam_conformance.adapters.implementation import Build
from adam_oracle.numbers import Array


class Within:
    """It is built, and each of its methods is called, inside a context."""

    def __init__(
        self, context: Callable[[], AbstractContextManager[object]], build: Build, /, *args: Any, **settings: Any
    ) -> None:
        with context():
            self._adapter, self._context = build(*args, **settings), context

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._adapter, name)

        def call(*args: Any, **keywords: Any) -> Any:
            with self._context():
                return member(*args, **keywords)

        return call if inspect.isroutine(member) else member


class OnTheAxes:
    """Real arrays as complex ones, whose elements lie on the real and the imaginary axis in turn.

    There, pairs of reals and |g|² give the same step, and the complex square does not.
    """

    def __init__(self, build: Build, params: list[Array], **settings: Any) -> None:
        self._adapter = build(list(map(self._turned, params)), **settings)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    @staticmethod
    def _is_imaginary(array: Array) -> Array:
        return np.arange(array.size).reshape(array.shape) % 2 > 0

    def _turned(self, array: Array) -> Array:
        return np.where(self._is_imaginary(array), array * 1j, array).astype(np.result_type(array, np.complex64))

    def _turned_back(self, array: Array) -> Array:
        imaginary = self._is_imaginary(array)
        along, across = np.where(imaginary, array.imag, array.real), np.where(imaginary, array.real, array.imag)
        return np.where(across == 0, along, np.nan).astype(array.real.dtype)

    def step(self, grads: list[Array], params: list[Array]) -> list[Array]:
        results = self._adapter.step(list(map(self._turned, grads)), list(map(self._turned, params)))
        return [self._turned_back(np.asarray(result)) for result in results]
