"""One implementation's gate: from options to a plan of checks, and from their results to a report."""

import platform
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from adam_conformance.adapters.driver import describe_exception
from adam_conformance.adapters.implementation import Implementation
from adam_conformance.adapters.loading import dtype_names, load_implementation, load_legacy
from adam_conformance.adapters.subject import Subject
from adam_conformance.adapters.trouble import Trouble, trouble_in
from adam_conformance.checks import SMOKE_TEST, plan_checks
from adam_conformance.checks.suite import Check, Suite
from adam_conformance.judge import Failure, NotChecked
from adam_conformance.runner.deaths import Deaths
from adam_conformance.runner.flags import PYTHON_TIMEOUT
from adam_conformance.runner.heap import keep_freed_memory
from adam_conformance.runner.options import Options
from adam_conformance.runner.quiet import jax_traps, quietly
from adam_conformance.runner.results import Report, Result, Status
from adam_conformance.runner.waivers import apply_waivers, read_waivers
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.shrinker import ShrunkFailure
from adam_conformance.supervision.trail import DIAGNOSIS, LOADING, PACK, Place, Trail, heartbeat
from adam_oracle.clauses import SHOULD
from adam_oracle.dialects import has_maximum, parse_dialect
from adam_oracle.equations import Settings
from adam_oracle.errors import InputError
from adam_oracle.formats import FORMATS, format_named
from adam_oracle.precision import Precision

# Seconds beyond the timeout, since importing a framework is slower than any step.
_IMPORT_ALLOWANCE = 30.0


def _seed(options: Options) -> int | None:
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
    """Raises InputError for wrong usage. Everything that goes wrong later is a result.

    The implementation is only imported here. It first runs in a check, when the project's fixtures are in place.
    """

    def __init__(self, implementation: object, options: Options, trail: Trail | None = None, number: int = 0) -> None:
        self.options, self.seed = options, _seed(options)
        self.dialect = parse_dialect(options.dialect)
        self.waivers = read_waivers(options.path(options.waivers)) if options.waivers else []
        Settings(eps=options.fixed_eps or 0.0).validated()
        asked = None if options.dtypes is None else dtype_names(options.dtypes)
        keep_freed_memory()
        self._trail, self._number = trail or Trail(), number
        self._deaths = Deaths([death for death in self._trail.deaths if death.place.target == number])
        self._timeout = options.timeout or PYTHON_TIMEOUT
        self._results: dict[str, Result] = {}
        self._stopped: dict[str, str] = {}  # by dtype, why no more of its checks run
        self.legacy: Implementation | None = None
        self.implementation = Implementation.unusable(str(implementation), Trouble())
        try:
            if not self._deaths.at(LOADING):
                self._load(implementation)
            dtypes = asked or self.implementation.dtypes or self._default_dtypes()
            if self.legacy and not any(map(self.legacy.offers, dtypes)):
                raise InputError(f"{self.legacy.name} has none of the dtypes to test, {', '.join(dtypes)}")
            self.suites = [Suite(self._subject(name, self.seed)) for name in dtypes]
            for suite in self.suites:
                suite.subject.precisions = {each.subject.name: each.subject.precision for each in self.suites}
        except BaseException:
            self.close()
            raise
        self.plan: dict[str, tuple[Suite, list[Check]]] = {
            f"{suite.subject.name}/{id}": (suite, parts)
            for suite in self.suites
            for id, parts in plan_checks(suite).items()
        }

    def _load(self, implementation: object) -> None:
        with self._trail.at(Place(self._number, LOADING), self._timeout + _IMPORT_ALLOWANCE), quietly():
            heartbeat()
            try:
                self.implementation = load_implementation(implementation, self.options)
                if self.options.legacy is not None:
                    self.legacy = load_legacy(self.options.legacy, self.options)
            except (Exception, Trouble) as error:
                if not (isinstance(error, Trouble) or trouble_in(error)):
                    raise
                self.implementation.close()
                self.implementation = Implementation.unusable(str(implementation), _as_trouble(error))

    def _default_dtypes(self) -> tuple[str, ...]:
        """Codes and scales stand for float32 at best."""
        return ("float32",) if self._precision("float32").quantised else self.implementation.default_dtypes

    def _precision(self, dtype: str) -> Precision:
        own = Precision.uniform(format_named(dtype)).declared(self.implementation.precision)
        precision = replace(own.declared(self.options.precision), accumulate=self.options.accumulate or 1)
        if precision.quantised and (precision.owns_params or has_maximum(self.dialect) or self.options.ranks):
            raise InputError("quantised cannot be combined with master, compensated, AMSGrad or --adam-ranks")
        return precision

    def _subject(self, dtype: str, seed: int | None, depth_matters: bool = True) -> Subject:
        subject = Subject(
            self.implementation, self._precision(dtype), self.dialect, self.legacy, seed, self.options.fixed_eps
        )
        subject.quick = self.options.depth == "quick" and depth_matters
        subject.may_pack = not self._deaths
        subject.trail, subject.fatal = self._trail, self._deaths.checks
        return subject

    @property
    def ids(self) -> list[str]:
        return list(self.plan)

    def close(self) -> None:
        self.implementation.close()
        if self.legacy:
            self.legacy.close()

    @contextmanager
    def _running(self, place: str) -> Iterator[None]:
        timeout = None if self.implementation.keeps_time else self._timeout
        with self._trail.at(Place(self._number, place), timeout), self.implementation.surroundings(), quietly():
            yield

    def run(self, id: str) -> Result:
        """A check runs once. Asked again, as by a plugin that retries failures, it gives the same result."""
        if id not in self._results:
            try:
                self._results[id] = apply_waivers(self.waivers, self._first_run(id))
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # pytest-timeout's is no Exception
                self._stopped = dict.fromkeys((suite.subject.name for suite in self.suites), "after an error")
                self._results[id] = Result(id, Status.ERROR, str(_as_trouble(error)))
        return self._results[id]

    def _first_run(self, id: str) -> Result:
        (suite, parts), result = self.plan[id], Result(id, Status.PASSED)
        subject = suite.subject
        if settled := self._deaths.result(id, subject):
            return settled
        if subject.name in self._stopped:
            return Result(id, Status.NOT_RUN, self._stopped[subject.name])
        traps = [f"jax_{name} was turned off, since checks feed NaN and infinity on purpose." for name in jax_traps()]
        with self._running(id):
            if is_first := not subject.connected:
                try:
                    with self._trail.within(f"{subject.name}/{SMOKE_TEST.id}"):
                        subject.connect()
                except Failure as failure:  # one error, not hundreds
                    self._stopped[subject.name] = "the smoke test failed"
                    return Result(id, Status.FAILED, str(failure), evidence=replace(failure.evidence, broken=True))
            failures, reasons = [], []
            for check in parts:
                try:
                    subject.require_accepted(result.name)
                    check.run(suite, result)
                except NotChecked as reason:
                    reasons.append(reason)
                except Failure as failure:
                    failures.append(failure)
            failures, suite.flukes = failures + suite.flukes, []
            if failures:
                is_advice = result.clause in SHOULD and not self.options.strict
                result.status = Status.ADVISORY if is_advice else Status.FAILED
                _describe(suite, failures, result)
            elif reasons:
                result.status, result.message = Status.NOT_CHECKED, str(reasons[0])
                result.evidence.wants = reasons[0].wants
            elif result.inconclusive and not result.conclusive:
                result.status, result.message = Status.INCONCLUSIVE, "the bound is too wide to prove anything"
        result.evidence.worked_around |= bool(subject.refused)
        result.evidence.failed_pack, suite.failed_pack = suite.failed_pack, ""
        result.evidence.notes = subject.notes + traps if is_first else []
        return result

    def report(self, results: Sequence[Result], errors: Sequence[str] = ()) -> Report:
        """The verdict on the checks that were run, with a diagnosis if any failed."""
        # A death is reported even if its own check was not selected.
        fatal = [self.run(id) for id in self._deaths.ids(self.ids)]
        by_id = {result.id: result for result in (*fatal, *results)}
        ordered = [by_id[id] for id in self.ids if id in by_id]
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
            notes=list(dict.fromkeys([*self.implementation.notes, *(n for r in ordered for n in r.evidence.notes)])),
            planned=len(self.ids),
            results=[result for result in ordered if result.status not in (Status.ERROR, Status.NOT_RUN)],
            errors=list(dict.fromkeys(r.message for r in ordered if r.status == Status.ERROR)) or list(errors),
        )
        if not report.errors:
            report.problems = list(self._problems(report))
        if report.with_status(Status.FAILED):
            self._diagnose(report)
        elif any(result.status == Status.NOT_RUN for result in ordered) and not report.errors:
            report.problems.append("the implementation ended the process, so the other checks could not be run")
        elif report.ok and not report.with_status(Status.WAIVED):
            report.dialect = report.declared_dialect
        return report

    def _diagnose(self, report: Report) -> None:
        from adam_conformance.diagnosis import diagnose  # a passing run need not load it

        if death := self._deaths.at(DIAGNOSIS):
            report.problems.append(f"in a further run for the diagnosis, {death.how}")
        try:
            with self._running(DIAGNOSIS):
                may_run = not (self._deaths or report.errors)
                report.dialect, report.findings = diagnose(self.suites, report.results, may_run)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # the verdict and the failures must reach the user all the same
            report.problems.append(f"the diagnosis stopped: {_as_trouble(error)}")

    def _problems(self, report: Report) -> Iterator[str]:
        if unmatched := [waiver for waiver in self.waivers if not any(map(waiver.matches, self.plan))]:
            # One file serves every job, so a waiver may be meant for another dtype, depth or number of ranks.
            possible = [f"{name}/{id}" for name in FORMATS for id in self._possible_checks(name)]
            for waiver in unmatched:
                if not any(map(waiver.matches, possible)):
                    yield f"the waiver {waiver.pattern!r} ({waiver.place}) matches no check"
        if (death := self._deaths.at(PACK)) and not self._deaths.checks:
            yield f"while several scenarios were played at once, {death.how}"
        if not report.results:
            yield "no check was run"
        elif not report.with_status(Status.FAILED):
            proven = {result.dtype for result in report.results if result.is_proof}
            if len(report.results) == report.planned:
                yield from (f"no check of {dtype} was conclusive" for dtype in report.precisions if dtype not in proven)
                yield from self._unexplained_packs(report)
            elif not proven:
                yield "none of the selected checks was conclusive"

    def _unexplained_packs(self, report: Report) -> Iterator[str]:
        for suite in self.suites:
            results = [result for result in report.results if result.dtype == suite.subject.name]
            failure = next((result.evidence.failed_pack for result in results if result.evidence.failed_pack), "")
            if failure and not any(
                r.status == Status.WAIVED or (r.status == Status.ADVISORY and r.name in suite.case_ids) for r in results
            ):
                yield (
                    f"in {suite.subject.name}, a run of several cases at once failed, though each is right alone. "
                    f"Look for a race, or for a fault that needs many groups or tensors. {failure}"
                )

    def _possible_checks(self, dtype: str) -> Iterator[str]:
        yield from Owner
        for seed in (None, 0):
            yield from plan_checks(Suite(self._subject(dtype, seed, depth_matters=False)))


def _as_trouble(error: BaseException) -> Trouble:
    if isinstance(error, Trouble):
        return error
    if kind := trouble_in(error):
        return Trouble(f"{kind}: {describe_exception(error)}")
    return Trouble(f"a fault of the suite's own: {describe_exception(error, ours_too=True)}")
