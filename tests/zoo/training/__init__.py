"""Faults that trainers meet, in torch and optax. Each has a twin that differs from it only by being right."""

import importlib
import pkgutil

from .registry import PAIRS


def all_pairs():
    """By the fault's name. The modules are imported only here, so that a rank need not import JAX."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return dict(sorted(PAIRS.items()))
