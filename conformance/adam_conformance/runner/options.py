from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

DEFAULT_TIMEOUT = 10.0


@dataclass(frozen=True)
class Options:
    """What a run is asked to do, as the user gave it. Each field is one `--adam-...` option."""

    dtypes: Iterable[Any] | None = None
    dialect: str | Iterable[str] = ()
    precision: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)
    fixed_eps: float | None = None
    legacy: Any = None
    depth: str = "default"
    seed: int | None = None
    strict: bool = False
    device: str | None = None
    waivers: str | PathLike[str] | None = None
    timeout: float = DEFAULT_TIMEOUT
