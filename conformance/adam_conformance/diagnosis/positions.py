"""Patterns in which sizes, and which elements of a tensor, are wrong."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from adam_conformance.judge import Mismatch
from adam_conformance.scenarios.interpreter import Interpreter
from adam_conformance.scenarios.layouts import BROADCAST_AXIS
from adam_conformance.scenarios.model import IN_PART, Extent, Scenario
from adam_oracle.numbers import Array


class Pattern(NamedTuple):
    id: str
    summary: str
    elements: Callable[[int], range]  # those that it says are wrong, in a tensor of that size


def _with_rows(scenario: Scenario, position: int, rows: int) -> Scenario:
    tensors = enumerate(scenario.tensors)
    return scenario.with_tensors(t._replace(shape=(rows, *t.shape[1:])) if i == position else t for i, t in tensors)


def threshold(interpreter: Interpreter, scenario: Scenario) -> str:
    """Bisect the largest tensor's first axis."""
    position, tensor = max(enumerate(scenario.tensors), key=lambda pair: pair[1].size)
    right, wrong, row = 1, tensor.shape[0], math.prod(tensor.shape[1:])
    if interpreter.failure(_with_rows(scenario, position, right)):
        return ""
    while wrong - right > 1:
        middle = (right + wrong) // 2
        right, wrong = (
            (right, middle) if interpreter.failure(_with_rows(scenario, position, middle)) else (middle, wrong)
        )
    further = (wrong + 1, wrong + 6, wrong * 5 // 4)
    if not all(interpreter.failure(_with_rows(scenario, position, rows)) for rows in further):
        return ""  # it is not the size alone
    return f"a tensor has {wrong * row:,} elements or more (one of {right * row:,} is right)"


def _blocks(width: int) -> Iterator[Pattern]:
    yield Pattern("vector-tail", f"only the last n mod {width} elements", lambda n: range(n - n % width, n))
    summary = f"only the elements where a last vector of {width} overlaps the one before it"
    yield Pattern("vector-tail", summary, lambda n: range(n - width, n - n % width) if n % width else range(0))
    summary = f"only the last {width} elements, where the size is a multiple of {width},"
    yield Pattern("chunk-border", summary, lambda n: range(n if n % width else n - width, n))
    yield Pattern("chunk-border", f"only the last elements of blocks of {width}", lambda n: range(width - 1, n, width))
    yield Pattern("chunk-border", f"only the first elements of blocks of {width}", lambda n: range(0, n, width))
    yield Pattern(
        "chunk-border", f"only the first elements of later blocks of {width}", lambda n: range(width, n, width)
    )


def _patterns(first: int) -> Iterator[Pattern]:
    yield Pattern("last-element", "only the last elements of tensors", lambda n: range(n - 1, n))
    yield Pattern("first-element", "only the first elements of tensors", lambda n: range(1))
    yield Pattern(
        "chunk-border", f"only the elements from index {first} on", lambda n: range(first, n if first > 7 else 0)
    )
    for width in (*(2**power for power in range(1, 21)), 3, 1000, 10_000, 100_000, 1_000_000):
        yield from _blocks(width)


def _blamed(pattern: Pattern, seen: dict[int, Array]) -> int:
    """How many elements it blames, if it blames all the wrong ones and few others, and spares some; or else 0."""
    blamed = 0
    for size, wrong in seen.items():
        elements = pattern.elements(size)
        if not len(elements) / 2 <= len(wrong) <= len(elements) or not all(
            int(i) in elements for i in wrong[:: len(wrong) // 50 + 1]
        ):
            return 0
        blamed += len(elements)
    return blamed if blamed < sum(seen) else 0


def find(interpreter: Interpreter, scenario: Scenario, failure: Mismatch) -> Pattern | None:
    """A pattern must hold at further sizes too, which one that fits by chance will not."""
    position, shape = failure.element.tensor, failure.element.shape
    if not shape or position >= len(scenario.tensors):
        return None
    tensor = scenario.tensors[position]
    if tensor.extent is not Extent.WHOLE or tensor.theta in IN_PART or tensor.grad_layout in BROADCAST_AXIS:
        return None  # the inputs have a pattern of their own
    row, seen = math.prod(shape[1:]), {failure.wrong.size: np.flatnonzero(failure.wrong)}
    for rows in (shape[0] + 1, shape[0] + 11, shape[0] * 2 + 35, 2 ** shape[0].bit_length()):
        further = interpreter.failure(_with_rows(scenario, position, rows))
        if further and not (isinstance(further, Mismatch) and further.element.tensor == position):
            return None
        seen[rows * row] = np.flatnonzero(further.wrong if isinstance(further, Mismatch) else [])
    first = min(int(wrong[0]) for wrong in seen.values() if wrong.size)
    fits = [(count, pattern) for pattern in _patterns(first) if (count := _blamed(pattern, seen))]
    best = min(fits, key=lambda fit: fit[0], default=None)
    return best and best[1]._replace(summary=f"{best[1].summary} are wrong")
