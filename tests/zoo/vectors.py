"""The zoo on exported vectors, used as docs/vectors.md tells a program in any language to."""

import numpy as np

from .registry import BROKEN

_KINDS = ("formula", "epsilon", "decay", "counter", "hyperparameters", "gradients", "precision")
ARITHMETIC = {name: adapter for name, adapter in BROKEN.items() if adapter.kind in _KINDS}


@np.errstate(all="ignore")
def first_wrong_steps(adapter, vector, dtype):
    """For each element, the number of the first step whose θ is outside its interval, or 0."""
    case, expected, first = vector.case, vector.expected["params"], np.zeros(vector.case.lanes, int)
    if case.start.t and not hasattr(adapter, "set_state"):
        return first
    number, lr = 1, case.settings.lr
    try:
        optimizer = adapter([params := case.steps[0].params.astype(dtype)], **case.settings._asdict())
        if case.start.t:
            optimizer.set_state(
                {"t": case.start.t, "m": [case.start.m.astype(dtype)], "v": [case.start.v.astype(dtype)]}
            )
        for number, (step, lo, hi) in enumerate(zip(case.steps, expected.lo, expected.hi, strict=True), 1):
            if step.lr != lr:
                optimizer.set_lr(lr := step.lr)
            (params,) = optimizer.step(
                [step.grads.astype(dtype)], [(params if step.params is None else step.params).astype(dtype)]
            )
            first[(first == 0) & ~((lo <= params) & (params <= hi))] = number
    except (ValueError, ArithmeticError):
        first[first == 0] = number
    return first
