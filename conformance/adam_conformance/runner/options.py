from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # this module is loaded in every pytest run, and the oracle is heavy
    from adam_oracle.precision import Declaration

DEFAULT_TIMEOUT = 10.0


@dataclass(frozen=True)
class Options:
    """What a run is asked to do, as the user gave it. Each field is one `--adam-...` option."""

    dtypes: Iterable[object] | None = None
    dialect: str | Iterable[str] = ()
    precision: "Declaration" = None
    options: Mapping[str, object] = field(default_factory=dict)
    fixed_eps: float | None = None
    legacy: object = None
    depth: str = "default"
    seed: int | None = None
    strict: bool = False
    device: str | None = None
    waivers: str | PathLike[str] | None = None
    timeout: float = DEFAULT_TIMEOUT
