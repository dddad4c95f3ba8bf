"""Hostile inputs for the error model, shared by its property test and its long run in benchmarks/."""

import numpy as np

from adam_oracle.cases import Case, Inputs
from adam_oracle.dialects import PLAIN
from adam_oracle.equations import Settings
from adam_oracle.solve import trajectory

BETAS = (0.0, 1e-3, 0.3, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 0.9999, 1 - 1e-6, 1 - 1e-7)


def hostile_case(seed, format, lanes, steps):
    """Scales from subnormal to near overflow, with zeros, spikes and gradients chosen to cancel m."""
    random = np.random.default_rng(seed)
    reach = min(format.max_exponent, 500)

    def sometimes_zero(value):
        return float(value) if random.random() < 0.8 else 0.0

    def exact(values):
        return np.clip(values, -format.largest, format.largest).astype(format.dtype).astype(np.float64)

    betas = tuple(float(random.choice(BETAS) if random.random() < 0.7 else random.random()) for _ in range(2))
    lr, eps, decay = (sometimes_zero(10 ** random.uniform(low, high)) for low, high in ((-7, 1), (-16, 0), (-4, 1)))
    wide = random.uniform(-reach - format.digits, reach / 2, lanes)
    scales = 2 ** np.where(random.random(lanes) < 0.5, wide, random.uniform(-12, 4, lanes))
    sizes = np.where(random.random(lanes) < 0.5, 0, 2 ** random.uniform(-30, 8, lanes))
    inputs, m, fed_back = [], np.zeros(lanes), random.random() < 0.3
    for step in range(steps):
        noise, kind = random.standard_normal(lanes), random.integers(8, size=lanes)
        cancelling = -m * betas[0] / (1 - betas[0])
        grads = exact(
            np.select(
                [kind == 0, kind == 1, kind == 2, kind == 3], [0, cancelling, scales, scales * 300], scales * noise
            )
        )
        m = betas[0] * m + (1 - betas[0]) * grads
        inputs.append(Inputs(lr, grads, None if fed_back and step else exact(sizes * random.standard_normal(lanes))))
    return Case("hostile", "", Settings(lr, betas, eps, decay), tuple(inputs))


@np.errstate(all="ignore")
def shares_of_bound(adapter, case, precision, numbers, dialect=PLAIN):
    """For each step, the error over the bound of every element inside the model's domain."""
    params = [case.steps[0].params.astype(precision.params.dtype)]
    optimizer, shares = adapter(params, **case.settings._asdict()), []
    for inputs, outcome in zip(case.steps, trajectory(case, dialect, precision, numbers), strict=True):
        params = params if inputs.params is None else [inputs.params.astype(precision.params.dtype)]
        params = optimizer.step([inputs.grads.astype(precision.grads.dtype)], params)
        bound = outcome.bound("params")
        error = np.abs(np.asarray(numbers.array(params[0].astype(np.float64)) - outcome.value("params"), np.float64))
        shares.append((error / bound)[bound < np.inf])
    return shares
