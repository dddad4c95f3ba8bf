"""The reports of a run's targets, and the one verdict on them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from adam_conformance.runner.results import Report, Verdict
from adam_conformance.runner.targets import Target


class ExitStatus(IntEnum):
    """As pytest numbers them."""

    OK = 0
    FAILS = 1
    ERROR = 3
    WRONG_USAGE = 4


@dataclass
class Verdicts:
    targets: Sequence[Target]
    reports: dict[str, Report]  # by name, but for the targets that the selection left out

    @property
    def only(self) -> Report | None:
        """The report of a run that has one target."""
        return next(iter(self.reports.values()), None) if len(self.targets) == 1 else None

    @property
    def left_out(self) -> list[str]:
        return [target.name for target in self.targets if target.name not in self.reports]

    @property
    def verdict(self) -> Verdict:
        """The worst of them."""
        each = {report.verdict for report in self.reports.values()} | ({Verdict.PARTIAL} if self.left_out else set())
        return max(each, key=list(Verdict).index)

    @property
    def ok(self) -> bool:
        return all(self.reports.values())

    @property
    def exit_status(self) -> ExitStatus:
        return {Verdict.FAILS: ExitStatus.FAILS, Verdict.ERROR: ExitStatus.ERROR}.get(self.verdict, ExitStatus.OK)
