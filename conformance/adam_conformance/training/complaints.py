"""The message of a failing `assert_step`."""

import math
from collections.abc import Iterator

import numpy as np

from adam_conformance.judge import SYMBOLS
from adam_conformance.stepwise import Rules, confirmed, joined
from adam_conformance.training.explaining import diagnosis_lines
from adam_conformance.training.leaves import Leaf
from adam_conformance.training.tally import Tally
from adam_conformance.training.tensors import pieces

_SAMPLE, _SAMPLED_FROM = 256, 2**18
_MOST_NAMED = 8


def complaint(leaves: list[Leaf], rules: list[Rules], tallies: list[Tally]) -> str:
    """The first wrong leaf in full, and the others by name. Nothing, if mpmath finds no leaf wrong after all."""
    for number, each in enumerate(zip(leaves, rules, tallies, strict=True)):
        if lines := list(_lines(*each)):
            later = zip(leaves[number + 1 :], tallies[number + 1 :], strict=True)
            others = [leaf.path for leaf, tally in later if tally.wrong or tally.hidden_nan or leaf.narrowed]
            named = ", ".join(others[:_MOST_NAMED] + ["..."] * (len(others) > _MOST_NAMED))
            opening = f"In the leaf {each[0].path}: " * bool(each[0].path)
            return opening + "\n".join(
                lines + [f"{len(others)} more of the {len(leaves)} leaves are wrong: {named}."] * bool(others)
            )
    return ""


def _is_same_memory(first: object, second: object) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.__array_interface__ == second.__array_interface__
    return first is second


def _lines(leaf: Leaf, rules: Rules, tally: Tally) -> Iterator[str]:
    def index(position: int) -> str:
        return str([int(i) for i in np.unravel_index(position, leaf.shape)])

    size = math.prod(leaf.shape)
    for name, format in leaf.narrowed.items():
        yield f"{SYMBOLS[name]} went in as {leaf.formats[name].name}, but came back narrower, as {format.name}."
        yield f"Keep its dtype. If it is meant to be stored in {format.name}, pass it so in `before` too."
        return
    if tally.first_hidden is not None:
        first_place = f"the first at {index(tally.first_hidden)}"
        yield f"{tally.hidden_nan} of {size} elements have a NaN gradient but a finite result, {first_place}."
        yield "A NaN must show in its own element, or a diverged run looks sound."
        return
    worst = next(((offender, lines) for offender in tally.worst if (lines := confirmed(offender.element, rules))), None)
    if worst is None:
        return
    places = [
        *map(index, tally.first_wrong),
        *["...", index(tally.last_wrong)] * (tally.wrong > len(tally.first_wrong)),
    ]
    yield f"{tally.wrong} of {size} elements are wrong, at {', '.join(places)}."
    if tally.outside:
        yield f"{tally.outside} elements are outside the error model's domain, and were not checked."
    yield f"The worst, confirmed in mpmath, is {index(worst[0].position)}:"
    yield from worst[1]
    first, run = tally.first_wrong[0], tally.last_wrong - tally.first_wrong[0] + 1
    if run == tally.wrong < size and (first == 0 or tally.last_wrong == size - 1):
        yield f"Pattern: only the {'last' if first else 'first'} {run} elements are wrong."
    if aliased := [name for name, array in leaf.after.items() if _is_same_memory(array, leaf.before[name])]:
        yield f"Cause: before[{aliased[0]!r}] is the same memory as after's. Copy it before the step."
        return
    # The offenders, and elements from the whole of the first piece, right or wrong.
    piece = leaf.read(next(pieces(leaf.shape, _SAMPLED_FROM))[1])
    spaced = piece.at(slice(None, None, len(piece.before["params"]) // _SAMPLE | 1))
    yield from diagnosis_lines(joined([spaced, *(offender.element for offender in tally.worst)]), rules)
