import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

_JAX_TRAPS = ("debug_nans", "debug_infs")


def jax_traps() -> list[str]:
    """Those that are on."""
    config = getattr(sys.modules.get("jax"), "config", None)
    return [name for name in _JAX_TRAPS if config and getattr(config, f"jax_{name}")]


@contextmanager
def quietly() -> Iterator[None]:
    """Checks feed NaN and overflow on purpose, and a project's traps for those must not turn that into a crash."""
    with np.errstate(all="ignore"), warnings.catch_warnings(), ExitStack() as traps:
        warnings.simplefilter("ignore")
        for name in jax_traps():
            traps.enter_context(getattr(sys.modules["jax"], name)(False))
        yield
