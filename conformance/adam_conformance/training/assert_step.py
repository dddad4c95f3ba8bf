"""`assert_step`: the derived bound for a test that has its own tensors."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adam_conformance.runner.heap import keep_freed_memory
from adam_conformance.training.judging import Elements, Rules, Tally, confirmed, joined, judge
from adam_conformance.training.tensors import Index, pieces, read, readable
from adam_oracle.dialects import has_maximum, parse_dialect
from adam_oracle.equations import Settings
from adam_oracle.error_model.bounds import proves
from adam_oracle.errors import InputError
from adam_oracle.formats import Format
from adam_oracle.precision import Declaration, Precision

# A block's float64 temporaries stay in cache, yet each operation is long enough for two threads to share the GIL.
# A piece is what one copy may bring from a device.
BLOCK, PIECE = 2**16, 2**18
_MOST_THREADS = 2
_SAMPLE = 256
_DEFAULTS = Settings()


class StepSummary(NamedTuple):
    """What a passing step proved, in elements."""

    elements: int
    conclusive: int
    inconclusive: int  # within their bounds, which are too wide to show that θ moved
    outside_domain: int  # not checked


class _Tensors(NamedTuple):
    before: dict[str, Any]
    after: dict[str, Any]

    def read(self, index: Index) -> Elements:
        return Elements(*({name: read(tensor, index) for name, tensor in side.items()} for side in self))


def assert_step(
    before: Mapping[str, Any],
    after: Mapping[str, Any],
    grads: Any,
    *,
    t: int,
    lr: float = _DEFAULTS.lr,
    betas: tuple[float, float] = _DEFAULTS.betas,
    eps: float = _DEFAULTS.eps,
    weight_decay: float = _DEFAULTS.weight_decay,
    dialect: str | Iterable[str] = (),
    precision: Declaration = None,
) -> StepSummary:
    """Raise AssertionError unless `after` is what a correct step number `t` makes of `before` and `grads`.

    `before` maps "params", "m", "v" and, for AMSGrad, "v_max" to NumPy, torch or JAX arrays. `after` needs
    only "params"; whatever else it has is checked too. The arrays' dtypes give the precision profile, and
    `precision` adds to it. Raises `InputError`, a ValueError, for arguments that make no sense.
    """
    __tracebackhide__ = True
    switches = parse_dialect(dialect)
    tensors, formats = _gather(before, after, grads, ("params", "m", "v", *["v_max"] * has_maximum(switches)))
    profile = Precision(formats["params"], formats["grads"], formats["m"], formats["v"]).declared(precision)
    if profile.owns_params:
        raise InputError('one step cannot show hidden weights: pass the master weights themselves as "params"')
    t = t.item() if hasattr(t, "item") and np.ndim(t) == 0 else t  # frameworks count in tensors
    if not (isinstance(t, int | float) and 1 <= t < 2**63 and t == int(t)):
        raise InputError(f"t is this step's number, a whole number counted from 1, not {t}")
    rules = Rules(Settings(lr, betas, eps, weight_decay).validated(), int(t), switches, profile)
    shape = tuple(tensors.before["params"].shape)

    keep_freed_memory()
    tally, size = Tally(), math.prod(shape)
    with np.errstate(all="ignore"):
        for part in _judge_pieces(tensors, rules, shape):
            tally.merge(part)
        if message := _complaint(tensors, rules, tally, shape):
            raise AssertionError(message)
    summary = StepSummary(size, tally.conclusive, size - tally.conclusive - tally.outside, tally.outside)
    if not (tally.conclusive and proves(tally.conclusive_moves, tally.moves)):
        raise AssertionError(
            f"no element could be checked: of {size}, {summary.outside_domain} are outside the error model's domain, "
            f"and {summary.inconclusive} move too little for their bound to show it. Smaller parameters show more."
        )
    if tally.outside:
        warnings.warn(
            f"{tally.outside} of {size} elements are outside the error model's domain, so not checked",
            stacklevel=2,
        )
    return summary


def _gather(
    before: Mapping[str, Any], after: Mapping[str, Any], grads: Any, names: tuple[str, ...]
) -> tuple[_Tensors, dict[str, Format]]:
    for side, given, needed in (("before", before, names), ("after", after, names[:1])):
        if not isinstance(given, Mapping):
            raise InputError(f"{side} must map {', '.join(map(repr, needed))} to arrays")
        if missing := [name for name in needed if name not in given]:
            raise InputError(f"{side} has no {missing[0]!r}; it needs {', '.join(needed)}")
        if unknown := [name for name in given if name not in names]:
            hint = ", and v_max goes with an AMSGrad dialect" if "v_max" in unknown else ""
            raise InputError(f"{side}[{unknown[0]!r}] would not be checked: the keys are {', '.join(names)}{hint}")
    tensors, formats = _Tensors({}, {}), dict[str, Format]()
    for side, given, target in zip(("before", "after"), ({**before, "grads": grads}, after), tensors, strict=True):
        for name in sorted(given, key=(*names, "grads").index):
            label = "grads" if name == "grads" else f"{side}[{name!r}]"
            target[name], format = readable(label, given[name])
            shape, expected = tuple(target[name].shape), tuple(tensors.before["params"].shape)
            if shape != expected:
                raise InputError(f"{label} has shape {shape}, but before['params'] has shape {expected}")
            if name == "params" and formats.get(name, format) is not format:
                raise InputError(f"{label} has dtype {format.name}, but before['params'] has {formats[name].name}")
            formats[name] = max(format, formats.get(name, format), key=lambda format: format.unit)
    return tensors, formats


def _judge_pieces(tensors: _Tensors, rules: Rules, shape: tuple[int, ...]) -> Iterator[Tally]:
    work = partial(_judge_piece, tensors, rules)
    if math.prod(shape) <= PIECE:
        yield from map(work, pieces(shape, PIECE))
        return
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        yield from pool.map(work, pieces(shape, PIECE))


@np.errstate(all="ignore")
def _judge_piece(tensors: _Tensors, rules: Rules, place: tuple[int, Index]) -> Tally:
    start, piece = place[0], tensors.read(place[1])
    for name in ("v", "v_max"):
        if name in piece.before and (piece.before[name] < 0).any():
            raise InputError(f"before[{name!r}] has negative elements, which an average of squares cannot have")
    tally = Tally()
    for offset in range(0, len(piece.before["params"]), BLOCK):
        block = piece.at(slice(offset, offset + BLOCK))
        tally.add(block, judge(block, rules), start + offset)
    return tally


def _is_same_memory(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.__array_interface__ == second.__array_interface__
    return first is second


def _complaint(tensors: _Tensors, rules: Rules, tally: Tally, shape: tuple[int, ...]) -> str:
    worst = next(((o, lines) for o in tally.worst if (lines := confirmed(o.element, rules))), None)
    if worst is None:
        return ""
    from adam_conformance.training.explaining import diagnosis_lines  # a passing step need not load it

    def index(position: int) -> str:
        return str([int(i) for i in np.unravel_index(position, shape)])

    size = math.prod(shape)
    places = [
        *map(index, tally.first_wrong),
        *["...", index(tally.last_wrong)] * (tally.wrong > len(tally.first_wrong)),
    ]
    lines = [f"{tally.wrong} of {size} elements are wrong, at {', '.join(places)}."]
    if tally.outside:
        lines.append(f"{tally.outside} elements are outside the error model's domain, and were not checked.")
    lines += [f"The worst, confirmed in mpmath, is {index(worst[0].position)}:", *worst[1]]
    first, run = tally.first_wrong[0], tally.last_wrong - tally.first_wrong[0] + 1
    if run == tally.wrong < size:
        where = "last" if tally.last_wrong == size - 1 else "first" if first == 0 else ""
        lines.append(f"Pattern: only the {where} {run} elements are wrong." if where else "")
    if aliased := [name for name, array in tensors.after.items() if _is_same_memory(array, tensors.before[name])]:
        return "\n".join(
            [
                *filter(None, lines),
                f"Cause: before[{aliased[0]!r}] is the same memory as after's. Copy it before the step.",
            ]
        )
    # The offenders, and elements from the whole of the first piece, right or wrong.
    piece = tensors.read(next(pieces(shape, PIECE))[1])
    spaced = piece.at(slice(None, None, len(piece.before["params"]) // _SAMPLE | 1))
    lines += diagnosis_lines(joined([spaced, *(offender.element for offender in tally.worst)]), rules)
    return "\n".join(filter(None, lines))
