"""The gate as a pytest session: the results of its items, and the verdict at the end."""

import atexit
import gc
import sys
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import nullcontext

import pytest

from adam_conformance.pytest_plugin import start, workers
from adam_conformance.pytest_plugin.imports import plain_imports
from adam_conformance.pytest_plugin.nodes import CheckItem, Collection, node_id
from adam_conformance.pytest_plugin.selection import Selection
from adam_conformance.reports.terminal import terminal_lines
from adam_conformance.reports.text import failure_text, for_encoding, printable, representatives, summary_lines
from adam_conformance.runner import command_line
from adam_conformance.runner.results import Evidence, Report, Result, Status, Verdict
from adam_conformance.runner.run import Run
from adam_conformance.runner.targets import TOOL, Target
from adam_conformance.runner.verdicts import ExitStatus, Verdicts
from adam_conformance.supervision.progress import Progress
from adam_conformance.supervision.trail import PENDING, Trail

_COLOURS = {Verdict.CONFORMS: "green", Verdict.PARTIAL: "yellow", Verdict.ERROR: "red", Verdict.FAILS: "red"}


class GateSession:
    def __init__(self, config: pytest.Config, targets: Sequence[Target], impl_typed: bool) -> None:
        self.config, self.is_worker = config, hasattr(config, "workerinput")
        self.run = Run(targets, command_line.destinations(config.option), config.stash.get(start.TRAIL, Trail()))
        config.add_cleanup(self.run.close)
        # Asked for by name, the gate must prove something.
        self.demanded = impl_typed or (bool(config.option.adam_target) and start.is_typed(config, "--adam-target"))
        self.selection = Selection(config, impl_typed, all(target.declared for target in targets), self.demanded)
        self.encoding = getattr(sys.__stdout__, "encoding", "utf-8")
        self.results: list[dict[str, Result]] = [{} for _ in targets]
        self.selected: Counter[int] | None = None  # by target; a controller of workers does not know
        self.reports: dict[int, Report] = {}
        self.verdicts: Verdicts | None = None
        self.failed_nodes: set[str] = set()
        if self.is_worker:
            workers.join(config, self.run)
        else:
            config.pluginmanager.register(workers.Controller(config, self.run))
        self.run.trail.keep_stderr()
        self.run.trail.progress = Progress(self._show_progress)
        self.run.trail.promise(PENDING)
        config.pluginmanager.register(collection := Collection(config))
        self.collection = collection
        for number, target in enumerate(targets):
            if not target.declared:  # so that wrong usage is all that is printed
                self.run.gate(number)
        if self.selection.gate_only and not gc.get_freeze_count():
            # Every collection would walk the million objects of a framework's import, and find little else.
            gc.freeze()
            config.add_cleanup(gc.unfreeze)
            atexit.register(gc.freeze)  # and so would the last one, as the process ends

    def _show_progress(self, line: str) -> None:
        capture = self.config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            print(f"\n{line}", end=" ", file=sys.stderr, flush=True)  # a worker's standard output leads nowhere

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        if self.selection.gate_only or self.selection.node_ids:
            self.config.args = self.selection.paths
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, object, object]:
        """Before every other plugin, so that -k, --lf and --deselect see our items."""
        if not self.selection.leaves_out_the_gate:
            ours = self.selection.of(self.collection.items(session, self.run))
            if self.config.pluginmanager.has_plugin("timeout") and self.run.trail.file is not None:
                for item in ours:  # its other method exits, which would pass for the implementation's doing
                    item.add_marker(pytest.mark.timeout(method="signal"))
            items[:0] = ours  # first, so that a new start after a crash repeats none of the project's tests
        return (yield)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.selected = Counter(item.target for item in session.items if isinstance(item, CheckItem))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not isinstance(item, CheckItem) or not (call.when == "call" or report.failed or report.skipped):
            return report
        if call.when == "call" and item.result:
            result = item.result
            self._show(result, report)
        elif report.skipped:
            result = Result(item.name, Status.NOT_RUN, "the project skips it")
        else:
            cause = call.excinfo.exconly() if call.excinfo else "it was not run"
            result = Result(item.name, Status.ERROR, f"the project's {call.when} of a check failed: {cause}")
            report.outcome, report.longrepr = "failed", report.longrepr or result.message
        # An attribute of the report is what xdist carries from a worker to the controller.
        vars(report)["adam_result"] = item.target, result.encoded()
        return report

    def _show(self, result: Result, report: pytest.TestReport) -> None:
        vars(report).pop("wasxfail", None)  # a waiver is the one way to expect a failure
        if result.status == Status.FAILED:
            report.outcome, report.longrepr = "failed", for_encoding(failure_text(result), self.encoding)
        elif result.status == Status.ERROR:
            report.outcome, report.longrepr = "failed", for_encoding(printable(result.message), self.encoding)
        elif result.status == Status.PASSED:
            report.outcome, report.longrepr = "passed", None
        else:
            reason = f"{result.status}: {result.message.splitlines()[0]}"
            report.outcome, report.longrepr = "skipped", (TOOL, 0, reason)
            if result.status == Status.WAIVED:
                report.wasxfail = reason

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.nodeid.startswith(f"{TOOL}::"):
            return
        if report.failed:
            self.failed_nodes.add(report.nodeid)
        check = report.nodeid.rpartition("::")[2]
        if hasattr(report, "adam_result"):
            target, result = report.adam_result[0], Result.decoded(report.adam_result[1])
            if report.when != "teardown" or self.results[target][check].status != Status.FAILED:
                self.results[target][check] = result
        elif report.failed:  # its xdist worker died, and left no trail
            for target, results in enumerate(self.results):
                if report.nodeid == node_id(self.run, target, check) and self.verdicts is None:
                    evidence = Evidence(crash="the process died")
                    results[check] = Result(check, Status.FAILED, report.longreprtext, evidence=evidence)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        """Diagnose after a target's last check, while the fixtures are still in place."""
        if isinstance(item, CheckItem) and self.selected and not self.is_worker:
            results = list(self.results[item.target].values())
            is_last = len(results) == self.selected[item.target] or item.session.shouldfail
            if is_last and any(result.status == Status.FAILED for result in results):
                with plain_imports():
                    self.reports[item.target] = self.run.gate(item.target).report(results)
        return (yield)

    def _report(self, target: int, stopped: str) -> Report | None:
        """None for a target that the selection leaves out."""
        results = list(self.results[target].values())
        is_short = self.selected is None or len(results) < self.selected[target]
        errors = [f"pytest stopped before the gate was through ({stopped})"] if stopped and is_short else []
        if self.selected and is_short and not errors:
            errors = ["pytest did not run all the checks that were selected"]
        telling = any(result.is_proof or result.status in (Status.FAILED, Status.ERROR) for result in results)
        is_whole = bool(results) and len(results) == len(self.run.gate(target).ids)
        ran_whole = is_whole and any(result.status != Status.NOT_RUN for result in results)
        others_prove = any(result.is_proof for each in self.results for result in each.values())
        has_died = any(death.place.target == target for death in self.run.trail.deaths)
        if not (telling or errors or ran_whole or has_died or (self.demanded and not others_prove)):
            return None
        return self.reports[target] if target in self.reports else self.run.gate(target).report(results, errors)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None, None, None]:
        only_looks = self.config.option.collectonly or self.config.option.setuponly or self.config.option.showfixtures
        if not (self.is_worker or only_looks or exitstatus == pytest.ExitCode.USAGE_ERROR):
            with plain_imports():
                self._conclude(session, exitstatus)
        return (yield)

    def _conclude(self, session: pytest.Session, exitstatus: int) -> None:
        unfinished = exitstatus in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR)
        stopped = str(session.shouldfail or session.shouldstop or ("it was interrupted" if unfinished else ""))
        if self.selected is None and self.selection.leaves_out_the_gate:
            self.selected = Counter()
        reports = {target.name: self._report(number, stopped) for number, target in enumerate(self.run.targets)}
        self.verdicts = Verdicts(self.run.targets, {name: r for name, r in reports.items() if r is not None})
        due = self.config.stash[start.DUE_STATUS] = self.run.finish(self.verdicts)
        own_failures = session.testsfailed > len(self.failed_nodes)
        for number, report in enumerate(reports.values()):
            if report is not None and not report.ok:
                self._fail_in_pytest(number, report)
        if due and not unfinished and not (own_failures and due == ExitStatus.ERROR):
            session.exitstatus = due

    def _fail_in_pytest(self, target: int, report: Report) -> None:
        """A verdict that no failed check carries must show in JUnit, and in pytest's own count, all the same."""
        if not any(id.startswith(node_id(self.run, target, "")) for id in self.failed_nodes):
            id, text = node_id(self.run, target, "verdict"), "\n".join(summary_lines(report))
            location = (TOOL, 0, id.partition("::")[2])
            for made in (
                pytest.TestReport(id, location, {}, "failed", for_encoding(text, self.encoding), "call"),
                pytest.TestReport(id, location, {}, "passed", None, "teardown"),
            ):
                self.config.hook.pytest_runtest_logreport(report=made)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> Generator[None, object, object]:
        """Let pytest print one failure of each kind, then give the verdict."""
        if self.verdicts is None:
            return (yield)
        failed = terminalreporter.stats.get("failed", [])
        everything, hidden = list(failed), set[str]()
        for number, target in enumerate(self.run.targets):
            if (report := self.verdicts.reports.get(target.name)) is not None and self.config.option.verbose <= 0:
                shown = representatives(report)
                ids = ["verdict", *(result.id for result in report.with_status(Status.FAILED) if result not in shown)]
                hidden |= {node_id(self.run, number, id) for id in ids}
        failed[:] = [each for each in everything if each.nodeid not in hidden]
        try:
            result = yield
        finally:
            failed[:] = everything
        terminalreporter.section(TOOL)
        for line, verdict in terminal_lines(self.verdicts):
            markup = {"bold": True, _COLOURS[verdict]: True} if verdict else {}
            terminalreporter.line(for_encoding(line, self.encoding), **markup)
        if self.selection.gate_only:
            terminalreporter.line("Only the gate ran. Give paths to run the project's own tests too.")
        return result
