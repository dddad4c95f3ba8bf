from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from adam_oracle.errors import InputError

if TYPE_CHECKING:  # this module is loaded before the fork, and the oracle is heavy
    from adam_oracle.precision import Declaration

_LONGEST_TIMEOUT = 86400
_MOST = {"ranks": 16, "accumulate": 64}


@dataclass(frozen=True)
class Options:
    """What a run is asked to do, as the user gave it. Each field but the last is one `--adam-...` option."""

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
    timeout: float | None = None
    checkpoint: object = None
    ranks: int | None = None
    accumulate: int | None = None
    arrays: str | None = None
    folder: Path = Path()  # where relative paths start

    def __post_init__(self) -> None:
        if self.timeout is not None and not 0 < self.timeout <= _LONGEST_TIMEOUT:
            raise InputError(f"the timeout must be between 0 and {_LONGEST_TIMEOUT} seconds, not {self.timeout}")
        refuse_unknown(
            "kind of array", filter(None, [self.arrays and self.arrays.strip().lower()]), ("numpy", "torch", "jax")
        )
        refuse_unknown("depth", [self.depth], ("quick", "default", "deep"))
        for name, most in _MOST.items():
            if (count := getattr(self, name)) is not None and (type(count) is not int or not 1 <= count <= most):
                raise InputError(f"{name} must be a whole number from 1 to {most}, not {count!r}")

    def path(self, name: str | PathLike[str]) -> Path:
        return self.folder / Path(name).expanduser()


KEYWORDS = tuple(each.name for each in fields(Options) if each.name != "folder")


def refuse_unknown(what: str, given: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            from difflib import get_close_matches

            (nearest,) = get_close_matches(name.lower(), known, n=1, cutoff=0)
            raise InputError(f"unknown {what} {name!r}; did you mean {nearest!r}? There are: {', '.join(known)}")
