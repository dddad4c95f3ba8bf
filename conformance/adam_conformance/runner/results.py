"""The records that a run returns. pytest and the reports only show them."""

import json
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from adam_oracle.clauses import SHOULD

# The ids of two findings that the reports word in their own way.
DIALECT, BROKEN_ADAPTER = "dialect", "broken-adapter"


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    WAIVED = "waived"
    ADVISORY = "advisory"
    INCONCLUSIVE = "inconclusive"
    NOT_CHECKED = "not checked"
    # These two end up in no report's results.
    ERROR = "error"
    NOT_RUN = "not run"


class Verdict(StrEnum):
    """From the best to the worst."""

    CONFORMS = "conforms"
    PARTIAL = "partial"
    ERROR = "error"  # trouble with the machine or the set-up, which says nothing of the implementation
    FAILS = "fails"


@dataclass
class Finding:
    """One cause of failure: a dialect, a known fault or a set of conditions."""

    id: str
    summary: str
    advice: str = ""
    example: str = ""
    dtypes: list[str] = field(default_factory=list)


class CodeBook(NamedTuple):
    moment: str
    codes: list[float]  # as shares of the block's scale
    errors: list[list[float]]  # log₁₀ of such a share, and the worst relative error near it


@dataclass
class Evidence:
    """What the diagnosis and the summary need to know of a result, beyond its message."""

    cause: Finding | None = None  # confirmed by the check itself
    crash: str = ""
    refusal: bool = False  # the crash was raised on purpose
    broken: bool = False  # the adapter does not keep to the interface
    stale_waiver: str = ""  # where the waiver of a passing check stands
    worked_around: bool = False  # it passed only without the conditions of a related failure
    step: int = 0  # the first that was seen to be wrong
    right_at: int = 0  # the last before it that was seen to be right
    narrowly: bool = False
    one_element: bool = False  # the reproducer needs no more
    wants: list[str] = field(default_factory=list)  # the abilities or options without which it is not checked
    failed_pack: str = ""  # how a run that several checks shared went wrong
    notes: list[str] = field(default_factory=list)  # for the report, from the process that ran the implementation


@dataclass
class Result:
    id: str  # dtype/clause/name
    status: Status
    message: str = ""
    reproducer: str = ""
    conclusive: int = 0  # element-steps whose interval was narrow enough to prove something
    inconclusive: int = 0
    share_of_bound: float = 0.0  # the largest error, over its bound
    samples: list[list[float]] = field(default_factory=list)  # step, |g|, error in u, bound in u
    books: list[CodeBook] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)

    @property
    def dtype(self) -> str:
        return self.id.split("/")[0]

    @property
    def clause(self) -> str:
        return self.id.split("/")[1]

    @property
    def name(self) -> str:
        """The id without its dtype."""
        return self.id.partition("/")[2]

    @property
    def is_proof(self) -> bool:
        return self.status == Status.PASSED and self.conclusive > 0 and self.clause not in SHOULD

    def count(self, conclusive: int, judged: int) -> None:
        self.conclusive += conclusive
        self.inconclusive += judged - conclusive

    def encoded(self) -> str:
        """As text, which can pass from one process to another."""
        return json.dumps(vars(self), default=vars)

    @staticmethod
    def decoded(text: str) -> "Result":
        fields = json.loads(text)
        evidence = fields.pop("evidence")
        fields["books"] = [CodeBook(*book) for book in fields["books"]]
        evidence["cause"] = evidence["cause"] and Finding(**evidence["cause"])
        return Result(**fields | {"status": Status(fields["status"])}, evidence=Evidence(**evidence))


@dataclass
class Report:
    """One implementation's verdict, with each check's result and the diagnosis. It is true if the gate passed."""

    implementation: str
    versions: dict[str, str]
    precisions: dict[str, list[str]]  # by dtype, what was declared beyond it
    declared_dialect: list[str]
    fixed_eps: float | None
    depth: str
    seed: int | None
    strict: bool
    notes: list[str]
    planned: int
    results: list[Result]
    problems: list[str] = field(default_factory=list)  # reasons to fail that belong to no one check
    errors: list[str] = field(default_factory=list)  # why the run could not be finished
    dialect: list[str] | None = None  # the switches that explain the outputs; None if none do
    findings: list[Finding] = field(default_factory=list)

    def with_status(self, *statuses: Status) -> list[Result]:
        return [result for result in self.results if result.status in statuses]

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(result.status.value for result in self.results))

    @property
    def verdict(self) -> Verdict:
        if self.problems or self.with_status(Status.FAILED):
            return Verdict.FAILS
        if self.errors:
            return Verdict.ERROR
        narrowed = len(self.results) < self.planned or self.with_status(Status.WAIVED) or self.fixed_eps is not None
        return Verdict.PARTIAL if narrowed or self.depth == "quick" else Verdict.CONFORMS

    @property
    def ok(self) -> bool:
        """Whether the gate lets this through. `verdict` tells a partial run from a whole one."""
        return self.verdict in (Verdict.CONFORMS, Verdict.PARTIAL)

    def __bool__(self) -> bool:
        """So that `assert check(...)` cannot pass by accident."""
        return self.ok

    @property
    def faults(self) -> list[str]:
        return [f"{finding.id}: {finding.summary}" for finding in self.findings if finding.id != DIALECT]

    @property
    def accuracy(self) -> dict[str, float]:
        """By dtype, the largest relative error of a bare update, in units of roundoff."""
        worst: dict[str, float] = {}
        for result in self.results:
            for _, _, error, _ in result.samples:
                worst[result.dtype] = max(error, worst.get(result.dtype, 0.0))
        return worst
