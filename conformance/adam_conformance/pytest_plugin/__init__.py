"""The pytest options. This is loaded in every pytest run, so it imports nothing heavy."""

import argparse
import gc
import sys
from collections.abc import Generator
from functools import partial

import pytest

from adam_conformance.pytest_plugin.imports import plain_imports

with plain_imports():
    from adam_conformance.runner.flags import ALIAS, FLAGS, IMPL, PREFIX, has_option
    from adam_conformance.runner.project import project_file

ALIAS_TAKEN = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("adam-conformance", "conformance gate for Adam and AdamW")
    for flag in FLAGS:
        group.addoption(f"{PREFIX}{flag.name}", **flag.attributes)


def _concerns_us(config: pytest.Config, given: argparse.Namespace) -> bool:
    return any(getattr(given, flag.dest, None) for flag in FLAGS) or bool(project_file(config.rootpath))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, object]:
    if has_option(args, ALIAS) or _concerns_us(early_config, early_config.known_args_namespace):
        with plain_imports():
            from adam_conformance.pytest_plugin import start

            with start.usage_errors():
                start.before_the_project(early_config, args)
    result = yield
    # Claim `--impl` only after the project's conftests have had their turn: a clash would crash every run.
    if has_option(args, ALIAS):
        _, unknown = parser.parse_known_and_unknown_args([f"{ALIAS}=x"], argparse.Namespace())
        if unknown:
            parser.getgroup("adam-conformance").addoption(ALIAS, **IMPL.attributes | {"help": argparse.SUPPRESS})
        else:
            early_config.stash[ALIAS_TAKEN] = True
    return result


def pytest_configure(config: pytest.Config) -> None:
    if not _concerns_us(config, config.option):
        return
    with plain_imports():
        from adam_conformance.pytest_plugin import start

        names = [f"{PREFIX}{IMPL.name}", *[ALIAS] * (not config.stash.get(ALIAS_TAKEN, False))]
        impl_typed = bool(config.option.adam_impl) and start.is_typed(config, *names)
        with start.usage_errors():
            if targets := start.targets(config, impl_typed):
                config.add_cleanup(partial(gc.set_threshold, *gc.get_threshold()))
                if impl_typed:
                    gc.set_threshold(50_000)  # the gate makes many small objects and next to no cycles
                from adam_conformance.pytest_plugin.session import GateSession

                config.pluginmanager.register(GateSession(config, targets, impl_typed), "adam-conformance-session")
            elif typed := [flag for flag in FLAGS if has_option(config.invocation_params.args, PREFIX + flag.name)]:
                # Otherwise the project's own tests would run, and their green be taken for the gate's.
                raise pytest.UsageError(f"{PREFIX}{typed[0].name} needs --adam-impl, its short form --impl, or targets")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    status: int = pytest.ExitCode.INTERNAL_ERROR
    try:
        status = yield
    finally:
        if start := sys.modules.get(f"{__name__}.start"):
            status = start.last_word(config, status)
    return status


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter", config: pytest.Config) -> None:
    if config.stash.get(ALIAS_TAKEN, False) and not config.pluginmanager.has_plugin("adam-conformance-session"):
        terminalreporter.line(
            "adam-conformance did not run: --impl belongs to this project or another plugin. Use --adam-impl."
        )
