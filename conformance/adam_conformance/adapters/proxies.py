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


class OnTheDiagonals:
    """Each real number x as the complex x·(1 ± i).

    As a pair of reals, each part takes x's own step. With v from |g|², √v is √2 times as large, which the same factor
    on α and ε makes up for: that is `by_modulus`.
    """

    def __init__(self, build: Build, by_modulus: bool, params: list[Array], **settings: Any) -> None:
        factor = 2**0.5 if by_modulus else 1.0
        lr, eps, decay = settings["lr"] * factor, settings["eps"] * factor, settings["weight_decay"] / factor
        self._adapter = build(
            list(map(self._turned, params)), **settings | {"lr": lr, "eps": eps, "weight_decay": decay}
        )

    @staticmethod
    def _places(array: Array) -> Array:
        return np.arange(array.size).reshape(array.shape)

    def _turned(self, array: Array) -> Array:
        turned = np.empty(array.shape, np.result_type(array, np.complex64))
        turned.real, turned.imag = array, np.where(self._places(array) % 3, array, -array)
        return turned

    def _turned_back(self, array: Array) -> Array:
        places = self._places(array)
        return np.where(places % 2, array.real, np.where(places % 3, array.imag, -array.imag))

    def step(self, grads: list[Array], params: list[Array]) -> list[Array]:
        results = self._adapter.step(list(map(self._turned, grads)), list(map(self._turned, params)))
        return [self._turned_back(np.asarray(result)) for result in results]
