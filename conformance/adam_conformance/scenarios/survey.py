"""Play all the scenarios, and blame each failure on one check."""

from collections import defaultdict
from contextlib import AbstractContextManager

from adam_conformance.adapter import Ability
from adam_conformance.adapters.needs import Need
from adam_conformance.adapters.subject import WIDTH, Subject
from adam_conformance.judge import Blocked, Crash, Failure, Hang, NotChecked, difference
from adam_conformance.runner.results import Finding, Result
from adam_conformance.scenarios import covering
from adam_conformance.scenarios.condition import without
from adam_conformance.scenarios.conditions import CONDITIONS, may_be_refused
from adam_conformance.scenarios.covering import Covering
from adam_conformance.scenarios.interpreter import Interpreter
from adam_conformance.scenarios.model import DECAY, Scenario, Tensor, is_playable, of_tensors
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.packing import Pack, packs
from adam_conformance.scenarios.shrinker import ShrunkFailure, shrink
from adam_conformance.scenarios.sweeps import TALL, Sweep, sweeps
from adam_conformance.scenarios.training_conditions import REFUSABLE
from adam_conformance.scenarios.training_sweeps import training_sweeps
from adam_conformance.supervision.trail import PACK

NOT_REPEATABLE = Finding(
    "not-repeatable",
    "two new optimizers give different results for the same run",
    "Look for state that outlives its optimizer, memory that is not initialised, or randomness.",
)
_MOST_SHRUNK, _MOST_SHRUNK_QUICKLY = 20, 2
_OWN = {owner: [condition for condition in CONDITIONS if condition.owner is owner] for owner in Owner}
_NEEDS = {owner: [condition.needs for condition in own if condition.needs] for owner, own in _OWN.items()}
_WITH_TAIL = of_tensors(Tensor((WIDTH,)))


def scenarios_of(subject: Subject) -> list[Sweep]:
    """All that the survey plays, each with the check that it is played for."""
    if subject.quick:
        from adam_conformance.scenarios.quick import quick_sweeps

        return list(quick_sweeps(subject.samples_shapes))
    sets = [Covering.ONE_LIST if subject.samples_shapes else Covering.DEFAULT] + [Covering.DEEP] * subject.deep
    covered = ((Owner.PLAIN, scenario) for name in sets for scenario in covering.load(name))
    scenarios = [*sweeps(subject.samples_shapes), *training_sweeps(subject), *covered]
    if subject.quantisation:  # last, since their shapes are known only once the implementation has run
        from adam_conformance.scenarios.quantised_sweeps import quantised_sweeps

        scenarios += quantised_sweeps(subject.quantisation)
    return scenarios


def applies(owner: Owner, subject: Subject) -> bool:
    """Whether the implementation's kind and options leave any way to meet this check's conditions."""
    inapplicable = subject.implementation.inapplicable | (set() if subject.precision.quantised else {Ability.QUANTISED})
    return not _NEEDS[owner] or any(inapplicable.isdisjoint(needs) for needs in _NEEDS[owner])


class Survey:
    """It runs whole, in a fixed order, so no verdict depends on which checks were selected."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.interpreter = subject, Interpreter(subject)
        self.failures: dict[Owner, Failure] = {}
        self._excused: dict[Owner, str] = {}  # why each is not checked, though its scenarios do not pass
        self._counts: dict[Owner, list[tuple[int, int]]] = defaultdict(list)
        self._left_out = [condition for condition in CONDITIONS if subject.unmet(*condition.needs)]
        self._exact = subject.is_repeatable
        self._blamed = 0
        self._passed: dict[Scenario, tuple[int, int]] = {}
        self.stopped_by: Owner | None = None

    def run(self) -> "Survey":
        for owner in (owner for owner in Owner if owner in self.subject.fatal):
            self.failures[owner] = Crash("it has ended the process")
            self._left_out += [c for c in CONDITIONS if self._planned(c.owner) is owner and c not in self._left_out]
        if fatal := [owner for owner in (Owner.PLAIN, Owner.REPEATABLE) if owner in self.failures]:
            self.stopped_by = fatal[0]
            return self
        if not self.subject.quick:
            with self._playing(Owner.PLAIN):
                self._examine_the_plainest()
        numbered = list(enumerate(scenarios_of(self.subject)))
        is_packed = self.subject.packs and not (self.subject.samples_shapes or self.subject.quick)
        for pack in packs(numbered) if is_packed else (Pack([member]) for member in numbered):
            due = [(number, sweep) for number, sweep in pack.members if self._is_due(sweep[0])]
            if len(due) < 2 or self.failures or self._excused:
                self._play_each(due)
            else:
                self._play_as_one(Pack(due))
        return self

    def _play_each(self, numbered: list[tuple[int, Sweep]]) -> None:
        for number, (owner, scenario) in numbered:
            with self._playing(owner, number):
                self._examine(scenario, owner)

    def _is_due(self, owner: Owner) -> bool:
        can_meet = not self._unmet(owner) or owner is Owner.QUANTISER  # whose sweeps judge θ too
        return can_meet and self._planned(owner) not in self.subject.fatal

    def _play_as_one(self, pack: Pack) -> None:
        counts = []
        for part in self._possible(pack.scenario):
            try:
                with self.subject.trail.within(PACK):
                    counts.append(self._played(part))
            except Failure as failure:
                self._play_each(pack.members)  # also after a refusal: another member may be taken, and misread
                is_refused = failure.evidence.refusal or (type(failure) is Crash and may_be_refused(part))
                if not (self.failures or self._excused or is_refused):
                    _, (first, _) = pack.members[0]
                    with self._playing(first):
                        self._blame(part, failure, first)
                return
        for number, (_, (owner, _)) in enumerate(pack.members):  # each check gets an equal share of the proof
            share = len(pack.members)
            self._counts[owner] += [
                ((proved + number) // share, (judged + number) // share) for proved, judged in counts
            ]

    def _played(self, scenario: Scenario) -> tuple[int, int]:
        """The conclusive results, and all that were judged. Several checks may have the same scenario."""
        if scenario not in self._passed:
            playback = self.interpreter.play(scenario)
            self._passed[scenario] = playback.conclusive, playback.judged
        return self._passed[scenario]

    def _playing(self, owner: Owner, number: int = -1) -> AbstractContextManager[None]:
        # A death cannot be shrunk, and must not be forgiven as an advisory.
        owner = Owner.BESIDE_ABSENT if owner is Owner.ABSENT else self._planned(owner)
        return self.subject.trail.within(f"{self.subject.name}/{owner}", number)

    def _examine_the_plainest(self) -> None:
        self._compare_runs()
        self._examine(Scenario(), Owner.PLAIN)
        if self.failures.keys() - {Owner.REPEATABLE} and self.interpreter.failure(self._possible(Scenario())[0]):
            if Owner.PLAIN in self.failures and not self.interpreter.failure(self._possible(_WITH_TAIL)[0]):
                self.failures[self._planned(Owner.TAILS)] = self.failures.pop(Owner.PLAIN)
            self.stopped_by = next(iter(self.failures))

    def report(self, owner: Owner, result: Result) -> None:
        """Raise this check's failure, or count what its own scenarios proved."""
        if owner in self.failures:
            raise self.failures[owner]
        result.evidence.worked_around = any(failed.rank < owner.rank for failed in self.failures)
        for conclusive, judged in self._counts[owner]:
            result.count(conclusive, judged)

    def require_met(self, owner: Owner) -> None:
        """For a check that consists of its scenarios alone."""
        if owner in self._excused and owner not in self.failures:
            raise NotChecked(self._excused[owner])
        if self._counts[owner] or owner in self.failures:
            return
        self.subject.require(*self._unmet(owner))
        if self.subject.quick and not self.failures:
            raise NotChecked("the quick depth has no room for it")
        if excuses := [reason for other, reason in self._excused.items() if other.clause == owner.clause]:
            raise NotChecked(excuses[0])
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
                raise (shrink(self.interpreter, part, failure, self._left_out) if shrinking else failure) from None
            result.count(playback.conclusive, playback.judged)

    def _planned(self, owner: Owner) -> Owner:
        return owner if owner.is_planned(self.subject.samples_shapes) else Owner.SAMPLE

    def _unmet(self, owner: Owner) -> tuple[Need, ...]:
        """What the first of this check's conditions needs, if the subject can meet none of them."""
        needs = _NEEDS[owner]
        return needs[0] if needs and all(self.subject.unmet(*each) for each in needs) else ()

    def _possible(self, scenario: Scenario) -> list[Scenario]:
        """Without what the adapter cannot do, and without what has been seen to fail."""
        whole = scenario._replace(
            judges_bits=scenario.judges_bits and self._exact,
            judges_codes=self.subject.precision.quantised,
            ranks=self.subject.implementation.ranks,
        )
        parts = [part for part in without(whole, self._left_out) if part is whole or is_playable(part)]
        return parts[:1] if self.subject.quick and not self.failures else parts

    def _examine(self, scenario: Scenario, owner: Owner) -> None:
        for part in [] if self.stopped_by else self._possible(scenario):
            try:
                self._count(owner, part, self._played(part))
            except Failure as failure:
                if type(failure) is Crash and may_be_refused(part):
                    continue
                if self._blame(part, failure, owner):
                    self._examine(scenario, owner)
                    return

    def _count(self, owner: Owner, scenario: Scenario, counts: tuple[int, int]) -> None:
        """Unless the owner's own conditions had to be left out of it."""
        own = _OWN[owner] if self.failures or self._excused or any(c.owner is owner for c in self._left_out) else []
        if owner in (Owner.PLAIN, Owner.SAMPLE) or not own or any(condition.is_in(scenario) for condition in own):
            self._counts[owner].append(counts)
        if self.subject.quick:  # where no check has scenarios of its own
            for other in {
                c.owner for c in CONDITIONS if c.owner is not owner and c not in self._left_out and c.is_in(scenario)
            }:
                self._counts[self._planned(other)].append((0, 0))

    def _blame(self, scenario: Scenario, failure: Failure, sweep: Owner) -> bool:
        """Whether a check was blamed that had not been, so that there is something new to work round."""
        # A failure that cannot be placed is its sweep's, but must not be forgiven as an advisory.
        sweep = Owner.BESIDE_ABSENT if sweep is Owner.ABSENT else sweep
        self._blamed += 1
        if isinstance(failure, Hang) or self._blamed > (_MOST_SHRUNK_QUICKLY if self.subject.quick else _MOST_SHRUNK):
            self.failures.setdefault(sweep, ShrunkFailure(scenario, failure))
            if isinstance(failure, Hang) and failure.evidence.broken:
                self.stopped_by = sweep
            return False
        shrunk = shrink(self.interpreter, scenario, failure, self._left_out)
        if shrunk.conditions is not None and not self.interpreter.failure(shrunk.scenario):
            self.failures.setdefault(
                Owner.REPEATABLE, Failure(f"{failure}\n  Played again, it passed.", NOT_REPEATABLE)
            )
            return False
        owner = shrunk.owner if shrunk.conditions else sweep
        if excuse := self._excuse(owner, shrunk):
            self._excused.setdefault(owner, excuse)
        else:
            self.failures.setdefault(self._planned(owner), shrunk)
        left_out = [c for c in CONDITIONS if c in self._left_out or c.owner is owner]
        is_new, self._left_out = len(left_out) > len(self._left_out), left_out
        return is_new

    def _excuse(self, owner: Owner, shrunk: ShrunkFailure) -> str:
        if owner in REFUSABLE and shrunk.evidence.refusal:
            return f"it refuses this: {shrunk.evidence.crash}"
        dtypes = {tensor.dtype for tensor in shrunk.scenario.tensors}
        return f"a failure in {other} alone stands in the way" if len(dtypes) == 1 and (other := dtypes.pop()) else ""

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
