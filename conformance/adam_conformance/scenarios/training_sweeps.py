"""Each of a trainer's conditions, alone and then in a run that has groups, a schedule, absences and a checkpoint."""

from collections.abc import Iterator

from adam_conformance.adapters.subject import Subject
from adam_conformance.scenarios.model import (
    DECAY,
    ORDINARY,
    OTHER,
    RESUME,
    RESUME_ELSEWHERE,
    ROLL_BACK,
    SAVE,
    STEP,
    Action,
    Event,
    Gradient,
    Group,
    Scaling,
    Scenario,
    Sharding,
    Tensor,
    of_tensors,
)
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.sweeps import DECAYING, TALL, Sweep

_ALONE = of_tensors(Tensor(), decay=DECAY, steps=3)
_NEW_LR = Event(Action.SET_LR, 0.11)
_BUSY = (STEP, _NEW_LR, STEP, SAVE, STEP, RESUME, STEP)
_OVERFLOW, _INTERRUPT, _RESHARD = (Event(action) for action in (Action.OVERFLOW, Action.INTERRUPT, Action.RESHARD))


def _busy(first: tuple[Tensor, ...], later: tuple[Tensor, ...], events: tuple[Event, ...] = _BUSY) -> Scenario:
    return Scenario((Group(first, ORDINARY), Group(later, DECAYING)), events)


def _usual(samples_shapes: bool) -> Scenario:
    if samples_shapes:
        return _ALONE._replace(events=_BUSY)
    return _busy((Tensor((5,), absent=(1,)), Tensor((3, 4), Gradient.FALLING)), (Tensor(TALL), Tensor(())))


def _checkpoints(usual: Scenario) -> Iterator[Sweep]:
    yield Owner.EARLY_SAVE, _ALONE._replace(events=(SAVE, STEP, ROLL_BACK, STEP, STEP, RESUME, STEP, STEP))
    # Never, at first, and only from the save on; before a tensor that has one, and after.
    lacking = of_tensors(*(Tensor(absent=steps) for steps in ((0, 1), (), (0, 1, 2, 3), (1,), (0, 1))), decay=DECAY)
    yield Owner.NO_GRADIENT_YET, lacking._replace(events=(STEP, STEP, SAVE, STEP, ROLL_BACK, STEP, RESUME, STEP, STEP))
    after_load = (Event(Action.SET_LR, 0.53), STEP, _NEW_LR, STEP)
    events = (STEP, _NEW_LR, STEP, SAVE, ROLL_BACK, *after_load, RESUME, *after_load)
    yield Owner.RESUME, _ALONE._replace(events=events, scheduler=True)
    yield Owner.BETWEEN_CALLS, usual._replace(events=(_INTERRUPT, STEP, _NEW_LR, _INTERRUPT, STEP, STEP))


def _loss_scaling(usual: Scenario) -> Iterator[Sweep]:
    # An overflow's value says which tensor has it.
    events = (_OVERFLOW, STEP, _NEW_LR, Event(Action.OVERFLOW, -1), STEP, _OVERFLOW, _OVERFLOW, STEP)
    left = usual._replace(events=(*events, SAVE, _OVERFLOW, RESUME, STEP), scaling=Scaling.LEFT_TO_THE_STEP)
    yield from ((owner, left) for owner in (Owner.LOSS_SCALE, Owner.OVERFLOW))
    yield Owner.UNSCALED_FIRST, usual._replace(events=events, scaling=Scaling.UNSCALED_FIRST)


def _lists(subject: Subject, usual: Scenario) -> Iterator[Sweep]:
    empty, (*filled, last) = Group((), OTHER), usual.groups
    yield Owner.EMPTY_GROUP, usual._replace(groups=(last, empty) if subject.samples_shapes else (*filled, empty, last))
    if not subject.samples_shapes:
        yield Owner.EMPTY_GROUP, usual._replace(groups=(empty, last, empty)).without(Action.SAVE, Action.RESUME)
    if len(dtypes := list(subject.precisions)) > 1:
        # Each dtype comes first in its own run, unless that would cost a compilation.
        start = 0 if subject.samples_shapes else dtypes.index(subject.name)
        names = ["" if name == subject.name else name for name in dtypes[start:] + dtypes[:start]]
        shapes = [(5,), (3, 4)] if subject.samples_shapes else [(5,), TALL]
        mixed = of_tensors(*(Tensor(shape, dtype=name) for shape in shapes for name in names), decay=DECAY)
        yield Owner.MIXED_DTYPES, mixed._replace(events=_BUSY)
    yield Owner.DEFAULT_DTYPE, usual._replace(default_dtype="bfloat16")
    yield Owner.DEFAULT_DTYPE, usual._replace(default_dtype="float64").without(Action.SAVE, Action.RESUME)


def _shards(ranks: int) -> Iterator[Sweep]:
    def sharded(sharding: Sharding, *shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
        return tuple(Tensor(shape, sharding=sharding) for shape in shapes)

    even = sharded(Sharding.ROWS, (4 * ranks, 3))
    kinds = {
        Owner.UNEVEN_SHARDS: sharded(Sharding.ROWS, (ranks * ranks + 1,), (2 * ranks - 1, 3), (ranks * 600 + 1, 4)),
        Owner.EMPTY_SHARDS: sharded(Sharding.ROWS, (1,), (1, 5)),
        Owner.REPLICATED: sharded(Sharding.REPLICATED, (4 * ranks,), (4 * ranks, 3)),
        Owner.COLUMN_SHARDS: sharded(Sharding.COLUMNS, (4 * ranks, 2 * ranks), (4 * ranks, 2 * ranks - 1)),
    }
    for owner, tensors in kinds.items():  # as a group of their own, first and last, and among others
        yield from (
            (owner, _busy(*groups)) for groups in ((tensors, even), (even, tensors), (even + tensors + even, even))
        )
    # Other shards have other vector tails, so the bits may differ.
    there_and_back = (STEP, _NEW_LR, STEP, SAVE, _RESHARD, STEP, SAVE, RESUME, STEP)
    for tensors in (even, sum(kinds.values(), ())):
        yield Owner.OTHER_RANKS, _busy(even, tensors, there_and_back)._replace(judges_bits=False)


def _recommended(subject: Subject) -> Iterator[Sweep]:
    changed = (SAVE, Event(Action.SET_BETAS, 0.55), STEP, SAVE, RESUME_ELSEWHERE)
    yield Owner.CHANGED_BETAS, _ALONE._replace(events=(STEP, STEP, *changed, STEP))
    as_tensors = _ALONE._replace(array_settings=True, judges_state=False)
    yield Owner.ARRAY_SETTINGS, as_tensors._replace(events=(STEP, STEP, _NEW_LR, STEP))
    yield (
        Owner.ARRAY_SETTINGS,
        as_tensors.with_settings(lambda s: s._replace(betas=(0.999, 0.999)))._replace(events=(STEP,)),
    )
    if subject.precision.params.dtype.itemsize > 2:
        yield Owner.COMPLEX, _ALONE._replace(is_complex=True, judges_state=False)


def training_sweeps(subject: Subject) -> Iterator[Sweep]:
    usual = _usual(subject.samples_shapes)
    yield from _checkpoints(usual)
    yield from _loss_scaling(usual)
    yield from _lists(subject, usual)
    if subject.implementation.ranks:
        yield from _shards(subject.implementation.ranks)
    yield from _recommended(subject)
