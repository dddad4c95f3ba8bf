"""Play all the scenarios, and blame each failure on one check."""

from collections import defaultdict

from adam_conformance.adapters.subject import WIDTH, Subject
from adam_conformance.judge import Blocked, Crash, Failure, Hang, NotChecked, difference
from adam_conformance.runner.results import Finding, Result
from adam_conformance.scenarios import covering
from adam_conformance.scenarios.condition import without
from adam_conformance.scenarios.conditions import CONDITIONS, may_be_refused
from adam_conformance.scenarios.covering import Covering
from adam_conformance.scenarios.interpreter import Interpreter, Playback
from adam_conformance.scenarios.model import DECAY, Scenario, Tensor, is_playable, of_tensors
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.shrinker import ShrunkFailure, shrink
from adam_conformance.scenarios.sweeps import TALL, sweeps

NOT_REPEATABLE = Finding(
    "not-repeatable",
    "two new optimizers give different results for the same run",
    "Look for state that outlives its optimizer, memory that is not initialised, or randomness.",
)
_MOST_SHRUNK = 20
_WITH_TAIL = of_tensors(Tensor((WIDTH,)))


class Survey:
    """It runs whole, in a fixed order, so no verdict depends on which checks were selected."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.interpreter = subject, Interpreter(subject)
        self.failures: dict[Owner, Failure] = {}
        self._counts: dict[Owner, list[tuple[int, int]]] = defaultdict(list)
        self._left_out = [condition for condition in CONDITIONS if subject.unmet(*condition.needs)]
        self._exact = not subject.precision.stochastic
        self._blamed = 0
        self.stopped_by: Owner | None = None

    def run(self) -> "Survey":
        self._compare_runs()
        self._examine(Scenario(), Owner.PLAIN)
        if self.failures.keys() - {Owner.REPEATABLE} and self.interpreter.failure(self._possible(Scenario())[0]):
            if Owner.PLAIN in self.failures and not self.interpreter.failure(self._possible(_WITH_TAIL)[0]):
                self.failures[self._planned(Owner.TAILS)] = self.failures.pop(Owner.PLAIN)
            self.stopped_by = next(iter(self.failures))
        for owner, scenario in sweeps(self.subject.samples_shapes):
            if not self._unmet(owner):
                self._examine(scenario, owner)
        sets = [Covering.ONE_LIST if self.subject.samples_shapes else Covering.DEFAULT]
        for scenario in (s for name in sets + [Covering.DEEP] * self.subject.deep for s in covering.load(name)):
            self._examine(scenario, Owner.PLAIN)
        return self

    def report(self, owner: Owner, result: Result) -> None:
        """Raise this check's failure, or count what its own scenarios proved."""
        if owner in self.failures:
            raise self.failures[owner]
        result.evidence.worked_around = any(failed.rank < owner.rank for failed in self.failures)
        for conclusive, judged in self._counts[owner]:
            result.count(conclusive, judged)

    def require_met(self, owner: Owner) -> None:
        """For a check that consists of its scenarios alone."""
        if self._counts[owner] or owner in self.failures:
            return
        if reason := self._unmet(owner):
            raise NotChecked(reason)
        earlier = [failed for failed in self.failures if failed.rank < owner.rank]
        raise Blocked(self.stopped_by or max(earlier or self.failures, key=lambda failed: failed.rank))

    def require_running(self) -> None:
        if self.stopped_by:
            raise Blocked(self.stopped_by)

    def pass_blame(self, first: Owner, last: Owner) -> None:
        """For a check outside the survey that has the conditions of these checks, and of those between them."""
        for failed in self.failures:
            if first.rank <= failed.rank <= last.rank or (failed is Owner.SAMPLE and last.clause == failed.clause):
                raise Blocked(failed)

    def play(self, scenario: Scenario, result: Result, shrinking: bool = False) -> None:
        """One more scenario, without the conditions that are known to fail. A failure is the caller's own."""
        self.require_running()
        result.evidence.worked_around = any(failed.rank <= Owner.SAMPLE.rank for failed in self.failures)
        for part in self._possible(scenario):
            try:
                playback = self.interpreter.play(part)
            except Failure as failure:
                raise (shrink(self.interpreter, part, failure) if shrinking else failure) from None
            result.count(playback.conclusive, playback.judged)

    def _planned(self, owner: Owner) -> Owner:
        return owner if owner.is_planned(self.subject.samples_shapes) else Owner.SAMPLE

    def _unmet(self, owner: Owner) -> str:
        """Why the subject can meet none of this check's conditions, or nothing."""
        reasons = [self.subject.unmet(*c.needs) for c in CONDITIONS if c.owner is owner and c.needs]
        return reasons[0] if reasons and all(reasons) else ""

    def _possible(self, scenario: Scenario) -> list[Scenario]:
        """Without what the adapter cannot do, and without what has been seen to fail."""
        parts = without(scenario if self._exact else scenario._replace(judges_bits=False), self._left_out)
        return [part for part in parts if is_playable(part)] if self._left_out else parts

    def _examine(self, scenario: Scenario, owner: Owner) -> None:
        for part in [] if self.stopped_by else self._possible(scenario):
            try:
                self._count(owner, part, self.interpreter.play(part))
            except Failure as failure:
                if type(failure) is Crash and may_be_refused(part):
                    continue
                if self._blame(part, failure, owner):
                    self._examine(scenario, owner)
                    return

    def _count(self, owner: Owner, scenario: Scenario, playback: Playback) -> None:
        own = [condition for condition in CONDITIONS if condition.owner is owner] if self._left_out else []
        if owner in (Owner.PLAIN, Owner.SAMPLE) or not own or any(condition.is_in(scenario) for condition in own):
            self._counts[owner].append((playback.conclusive, playback.judged))

    def _blame(self, scenario: Scenario, failure: Failure, sweep: Owner) -> bool:
        """Whether a check was blamed that had not been, so that there is something new to work round."""
        # A failure that cannot be placed is its sweep's, but must not be forgiven as an advisory.
        sweep = Owner.BESIDE_ABSENT if sweep is Owner.ABSENT else sweep
        self._blamed += 1
        if isinstance(failure, Hang) or self._blamed > _MOST_SHRUNK:
            self.failures.setdefault(sweep, ShrunkFailure(scenario, failure))
            if isinstance(failure, Hang) and failure.evidence.broken:
                self.stopped_by = sweep
            return False
        shrunk = shrink(self.interpreter, scenario, failure)
        if shrunk.conditions is not None and not self.interpreter.failure(shrunk.scenario):
            self.failures.setdefault(
                Owner.REPEATABLE, Failure(f"{failure}\n  Played again, it passed.", NOT_REPEATABLE)
            )
            return False
        owner = shrunk.owner if shrunk.conditions else sweep
        self.failures.setdefault(self._planned(owner), shrunk)
        left_out = [c for c in CONDITIONS if c in self._left_out or c.owner is owner]
        is_new, self._left_out = len(left_out) > len(self._left_out), left_out
        return is_new

    def _compare_runs(self) -> None:
        """If results come and go, no control means anything."""
        if not self._exact:
            return
        (scenario,) = self._possible(of_tensors(Tensor(), Tensor(TALL), decay=DECAY))
        try:
            first, *others = (self.interpreter.play(scenario, judging=False).results for _ in range(3))
        except Failure:
            return  # the sweeps have these tensors too, and will say whose crash it is
        self._counts[Owner.REPEATABLE].append((0, 0))
        for other in others:
            if how := difference(first, other, ("first run", "later run")):
                self.failures[Owner.REPEATABLE] = Failure(f"In the same run twice, {how}", NOT_REPEATABLE)
                self._exact = False
                self.stopped_by = (
                    Owner.REPEATABLE if self.interpreter.failure(scenario._replace(judges_state=False)) else None
                )
                return
