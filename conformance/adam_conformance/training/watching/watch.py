"""The entry point, which picks the framework's watcher."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Any

from adam_conformance.training.watching.audit import WatchOptions
from adam_conformance.training.watching.records import Fault
from adam_oracle.dialects import parse_dialect
from adam_oracle.equations import Settings
from adam_oracle.errors import InputError
from adam_oracle.formats import FLOAT32
from adam_oracle.precision import Declaration, Precision


def watch(
    optimizer: object,
    *,
    names: Iterable[tuple[str, Any]] | Mapping[str, Any] = (),
    dialect: str | Iterable[str] = (),
    precision: Declaration = None,
    elements: int = 128,
    every: int | None = None,
    journal: str | PathLike[str] | None = None,
    on_fault: Callable[[Fault], object] | None = None,
    lr: float | Callable[[Any], Any] | None = None,
    betas: tuple[float, float] | None = None,
    eps: float | None = None,
    weight_decay: float | None = None,
    decay_mask: object = True,
) -> Any:
    """Audit a training run from now on, without changing it. A fault gives a `WatchWarning`, and is in `.report()`.

    `optimizer` is a torch optimizer or a wrapper around one, and `names` is then `model.named_parameters()`. Or it is
    an optax transformation, and the result takes its place. That does not show its settings, so give `lr`, which may
    be a schedule, and `weight_decay`; and `betas`, `eps` and `decay_mask` unless they are the defaults.

    Every step is judged on a few elements of each tensor, and each seventh on `elements` fresh ones. With `every`,
    only those steps are judged, each on fresh elements.
    """
    if not (isinstance(elements, int) and elements >= 1 and (every is None or (isinstance(every, int) and every >= 1))):
        raise InputError("elements and every must be whole numbers, and at least 1")
    if on_fault is not None and not callable(on_fault):
        raise InputError("on_fault takes a function of one Fault")
    words = Precision.words_of(precision)
    Precision.uniform(FLOAT32).declared(words)
    options = WatchOptions(parse_dialect(dialect), words, elements, every, journal, on_fault)
    if callable(getattr(optimizer, "init", None)) and callable(getattr(optimizer, "update", None)):
        from adam_conformance.training.watching.optax_watcher import OptaxWatcher

        if lr is None or weight_decay is None:
            raise InputError("an optax transformation does not show its settings: give watch lr= and weight_decay=")
        usual = Settings()
        fixed = Settings(
            0.0 if callable(lr) else lr, betas or usual.betas, usual.eps if eps is None else eps, weight_decay
        )
        return OptaxWatcher(optimizer, fixed.validated(), lr if callable(lr) else None, decay_mask, options)

    from adam_conformance.training.watching.torch_watcher import TorchWatcher

    if any(setting is not None for setting in (lr, betas, eps, weight_decay)):
        raise InputError("a torch optimizer's settings are read from its groups; lr= and the like are for optax")
    try:
        named = dict(names)
    except (TypeError, ValueError):
        raise InputError("names takes model.named_parameters(), or a dict of them") from None
    return TorchWatcher(optimizer, named, options)
