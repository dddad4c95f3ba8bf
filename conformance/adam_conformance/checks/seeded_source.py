"""A Hypothesis backend that draws from one seed alone.

Hypothesis's own mixes in constants from every local module, so another project would get other cases.
"""

import random
from typing import Any, ClassVar

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider


class SeededSource(PrimitiveProvider):
    source: ClassVar[random.Random] = random.Random()

    def draw_boolean(self, p: float = 0.5) -> bool:
        return self.source.random() < p

    def draw_integer(self, min_value: Any = None, max_value: Any = None, **hints: Any) -> int:
        return int(min_value + int(self.source.random() * (max_value - min_value + 1)))

    def _never_drawn(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("the search draws integers and booleans only")

    draw_float = draw_string = draw_bytes = _never_drawn


def seeded_backend(seed: int) -> str:
    """The name for Hypothesis's `backend` setting."""
    SeededSource.source.seed(seed)
    AVAILABLE_PROVIDERS["adam-conformance"] = f"{__name__}.{SeededSource.__name__}"
    return "adam-conformance"
