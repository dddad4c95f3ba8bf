"""Most optimizers start from arrays filled with a constant. Reading that off the trace saves a compilation."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal


def constant_result(function: Callable[..., Any], *args: Any) -> Any:
    """What `function` returns for any arguments of these shapes, as NumPy arrays; None unless each is one literal."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    filled = {eqn.outvars[0]: eqn.invars[0] for eqn in traced.eqns if eqn.primitive.name == "broadcast_in_dim"}
    leaves = []
    for result, aval in zip(traced.jaxpr.outvars, traced.out_avals, strict=True):
        source = result if isinstance(result, Literal) else filled.get(result)
        if not isinstance(source, Literal) or np.ndim(source.val) or aval.weak_type:
            return None
        leaves.append(np.broadcast_to(np.asarray(source.val, aval.dtype), aval.shape))
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)
