"""What it means for a gate that its implementation has ended earlier processes."""

from collections.abc import Iterator, Sequence

from adam_conformance.adapters.driver import is_theirs
from adam_conformance.adapters.subject import Subject
from adam_conformance.checks import SMOKE_TEST
from adam_conformance.runner.results import Evidence, Finding, Result, Status
from adam_conformance.scenarios.model import scenario_lines
from adam_conformance.scenarios.survey import scenarios_of
from adam_conformance.supervision.trail import DIAGNOSIS, LOADING, MOST_DEATHS, PACK, Death

_ADVICE = "Run that check with -s to see what it prints, or with check() under a debugger."


class Deaths:
    def __init__(self, deaths: Sequence[Death]) -> None:
        self._deaths = deaths
        self._fatal = [death for death in deaths if death.place.check not in (DIAGNOSIS, PACK)]
        # The checks, without their dtype, that must not be run again.
        self.checks = frozenset(death.place.check.partition("/")[2] or SMOKE_TEST.id for death in self._fatal)
        self._given_up = (
            len(self._fatal) >= MOST_DEATHS or SMOKE_TEST.id in self.checks or any(d.killed for d in self._fatal)
        )

    def __bool__(self) -> bool:
        return bool(self._deaths)

    def at(self, check: str) -> Death | None:
        return next((death for death in self._deaths if death.place.check == check), None)

    def ids(self, planned: Sequence[str]) -> Iterator[str]:
        for death in self._fatal:
            yield planned[0] if death.place.check == LOADING else death.place.check

    def result(self, id: str, subject: Subject) -> Result | None:
        """The result of a check that must not be run."""
        name = id.partition("/")[2]
        if death := self.at(id) or (name == SMOKE_TEST.id and self.at(LOADING)):
            return self._fatal_result(id, death, subject)
        if self._given_up:
            return Result(id, Status.NOT_RUN, "the implementation has ended the process")
        if name in self.checks:
            return Result(id, Status.NOT_CHECKED, "it has ended the process in another dtype")
        return None

    def _fatal_result(self, id: str, death: Death, subject: Subject) -> Result:
        where = "while it was imported" if death.place.check == LOADING else f"in {id}"
        if death.killed:
            return Result(id, Status.ERROR, f"the process was killed {where}, as happens when it is out of memory")
        lines = [death.how]
        lines += [f"  at {file}:{line}, in {name}" for file, line, name in death.frames if is_theirs(file)][:1]
        if 0 <= death.place.scenario < len(scenarios := scenarios_of(subject)):
            lines += scenario_lines(scenarios[death.place.scenario][1])
        cause = Finding("crash", f"{where}, {death.how}", _ADVICE)
        evidence = Evidence(cause=cause, crash=death.how, broken=self._given_up)
        return Result(id, Status.FAILED, "\n".join(lines), evidence=evidence)
