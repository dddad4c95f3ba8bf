"""A run of several targets, under pytest or the command line: their gates, their verdicts and the reports."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from adam_conformance.adapters.implementation import Implementation
from adam_conformance.adapters.trouble import Trouble
from adam_conformance.reports import check_destination, write_report
from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options
from adam_conformance.runner.targets import Target
from adam_conformance.runner.verdicts import ExitStatus, Verdicts
from adam_conformance.supervision.trail import Trail
from adam_oracle.errors import InputError


class Run:
    def __init__(self, targets: Sequence[Target], destinations: Sequence[Path], trail: Trail) -> None:
        self.targets, self.destinations, self.trail = list(targets), destinations, trail
        self._gates: dict[int, Gate] = {}
        self._misdeclared: set[str] = set()
        for destination in destinations:
            check_destination(destination)

    def gate(self, number: int) -> Gate:
        """Wrong usage of a declared target waits for its first check, so that it cannot stop a run without it."""
        if number not in self._gates:
            target = self.targets[number]
            try:
                self._gates[number] = Gate(target.impl, target.options, self.trail, number)
            except InputError as error:
                if not target.declared:
                    raise
                self._misdeclared.add(target.name)
                self._gates[number] = Gate(Implementation.unusable(target.impl, Trouble(str(error))), Options())
        return self._gates[number]

    def seeds(self) -> list[int | None]:
        """Only a deep target has one, so only that is loaded."""
        return [self.gate(n).seed if t.options.depth == "deep" else t.options.seed for n, t in enumerate(self.targets)]

    def reseed(self, seeds: Sequence[int | None]) -> None:
        """So that all processes of one run search alike."""
        pairs = zip(self.targets, seeds, strict=True)
        self.targets = [target._replace(options=replace(target.options, seed=seed)) for target, seed in pairs]

    def close(self) -> None:
        for gate in self._gates.values():
            gate.close()

    def finish(self, verdicts: Verdicts) -> ExitStatus:
        """Write the reports. One that cannot be written is an error, which the others then show."""
        writable = list(self.destinations) if verdicts.reports else []
        while failed := _write_all(verdicts, writable):
            writable.remove(failed)
        wrong_usage = any(verdicts.reports[name].errors for name in self._misdeclared & verdicts.reports.keys())
        return ExitStatus.WRONG_USAGE if wrong_usage else verdicts.exit_status


def _write_all(verdicts: Verdicts, destinations: Sequence[Path]) -> Path | None:
    """The first that cannot be written."""
    for destination in destinations:
        try:
            write_report(verdicts, destination)
        except OSError as error:
            for report in verdicts.reports.values():
                report.errors.append(f"cannot write the report {destination}: {error}")
            return destination
    return None
