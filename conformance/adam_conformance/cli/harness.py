"""`adam-conformance harness c|rust [DIR]`."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from adam_oracle.errors import InputError
from adam_oracle.files import write_whole

# In the first line of every version of a harness, and of no example.
_MARK = b"The adam-conformance harness."


class _Language(NamedTuple):
    harness: str
    example: str
    build: str


_LANGUAGES = {
    "c": _Language("adam_harness.h", "example.c", "cc -O2 {source} -lm -o {program}"),
    "rust": _Language("adam_harness.rs", "main.rs", "rustc --edition 2021 -O {source} -o {program}"),
}


def main(words: Sequence[str], is_the_program: bool) -> int:
    parser = argparse.ArgumentParser(
        prog="adam-conformance harness", description="Write a drop-in harness and a working example."
    )
    parser.add_argument("language", choices=_LANGUAGES, help="c also serves C++ and CUDA")
    parser.add_argument("folder", metavar="DIR", type=Path, nargs="?", default=Path(), help="default: this folder")
    args = parser.parse_args(words)
    language, folder = _LANGUAGES[args.language], Path(os.path.expanduser(args.folder))
    shipped = files("adam_conformance") / "harnesses" / args.language
    try:
        contents = {folder / name: (shipped / name).read_bytes() for name in (language.harness, language.example)}
        due = [path for path, content in contents.items() if _is_due(path, content, path.name == language.harness)]
        for path in due:
            write_whole(path, contents[path])
    except (InputError, OSError) as error:
        print(f"adam-conformance: {error}", file=sys.stderr)
        return 2
    for path in contents:
        print(f"wrote {path}" if path in due else f"{path} is up to date")
    # With ./ in front, a path is neither an option nor a name to look up in PATH.
    source, program = (shlex.quote(os.path.join(".", folder / name)) for name in (language.example, "adam"))
    print("\nBuild and gate it:")
    print(f"    {language.build.format(source=source, program=program)}")
    print(f"    pytest --impl={shlex.quote(f'exec:{program}')}")
    return 0


def _is_due(path: Path, content: bytes, is_harness: bool) -> bool:
    """Whether to write it. Raises if that would lose something of the user's."""
    if path.parent.exists() and not path.parent.is_dir():
        raise InputError(f"{path.parent} is not a folder")
    if not os.path.lexists(path):
        return True
    found = path.read_bytes() if path.is_file() else b""
    if found == content:
        return False
    if is_harness and _MARK in found.partition(b"\n")[0] and not path.is_symlink():
        return True
    raise InputError(f"{path} exists and differs, so nothing was written; move it, or choose another folder")
