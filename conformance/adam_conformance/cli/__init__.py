"""`adam-conformance check` and `adam-conformance vectors`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

_COMMANDS = {
    "check": "run the gate without pytest",
    "harness": "write a drop-in harness for C or Rust, with an example",
    "vectors": "generate, check or export the golden vectors",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="adam-conformance", description="The conformance gate for Adam and AdamW.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in _COMMANDS.items():
        commands.add_parser(name, help=purpose)
    # Each command loads only what it needs: `check` must fork before any framework is imported.
    status: int = import_module(f"{__name__}.{parser.parse_args(words[:1]).command}").main(words[1:], argv is None)
    return status
