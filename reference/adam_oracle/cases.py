"""A case: the inputs of a short run over a few independent elements, called lanes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from adam_oracle.equations import Settings
from adam_oracle.numbers import Array


class Inputs(NamedTuple):
    """What the caller hands to one step."""

    lr: float
    grads: Array
    params: Array | None  # None: the result of the step before


class Start(NamedTuple):
    """The state after `t` steps. Without m and v, those steps had zero gradients."""

    t: int = 0
    m: Array | None = None
    v: Array | None = None
    v_max: Array | None = None


@dataclass(frozen=True)
class Case:
    id: str  # clause/name
    catches: str
    settings: Settings
    steps: tuple[Inputs, ...]
    start: Start = Start()  # noqa: RUF009 (immutable)

    @property
    def clause(self) -> str:
        return self.id.partition("/")[0]

    @property
    def lanes(self) -> int:
        return len(self.steps[0].grads)

    @property
    def changes_lr(self) -> bool:
        return any(inputs.lr != self.settings.lr for inputs in self.steps)

    def free_running(self) -> "Case":
        """The same run with every result fed back, for an optimizer that owns its parameters."""
        return replace(self, steps=(self.steps[0], *(s._replace(params=None) for s in self.steps[1:])))

    def select(self, lanes: Array) -> "Case":
        def pick(values: Array | None) -> Array | None:
            return None if values is None else values[lanes]

        steps = tuple(Inputs(s.lr, s.grads[lanes], pick(s.params)) for s in self.steps)
        return replace(self, steps=steps, start=Start(self.start.t, *map(pick, self.start[1:])))
