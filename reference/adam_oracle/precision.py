"""Precision profiles: which format each stored value and each operation may be rounded to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

from adam_oracle.errors import InputError
from adam_oracle.formats import FLOAT32, FLOAT64, FORMATS, Format, format_named
from adam_oracle.words import split_words

Declaration = str | Iterable[str] | Mapping[str, Any] | None
_FORMAT_KEYS = ("grads", "m", "v", "arithmetic", "master")
_FLAGS = ("compensated", "approximate", "stochastic", "quantised")


class Rounding(NamedTuple):
    """What an operation may do to its result, if it may round to any of `formats`."""

    formats: tuple[Format, ...]
    unit: float
    underflow: float
    smallest_normal: float
    largest: float


@cache
def rounding(*formats: Format) -> Rounding:
    return Rounding(
        formats,
        unit=max(format.unit for format in formats),
        underflow=max(format.underflow for format in formats),
        smallest_normal=max(format.smallest_normal for format in formats),
        largest=min(format.largest for format in formats),
    )


def widened(operations: Rounding) -> Rounding:
    """The rounding of those operations that are never done in 16 bits."""
    return operations if operations.unit <= FLOAT32.unit else rounding(FLOAT32)


@dataclass(frozen=True)
class Precision:
    params: Format
    grads: Format
    m: Format
    v: Format
    arithmetic: Format | None = None  # undeclared: an operation may round to the format of any operand
    master: Format | None = None  # the optimizer keeps its own copy of the parameters in this format
    compensated: bool = False  # it keeps what rounding took off the parameters (Kahan summation)
    approximate: bool = False  # fast division, square root and power
    stochastic: bool = False  # results are stored with stochastic rounding
    quantised: bool = False  # m and v are kept as codes and scales, and shown dequantised
    accumulate: int = 1  # the gradient is the mean of this many, which the optimizer forms itself

    @staticmethod
    def uniform(format: Format) -> "Precision":
        return Precision(format, format, format, format)

    @property
    def owns_params(self) -> bool:
        return self.master is not None or self.compensated

    @cached_property
    def scalar(self) -> Format:
        """The coarsest format in which 1-β and 1-β^t may be formed."""
        return FLOAT64 if (self.arithmetic or self.params) is FLOAT64 else FLOAT32

    def stored(self, quantity: str) -> Format:
        return {"params": self.params, "m": self.m}.get(quantity, self.v)

    def operations(self, *operands: Format) -> Rounding:
        """The rounding of an operation on tensors of these formats, with a scalar coefficient."""
        return rounding(self.arithmetic) if self.arithmetic else rounding(*operands)

    @cached_property
    def quotient(self) -> Rounding:
        """The rounding of the operations from m and v to the update."""
        return self.operations(self.m, self.v, self.master or self.params)

    @cached_property
    def weights(self) -> Rounding:
        """The rounding of the operations that take the update and the decay off the parameters."""
        if self.master:
            return rounding(self.master)
        if self.compensated:
            # A parameter and its compensation hold twice the digits, less two for the bookkeeping.
            return rounding(replace(self.params, name="compensated", digits=2 * self.params.digits - 2))
        # Rounding to nearest on the way would defeat stochastic rounding at the end.
        return self.operations(self.scalar if self.stochastic else self.params)

    @cached_property
    def coarsest(self) -> Rounding:
        return rounding(self.params, self.grads, self.m, self.v, *filter(None, (self.arithmetic, self.master)))

    @staticmethod
    def words_of(declaration: Declaration) -> tuple[str, ...]:
        if isinstance(declaration, Mapping):
            declaration = [key if value is True else f"{key}={value}" for key, value in declaration.items() if value]
        return tuple("quantised" if word == "quantized" else word for word in split_words(declaration or ()))

    def declared(self, declaration: Declaration) -> "Precision":
        """This profile, changed as in "state=float32,stochastic". A bare format names the arithmetic."""
        changes: dict[str, Any] = {}
        for word in self.words_of(declaration):
            key, _, value = (part.strip() for part in word.partition("="))
            if word in _FLAGS:
                changes[word] = True
            elif word in FORMATS:
                changes["arithmetic"] = FORMATS[word]
            elif key in (*_FORMAT_KEYS, "state") and value:
                changes |= dict.fromkeys(("m", "v") if key == "state" else (key,), format_named(value))
            else:
                keys = ", ".join(f"{key}=DTYPE" for key in ("state", *_FORMAT_KEYS))
                raise InputError(f"unknown precision {word!r}; the valid ones are {keys}, {', '.join(_FLAGS)}")
        profile = replace(self, **changes) if changes else self  # which keeps what it has cached
        if sum((profile.master is not None, profile.compensated, profile.stochastic)) > 1:
            raise InputError("of the precisions master, compensated and stochastic, at most one can hold")
        return profile

    @property
    def words(self) -> list[str]:
        """How this profile departs from the uniform one, as `declared` takes it but for `accumulate`."""
        uniform = Precision.uniform(self.params)
        changed = [key for key in _FORMAT_KEYS if getattr(self, key) is not getattr(uniform, key)]
        flags = [flag for flag in _FLAGS if getattr(self, flag)]
        return (
            [f"{key}={getattr(self, key).name}" for key in changed]
            + flags
            + [f"accumulate={self.accumulate}"] * (self.accumulate > 1)
        )
