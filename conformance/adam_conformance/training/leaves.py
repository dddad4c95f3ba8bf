"""The arguments of `assert_step`, checked and paired up leaf by leaf."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from adam_conformance.stepwise import Elements
from adam_conformance.training import trees
from adam_conformance.training.tensors import Index, read, readable
from adam_oracle.errors import InputError
from adam_oracle.formats import Format


class Leaf(NamedTuple):
    """One parameter's arrays. `before` has the gradient too, as "grads"."""

    path: str
    shape: tuple[int, ...]
    before: dict[str, Any]
    after: dict[str, Any]
    formats: dict[str, Format]  # of `before`
    narrowed: dict[str, Format]  # of the state that came back with fewer digits or less range

    def read(self, index: Index) -> Elements:
        return Elements(
            *({name: read(tensor, index) for name, tensor in side.items()} for side in (self.before, self.after))
        )


def _require_keys(side: str, given: object, needed: tuple[str, ...], names: tuple[str, ...]) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"{side} must map {', '.join(map(repr, needed))} to arrays, or to lists or dicts of them")
    if missing := [name for name in needed if name not in given]:
        raise InputError(f"{side} has no {missing[0]!r}; it needs {', '.join(needed)}")
    if unknown := [name for name in given if name not in names]:
        hint = ", and v_max goes with an AMSGrad dialect" if "v_max" in unknown else ""
        raise InputError(f"{side}[{unknown[0]!r}] would not be checked: the keys are {', '.join(names)}{hint}")


def gather(
    before: Mapping[str, object], after: Mapping[str, object], grads: object, names: tuple[str, ...]
) -> list[Leaf]:
    _require_keys("before", before, names, names)
    _require_keys("after", after, names[:1], names)
    labelled = {f"before[{name!r}]": (name, before[name]) for name in names} | {"grads": ("grads", grads)}
    inputs = len(labelled)
    labelled |= {f"after[{name!r}]": (name, after[name]) for name in names if name in after}
    leaves: dict[str, Leaf] = {}
    for number, (label, (name, tree)) in enumerate(labelled.items()):
        arrays = dict(trees.leaves(tree))
        if number and (odd := sorted(arrays.keys() ^ leaves.keys(), key=lambda path: (not path, path))):
            has, lacks = (label, "before['params']") if odd[0] in arrays else ("before['params']", label)
            raise InputError(f"the trees differ: there is {has}{odd[0]}, but no {lacks}{odd[0]}")
        for path, array in arrays.items():
            tensor, format = readable(label + path, array)
            leaf = leaves.setdefault(path, Leaf(path, tuple(tensor.shape), {}, {}, {}, {}))
            if tuple(tensor.shape) != leaf.shape:
                raise InputError(
                    f"{label}{path} has shape {tuple(tensor.shape)}, but before['params']{path} has shape {leaf.shape}"
                )
            (leaf.before if number < inputs else leaf.after)[name] = tensor
            earlier = leaf.formats.setdefault(name, format)
            if name == "params" and earlier is not format:
                raise InputError(
                    f"{label}{path} has dtype {format.name}, but before['params']{path} has {earlier.name}"
                )
            if not format.holds(earlier):
                leaf.narrowed[name] = format
    return list(leaves.values())
