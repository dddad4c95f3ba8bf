"""The records that a run returns. pytest and the reports only show them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from adam_oracle.clauses import SHOULD

Status = Literal["passed", "failed", "waived", "advisory", "inconclusive", "not checked"]
Verdict = Literal["conforms", "partial", "fails"]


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
    evidence: dict[str, Any] = field(default_factory=dict)  # for the diagnosis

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
        return self.status == "passed" and self.conclusive > 0 and self.clause not in SHOULD


@dataclass
class Finding:
    """One cause of failure: a dialect, a known fault or a pattern."""

    id: str
    summary: str
    advice: str = ""
    example: str = ""
    dtypes: list[str] = field(default_factory=list)


@dataclass
class Report:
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
    dialect: list[str] | None = None  # the switches that explain the outputs; None if none do
    findings: list[Finding] = field(default_factory=list)

    def with_status(self, *statuses: Status) -> list[Result]:
        return [result for result in self.results if result.status in statuses]

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(result.status for result in self.results))

    @property
    def verdict(self) -> Verdict:
        if self.problems or self.with_status("failed"):
            return "fails"
        narrowed = len(self.results) < self.planned or self.with_status("waived") or self.fixed_eps is not None
        return "partial" if narrowed else "conforms"

    @property
    def ok(self) -> bool:
        """Whether the gate lets this through. `verdict` tells a partial run from a whole one."""
        return self.verdict != "fails"

    def __bool__(self) -> bool:
        """So that `assert check(...)` cannot pass by accident."""
        return self.ok

    @property
    def faults(self) -> list[str]:
        return [f"{finding.id}: {finding.summary}" for finding in self.findings if finding.id != "dialect"]

    @property
    def accuracy(self) -> dict[str, float]:
        """By dtype, the largest relative error of a bare update, in units of roundoff."""
        worst: dict[str, float] = {}
        for result in self.results:
            for _, _, error, _ in result.samples:
                worst[result.dtype] = max(error, worst.get(result.dtype, 0.0))
        return worst
