"""Sizes, ranks and list lengths."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from adam_conformance.bench import Bench
from adam_conformance.checks.mismatch import Mismatch
from adam_conformance.checks.spread import LARGER_LIST, Shape, Spread
from adam_conformance.checks.trial import Check, Trial
from adam_conformance.outcomes import Failure, NotChecked
from adam_oracle.catalogue import LANES, PLAIN_LANES


def _around(*borders: int) -> list[Shape]:
    return [(border + offset,) for border in borders for offset in (-1, 0, 1)]


# Each entry is one or more optimizers, each with its list of tensors.
_LISTS: dict[str, list[list[Shape]]] = {
    "scalars": [[()], [(3,), *[()] * 24]],  # enough of them to meet every kind of lane
    "empty": [[(0,)], [(0,), (5,), (0, 3), (7,)], [(6,), (2, 0, 2)]],
    "tails": [[(size,) for size in range(1, 66)]],
    "ranks": [
        [(2, 3), (4, 4), (2, 3, 5), (3, 2, 2, 3), (2, 1, 3, 2, 3), (131, 67)],
        [(2**16 + 1, 2), (2, 2**16 + 1)],
    ],
    # Every way to place axes of size 1, which code takes as hints of a bias or a norm.
    "unit-axes": [[shape for rank in (2, 3, 4) for shape in product((1, 3), repeat=rank)]],
    "equal": [[(4, 3), (4, 3), (3, 4), (12,), (12,), (4, 3)]],
    "long-list": [[(3,)] * 130],
    # Multi-tensor kernels launch 24 to 110 tensors at a time. The last of each launch here has a second chunk,
    # and an empty tensor comes where the final launch is due.
    "launches": [[*((2**16 + 5,) if n in (24, 30, 36, 48, 64, 110) else (2,) for n in range(1, 113)), (0,)]],
    "blocks": [_around(*(2**power for power in range(7, 14)), 1000)],
    "chunks": [[*_around(2**14, 2**15, 2**16), (10_001,), (100_003,)]],
    # An odd size beyond 2^20 that begins in mid-chunk, and a multiple of every smaller power of two.
    "million": [[(5,), (1031, 1019)], [(2**20,)]],
}
_DEEP_LISTS: dict[str, list[list[Shape]]] = {
    "large-chunks": [_around(2**power) for power in range(17, 23)],
    "past-2-to-the-24": [[(2**24 + 4099,)]],
    "thousand-tensors": [[(3,)] * 1100],
}
# Where each new shape costs a compilation, one of each kind stands in for the lists above.
_SAMPLES: dict[str, list[list[Shape]]] = {
    "sample": [[(0,), (), (7,), (2, 3), (2, 3), (0, 3), (2, 1, 3, 2, 3), (257,), (4096,), (1031, 1019)]],
    "hundred-tensors": [[(3,)] * 100],
}
_SMALL = 30_000


def checks(bench: Bench) -> Iterator[Check]:
    sampled = "compiles_per_shape" in bench.abilities and not bench.deep
    for name, lists in (_SAMPLES if sampled else _LISTS | _DEEP_LISTS if bench.deep else _LISTS).items():
        yield Check(f"shapes/{name}", partial(_lists, lists))
    yield Check("shapes/every-case-in-a-list", _every_case_in_a_list)
    if sampled:
        yield Check("shapes/every-tail-and-border", _left_to_deep)


def _every_case_in_a_list(trial: Trial) -> None:
    """A later, larger or two-dimensional tensor may take another code path, with boundary faults of its own."""
    bench = trial.bench
    (width,), (rows, columns) = LARGER_LIST
    by_rows = np.concatenate([np.arange(width), np.arange(rows).repeat(columns)])  # as an embedding's rows are alike
    for id, case in bench.cases.items():
        if bench.can_run(case) and not id.startswith(("update/common", "hyperparameter-range/pairs")):
            vector = bench.vector(id).first(min(len(case.steps), 4 if case.changes_lr else 3))
            try:
                trial.verify(Spread(vector, bench.precision, LARGER_LIST, by_rows % case.lanes))
            except Failure as failure:
                trial.verify(trial.spread(vector))  # the control
                summary = f"the case {id} is right in a small tensor alone, but not in a list with a larger matrix"
                raise failure.showing("later-or-larger-tensor", summary) from None


def _left_to_deep(trial: Trial) -> None:
    raise NotChecked("each shape costs a compilation, so a sample was run; --adam-depth=deep runs all")


def _lists(lists: list[list[Shape]], trial: Trial) -> None:
    if lists in (_LISTS["ranks"], _LISTS["unit-axes"]) and "ignores_shapes" in trial.bench.abilities:
        raise NotChecked("the implementation is given sizes, not shapes")
    for shapes in lists:
        small = sum(map(math.prod, shapes)) < _SMALL
        survey(trial, shapes, LANES.id, 3 if small and len(shapes) < 60 else 2)
        if small and len(shapes) < 100:  # λ = 0 often has a kernel of its own
            survey(trial, shapes, PLAIN_LANES.id, 2)
        if small and "set_lr" in trial.bench.abilities:
            _changed_lr(trial, shapes)


def _changed_lr(trial: Trial, shapes: Sequence[Shape]) -> None:
    for id in ("learning-rate/schedule", "learning-rate/small-changes")[: 1 if len(shapes) > 60 else 2]:
        vector = trial.bench.vector(id).first(2)
        try:
            trial.verify(trial.spread(vector, shapes))
        except Failure as failure:
            trial.verify(trial.spread(vector))  # the control
            raise failure.showing("tensor-list", "a changed α does not reach every tensor as it should") from None


def survey(trial: Trial, shapes: Sequence[Shape], id: str, steps: int) -> None:
    """Run all the steps even after a mismatch, and note which elements of which tensors were ever wrong."""
    spread = trial.spread(trial.bench.vector(id).first(steps), shapes)
    mismatches: list[Mismatch] = []
    for i, results in enumerate(trial.steps(spread)):
        try:
            trial.judge(spread, i, results)
        except Mismatch as mismatch:
            mismatches.append(mismatch)
    if id == LANES.id:
        tensors: list[list[Any]] = [[list(shape), 0, 0, 0] for shape in shapes]  # shape, wrong, first, last
        if mismatches:
            wrong = np.any([mismatch.wrong for mismatch in mismatches], axis=0)
            for tensor, (start, stop) in zip(tensors, spread.spans, strict=True):
                if (at := np.flatnonzero(wrong[start:stop])).size:
                    tensor[1:] = at.size, int(at[0]), int(at[-1])
        trial.result.evidence.setdefault("lists", []).append(tensors)
    if mismatches:
        raise mismatches[0]
