"""The text lines of the exec: protocol, which docs/protocol.md specifies."""

import re
from enum import StrEnum
from typing import NamedTuple

from adam_oracle.errors import InputError
from adam_oracle.formats import format_named
from adam_oracle.precision import Precision
from adam_oracle.words import split_words

VERSION = 1
LONGEST_LINE = 4096
SLOTS = 4
MOST_REPEATS = 32
LARGEST_CHECKPOINT = 2**30
GREETING = f"hello {VERSION}"


class Offer(StrEnum):
    """The abilities that a handshake can declare."""

    SET_LR = "set_lr"
    STATE = "state"
    OWNS_PARAMS = "owns_params"
    SHAPES = "shapes"
    STRIDES = "strides"
    GROUPS = "groups"
    ABSENT = "absent"
    CHECKPOINTS = "checkpoints"


class Violation(Exception):
    """The child's output is not the protocol."""


class Refusal(Exception):
    """The child answered `error`. It is still in step with us."""


class Handshake(NamedTuple):
    dtypes: tuple[str, ...]
    abilities: frozenset[Offer]
    precision: list[str]


def _stray(line: bytes, expected: str) -> Violation:
    return Violation(
        f"it wrote {line[:120]!r} where {expected} was due; standard output is for replies only, "
        "so print debug text to standard error"
    )


def parse_handshake(line: bytes) -> Handshake:
    match = re.fullmatch(rb"adam (\d{1,9})((?: +[a-z]+=[\w,=]*)*)\s*", line)
    if not match:
        raise _stray(line, f"`adam {VERSION} dtypes=...`")
    if int(match[1]) != VERSION:
        raise Violation(f"it speaks protocol version {int(match[1])}, and this suite speaks version {VERSION}")
    pairs = (field.partition("=") for field in match[2].decode().split())
    fields = {key: split_words(value) for key, _, value in pairs}
    dtypes, abilities, precision = (fields.pop(key, []) for key in ("dtypes", "abilities", "precision"))
    if fields:
        raise Violation(f"its handshake has the unknown field {min(fields)!r}")
    if not dtypes:
        raise Violation("its handshake declares no dtypes")
    if unknown := set(abilities) - set(Offer):
        raise Violation(f"it declares the unknown ability {min(unknown)!r}; there are {', '.join(Offer)}")
    if Offer.STRIDES in abilities and Offer.SHAPES not in abilities:
        raise Violation("it declares strides, which need shapes too")
    try:
        for dtype in dtypes:
            Precision.uniform(format_named(dtype)).declared(precision)
    except InputError as error:
        raise Violation(f"its handshake has an {error}") from None
    return Handshake(tuple(dict.fromkeys(dtypes)), frozenset(map(Offer, abilities)), precision)


def parse_reply(line: bytes, expected_bytes: int | None) -> int:
    """The payload's length. It returns only for an `ok` that announces the one that is due, if any is."""
    if re.match(rb"error\b", line):
        raise Refusal(line.decode(errors="replace").strip())
    match = re.fullmatch(rb"ok (\d{1,18})\s*", line)
    if not match:
        raise _stray(line, f"`ok {'BYTES' if expected_bytes is None else expected_bytes}`")
    if expected_bytes is None and int(match[1]) > LARGEST_CHECKPOINT:
        raise Violation(f"its checkpoint has {int(match[1])} bytes, and at most {LARGEST_CHECKPOINT} are taken")
    if expected_bytes is not None and int(match[1]) != expected_bytes:
        raise Violation(
            f"its reply has the wrong length: {int(match[1])} bytes, where {expected_bytes} were due "
            "(`step` returns the gradients and the parameters; `get` returns t, m and v)"
        )
    return int(match[1])
