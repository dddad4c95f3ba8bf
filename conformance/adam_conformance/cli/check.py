"""`adam-conformance check [IMPL]`: the gate without pytest, with its options and exit statuses."""

import argparse
import gc
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NoReturn

from adam_conformance.runner import command_line, flags
from adam_conformance.runner.project import project_file
from adam_conformance.runner.targets import TABLE, Target, choose
from adam_conformance.supervision.progress import Progress
from adam_conformance.supervision.supervisor import supervise
from adam_conformance.supervision.trail import PENDING, Trail
from adam_oracle.errors import InputError

_WRONG_USAGE, _INTERRUPTED = 4, 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _parser() -> _Parser:
    parser = _Parser(prog="adam-conformance check", description="Run the gate without pytest.", allow_abbrev=False)
    parser.add_argument("impls", metavar="IMPL", nargs="*", help="without one, the targets in pyproject.toml")
    for flag in flags.FLAGS:
        parser.add_argument(f"--{flag.name}", f"{flags.PREFIX}{flag.name}", **flag.attributes)
    parser.add_argument("-v", "--verbose", action="store_true", help="show every failure, not one of each kind")
    return parser


def main(words: Sequence[str], is_the_program: bool) -> int:
    trail = Trail()
    try:
        given, unknown = _parser().parse_known_intermixed_args(words)
        command_line.remove_old_reports(given)
        if unknown:
            raise InputError(f"unknown option {unknown[0]}; see `adam-conformance check --help`")
        impls = [*given.impls, *(given.adam_impl or [])]
        targets = choose(
            impls, given.adam_target or [], command_line.keywords(given), project_file(Path.cwd()), not impls
        )
        if not targets:
            raise InputError(f"give an IMPL, such as your.module:YourAdam, or add [{TABLE}.NAME] to pyproject.toml")
        if is_the_program:
            trail = supervise()
            trail.promise(PENDING)
            gc.set_threshold(50_000)  # the gate makes many small objects and next to no cycles
        status = _gate(targets, command_line.destinations(given), trail, given.verbose)
    except InputError as error:
        print(f"adam-conformance: {error}", file=sys.stderr)
        status = _WRONG_USAGE
    except KeyboardInterrupt:
        print("adam-conformance has no verdict: it was interrupted.", file=sys.stderr)
        status = _INTERRUPTED
    trail.promise(status)
    if is_the_program:
        gc.freeze()  # the last collection would walk all of a framework's objects
    return status


def _gate(targets: list[Target], destinations: list[Path], trail: Trail, verbose: bool) -> int:
    from adam_conformance.reports.terminal import terminal_lines
    from adam_conformance.reports.text import failure_lines, for_encoding
    from adam_conformance.runner.run import Run
    from adam_conformance.runner.verdicts import Verdicts

    trail.progress = Progress(lambda line: print(line, file=sys.stderr, flush=True))
    with closing(Run(targets, destinations, trail)) as run:
        gates = {target.name: run.gate(number) for number, target in enumerate(targets)}
        verdicts = Verdicts(targets, {name: g.report([g.run(id) for id in g.ids]) for name, g in gates.items()})
        status = run.finish(verdicts)
    failures = (line for report in verdicts.reports.values() for line in failure_lines(report, verbose))
    lines = [*failures, *(line for line, _ in terminal_lines(verdicts))]
    text = for_encoding("\n".join(lines).lstrip("\n"), sys.stdout.encoding)
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)
    return status
