"""Finding one moment's quantiser: its blocks, its code book, its design and its smallest scale. None is assumed."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from adam_conformance.judge import Failure
from adam_conformance.quantised.blocks import ALL, Blocks, blocks_like
from adam_conformance.quantised.quantiser import NARROW_SCALE, UNCLAMPED, Design, Quantiser, Rounding, Scaling
from adam_conformance.quantised.trials import Seen, Trials, scattered
from adam_conformance.runner.results import Finding
from adam_oracle.numbers import Array

# It holds more than any tensor of the default gate, so a block that fills it may as well be the whole tensor.
_BEYOND_ANY_BLOCK = (1024, 1280)
_MOST_CODES = 4096
_LEAST_POWER = 100
# Each stretch of eight has the largest value and the smallest, so that any block has the same frame.
_PATTERN = np.array([1.0, 0.05, 0.9137, 0.7713, 0.6271, 0.4349, 0.2963, 0.1489])
_ADVICE = "Take each block's scale from its own new values, and store the code that is nearest."


class Unprobed(Exception):
    """Why the quantiser cannot be learnt."""


class Stochastic(Unprobed):
    pass


class Learnt(NamedTuple):
    quantiser: Quantiser
    sweep: Seen  # in blocks whose largest value is 1
    failure: Failure | None  # if no right design fits. The quantiser is then the closest


def _refuse_stochastic(trials: Trials, moment: str, shape: tuple[int, ...]) -> None:
    """Equal values in equal blocks get either of two codes, and are right on average."""
    exact, _, stored = (
        x.ravel()[: x.size // 8 * 8].reshape(-1, 8) for x in trials.storing(moment, np.resize(_PATTERN, shape))
    )
    low, high = np.quantile(stored, [0.02, 0.98], axis=0)
    split = high - low > 2.0**-20
    is_unbiased = np.abs(stored.mean(axis=0) - exact[0]) <= (high - low) * 4 / len(stored) ** 0.5
    if np.count_nonzero(split) >= 4 and is_unbiased[split].all():
        raise Stochastic(f"the codes of {moment} are chosen at random, so no one code can be required")


def _blocks(trials: Trials, moment: str, shape: tuple[int, ...]) -> tuple[Blocks, ...]:
    """A block is what changes when its largest value does."""
    values = 0.3 + 0.7 * scattered(shape)

    def stored(largest: float) -> Array:
        values.flat[:2] = largest
        return trials.storing(moment, values).stored

    def changed(first: Array, second: Array) -> Array:
        differs = np.asarray(first != second)
        differs.flat[:2] = False
        return differs

    if not changed(usual := stored(1.1), stored(1.3)).any():
        raise Unprobed(f"the scale of {moment} does not follow its block's largest value, as with powers of two")
    if not (found := tuple(blocks_like(changed(usual, stored(137.0)) | changed(usual, stored(1.3))))):
        raise Unprobed(f"the elements of {moment} that share a scale form neither runs nor tiles")
    if found == (Blocks(1, ALL),) and math.prod(shape) < math.prod(_BEYOND_ANY_BLOCK):
        larger = _BEYOND_ANY_BLOCK if len(shape) > 1 else (math.prod(_BEYOND_ANY_BLOCK),)
        if moment in trials.quantised_moments(larger):
            return _blocks(trials, moment, larger)
    return found


def _told_apart(trials: Trials, moment: str, shape: tuple[int, ...]) -> tuple[Blocks, ...]:
    """A block that is one row of this shape may be a run of that length, or any row: shorter rows tell."""
    found, other = _blocks(trials, moment, shape), (shape[0] * 2, *shape[1:-1], shape[-1] // 2)
    if any(blocks.width == ALL for blocks in found) and len(found) > 1 and moment in trials.quantised_moments(other):
        return tuple(blocks for blocks in _blocks(trials, moment, other) if blocks in found) or found
    return found


def _ends(blocks: Blocks, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The first element of each block, and the last."""
    places = np.arange(math.prod(shape)).reshape(shape)
    return places == blocks.reduced(np.minimum, places), places == blocks.reduced(np.maximum, places)


def _sweeps(trials: Trials, moment: str, shape: tuple[int, ...], blocks: tuple[Blocks, ...]) -> list[Seen]:
    """Every magnitude, in blocks that all have the same largest and smallest value."""
    sizes = np.concatenate([np.linspace(0, 1, 2**14), np.geomspace(1e-9, 1, 2**13)])
    due = np.concatenate([sizes, -sizes]) if moment == "m" else sizes
    firsts, lasts = (np.any(each, axis=0) for each in zip(*(_ends(each, shape) for each in blocks), strict=True))
    free = ~(firsts | lasts)
    seen = []
    for start in range(0, due.size, room := max(int(np.count_nonzero(free)), 1)):
        values = np.where(firsts, 1.0, due.min())
        values[free] = np.resize(due[start : start + room], room)[: np.count_nonzero(free)]
        seen.append(trials.storing(moment, values))
    return seen


def _varied(trials: Trials, moment: str, shape: tuple[int, ...], blocks: Blocks) -> list[Seen]:
    """Blocks of all scales, with an outlier at either end or none, of one sign or both, and with zeros."""
    seen = []
    for seed in (1, 2):
        own = blocks.reduced(np.maximum, np.where(_ends(blocks, shape)[0], scattered(shape, seed), 0))
        kind = (own * 1000).astype(int) + seed
        values = (scattered(shape, seed + 2) - np.choose(kind % 3, [0.5, -0.3, 1.3])) * 2.0 ** (7 * own - 5)
        for end, chosen in zip(_ends(blocks, shape), (0, 1), strict=True):
            values[end & (kind % 5 == chosen)] *= 9
        values[(scattered(shape, seed + 4) < 0.05) & (kind % 2 > 0)] = 0
        seen.append(trials.storing(moment, values * np.abs(values)))
    return seen


def _book(design: Design, blocks: Blocks, sweeps: list[Seen]) -> Array:
    codes = np.empty(0)
    for _ in range(2 if design.scaling is Scaling.ZERO_POINT else 1):  # whose frame depends on the number of codes
        frames = (design.frame(blocks, design.axis(seen.exact), len(codes) or 2**20) for seen in sweeps)
        each = [
            ((design.axis(seen.stored) - low) / span)[~blocks.is_partial(span.shape)]
            for seen, (low, span) in zip(sweeps, frames, strict=True)
        ]
        codes = np.unique(np.concatenate(each))
    return codes[np.isfinite(codes)]


def _smallest_scale(trials: Trials, moment: str, shape: tuple[int, ...]) -> float:
    """A power of two on the gradient changes no rounding, so it only scales what is stored, until a clamp sets in."""
    reference = trials.storing(moment, pattern := np.resize(_PATTERN, shape))
    largest = float(reference.exact.max())

    def is_clamped(power: int) -> bool:
        stored = trials.storing(moment, pattern * 2.0**-power).stored * 2.0**power
        return not np.abs(stored - reference.stored).max() <= UNCLAMPED * largest

    free, clamped = 0, _LEAST_POWER // 2 + 1  # in even powers, which v's root keeps exact
    if not is_clamped(_LEAST_POWER):
        return 2.0**-_LEAST_POWER
    while clamped - free > 1:
        middle = (free + clamped) // 2
        free, clamped = (free, middle) if is_clamped(2 * middle) else (middle, clamped)
    return largest * 4.0**-free


def learn(trials: Trials, moment: str, shape: tuple[int, ...]) -> Learnt:
    _refuse_stochastic(trials, moment, shape)
    blocks = _told_apart(trials, moment, shape)
    sweeps = _sweeps(trials, moment, shape, blocks)
    if not 2 <= len(np.unique(np.concatenate([seen.stored for seen in sweeps], axis=None))) <= _MOST_CODES:
        raise Unprobed(f"{moment} has too many codes to learn, or only one")
    seen = [*sweeps, *_varied(trials, moment, shape, blocks[0])]
    # A clamp so high that ordinary values meet it is no clamp, but a scale that is not the block's.
    smallest = min(_smallest_scale(trials, moment, shape), 2.0**-8)
    roundings = (Rounding.NEAREST, Rounding.COMPANDED, *[Rounding.UP] * (moment == "v"))
    books = {
        (scaling, of_root): _book(Design(scaling, of_root), blocks[0], sweeps)
        for scaling, of_root in product(Scaling, (False, True)[: 1 + (moment == "v")])
    }

    def fitting(*roundings: Rounding) -> Quantiser | None:
        for rounding, (form, book) in product(roundings, books.items()):
            if len(book) > 1:
                quantiser = Quantiser(Design(*form, rounding), blocks, book, smallest)
                # The book was learnt with the scale as it is stored, so the sweeps leave that no allowance.
                strict = (
                    quantiser._replace(design=Design(Scaling.LARGEST, form[1], rounding))
                    if form[0] is Scaling.NARROW
                    else quantiser
                )
                if not any(
                    (strict if number < len(sweeps) else quantiser).departure(*each) for number, each in enumerate(seen)
                ):
                    return quantiser
        return None

    if quantiser := fitting(*roundings):
        return Learnt(quantiser, sweeps[0], _cut_short(quantiser, moment))
    closest = Quantiser(Design(), blocks, books[Scaling.LARGEST, False], smallest)
    number, departure = next((n, found) for n, each in enumerate(seen) if (found := closest.departure(*each)))
    if faulty := fitting(Rounding.TOWARD_ZERO, Rounding.DOWN, Rounding.UP):
        summary = f"{moment} is stored as {faulty.design.rounding}, not the nearest"
    elif number >= len(sweeps):
        summary = f"{moment} is stored rightly while all blocks are alike, but a block does not get its own scale"
    else:
        summary = f"{moment} is not stored as the nearest code"
    _, lines = closest.describe(departure, seen[number].exact, seen[number].stored)
    return Learnt(closest, sweeps[0], Failure("\n".join([summary, *lines]), Finding("quantiser", summary, _ADVICE)))


def _cut_short(quantiser: Quantiser, moment: str) -> Failure | None:
    """Any book is the nearest to itself. But a block's extremes must come back, to within the book's own spacing."""
    book, design = quantiser.book, quantiser.design
    allowance = NARROW_SCALE / 2 if design.scaling is Scaling.NARROW else 2.0**-14
    ends = [("largest", 1.0, book[-1], (book[-1] - book[-2]) / 2)]
    if moment == "m" and design.scaling in (
        Scaling.LARGEST,
        Scaling.NARROW,
    ):  # an even count of codes has no room for -1
        ends.append(("most negative", -1.0, book[0], book[1] - book[0]))
    for which, due, found, spacing in ends:
        if abs(found - due) > spacing + allowance:
            summary = f"a block's {which} value of {moment} comes back as {found / due:.4g} of itself"
            advice = "Is the code book cut short, or does the search never reach its end?"
            return Failure(f"{summary}; the book has {len(book)} codes", Finding("quantiser", summary, advice))
    return None
