"""The conditions of the other scenarios again, in tensors that are sure to be quantised."""

import math
from collections.abc import Iterator
from itertools import cycle

from adam_conformance.quantised.probe import Quantisation
from adam_conformance.scenarios.layouts import Layout
from adam_conformance.scenarios.model import (
    ADD_GROUPS,
    DECAY,
    ORDINARY,
    RESUME,
    ROLL_BACK,
    SAVE,
    STEP,
    Action,
    Event,
    Extent,
    Gradient,
    Group,
    Scenario,
    Tensor,
    Theta,
    of_tensors,
)
from adam_conformance.scenarios.owners import Owner
from adam_conformance.scenarios.shapes import Shape
from adam_conformance.scenarios.sweeps import DECAYING, Sweep
from adam_oracle.equations import Settings

# Beyond this size, only a few tensors are played.
_COSTLY = 2**16


def _grown(rest: Shape, least: int, block: int) -> Shape:
    """The first shape with these later axes that has that many elements, in whole blocks."""
    stride = block // math.gcd(block, math.prod(rest))
    return (max(-(-least // (math.prod(rest) * stride)), 1) * stride, *rest)


def quantised_sweeps(quantisation: Quantisation) -> Iterator[Sweep]:
    if quantisation.shape is None:
        return
    least, block = max(quantisation.smallest, min(4 * quantisation.block, _COSTLY)), quantisation.block
    ranks = [_grown(rest, least, block) for rest in ((), (48,), (4, 12), (4, 2, 4), (2, 2, 2, 4))]
    ranks = [shape for shape in ranks if quantisation.moments_of(shape)] or [quantisation.shape]
    # A last block of one element, of half, and of all but one.
    partial = [
        (math.prod(ranks[0]) + more, *[1] * (len(ranks[0]) - 1)) for more in (1, block // 2 + 3, max(block - 1, 2))
    ]
    if least > _COSTLY:
        ranks, partial = ranks[:2], partial[1:2]

    def tensors(shapes: list[Shape], *kinds: Gradient) -> tuple[Tensor, ...]:
        return tuple(Tensor(shape, kind, Extent.MOST_ROWS, Theta.CHANGED) for shape, kind in zip(shapes, cycle(kinds)))

    yield Owner.QUANTISER, of_tensors(Tensor(ranks[0]), decay=DECAY, steps=3)
    changing = (Gradient.FALLING, Gradient.ALTERNATING, Gradient.ZERO_AFTER_OTHERS)
    groups = (
        Group(tensors(partial + ranks[:1], *changing), ORDINARY),
        Group(tensors(ranks, *changing), DECAYING),
        Group(tensors(ranks[:1], Gradient.RISING), Settings(), late=True),
    )
    events = (STEP, Event(Action.SET_LR, 0.11), STEP, ADD_GROUPS, STEP, SAVE, STEP, RESUME, STEP, ROLL_BACK, STEP)
    yield Owner.QUANTISER, Scenario(groups, events)
    if least > _COSTLY:
        return
    # Whole tensors whose scale must shrink, grow, or leave a NaN to its own block.
    extremes = [
        Tensor(ranks[0], kind)
        for kind in (Gradient.FALLING, Gradient.ZERO, Gradient.ZERO_AT_FIRST, Gradient.TINY, Gradient.HUGE)
    ]
    yield Owner.QUANTISER, of_tensors(*extremes, Tensor(ranks[-1], Gradient.NAN, Extent.MOST_ROWS), Tensor(ranks[0]))
    for layout in (Layout.TRANSPOSED, Layout.SLICED, Layout.CHANNELS_LAST):
        sides = ((layout, Layout.CONTIGUOUS), (Layout.CONTIGUOUS, layout), (layout, layout))
        strided = (
            t._replace(param_layout=p, grad_layout=g)
            for t in tensors([ranks[1 % len(ranks)], ranks[-1]], *changing)
            for p, g in sides
        )
        yield Owner.QUANTISER, of_tensors(*strided, decay=DECAY)._replace(events=(STEP, SAVE, STEP, RESUME, STEP))
    late = (*[Tensor((2,))] * 70, *tensors([ranks[0], _grown(ranks[0][1:], 2 * _COSTLY, block)], Gradient.FALLING))
    yield Owner.QUANTISER, of_tensors(*late, steps=2)
