"""What an optimizer that is declared quantised does with its state."""

import math
from bisect import bisect_left
from functools import cache
from itertools import product

import numpy as np

from adam_conformance.judge import Failure
from adam_conformance.quantised.blocks import ALL
from adam_conformance.quantised.learning import Learnt, Stochastic, Unprobed, learn
from adam_conformance.quantised.trials import MOMENTS, Trials, scattered
from adam_conformance.stepwise import from_stored

Shape = tuple[int, ...]
# Sizes that most blocks divide, of several ranks; then ever larger ones, and then small ones.
_SHAPES: tuple[Shape, ...] = (
    (64, 768), (49152,), (48, 64, 4, 4), (100, 1000), (512, 512), (1024, 1280), (2048, 2048), (64, 64), (1024,),
)  # fmt: skip
LARGEST_TRIED = max(map(math.prod, _SHAPES))


class Quantisation:
    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self._moments_of = cache(trials.quantised_moments)
        self.shape: Shape | None = None  # one that is quantised
        self.learnt: dict[str, Learnt] = {}
        self.unprobed: dict[str, Unprobed] = {}
        self.steps_from_stored: tuple[str, ...] = ()  # the moments that θ is formed from after they are quantised
        self.smallest = 0
        self.crash: Failure | None = None
        try:
            self._probe()
        except Failure as failure:
            self.crash = failure

    def _probe(self) -> None:
        self.shape = shape = next(filter(self._moments_of, _SHAPES), None)
        if shape is None:
            return
        for moment in sorted(self._moments_of(shape)):
            try:
                self.learnt[moment] = learn(self.trials, moment, shape)
            except Unprobed as reason:
                self.unprobed[moment] = reason
        self.steps_from_stored = self._find_source_of_step(shape)
        self.smallest = self._find_smallest(shape)

    def _find_source_of_step(self, shape: Shape) -> tuple[str, ...]:
        """The closest fit: the checks then judge it."""
        (trial,) = self.trials.step(0.3 + scattered(shape))

        def distance(moments: tuple[str, ...]) -> float:
            stepper = from_stored({name: trial.moments[name].stored.ravel() for name in moments})
            shares = trial.elements.after["params"] / trial.elements.outcome(self.trials.rules, stepper).value("params")
            return float(np.nan_to_num(shares.std(), nan=np.inf))

        quantised = [name for name in MOMENTS if name in self._moments_of(shape)]
        choices = (tuple(filter(None, chosen)) for chosen in product(*(("", name) for name in quantised)))
        return min(choices, key=distance)

    @property
    def block(self) -> int:
        """A size of which each block that is a run of elements is a divisor."""
        runs = (blocks for each in self.learnt.values() for blocks in each.quantiser.blocks if blocks.split is None)
        return math.lcm(*(blocks.width for blocks in runs if blocks.width != ALL))

    def _find_smallest(self, shape: Shape) -> int:
        """In whole blocks, since some designs take no others; and then within the last block, if this one does."""

        def is_quantised(size: int) -> bool:
            like = (size // 2, *[1] * (len(shape) - 2), 2) if size % 2 == 0 else (size, *[1] * (len(shape) - 1))
            return bool(self.moments_of(like if len(shape) > 1 else (size,)))

        block, whole = self.block, -(-math.prod(shape) // self.block) * self.block
        if not is_quantised(whole):
            return math.prod(shape)  # more than the size decides
        whole = block * (1 + bisect_left(range(block, whole, block), True, key=is_quantised))
        sizes = range(whole - block + 1, whole)
        return sizes.start + bisect_left(sizes, True, key=is_quantised) if sizes and is_quantised(whole - 1) else whole

    def moments_of(self, shape: Shape) -> frozenset[str]:
        """Those that are quantised in a tensor of this shape."""
        if self.shape is None:
            return frozenset()
        try:
            # A few elements may all come back exactly, and be quantised all the same.
            return self._moments_of(shape) | (self._moments_of((*shape[:-1], 9)) if 0 < math.prod(shape) < 9 else set())
        except Failure:  # the check that has this shape will meet it too
            return frozenset()

    @property
    def is_stochastic(self) -> bool:
        return any(isinstance(reason, Stochastic) for reason in self.unprobed.values())

    @property
    def failure(self) -> Failure | None:
        return self.crash or next(filter(None, (each.failure for each in self.learnt.values())), None)

    @property
    def notes(self) -> list[str]:
        found = {name: each.quantiser for name, each in self.learnt.items() if not each.failure}
        notes = [
            f"{'√' * design.of_root}{name} has {len(book)} codes, {design.scaling}, with {blocks[0]}, "
            f"and takes {design.rounding}."
            for name, (design, blocks, book, _) in found.items()
        ]
        if self.smallest:
            notes.append(f"The smallest quantised size is {self.smallest:,}.")
        if self.steps_from_stored:
            notes.append(f"θ is formed from the stored {' and '.join(self.steps_from_stored)}.")
        return notes
