"""The runner: from options to a plan of checks, and from their results to a report."""

import platform
import secrets
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np

from adam_conformance.adapters.loading import dtype_names, load_implementation, load_legacy
from adam_conformance.adapters.subject import Subject
from adam_conformance.checks import SMOKE_TEST, plan_checks
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.judge import Failure, NotChecked
from adam_conformance.runner.heap import keep_freed_memory
from adam_conformance.runner.options import Options
from adam_conformance.runner.results import Report, Result, Status
from adam_conformance.runner.waivers import apply_waivers, read_waivers
from adam_conformance.scenarios.shrinker import ShrunkFailure
from adam_oracle.clauses import SHOULD
from adam_oracle.dialects import parse_dialect
from adam_oracle.equations import Settings
from adam_oracle.errors import InputError
from adam_oracle.formats import format_named
from adam_oracle.precision import Precision

DEFAULT_DTYPES = ("float32", "float64")


@contextmanager
def _quietly() -> Iterator[None]:
    """Checks feed NaN and overflow on purpose, and `-W error` must not turn that into a crash."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _seed(options: Options) -> int | None:
    if options.depth not in ("default", "deep"):
        raise InputError(f"unknown depth {options.depth!r}; the valid ones are default and deep")
    if options.depth == "deep":
        return secrets.randbelow(2**32) if options.seed is None else options.seed
    if options.seed is not None:
        raise InputError("a seed needs --adam-depth=deep: the default search is the same in every run")
    return None


def _describe(suite: Suite, failures: list[Failure], result: Result) -> None:
    """The first failure of a check's parts, with the cause that any of them has isolated."""
    first = failures[0]
    result.message, result.evidence = str(first), first.evidence
    if any(isinstance(failure, ShrunkFailure) or failure.smaller_runs for failure in failures):
        from adam_conformance.diagnosis import describe  # a passing run need not load it

        describe(suite, failures, result)


class Gate:
    """Raises InputError for wrong usage. Everything that goes wrong later is a result."""

    def __init__(self, implementation: object, options: Options) -> None:
        self.options, self.seed = options, _seed(options)
        self.dialect = parse_dialect(options.dialect)
        self.waivers = read_waivers(Path(options.waivers)) if options.waivers else []
        Settings(eps=options.fixed_eps or 0.0).validated()
        asked = None if options.dtypes is None else dtype_names(options.dtypes)
        keep_freed_memory()
        self.legacy = None
        self.plan: dict[str, tuple[Suite, list[Check]]] = {}
        self._broken: list[Result] = []
        with _quietly():
            self.implementation = load_implementation(implementation, options)
            try:
                self.legacy = None if options.legacy is None else load_legacy(options.legacy, options)
                dtypes = asked or self.implementation.dtypes or DEFAULT_DTYPES
                if self.legacy and not any(map(self.legacy.offers, dtypes)):
                    raise InputError(f"{self.legacy.name} has none of the dtypes to test, {', '.join(dtypes)}")
                self.suites = [self._suite(name) for name in dtypes]
            except BaseException:
                self.close()
                raise

    def _suite(self, dtype: str) -> Suite:
        precision = Precision.uniform(format_named(dtype)).declared(self.implementation.precision)
        declared = precision.declared(self.options.precision)
        subject = Subject(self.implementation, declared, self.dialect, self.legacy, self.seed, self.options.fixed_eps)
        try:
            subject.connect()
        except Failure as failure:
            # One error, not hundreds: nothing else is planned for this dtype.
            failure.evidence.broken = True
            self._broken.append(
                Result(f"{dtype}/{SMOKE_TEST.id}", Status.FAILED, str(failure), evidence=failure.evidence)
            )
            return Suite(subject)
        suite = Suite(subject)
        self.plan |= {f"{dtype}/{id}": (suite, parts) for id, parts in plan_checks(suite).items()}
        return suite

    @property
    def ids(self) -> list[str]:
        return [*(result.id for result in self._broken), *self.plan]

    def close(self) -> None:
        self.implementation.close()
        if self.legacy:
            self.legacy.close()

    def run(self, id: str) -> Result:
        if id not in self.plan:
            return next(result for result in self._broken if result.id == id)
        (suite, parts), result = self.plan[id], Result(id, Status.PASSED)
        with _quietly():
            failures, reasons = [], []
            for check in parts:
                try:
                    check.run(suite, result)
                except NotChecked as reason:
                    reasons.append(str(reason))
                except Failure as failure:
                    failures.append(failure)
            if failures:
                result.status = (
                    Status.ADVISORY if result.clause in SHOULD and not self.options.strict else Status.FAILED
                )
                _describe(suite, failures, result)
            elif reasons:
                result.status, result.message = Status.NOT_CHECKED, reasons[0]
            elif result.inconclusive and not result.conclusive:
                result.status, result.message = Status.INCONCLUSIVE, "the bound is too wide to prove anything"
        return apply_waivers(self.waivers, result)

    def report(self, results: list[Result]) -> Report:
        """The verdict on the checks that were run, with a diagnosis if any failed."""
        by_id = {result.id: result for result in (*self._broken, *results)}
        versions = {"python": platform.python_version(), "adam-conformance": version("adam-conformance")}
        report = Report(
            implementation=self.implementation.label,
            versions=self.implementation.versions | {"numpy": np.__version__} | versions,
            precisions={s.subject.name: s.subject.precision.words for s in self.suites},
            declared_dialect=sorted(self.dialect),
            fixed_eps=self.options.fixed_eps,
            depth=self.options.depth,
            seed=self.seed,
            strict=self.options.strict,
            notes=list(dict.fromkeys([*self.implementation.notes, *(n for s in self.suites for n in s.subject.notes)])),
            planned=len(self.ids),
            results=[by_id[id] for id in self.ids if id in by_id],
        )
        report.problems = list(self._problems(report))
        if report.with_status(Status.FAILED):
            from adam_conformance.diagnosis import diagnose  # a passing run need not load it

            with _quietly():
                try:
                    report.dialect, report.findings = diagnose(self.suites, report.results)
                except Exception as error:  # the verdict and the failures must reach the user all the same
                    report.problems.append(f"the diagnosis stopped on a fault of the suite's own, {error!r}")
        elif report.ok and not report.with_status(Status.WAIVED):
            report.dialect = report.declared_dialect
        return report

    def _problems(self, report: Report) -> Iterator[str]:
        if not self._broken:
            for waiver in self.waivers:
                if not any(map(waiver.matches, self.plan)):
                    yield f"the waiver {waiver.pattern!r} ({waiver.place}) matches no check"
        if not report.results:
            yield "no check was run"
        elif not report.with_status(Status.FAILED):
            proven = {result.dtype for result in report.results if result.is_proof}
            if len(report.results) == report.planned:
                yield from (f"no check of {dtype} was conclusive" for dtype in report.precisions if dtype not in proven)
            elif not proven:
                yield "none of the selected checks was conclusive"
