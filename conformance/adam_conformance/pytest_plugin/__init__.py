"""The pytest options. This is loaded in every pytest run, so it imports nothing heavy."""

import argparse
import gc
from collections.abc import Generator
from functools import partial
from typing import Any

import pytest

from adam_conformance.pytest_plugin.imports import plain_imports
from adam_conformance.runner.options import DEFAULT_TIMEOUT

ALIAS = "--impl"
ALIAS_TAKEN = pytest.StashKey[bool]()


def _option(metavar: str, help: str, **attributes: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **attributes}


_OPTIONS = {
    "--adam-impl": _option("IMPL", "numpy, torch, jax, module:Name, file.py:Name or exec:COMMAND; also --impl"),
    "--adam-opt": _option("KEY=VALUE", "an extra constructor argument; repeatable", action="append"),
    "--adam-dtype": _option("A,B", "float32, float64, bfloat16, float16", action="append"),
    "--adam-dialect": _option("A,B", "declared departures from the specification, such as eps-hat", action="append"),
    "--adam-precision": _option("A,B", "a precision profile, such as state=float32 or approximate", action="append"),
    "--adam-fixed-eps": _option("EPS", "the built-in epsilon of an optimizer that takes none", type=float),
    "--adam-legacy": _option("IMPL", "an older implementation to match exactly at params = 0"),
    "--adam-depth": _option("DEPTH", "default, or deep: search further, with the costly sizes and horizons"),
    "--adam-seed": _option("N", "the seed of a deep search", type=int),
    "--adam-strict": {"help": "fail on SHOULD clauses too", "action": "store_true"},
    "--adam-device": _option("NAME", "the accelerator for torch or JAX"),
    "--adam-waivers": _option("FILE", "a TOML file of known failures, each with a reason"),
    "--adam-report": _option("FILE", "write a .json, .md or .html report; repeatable", action="append"),
    "--adam-timeout": _option("SECONDS", f"how long exec:COMMAND may take to answer ({DEFAULT_TIMEOUT:g})", type=float),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("adam-conformance", "conformance gate for Adam and AdamW")
    for name, attributes in _OPTIONS.items():
        group.addoption(name, **attributes)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, object]:
    """Claim `--impl` only after the project's conftests have had their turn: a clash would crash every run."""
    result = yield
    if any(arg.partition("=")[0] == ALIAS for arg in args):
        _, unknown = parser.parse_known_and_unknown_args([f"{ALIAS}=x"], argparse.Namespace())
        if unknown:
            parser.getgroup("adam-conformance").addoption(ALIAS, dest="adam_impl", help=argparse.SUPPRESS)
        else:
            early_config.stash[ALIAS_TAKEN] = True
    return result


def pytest_configure(config: pytest.Config) -> None:
    if config.option.adam_impl is not None:
        config.add_cleanup(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(50_000)  # the gate makes many small objects and next to no cycles
        with plain_imports():
            from adam_conformance.pytest_plugin.session import GateSession

            config.pluginmanager.register(GateSession(config), "adam-conformance-session")
    elif typed := [arg for arg in config.invocation_params.args if str(arg).partition("=")[0] in _OPTIONS]:
        # Otherwise the project's own tests would run, and their green be taken for the gate's.
        raise pytest.UsageError(f"{typed[0].partition('=')[0]} needs --adam-impl, or its short form --impl")


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter", config: pytest.Config) -> None:
    if config.stash.get(ALIAS_TAKEN, False) and config.option.adam_impl is None:
        terminalreporter.line(
            "adam-conformance did not run: --impl belongs to this project or another plugin. Use --adam-impl."
        )
