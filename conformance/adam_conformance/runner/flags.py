"""The gate's command line, which pytest and `adam-conformance check` share. Every pytest run loads this."""

from collections.abc import Iterable
from typing import Any, NamedTuple

PREFIX, ALIAS = "--adam-", "--impl"
# Seconds for one answer. Python code may compile in any call.
PROGRAM_TIMEOUT, PYTHON_TIMEOUT = 10.0, 300.0
REPORT_FORMATS = {".json": "json_report", ".md": "markdown", ".html": "page"}


class Flag(NamedTuple):
    name: str
    metavar: str | None  # None for a switch
    help: str
    repeatable: bool = False
    keyword: str | None = None  # of check(), where it is not the name

    @property
    def dest(self) -> str:
        return f"adam_{self.name.replace('-', '_')}"

    @property
    def attributes(self) -> dict[str, Any]:
        """For argparse."""
        action = "append" if self.repeatable else "store" if self.metavar else "store_true"
        common = {"dest": self.dest, "help": self.help, "action": action, "default": None}
        return common | {"metavar": self.metavar} if self.metavar else common


IMPL = Flag("impl", "IMPL", "numpy, torch, jax, module:Name, file.py:Name or exec:COMMAND; also --impl", True)
TARGET = Flag("target", "NAME", "only this target of pyproject.toml; repeatable", True)
REPORT = Flag("report", "FILE", "write a .json, .md or .html report; repeatable", True)
KEYWORD_FLAGS = (
    Flag("opt", "KEY=VALUE", "an extra constructor argument; repeatable", True, "options"),
    Flag("dtype", "A,B", "float32, float64, bfloat16, float16", True, "dtypes"),
    Flag("dialect", "A,B", "declared departures from the specification, such as eps-hat", True),
    Flag("precision", "A,B", "a precision profile, such as state=float32 or approximate", True),
    Flag("fixed-eps", "EPS", "the built-in epsilon of an optimizer that takes none"),
    Flag("legacy", "IMPL", "an older implementation to match exactly at params = 0"),
    Flag(
        "depth",
        "DEPTH",
        "quick, for slow implementations; default; or deep: search further, with the costly sizes and horizons",
    ),
    Flag("seed", "N", "the seed of a deep search"),
    Flag("strict", None, "fail on SHOULD clauses too"),
    Flag("device", "NAME", "the accelerator for torch or JAX"),
    Flag("checkpoint", "SPEC", "save and load through a class, module:Name, or through torch's helpers: distributed"),
    Flag("arrays", "KIND", "the arrays that a bare kernel takes: numpy, torch or jax"),
    Flag("ranks", "N", "run a torch optimizer on DTensors over N local processes"),
    Flag("accumulate", "K", "K calls make one update, from the mean of their gradients"),
    Flag("waivers", "FILE", "a TOML file of known failures"),
    Flag(
        "timeout",
        "SECONDS",
        f"how long one call may take ({PYTHON_TIMEOUT:g}; {PROGRAM_TIMEOUT:g} for exec:COMMAND)",
    ),
)
FLAGS = (IMPL, TARGET, *KEYWORD_FLAGS, REPORT)


def has_option(args: Iterable[object], *names: str) -> bool:
    return any(str(arg).partition("=")[0] in names for arg in args)
