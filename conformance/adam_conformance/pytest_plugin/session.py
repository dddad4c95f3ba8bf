"""The gate as a pytest session: one item for each check, and the verdict at the end."""

import ast
import atexit
import gc
import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import pytest

from adam_conformance.pytest_plugin.imports import plain_imports
from adam_conformance.reports import check_destination, write_report
from adam_conformance.reports.text import failure_text, for_encoding, representatives, summary_lines
from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options
from adam_conformance.runner.results import Evidence, Report, Result, Status
from adam_oracle.errors import InputError

COLLECTOR = "adam-conformance"


def _constructor_options(pairs: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (equals and key.isidentifier()):
            raise InputError(f"--adam-opt takes KEY=VALUE, not {pair!r}")
        if value in ("true", "false", "TRUE", "FALSE"):
            raise InputError(f"--adam-opt {pair}: write {value.capitalize()}; any string would count as true")
        options[key] = value
        with suppress(ValueError, SyntaxError):
            options[key] = ast.literal_eval(value)
    return options


def _options(config: pytest.Config) -> Options:
    given = {field.name: getattr(config.option, f"adam_{field.name}", None) for field in fields(Options)}
    given["seed"] = getattr(config, "workerinput", {}).get("adam_seed", given["seed"])
    given |= {
        "dtypes": config.option.adam_dtype,
        "options": _constructor_options(config.option.adam_opt or []),
    }
    return Options(**{name: value for name, value in given.items() if value is not None})


class CheckItem(pytest.Item):
    def __init__(self, *, gate: Gate, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.gate = gate
        self.result: Result | None = None

    def runtest(self) -> None:
        with plain_imports():
            self.result = self.gate.run(self.name)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class GateCollector(pytest.Collector):
    def __init__(self, *, gate: Gate, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.gate = gate

    def collect(self) -> Iterator[CheckItem]:
        return (CheckItem.from_parent(self, name=id, gate=self.gate) for id in self.gate.ids)


class GateSession:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.gate_only = config.args_source != pytest.Config.ArgsSource.ARGS
        self.encoding = getattr(sys.__stdout__, "encoding", "utf-8")
        self.results: list[Result] = []
        self.report: Report | None = None
        self.destinations = [Path(name).absolute() for name in config.option.adam_report or []]
        try:
            for destination in self.destinations:
                check_destination(destination)
            self.gate = Gate(config.option.adam_impl, _options(config))
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        config.add_cleanup(self.gate.close)
        if self.gate_only and not gc.get_freeze_count():
            # Every collection would walk the million objects of a framework's import, and find little else.
            gc.freeze()
            config.add_cleanup(gc.unfreeze)
            atexit.register(gc.freeze)  # and so would the last one, as the process ends

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["adam_seed"] = self.gate.seed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        if self.gate_only:
            self.config.args = []
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, object, object]:
        """Before every other plugin, so that -k, --lf and --deselect see our items."""
        collector = GateCollector.from_parent(session, name=COLLECTOR, nodeid=COLLECTOR, gate=self.gate)
        items.extend(session.genitems(collector))
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not isinstance(item, CheckItem) or call.when != "call":
            return report
        result = item.result or Result(item.name, Status.FAILED, f"the check did not finish\n{report.longreprtext}")
        # An attribute of the report is what xdist carries from a worker to the controller.
        vars(report)["adam_result"] = result.encoded()
        if result.status == Status.FAILED:
            report.outcome, report.longrepr = "failed", for_encoding(failure_text(result), self.encoding)
        elif result.status != Status.PASSED:
            reason = f"{result.status}: {result.message.splitlines()[0]}"
            report.outcome, report.longrepr = "skipped", (COLLECTOR, 0, reason)
            if result.status == Status.WAIVED:
                report.wasxfail = reason
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "adam_result"):
            self.results.append(Result.decoded(report.adam_result))
        elif report.failed and report.nodeid.startswith(f"{COLLECTOR}::"):  # its xdist worker died
            self.results.append(
                Result(
                    report.nodeid.partition("::")[2],
                    Status.FAILED,
                    report.longreprtext,
                    evidence=Evidence(crash="the process died"),
                )
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        green = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        ran = exitstatus in (*green, pytest.ExitCode.TESTS_FAILED) or session.shouldfail or session.shouldstop
        if hasattr(self.config, "workerinput") or self.config.option.collectonly or not ran:
            return
        with plain_imports():
            self.report = self.gate.report(self.results)
        for destination in self.destinations:
            try:
                write_report(self.report, destination)
            except OSError as error:
                self.report.problems.append(f"cannot write the report {destination}: {error}")
        if not self.report.ok and exitstatus in green:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> Generator[None, object, object]:
        """Let pytest print one failure of each kind, then give the verdict."""
        if self.report is None:
            return (yield)
        failed = terminalreporter.stats.get("failed", [])
        everything = list(failed)
        if self.config.option.verbose <= 0:
            hidden = {f"{COLLECTOR}::{result.id}" for result in self.report.with_status(Status.FAILED)}
            hidden -= {f"{COLLECTOR}::{result.id}" for result in representatives(self.report)}
            failed[:] = [report for report in everything if report.nodeid not in hidden]
        try:
            result = yield
        finally:
            failed[:] = everything
        terminalreporter.section(COLLECTOR)
        headline, *lines = (for_encoding(line, self.encoding) for line in summary_lines(self.report))
        colour = {"conforms": "green", "partial": "yellow", "fails": "red"}[self.report.verdict]
        terminalreporter.line(headline, bold=True, **{colour: True})
        for line in lines:
            terminalreporter.line(line)
        if self.gate_only:
            terminalreporter.line("Only the gate ran. Give paths to run the project's own tests too.")
        return result
