"""Each check's own scenarios: its condition alone, at every value that the covering set has no room for."""

from collections.abc import Iterable, Iterator
from itertools import permutations, product

from adam_conformance.scenarios.conditions import LAUNCH_BORDERS
from adam_conformance.scenarios.drawing import EMPTY_SHAPES
from adam_conformance.scenarios.layouts import BROADCAST_AXIS, MAY_BE_REFUSED, Layout, placement
from adam_conformance.scenarios.model import (
    ADD_GROUPS,
    BYSTANDER,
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
    Extent,
    Gradient,
    Group,
    Memory,
    Scenario,
    Tensor,
    Theta,
    When,
    of_tensors,
)
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.shapes import Shape
from adam_oracle.equations import Setting, Settings

Sweep = tuple[Owner, Scenario]
# Large and tall enough for libraries to change kernels, take it for an embedding, or quantise its state.
TALL: Shape = (1088, 4)
DECAYING = ORDINARY._replace(weight_decay=DECAY)
MANY_DIGITS = Settings(1 / 3, (2 / 7, 5 / 9), 3 / 11, 2 / 3)
_VIEWS: dict[Layout, list[Shape]] = {
    Layout.TRANSPOSED: [(75, 67), (6, 6)],  # larger than a tile and no multiple of one; and square
    Layout.CHANNELS_LAST: [(2, 3, 4, 5), (2, 3, 2, 3, 2)],
    Layout.PADDED: [(8, 17), (19, 1)],
    Layout.UNIT_STRIDES: [(1, 19, 1)],
    Layout.OFFSET: [(300,)],
    Layout.SLICED: [(79,)],
    Layout.REVERSED: [(37,)],
}


def of_shapes(shapes: Iterable[Shape], decay: float = DECAY, steps: int = 2) -> Scenario:
    """Some of the gradients fall, so that two steps show a stale or a maximal moment too."""
    tensors = (Tensor(shape, Gradient.FALLING, Extent.SOME) for shape in shapes)
    return of_tensors(*tensors, decay=decay, steps=steps)._replace(judges_state=False, judges_gradients=False)


def around(*borders: int) -> list[Shape]:
    return [(border + offset,) for border in borders for offset in (-1, 0, 1)]


def _sizes() -> Iterator[Sweep]:
    lists: dict[Owner, list[Shape]] = {
        Owner.TAILS: [(size,) for size in range(1, 66)],
        Owner.EQUAL: [*[(4, 3)] * 9, (3, 4), *[(12,)] * 5, (4, 3)],
        Owner.SCALARS: [()] * 7,
        Owner.RANKS: [(2, 3), (4, 4), (2, 3, 5), (3, 2, 2, 3), (2, 1, 3, 2, 3), (131, 67), (3, 128), (2, 768)],
        # Code takes axes of size 1 as hints of a bias or a norm.
        Owner.UNIT_AXES: [shape for rank in (2, 3, 4) for shape in product((1, 3), repeat=rank)],
        Owner.BLOCKS: around(*(2**power for power in range(7, 14)), 1000),
        Owner.EMPTY: [EMPTY_SHAPES[0], (5,), *EMPTY_SHAPES[1:], (7,), EMPTY_SHAPES[0]],
    }
    for (owner, shapes), decay in product(lists.items(), (0.0, DECAY)):  # λ = 0 often has a kernel of its own
        yield owner, of_shapes(shapes, decay)
    yield Owner.SCALARS, of_shapes([()])
    yield Owner.EMPTY, of_shapes(EMPTY_SHAPES[:1])
    yield Owner.LIST, of_shapes([(601,)] * 130, steps=1)  # small, but together they fill any bucket
    yield Owner.RANKS, of_shapes([(2**16 + 1, 2), (2, 2**16 + 1)], steps=1)
    yield Owner.CHUNKS, of_shapes([*around(2**14, 2**15, 2**16), (10_001,), (100_003,)])
    last = LAUNCH_BORDERS[-1]
    for offset in (-2, -1, 0):
        listed = [(0,) if n - offset in LAUNCH_BORDERS else (2,) for n in range(last + 2)]
        yield Owner.LAUNCHES, of_shapes(listed, steps=1)
    # The last tensor of each launch has a second chunk, and an empty one comes where the final launch is due.
    listed = [(2**16 + 5,) if n + 1 in LAUNCH_BORDERS else (2,) for n in range(last + 2)]
    yield Owner.LAUNCHES, of_shapes([*listed, (0,)], steps=1)


def _layouts() -> Iterator[Sweep]:
    sides = {Owner.PARAM_LAYOUT: (True, False), Owner.GRAD_LAYOUT: (False, True), Owner.BOTH_LAYOUTS: (True, True)}
    for (owner, (of_param, of_grad)), layout in product(sides.items(), list(Layout)[1:]):
        if layout is not Layout.ONE_BUFFER and not (of_param and layout in BROADCAST_AXIS):
            pair = (layout if strided else Layout.CONTIGUOUS for strided in (of_param, of_grad))
            strided = Tensor(param_layout=next(pair), grad_layout=next(pair))
            # A layout that is looked at only once goes wrong in either order.
            views = product(_VIEWS.get(layout, [(3, 4, 5)]), (When.AT_FIRST, When.LATER))
            tensors = [strided._replace(shape=shape, strided=when) for shape, when in views]
            yield owner, of_tensors(*tensors, decay=DECAY, steps=3)._replace(judges_state=False)
    usual = (layout for layout in list(Layout)[1:] if layout not in MAY_BE_REFUSED and placement(layout, (5, 4)))
    pairs = (Tensor((5, 4), param_layout=first, grad_layout=second) for first, second in permutations(usual, 2))
    yield Owner.BOTH_LAYOUTS, of_tensors(*pairs, steps=1)
    adjacent = Tensor(param_layout=Layout.ONE_BUFFER, grad_layout=Layout.ONE_BUFFER)
    listed = (adjacent._replace(shape=shape) for shape in ((5,), (79,), (3, 4), (3, 4)))
    yield Owner.ONE_BUFFER, of_tensors(*listed, decay=DECAY, steps=2)


def _checkpoints(one: Scenario) -> Iterator[Sweep]:
    def changed(lr: float) -> Event:
        return Event(Action.SET_LR, lr)

    for owner, load in (
        (Owner.RESUME, RESUME),
        (Owner.RESUME_ELSEWHERE, RESUME_ELSEWHERE),
        (Owner.ROLLBACK, ROLL_BACK),
    ):
        # A save after a save, after a change of α, straight after a load, and in a run that was itself resumed.
        chain = (
            STEP,
            SAVE,
            STEP,
            SAVE,
            changed(1 / 9),
            SAVE,
            STEP,
            changed(7 / 13),
            load,
            SAVE,
            load,
            STEP,
            SAVE,
            STEP,
        )
        yield owner, one._replace(events=(*chain, load, STEP, STEP))


def _groups(samples_shapes: bool) -> Iterator[Sweep]:
    """Groups that differ from the first in one setting only, which batching by the others loses."""
    twins = (DECAYING, *(setting.put(DECAYING, setting.of(OTHER)) for setting in Setting), DECAYING)
    twins = twins[:2] if samples_shapes else twins
    groups = tuple(Group((Tensor(),), settings, late=number == len(twins) - 1) for number, settings in enumerate(twins))
    yield (
        Owner.GROUPS,
        Scenario(groups, (STEP, ADD_GROUPS, STEP, Event(Action.SET_LR, ORDINARY.lr), STEP)),
    )  # which some of them have already


def _dozens_of_steps(samples_shapes: bool) -> Sweep:
    """Enough for both corrections to reach 1 and for a tensor to look dead; and then back to the first step."""
    kinds = (Gradient.RISING, Gradient.ZERO, Gradient.ZERO_AFTER_OTHERS)[: 1 if samples_shapes else None]
    group = Group(
        tuple(Tensor(gradient=kind, theta=Theta.CHANGED) for kind in kinds),
        DECAYING._replace(betas=(0.1, 0.2), weight_decay=0.1),
    )
    events = (STEP, SAVE, *[STEP] * 24, ROLL_BACK, STEP)
    return Owner.LATER_STEPS, Scenario((group,), events)


def sweeps(samples_shapes: bool) -> Iterator[Sweep]:
    """The simplest first, since they are the quickest to shrink."""
    decaying = of_tensors(Tensor(), decay=DECAY)
    yield from ((owner, decaying) for owner in (Owner.PLAIN, Owner.EXPOSED_STATE, Owner.GRADIENTS_UNCHANGED))
    yield Owner.LIVE_OPTIMIZERS, decaying._replace(events=(STEP, BYSTANDER, STEP, STEP))
    absences = ((0,), (), (1, 2), (), (1,))
    for owner in (Owner.ABSENT, Owner.BESIDE_ABSENT):
        yield owner, of_tensors(*(Tensor(absent=steps) for steps in absences), decay=DECAY)
    for owner, special in {
        Owner.OTHER_AT_CONSTRUCTION: Tensor(theta=Theta.OTHER_AT_CONSTRUCTION),
        Owner.EDITED_IN_PLACE: Tensor(theta=Theta.CHANGED, memory=Memory.SAME_PARAMETER),
        Owner.GRADIENTS_REUSED: Tensor(memory=Memory.SAME_GRADIENT),
    }.items():
        yield owner, of_tensors(special, decay=DECAY)
    yield Owner.SHARED_GRADIENT, of_tensors(Tensor(), Tensor(memory=Memory.SHARED_GRADIENT), decay=DECAY)
    for owner, special in {
        Owner.ONE_ELEMENT_CHANGED: Tensor(TALL, theta=Theta.CHANGED_IN_PART),
        Owner.NAN_GRADIENT: Tensor(TALL, Gradient.NAN, Extent.SOME),
        Owner.NAN_TENSOR: Tensor(TALL, Gradient.NAN),
        Owner.INFINITE_GRADIENT: Tensor(TALL, Gradient.INFINITE, Extent.SOME),
        Owner.HUGE_NEIGHBOUR: Tensor(TALL, Gradient.HUGE, Extent.SOME),
        Owner.NAN_PARAMETER: Tensor(TALL, theta=Theta.NAN_IN_PART),
        Owner.SPARSE: Tensor(TALL, Gradient.ZERO_AFTER_OTHERS, Extent.MOST_ROWS),
    }.items():
        yield owner, of_tensors(Tensor(), special, decay=DECAY, steps=3)
    yield from _groups(samples_shapes)
    yield from _checkpoints(decaying.with_settings(lambda _: MANY_DIGITS))
    yield Owner.CHANGED_PARAMS, of_tensors(Tensor(gradient=Gradient.ZERO, theta=Theta.CHANGED))
    yield _dozens_of_steps(samples_shapes)
    if samples_shapes:
        yield Owner.SAMPLE, of_shapes([(1031, 1019)])
    else:
        yield from _sizes()
    yield from _layouts()
