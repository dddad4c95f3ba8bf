"""Patterns in which elements of which tensors are wrong."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from adam_conformance.bench import WIDTH, Bench
from adam_conformance.checks.shapes import survey
from adam_conformance.checks.spread import Shape
from adam_conformance.checks.trial import Trial
from adam_conformance.diagnosis.fitting import Budget, Observations
from adam_conformance.diagnosis.suspects import counting
from adam_conformance.outcomes import Failure
from adam_conformance.results import Finding, Result
from adam_oracle.catalogue import LANES


class Tensor(NamedTuple):
    shapes: list[Shape]  # of its whole list
    position: int
    wrong: int
    first: int
    last: int

    @property
    def shape(self) -> Shape:
        return self.shapes[self.position]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Rule(NamedTuple):
    id: str
    summary: str
    elements: Callable[[Tensor], range]  # those that it says are wrong


def _tensors(lists: Sequence[list[list[Any]]]) -> list[Tensor]:
    tensors = []
    for listed in lists:
        shapes = [tuple(shape) for shape, *_ in listed]
        tensors += [Tensor(shapes, position, *entry[1:]) for position, entry in enumerate(listed)]
    return [tensor for tensor in tensors if tensor.size]


def _whole(id: str, summary: str, applies: Callable[[Tensor], bool]) -> Rule:
    return Rule(id, summary, lambda tensor: range(tensor.size if applies(tensor) else 0))


def _block_rules(width: int, smallest: int) -> Iterator[Rule]:
    def tail(least: int) -> Callable[[Tensor], range]:
        return lambda t: range(t.size - t.size % width if t.size >= least else t.size, t.size)

    summary = f"only the last n mod {width} elements of a tensor"
    yield Rule("vector-tail", summary, tail(0))
    yield Rule(
        "vector-tail",
        f"only the elements where a last vector of {width} overlaps the one before it",
        lambda t: range(t.size - width, t.size - t.size % width) if t.size % width and t.size >= smallest else range(0),
    )
    yield Rule("vector-tail", f"{summary} of more than {width}", tail(width))
    yield Rule("vector-tail", f"{summary} of {smallest} or more", tail(smallest))
    yield Rule(
        "chunk-border",
        f"only the last {width} elements of a tensor whose size is a multiple of {width}",
        lambda t: range(t.size - width if t.size % width == 0 else t.size, t.size),
    )
    for offset, which in ((0, "first"), (width - 1, "last")):
        summary = f"only the {which} element of each block of {width}"
        yield Rule("chunk-border", summary, lambda t, offset=offset: range(offset, t.size, width))  # type: ignore[misc]
    yield Rule(
        "chunk-border",
        f"only the first element of each later block of {width}",
        lambda t: range(width, t.size, width),
    )


def _rules(wrong: list[Tensor], right: list[Tensor]) -> Iterator[Rule]:
    yield Rule("last-element", "only the last element of a tensor", lambda t: range(t.size - 1, t.size))
    yield Rule("first-element", "only the first element of a tensor", lambda t: range(1))
    start, smallest, largest = (
        min(t.first for t in wrong),
        min(t.size for t in wrong),
        max(t.size for t in wrong),
    )
    if start > 1:
        yield Rule("chunk-border", f"only the elements from index {start} on", lambda t: range(start, t.size))
    for width in (*(2**power for power in range(1, 21)), 3, 1000, 10_000, 100_000, 1_000_000):
        yield from _block_rules(width, smallest)

    ranks = sorted({len(tensor.shape) for tensor in wrong})
    listed = (
        f"{ranks[0]} or more"
        if ranks[0] > 0 and ranks[-1] == 5 and len(ranks) == 6 - ranks[0]
        else " or ".join(map(str, ranks))
    )
    yield _whole("tensor-rank", f"only tensors with {listed} dimensions", lambda t: len(t.shape) in ranks)
    yield _whole(
        "tensor-shape",
        "only matrices and higher ranks with an axis of size 1",
        lambda t: len(t.shape) > 1 and 1 in t.shape,
    )
    below = max((t.size for t in right if t.size < smallest), default=None)
    above = min((t.size for t in right if t.size > largest), default=None)
    if below is not None:
        summary = f"only tensors of {smallest} elements or more (one of {below} is right)"
        yield _whole("tensor-size", summary, lambda t: t.size >= smallest)
    if above is not None:
        summary = f"only tensors of {largest} elements or fewer (one of {above} is right)"
        yield _whole("tensor-size", summary, lambda t: t.size <= largest)

    position, length = min(t.position for t in wrong), min(len(t.shapes) for t in wrong)
    yield _whole("tensor-list", "only the last tensor of a list", lambda t: t.position == len(t.shapes) - 1 > 0)
    yield _whole("tensor-list", "only lists that end with an empty tensor", lambda t: math.prod(t.shapes[-1]) == 0)
    yield _whole(
        "tensor-list",
        "only the tensors after an empty one",
        lambda t: 0 in map(math.prod, t.shapes[: t.position]),
    )
    if position:
        summary = f"only the tensors from position {position} of a list on, counting from 0"
        yield _whole("tensor-list", summary, lambda t: t.position >= position)
    if len(places := sorted({t.position for t in wrong})) <= 6:
        summary = f"only the tensors at position {' or '.join(map(str, places))} of a list, counting from 0"
        yield _whole("tensor-list", summary, lambda t: t.position in places)
    summary = "only tensors that share their shape with another in the list"
    yield _whole("equal-shapes", summary, lambda t: t.shapes.count(t.shape) > 1)
    summary = "only tensors that share their size with another in the list"
    yield _whole("equal-shapes", summary, lambda t: list(map(math.prod, t.shapes)).count(t.size) > 1)
    if length > 1:
        summary = f"only lists of {length} tensors or more"
        yield _whole("tensor-list", summary, lambda t: len(t.shapes) >= length)


def _fits(rule: Rule, tensors: list[Tensor]) -> int | None:
    """How many elements the rule blames, if it blames all the wrong ones and few others."""
    blamed = wrong = spared = 0
    for tensor in tensors:
        elements = rule.elements(tensor)
        if tensor.wrong > len(elements) or (
            tensor.wrong and not (tensor.first in elements and tensor.last in elements)
        ):
            return None
        if len(elements) >= 8 and tensor.wrong < len(elements) / 4:
            return None
        blamed, spared = blamed + len(elements), spared + tensor.size - len(elements)
        wrong += tensor.wrong
    return blamed if spared and wrong >= blamed / 2 else None


def _best(tensors: list[Tensor]) -> Rule | None:
    wrong, right = [t for t in tensors if t.wrong], [t for t in tensors if not t.wrong]
    fits = [(n, rule) for rule in (_rules(wrong, right) if wrong else ()) if (n := _fits(rule, tensors))]
    if fits:
        return min(fits, key=lambda fit: fit[0])[1]
    shapes = list(dict.fromkeys(tensor.shape for tensor in wrong))
    if 0 < len(shapes) < len(right) / 4 and not any(tensor.shape in shapes for tensor in right):
        listed = " and ".join(map(str, shapes[:4]))
        return _whole("tensor-shape", f"only some shapes, such as {listed}", lambda t: t.shape in shapes)
    return None


def find(bench: Bench, results: Sequence[Result], budget: Budget) -> Finding | None:
    lists = [listed for result in results for listed in result.evidence.get("lists", [])]
    tensors = _tensors(lists)
    if not any(tensor.wrong for tensor in tensors):
        return None
    if not any(t.wrong for t in tensors if len(t.shapes) == 1) and (shared := _shared_counter(bench, budget)):
        return shared
    if not _best(tensors):
        return None
    # Further sizes, each alone in its optimizer, which a rule that fits by chance will not survive.
    smallest = min(tensor.size for tensor in tensors if tensor.wrong)
    trial = Trial(bench)
    for size in (WIDTH, smallest + 5, smallest * 3 // 4 + 7, 203):
        budget.check()
        with suppress(Failure):
            survey(trial, [(size,)], LANES.id, 2)
    rule = _best(tensors + _tensors(trial.result.evidence.get("lists", [])))
    return rule and Finding(rule.id, f"the results are wrong in {rule.summary}")


def _shared_counter(bench: Bench, budget: Budget) -> Finding | None:
    """Does tensor i of n see step (t-1)·n + i + 1?"""
    seen = Observations(bench, budget)
    for count, case in ((2, seen.cases[0]), (3, seen.cases[1])):
        try:
            results = np.split(seen.run(case, count), count, axis=1)
        except Failure:
            return None
        for i, actual in enumerate(results):
            stepper = counting(lambda t, n=count, i=i: (t - 1) * n + i + 1)  # type: ignore[misc]
            if any(comparison.wrong.any() for comparison in seen.compare(case, actual, bench.dialect, stepper)):
                return None
    summary = "the tensors share one step counter, which advances for each of them"
    return Finding("shared-counter", summary, "Advance t once in a step, or keep one t for each tensor.")
