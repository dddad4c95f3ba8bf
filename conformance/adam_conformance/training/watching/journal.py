"""The journal: which optimizer state was saved with which weights. docs/own-tensors.md gives the format."""

import os
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from adam_oracle.errors import InputError

FORMAT_VERSION = 1
MOST_BYTES = 2**28
_MAGIC = b"adam-journal"
_LINE = re.compile(rb"(adam-journal (\d+) (.*)) ([0-9a-f]{8})")


class Entry(NamedTuple):
    t: int
    weights: int
    state: int


class Journal:
    """Lines are only ever appended, each in one write, so a kill or a second process spoils no earlier one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.entries = Path(path).expanduser().absolute(), dict[int, list[Entry]]()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b") as file:  # which also shows now, not at the first save, that it can be written
                file.seek(0)
                if not _MAGIC.startswith(_text(file.read(64))[: len(_MAGIC)].partition(b"\n")[0].rstrip()):
                    raise InputError(f"{self.path} exists and is not a journal; give journal= a file of its own")
                if file.seek(0, os.SEEK_END) > MOST_BYTES:
                    raise InputError(f"the journal {self.path} is larger than {MOST_BYTES} bytes")
            self.read()
        except OSError as error:
            raise InputError(f"cannot use the journal {self.path}: {error}") from None

    def read(self) -> None:
        for line in _text(self.path.read_bytes()).splitlines():
            match = _LINE.fullmatch(line.strip())
            if not match or zlib.crc32(match[1]) != int(match[4], 16):
                continue  # cut off by a kill
            if int(match[2]) != FORMAT_VERSION:
                raise InputError(
                    f"the journal {self.path} has version {int(match[2])}, and this release reads {FORMAT_VERSION}"
                )
            t, weights, state = match[3].split()
            self._keep(Entry(int(t), int(weights, 16), int(state, 16)))

    def _keep(self, entry: Entry) -> bool:
        if is_new := entry not in (known := self.entries.setdefault(entry.weights, [])):
            known.append(entry)
        return is_new

    def add(self, entry: Entry) -> None:
        if self._keep(entry):
            text = b"%s %d %d %016x %016x" % (_MAGIC, FORMAT_VERSION, *entry)
            with self.path.open("ab", buffering=0) as file:
                file.write(b"\n%s %08x" % (text, zlib.crc32(text)))  # the line end first, to close a torn line


def _text(content: bytes) -> bytes:
    return content.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
