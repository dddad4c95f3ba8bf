"""Declared departures from the specification."""

from collections.abc import Iterable
from functools import cache
from itertools import combinations

from adam_oracle.errors import InputError
from adam_oracle.words import split_words

Dialect = frozenset[str]
PLAIN: Dialect = frozenset()

# Each switch, as the end of the sentence "Does not conform: ...".
SWITCHES = {
    "eps-hat": "ε is added before the bias correction",
    "eps-in-root": "ε is added under the square root",
    "no-bias-correction": "m and v are used without bias correction",
    "no-decay": "weight decay has no effect",
    "l2": "λ·θ is added to the gradient",
    "decay-after": "decay is applied to the already updated parameter",
    "decay-without-lr": "decay is λ·θ, without the factor α",
    "amsgrad": "a running maximum of v is used",
    "amsgrad-corrected": "a running maximum of v̂ is used",
    "nesterov": "the first moment looks one step ahead",
    "maximize": "the gradient's sign is flipped",
}

# At most one switch of each group can hold.
_RIVALS = (
    {"eps-hat", "eps-in-root"},
    {"eps-hat", "no-bias-correction"},
    {"amsgrad", "amsgrad-corrected"},
    {"amsgrad-corrected", "no-bias-correction"},
    {"no-decay", "l2", "decay-after"},
    {"no-decay", "l2", "decay-without-lr"},
)


def has_maximum(dialect: Dialect) -> bool:
    return "amsgrad" in dialect or "amsgrad-corrected" in dialect


def _contradiction(dialect: Dialect) -> list[str]:
    return next((sorted(dialect & group) for group in _RIVALS if len(dialect & group) > 1), [])


def parse_dialect(switches: str | Iterable[str]) -> Dialect:
    dialect = frozenset(split_words(switches))
    valid = f"the valid switches are {', '.join(SWITCHES)}"
    if unknown := sorted(dialect - SWITCHES.keys()):
        raise InputError(f"unknown dialect switch {', '.join(map(repr, unknown))}; {valid}")
    if rivals := _contradiction(dialect):
        raise InputError(f"the dialect switches {' and '.join(rivals)} contradict each other; {valid}")
    return dialect


@cache
def all_dialects() -> tuple[Dialect, ...]:
    """Every meaningful combination, those with fewer switches first."""
    subsets = (frozenset(s) for size in range(len(SWITCHES)) for s in combinations(SWITCHES, size))
    return tuple(dialect for dialect in subsets if not _contradiction(dialect))
