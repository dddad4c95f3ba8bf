"""`watch`: check the steps of a real training run through a torch optimizer's hooks."""

import sys
import time
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from adam_conformance.training.judging import Elements, Rules, confirmed, joined, judge
from adam_conformance.training.records import ParameterRecord, WatchReport
from adam_conformance.training.sampling import Sample, Unwatchable, group_rules, state_keys
from adam_oracle.dialects import parse_dialect
from adam_oracle.errors import InputError
from adam_oracle.formats import FLOAT32
from adam_oracle.precision import Declaration, Precision

# Checking may take this share of the run's time. However short its steps are, the first ones are checked, and the
# gap between checks is at most so many steps, or later that share of the steps so far.
_SHARE_OF_TIME = 0.02
_FIRST_STEPS, _LONGEST_GAP, _SHARE_OF_RUN = 2, 24, 0.125


class Watcher:
    """Made by `watch`. As a context manager it unhooks at the end, and raises unless the report is ok."""

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        names: Iterable[tuple[str, torch.Tensor]],
        dialect: str | Iterable[str],
        precision: Declaration,
        elements: int,
        every: int | None,
    ) -> None:
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise InputError(f"watch takes a torch.optim.Optimizer, not {type(optimizer).__name__}")
        if elements < 1 or (every is not None and every < 1):
            raise InputError("elements and every must be at least 1")
        if Precision.uniform(FLOAT32).declared(precision).owns_params:
            raise InputError("watch cannot see hidden weights: watch the optimizer that steps the master weights")
        self._dialect, self._precision = parse_dialect(dialect), precision
        self._keys = state_keys(optimizer, self._dialect)
        try:
            self._names = {param: name for name, param in dict(names).items()}
        except (TypeError, ValueError):
            raise InputError("names takes model.named_parameters(), or a dict of them") from None
        self._elements, self._every = elements, every
        self._random = np.random.default_rng(0)  # its own, so the run's random state is never touched
        self._records: dict[torch.Tensor, ParameterRecord] = {}
        self._samples: list[Sample] = []
        self._steps = self._checked_steps = self._last_checked = 0
        self._due_at = self._cost = 0.0
        self._hooks = [
            optimizer.register_step_pre_hook(self._before),
            optimizer.register_step_post_hook(self._after),
        ]

    def report(self) -> WatchReport:
        return WatchReport(self._steps, self._checked_steps, [replace(record) for record in self._records.values()])

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        self.close()
        if error_type is None and not (report := self.report()).ok:
            raise AssertionError(str(report))

    def _is_due(self) -> bool:
        if self._every:
            return (self._steps - 1) % self._every == 0
        longest_gap = max(_LONGEST_GAP, self._steps * _SHARE_OF_RUN)
        overdue = self._steps <= _FIRST_STEPS or self._steps - self._last_checked >= longest_gap
        return overdue or time.perf_counter() >= self._due_at

    def _before(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _is_nested():
            return None
        self._steps += 1
        self._samples = []
        if not self._is_due():
            return None
        closure = kwargs.get("closure") or (args[1] if len(args) > 1 else None)
        if not callable(closure):
            self._sample(optimizer)
            return None

        def sampling_closure() -> Any:  # the gradients exist only once the closure has run
            loss = closure()
            self._sample(optimizer)
            return loss

        if "closure" in kwargs:
            return args, kwargs | {"closure": sampling_closure}
        return (args[0], sampling_closure, *args[2:]), kwargs

    def _record(self, param: torch.Tensor, group: dict[str, Any], place: tuple[int, int]) -> ParameterRecord:
        if param not in self._records:
            own = group["param_names"][place[1]] if "param_names" in group else "group {}, tensor {}".format(*place)
            self._records[param] = ParameterRecord(self._names.get(param, own), tuple(param.shape))
        return self._records[param]

    def _sample(self, optimizer: Any) -> None:
        started, self._samples = time.perf_counter(), []
        # A gradient scaler leaves these on a fused optimizer, which then unscales, or skips the step, by itself.
        scale, overflowed = getattr(optimizer, "grad_scale", None), getattr(optimizer, "found_inf", None)
        if overflowed is not None and float(overflowed):
            return
        for number, group in enumerate(optimizer.param_groups):
            settings, dialect = group_rules(group, self._dialect)
            for position, param in enumerate(group["params"]):
                record = self._record(param, group, (number, position))
                if param.grad is None or not param.numel():
                    continue
                sample = Sample(param, self._positions(param.numel()), settings, dialect, self._keys, optimizer.state)
                try:
                    sample.begin(1.0 if scale is None else float(scale))
                    self._samples.append(sample)
                except Unwatchable as reason:
                    record.not_checked = str(reason)
        self._cost = time.perf_counter() - started

    def _positions(self, size: int) -> np.ndarray:
        if size <= self._elements:
            return np.arange(size)
        positions = self._random.integers(size, size=self._elements)
        positions[-1] = size - 1  # faults gather in the tail
        return positions

    def _after(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not self._samples or _is_nested():
            return
        started = time.perf_counter()
        batches: dict[Rules, list[tuple[Sample, Elements]]] = {}
        for sample in self._samples:
            try:
                counted, elements, rules = sample.end()
            except Unwatchable as reason:
                self._records[sample.param].not_checked = str(reason)
                continue
            if counted != rules.t and rules.t <= 2**24:
                self._found(sample, [f"its step count went from {rules.t - 1} to {counted}"])
            batches.setdefault(rules, []).append((sample, elements))
        with np.errstate(all="ignore"):
            for rules, members in batches.items():
                self._judge(rules._replace(precision=rules.precision.declared(self._precision)), members)
        self._samples, self._last_checked = [], self._steps
        self._checked_steps += 1
        now = time.perf_counter()
        self._due_at = now + (self._cost + now - started) / _SHARE_OF_TIME

    def _judge(self, rules: Rules, members: list[tuple[Sample, Elements]]) -> None:
        """All tensors that share their rules are judged in one pass."""
        elements = joined([part for _, part in members])
        judgement = judge(elements, rules)
        starts = np.cumsum([0, *(len(sample.positions) for sample, _ in members)])
        columns = ParameterRecord.counted(elements, judgement, members[0][1].after["params"].dtype)
        totals = np.add.reduceat(columns, starts[:-1], axis=1, dtype=np.intp).T.tolist()
        for (sample, _), counts, start, stop in zip(members, totals, starts, starts[1:], strict=False):
            record = self._records[sample.param]
            record.add(counts)
            if judgement.away is not None and not record.fault and (away := judgement.away[start:stop]).any():
                worst = int(np.argmax(away))
                if lines := confirmed(elements.at(np.array([start + worst])), rules):
                    from adam_conformance.training.explaining import diagnosis_lines

                    index = [int(i) for i in np.unravel_index(sample.positions[worst], record.shape)]
                    headline = (
                        f"{np.count_nonzero(away)} of {len(away)} sampled elements are wrong; the worst is {index}:"
                    )
                    # One diagnosis is enough where many tensors fail at once.
                    first = not any(other.fault for other in self._records.values())
                    self._found(
                        sample,
                        [headline, *lines, *(diagnosis_lines(elements.at(slice(start, stop)), rules) if first else [])],
                    )

    def _found(self, sample: Sample, lines: list[str]) -> None:
        record = self._records[sample.param]
        if not record.fault:
            record.fault, record.wrong_from, record.right_until = (
                "\n".join(lines),
                self._steps,
                self._last_checked,
            )
            warnings.warn(record.complaint, stacklevel=1)


def _is_nested() -> bool:
    """Whether this hook runs inside another step: a subclass that calls its parent's step runs the hooks twice.

    A counter of our own would go wrong for good once a step raised, since torch then skips the hooks after it.
    """
    wrapper = sys._getframe(2)
    frame = wrapper.f_back
    while frame and frame.f_code is not wrapper.f_code:
        frame = frame.f_back
    return frame is not None


def watch(
    optimizer: torch.optim.Optimizer,
    *,
    names: Iterable[tuple[str, torch.Tensor]] = (),
    dialect: str | Iterable[str] = (),
    precision: Declaration = None,
    elements: int = 128,
    every: int | None = None,
) -> Watcher:
    """Check `optimizer`'s steps from now on, without changing them. A fault gives a warning, and is in `.report()`.

    `names` takes `model.named_parameters()`. Each checked step samples `elements` of each tensor. By default as
    many steps are checked as fit in 2% of the run's time, with a floor for very short steps. `every` fixes the
    interval instead.
    """
    return Watcher(optimizer, names, dialect, precision, elements, every)
