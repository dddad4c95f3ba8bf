"""Take things away from a failing scenario while it still fails. What is left is the place of the cause."""

from collections.abc import Iterator, Sequence

from adam_conformance.judge import Failure, Hang, Mismatch
from adam_conformance.scenarios.condition import Condition
from adam_conformance.scenarios.conditions import CONDITIONS
from adam_conformance.scenarios.interpreter import Interpreter
from adam_conformance.scenarios.model import DECAY, ORDINARY, Scenario, Tensor, is_playable
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.shapes import PLAIN_SHAPE, has_tail
from adam_oracle.equations import Setting

# The limit is on work, so that a busy machine gives the same answer.
MOST_PLAYS, MOST_COMPILED_PLAYS = 700, 120
FILLER = Tensor()


class ShrunkFailure(Failure):
    """A failure with the smallest scenario that was found to have one."""

    def __init__(self, scenario: Scenario, failure: Failure, conditions: list[Condition] | None = None) -> None:
        super().__init__(str(failure))
        self.scenario, self.failure, self.evidence = scenario, failure, failure.evidence
        self.conditions = conditions  # each was taken away in a run, and that run passed; None if that is not known

    @property
    def owner(self) -> Owner:
        return max((c.owner for c in self.conditions or ()), key=lambda owner: owner.rank, default=Owner.PLAIN)


def _smaller(scenario: Scenario, failure: Failure) -> Iterator[Scenario]:
    """The boldest first."""
    tensors, events = scenario.tensors, scenario.events
    everything = range(len(tensors))
    wrong = failure.element.tensor if isinstance(failure, Mismatch) else len(tensors)
    yield scenario.keeping([wrong])
    yield scenario.keeping(range(wrong + 1))
    for spared in (None, wrong) if len(tensors) > 4 else ():
        yield scenario.with_tensors(t if i == spared or not t.size else FILLER for i, t in enumerate(tensors))
    length = len(tensors) // 2
    while length > 1:
        yield from (
            scenario.keeping(i for i in everything if not 0 <= i - start < length) for start in everything[::length]
        )
        length //= 2
    for condition in reversed(CONDITIONS):
        yield from condition.undo(scenario) if condition.shrinks else ()
    yield scenario.with_tensors(tensor._replace(shape=(tensor.size,)) for tensor in tensors)
    yield scenario.with_tensors(
        t._replace(shape=(-(-t.shape[0] // 64) * 64, *t.shape[1:])) if has_tail(t.shape) and t.shape[0] > 64 else t
        for t in tensors
    )
    yield from (scenario._replace(events=events[:count]) for count in range(1, len(events)))
    yield from (scenario._replace(events=events[:i] + events[i + 1 :]) for i in range(len(events)))
    yield from (scenario.keeping(i for i in everything if i != dropped) for dropped in reversed(everything))
    yield scenario.with_tensors(tensor._replace(shape=PLAIN_SHAPE) for tensor in tensors)
    for i, tensor in enumerate(tensors if len(tensors) <= 4 else ()):
        plainer = (Tensor(tensor.shape), tensor._replace(shape=PLAIN_SHAPE))
        yield from (scenario.with_tensors([*tensors[:i], plain, *tensors[i + 1 :]]) for plain in plainer)
    for setting in Setting:  # but zeros are conditions
        usual = setting.of(ORDINARY) or DECAY
        yield scenario.with_settings(lambda s: setting.put(s, setting.of(s) and usual))  # noqa: B023 (called at once)
    yield scenario._replace(magnitude=0)


class _OutOfWork(Exception):
    pass


def shrink(
    interpreter: Interpreter, scenario: Scenario, failure: Failure, left_out: Sequence[Condition]
) -> ShrunkFailure:
    """It never brings in a condition that is `left_out`: that fails already, and would take the blame."""
    most = MOST_COMPILED_PLAYS if interpreter.subject.samples_shapes or interpreter.subject.quick else MOST_PLAYS
    absent = [condition for condition in left_out if not condition.is_in(scenario)]
    played: dict[Scenario, Failure | None] = {scenario: failure}

    def fails(candidate: Scenario) -> Failure | None:
        if candidate not in played and is_playable(candidate) and not any(c.is_in(candidate) for c in absent):
            if len(played) > most or any(isinstance(earlier, Hang) for earlier in played.values()):
                raise _OutOfWork
            played[candidate] = interpreter.failure(candidate)
        return played.get(candidate)

    try:
        while smaller := next((s for s in _smaller(scenario, failure) if s not in played and fails(s)), None):
            scenario, failure = smaller, fails(smaller) or failure
        needed = [c for c in CONDITIONS if c.is_in(scenario) and not any(map(fails, c.undo(scenario)))]
    except _OutOfWork:
        return ShrunkFailure(scenario, failure)
    return ShrunkFailure(scenario, failure, needed)
