"""The text lines of the exec: protocol, which docs/protocol.md specifies."""

import re
from typing import NamedTuple

from adam_oracle.errors import InputError
from adam_oracle.formats import format_named
from adam_oracle.precision import Precision
from adam_oracle.words import split_words

VERSION = 1
LONGEST_LINE = 4096
SLOTS = 4
ABILITIES = ("set_lr", "state", "owns_params")
GREETING = f"hello {VERSION}"


class Violation(Exception):
    """The child's output is not the protocol."""


class Refusal(Exception):
    """The child answered `error`. It is still in step with us."""


class Handshake(NamedTuple):
    dtypes: tuple[str, ...]
    abilities: frozenset[str]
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
    if unknown := set(abilities) - set(ABILITIES):
        raise Violation(f"it declares the unknown ability {min(unknown)!r}; there are {', '.join(ABILITIES)}")
    try:
        for dtype in dtypes:
            Precision.uniform(format_named(dtype)).declared(precision)
    except InputError as error:
        raise Violation(f"its handshake has an {error}") from None
    return Handshake(tuple(dict.fromkeys(dtypes)), frozenset(abilities), precision)


def parse_reply(line: bytes, expected_bytes: int) -> None:
    """Returns only for an `ok` that announces exactly the payload that is due."""
    if re.match(rb"error\b", line):
        raise Refusal(line.decode(errors="replace").strip())
    match = re.fullmatch(rb"ok (\d{1,18})\s*", line)
    if not match:
        raise _stray(line, f"`ok {expected_bytes}`")
    if int(match[1]) != expected_bytes:
        raise Violation(
            f"its reply has the wrong length: {int(match[1])} bytes, where {expected_bytes} were due "
            "(`step` returns the gradients and the parameters; `get` returns t, m and v)"
        )
