"""One parameter of a torch optimizer, read before and after a step."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from adam_conformance.adapters.torch_quantised import Codes, codes_in
from adam_conformance.stepwise import Elements, Rules
from adam_conformance.training.watching.audit import Sample
from adam_conformance.training.watching.marks import MARKED, Marks, marked_positions
from adam_conformance.training.watching.records import ParameterRecord
from adam_conformance.training.watching.torch_state import StateKeys
from adam_conformance.training.watching.torch_tensors import FORMAT_OF, Unwatchable, local, pick, to_host
from adam_oracle.dialects import Dialect, has_maximum
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT32, Format
from adam_oracle.numbers import Array
from adam_oracle.precision import Precision

_NO_POSITIONS = np.empty(0, np.intp)
_OWN = ("params", "grads", "m", "v", "v_max")


@dataclass(eq=False)
class Watched:
    param: torch.Tensor
    record: ParameterRecord
    key: int
    group: dict[str, Any]
    hit: Array = field(default_factory=lambda: _NO_POSITIONS)  # where a sparse gradient was last
    last_clean: int | None = None  # the t at which it was last seen to be finite throughout
    _index: torch.Tensor | None = None

    def tensors(self, optimizer: torch.optim.Optimizer, keys: StateKeys) -> dict[str, torch.Tensor | Codes]:
        """Its weights and its moments, and by their own keys any other state of its shape."""
        state = optimizer.state.get(self.param, {})  # indexing would add an entry to the optimizer's defaultdict
        tensors: dict[str, torch.Tensor | Codes] = {"params": local(self.param)}
        for name, key in keys.moments.items():
            if state.get(key) is not None:
                tensors[name] = codes_in(state, key) or local(state[key])
                if tensors[name].shape != tensors["params"].shape:
                    raise Unwatchable("its state has another shape than it has")
        if len(state) - (keys.t in state) >= len(tensors):
            for key, value in state.items():
                alike = isinstance(value, torch.Tensor) and value.shape == self.param.shape and value.dtype in FORMAT_OF
                if alike and key != keys.t and key not in keys.moments.values():
                    tensors[f"state {key}"] = local(value)
        return tensors

    def counter(self, optimizer: torch.optim.Optimizer, keys: StateKeys) -> torch.Tensor | float:
        holder = self.group if keys.t_on_group else optimizer.state.get(self.param, {})
        return holder.get(keys.t, 0)  # type: ignore[no-any-return]

    def index(self, tensor: torch.Tensor | Codes, fresh: Array) -> tuple[Array, torch.Tensor]:
        """The marked positions, then those that were hit, then the fresh ones."""
        marked = marked_positions(tensor.shape.numel())
        if self.hit.size or fresh.size:
            positions = np.concatenate([marked, self.hit, fresh])
            return positions, torch.from_numpy(positions).to(tensor.device)
        if self._index is None or self._index.device != tensor.device or self.record.shape != tensor.shape:
            self._index = torch.tensor(marked, device=tensor.device)
        return marked, self._index


@dataclass
class Reading:
    watched: Watched
    fresh: Array
    positions: Array
    formats: dict[str, Format]
    values: dict[str, Array] = field(default_factory=dict)
    t: int = 0
    quantised: frozenset[str] = frozenset()  # the moments that were read from codes

    def marks(self) -> Marks:
        hit = self.watched.hit.size
        moments = {name: self.values[name] for name in ("m", "v") if name in self.values}
        if not (self.t or any(values.any() for values in moments.values())):
            moments = {}  # as a skipped first step leaves them
        return Marks(
            self.watched.record,
            self.t if moments else 0,
            self.values["params"][:MARKED],
            {name: values[:MARKED] for name, values in moments.items()},
            {name: self.formats[name] for name in moments},
            b"".join(values[MARKED : MARKED + hit].tobytes() for values in moments.values()) if hit else b"",
        )


def read(
    optimizer: torch.optim.Optimizer, keys: StateKeys, wanted: list[tuple[Watched, Array]], gradients: bool = False
) -> list[Reading]:
    """Each with its fresh positions. One that cannot be read is left out, and its record says why."""
    readings, vectors, places = [], [], list[tuple[Reading, str]]()
    for watched, fresh in wanted:
        try:
            tensors = watched.tensors(optimizer, keys)
            if gradients and watched.param.grad is not None:
                tensors["grads"] = local(watched.param.grad)
                if tensors["grads"].shape != tensors["params"].shape:
                    raise Unwatchable("its gradient is sharded in another way than it is")
            if not tensors["params"].shape.numel():
                raise Unwatchable("it has no elements in this process")
        except Unwatchable as reason:
            watched.record.not_checked = str(reason)
            continue
        positions, index = watched.index(tensors["params"], fresh)
        watched.record.not_checked, watched.record.shape = "", tuple(tensors["params"].shape)
        readings.append(
            reading := Reading(watched, fresh, positions, {n: FORMAT_OF[x.dtype] for n, x in tensors.items()})
        )
        reading.quantised = frozenset(name for name, tensor in tensors.items() if isinstance(tensor, Codes))
        for name, tensor in tensors.items():
            vectors.append(pick(tensor, index if tensor.device == index.device else index.to(tensor.device)))
            places.append((reading, name))
        if isinstance(t := watched.counter(optimizer, keys), torch.Tensor) and not t.is_cpu:
            vectors.append(t.view(1))  # so that it does not wait for the device by itself
            places.append((reading, "t"))
        else:
            reading.t = int(t)
    for (reading, name), values in zip(places, to_host(vectors), strict=True):
        if name == "t":
            reading.t = int(values[0])
        else:
            reading.values[name] = values
    return readings


def _is_rounding_of(theta: Array, wider: Array, format: Format) -> Array:
    return np.asarray(~(np.abs(theta - wider) > 2 * (np.abs(wider) * format.unit + format.underflow)))


@lru_cache(maxsize=64)
def _precision(formats: tuple[Format, Format, Format, Format], declared: tuple[str, ...]) -> Precision:
    return replace(Precision(*formats).declared(declared), master=None, compensated=False)


@dataclass(frozen=True)
class Sampler:
    """Makes one step's sample from two readings."""

    corrected: bool
    declared: tuple[str, ...]  # the precision profile, in words
    may_hide_digits: bool  # it is not one of torch's own classes
    hides_digits: bool  # it is declared to

    def sample(
        self, before: Reading, after: Reading, settings: Settings, dialect: Dialect, scale: float | None
    ) -> Sample:
        names, t = ("m", "v", "v_max") if has_maximum(dialect) else ("m", "v"), before.t + 1
        if missing := [name for name in names if name not in after.values]:
            raise Unwatchable(f"its state has no {missing[0]}")
        old = {name: before.values[name] if name in before.values else np.zeros(len(after.positions)) for name in names}
        new = {name: after.values[name] for name in names}
        if self.corrected:
            for name, beta in zip("mv", settings.betas, strict=True):
                old[name], new[name] = old[name] * (1 - beta ** (t - 1)), new[name] * (1 - beta**t)

        formats, grads = after.formats, before.values["grads"]
        of_grads, of_params = before.formats["grads"], formats["params"]
        if scale is not None:  # a fused kernel unscales in float32 at least, and does not round that to 16 bits
            of_grads = of_grads if of_grads.holds(FLOAT32) else FLOAT32
            grads = (grads / scale).astype(of_grads.dtype).astype(np.float64)
        theta, result = before.values["params"], after.values["params"]
        others = [name for name in formats if name not in _OWN]
        wider = (name for name in others if formats[name].unit < of_params.unit)
        master = next((name for name in wider if _is_rounding_of(result, after.values[name], of_params).all()), None)
        if master:  # where the caller has changed a weight, its master must have followed
            kept = before.values.get(master, theta)
            theta, result = np.where(_is_rounding_of(theta, kept, of_params), kept, theta), after.values[master]
            of_params = formats[master]
        suspect = (
            self.may_hide_digits and of_params.unit > FLOAT32.unit and (others or formats["m"].unit < of_params.unit)
        )
        precision = _precision((of_params, of_grads, formats["m"], formats["v"]), self.declared)
        rules = Rules(
            settings, t, dialect, precision, self.corrected, not master and bool(self.hides_digits or suspect)
        )
        plain = {name: values for name, values in new.items() if name not in after.quantised}
        elements = Elements({"params": theta, **old, "grads": grads}, {"params": result, **plain})
        return Sample(after.watched.record, after.positions, elements, rules)
