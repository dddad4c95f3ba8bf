"""The audit of a torch optimizer, through its hooks."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from adam_conformance.adapters.torch_quantised import Codes
from adam_conformance.training.watching.audit import Sample, Watcher, WatchOptions
from adam_conformance.training.watching.continuity import Break
from adam_conformance.training.watching.marks import MARKED, Marks
from adam_conformance.training.watching.not_finite import BadElement, describe
from adam_conformance.training.watching.records import FaultKind
from adam_conformance.training.watching.torch_reading import Reading, Sampler, Watched, read
from adam_conformance.training.watching.torch_state import group_rules, innermost, state_keys
from adam_conformance.training.watching.torch_strays import Strays
from adam_conformance.training.watching.torch_tensors import Unwatchable, hit_positions, local, not_finite, values_at
from adam_oracle.dialects import Dialect
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT32
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

# So many weights are searched for NaN in each step. The tensors of a larger model take turns.
_SEARCHED = 2**22
# How often our hook gives way to one that was registered after it, and that changes the gradients.
_MOST_GIVING_WAY = 2
_NONE = np.empty(0, np.intp)


@dataclass
class _Begun:
    """A step under way."""

    readings: list[Reading]
    rules: dict[int, tuple[Settings, Dialect]]  # by the group's id
    scale: float | None
    judged: bool
    suspicious: bool  # a sampled gradient is not finite


class TorchWatcher(Watcher):
    def __init__(self, optimizer: object, names: Mapping[str, torch.Tensor], options: WatchOptions) -> None:
        self._optimizer = innermost(optimizer)
        self._keys = state_keys(self._optimizer, options.dialect)
        super().__init__(options)
        declared = Precision.uniform(FLOAT32).declared(options.precision)
        foreign = type(self._optimizer) not in (torch.optim.Adam, torch.optim.AdamW)
        self._sampler = Sampler(self._keys.corrected, options.precision, foreign, declared.owns_params)
        self._names = {id(tensor): name for name, tensor in names.items()}
        self._random = np.random.default_rng(0)  # its own, so the run's random state is never touched
        self._watched: dict[int, Watched] = {}
        self._strays: Strays | None = Strays(names, self._watched)
        self._begun: list[_Begun] = []  # a subclass that calls its parent's step runs the hooks inside each other
        self._started = self._ended = self._had_gradients = False
        self._gave_way = 0
        self._held()
        self._hooks = [
            self._optimizer.register_step_pre_hook(torch.compiler.disable(self._before)),
            self._optimizer.register_step_post_hook(self._hook(self._end)),
            self._optimizer.register_state_dict_post_hook(self._hook(self._saved)),
            self._optimizer.register_load_state_dict_post_hook(self._hook(self._loaded)),
        ]

    def _hook(self, work: Callable[[], None]) -> Callable[..., None]:
        def hook(*arguments: object) -> None:
            with self._harmlessly(), torch.no_grad():
                work()

        return torch.compiler.disable(hook)  # type: ignore[no-any-return]

    def _release(self) -> None:
        for hook in self._hooks:
            hook.remove()
        if self._strays:
            self._strays.close()
        self._hooks, self._watched, self._begun, self._strays = [], {}, [], None
        del self._optimizer

    def _held(self) -> list[Watched]:
        held = []
        for number, group in enumerate(self._optimizer.param_groups):
            for position, param in enumerate(group["params"]):
                if (watched := self._watched.get(id(param))) is None:
                    own = (
                        group["param_names"][position]
                        if "param_names" in group
                        else f"group {number}, tensor {position}"
                    )
                    record = self._new_record(self._names.get(id(param), own), ())
                    watched = self._watched[id(param)] = Watched(param, record, len(self._watched), group)
                watched.group = group
                held.append(watched)
        return held

    def _marks(self, readings: list[Reading] | None = None) -> dict[int, Marks]:
        if readings is None:
            readings = read(self._optimizer, self._keys, [(watched, _NONE) for watched in self._held()])
        return {reading.watched.key: reading.marks() for reading in readings}

    def _saved(self) -> None:
        self._continuity.saved(self._marks())

    def _loaded(self) -> None:
        self._continuity.loaded = True

    def _before(self, optimizer: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        closure = kwargs.get("closure") or (args[1] if len(args) > 1 else None)
        begin = self._hook(self._begin) if callable(closure) else None
        if not (begin and closure):
            with self._harmlessly(), torch.no_grad():
                self._begin()
            return None

        def closure_then_begin() -> Any:  # the gradients exist only once the closure has run
            loss = closure()
            begin()
            return loss

        if "closure" in kwargs:
            return args, kwargs | {"closure": closure_then_begin}
        return (args[0], closure_then_begin, *args[2:]), kwargs

    def _begin(self) -> None:
        optimizer, held = self._optimizer, self._held()
        self._begun = self._begun[-1:] * (not self._ended)
        self._ended = self._blind = False
        # A gradient scaler leaves these on a fused optimizer, which then unscales, or skips the step, by itself.
        scale, overflowed = getattr(optimizer, "grad_scale", None), getattr(optimizer, "found_inf", None)
        skipped = overflowed is not None and bool(overflowed)
        anew = self._options.samples_anew(self._steps) and not skipped
        readings = read(optimizer, self._keys, [(w, self._fresh(w) if anew else _NONE) for w in held], not skipped)
        gradients = [reading.values["grads"] for reading in readings if "grads" in reading.values]
        rules = {id(group): group_rules(optimizer, group, self._options.dialect) for group in optimizer.param_groups}
        # torch.distributed.checkpoint takes such a step to create the state that it then loads into.
        self._started = self._started or any(s.lr for s, _ in rules.values()) or any(map(np.any, gradients))
        if self._started and (broken := self._continuity.begins(self._marks(readings))):
            self._found(*broken)
        self._had_gradients |= skipped or any(watched.param.grad is not None for watched in held)
        suspicious = bool(gradients) and not np.isfinite(np.concatenate(gradients)).all()
        if suspicious or not self._steps:  # this step would spread a NaN, and hide where it began
            self._search(readings, after_step=False)
        if self._strays:
            for found in self._strays.observe({id(w.param) for w in held}, 1 + max((r.t for r in readings), default=0)):
                self._found(*found)
        judged = self._options.judges(self._steps) and not skipped
        self._begun.append(_Begun(readings, rules, None if scale is None else float(scale), judged, suspicious))

    def _fresh(self, watched: Watched) -> Array:
        """Random positions, and where most of the gradient is zero also some where it is not."""
        try:
            gradient = None if watched.param.grad is None else local(watched.param.grad)
        except Unwatchable:
            return _NONE
        if gradient is None or (size := gradient.numel()) <= MARKED:
            return _NONE
        if size <= (count := self._options.elements):
            return np.arange(size)
        positions = self._random.integers(size, size=count)
        if np.count_nonzero(values_at(gradient, positions)) < count / 2:
            return np.concatenate([positions, hit_positions(gradient, count, self._random)])
        return positions

    def _end(self) -> None:
        nested, self._ended = self._ended and bool(self._begun), True
        self._steps += not nested
        begun = self._begun.pop() if self._begun else None
        if begun is None:
            raise Unwatchable("a step ended whose beginning was not seen")
        if nested and self._started and (broken := self._continuity.begins(self._marks())):
            self._found(*broken)
        readings = read(self._optimizer, self._keys, [(before.watched, before.fresh) for before in begun.readings])
        after = {reading.watched: reading for reading in readings}
        pairs = [(r, after[r.watched]) for r in begun.readings if "grads" in r.values and r.watched in after]
        pairs = [(old, new) for old, new in pairs if len(old.positions) == len(new.positions)]
        for old, new in pairs if not nested else ():
            self._require_count(old.watched.record, old.t, new.t)
        if not nested:
            total = sum(math.prod(reading.watched.record.shape) for reading in readings)
            turns = 1 if begun.suspicious else total // _SEARCHED + 1
            self._search(readings, after_step=True, turns=turns)
        if begun.judged and pairs:
            self._checked_steps += not nested
            wrong = self._judge(self._samples(begun, pairs), counted=not nested)
            if wrong and not self._gives_way(begun, pairs, wrong):
                self._blame(wrong)
        # Only the outermost step may move the positions that were hit, since the others' readings depend on them.
        moved = [old for old, _ in pairs if old.fresh.size > self._options.elements and not self._begun]
        for old in moved:
            old.watched.hit = old.fresh[self._options.elements :][:MARKED]
        if self._started:
            self._continuity.ended(self._marks(None if moved else readings))

    def _samples(self, begun: _Begun, pairs: list[tuple[Reading, Reading]]) -> list[Sample]:
        samples = []
        for old, new in pairs:
            try:
                samples.append(self._sampler.sample(old, new, *begun.rules[id(old.watched.group)], begun.scale))
            except Unwatchable as reason:
                old.watched.record.not_checked = str(reason)
        return samples

    def _gives_way(
        self, begun: _Begun, pairs: list[tuple[Reading, Reading]], wrong: list[tuple[Sample, Array]]
    ) -> bool:
        """If the gradients as they are now explain the step, a later hook changed them. Ours then goes after it."""
        if self._gave_way >= _MOST_GIVING_WAY or all(sample.record.fault for sample, _ in wrong):
            return False
        now = {r.watched: r for r in read(self._optimizer, self._keys, [(r.watched, r.fresh) for r, _ in pairs], True)}
        for old, _ in pairs:
            old.values["grads"] = now[old.watched].values.get("grads", old.values["grads"])
        if self._judge(self._samples(begun, pairs), counted=False):
            return False
        self._gave_way += not self._begun
        for sample, away in wrong:
            sample.record.wrong -= min(sample.record.wrong, int(np.count_nonzero(away)))
        if not self._begun:
            self._hooks[0].remove()
            self._hooks[0] = self._optimizer.register_step_pre_hook(torch.compiler.disable(self._before))
        return True

    def _search(self, readings: list[Reading], after_step: bool, turns: int = 1) -> None:
        """For NaN and infinity, in every element of the tensors whose turn it is."""
        if FaultKind.NOT_FINITE in self._faults:
            return
        due = [reading for reading in readings if (reading.watched.key + self._steps) % turns == 0]
        names = ("params", "v") if after_step else ("params", "m", "v")  # a step carries a NaN from m into θ
        held = [
            (r, x) for r in due for name, x in r.watched.tensors(self._optimizer, self._keys).items() if name in names
        ]
        bad = {
            r.watched: (r, x) for (r, x), is_bad in zip(held, not_finite([x for _, x in held]), strict=True) if is_bad
        }
        if bad and turns > 1:
            self._search(readings, after_step)
        elif bad:
            reading, tensor = next(iter(bad.values()))
            cause = describe(
                self._bad_element(reading.watched, tensor, after_step), reading.watched.last_clean, reading.t
            )
            between = not after_step and reading.watched.last_clean in (None, reading.t)
            self._found(FaultKind.NOT_FINITE, reading.t + between, [watched.record for watched in bad], cause)
        for reading in due if not bad else ():
            reading.watched.last_clean = reading.t

    def _bad_element(self, watched: Watched, held: torch.Tensor | Codes, after_step: bool) -> BadElement:
        tensor = held.whole() if isinstance(held, Codes) else held
        position = np.array([int(tensor.isfinite().reshape(-1).to(torch.uint8).argmin())])
        tensors = watched.tensors(self._optimizer, self._keys)
        values: dict[str, float] = {
            name: float(values_at(tensors[name], position)[0]) for name in ("params", "m", "v") if name in tensors
        }
        gradient = watched.param.grad if after_step else None
        place = [int(i) for i in np.unravel_index(position[0], tensor.shape)]
        return BadElement(place, values, None if gradient is None else float(values_at(local(gradient), position)[0]))

    @torch.no_grad()
    def _last_look(self) -> list[Break]:
        held = self._held()
        self._search(read(self._optimizer, self._keys, [(watched, _NONE) for watched in held]), after_step=False)
        found = self._strays.left_out({id(watched.param) for watched in held}) if self._strays else []
        if self._steps and held and not (self._had_gradients or found or self._faults):
            hint = "They may be stale ones, which the model has replaced"
            self._note(f"no tensor of the optimizer had a gradient in {self._steps} steps. {hint}")
        return found
