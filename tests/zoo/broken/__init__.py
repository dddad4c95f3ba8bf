"""One module for each kind of fault; importing it registers its classes."""

from . import (
    counter,
    decay,
    epsilon,
    formula,
    gradients,
    hyperparameters,
    isolation,
    layout,
    precision,
    resume,
    size,
)

__all__ = [
    "counter",
    "decay",
    "epsilon",
    "formula",
    "gradients",
    "hyperparameters",
    "isolation",
    "layout",
    "precision",
    "resume",
    "size",
]
