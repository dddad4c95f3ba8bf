"""Lists, dicts and pytrees of arrays, as their leaves by path."""

import sys
from collections.abc import Iterator, Mapping


def leaves(tree: object, path: str = "") -> Iterator[tuple[str, object]]:
    """None is no leaf, as in JAX. A list of plain numbers is one array."""
    if isinstance(tree, Mapping):
        children = [(f"[{key!r}]", child) for key, child in tree.items()]
    elif isinstance(tree, tuple) and hasattr(tree, "_fields"):
        children = [(f".{name}", child) for name, child in zip(tree._fields, tree, strict=True)]
    elif isinstance(tree, Iterator) or (isinstance(tree, list | tuple) and not _is_numbers(tree)):
        children = [(f"[{i}]", child) for i, child in enumerate(tree)]
    elif tree is not None and not hasattr(tree, "dtype") and (jax := sys.modules.get("jax")):
        nested = jax.tree.leaves_with_path(tree, is_leaf=lambda node: node is not tree or _is_numbers(node))
        children = [(jax.tree_util.keystr(keys), child) for keys, child in nested]  # of a class that JAX knows
    else:
        children = [("", tree)] * (tree is not None)
    for step, child in children:
        yield from leaves(child, path + step) if step else [(path, child)]


def _is_numbers(value: object) -> bool:
    return isinstance(value, int | float) or (
        isinstance(value, list | tuple) and bool(value) and all(map(_is_numbers, value))
    )
