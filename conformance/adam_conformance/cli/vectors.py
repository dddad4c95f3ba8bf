"""`adam-conformance vectors generate | check | export DIR`."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from adam_oracle import vector_files
from adam_oracle.dialects import parse_dialect
from adam_oracle.errors import InputError
from adam_oracle.files import write_whole
from adam_oracle.formats import FORMATS, format_named
from adam_oracle.precision import Precision
from adam_oracle.vector_files import Mismatch, Variant
from adam_oracle.words import split_words

_MISMATCHES = {
    Mismatch.MISSING: "Missing: {names}. {renew}, or restore from a copy.",
    Mismatch.DAMAGED: "Damaged or edited: {names}. {renew}, or restore from a copy.",
    Mismatch.UNVOUCHED: "Different, with no manifest to tell why: {names}. {renew}.",
    Mismatch.LINE_ENDS: (
        "Line ends converted to CRLF, as git does on Windows: {names}. "
        "{renew}, and put `*.json -text` in a .gitattributes file in that folder."
    ),
    Mismatch.OTHER_OPTIONS: (
        "Exported with other options: {names}. Pass the --dialect, --dtype and --precision of the export."
    ),
    Mismatch.OTHER_VERSION: (
        "Intact, but written by another version of adam-conformance, or with another --compact, --fixed-eps or "
        "--fixed-betas: {names}. {renew}."
    ),
}


def _betas(text: str) -> tuple[float, float]:
    try:
        beta1, beta2 = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give two numbers, as in 0.9,0.999, not {text!r}") from None
    return beta1, beta2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="adam-conformance vectors", description="The golden vectors.")
    actions = parser.add_subparsers(dest="action", required=True)
    generate = actions.add_parser("generate", help="rewrite the vectors that ship with the package")
    generate.set_defaults(
        folder=vector_files.SHIPPED, dialect=[], dtype=[], precision=[], compact=False, eps=None, betas=None
    )
    check = actions.add_parser("check", help="compare a folder with the oracle, byte for byte")
    check.add_argument(
        "folder", metavar="DIR", type=Path, nargs="?", default=vector_files.SHIPPED, help="default: the shipped ones"
    )
    export = actions.add_parser("export", help="write the vectors, their schema and a manifest to a folder")
    export.add_argument("folder", metavar="DIR", type=Path, help="a new folder, or an earlier export")
    for action in (check, export):
        for name in ("dialect", "dtype", "precision"):
            spellings = (f"--{name}", f"--adam-{name}")
            action.add_argument(*spellings, metavar="A,B", action="append", default=[], help="as for the gate")
        action.add_argument(
            "--compact", action="store_true", help="a few elements of each case: under 100 KB for a dtype"
        )
        action.add_argument("--fixed-eps", "--adam-fixed-eps", dest="eps", type=float, help="the built-in epsilon")
        action.add_argument("--fixed-betas", dest="betas", metavar="B1,B2", type=_betas, help="the built-in betas")
    return parser


def main(words: Sequence[str], is_the_program: bool) -> int:
    args = _parser().parse_args(words)
    folder: Path = args.folder.expanduser()
    try:
        formats = map(format_named, split_words(args.dtype) or FORMATS)
        precisions = [Precision.uniform(format).declared(args.precision) for format in formats]
        contents = vector_files.generate(
            precisions, parse_dialect(args.dialect), Variant(args.compact, args.eps, args.betas), progress=print
        )
        if args.action == "check":
            return _check(folder, contents)
        _refuse_to_overwrite(folder, contents)
        for name, content in contents.items():
            write_whole(folder / name, content)
    except (InputError, OSError) as error:
        print(f"adam-conformance: {error}", file=sys.stderr)
        return 2
    print(f"wrote {len(contents)} files to {folder}")
    return 0


def _is_ours(folder: Path) -> bool:
    """Either of two files tells, so that an export can mend the other."""
    with suppress(OSError, ValueError):
        vector_files.read_manifest(folder)
        return True
    schema = folder / vector_files.SCHEMA
    return schema.is_file() and b"adam-conformance" in schema.read_bytes()


def _refuse_to_overwrite(folder: Path, contents: dict[str, bytes]) -> None:
    """Names such as manifest.json are common, so replace them only in a folder that we wrote."""
    if not _is_ours(folder) and (taken := [name for name in contents if (folder / name).exists()]):
        raise InputError(f"{folder / taken[0]} exists and is not from an earlier export; choose another folder")


def _check(folder: Path, contents: dict[str, bytes]) -> int:
    found = list(vector_files.mismatches(folder, contents))
    if not found:
        print(f"all {len(contents)} files match the oracle")
        return 0
    renew = "Run `adam-conformance vectors generate`" if folder == vector_files.SHIPPED else "Export again"
    print(f"adam-conformance: {folder} is not what this version's oracle gives.", file=sys.stderr)
    for kind, message in _MISMATCHES.items():
        if names := [name for name, mismatch in found if mismatch is kind]:
            print(f"  {message.format(names=', '.join(names), renew=renew)}", file=sys.stderr)
    return 1
