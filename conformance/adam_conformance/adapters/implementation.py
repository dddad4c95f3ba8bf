from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from adam_oracle.precision import Declaration

Build = Callable[..., Any]


@dataclass
class Implementation:
    """An implementation under test."""

    name: str  # as `--impl` takes it
    build: Build  # (params, *, lr, betas, eps, weight_decay) -> adapter
    options: dict[str, object] = field(default_factory=dict)
    dtypes: tuple[str, ...] | None = None
    precision: Declaration = None
    defaults: dict[str, object] = field(default_factory=dict)  # of the hyperparameters, by our names
    versions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    twin: Build | None = None  # the same library's plain Adam
    close: Callable[[], None] = lambda: None

    def offers(self, dtype: str) -> bool:
        return self.dtypes is None or dtype in self.dtypes

    @property
    def label(self) -> str:
        return " ".join([self.name, *(f"{key}={value!r}" for key, value in self.options.items())])
