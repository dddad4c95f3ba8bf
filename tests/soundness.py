"""Hostile inputs for the error model, shared by its property tests and its long run in benchmarks/."""

from typing import NamedTuple

import numpy as np

from adam_oracle.cases import Case, Inputs, Start
from adam_oracle.dialects import PLAIN
from adam_oracle.equations import Settings
from adam_oracle.formats import FLOAT16
from adam_oracle.solve import trajectory

BETAS = (0.0, 1e-3, 0.3, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 0.9999, 1 - 1e-6, 1 - 1e-7)
STEPS_TAKEN = (0, 1, 2, 9, 999, 65535, 10**6, 10**7)


def exact(values, format):
    return np.clip(values, -format.largest, format.largest).astype(format.dtype).astype(np.float64)


@np.errstate(over="ignore")
def hostile_case(seed, precision, lanes, steps, given_state=False):
    """Scales from subnormal to near overflow, with zeros, spikes and gradients chosen to cancel m."""
    random = np.random.default_rng(seed)
    narrowest = min(precision.coarsest.formats, key=lambda format: format.max_exponent)
    reach = min(narrowest.max_exponent, 500)

    def setting(low, high):
        kind = random.random()
        extreme = 2 ** random.uniform(-reach, reach)
        return 0.0 if kind < 0.15 else extreme if kind < 0.25 else 10 ** random.uniform(low, high)

    def spread(low, high, top):
        """Half the lanes between these powers of two, and the rest from underflow up to `top`."""
        wide = random.uniform(-reach - narrowest.digits, top, lanes)
        return 2 ** np.where(random.random(lanes) < 0.5, wide, random.uniform(low, high, lanes))

    def moment(usual):
        kind = random.integers(8, size=lanes)
        unrelated = spread(-12, 4, reach + 1) * random.standard_normal(lanes)
        return np.select(
            [kind == 0, kind == 1, kind == 2], [0, unrelated, usual * np.inf], usual * random.random(lanes)
        )

    betas = tuple(float(random.choice(BETAS) if random.random() < 0.7 else random.random()) for _ in range(2))
    lr, eps, decay = setting(-7, 1), setting(-5 if narrowest is FLOAT16 else -16, 0), setting(-4, 1)
    scales = spread(-12, 4, reach / 2)
    sizes = np.where(random.random(lanes) < 0.5, 0, spread(-30, 8, reach + 1))
    start = Start()
    if given_state:
        m, v = exact(moment(scales), precision.m), exact(np.abs(moment(scales**2 + 5e-324)), precision.v)
        start = Start(int(random.choice(STEPS_TAKEN)), m, v)
    inputs, m = [], start.m if given_state else np.zeros(lanes)
    fed_back = precision.owns_params or random.random() < 0.3
    for step in range(steps):
        noise, kind = random.standard_normal(lanes), random.integers(8, size=lanes)
        choices = [0, -m * betas[0] / (1 - betas[0]), scales, scales * 300]
        grads = exact(np.select([kind == i for i in range(4)], choices, scales * noise), precision.grads)
        m = betas[0] * m + (1 - betas[0]) * grads
        params = None if fed_back and step else exact(sizes * random.standard_normal(lanes), precision.params)
        inputs.append(Inputs(lr, grads, params))
    return Case("hostile", "", Settings(lr, betas, eps, decay), tuple(inputs), start)


class Shares(NamedTuple):
    """One quantity after one step."""

    quantity: str
    t: int
    shares: np.ndarray  # the error over the bound, of every element inside the model's domain
    conclusive: int  # elements that move, and whose bound shows it


@np.errstate(all="ignore")
def shares_of_bound(adapter, case, precision, numbers, dialect=PLAIN):
    """θ after each step, and m and v too where the adapter shows them."""
    params, start = [case.steps[0].params.astype(precision.params.dtype)], case.start
    optimizer, found = adapter(params, **case.settings._asdict()), []
    if start.m is not None:
        m, v = start.m.astype(precision.m.dtype), start.v.astype(precision.v.dtype)
        optimizer.set_state({"t": start.t, "m": [m], "v": [v]})
    excused = np.zeros(case.lanes, bool)
    is_native = hasattr(adapter, "arithmetic") and precision.params is FLOAT16
    for inputs, outcome in zip(case.steps, trajectory(case, dialect, precision, numbers), strict=True):
        params = params if inputs.params is None else [inputs.params.astype(precision.params.dtype)]
        params = optimizer.step([inputs.grads.astype(precision.grads.dtype)], params)
        shown = {"params": params} | (optimizer.get_state() if hasattr(optimizer, "get_state") else {})
        if getattr(optimizer, "divides_in_float16", is_native):
            # The one thing asked of float16 that its own arithmetic cannot do: 0/ε where 1/ε overflows.
            excused |= outcome.errors.at_rest & np.isnan(params[0])
        for quantity in (quantity for quantity in ("params", "m", "v") if quantity in shown):
            actual, bound = numbers.array(shown[quantity][0].astype(np.float64)), outcome.bound(quantity)
            error = np.abs(np.asarray(actual - outcome.value(quantity), np.float64))
            judged = (bound < np.inf) & ~excused
            telling = outcome.conclusive(bound) & (outcome.move != 0) & judged if quantity == "params" else False
            found.append(Shares(quantity, outcome.step.coefficients.t, (error / bound)[judged], int(np.sum(telling))))
    return found
