"""`assert_step`: the derived bound for a test that has its own tensors."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from adam_conformance.runner.heap import keep_freed_memory
from adam_conformance.stepwise import Rules, judge
from adam_conformance.training.leaves import Leaf, gather
from adam_conformance.training.tally import Tally
from adam_conformance.training.tensors import Index, pieces
from adam_oracle import equations
from adam_oracle.dialects import has_maximum, parse_dialect
from adam_oracle.equations import Settings
from adam_oracle.error_model.screen import Screen
from adam_oracle.errors import InputError
from adam_oracle.numbers import FAST
from adam_oracle.precision import Declaration, Precision

# A block's temporaries stay in cache, yet each operation is long enough for two threads to share the GIL.
# A piece is what one copy may bring from a device.
BLOCK, PIECE = 2**16, 2**19
_SMALLEST_SCREENED = 2**11
_MOST_THREADS = 2
_DEFAULTS = Settings()


class StepSummary(NamedTuple):
    """What a passing step proved, in elements."""

    elements: int
    conclusive: int
    inconclusive: int  # within their bounds, which are too wide to show that θ moved
    outside_domain: int  # not checked


class _Job(NamedTuple):
    leaf: int
    start: int
    place: Index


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
    min_proved: float = 0.5,
) -> StepSummary:
    """Raise AssertionError unless `after` is what a correct step number `t` makes of `before` and `grads`.

    `before` maps "params", "m", "v" and, for AMSGrad, "v_max" to NumPy, torch, JAX or MLX arrays, or to lists, dicts
    or pytrees of them. `after` needs only "params"; whatever else it has is checked too. The arrays' dtypes give the
    precision profile, and `precision` adds to it. At least the share `min_proved` of all elements must be proved.
    Raises `InputError`, a ValueError, for arguments that make no sense.
    """
    __tracebackhide__ = True
    switches = parse_dialect(dialect)
    if "quantised" in Precision.words_of(precision) and isinstance(
        after, Mapping
    ):  # the new moments are rounded to codes
        after = {name: value for name, value in after.items() if name not in ("m", "v", "v_max")}
    leaves = gather(before, after, grads, ("params", "m", "v", *["v_max"] * has_maximum(switches)))
    t = t.item() if hasattr(t, "item") and not getattr(t, "ndim", 0) else t  # frameworks count in tensors
    if not (isinstance(t, int | float) and 1 <= t < 2**63 and t == int(t)):
        raise InputError(f"t is this step's number, a whole number counted from 1, not {t}")
    if not (isinstance(min_proved, int | float) and 0 <= min_proved <= 1):
        raise InputError(f"min_proved is a share of the elements, from 0 to 1, not {min_proved!r}")
    settings = Settings(lr, betas, eps, weight_decay).validated()
    rules = [Rules(settings, int(t), switches, _profile(leaf, precision)) for leaf in leaves]

    keep_freed_memory()
    tallies, whole = [Tally() for _ in leaves], Tally()
    with np.errstate(all="ignore"):
        for job, part in _judge_jobs(leaves, rules):
            tallies[job.leaf].merge(part)
            whole.merge(part)
        if whole.wrong or whole.hidden_nan or any(leaf.narrowed for leaf in leaves):
            from adam_conformance.training.complaints import complaint  # a passing step need not load it

            if message := complaint(leaves, rules, tallies):
                raise AssertionError(message)
    size = sum(math.prod(leaf.shape) for leaf in leaves)
    summary = StepSummary(size, whole.proved, size - whole.proved - whole.outside, whole.outside)
    if not whole.proved or whole.proved < min_proved * size:
        raise AssertionError(_too_little(summary, min_proved))
    if whole.outside:
        warnings.warn(
            f"{whole.outside} of {size} elements are outside the error model's domain, so not checked", stacklevel=2
        )
    if whole.decays and not whole.decays_shown:
        message = (
            "the decay was not proved: it is too small to show, so leaving it out would pass too. Raise lr*weight_decay"
        )
        warnings.warn(message, stacklevel=2)
    return summary


def _profile(leaf: Leaf, declared: Declaration) -> Precision:
    formats = leaf.formats
    profile = Precision(formats["params"], formats["grads"], formats["m"], formats["v"]).declared(declared)
    if profile.owns_params:
        raise InputError('one step cannot show hidden weights: pass the master weights themselves as "params"')
    return profile


def _too_little(summary: StepSummary, least: float) -> str:
    size, proved, inconclusive, outside = summary
    opening = (
        f"only {proved} of {size} elements were proved, where {least:.0%} must be"
        if proved
        else f"no element could be checked, of {size}"
    )
    lines = [f"{opening}. None was found wrong."]
    if inconclusive:
        lines.append(f"  {inconclusive} move too little for their bound to show it.")
        lines.append("    Use smaller parameters, a larger lr, or gradients that are not zero.")
    if outside:
        lines.append(f"  {outside} are outside the error model's domain.")
        lines.append("    Use finite inputs, far from overflow, and eps > 0.")
    return "\n".join([*lines, *["  To accept a smaller share, pass min_proved."] * bool(proved)])


def _judge_jobs(leaves: list[Leaf], rules: list[Rules]) -> Iterator[tuple[_Job, Tally]]:
    def work(job: _Job) -> tuple[_Job, Tally]:
        return job, _judge_piece(leaves[job.leaf], rules[job.leaf], job)

    jobs = [_Job(n, *piece) for n, leaf in enumerate(leaves) for piece in pieces(leaf.shape, PIECE)]
    # MLX evaluates only on the thread that made an array, and the same holds for a device's current stream.
    on_host = all(
        isinstance(tensor, np.ndarray) for leaf in leaves for tensor in (*leaf.before.values(), *leaf.after.values())
    )
    if not on_host or sum(math.prod(leaf.shape) for leaf in leaves) <= max(PIECE, BLOCK / 4 * len(leaves)):
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        yield from pool.map(work, jobs)


@np.errstate(all="ignore")
def _judge_piece(leaf: Leaf, rules: Rules, job: _Job) -> Tally:
    piece, tally = leaf.read(job.place), Tally()
    size = len(piece.before["params"])
    for name in ("v", "v_max"):
        if name in piece.before and (piece.before[name] < 0).any():
            raise InputError(
                f"before[{name!r}]{leaf.path} has negative elements, which an average of squares cannot have"
            )
    blocks = [slice(offset, offset + BLOCK) for offset in range(0, size, BLOCK)]
    screened = size >= _SMALLEST_SCREENED and {values.dtype for side in piece for values in side.values()} == {
        np.dtype(np.float32)
    }
    k = equations.coefficients(rules.settings, rules.t, rules.dialect, FAST)
    if not (screened and (screen := Screen.of(k, rules.precision))):
        for block in blocks:
            tally.add(part := piece.at(block), judge(part, rules), range(job.start, job.start + size)[block])
        return tally

    accepted = np.concatenate([screen.accepts(*piece.at(block)) for block in blocks])
    accepted[:: size // 64] = False  # the full model sees some of every piece, and says whether the decay shows
    rest = np.flatnonzero(~accepted)
    tally.add_proved(size - rest.size)
    for offset in range(0, rest.size, BLOCK):
        own = rest[offset : offset + BLOCK]
        tally.add(part := piece.at(own), judge(part, rules), own + job.start)
    return tally
